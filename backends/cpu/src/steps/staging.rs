//! The one path from storage formats to kernels. A kernel sees only full-precision tiles: narrow
//! buffers are widened into the first-level cache before it, and rounded back after it. So any
//! step works with any mix of formats, and no pairing has code of its own.

use std::mem::MaybeUninit;
use std::ops::Range;

use half::slice::HalfFloatSliceExt;
use sgtula_core::noise::{CounterKey, Dither};
use sgtula_core::storage::{BLOCK_LEN, Bf16, BlockScale, F16, HalfFormat};
use sgtula_core::{Real, StepKey};

use super::shares::Share;
use super::{Compute, Gradients, State, Tensor, Weights};
use crate::prefetch::prefetch_after;

pub(super) const TILE_LEN: usize = BLOCK_LEN;

/// Part of a tensor, in full precision. The buffers that a step does not have are empty.
pub(super) struct Tile<'t, T> {
    pub weights: &'t mut [T],
    pub gradients: &'t [T],
    pub momentum: &'t mut [T],
    pub variance: &'t mut [T],
}

impl<T> Tile<'_, T> {
    /// All but the first `count` coordinates.
    #[inline(always)]
    pub fn after(&mut self, count: usize) -> Tile<'_, T> {
        Tile {
            weights: &mut self.weights[count..],
            gradients: self.gradients.get(count..).unwrap_or_default(),
            momentum: self.momentum.get_mut(count..).unwrap_or_default(),
            variance: self.variance.get_mut(count..).unwrap_or_default(),
        }
    }
}

/// Space for one tile of each buffer.
#[repr(C, align(64))]
pub(super) struct Rooms<T> {
    values: [[T; TILE_LEN]; 4],
    dither: [u32; TILE_LEN],
}

/// The rooms, which are empty if no tensor needs them.
pub(super) struct Stage<'r, T> {
    weights: &'r mut [T],
    gradients: &'r mut [T],
    states: [&'r mut [T]; 2],
    dither: &'r mut [u32],
    rounding: Option<Rounding>,
}

impl<T: Compute, const G: usize, const S: usize> Tensor<'_, T, G, S> {
    #[inline(always)]
    pub(super) fn rounds_stochastically(&self) -> bool {
        matches!(self.weights, Weights::Bf16(_) | Weights::F16(_))
            || self.states.iter().any(|state| !matches!(state, State::Full(_)))
    }

    /// Whether a kernel can work on all of it in place, with nothing to do afterwards.
    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        matches!(self.weights, Weights::Full(_)) && !self.needs_rooms()
    }

    #[inline(always)]
    fn needs_rooms(&self) -> bool {
        self.rounds_stochastically() || self.gradients.iter().any(|&g| T::unconverted(g).is_none())
    }
}

impl<'r, T: Compute> Stage<'r, T> {
    #[inline(always)]
    pub fn new<const G: usize, const S: usize>(
        share: &Share<'_, '_, T, G, S>,
        space: &'r mut MaybeUninit<Rooms<T>>,
    ) -> Self {
        if !share.any(|tensor| tensor.needs_rooms()) {
            let states = [&mut [][..], &mut []];
            return Self {
                weights: &mut [],
                gradients: &mut [],
                states,
                dither: &mut [],
                rounding: None,
            };
        }
        let Rooms { values: [weights, gradients, momentum, variance], dither } =
            space.write(Rooms { values: [[T::ZERO; TILE_LEN]; 4], dither: [0; TILE_LEN] });
        Self { weights, gradients, states: [momentum, variance], dither, rounding: None }
    }

