//! Steps on arrays of `float` or `double`, on the calling thread.

use crate::backend::{self, Float, Slices};
use crate::boundary::{Refusal, boundary};
use crate::config::{
    Growable, sgtula_adamw_config, sgtula_langevin_config, sgtula_theopoula_config,
};
use crate::pointer::{Array, Output};
use crate::status::sgtula_status;

/// Takes step number `step` of SG-TheoPouLA, counted from 0, on the calling thread. The momentum
/// starts as zeros. A coordinate whose gradient is not finite is left alone, and counted in
/// `skipped`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_theopoula_step_f32(
    config: *const sgtula_theopoula_config,
    step: u64,
    weights: *mut f32,
    gradients: *const f32,
    momentum: *mut f32,
    length: usize,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe { theopoula(config, step, weights, gradients, momentum, length, skipped) })
}

/// sgtula_theopoula_step_f32() in double precision.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_theopoula_step_f64(
    config: *const sgtula_theopoula_config,
    step: u64,
    weights: *mut f64,
    gradients: *const f64,
    momentum: *mut f64,
    length: usize,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe { theopoula(config, step, weights, gradients, momentum, length, skipped) })
}

/// Takes a step of SG-TheoPouLA whose gradient the backward pass has added to the momentum, as
/// sgtula_theopoula_accumulation() says. A momentum that is not finite is reset and counted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_theopoula_folded_step_f32(
    config: *const sgtula_theopoula_config,
    step: u64,
    weights: *mut f32,
    momentum: *mut f32,
    length: usize,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe { folded(config, step, weights, momentum, length, skipped) })
}

/// sgtula_theopoula_folded_step_f32() in double precision.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_theopoula_folded_step_f64(
    config: *const sgtula_theopoula_config,
    step: u64,
    weights: *mut f64,
    momentum: *mut f64,
    length: usize,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe { folded(config, step, weights, momentum, length, skipped) })
}

/// Takes step number `step` of AdamW, counted from 0. The momentum and the variance start as zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_adamw_step_f32(
    config: *const sgtula_adamw_config,
    step: u64,
    weights: *mut f32,
    gradients: *const f32,
    momentum: *mut f32,
    variance: *mut f32,
    length: usize,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        adamw(config, step, weights, gradients, momentum, variance, length, skipped)
    })
}

/// sgtula_adamw_step_f32() in double precision.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_adamw_step_f64(
    config: *const sgtula_adamw_config,
    step: u64,
    weights: *mut f64,
    gradients: *const f64,
    momentum: *mut f64,
    variance: *mut f64,
    length: usize,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        adamw(config, step, weights, gradients, momentum, variance, length, skipped)
    })
}

/// Takes an unadjusted Langevin step. The noise is a function of `step`, so count it up. A
/// coordinate whose subgradient is NaN is left alone, and counted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_langevin_step_f32(
    config: *const sgtula_langevin_config,
    step: u64,
    position: *mut f32,
    subgradient: *const f32,
    length: usize,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe { langevin(config, step, position, subgradient, length, skipped) })
}

/// sgtula_langevin_step_f32() in double precision.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_langevin_step_f64(
    config: *const sgtula_langevin_config,
    step: u64,
    position: *mut f64,
    subgradient: *const f64,
    length: usize,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe { langevin(config, step, position, subgradient, length, skipped) })
}

/// Gives how a folded step's backward pass must add its gradient:
/// momentum = keep * momentum + gain * gradient. Later micro-batches of the same step use a keep of
/// 1, and each brings its share of the mean gradient. Across ranks, average the momentum.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_theopoula_accumulation(
    config: *const sgtula_theopoula_config,
    keep: *mut f64,
    gain: *mut f64,
) -> sgtula_status {
    boundary(|| {
        // SAFETY: by the header's rules.
        let (config, keep, gain) = unsafe {
            let config = Growable::read("config", config)?;
            (config, Output::required("keep", keep)?, Output::required("gain", gain)?)
        };
        keep.place().check_apart(gain.place())?;
        let accumulation = config.settings().accumulation(config.fold()?)?;
        keep.set(accumulation.keep);
        gain.set(accumulation.gain);
        Ok::<_, Refusal>(())
    })
}

