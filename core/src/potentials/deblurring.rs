//! Images from linear measurements, under a total-variation prior.

use core::fmt;

use super::{
    check_buffers, check_finite, check_not_negative, check_positive, rows, rows_mut, sign,
};
use crate::linear::{dot, sum_of};
use crate::{Error, Potential, Real};

/// A linear map A from images to measurements, such as a blur.
pub trait Operator<T> {
    /// Stops the run.
    type Error: From<Error>;

    /// Overwrites `measured` with `A image`.
    fn forward(&mut self, image: &[T], measured: &mut [T]) -> Result<(), Self::Error>;
    /// Overwrites `image` with `Aᵀ measured`.
    fn adjoint(&mut self, measured: &[T], image: &mut [T]) -> Result<(), Self::Error>;
}

/// `|Ax − y|² / 2σ² + τ TV(x)`, for an image stored row after row. TV sums the absolute differences
/// between neighbours across and down.
#[derive(Clone, Debug)]
pub struct Deblurring<'a, T, O, B> {
    operator: O,
    observed: &'a [T],
    residual: B,
    width: usize,
    pixels: usize,
    precision: T,
    strength: T,
}

impl<'a, T: Real, O: Operator<T>, B: AsMut<[T]>> Deblurring<'a, T, O, B> {
    /// The posterior given y = `observed`, with σ = `noise` and τ = `strength`. `scratch` needs the
    /// length of `observed`.
    pub fn new(
        operator: O,
        [height, width]: [usize; 2],
        observed: &'a [T],
        noise: T,
        strength: T,
        mut scratch: B,
    ) -> Result<Self, Error> {
        let pixels = height.checked_mul(width).unwrap_or(0);
        Error::check_setting(pixels > 0, "shape", "of sides from 1 up, whose product is a usize")?;
        Error::check_length("scratch", observed.len(), scratch.as_mut().len())?;
        check_finite("observed", observed)?;
        check_positive("noise", noise)?;
        check_not_negative("strength", strength)?;
        let precision = T::ONE / (noise * noise);
        Ok(Self { operator, observed, residual: scratch, width, pixels, precision, strength })
    }
}

/// Returns `Σ |x[i + gap] − x[i]|`, and adds `strength` times its subgradient.
#[inline(always)]
fn add_variation<T: Real>(image: &[T], gap: usize, strength: T, subgradient: &mut [T]) -> T {
    let later = image.get(gap..).unwrap_or_default();
    for (start, strength) in [(0, -strength), (gap, strength)] {
        let subgradient = subgradient.get_mut(start..).unwrap_or_default();
        for (h, (&x, &next)) in subgradient.iter_mut().zip(image.iter().zip(later)) {
            *h = *h + strength * sign(next - x);
        }
    }
    sum_of([image, later], |[x, next]| (next - x).abs())
}

impl<T: Real, O: Operator<T>, B: AsMut<[T]>> Potential<T> for Deblurring<'_, T, O, B> {
    type Error = O::Error;

    fn dimension(&self) -> usize {
        self.pixels
    }

    #[inline(always)]
    fn evaluate(&mut self, position: &[T], subgradient: &mut [T]) -> Result<T, O::Error> {
        check_buffers(self.pixels, position, subgradient)?;
        let residual = self.residual.as_mut();
        self.operator.forward(position, residual)?;
        residual.iter_mut().zip(self.observed).for_each(|(r, &y)| *r = (*r - y) * self.precision);
        let misfit = dot(residual, residual) / self.precision;
        self.operator.adjoint(residual, subgradient)?;

        let width = self.width;
        let mut variation = add_variation(position, width, self.strength, subgradient);
        for (row, subgradient) in rows(position, width).zip(rows_mut(subgradient, width)) {
            variation = variation + add_variation(row, 1, self.strength, subgradient);
        }
        Ok(T::from_f32(0.5) * misfit + self.strength * variation)
    }

    fn name(&self, quantity: usize, out: &mut dyn fmt::Write) -> fmt::Result {
        let width = self.width.max(1);
        write!(out, "pixel[{}][{}]", quantity / width, quantity % width)
    }
}
