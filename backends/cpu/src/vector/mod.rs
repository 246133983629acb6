//! The core's lane traits on SIMD vectors.
//!
//! Vectors are 512 bits on every instruction set, split into registers as needed. That fixes the
//! order of sums, and gives the narrower sets independent work to overlap.

mod forwarding;
mod pair;
mod unguarded;

use std::ops::{Add, BitXor, Div, Mul, Neg, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, f64x8, mask32x16, mask64x8, u32x16, u64x8};
use sgtula_core::{Bits, Lanes, Real, Words};

pub use pair::Pair;
pub use unguarded::apply_unguarded;

/// With AVX-512's mask registers, a guard costs next to nothing.
pub const fn has_costly_guards<S: Simd>() -> bool {
    size_of::<S::f32s>() < 64
}

/// Lanes that move to and from memory.
pub trait Vector<S: Simd>: Lanes {
    const LEN: usize;

    /// Reads `LEN` values or fewer, and pads with zeros.
    fn load<E: Real>(simd: S, values: &[E]) -> Self;
    /// Writes the first lanes, as many as `values` holds.
    fn store(self, values: &mut [Self::Scalar]);
    fn sum(self) -> Self::Scalar;
    fn equals(self, other: Self) -> bool;
    fn count_false(mask: Self::Mask) -> usize;
}

/// Runs `$body` for each run of `$width` indices below `$len`, and for the shorter run that is
/// left. The body is expanded twice, so that for whole runs every length in it is a constant.
macro_rules! for_each_run {
    ($len:expr, $width:expr, |$span:ident| $body:block) => {{
        let (whole, rest) = ($len / $width, $len % $width);
        for run in 0..whole {
            let $span = || run * $width..run * $width + $width;
            $body
        }
        let $span = || whole * $width..whole * $width + rest;
        if rest > 0 $body
    }};
}
pub(crate) use for_each_run;

macro_rules! forward_operators {
    ($name:ident: $($trait:ident $method:ident),*) => {$(
        impl<S: Simd> $trait for $name<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}

macro_rules! float_vector {
    ($name:ident($vector:ident, $mask:ident, $bits:ident): [$scalar:ident; $len:literal], $convert:ident) => {
        #[derive(Clone, Copy)]
        pub struct $name<S: Simd>(pub $vector<S>);

        forward_operators!($name: Add add, Sub sub, Mul mul, Div div);

        impl<S: Simd> Neg for $name<S> {
            type Output = Self;
            #[inline(always)]
            fn neg(self) -> Self {
                Self(-self.0)
            }
        }

        impl<S: Simd> Lanes for $name<S> {
            type Scalar = $scalar;
            type Mask = $mask<S>;

            #[inline(always)]
            fn splat(self, value: $scalar) -> Self {
                Self($vector::splat(self.0.simd, value))
            }
            #[inline(always)]
            fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
                Self(mask.select(yes.0, no.0))
            }
            #[inline(always)]
            fn may_skip_guards(mask: Self::Mask) -> bool {
                let is_costly = const { has_costly_guards::<S>() };
                if is_costly && !mask.all_true() {
                    std::hint::cold_path();
                    return false;
                }
                is_costly
            }
            #[inline(always)]
            fn is_at_most(self, limit: $scalar) -> Self::Mask {
                self.0.simd_le(limit)
            }
            // With a NaN, x86 returns the second operand and Arm the NaN, hence this order.
            #[inline(always)]
            fn at_most(self, limit: $scalar) -> Self {
                Self(self.splat(limit).0.min(self.0))
            }
            #[inline(always)]
            fn at_least(self, limit: $scalar) -> Self {
                Self(self.splat(limit).0.max(self.0))
            }
            #[inline(always)]
            fn abs(self) -> Self {
                Self(self.0.abs())
            }
            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                Self(self.0.copysign(sign.0))
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                Self(self.0.sqrt())
            }
            #[inline(always)]
            fn multiply_add(self, factor: Self, addend: Self) -> Self {
                Self(self.0.mul_add(factor.0, addend.0))
            }
            #[inline(always)]
            fn zero_subnormals(self) -> Self {
                let exponent = self.0.bitcast::<$bits<S>>() & $scalar::INFINITY.to_bits();
                Self::select(exponent.simd_eq(0), self.splat(0.0), self)
            }
        }

        impl<S: Simd> Vector<S> for $name<S> {
            const LEN: usize = $len;

            #[inline(always)]
            fn load<E: Real>(simd: S, values: &[E]) -> Self {
                let mut lanes = [0.0; $len];
                // A fixed count with a test inside becomes a masked move, and not a call of memcpy.
                for (index, lane) in lanes.iter_mut().enumerate() {
                    if let Some(value) = values.get(index) {
                        *lane = value.$convert();
                    }
                }
                Self($vector::load_array(simd, lanes))
            }
            #[inline(always)]
            fn store(self, values: &mut [$scalar]) {
                for (index, lane) in self.0.to_array().into_iter().enumerate() {
                    if let Some(value) = values.get_mut(index) {
                        *value = lane;
                    }
                }
            }
            #[inline(always)]
            fn sum(self) -> $scalar {
                self.0.reduce_sum()
            }
            #[inline(always)]
            fn equals(self, other: Self) -> bool {
                self.0.simd_eq(other.0).all_true()
            }
            #[inline(always)]
            fn count_false(mask: Self::Mask) -> usize {
                if mask.all_true() {
                    return 0;
                }
                std::hint::cold_path();
                $len - mask.to_bitmask().count_ones() as usize
            }
        }
    };
}

