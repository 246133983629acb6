//! The operations that the formulas are written in. A scalar is one lane. A backend implements
//! these traits for its vectors, and so runs the very same formulas.

use core::ops::{Add, BitXor, Div, Mul, Neg, Sub};

use crate::Real;
use crate::soft_float::{self, SOFT_FLOAT};

/// Floating-point values side by side.
pub trait Lanes:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// One lane.
    type Scalar: Real;
    /// One truth value per lane.
    type Mask: Copy;

    /// `value` in every lane. `self` only shows that the hardware for this type is there.
    fn splat(self, value: Self::Scalar) -> Self;
    /// `yes` where `mask` holds, and `no` elsewhere.
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    /// Where this is at most `limit`, which NaN never is.
    fn is_at_most(self, limit: Self::Scalar) -> Self::Mask;
    /// The smaller of this and `limit`. NaN stays NaN.
    fn at_most(self, limit: Self::Scalar) -> Self;
    /// The larger of this and `limit`. NaN stays NaN.
    fn at_least(self, limit: Self::Scalar) -> Self;
    /// The magnitude.
    fn abs(self) -> Self;
    /// This magnitude with the sign of `sign`.
    fn copysign(self, sign: Self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// `self · factor + addend`, with one rounding or two, whichever is faster.
    fn multiply_add(self, factor: Self, addend: Self) -> Self;
    /// Zero where this is subnormal, and unchanged elsewhere.
    fn zero_subnormals(self) -> Self;

    /// True only if `mask` holds in every lane, as it nearly always does. A formula may then skip
    /// its guards, for the same result. Hardware on which guards are cheaper than a branch says false.
    #[inline(always)]
    fn may_skip_guards(_mask: Self::Mask) -> bool {
        false
    }

    /// [`Self::select`], as such a guard.
    #[inline(always)]
    fn usually(mask: Self::Mask, yes: Self, no: Self) -> Self {
        if Self::may_skip_guards(mask) { yes } else { Self::select(mask, yes, no) }
    }

    /// Makes an operand safe to multiply. Many CPUs take a hundred cycles over a subnormal, and
    /// this avoids that without touching the caller's floating-point mode.
    ///
    /// Subnormals become zero, and other values move by at most their last bit or twice the least
    /// normal value. Two additions do that at half the cost of [`Self::zero_subnormals`].
    #[inline(always)]
    fn flush(self) -> Self {
        round_to_grid(self)
    }

    /// `self · factor`.
    #[inline(always)]
    fn times(self, factor: Self::Scalar) -> Self {
        self * self.splat(factor)
    }

    /// `self + addend`.
    #[inline(always)]
    fn plus(self, addend: Self::Scalar) -> Self {
        self + self.splat(addend)
    }

    /// `self − subtrahend`.
    #[inline(always)]
    fn minus(self, subtrahend: Self) -> Self {
        self - subtrahend
    }

    /// `self / divisor`.
    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        self / divisor
    }

    /// `self · factor + addend`.
    #[inline(always)]
    fn times_plus(self, factor: Self::Scalar, addend: Self) -> Self {
        self.multiply_add(self.splat(factor), addend)
    }

    /// Where this is neither infinite nor NaN.
    #[inline(always)]
    fn is_finite(self) -> Self::Mask {
        self.abs().is_at_most(Self::Scalar::MAX)
    }

    /// Clamps to `±limit`. NaN stays NaN.
    #[inline(always)]
    fn within(self, limit: Self::Scalar) -> Self {
        self.at_most(limit).at_least(-limit)
    }

    /// This where `mask` holds, and zero elsewhere.
    #[inline(always)]
    fn only_where(self, mask: Self::Mask) -> Self {
        Self::select(mask, self, self.splat(Self::Scalar::ZERO))
    }

    /// The square, or zero if that would be subnormal.
    #[inline(always)]
    fn flushed_square(self) -> Self {
        let tiny = self.abs().is_at_most(Self::Scalar::ROOT_MIN_POSITIVE);
        let root = Self::select(tiny, self.splat(Self::Scalar::ZERO), self);
        root * root
    }

    /// The polynomial with these coefficients, lowest order first.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: [Self::Scalar; N]) -> Self {
        let mut from_highest = coefficients.iter().rev();
        let mut sum = self.splat(from_highest.next().copied().unwrap_or_default());
        for &coefficient in from_highest {
            sum = sum.multiply_add(self, self.splat(coefficient));
        }
        sum
    }
}

/// 32-bit words side by side, as Philox needs them.
pub trait Words: Copy + BitXor<Output = Self> {
    /// `value` in every lane, as [`Lanes::splat`].
    fn splat(self, value: u32) -> Self;
    /// The upper and lower halves of the 64-bit product.
    fn wide_product(self, factor: u32) -> [Self; 2];
}

/// The bits of `f32` lanes, as Box-Muller and stochastic rounding need them.
pub trait Bits: Copy + BitXor<Output = Self> {
    /// As many `f32` lanes.
    type Float: Lanes<Scalar = f32>;

    /// The bit patterns of `values`.
    fn of_float(values: Self::Float) -> Self;
    /// The floats with these bit patterns.
    fn as_float(self) -> Self::Float;
    /// These words, read as signed integers, converted.
    fn signed_to_float(self) -> Self::Float;
    /// Wrapping addition.
    fn plus(self, addend: u32) -> Self;
    /// Wrapping addition where `mask` holds.
    fn add_where(self, mask: <Self::Float as Lanes>::Mask, addend: Self) -> Self;
    /// Wrapping multiplication.
    fn times(self, factor: u32) -> Self;
    /// Bitwise exclusive or.
    fn flip(self, mask: u32) -> Self;
    /// Bitwise and.
    fn and(self, mask: u32) -> Self;
    /// Shifts towards the most significant bit.
    fn shift_left(self, count: u32) -> Self;
    /// Shifts towards the least significant bit, filling with zeros.
    fn shift_right(self, count: u32) -> Self;
    /// Where all bits are clear.
    fn is_zero(self) -> <Self::Float as Lanes>::Mask;
}

