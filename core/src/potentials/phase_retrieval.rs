//! Generalised phase retrieval, from section 8.2 of the paper.

use core::fmt;

use super::{check_buffers, check_finite, rows};
use crate::linear::{add_scaled, dot, sum_of};
use crate::{Error, Potential, Real};

/// Magnitudes `yₖ = |aₖᴴz|` of an unknown signal z, with their sensing vectors.
///
/// A complex signal of length n is 2n coordinates: the real parts, and then the imaginary ones.
/// With real sensing vectors the signal is real, and has n.
#[derive(Clone, Copy, Debug)]
pub struct Measurements<'a, T> {
    real: &'a [T],
    imaginary: &'a [T],
    magnitudes: &'a [T],
    signal_len: usize,
}

impl<'a, T: Real> Measurements<'a, T> {
    /// `real` and `imaginary` have one sensing vector after another.
    pub fn new(
        real: &'a [T],
        imaginary: Option<&'a [T]>,
        magnitudes: &'a [T],
    ) -> Result<Self, Error> {
        let signal_len = real.len().checked_div(magnitudes.len()).unwrap_or(0);
        Error::check_setting(signal_len > 0, "sensing vectors", "at least one row and one column")?;
        Error::check_length("real", signal_len * magnitudes.len(), real.len())?;
        Error::check_length("imaginary", real.len(), imaginary.unwrap_or(real).len())?;
        let imaginary = imaginary.unwrap_or_default();
        check_finite("sensing vectors", real)?;
        check_finite("sensing vectors", imaginary)?;
        let valid = magnitudes.iter().all(|&y| y >= T::ZERO && y.is_finite());
        Error::check_setting(valid, "magnitudes", "finite and at least 0")?;
        Ok(Self { real, imaginary, magnitudes, signal_len })
    }

    /// The number of coordinates of a signal.
    pub fn dimension(&self) -> usize {
        if self.imaginary.is_empty() { self.signal_len } else { 2 * self.signal_len }
    }

    /// Writes a unit vector that correlates with the signal: the leading eigenvector of
    /// `Σ min(yₖ², 4 mean y²) aₖaₖᴴ`. It serves as a [`PhaseRetrieval`]'s reference.
    pub fn spectral_estimate(&self, estimate: &mut [T], scratch: &mut [T]) -> Result<(), Error> {
        check_buffers(self.dimension(), estimate, scratch)?;
        let count = T::from_count(self.magnitudes.len() as u64);
        let cap = T::from_f32(4.0) * dot(self.magnitudes, self.magnitudes) / count;
        // Any start will do that no signal is likely to be orthogonal to.
        for (index, value) in (1..).zip(estimate.iter_mut()) {
            *value = T::ONE / T::from_count(index).sqrt();
        }
        for _ in 0..50 {
            self.weighted_sum(estimate, scratch, |_, measured| (measured / cap).at_most(T::ONE));
            let norm = dot(scratch, scratch).sqrt();
            let usable = norm > T::ZERO && norm.is_finite();
            Error::check_setting(
                usable,
                "measurements",
                "neither all zero nor too large to square",
            )?;
            estimate.iter_mut().zip(&*scratch).for_each(|(value, &image)| *value = image / norm);
        }
        Ok(())
    }

    /// Writes `signal` turned by the global phase, or sign, that brings it nearest to `reference`.
    #[inline]
    pub fn align(&self, signal: &[T], reference: &[T], aligned: &mut [T]) -> Result<(), Error> {
        check_buffers(self.dimension(), signal, aligned)?;
        Error::check_length("reference", self.dimension(), reference.len())?;
        let (cosine, sine) = self.phase(signal, reference);
        let (real, imaginary) = self.parts(signal);
        aligned.iter_mut().zip(signal).for_each(|(aligned, &x)| *aligned = cosine * x);
        add_scaled(aligned, sine, imaginary);
        add_scaled(aligned.get_mut(self.signal_len..).unwrap_or_default(), -sine, real);
        Ok(())
    }

    /// The root mean square of `|aₖᴴz|² − yₖ²`, as a share of the mean of `yₖ²`.
    pub fn misfit(&self, signal: &[T], scratch: &mut [T]) -> Result<T, Error> {
        let value =
            PhaseRetrieval { measurements: *self, reference: signal }.evaluate(signal, scratch)?;
        Ok((value + value).sqrt() * T::from_count(self.magnitudes.len() as u64)
            / dot(self.magnitudes, self.magnitudes))
    }

    /// The least `|exp(iφ) estimate − truth| / |truth|` over φ.
    pub fn relative_error(&self, estimate: &[T], truth: &[T]) -> Result<T, Error> {
        Error::check_length("estimate", self.dimension(), estimate.len())?;
        Error::check_length("truth", self.dimension(), truth.len())?;
        let (cosine, sine) = self.phase(estimate, truth);
        let ((real, imaginary), (true_real, true_imaginary)) =
            (self.parts(estimate), self.parts(truth));
        let square = |x: T| x * x;
        let distance = if imaginary.is_empty() {
            sum_of([real, true_real], |[x, s]| square(cosine * x - s))
        } else {
            sum_of([real, imaginary, true_real, true_imaginary], |[x, y, s, t]| {
                square(cosine * x + sine * y - s) + square(cosine * y - sine * x - t)
            })
        };
        Ok((distance / dot(truth, truth)).sqrt())
    }

