//! The parts of a chain, used as a microcontroller would: on arrays and borrowed slices.

use sgtula_core::{
    Error, Interval, Langevin, Metropolis, Moments, Noise, Oracle, Potential, RngNoise, Scheme,
    StepAdaptation, StepError, Verdict, Walker, from_fn,
};

fn start<const N: usize>(
    potential: &mut impl Potential,
    position: [f64; N],
    noise: &mut RngNoise,
) -> Walker<f64, [f64; N]> {
    Walker::start(potential, position, [[0.0; N]; 8], noise).ok().unwrap()
}

#[test]
fn adapts_and_samples_in_single_precision_on_borrowed_slices() {
    let mut laplace = from_fn(2, |x: &[f32], h: &mut [f32]| {
        h.iter_mut().zip(x).for_each(|(h, x)| *h = x.signum());
        x.iter().map(|x| x.abs()).sum()
    });
    let (mut position, mut buffers, mut sums) = ([9.0, -9.0], [[0.0; 2]; 8], [[7.0; 2]; 2]);
    let mut noise = RngNoise::seeded(1, 0);
    let buffers = buffers.each_mut().map(|buffer| &mut buffer[..]);
    let mut walker = Walker::start(&mut laplace, &mut position[..], buffers, &mut noise).unwrap();
    let mut adaptation = StepAdaptation::new(1e-20, 0.8).unwrap();
    for _ in 0..3000 {
        let kernel = Metropolis::new(adaptation.step_size()).kernel().unwrap();
        adaptation.update(kernel.step(&mut walker, &mut laplace, &mut noise).unwrap().acceptance);
    }
    let kernel = Metropolis::new(adaptation.result()).kernel().unwrap();
    let [means, squares] = sums.each_mut().map(|sums| &mut sums[..]);
    let (mut moments, mut acceptance) = (Moments::new(means, squares).unwrap(), 0.0);
    for _ in 0..200_000 {
        acceptance +=
            f64::from(kernel.step(&mut walker, &mut laplace, &mut noise).unwrap().acceptance) / 2e5;
        moments.add(walker.current.point.position).unwrap();
    }
    assert!((acceptance - 0.8).abs() < 0.04, "{acceptance}");
    assert!(moments.means.iter().all(|mean| mean.abs() < 0.04), "{moments:?}");
    assert!(moments.variances().all(|variance| (variance - 2.0).abs() < 0.1), "{moments:?}");
}

/// Chains that start in the target must stay in it. The step is far too long for the funnel's neck,
/// so most moves there are retries, and an error in their reverse check shifts the first coordinate.
#[test]
fn leaves_a_funnel_invariant() {
    let mut evaluations = 0_u64;
    let mut funnel = from_fn(2, |x: &[f64], h: &mut [f64]| {
        evaluations += 1;
        let precision = (-3.0 * x[0]).exp();
        [h[0], h[1]] = [x[0] + 1.5 - 1.5 * precision * x[1] * x[1], precision * x[1]];
        0.5 * x[0] * x[0] + 1.5 * x[0] + 0.5 * precision * x[1] * x[1]
    });
    let kernel = Metropolis { reach: 2.0, ..Metropolis::new(0.8) }.kernel().unwrap();
    let (chains, steps, mut noise) = (100_000, 10, RngNoise::seeded(2, 0));
    let mut moments = Moments::new([0.0; 2], [0.0; 2]).unwrap();
    for chain in 0..chains {
        let [level, offset] = [(); 2].map(|()| f64::from(noise.normal()));
        let mut walker = start(&mut funnel, [level, offset * (1.5 * level).exp()], &mut noise);
        walker.threshold = f64::from(2 * chain + 1) / f64::from(chains) - 1.0;
        for _ in 0..steps {
            kernel.step(&mut walker, &mut funnel, &mut noise).unwrap();
        }
        let [level, x] = walker.current.point.position;
        moments.add(&[level, x * (-1.5 * level).exp()]).unwrap();
    }
    assert!(evaluations > 3 * (chains * steps) as u64, "too few retries: {evaluations}");
    let error = f64::from(chains).sqrt().recip();
    assert!(moments.means.iter().all(|mean| mean.abs() < 4.0 * error), "{moments:?}");
    assert!(
        moments.variances().all(|variance: f64| (variance - 1.0).abs() < 6.0 * error),
        "{moments:?}"
    );
}

