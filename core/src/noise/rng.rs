//! Noise from a sequential generator, for microcontrollers.

use rand_core::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro128PlusPlus;

use super::counter::halves;
use super::{Noise, philox4x32, ziggurat};

/// Normal draws from any `rand_core` generator, by the ziggurat method. A draw takes 1.04 words on
/// average, and never more than 24.
#[derive(Clone, Debug)]
pub struct RngNoise<R = Xoshiro128PlusPlus> {
    generator: R,
}

impl<R: Rng> RngNoise<R> {
    /// Draws from `generator`.
    pub fn new(generator: R) -> Self {
        Self { generator }
    }
}

impl RngNoise {
    /// Draws from xoshiro128++, which needs no multiplication. Give each chain its own `stream`.
    pub fn seeded(seed: u64, stream: u64) -> Self {
        // Related states give related draws at first, so both arguments are scrambled.
        let [low, high] = halves(stream);
        let words = philox4x32([low, high, 0, 0], halves(seed));
        let mut state = [0; 16];
        for (bytes, word) in state.as_chunks_mut().0.iter_mut().zip(words) {
            *bytes = word.to_le_bytes();
        }
        Self::new(Xoshiro128PlusPlus::from_seed(state))
    }
}

impl<R: Rng> Noise for RngNoise<R> {
    #[inline(always)]
    fn normal(&mut self) -> f32 {
        ziggurat::normal(&mut self.generator)
    }
}
