//! The loop for tensors that are bfloat16 throughout. They move so few bytes that staging would
//! be what limits them, so they are converted in registers. The bits are the same either way.

use fearless_simd::prelude::*;
use fearless_simd::{u16x32, u32x16};
use half::bf16;
use half::slice::HalfFloatSliceExt;
use sgtula_core::noise::CounterKey;
use sgtula_core::storage::Bf16;
use sgtula_core::{Bits, Kernel, Registers, StepKey};

use super::{Gradients, State, Tensor, Weights};
use crate::prefetch::prefetch_after;
use crate::vector::{F32s, Pair, U32s, Vector, apply_unguarded, has_costly_guards};

/// Values per 512 bits. Those at even places are taken as one vector, and the rest as another.
const RUN: usize = 32;

/// Updates as much of the front of `tensor` as this loop can take, which may be none of it. Where
/// guards are costly, it ends before the first value that needs one. Returns how many coordinates
/// were updated, and how many of them were skipped.
#[inline(never)]
pub(super) fn update_front<S: Simd, const G: usize, const N: usize>(
    simd: S,
    kernel: &impl Kernel<f32>,
    key: StepKey,
    tensor: &mut Tensor<'_, f32, G, N>,
) -> (usize, usize) {
    let (Weights::Bf16(weights), [Gradients::Bf16(gradients)]) =
        (&mut tensor.weights, &tensor.gradients[..])
    else {
        return (0, 0);
    };
    let (momentum, variance): (&mut [bf16], &mut [bf16]) = match &mut tensor.states[..] {
        [State::Bf16(momentum)] => (momentum, &mut []),
        [State::Bf16(momentum), State::Bf16(variance)] => (momentum, variance),
        _ => return (0, 0),
    };
    let dither = CounterKey::new(key).dither((key.offset >> 32) as u32);
    let until_next_dither = (1 << 32) - u64::from(key.offset as u32);
    let len = until_next_dither.min(tensor.len as u64) as usize / RUN * RUN;

    simd.vectorize(
        #[inline(always)]
        move || {
            let (kernel, mut skipped) = (*kernel, 0);
            let mut evens =
                U32s(u32x16::from_fn(simd, |lane| 2 * lane as u32)).plus(key.offset as u32);
            // Lengths that the compiler can see, so that the loop has no bounds checks.
            let (weights, gradients) = (&mut weights[..len], &gradients[..len]);
            let (momentum, variance) = (&mut momentum[..len], &mut variance[..len * (N / 2)]);
            for start in (0..len / RUN).map(|run| run * RUN) {
                let mut registers = Registers::new(widen(simd, &weights[start..]));
                registers.gradients = widen(simd, &gradients[start..]);
                registers.momentum = widen(simd, &momentum[start..]);
                if N == 2 {
                    registers.variance = widen(simd, &variance[start..]);
                }
                if const { !has_costly_guards::<S>() } {
                    skipped += Pair::<F32s<S>>::count_false(kernel.apply(&mut registers, None));
                } else if !apply_unguarded(&kernel, &mut registers) {
                    return (start, 0);
                }

                let (even, odd) = (dither.at(evens), dither.at(evens.plus(1)));
                narrow(
                    registers.weights,
                    [even.shift_right(16), odd.shift_right(16)],
                    &mut weights[start..],
                );
                let state_dither = [even.and(0xFFFF), odd.and(0xFFFF)];
                narrow(registers.momentum, state_dither, &mut momentum[start..]);
                if N == 2 {
                    narrow(registers.variance, state_dither, &mut variance[start..]);
                }
                evens = evens.plus(RUN as u32);
            }
            (len, skipped)
        },
    )
}

#[inline(always)]
fn widen<S: Simd>(simd: S, values: &[bf16]) -> Pair<F32s<S>> {
    let bits = &values.reinterpret_cast()[..RUN];
    prefetch_after(bits);
    let words = U32s(u16x32::from_slice(simd, bits).bitcast());
    Pair(words.shift_left(16).as_float(), words.and(0xFFFF_0000).as_float())
}

#[inline(always)]
fn narrow<S: Simd>(Pair(evens, odds): Pair<F32s<S>>, dither: [U32s<S>; 2], values: &mut [bf16]) {
    let words = Bf16::dithered(evens, dither[0]).shift_right(16)
        ^ Bf16::dithered(odds, dither[1]).and(0xFFFF_0000);
    words.0.bitcast::<u16x32<S>>().store_slice(&mut values.reinterpret_cast_mut()[..RUN]);
}
