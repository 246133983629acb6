//! Sparsity penalties.

use core::fmt;
use core::ops::Range;

use super::{check_not_negative, sign};
use crate::lanes::select;
use crate::linear::sum_of;
use crate::{Error, Interval, Oracle, Potential, Real, StepKey};

/// A function of one coordinate.
pub trait Penalty<T> {
    /// Its value.
    fn value(&self, x: T) -> T;
    /// A subgradient.
    fn slope(&self, x: T) -> T;
}

/// `τ|x|`.
#[derive(Clone, Copy, Debug)]
pub struct L1<T>(T);

impl<T: Real> L1<T> {
    /// The penalty with τ = `strength`.
    pub fn new(strength: T) -> Result<Self, Error> {
        check_not_negative("strength", strength)?;
        Ok(Self(strength))
    }
}

impl<T: Real> Penalty<T> for L1<T> {
    #[inline(always)]
    fn value(&self, x: T) -> T {
        self.0 * x.abs()
    }

    #[inline(always)]
    fn slope(&self, x: T) -> T {
        self.0 * sign(x)
    }
}

/// Fan and Li's smoothly clipped absolute deviation, which does not shrink large values. Its slope
/// is τ up to a knee, and then falls linearly to zero.
#[derive(Clone, Copy, Debug)]
pub struct Scad<T> {
    strength: T,
    knee: T,
    plateau: T,
    /// How fast the slope falls.
    concavity: T,
}

impl<T: Real> Scad<T> {
    /// The penalty with τ = `strength`, which is flat from `shape · knee` on. Fan and Li's has the
    /// knee at τ and a shape of 3.7.
    pub fn new(strength: T, knee: T, shape: T) -> Result<Self, Error> {
        check_not_negative("strength", strength)?;
        super::check_positive("knee", knee)?;
        let plateau = shape * knee;
        Error::check_setting(plateau > knee && plateau.is_finite(), "shape", "finite and above 1")?;
        Ok(Self { strength, knee, plateau, concavity: strength / (plateau - knee) })
    }

    #[inline(always)]
    fn past_knee(&self, x: T) -> T {
        (x.abs().at_most(self.plateau) - self.knee).at_least(T::ZERO)
    }
}

impl<T: Real> Penalty<T> for Scad<T> {
    #[inline(always)]
    fn value(&self, x: T) -> T {
        let past = self.past_knee(x);
        self.strength * x.abs().at_most(self.plateau)
            - T::from_f32(0.5) * self.concavity * past * past
    }

    #[inline(always)]
    fn slope(&self, x: T) -> T {
        let size = self.strength - self.concavity * self.past_knee(x);
        select(x.abs() < self.plateau, size * sign(x), T::ZERO)
    }
}

/// A potential plus a penalty on some of its coordinates.
#[derive(Clone, Debug)]
pub struct Penalised<P, Q> {
    potential: P,
    penalty: Q,
    coordinates: Range<usize>,
    is_complex: bool,
}

impl<P, Q> Penalised<P, Q> {
    /// Penalises every coordinate.
    pub fn new<T: Real>(potential: P, penalty: Q) -> Self
    where
        P: Potential<T>,
        Q: Penalty<T>,
    {
        Self { coordinates: 0..potential.dimension(), potential, penalty, is_complex: false }
    }

    /// Takes the coordinates as real parts followed by imaginary parts, and penalises the moduli.
    /// Unlike the parts' own penalties, that is the same for every global phase.
    pub fn on_moduli(self) -> Self {
        Self { is_complex: true, ..self }
    }

    /// Penalises only these, as when sparing an intercept.
    pub fn only(self, coordinates: Range<usize>) -> Result<Self, Error> {
        let inside = self.coordinates.start <= coordinates.start
            && coordinates.start <= coordinates.end
            && coordinates.end <= self.coordinates.end;
        Error::check_setting(inside, "coordinates", "a range of the potential's")?;
        Ok(Self { coordinates, ..self })
    }
}

impl<T: Real, P: Potential<T>, Q: Penalty<T>> Potential<T> for Penalised<P, Q> {
    type Error = P::Error;

    fn dimension(&self) -> usize {
        self.potential.dimension()
    }

    #[inline(always)]
    fn evaluate(&mut self, position: &[T], subgradient: &mut [T]) -> Result<T, P::Error> {
        let value = self.potential.evaluate(position, subgradient)?;
        let position = position.get(self.coordinates.clone()).unwrap_or_default();
        let subgradient = subgradient.get_mut(self.coordinates.clone()).unwrap_or_default();
        if self.is_complex {
            let (real, imaginary) =
                position.split_at_checked(position.len() / 2).unwrap_or_default();
            let (by_real, by_imaginary) =
                subgradient.split_at_mut_checked(real.len()).unwrap_or_default();
            let modulus = |x: T, y: T| (x * x + y * y).sqrt();
            for ((g, h), (&x, &y)) in
                by_real.iter_mut().zip(by_imaginary).zip(real.iter().zip(imaginary))
            {
                let pull = (self.penalty.slope(modulus(x, y)) / modulus(x, y))
                    .only_where(modulus(x, y) > T::ZERO);
                (*g, *h) = (*g + pull * x, *h + pull * y);
            }
            return Ok(
                value + sum_of([real, imaginary], |[x, y]| self.penalty.value(modulus(x, y)))
            );
        }
        subgradient.iter_mut().zip(position).for_each(|(h, &x)| *h = *h + self.penalty.slope(x));
        Ok(value + sum_of([position], |[x]| self.penalty.value(x)))
    }

    fn oracle(&self) -> Oracle {
        self.potential.oracle()
    }

    fn select_batch(&mut self, key: StepKey) {
        self.potential.select_batch(key);
    }

    fn support(&self, coordinate: usize) -> Interval<T> {
        self.potential.support(coordinate)
    }

    fn quantities(&self) -> usize {
        self.potential.quantities()
    }

    fn identify(&self, position: &[T], quantities: &mut [T]) {
        self.potential.identify(position, quantities);
    }

    fn name(&self, quantity: usize, out: &mut dyn fmt::Write) -> fmt::Result {
        self.potential.name(quantity, out)
    }
}