#[inline(always)]
fn round_to_grid<L: Lanes>(value: L) -> L {
    let grid = L::Scalar::MIN_POSITIVE * (L::Scalar::from_f32(4.0) / L::Scalar::EPSILON);
    value.plus(grid).plus(-grid)
}

/// Both arms are already evaluated, so this compiles to a blend and not a branch.
#[inline(always)]
pub(crate) fn select<T>(condition: bool, yes: T, no: T) -> T {
    if condition { yes } else { no }
}

macro_rules! impl_one_lane {
    ($($type:ident: $soft_product:expr, $soft_sum:expr, $soft_quotient:expr);*) => {$(
        impl Lanes for $type {
            type Scalar = Self;
            type Mask = bool;

            #[inline(always)]
            fn splat(self, value: Self) -> Self {
                value
            }
            #[inline(always)]
            fn select(mask: bool, yes: Self, no: Self) -> Self {
                select(mask, yes, no)
            }
            #[inline(always)]
            fn is_at_most(self, limit: Self) -> bool {
                // Without signs, floats are in the order of their bits, and NaN comes last.
                let are_magnitudes =
                    self.is_sign_positive() && limit.to_bits() <= $type::INFINITY.to_bits();
                if SOFT_FLOAT && are_magnitudes {
                    self.to_bits() <= limit.to_bits()
                } else {
                    self <= limit
                }
            }
            #[inline(always)]
            fn at_most(self, limit: Self) -> Self {
                select(limit < self, limit, self)
            }
            #[inline(always)]
            fn at_least(self, limit: Self) -> Self {
                select(limit > self, limit, self)
            }
            #[inline(always)]
            fn abs(self) -> Self {
                $type::abs(self)
            }
            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                $type::copysign(self, sign)
            }
            #[cfg(feature = "std")]
            #[inline(always)]
            fn sqrt(self) -> Self {
                $type::sqrt(self)
            }
            #[cfg(not(feature = "std"))]
            #[inline(always)]
            fn sqrt(self) -> Self {
                libm::Libm::<Self>::sqrt(self)
            }
            /// Two roundings, since a fused one is a slow library call on chips without it.
            #[inline(always)]
            fn multiply_add(self, factor: Self, addend: Self) -> Self {
                self.times(factor).plus(addend)
            }
            #[inline(always)]
            fn times(self, factor: Self) -> Self {
                if SOFT_FLOAT { $soft_product(self, factor) } else { self * factor }
            }
            #[inline(always)]
            fn plus(self, addend: Self) -> Self {
                if SOFT_FLOAT { $soft_sum(self, addend) } else { self + addend }
            }
            #[inline(always)]
            fn minus(self, subtrahend: Self) -> Self {
                if SOFT_FLOAT { $soft_sum(self, -subtrahend) } else { self - subtrahend }
            }
            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                if SOFT_FLOAT { $soft_quotient(self, divisor) } else { self / divisor }
            }
            #[inline(always)]
            fn zero_subnormals(self) -> Self {
                select(self.to_bits() & $type::INFINITY.to_bits() == 0, 0.0, self)
            }
            #[inline(always)]
            fn flush(self) -> Self {
                // From here up, the grid is lost in rounding.
                let coarse = Self::ROOT_MIN_POSITIVE.to_bits();
                if SOFT_FLOAT && self.abs().to_bits() >= coarse { self } else { round_to_grid(self) }
            }
        }
    )*};
}
impl_one_lane!(
    f32: soft_float::product, soft_float::sum, soft_float::quotient;
    f64: Mul::mul, Add::add, Div::div
);

impl Words for u32 {
    #[inline(always)]
    fn splat(self, value: u32) -> Self {
        value
    }
    #[inline(always)]
    fn wide_product(self, factor: u32) -> [Self; 2] {
        let product = u64::from(self) * u64::from(factor);
        [(product >> 32) as u32, product as u32]
    }
}

impl Bits for u32 {
    type Float = f32;

    #[inline(always)]
    fn of_float(value: f32) -> Self {
        value.to_bits()
    }
    #[inline(always)]
    fn as_float(self) -> f32 {
        f32::from_bits(self)
    }
    #[inline(always)]
    fn signed_to_float(self) -> f32 {
        self.cast_signed() as f32
    }
    #[inline(always)]
    fn plus(self, addend: u32) -> Self {
        self.wrapping_add(addend)
    }
    #[inline(always)]
    fn add_where(self, mask: bool, addend: Self) -> Self {
        self.wrapping_add(select(mask, addend, 0))
    }
    #[inline(always)]
    fn times(self, factor: u32) -> Self {
        self.wrapping_mul(factor)
    }
    #[inline(always)]
    fn flip(self, mask: u32) -> Self {
        self ^ mask
    }
    #[inline(always)]
    fn and(self, mask: u32) -> Self {
        self & mask
    }
    #[inline(always)]
    fn shift_left(self, count: u32) -> Self {
        self.wrapping_shl(count)
    }
    #[inline(always)]
    fn shift_right(self, count: u32) -> Self {
        self.wrapping_shr(count)
    }
    #[inline(always)]
    fn is_zero(self) -> bool {
        self == 0
    }
}
