//! Vector arithmetic on rows, for use inside `vectorised!`.

use std::f32::consts::LOG2_E;

use fearless_simd::Simd;
use sgtula_core::{Bits, Lanes};

use crate::vector::{F32s, U32s, Vector, for_each_run};

pub const LANES: usize = 16;

/// Room for `len` values in an odd number of cache lines, so that the starts of such rows spread
/// over the cache's sets.
pub fn padded_row_len(len: usize) -> usize {
    (len.div_ceil(LANES) | 1) * LANES
}

/// Sets `$target` to `$value`, a vector at a time. Inside `$value`, the names of the slices stand
/// for their vectors, and `$old` for the target's.
macro_rules! assign {
    ($simd:expr, $target:expr, |$old:pat_param $(, $source:ident)*| $value:expr) => {{
        use $crate::vector::{F32s, Vector, for_each_run};
        let target: &mut [f32] = $target;
        $(let $source = &$source[..target.len()];)*
        for_each_run!(target.len(), $crate::ops::slices::LANES, |span| {
            let $old = F32s::load($simd, &target[span()]);
            $(let $source = F32s::load($simd, &$source[span()]);)*
            let value: F32s<_> = $value;
            value.store(&mut target[span()]);
        });
    }};
}
pub(super) use assign;

#[inline(always)]
pub fn zeros<S: Simd>(simd: S) -> F32s<S> {
    F32s::load::<f32>(simd, &[])
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, first: &[f32], second: &[f32]) -> f32 {
    let ((firsts, first), (seconds, second)) =
        (first.as_chunks::<{ 2 * LANES }>(), second[..first.len()].as_chunks::<{ 2 * LANES }>());
    // Two sums, since one would wait on each of its additions.
    let mut sums = [zeros(simd); 2];
    for (first, second) in firsts.iter().zip(seconds) {
        for (sum, start) in sums.iter_mut().zip([0, LANES]) {
            *sum = F32s::load(simd, &first[start..])
                .multiply_add(F32s::load(simd, &second[start..]), *sum);
        }
    }
    let (second, mut sum) = (&second[..first.len()], sums[0] + sums[1]);
    for_each_run!(first.len(), LANES, |span| {
        sum = F32s::load(simd, &first[span()]).multiply_add(F32s::load(simd, &second[span()]), sum);
    });
    sum.sum()
}

/// The inner products of `first` with four others.
#[inline(always)]
pub fn dots<S: Simd>(simd: S, first: &[f32], [a, b, c, d]: [&[f32]; 4]) -> [f32; 4] {
    let len = first.len();
    let (others, mut sums) = ([&a[..len], &b[..len], &c[..len], &d[..len]], [zeros(simd); 4]);
    for_each_run!(len, LANES, |span| {
        let first = F32s::load(simd, &first[span()]);
        for at in 0..4 {
            sums[at] = first.multiply_add(F32s::load(simd, &others[at][span()]), sums[at]);
        }
    });
    [sums[0].sum(), sums[1].sum(), sums[2].sum(), sums[3].sum()]
}

/// `target ← target + factor · source`.
#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, target: &mut [f32], factor: f32, source: &[f32]) {
    assign!(simd, target, |old, source| source.times_plus(factor, old));
}

/// `eˣ` to `f32` rounding for `x` up to 80. It is zero below e⁻⁶⁰, so that the products of
/// probabilities stay clear of subnormals.
#[inline(always)]
pub fn exp<S: Simd>(x: F32s<S>) -> F32s<S> {
    F32s::select(x.is_at_most(-60.0), x.splat(0.0), moderate_exp(x.within(80.0)))
}

/// `eˣ` to `f32` rounding for `x` within ±80.
#[inline(always)]
pub fn moderate_exp<S: Simd>(x: F32s<S>) -> F32s<S> {
    // Adding this rounds to an integer, and leaves it in the low bits with the exponent's bias.
    const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
    // ln 2 in two parts, the first short enough for its products to be exact.
    const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    const TAYLOR: [f32; 7] = [1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0];

    let rounded = x.times_plus(LOG2_E, x.splat(ROUNDER));
    let twos = rounded.plus(-ROUNDER);
    let rest = twos.times_plus(-LN_2_PARTS[1], twos.times_plus(-LN_2_PARTS[0], x));
    rest.polynomial(TAYLOR) * U32s::of_float(rounded).shift_left(23).as_float()
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}
