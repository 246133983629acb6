//! What a window of warm-up says about a target's scales.

use crate::{Outcome, Real, Verdict};

/// The length of the first window.
pub const FIRST_WINDOW: u32 = 24;
/// The step size that it starts from.
pub const FIRST_STEP_SIZE: f64 = 0.05;
/// A window with fewer moves says nothing about scales.
pub const LEAST_MOVES: u32 = 6;

/// Whether a window over which the potential changed by so much was still on the way in.
pub fn is_arriving<T: Real>(change: T, dimension: usize) -> bool {
    // In equilibrium the value varies by about √d.
    change.abs() > T::from_f32(3.0) * (T::from_count(dimension as u64) + T::ONE).sqrt()
}

/// The acceptance probability that a step's [`crate::StepAdaptation`] should be told.
#[inline]
pub fn adaptation_signal<T: Real>(outcome: Outcome<T>) -> T {
    // Walls are met less often with a shorter step, but not much less.
    if outcome.verdict == Verdict::Excluded { T::from_f64(0.6) } else { outcome.acceptance }
}

/// The least friction for a chain that met a wall in `excluded` of its `steps`. A wall sends it back
/// the way it came, and only fresh noise takes it somewhere new.
pub fn wall_friction<T: Real>(excluded: u64, steps: u64, step_size: T) -> T {
    T::from_count(excluded) / (T::from_count(steps) * (step_size + step_size).sqrt())
}

/// A coordinate's new scale: `(variance / gradient_variance)^¼`, where that can be trusted.
pub fn scale<T: Real>(variance: T, gradient_variance: T, has_mixed: bool, old: T) -> T {
    let sd = variance.sqrt();
    let [limit, fallback] = if has_mixed {
        [T::from_f32(1.5) * sd; 2]
    } else {
        [T::from_f32(10.0) * old.at_least(sd), T::from_f32(4.0) * sd]
    };
    // In equilibrium the scale is at most the sd. A larger one means a gradient that says little, as
    // on a constant slope or between walls, and then the spread has to do.
    let scale = (sd / gradient_variance.sqrt()).sqrt();
    let scale = if scale <= limit { scale } else { fallback };
    if (T::MIN_POSITIVE..=T::MAX).contains(&scale) { scale } else { old }
}
