//! The noise of one key, drawn a tile at a time and handed out in order.

use fearless_simd::Simd;
use sgtula_core::noise::CounterKey;
use sgtula_core::{Noise, Real, StepKey};

use super::normals::Normals;
use super::staging::TILE_LEN;
use crate::Cpu;
use crate::instruction_set::{InstructionSet, vectorised};

/// The draws of [`sgtula_core::CounterNoise`], to rounding, made on vectors.
#[derive(Clone, Debug)]
pub struct NoiseStream {
    pub(super) instruction_set: InstructionSet,
    key: StepKey,
    counter_key: CounterKey,
    normals: Normals,
    /// How many of the last tile of draws have been used.
    used: usize,
}

impl Cpu {
    /// The noise from `key` on.
    pub fn noise(&self, key: StepKey) -> NoiseStream {
        NoiseStream {
            instruction_set: self.instruction_set,
            key,
            counter_key: CounterKey::new(key),
            normals: Normals::new(),
            used: TILE_LEN,
        }
    }
}

impl NoiseStream {
    /// The key from which a new stream would continue this one exactly.
    pub fn key(&self) -> StepKey {
        self.key
    }

    /// The next `len` draws, which are at most a tile.
    #[inline(always)]
    pub(super) fn take<S: Simd>(&mut self, simd: S, len: usize) -> &[f32] {
        if self.used + len > TILE_LEN {
            self.draw(simd);
        }
        self.take_drawn(len)
    }

    #[inline(always)]
    fn draw<S: Simd>(&mut self, simd: S) {
        self.normals.draw(simd, &self.counter_key, self.key.offset, TILE_LEN);
        self.used = 0;
    }

    #[inline(always)]
    fn take_drawn(&mut self, len: usize) -> &[f32] {
        let (start, drawn_from) = (self.used, self.key.offset.wrapping_sub(self.used as u64));
        self.used += len;
        self.key.offset = self.key.offset.wrapping_add(len as u64);
        &self.normals.drawn(drawn_from)[start..start + len]
    }

    /// From one to `most` draws.
    #[inline(always)]
    fn take_some(&mut self, most: usize) -> &[f32] {
        if self.used == TILE_LEN {
            self.draw_out_of_line();
        }
        self.take_drawn(most.min(TILE_LEN - self.used))
    }

    #[inline(never)]
    fn draw_out_of_line(&mut self) {
        vectorised!(self.instruction_set, |simd| self.draw(simd));
    }
}

impl Noise for NoiseStream {
    #[inline(always)]
    fn normal(&mut self) -> f32 {
        self.take_some(1)[0]
    }

    #[inline(always)]
    fn fill<T: Real>(&mut self, mut draws: &mut [T]) {
        while !draws.is_empty() {
            let normals = self.take_some(draws.len());
            let (front, rest) = draws.split_at_mut(normals.len());
            front.iter_mut().zip(normals).for_each(|(draw, &normal)| *draw = T::from_f32(normal));
            draws = rest;
        }
    }
}
