//! Quartic wells: the usual examples on which untamed ULA blows up.

use super::{check_buffers, check_finite, check_not_negative, check_positive, rows, rows_mut};
use crate::linear::{dot, sum_of};
use crate::{Error, Potential, Real};

/// `|x|⁴/4 − |x|²/2`. In one dimension, its wells at ±1 are 1/4 deep.
#[derive(Clone, Copy, Debug)]
pub struct DoubleWell {
    /// The number of coordinates.
    pub dimension: usize,
}

impl<T: Real> Potential<T> for DoubleWell {
    type Error = Error;

    fn dimension(&self) -> usize {
        self.dimension
    }

    #[inline(always)]
    fn evaluate(&mut self, position: &[T], subgradient: &mut [T]) -> Result<T, Error> {
        check_buffers(self.dimension, position, subgradient)?;
        let square = dot(position, position);
        subgradient.iter_mut().zip(position).for_each(|(h, &x)| *h = (square - T::ONE) * x);
        Ok(square * (square * T::from_f32(0.25) - T::from_f32(0.5)))
    }
}

/// A field on a periodic lattice: `Σ a x²/2 + b x⁴/4 + c |∇x|²/2`, with forward differences.
#[derive(Clone, Copy, Debug)]
pub struct GinzburgLandau<T> {
    shape: [usize; 3],
    sites: usize,
    quadratic: T,
    quartic: T,
    coupling: T,
}

impl<T: Real> GinzburgLandau<T> {
    /// The lattice of this shape, with a = `quadratic`, b = `quartic` and c = `coupling`. The last
    /// axis varies fastest, and a side of 1 drops an axis.
    pub fn new(shape: [usize; 3], quadratic: T, quartic: T, coupling: T) -> Result<Self, Error> {
        let sites = shape.iter().try_fold(1_usize, |sites, &side| sites.checked_mul(side));
        let sites = sites.unwrap_or(0);
        Error::check_setting(sites > 0, "shape", "of sides from 1 up, whose product is a usize")?;
        check_finite("quadratic", &[quadratic])?;
        check_positive("quartic", quartic)?;
        check_not_negative("coupling", coupling)?;
        Ok(Self { shape, sites, quadratic, quartic, coupling })
    }

    /// Adds the pull between each site and its two neighbours `stride` away, round the block.
    #[inline(always)]
    fn couple(&self, block: &[T], subgradient: &mut [T], stride: usize) -> Option<()> {
        for offset in [stride, block.len().checked_sub(stride)?] {
            let (front, back) = block.split_at_checked(offset)?;
            let (before, after) = subgradient.split_at_mut_checked(back.len())?;
            for (subgradient, neighbours) in [(before, back), (after, front)] {
                subgradient
                    .iter_mut()
                    .zip(neighbours)
                    .for_each(|(h, &x)| *h = *h - self.coupling * x);
            }
        }
        Some(())
    }
}

impl<T: Real> Potential<T> for GinzburgLandau<T> {
    type Error = Error;

    fn dimension(&self) -> usize {
        self.sites
    }

    #[inline(always)]
    fn evaluate(&mut self, position: &[T], subgradient: &mut [T]) -> Result<T, Error> {
        check_buffers(self.sites, position, subgradient)?;
        let axes = self.shape.iter().filter(|&&side| side > 1).count();
        let diagonal = self.quadratic + self.coupling * T::from_count(2 * axes as u64);
        for (h, &x) in subgradient.iter_mut().zip(position) {
            *h = x * (diagonal + self.quartic * x * x);
        }
        let mut stride = 1;
        for &side in self.shape.iter().rev().filter(|&&side| side > 1) {
            let len = stride * side;
            for (block, subgradient) in rows(position, len).zip(rows_mut(subgradient, len)) {
                self.couple(block, subgradient, stride);
            }
            stride = len;
        }
        // By Euler's theorem, x·h counts the quadratic terms twice and the quartic one four times.
        let excess = self.quartic * T::from_f32(0.5);
        let twice = sum_of([position, subgradient], |[x, h]| x * (h - excess * x * x * x));
        Ok(twice * T::from_f32(0.5))
    }
}
