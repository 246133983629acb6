//! The paper's unadjusted schemes, and ULA.

use sgtula_core::{CounterNoise, Langevin, Noise, Scheme};
use sgtula_sampler::{
    Error, Method, Oracle, Potential, Preconditioner, Problem, Sampler, Settings, Start, StepKey,
};

use crate::{
    PLACES, Product, assert_accurate, kinked_well, kinked_well_sd, normal, placed, product, run,
};

const UNADJUSTED: [Method; 3] = [Method::Coordinatewise, Method::Uniform, Method::Untamed];

#[test]
fn each_tunes_its_bias_to_two_percent_from_a_subgradient_alone() {
    let well = Product {
        oracle: Oracle::SubgradientOnly,
        ..product(6, |coordinate, x| placed(coordinate, x, kinked_well))
    };
    assert!(matches!(Sampler::new(&well, Settings::default()), Err(Error::NeedsValues)));
    for method in UNADJUSTED {
        let summary = run(&well, Settings { method, ..Settings::default() });
        assert_accurate(&summary, |coordinate| {
            [PLACES[coordinate][0], PLACES[coordinate][1] * kinked_well_sd()]
        });
        println!("{method:?}: bias {:.4} at step size {:.4}", summary.bias, summary.step_size);
        assert!((0.01..0.03).contains(&summary.bias));
    }
}

/// A twentieth of the mass is ten times as wide. Under μ = 1 the sd comes out as 1.05, and passes.
#[test]
fn a_long_tail_is_not_cut_off() {
    let mixture = product(1, |_, x| {
        let [narrow, wide] = [0.95 * (-x * x / 2.0).exp(), 0.005 * (-x * x / 200.0).exp()];
        (-(narrow + wide).ln(), x * (narrow + wide / 100.0) / (narrow + wide))
    });
    for method in UNADJUSTED {
        let summary = run(&mixture, Settings { method, draws: 20_000, ..Settings::default() });
        let sd = summary.statistics[0].sd;
        assert!(summary.converged() && (sd / 5.95_f64.sqrt() - 1.0).abs() < 0.15, "{summary:?}");
    }
}

fn raw(method: Method, step_size: f64) -> Settings {
    Settings {
        method,
        step_size: Some(step_size),
        preconditioner: Preconditioner::None,
        ..Settings::default()
    }
}

/// ULA's variance on a standard normal is 1/(1 − λ/2).
#[test]
fn the_measure_is_the_known_bias_and_a_large_one_is_flagged() {
    let summary = run(&product(3, normal), Settings { draws: 20_000, ..raw(Method::Untamed, 0.2) });
    assert!((summary.bias - 1.0 / 9.0).abs() < 0.002, "{}", summary.bias);
    assert!(summary.statistics.iter().all(|x| (x.sd * x.sd - 10.0 / 9.0).abs() < 0.03));
    assert!(matches!(summary.problems[..], [Problem::Biased { .. }]));
}

/// Taming with μ = 1 drags a target towards the origin, which only the mean's identity shows.
#[test]
fn the_measure_finds_one_shifted_coordinate_among_many() {
    let shifted =
        product(50, |coordinate, x| normal(0, x - if coordinate == 17 { 3.0 } else { 0.0 }));
    let summary = run(&shifted, raw(Method::Coordinatewise, 0.01));
    let shift = 3.0 - summary.statistics[17].mean;
    assert!(
        shift > 0.5 && (summary.bias / shift - 1.0).abs() < 0.1,
        "{shift} and {}",
        summary.bias
    );
}

#[test]
fn without_whitening_the_draws_are_the_papers_iterates() {
    for (method, scheme) in
        UNADJUSTED.into_iter().zip([Scheme::Coordinatewise, Scheme::Uniform, Scheme::Untamed])
    {
        let start = Start { around: Some(vec![2.0, -1.0]), spread: 0.0 };
        let settings = Settings { chains: 1, draws: 5, thin: Some(1), start, ..raw(method, 0.05) };
        let smooth = product(2, |_, x| (x.powi(4) / 4.0, x.powi(3)));
        let mut sampler = Sampler::new(&smooth, settings).unwrap();
        let warmup = sampler.run().unwrap().warmup;
        // The chain's first two normals are its momentum, which these methods do not use.
        let (mut x, mut noise) =
            ([2.0, -1.0], CounterNoise::new(StepKey { offset: 2, ..StepKey::default() }));
        for _ in 0..warmup + 5 {
            let h = x.map(|x: f64| x.powi(3));
            Langevin::new(0.05, 1.0).step(scheme, &mut x, &h, &mut noise).unwrap();
        }
        let last = &sampler.draws().unwrap().to_vec().unwrap()[8..];
        assert!(
            last.iter().zip(x).all(|(ours, papers)| (ours - papers).abs() < 1e-4),
            "{last:?} and {x:?}"
        );
    }
}

#[test]
fn ula_blows_up_where_taming_does_not() {
    let far = |method| Settings { start: Start::around([100.0; 3]), ..raw(method, 0.002) };
    let outcome = Sampler::new(&product(3, kinked_well), far(Method::Untamed)).unwrap().run();
    assert!(matches!(outcome, Err(Error::BlewUp { step }) if step < 10));
    assert_accurate(&run(&product(3, kinked_well), far(Method::Coordinatewise)), |_| {
        [0.0, kinked_well_sd()]
    });
}

/// Two means of N(·, sd 0.01), whose subgradient has noise twice its own size.
#[derive(Clone)]
struct Minibatched(Oracle, CounterNoise);

impl Potential for Minibatched {
    type Error = !;

    fn dimension(&self) -> usize {
        2
    }

    fn evaluate(&mut self, position: &[f64], subgradient: &mut [f64]) -> Result<f64, !> {
        for (h, x) in subgradient.iter_mut().zip(position) {
            *h = 1e4 * (x - 40.0) + 200.0 * f64::from(self.1.normal());
        }
        Ok(position.iter().map(|x| 5e3 * (x - 40.0).powi(2)).sum())
    }

    fn oracle(&self) -> Oracle {
        self.0
    }

    fn select_batch(&mut self, key: StepKey) {
        self.1 = CounterNoise::new(key);
    }
}

#[test]
fn minibatch_noise_counts_as_bias_and_metropolis_refuses_it() {
    let potential = |oracle| Minibatched(oracle, CounterNoise::new(StepKey::default()));
    let summary = run(
        &potential(Oracle::Minibatch),
        Settings { method: Method::Coordinatewise, ..Settings::default() },
    );
    assert_accurate(&summary, |_| [40.0, 0.01]);
    assert!((0.01..0.03).contains(&summary.bias), "{}", summary.bias);

    assert!(matches!(
        Sampler::new(&potential(Oracle::Minibatch), Settings::default()),
        Err(Error::NeedsValues)
    ));
    assert!(matches!(
        Sampler::new(&potential(Oracle::Exact), Settings::default()),
        Err(Error::NotRepeatable)
    ));
}
