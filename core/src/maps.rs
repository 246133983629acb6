//! The taming maps of equations (4) and (11), one coordinate at a time.

use crate::error::Limits;
use crate::{Error, Lanes, Real};

/// The coordinate-wise taming map `v / (1 + √λ |v|)`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct TamedMap<T> {
    root_step: T,
    /// From this magnitude on, both maps equal their limit to rounding. Clamping there keeps
    /// every product finite, and gives an infinite input the limit.
    saturation: T,
}

impl<T: Real> TamedMap<T> {
    /// The map for step size λ.
    #[inline]
    pub fn new(step_size: T) -> Result<Self, Error> {
        Limits::STEP_SIZE.check("step_size", step_size)?;
        Ok(Self::unchecked(step_size))
    }

    #[inline(always)]
    pub(crate) fn unchecked(step_size: T) -> Self {
        let root_step = step_size.zero_subnormals().sqrt();
        let margin = T::from_f32(64.0) / T::EPSILON;
        let saturation = (margin * root_step.at_least(T::ONE / root_step)).at_most(T::MAX);
        Self { root_step, saturation }
    }

    /// The tamed value.
    #[inline(always)]
    pub fn at<L: Lanes<Scalar = T>>(&self, value: L) -> L {
        self.at_moderate(value.within(self.saturation))
    }

    /// Where `value` is finite, and needs no clamping.
    #[inline(always)]
    pub(crate) fn is_moderate<L: Lanes<Scalar = T>>(&self, value: L) -> L::Mask {
        value.abs().is_at_most(self.saturation)
    }

    #[inline(always)]
    pub(crate) fn at_moderate<L: Lanes<Scalar = T>>(&self, value: L) -> L {
        value.over(value.abs().polynomial([T::ONE, self.root_step]))
    }
}

/// The boosted map `(1 + √λ / (ε + |v|)) · v / (1 + √λ |v|)`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct BoostedMap<T> {
    tamed: TamedMap<T>,
    threshold: T,
    gain: T,
    /// `gain · (ε + √λ)`.
    lift: T,
}

impl<T: Real> BoostedMap<T> {
    /// The map for step size λ and threshold ε. A threshold too small for `T` becomes its
    /// smallest normal value, so that zero never maps to 0/0.
    #[inline]
    pub fn new(step_size: f64, threshold: f64) -> Result<Self, Error> {
        Self::times(1.0, step_size, threshold)
    }

    /// `gain` times the map, at no extra cost per coordinate.
    #[inline]
    pub(crate) fn times(gain: f64, step_size: f64, threshold: f64) -> Result<Self, Error> {
        Limits::STEP_SIZE.check("step_size", step_size)?;
        Limits::THRESHOLD.check("threshold", threshold)?;
        let tamed = TamedMap::unchecked(T::from_f64(step_size));
        let threshold = T::from_f64(threshold).at_least(T::MIN_POSITIVE);
        let gain = T::from_f64(gain);
        Ok(Self { tamed, threshold, gain, lift: gain * (threshold + tamed.root_step) })
    }

    /// The boosted and tamed value.
    #[inline(always)]
    pub fn at<L: Lanes<Scalar = T>>(&self, value: L) -> L {
        self.add_to(self.clamp(value), value.splat(T::ZERO))
    }

    /// A value of moderate size with the same image.
    #[inline(always)]
    pub(crate) fn clamp<L: Lanes<Scalar = T>>(&self, value: L) -> L {
        value.within(self.tamed.saturation)
    }

    /// Where `value` is finite, and needs no [`Self::clamp`].
    #[inline(always)]
    pub(crate) fn is_moderate<L: Lanes<Scalar = T>>(&self, value: L) -> L::Mask {
        self.tamed.is_moderate(value)
    }

    /// The map of a moderate `value`, plus `addend`.
    #[inline(always)]
    pub(crate) fn add_to<L: Lanes<Scalar = T>>(&self, value: L, addend: L) -> L {
        let size = value.abs();
        let divisor = size.plus(self.threshold) * size.polynomial([T::ONE, self.tamed.root_step]);
        // One division, and first: its quotient is at most 1, so nothing after it overflows.
        (value / divisor).multiply_add(size.polynomial([self.lift, self.gain]), addend)
    }
}