    /// A full-precision view of the tile `span` of `tensor`.
    #[inline(always)]
    pub fn widen<'t, const G: usize, const S: usize>(
        &'t mut self,
        tensor: &'t mut Tensor<'_, T, G, S>,
        span: Range<usize>,
    ) -> Tile<'t, T> {
        let weights = widen_weights(&mut tensor.weights, span.clone(), self.weights);
        let gradients = match tensor.gradients.first() {
            Some(&gradients) => widen_gradients(gradients, span.clone(), self.gradients),
            None => &[],
        };
        let ([momentum_room, variance_room], mut states) =
            (&mut self.states, tensor.states.iter_mut());
        let momentum = widen_state(states.next(), span.clone(), momentum_room);
        let variance = widen_state(states.next(), span, variance_room);
        Tile { weights, gradients, momentum, variance }
    }

    /// Rounds back what a kernel left in the tile from [`Self::widen`]. `key.offset` is the index
    /// of the tensor's first coordinate.
    #[inline(always)]
    pub fn narrow<const G: usize, const S: usize>(
        &mut self,
        tensor: &mut Tensor<'_, T, G, S>,
        span: Range<usize>,
        key: StepKey,
    ) {
        let mut dither: &mut [u32] = &mut [];
        if tensor.rounds_stochastically() {
            dither = &mut self.dither[..span.len()];
            let rounding = self.rounding.get_or_insert_with(|| Rounding::new(CounterKey::new(key)));
            rounding.fill(key.offset.wrapping_add(span.start as u64), dither);
        }
        narrow_weights(self.weights, dither, &mut tensor.weights, span.clone());
        for (room, state) in self.states.iter().zip(&mut tensor.states) {
            narrow_state(room, dither, state, span.clone());
        }
    }
}

/// The step's random bits for stochastic rounding.
struct Rounding {
    key: CounterKey,
    index_high: u32,
    dither: Dither,
}

impl Rounding {
    fn new(key: CounterKey) -> Self {
        Self { key, index_high: 0, dither: key.dither(0) }
    }

    #[inline(always)]
    fn fill(&mut self, mut index: u64, mut bits: &mut [u32]) {
        while !bits.is_empty() {
            let (index_high, index_low) = ((index >> 32) as u32, index as u32);
            if index_high != self.index_high {
                (self.index_high, self.dither) = (index_high, self.key.dither(index_high));
            }
            let until_wrap = (1 << 32) - u64::from(index_low);
            let run;
            (run, bits) = bits.split_at_mut(until_wrap.min(bits.len() as u64) as usize);
            let dither = self.dither;
            for (lane, bits) in run.iter_mut().enumerate() {
                *bits = dither.at(index_low.wrapping_add(lane as u32));
            }
            index = index.wrapping_add(run.len() as u64);
        }
    }
}

/// A tile that is about to be converted. Kernels prefetch the ones that they read in place.
#[inline(always)]
fn streamed<E>(values: &[E], span: Range<usize>) -> &[E] {
    prefetch_after(&values[span.clone()]);
    &values[span]
}

#[inline(always)]
fn convert<'r, A: Copy, B>(from: &[A], room: &'r mut [B], map: impl Fn(A) -> B) -> &'r mut [B] {
    for (slot, &value) in room.iter_mut().zip(from) {
        *slot = map(value);
    }
    room
}

#[inline(always)]
fn widen_half<'r, F: HalfFormat, T: Real>(
    bits: &[u16],
    span: Range<usize>,
    room: &'r mut [T],
) -> &'r mut [T] {
    let room = &mut room[..span.len()];
    convert(streamed(bits, span), room, |bits| T::from_f32(F::widen(bits)))
}

#[inline(always)]
fn widen_weights<'t, T: Real>(
    weights: &'t mut Weights<'_, T>,
    span: Range<usize>,
    room: &'t mut [T],
) -> &'t mut [T] {
    match weights {
        Weights::Full(full) | Weights::MasterBf16(full, _) | Weights::MasterF16(full, _) => {
            &mut full[span]
        }
        Weights::Bf16(values) => widen_half::<Bf16, T>(values.reinterpret_cast(), span, room),
        Weights::F16(values) => widen_half::<F16, T>(values.reinterpret_cast(), span, room),
    }
}

