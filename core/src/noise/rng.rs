//! Noise from a sequential generator, for microcontrollers.

use rand_core::Rng;
use rand_pcg::Pcg32;

use super::{CounterKey, Noise, StepKey, normal_pair, ziggurat};

/// Normal draws from any `rand_core` generator, by the ziggurat method. A draw takes 1.04 words on
/// average, and never more than 24.
#[derive(Clone, Debug)]
pub struct RngNoise<R = Pcg32> {
    generator: R,
}

impl<R: Rng> RngNoise<R> {
    /// Draws from `generator`.
    pub fn new(generator: R) -> Self {
        Self { generator }
    }

    /// Two draws by [`normal_pair`], which is slower but always takes two words.
    pub fn box_muller_pair(&mut self) -> [f32; 2] {
        normal_pair(self.generator.next_u32(), self.generator.next_u32())
    }
}

impl RngNoise {
    /// Draws from PCG. Give each chain its own `stream`.
    pub fn seeded(seed: u64, stream: u64) -> Self {
        // PCG streams with related states are correlated, so both arguments are scrambled.
        let [a, b, c, d] =
            CounterKey::new(StepKey { seed, stream, ..StepKey::default() }).words(0, 0);
        let join = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        Self::new(Pcg32::new(join(a, b), join(c, d)))
    }
}

impl<R: Rng> Noise for RngNoise<R> {
    #[inline(always)]
    fn normal(&mut self) -> f32 {
        ziggurat::normal(&mut self.generator)
    }
}
