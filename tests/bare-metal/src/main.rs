//! Calls the core on values that the optimiser cannot see, in a program without std or an
//! allocator. The panic handler needs a symbol that does not exist, so this links only if nothing
//! here can panic. It is never run.

#![no_std]
#![no_main]

use core::hint::black_box as unknown;

use sgtula_core::potentials::{
    BayesianLasso, Deblurring, DoubleWell, GinzburgLandau, LogisticRegression, Measurements,
    Observations, Operator, Penalised, PhaseRetrieval, Scad, check_subgradient,
};
use sgtula_core::storage::{Bf16, BlockScale, F16, HalfFormat};
use sgtula_core::{
    AdamW, Beta1Schedule, BoostedMap, CHAIN_BUFFERS, Chain, ChainSettings, CounterNoise, Decay,
    Error, FixedChain, Fold, Langevin, Metropolis, Moments, Potential, Real, Regulariser, RngNoise,
    Scheme, SquaredNorm, StepAdaptation, StepError, StepKey, StepSizeSchedule, TamedMap, TheoPouLa,
    ThresholdSchedule, Walker,
};

fn steps<T: Real>() -> Result<(), Error> {
    let mut buffers = [[T::ZERO; 8]; 4];
    let [w, g, m, v] = buffers.each_mut().map(|buffer| unknown(&mut buffer[..]));
    let (key, scheme) = unknown((StepKey::default(), Scheme::Uniform));
    let (langevin, optimiser) = unknown((Langevin::new(T::ONE, T::ZERO), TheoPouLa::default()));
    unknown(langevin.step(scheme, w, g, &mut unknown(RngNoise::seeded(key.seed, key.stream)))?);
    unknown(langevin.step(scheme, w, g, &mut unknown(CounterNoise::new(key)))?);
    unknown(optimiser.step(key, w, g, m)?);
    unknown(optimiser.step_folded(key, unknown(Fold::BackwardDecays), w, m)?);
    unknown(unknown(AdamW::default()).step(key.step, w, g, m, v)?);
    unknown(TamedMap::new(langevin.step_size)?.at(langevin.mu));
    unknown(BoostedMap::new(optimiser.step_size, optimiser.threshold)?.at(langevin.mu));

    let regulariser = Regulariser::for_depth(unknown(1.0), unknown(2))?;
    let norm = SquaredNorm::of(w) + SquaredNorm::from_array(unknown([0.0; 3]))?;
    unknown(regulariser.value(&norm));
    regulariser.add_gradient(&norm, w, g)
}

fn chain<T: Real>(mut potential: impl Potential<T, Error = Error>) -> Result<(), StepError<Error>> {
    let mut buffers = [[T::ZERO; 8]; 11];
    let [position, means, squares, rest @ ..] =
        buffers.each_mut().map(|buffer| unknown(&mut buffer[..]));
    unknown(check_subgradient(&mut potential, position, means, squares)?.passed());
    potential.identify(position, means);
    let support = potential.support(unknown(0));
    support.check()?;
    unknown(support.free(support.constrain(unknown(T::ONE)).value));

    let mut noise = unknown(RngNoise::seeded(0, 0));
    let mut walker = Walker::start(&mut potential, position, rest, &mut noise)?;
    let mut adaptation = StepAdaptation::new(unknown(T::ONE), unknown(T::ONE))?;
    let kernel = unknown(Metropolis::new(adaptation.step_size())).kernel()?;
    adaptation.update(kernel.step(&mut walker, &mut potential, &mut noise)?.acceptance);
    let mut moments = Moments::new(means, squares)?;
    moments.add(walker.current.point.position)?;
    moments.merge(&unknown(Moments::new([T::ZERO; 8], [T::ZERO; 8])?))?;
    unknown((adaptation.result(), moments.variances().last()));
    Ok(())
}

fn self_tuning_chains<T: Real>() -> Result<(), StepError<Error>> {
    let mut well = DoubleWell { dimension: 2 };
    let potential = unknown(&mut well as &mut dyn Potential<T, Error = Error>);
    let (start, mut memory) = unknown(([T::ONE; 2], [T::ZERO; 2 * CHAIN_BUFFERS]));
    let (settings, noise) = unknown((ChainSettings::default(), RngNoise::seeded(0, 0)));
    let (position, memory) = unknown((&start[..], &mut memory[..]));
    let mut borrowed = Chain::start_in(potential, position, memory, &settings, noise.clone())?;
    unknown(unknown(&mut borrowed).step(potential)?);
    unknown((borrowed.health(), borrowed.estimate(unknown(0)), settings.max_evaluations()));

    let mut fixed = FixedChain::<T, 2, 3>::start(potential, &start, &settings, noise)?;
    fixed.thin_trace(unknown(2))?;
    unknown(unknown(&mut fixed).step(potential)?);
    unknown((fixed.health(), fixed.pop_draw(), fixed.trace().iter().last()));
    Ok(())
}

struct Unknown;

impl<T> Operator<T> for Unknown {
    type Error = Error;

    fn forward(&mut self, image: &[T], measured: &mut [T]) -> Result<(), Error> {
        unknown((image, measured));
        Ok(())
    }

    fn adjoint(&mut self, measured: &[T], image: &mut [T]) -> Result<(), Error> {
        self.forward(measured, image)
    }
}

fn potentials<T: Real>() -> Result<(), StepError<Error>> {
    let ([data, mut first, mut second], number, size) = unknown(([[T::ONE; 8]; 3], T::ONE, 2));
    let [rows, column] = unknown([&data[..]; 2]);
    let (first, second) = unknown((&mut first[..], &mut second[..]));
    let measurements = Measurements::new(rows, unknown(Some(rows)), column)?;
    measurements.spectral_estimate(first, second)?;
    unknown((measurements.relative_error(first, second)?, measurements.misfit(first, second)?));
    let scad = Scad::new(number, number, unknown(number))?;
    chain(unknown(Penalised::new(PhaseRetrieval::new(measurements, first)?, scad).on_moduli()))?;
    let observations = Observations::new(rows, column)?;
    chain(unknown(BayesianLasso::new(observations, number)?))?;
    chain(unknown(LogisticRegression::new(observations)?.sparse(number)?))?;
    chain::<T>(DoubleWell { dimension: size })?;
    chain(unknown(GinzburgLandau::new(unknown([size; 3]), number, number, number)?))?;
    chain(unknown(Deblurring::new(Unknown, unknown([size; 2]), rows, number, number, second)?))
}

fn schedules() -> Result<(), Error> {
    let (start, end, first, last, step) = unknown((0.5, 0.5, 1, 2, 3));
    unknown(StepSizeSchedule::new(first, last, end, unknown(Decay::Cosine))?.factor(step));
    unknown(ThresholdSchedule::new(start, end, last)?.at(step));
    unknown(Beta1Schedule::new(start, end, last)?.product_before(step));
    Ok(())
}

fn storage() {
    let (value, bits) = unknown((1.0, 0));
    unknown((Bf16::widen(bits), Bf16::nearest(value), Bf16::stochastic(value, bits)));
    unknown((F16::widen(bits), F16::nearest(value), F16::stochastic(value, bits)));
    let scale = BlockScale::fitting(value);
    unknown(scale.widen(scale.stochastic(value, bits)));
}

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    loop {
        storage();
        let _ = unknown((self_tuning_chains::<f32>(), self_tuning_chains::<f64>()));
        let _ = unknown((steps::<f32>(), steps::<f64>(), schedules()));
        let _ = unknown((potentials::<f32>(), potentials::<f64>()));
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn the_core_can_panic() -> !;
    }
    the_core_can_panic()
}