#[inline(always)]
fn widen_gradients<'t, T: Compute>(
    gradients: Gradients<'t>,
    span: Range<usize>,
    room: &'t mut [T],
) -> &'t [T] {
    if let Some(full) = T::unconverted(gradients) {
        return &full[span];
    }
    let len = span.len();
    match gradients {
        Gradients::F32(values) => convert(streamed(values, span), &mut room[..len], T::from_f32),
        Gradients::F64(values) => {
            convert(streamed(values, span), &mut room[..len], |value| T::from_f32(value.to_f32()))
        }
        Gradients::Bf16(values) => widen_half::<Bf16, T>(values.reinterpret_cast(), span, room),
        Gradients::F16(values) => widen_half::<F16, T>(values.reinterpret_cast(), span, room),
    }
}

#[inline(always)]
fn widen_state<'t, T: Real>(
    state: Option<&'t mut State<'_, T>>,
    span: Range<usize>,
    room: &'t mut [T],
) -> &'t mut [T] {
    match state {
        None => &mut [],
        Some(State::Full(full)) => &mut full[span],
        Some(State::Bf16(values)) => widen_half::<Bf16, T>(values.reinterpret_cast(), span, room),
        Some(State::Blockwise { codes, scales }) => {
            let (scale, room) =
                (BlockScale(scales[span.start / BLOCK_LEN]), &mut room[..span.len()]);
            convert(streamed(codes, span), room, |code| T::from_f32(scale.widen(code)))
        }
    }
}

/// Weights are rounded with the upper half of a coordinate's dither, and states with the lower.
const WEIGHT_HALF: u32 = 16;
const STATE_HALF: u32 = 0;

#[inline(always)]
fn round<T: Real, B>(
    from: &[T],
    dither: &[u32],
    half: u32,
    to: &mut [B],
    map: impl Fn(f32, u16) -> B,
) {
    for ((slot, value), bits) in to.iter_mut().zip(from).zip(dither) {
        *slot = map(value.to_f32(), (bits >> half) as u16);
    }
}

#[inline(always)]
fn narrow_weights<T: Real>(
    room: &[T],
    dither: &[u32],
    weights: &mut Weights<'_, T>,
    span: Range<usize>,
) {
    let len = span.len();
    match weights {
        Weights::Full(_) => {}
        Weights::Bf16(values) => {
            let bits = &mut values.reinterpret_cast_mut()[span];
            round(&room[..len], dither, WEIGHT_HALF, bits, Bf16::stochastic);
        }
        Weights::F16(values) => {
            let bits = &mut values.reinterpret_cast_mut()[span];
            round(&room[..len], dither, WEIGHT_HALF, bits, F16::stochastic);
        }
        Weights::MasterBf16(master, copy) => {
            let bits = &mut copy.reinterpret_cast_mut()[span.clone()];
            prefetch_after(bits);
            convert(&master[span], bits, |value| Bf16::nearest(value.to_f32()));
        }
        Weights::MasterF16(master, copy) => {
            let bits = &mut copy.reinterpret_cast_mut()[span.clone()];
            prefetch_after(bits);
            convert(&master[span], bits, |value| F16::nearest(value.to_f32()));
        }
    }
}

#[inline(always)]
fn narrow_state<T: Real>(room: &[T], dither: &[u32], state: &mut State<'_, T>, span: Range<usize>) {
    let len = span.len();
    match state {
        State::Full(_) => {}
        State::Bf16(values) => {
            let bits = &mut values.reinterpret_cast_mut()[span];
            round(&room[..len], dither, STATE_HALF, bits, Bf16::stochastic);
        }
        State::Blockwise { codes, scales } => {
            let values = &room[..len];
            // Magnitudes order like their bits, and an integer maximum vectorises.
            let mut largest = 0;
            for value in values {
                largest = largest.max(value.to_f32().abs().to_bits());
            }
            let scale = BlockScale::fitting(f32::from_bits(largest));
            scales[span.start / BLOCK_LEN] = scale.0;
            round(values, dither, STATE_HALF, &mut codes[span], |v, bits| {
                scale.stochastic(v, bits)
            });
        }
    }
}
