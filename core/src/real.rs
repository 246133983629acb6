//! The two floating-point types that steps compute in.

use core::fmt::Debug;

use crate::Lanes;
use crate::lanes::select;

mod sealed {
    pub trait Sealed {}
}

/// `f32` or `f64`.
pub trait Real:
    sealed::Sealed
    + Lanes<Scalar = Self, Mask = bool>
    + Debug
    + Default
    + PartialOrd
    + Send
    + Sync
    + 'static
{
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;
    /// ∞.
    const INFINITY: Self;
    /// −∞.
    const NEG_INFINITY: Self;
    /// The largest finite value.
    const MAX: Self;
    /// The smallest normal value.
    const MIN_POSITIVE: Self;
    /// The square root of [`Self::MIN_POSITIVE`]. From it to its inverse, squares are normal.
    const ROOT_MIN_POSITIVE: Self;
    /// The gap between 1 and the next value.
    const EPSILON: Self;

    /// The nearest value.
    fn from_f64(value: f64) -> Self;
    /// The nearest value that is not above `value`.
    fn from_f64_down(value: f64) -> Self;
    /// The same value.
    fn from_f32(value: f32) -> Self;
    /// The same value.
    fn to_f64(self) -> f64;
    /// The nearest `f32`. A finite value stays finite.
    fn to_f32(self) -> f32;
    /// The nearest value.
    fn from_count(count: u64) -> Self;
    /// The exponential.
    fn exp(self) -> Self;
    /// The natural logarithm.
    fn ln(self) -> Self;
}

macro_rules! impl_real {
    ($type:ident, $root_min_positive:expr, $to_f32:expr) => {
        impl sealed::Sealed for $type {}

        impl Real for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const INFINITY: Self = $type::INFINITY;
            const NEG_INFINITY: Self = $type::NEG_INFINITY;
            const MAX: Self = $type::MAX;
            const MIN_POSITIVE: Self = $type::MIN_POSITIVE;
            const ROOT_MIN_POSITIVE: Self = $root_min_positive;
            const EPSILON: Self = $type::EPSILON;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn from_f64_down(value: f64) -> Self {
                let nearest = value as Self;
                select(nearest.to_f64() > value, nearest.next_down(), nearest)
            }
            #[inline(always)]
            fn from_f32(value: f32) -> Self {
                value.into()
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn to_f32(self) -> f32 {
                $to_f32(self)
            }
            #[inline(always)]
            fn from_count(count: u64) -> Self {
                count as Self
            }
            #[inline(always)]
            fn exp(self) -> Self {
                cfg_select! {
                    feature = "std" => $type::exp(self),
                    _ => libm::Libm::<Self>::exp(self),
                }
            }
            #[inline(always)]
            fn ln(self) -> Self {
                cfg_select! {
                    feature = "std" => $type::ln(self),
                    _ => libm::Libm::<Self>::log(self),
                }
            }
        }
    };
}

impl_real!(f32, f32::from_bits((127 - 63) << 23), core::convert::identity);
impl_real!(f64, f64::from_bits((1023 - 511) << 52), saturating_f32);

#[inline(always)]
fn saturating_f32(value: f64) -> f32 {
    select(value.is_finite(), value.within(f32::MAX.into()), value) as f32
}
