//! Bounded coordinates, as smooth images of the whole line.

use crate::{Error, Real};

/// An open interval. Either end may be infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval<T = f64> {
    /// The lower end.
    pub lower: T,
    /// The upper end.
    pub upper: T,
}

/// A point of an [`Interval`], and what a density needs to follow it there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Constrained<T> {
    /// The point.
    pub value: T,
    /// Its derivative by the free coordinate.
    pub slope: T,
    /// `ln |slope|`.
    pub log_jacobian: T,
    /// The derivative of that.
    pub log_jacobian_slope: T,
}

impl<T: Real> Interval<T> {
    /// The whole line.
    pub const UNBOUNDED: Self = Self { lower: T::NEG_INFINITY, upper: T::INFINITY };
    /// Above zero.
    pub const POSITIVE: Self = Self { lower: T::ZERO, upper: T::INFINITY };

    /// Refuses an interval that is empty, or whose finite ends are further apart than `T` holds.
    pub fn check(&self) -> Result<(), Error> {
        let too_wide = self.ends() == (true, true) && !(self.upper - self.lower).is_finite();
        let valid = self.lower < self.upper && !too_wide;
        Error::check_setting(valid, "support", "from a lower end to a higher one")
    }

    /// Whether `value` is strictly between the ends.
    #[inline]
    pub fn contains(&self, value: T) -> bool {
        self.lower < value && value < self.upper
    }

    /// The image of `free`: through an exponential for one end, and a logistic for two.
    #[inline]
    pub fn constrain(&self, free: T) -> Constrained<T> {
        let one_sided = |end: T, slope: T| Constrained {
            value: end + slope,
            slope,
            log_jacobian: free,
            log_jacobian_slope: T::ONE,
        };
        match self.ends() {
            (false, false) => Constrained {
                value: free,
                slope: T::ONE,
                log_jacobian: T::ZERO,
                log_jacobian_slope: T::ZERO,
            },
            (true, false) => one_sided(self.lower, free.exp()),
            (false, true) => one_sided(self.upper, -free.exp()),
            (true, true) => {
                // Measured from the nearer end, which keeps the precision there.
                let (width, odds) = (self.upper - self.lower, (-free.abs()).exp());
                let far = T::ONE / (T::ONE + odds);
                let gap = width * odds * far;
                Constrained {
                    value: if free < T::ZERO { self.lower + gap } else { self.upper - gap },
                    slope: gap * far,
                    log_jacobian: (width * far * far).ln() - free.abs(),
                    log_jacobian_slope: -((T::ONE - odds) * far).copysign(free),
                }
            }
        }
    }

    /// The inverse of [`Self::constrain`]. It is finite only inside the interval.
    pub fn free(&self, value: T) -> T {
        match self.ends() {
            (false, false) => value,
            (true, false) => (value - self.lower).ln(),
            (false, true) => (self.upper - value).ln(),
            (true, true) => (value - self.lower).ln() - (self.upper - value).ln(),
        }
    }

    #[inline]
    fn ends(&self) -> (bool, bool) {
        (self.lower.is_finite(), self.upper.is_finite())
    }
}
