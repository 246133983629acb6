//! Non-negative numbers of any size.

mod logarithm;
#[cfg(test)]
mod tests;
mod text;

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul};

pub use logarithm::Logarithm;
use sgtula_core::Error;
pub use text::ParseTowerError;

/// The relative error that a few operations may leave in a number of ordinary size.
const ROUNDING: f64 = 1e-13;

/// A non-negative number, held as its [`Logarithm`], so that exp(exp(exp(1e7))) fits.
///
/// Arithmetic mixes with `f64`, and has infinity and NaN as `f64` does. A negative number becomes
/// NaN. Only the top of a tall tower is accurate, so the ratio of two close ones means nothing.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Tower(Logarithm);

impl Tower {
    /// The natural logarithm.
    pub fn ln(self) -> Logarithm {
        self.0
    }

    /// Infinite or zero beyond the range of `f64`.
    pub fn to_f64(self) -> f64 {
        self.0.to_f64().exp()
    }

    /// Raises it to a power.
    pub fn powf(self, exponent: f64) -> Self {
        Self(self.0 * exponent)
    }

    /// The square root.
    pub fn sqrt(self) -> Self {
        self.powf(0.5)
    }

    /// e to this power.
    pub fn exp(self) -> Self {
        Self(self.0.exp())
    }

    pub(super) fn from_ln(ln: f64) -> Self {
        Self(Logarithm::new(ln))
    }

    pub(super) fn squared(self) -> Self {
        self * self
    }

    /// max(ln x, 0).
    pub(super) fn positive_ln(self) -> Self {
        Self(self.max(1.0).0.ln_abs())
    }

    pub(super) fn max(self, other: impl Into<Self>) -> Self {
        self.unless(Ordering::Less, other.into())
    }

    pub(super) fn min(self, other: impl Into<Self>) -> Self {
        self.unless(Ordering::Greater, other.into())
    }

    fn unless(self, loses: Ordering, other: Self) -> Self {
        match self.partial_cmp(&other) {
            Some(order) if order == loses => other,
            Some(_) => self,
            None => f64::NAN.into(),
        }
    }

    pub(super) fn is_zero(self) -> bool {
        self == 0.0.into()
    }

    /// Greater by more than rounding, so that 40 does not exceed 4/0.1.
    pub(super) fn exceeds(self, other: Self) -> bool {
        self > other * (1.0 + ROUNDING)
    }

    /// Rounds up, but not for rounding error alone, nor where that error hides the fraction.
    pub(super) fn ceil(self) -> Self {
        let value = self.to_f64();
        if value * ROUNDING < 1.0 { (value * (1.0 - ROUNDING)).ceil().into() } else { self }
    }

    pub(super) fn check_positive(self, name: &'static str) -> Result<(), Error> {
        Error::check_setting(self.0.is_finite(), name, "finite and above 0")
    }

    pub(super) fn check_non_negative(self, name: &'static str) -> Result<(), Error> {
        Error::check_setting(self.0.is_finite() || self.is_zero(), name, "finite and at least 0")
    }
}

impl From<f64> for Tower {
    fn from(value: f64) -> Self {
        Self::from_ln(value.ln())
    }
}

impl<T: Into<Self>> Add<T> for Tower {
    type Output = Self;

    fn add(self, other: T) -> Self {
        let other = other.into();
        let (large, small) = (self.max(other), self.min(other));
        let ln_large = large.0.to_f64();
        if ln_large.is_finite() {
            Self::from_ln(ln_large + (small.0.to_f64() - ln_large).exp().ln_1p())
        } else {
            large
        }
    }
}

impl<T: Into<Self>> Mul<T> for Tower {
    type Output = Self;

    #[expect(clippy::suspicious_arithmetic_impl, reason = "logarithms add")]
    fn mul(self, other: T) -> Self {
        Self(self.0 + other.into().0)
    }
}

impl<T: Into<Self>> Div<T> for Tower {
    type Output = Self;

    fn div(self, other: T) -> Self {
        self * Self(-other.into().0)
    }
}

macro_rules! with_f64_on_the_left {
    ($($operator:ident::$method:ident),*) => {$(
        impl $operator<Tower> for f64 {
            type Output = Tower;

            fn $method(self, other: Tower) -> Tower {
                Tower::from(self).$method(other)
            }
        }
    )*};
}

with_f64_on_the_left!(Add::add, Mul::mul, Div::div);