#[inline(always)]
unsafe fn theopoula<T: Float>(
    config: *const sgtula_theopoula_config,
    step: u64,
    weights: *mut T,
    gradients: *const T,
    momentum: *mut T,
    length: usize,
    skipped: *mut usize,
) -> Result<(), Refusal> {
    let weights = Array::new("weights", weights, length)?;
    let gradients = Array::new("gradients", gradients, length)?;
    let momentum = Array::new("momentum", momentum, length)?;
    // SAFETY: as the caller vouches.
    unsafe {
        let config = Growable::read("config", config)?;
        counted(weights, [gradients], [momentum], skipped, |slices| {
            Ok(backend::theopoula(&config.settings(), config.key(step), slices)?)
        })
    }
}

#[inline(always)]
unsafe fn folded<T: Float>(
    config: *const sgtula_theopoula_config,
    step: u64,
    weights: *mut T,
    momentum: *mut T,
    length: usize,
    skipped: *mut usize,
) -> Result<(), Refusal> {
    let weights = Array::new("weights", weights, length)?;
    let momentum = Array::new("momentum", momentum, length)?;
    // SAFETY: as the caller vouches.
    unsafe {
        let config = Growable::read("config", config)?;
        counted(weights, [], [momentum], skipped, |slices| {
            Ok(backend::folded(&config.settings(), config.key(step), config.fold()?, slices)?)
        })
    }
}

#[inline(always)]
#[allow(clippy::too_many_arguments, reason = "they are the C function's")]
unsafe fn adamw<T: Float>(
    config: *const sgtula_adamw_config,
    step: u64,
    weights: *mut T,
    gradients: *const T,
    momentum: *mut T,
    variance: *mut T,
    length: usize,
    skipped: *mut usize,
) -> Result<(), Refusal> {
    let weights = Array::new("weights", weights, length)?;
    let gradients = Array::new("gradients", gradients, length)?;
    let momentum = Array::new("momentum", momentum, length)?;
    let variance = Array::new("variance", variance, length)?;
    // SAFETY: as the caller vouches.
    unsafe {
        let config = Growable::read("config", config)?;
        counted(weights, [gradients], [momentum, variance], skipped, |slices| {
            Ok(backend::adamw(&config.settings(), config.key(step), slices)?)
        })
    }
}

#[inline(always)]
unsafe fn langevin<T: Float>(
    config: *const sgtula_langevin_config,
    step: u64,
    position: *mut T,
    subgradient: *const T,
    length: usize,
    skipped: *mut usize,
) -> Result<(), Refusal> {
    let position = Array::new("position", position, length)?;
    let subgradient = Array::new("subgradient", subgradient, length)?;
    // SAFETY: as the caller vouches.
    unsafe {
        let config = Growable::read("config", config)?;
        counted(position, [subgradient], [], skipped, |slices| {
            Ok(backend::langevin(&config.settings(), config.scheme()?, config.key(step), slices)?)
        })
    }
}

/// Takes `step` on the arrays unless they overlap, and reports its count. The caller vouches for
/// them by the header's rules.
#[inline(always)]
unsafe fn counted<T: Float, const G: usize, const S: usize>(
    weights: Array<T>,
    gradients: [Array<T>; G],
    states: [Array<T>; S],
    skipped: *mut usize,
    step: impl FnOnce(Slices<T, G, S>) -> Result<usize, Refusal>,
) -> Result<(), Refusal> {
    // SAFETY: as the caller vouches.
    let skipped = unsafe { Output::optional("skipped", skipped) }?;
    weights.check_apart(skipped.place())?;
    for gradient in &gradients {
        weights.check_apart(gradient)?;
        gradient.check_apart(skipped.place())?;
    }
    for (index, state) in states.iter().enumerate() {
        weights.check_apart(state)?;
        gradients.iter().try_for_each(|gradient| gradient.check_apart(state))?;
        states.iter().take(index).try_for_each(|earlier| earlier.check_apart(state))?;
        state.check_apart(skipped.place())?;
    }
    // SAFETY: no array that is written overlaps another.
    let slices = unsafe {
        (weights.as_mut_slice(), gradients.map(|g| g.as_slice()), states.map(|s| s.as_mut_slice()))
    };
    step(slices).map(|count| skipped.set(count))
}
