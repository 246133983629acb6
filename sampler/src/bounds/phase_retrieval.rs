//! The assumptions of sparse phase retrieval, from its measurements (Remarks 3 to 5).

use nalgebra::{DVector, DVectorView};
use sgtula_core::Error;

use super::assumptions::quartic_radius;
use super::lanczos::largest_eigenvalue;
use super::{Assumptions, RadiusBasis, Tower};

/// Keeps the sums of fourth powers finite.
const LARGEST_ENTRY: f64 = 1e60;

/// N measurements yₖ = |aₖᴴz| of a signal z with n complex entries.
#[derive(Clone, Copy, Debug)]
pub struct Measurements<'a> {
    /// The real parts of the sensing vectors aₖ: N rows of n.
    pub real: &'a [f64],
    /// Their imaginary parts, likewise.
    pub imaginary: &'a [f64],
    /// The N magnitudes yₖ, not squared.
    pub magnitudes: &'a [f64],
}

impl Measurements<'_> {
    /// Those of u = Σ(|aₖᴴz|² − yₖ²)²/(2N) + τ‖x‖₁, where x is z as 2n real numbers and τ is
    /// `penalty`, for any choice of μ. Their `radius_basis` says whether R can hold.
    ///
    /// L comes from repeated passes over the measurements, so no n × n matrix is formed.
    pub fn assumptions(&self, penalty: f64, mu: Tower) -> Result<Assumptions, Error> {
        self.check()?;
        let penalty = Tower::from(penalty);
        penalty.check_non_negative("penalty (tau)")?;
        mu.check_positive("mu")?;
        let (count, unknowns) = (self.magnitudes.len(), self.unknowns());
        let dimension = 2 * unknowns;

        let (mut linear_growth, mut cubic_growth) = (0.0, 0.0);
        for (real, imaginary, weight) in self.rows() {
            let squared_norm = real.norm_squared() + imaginary.norm_squared();
            linear_growth += weight * squared_norm;
            cubic_growth += 2.0 * squared_norm.powi(2) / count as f64;
        }
        let growth_offset = linear_growth + penalty * (dimension as f64).sqrt();
        let check = Error::check_setting;
        check(cubic_growth > 0.0, "some sensing vector", "other than zero")?;
        check(!growth_offset.is_zero(), "some magnitude or the penalty", "above 0")?;

        let semi_convexity = if linear_growth > 0.0 {
            // That is the matrix's trace, so the quotient's eigenvalues are at most one.
            let share = largest_eigenvalue(dimension, |x| self.concave_part(x) / linear_growth);
            share * Tower::from(linear_growth)
        } else {
            0.0.into()
        };
        let radius_basis = if count < dimension - 1 {
            RadiusBasis::TooFewMeasurements
        } else if cubic_growth < (unknowns as f64).powi(2) {
            // Remark 5's inequality fails even on average over pairs of unit vectors.
            RadiusBasis::WeakMeasurements
        } else {
            RadiusBasis::ProbableEvent
        };
        Ok(Assumptions {
            semi_convexity,
            mu,
            radius: quartic_radius(semi_convexity, mu),
            radius_basis,
            growth_offset,
            growth_coefficient: (linear_growth + cubic_growth).into(),
            growth_order: 3.0,
            dimension: dimension as u64,
        })
    }

    fn check(&self) -> Result<(), Error> {
        let Self { real, imaginary, magnitudes } = self;
        let check = Error::check_setting;
        let has_rows = !real.is_empty() && real.len().is_multiple_of(magnitudes.len());
        check(has_rows, "real", "one non-empty row for each magnitude")?;
        Error::check_length("imaginary", real.len(), imaginary.len())?;
        let are_entries = real.iter().chain(*imaginary).all(|entry| entry.abs() <= LARGEST_ENTRY);
        check(are_entries, "each sensing vector's entries", "from -1e60 to 1e60")?;
        let are_magnitudes = magnitudes.iter().all(|y| (0.0..=LARGEST_ENTRY).contains(y));
        check(are_magnitudes, "each magnitude", "from 0 to 1e60")
    }

    fn unknowns(&self) -> usize {
        self.real.len() / self.magnitudes.len()
    }

    /// Each sensing vector's two parts, and its weight 2yₖ²/N.
    fn rows(&self) -> impl Iterator<Item = (DVectorView<'_, f64>, DVectorView<'_, f64>, f64)> {
        let [real, imaginary] = [self.real, self.imaginary].map(|all| all.chunks(self.unknowns()));
        real.zip(imaginary).zip(self.magnitudes).map(|((real, imaginary), magnitude)| {
            let weight = 2.0 * magnitude.powi(2) / self.magnitudes.len() as f64;
            (real.into(), imaginary.into(), weight)
        })
    }

    /// (2/N) Σ yₖ² aₖaₖᴴ times a vector of real parts followed by imaginary parts.
    fn concave_part(&self, vector: &DVector<f64>) -> DVector<f64> {
        let unknowns = self.unknowns();
        let (u, v) = vector.rows_range_pair(..unknowns, unknowns..);
        let mut product = DVector::zeros(vector.len());
        let (product_u, product_v) = product.as_mut_slice().split_at_mut(unknowns);
        for (p, q, weight) in self.rows() {
            // With a = p + iq and z = u + iv, these are the parts of the weighted aᴴz.
            let real = weight * (p.dot(&u) + q.dot(&v));
            let imaginary = weight * (p.dot(&v) - q.dot(&u));
            let entries = p.as_slice().iter().zip(q.as_slice());
            for ((u, v), (p, q)) in product_u.iter_mut().zip(&mut *product_v).zip(entries) {
                *u += p * real - q * imaginary;
                *v += q * real + p * imaginary;
            }
        }
        product
    }
}
