//! Signed numbers as a stack of exponentials.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Mul, Neg};

/// Leaves room to add two tops without overflow.
const LARGEST_TOP: f64 = 1e300;

/// The natural logarithm of a [`Tower`](super::Tower): ±exp(…exp(top)), with the fewest
/// exponentials that keep the top within 1e300. It displays as `12.3` or `-exp(exp(812.3))`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Logarithm {
    /// The number of exponentials. Zero if `top` is not finite.
    height: u32,
    /// Carries the sign of the whole.
    top: f64,
}

impl Logarithm {
    pub(super) fn new(value: f64) -> Self {
        if value.is_finite() && value.abs() > LARGEST_TOP {
            Self { height: 1, top: value.abs().ln().copysign(value) }
        } else {
            Self { height: 0, top: value }
        }
    }

    /// Infinite beyond 1e300.
    pub(super) fn to_f64(self) -> f64 {
        if self.height == 0 { self.top } else { f64::INFINITY.copysign(self.top) }
    }

    pub(super) fn is_finite(self) -> bool {
        self.top.is_finite()
    }

    pub(super) fn exp(self) -> Self {
        let value = self.to_f64().exp();
        if value <= LARGEST_TOP || !self.is_finite() {
            Self::new(value)
        } else {
            Self { height: self.height + 1, ..self }
        }
    }

    pub(super) fn ln_abs(self) -> Self {
        match self.height.checked_sub(1) {
            Some(height) => Self { height, top: self.top.abs() },
            None => Self::new(self.top.abs().ln()),
        }
    }

    fn with_sign_of(self, sign: f64) -> Self {
        Self { top: self.top.copysign(sign), ..self }
    }
}

impl PartialOrd for Logarithm {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let key = |x: &Self| (f64::from(x.height).copysign(x.top), x.top);
        if self.is_finite() && other.is_finite() {
            key(self).partial_cmp(&key(other))
        } else {
            self.top.partial_cmp(&other.top)
        }
    }
}

impl Neg for Logarithm {
    type Output = Self;

    fn neg(self) -> Self {
        Self { top: -self.top, ..self }
    }
}

impl Add for Logarithm {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        if self.height.max(other.height) == 0 || !self.is_finite() || !other.is_finite() {
            return Self::new(self.top + other.top);
        }
        if self == -other {
            return Self::new(0.0);
        }
        let (large, small) =
            if self.ln_abs() >= other.ln_abs() { (self, other) } else { (other, self) };
        if large.height > 1 {
            return large;
        }
        let ln_large = large.top.abs();
        let ratio = (small.ln_abs().top - ln_large).exp().copysign(large.top * small.top);
        Self::new(ln_large + ratio.ln_1p()).exp().with_sign_of(large.top)
    }
}

impl Mul<f64> for Logarithm {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        let product = self.to_f64() * factor;
        if product.is_finite() {
            return Self::new(product);
        }
        (self.ln_abs() + Self::new(factor).ln_abs()).exp().with_sign_of(product)
    }
}

impl fmt::Display for Logarithm {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.top < 0.0 { "-" } else { "" };
        let [open, close] = ["exp(", ")"].map(|text| text.repeat(self.height as usize));
        write!(formatter, "{sign}{open}{:?}{close}", self.top.abs())
    }
}
