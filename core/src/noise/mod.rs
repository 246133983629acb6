//! Standard normal noise, from a counter or from any `rand_core` generator.
//!
//! Draws have `f32` precision whatever the step computes in.

mod counter;
mod normal;
mod philox;
mod rng;
mod ziggurat;

pub use counter::{CounterKey, CounterNoise, Dither, StepKey};
pub use normal::normal_pair;
pub use philox::philox4x32;
pub use rng::RngNoise;

use crate::Real;

/// A source of independent standard normal draws.
pub trait Noise {
    /// The next draw.
    fn normal(&mut self) -> f32;

    /// Overwrites `draws` with the next ones.
    #[inline]
    fn fill<T: Real>(&mut self, draws: &mut [T]) {
        draws.fill_with(|| T::from_f32(self.normal()));
    }
}

/// √(2λ/β), as two roots so that the quotient cannot underflow.
#[inline]
pub(crate) fn noise_scale<T: Real>(step_size: T, inverse_temperature: T) -> T {
    (step_size + step_size).sqrt() / inverse_temperature.sqrt()
}
