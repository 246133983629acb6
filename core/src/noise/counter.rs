//! Counter-based randomness: every draw is a function of seed, stream, step and coordinate, so
//! it does not depend on how the work is split.

use super::{Noise, normal_pair, philox4x32};
use crate::{Bits, Words};

/// Which step this is, and with that which random numbers it uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct StepKey {
    /// The run's seed.
    pub seed: u64,
    /// Separates chains, or calls within one step, that share a seed.
    pub stream: u64,
    /// The step's number, counted from 0.
    pub step: u64,
    /// The index of the call's first coordinate, for a shard of a longer vector. Indices wrap
    /// at 2⁶⁴.
    pub offset: u64,
}

impl StepKey {
    /// Step number `step`, with seed, stream and offset zero.
    pub fn at(step: u64) -> Self {
        Self { step, ..Self::default() }
    }
}

/// Four coordinates share one Philox block, so the noise's block numbers have 62 bits. Those with
/// this upper half are out of its reach, and key the rounding.
const DITHER_BLOCKS: u32 = 1 << 31;

/// A step's own Philox key and the upper half of its counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct CounterKey([u32; 4]);

impl CounterKey {
    /// Seed, stream, step and block are more bits than Philox takes, so the first three pass
    /// through it once. Under one seed, no two pairs of stream and step get the same result.
    #[inline]
    pub fn new(key: StepKey) -> Self {
        let ([a, b], [c, d]) = (halves(key.step), halves(key.stream));
        Self(philox4x32([a, b, c, d], halves(key.seed)))
    }

    /// The words of a block, given the two halves of its number. Coordinates `4 · block` and the
    /// next get the [`normal_pair`] of the first two words, and the two after them that of the rest.
    #[inline(always)]
    pub fn words<W: Words>(&self, block_low: W, block_high: W) -> [W; 4] {
        let [a, b, c, d] = self.0;
        philox4x32([block_low, block_high, block_low.splat(a), block_low.splat(b)], [c, d])
    }

    /// The rounding bits of the 2³² coordinates whose indices have this upper half.
    #[inline]
    pub fn dither(&self, index_high: u32) -> Dither {
        let [shift, mask, ..] = self.words(index_high, DITHER_BLOCKS);
        Dither { shift, mask }
    }
}

#[inline(always)]
pub(super) fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// Random bits for stochastic rounding.
///
/// Rounding is unbiased if each coordinate's bits are uniform and fresh at every step. A
/// permutation of the index under a new Philox key gives both, at a fraction of Philox's cost.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Dither {
    shift: u32,
    mask: u32,
}

impl Dither {
    /// The upper sixteen bits round a weight, and the lower sixteen its optimiser state.
    #[inline(always)]
    pub fn at<B: Bits>(&self, index_low: B) -> B {
        let bits = index_low.plus(self.shift);
        let bits = (bits ^ bits.shift_right(16)).flip(self.mask).times(0x85EB_CA6B);
        (bits ^ bits.shift_right(15)).times(0xC2B2_AE35)
    }
}

/// The normal draws of one step, coordinate after coordinate.
#[derive(Clone, Debug)]
pub struct CounterNoise {
    key: CounterKey,
    index: u64,
    /// The draws of the block that `index` is in, once they have been made.
    block: Option<[f32; 4]>,
}

impl CounterNoise {
    /// Starts at coordinate `key.offset`.
    #[inline]
    pub fn new(key: StepKey) -> Self {
        Self { key: CounterKey::new(key), index: key.offset, block: None }
    }
}

impl Noise for CounterNoise {
    #[inline]
    fn normal(&mut self) -> f32 {
        let [first, second, third, fourth] = *self.block.get_or_insert_with(|| {
            let [low, high] = halves(self.index / 4);
            let [a, b, c, d] = self.key.words(low, high);
            let ([first, second], [third, fourth]) = (normal_pair(a, b), normal_pair(c, d));
            [first, second, third, fourth]
        });
        let place = self.index % 4;
        self.index = self.index.wrapping_add(1);
        match place {
            0 => first,
            1 => second,
            2 => third,
            _ => {
                self.block = None;
                fourth
            }
        }
    }
}