float_vector!(F32s(f32x16, mask32x16, u32x16): [f32; 16], to_f32);
float_vector!(F64s(f64x8, mask64x8, u64x8): [f64; 8], to_f64);

/// The bits of [`F32s`].
#[derive(Clone, Copy)]
pub struct U32s<S: Simd>(pub u32x16<S>);

forward_operators!(U32s: BitXor bitxor);

impl<S: Simd> Bits for U32s<S> {
    type Float = F32s<S>;

    #[inline(always)]
    fn of_float(values: F32s<S>) -> Self {
        Self(values.0.bitcast())
    }
    #[inline(always)]
    fn as_float(self) -> F32s<S> {
        F32s(self.0.bitcast())
    }
    #[inline(always)]
    fn signed_to_float(self) -> F32s<S> {
        F32s(self.0.cast_signed().to_float())
    }
    #[inline(always)]
    fn plus(self, addend: u32) -> Self {
        Self(self.0 + addend)
    }
    #[inline(always)]
    fn add_where(self, mask: mask32x16<S>, addend: Self) -> Self {
        Self(mask.select(self.0 + addend.0, self.0))
    }
    #[inline(always)]
    fn times(self, factor: u32) -> Self {
        Self(self.0 * factor)
    }
    #[inline(always)]
    fn flip(self, mask: u32) -> Self {
        Self(self.0 ^ mask)
    }
    #[inline(always)]
    fn and(self, mask: u32) -> Self {
        Self(self.0 & mask)
    }
    #[inline(always)]
    fn shift_left(self, count: u32) -> Self {
        Self(self.0 << count)
    }
    #[inline(always)]
    fn shift_right(self, count: u32) -> Self {
        Self(self.0 >> count)
    }
    #[inline(always)]
    fn is_zero(self) -> mask32x16<S> {
        self.0.simd_eq(0)
    }
}

/// Eight words, each in the lower half of a 64-bit lane whose upper half is ignored. Vector units
/// multiply in such lanes, and staying in them spares two shuffles per product.
#[derive(Clone, Copy)]
pub struct SpacedWords<S: Simd>(pub u64x8<S>);

forward_operators!(SpacedWords: BitXor bitxor);

impl<S: Simd> SpacedWords<S> {
    const WORD: u64 = u32::MAX as u64;

    /// The words of `self` and `other` in turn.
    #[inline(always)]
    pub fn interleave(self, other: Self) -> U32s<S> {
        U32s(((self.0 & Self::WORD) | (other.0 << 32)).bitcast())
    }
}

impl<S: Simd> Words for SpacedWords<S> {
    #[inline(always)]
    fn splat(self, value: u32) -> Self {
        Self(u32x16::splat(self.0.simd, value).bitcast())
    }
    #[inline(always)]
    fn wide_product(self, factor: u32) -> [Self; 2] {
        let product = (self.0 & Self::WORD) * u64::from(factor);
        [Self(product >> 32), Self(product)]
    }
}
