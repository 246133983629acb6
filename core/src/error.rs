//! Errors, and the checks that raise them.

use crate::Real;

/// Why a call was refused. A refused call has changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is NaN or outside its range.
    #[error("{name} must be {requirement}")]
    InvalidSetting {
        /// The field or argument at fault.
        name: &'static str,
        /// What it has to satisfy.
        requirement: &'static str,
    },
    /// Two buffers of one tensor disagree in length.
    #[error("{name} has {found} elements, but {expected} are needed")]
    LengthMismatch {
        /// The buffer at fault.
        name: &'static str,
        /// The length that the weights or the position call for.
        expected: usize,
        /// The buffer's length.
        found: usize,
    },
}

impl Error {
    /// Refuses the setting `name` unless `holds`.
    #[inline]
    pub fn check_setting(
        holds: bool,
        name: &'static str,
        requirement: &'static str,
    ) -> Result<(), Self> {
        holds.ok_or(Self::InvalidSetting { name, requirement })
    }

    /// Refuses the buffer `name` unless it has the expected length.
    #[inline]
    pub fn check_length(name: &'static str, expected: usize, found: usize) -> Result<(), Self> {
        (expected == found).ok_or(Self::LengthMismatch { name, expected, found })
    }
}

/// The values that a kind of setting may take. The bounds are far from any useful value, and
/// are what keeps the kernels' intermediate results finite in `f32`.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    least: f64,
    most: f64,
    text: &'static str,
}

impl Limits {
    pub const STEP_SIZE: Self = Self::new(0.0, 1e6, "from 0 to 1e6");
    pub const LANGEVIN_STEP_SIZE: Self = Self::new(1e-30, 1e6, "from 1e-30 to 1e6");
    pub const THRESHOLD: Self = Self::new(f64::from_bits(1), 1e6, "above 0 and at most 1e6");
    pub const ADAM_EPSILON: Self = Self::new(1e-16, 1e6, "from 1e-16 to 1e6");
    pub const AVERAGING: Self = Self::new(0.0, 1.0_f64.next_down(), "at least 0 and below 1");
    pub const FRACTION: Self = Self::new(0.0, 1.0, "from 0 to 1");
    pub const STRENGTH: Self = Self::new(0.0, 1e12, "from 0 to 1e12");
    pub const GRADIENT_SCALE: Self = Self::new(1e-20, 1e12, "from 1e-20 to 1e12");
    pub const INVERSE_TEMPERATURE: Self = Self::new(1e-12, f64::INFINITY, "at least 1e-12");

    const fn new(least: f64, most: f64, text: &'static str) -> Self {
        Self { least, most, text }
    }

    #[inline(always)]
    pub fn check<T: Real>(self, name: &'static str, value: T) -> Result<(), Error> {
        let inside = T::from_f64(self.least) <= value && value <= T::from_f64(self.most);
        Error::check_setting(inside, name, self.text)
    }
}