    /// The cosine and sine of the argument of `referenceᴴ signal`.
    #[inline]
    fn phase(&self, signal: &[T], reference: &[T]) -> (T, T) {
        let (real, imaginary) = inner_product(self.parts(reference), self.parts(signal));
        let size = (real * real + imaginary * imaginary).sqrt();
        if size > T::ZERO { (real / size, imaginary / size) } else { (T::ONE, T::ZERO) }
    }

    #[inline(always)]
    fn parts<'s>(&self, signal: &'s [T]) -> (&'s [T], &'s [T]) {
        signal.split_at_checked(self.signal_len).unwrap_or_default()
    }

    /// Writes `Σ weight(|aₖᴴz|², yₖ²) aₖaₖᴴz`, in one pass over the sensing vectors.
    #[inline(always)]
    fn weighted_sum(&self, signal: &[T], sum: &mut [T], mut weight: impl FnMut(T, T) -> T) {
        sum.fill(T::ZERO);
        let len = self.signal_len;
        let (real_sum, imaginary_sum) = sum.split_at_mut_checked(len).unwrap_or_default();
        let mut imaginary_rows = rows(self.imaginary, len);
        for (p, &magnitude) in rows(self.real, len).zip(self.magnitudes) {
            let q = imaginary_rows.next().unwrap_or_default();
            let (real, imaginary) = inner_product((p, q), self.parts(signal));
            let weight = weight(real * real + imaginary * imaginary, magnitude * magnitude);
            let (real, imaginary) = (weight * real, weight * imaginary);
            if q.is_empty() {
                add_scaled(real_sum, real, p);
            }
            for ((x, y), (&p, &q)) in
                real_sum.iter_mut().zip(&mut *imaginary_sum).zip(p.iter().zip(q))
            {
                (*x, *y) = (*x + (real * p - imaginary * q), *y + (real * q + imaginary * p));
            }
        }
    }
}

/// `(p + iq)ᴴ(x + iy)`, where `q` and `y` are empty for real vectors.
#[inline(always)]
fn inner_product<T: Real>((p, q): (&[T], &[T]), (x, y): (&[T], &[T])) -> (T, T) {
    if q.is_empty() {
        return (dot(p, x), T::ZERO);
    }
    let parts = [p, q, x, y];
    (sum_of(parts, |[p, q, x, y]| p * x + q * y), sum_of(parts, |[p, q, x, y]| p * y - q * x))
}

/// Equation (12): `Σ (|aₖᴴz|² − yₖ²)² / 2N`. Add [`super::L1`] for sparse phase retrieval.
///
/// The measurements cannot tell z from `exp(iφ) z`, so its quantities are z aligned to a reference.
#[derive(Clone, Copy, Debug)]
pub struct PhaseRetrieval<'a, T> {
    measurements: Measurements<'a, T>,
    reference: &'a [T],
}

impl<'a, T: Real> PhaseRetrieval<'a, T> {
    /// `reference` must not be nearly orthogonal to the signal. See
    /// [`Measurements::spectral_estimate`].
    pub fn new(measurements: Measurements<'a, T>, reference: &'a [T]) -> Result<Self, Error> {
        Error::check_length("reference", measurements.dimension(), reference.len())?;
        check_finite("reference", reference)?;
        Ok(Self { measurements, reference })
    }
}

impl<T: Real> Potential<T> for PhaseRetrieval<'_, T> {
    type Error = Error;

    fn dimension(&self) -> usize {
        self.measurements.dimension()
    }

    #[inline(always)]
    fn evaluate(&mut self, position: &[T], subgradient: &mut [T]) -> Result<T, Error> {
        check_buffers(self.dimension(), position, subgradient)?;
        let factor = T::from_f32(2.0) / T::from_count(self.measurements.magnitudes.len() as u64);
        let mut misfit = T::ZERO;
        self.measurements.weighted_sum(position, subgradient, |intensity, measured| {
            let residual = intensity - measured;
            misfit = misfit + residual * residual;
            factor * residual
        });
        Ok(T::from_f32(0.25) * factor * misfit)
    }

    fn identify(&self, position: &[T], quantities: &mut [T]) {
        if self.measurements.align(position, self.reference, quantities).is_err() {
            quantities.fill(T::from_f32(f32::NAN));
        }
    }

    fn name(&self, quantity: usize, out: &mut dyn fmt::Write) -> fmt::Result {
        match quantity.checked_sub(self.measurements.signal_len) {
            _ if self.measurements.imaginary.is_empty() => write!(out, "z[{quantity}]"),
            None => write!(out, "re_z[{quantity}]"),
            Some(index) => write!(out, "im_z[{index}]"),
        }
    }
}