#[test]
fn the_proposal_is_the_papers_coordinatewise_step() {
    let mut quartic = from_fn(3, |x: &[f64], h: &mut [f64]| {
        h.iter_mut().zip(x).for_each(|(h, x)| *h = x.powi(3));
        x.iter().map(|x| x.powi(4) / 4.0).sum()
    });
    for reach in [1.0, 100.0] {
        let (mut position, mut noise) = ([30.0, -4.0, 0.5], RngNoise::seeded(3, 0));
        let mut walker = start(&mut quartic, position, &mut noise);
        let beta: f64 = reach * reach;
        let paper =
            Langevin { inverse_temperature: beta, ..Langevin::new(1e-4 * beta, 1.0 / beta) };
        let subgradient = position.map(|x: f64| x.powi(3) / beta);
        paper
            .step(Scheme::Coordinatewise, &mut position, &subgradient, &mut noise.clone())
            .unwrap();

        let kernel = Metropolis { friction: f64::INFINITY, reach, ..Metropolis::new(1e-4) }
            .kernel()
            .unwrap();
        assert_eq!(
            kernel.step(&mut walker, &mut quartic, &mut noise).unwrap().verdict,
            Verdict::Accepted
        );
        for (ours, papers) in walker.current.point.position.iter().zip(position) {
            assert!((ours - papers).abs() < 1e-13, "{ours} and {papers}");
        }
    }
}

#[test]
fn stays_put_at_walls_and_undefined_points() {
    let cases = [
        (f64::INFINITY, f64::NAN, Verdict::Excluded),
        (f64::NAN, 0.0, Verdict::Undefined),
        (f64::NEG_INFINITY, 0.0, Verdict::Undefined),
        (0.0, f64::NAN, Verdict::Undefined),
    ];
    for (value, slope, verdict) in cases {
        let mut spike = from_fn(1, |x: &[f64], h: &mut [f64]| {
            h[0] = if x[0] == 1.0 { 0.0 } else { slope };
            if x[0] == 1.0 { 0.0 } else { value }
        });
        let mut noise = RngNoise::seeded(4, 0);
        let mut walker = start(&mut spike, [1.0], &mut noise);
        let outcome = Metropolis::new(0.1)
            .kernel()
            .unwrap()
            .step(&mut walker, &mut spike, &mut noise)
            .unwrap();
        assert_eq!(
            (outcome.verdict, outcome.acceptance, walker.current.point.position),
            (verdict, 0.0, [1.0])
        );
    }
}

#[test]
fn refuses_estimates_and_passes_errors_on() {
    struct Sensor(Oracle);
    impl Potential for Sensor {
        type Error = &'static str;
        fn dimension(&self) -> usize {
            1
        }
        fn evaluate(&mut self, x: &[f64], _: &mut [f64]) -> Result<f64, &'static str> {
            if x[0] == 0.0 { Ok(0.0) } else { Err("unplugged") }
        }
        fn oracle(&self) -> Oracle {
            self.0
        }
    }
    let mut noise = RngNoise::seeded(5, 0);
    for oracle in [Oracle::SubgradientOnly, Oracle::Minibatch] {
        let started = Walker::start(&mut Sensor(oracle), [0.0], [[0.0]; 8], &mut noise);
        assert!(matches!(
            started,
            Err(StepError::Invalid(Error::InvalidSetting { name: "potential", .. }))
        ));
    }
    let mut sensor = Sensor(Oracle::Exact);
    let started = Walker::start(&mut sensor, [0.0; 2], [[0.0; 2]; 8], &mut noise);
    assert!(matches!(started, Err(StepError::Invalid(Error::LengthMismatch { .. }))));
    let mut walker = start(&mut sensor, [0.0], &mut noise);
    let stepped = Metropolis::new(0.1).kernel().unwrap().step(&mut walker, &mut sensor, &mut noise);
    assert_eq!(
        (stepped, walker.current.point.position),
        (Err(StepError::Potential("unplugged")), [0.0])
    );
}

#[test]
fn transforms_have_the_derivatives_that_they_state() {
    let infinity = f64::INFINITY;
    for (lower, upper) in [(-infinity, infinity), (2.0, infinity), (-infinity, -3.0), (-1.0, 4.0)] {
        let interval = Interval { lower, upper };
        for free in [-6.0, -0.3, 0.0, 1.7] {
            let [before, at, after] =
                [-1e-5, 0.0, 1e-5].map(|shift| interval.constrain(free + shift));
            assert!(
                lower < at.value
                    && at.value < upper
                    && (interval.free(at.value) - free).abs() < 1e-11
            );
            assert!(((after.value - before.value) / 2e-5 - at.slope).abs() < 1e-8);
            assert!((at.slope.abs().ln() - at.log_jacobian).abs() < 1e-12);
            assert!(
                ((after.log_jacobian - before.log_jacobian) / 2e-5 - at.log_jacobian_slope).abs()
                    < 1e-8
            );
        }
    }
    for (lower, upper) in [(1.0, 1.0), (f64::NAN, 1.0), (infinity, infinity), (-1e308, 1e308)] {
        assert!(Interval { lower, upper }.check().is_err());
    }
}

#[test]
fn merged_moments_keep_their_precision_far_from_zero() {
    let [mut first, mut second] = [(); 2].map(|()| Moments::new([0.0], [0.0]).unwrap());
    for index in 0..101 {
        let part = if index < 30 { &mut first } else { &mut second };
        part.add(&[1e9 + f64::from(index)]).unwrap();
    }
    first.merge(&second).unwrap();
    assert_eq!((first.count, first.means), (101, [1e9 + 50.0]));
    assert!(first.variances().all(|variance: f64| (variance - 858.5).abs() < 1e-6));
}
