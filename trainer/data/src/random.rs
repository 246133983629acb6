//! The random numbers behind the order of the data. Saved positions rely on them never changing.

use sgtula_core::StepKey;
use sgtula_core::noise::CounterKey;

/// Keeps them apart from the optimiser's.
const DATA_STREAM: u64 = u64::MAX;

pub(crate) struct Random {
    key: CounterKey,
    lane: u32,
    drawn: u32,
}

impl Random {
    pub fn for_epoch(seed: u64, epoch: u64) -> Self {
        Self::for_pool(seed, epoch, u32::MAX)
    }

    pub fn for_pool(seed: u64, epoch: u64, pool: u32) -> Self {
        let key = CounterKey::new(StepKey { seed, stream: DATA_STREAM, ..StepKey::at(epoch) });
        Self { key, lane: pool, drawn: 0 }
    }

    pub fn below(&mut self, limit: usize) -> usize {
        let [high, low, ..] = self.key.words(self.drawn, self.lane);
        self.drawn = self.drawn.wrapping_add(1);
        (((u128::from(high) << 32 | u128::from(low)) * limit as u128) >> 64) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }

    /// The numbers below `count`, shuffled.
    pub fn order(&mut self, count: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..count).collect();
        self.shuffle(&mut order);
        order
    }
}
