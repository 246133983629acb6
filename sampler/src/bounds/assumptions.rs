//! What the theorems need to know of a potential.

use sgtula_core::Error;

use super::{Row, Tower, row};

/// The constants with which a potential u, with subgradients h, satisfies Assumptions 1 to 3.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assumptions {
    /// L: u + L‖x‖²/2 is convex.
    pub semi_convexity: Tower,
    /// μ: ⟨h(x) − h(y), x − y⟩ ≥ μ‖x − y‖² whenever ‖x − y‖ ≥ R.
    pub mu: Tower,
    /// R.
    pub radius: Tower,
    /// Where R comes from.
    pub radius_basis: RadiusBasis,
    /// m: ‖h(x)‖ ≤ m + K‖x‖ᵖ.
    pub growth_offset: Tower,
    /// K.
    pub growth_coefficient: Tower,
    /// p.
    pub growth_order: f64,
    /// d.
    pub dimension: u64,
}

/// Where the radius R comes from, which decides how far the bounds can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RadiusBasis {
    /// Assumption 2 alone. Unless R is zero, the log-Sobolev constant needs more than that.
    Assumed,
    /// Lemma 1, from a bound on the Hessian outside a ball.
    Hessian,
    /// Lemma 1, on the event of Remark 5, which is probable for many Gaussian measurements.
    ProbableEvent,
    /// None: Remark 5's event needs 2n − 1 measurements of n unknowns.
    TooFewMeasurements,
    /// None: the sensing vectors are too short for Remark 5's event.
    WeakMeasurements,
}

impl Assumptions {
    /// Those of the double well u = ‖x‖⁴/4 − ‖x‖²/2, which hold for any μ.
    pub fn double_well(dimension: u64, mu: Tower) -> Self {
        let semi_convexity = 1.0.into();
        Self {
            semi_convexity,
            mu,
            radius: quartic_radius(semi_convexity, mu),
            radius_basis: RadiusBasis::Hessian,
            // ‖h‖ ≤ ‖x‖ + ‖x‖³ ≤ 1 + 2‖x‖³.
            growth_offset: 1.0.into(),
            growth_coefficient: 2.0.into(),
            growth_order: 3.0,
            dimension,
        }
    }

    /// Refuses constants outside the theorems' ranges.
    pub fn check(&self) -> Result<(), Error> {
        self.semi_convexity.check_non_negative("semi_convexity (L)")?;
        self.mu.check_positive("mu")?;
        self.radius.check_non_negative("radius (R)")?;
        self.growth_offset.check_positive("growth_offset (m)")?;
        self.growth_coefficient.check_positive("growth_coefficient (K)")?;
        let order_is_valid = (1.0..=1e12).contains(&self.growth_order);
        Error::check_setting(order_is_valid, "growth_order (p)", "from 1 to 1e12")?;
        Error::check_setting(self.dimension > 0, "dimension (d)", "at least 1")
    }

    /// The constants by their symbols.
    pub fn rows(&self) -> Vec<Row> {
        vec![
            row("L", self.semi_convexity, "semi-convexity"),
            row("mu", self.mu, "strong convexity at distances beyond R"),
            row("R", self.radius, "where strong convexity starts"),
            row("m", self.growth_offset, "a subgradient's norm is at most m + K |x|^p"),
            row("K", self.growth_coefficient, "growth coefficient"),
            row("p", Tower::from(self.growth_order), "growth order"),
            row("d", Tower::from(self.dimension as f64), "dimension"),
        ]
    }
}

/// Lemma 1: R, if the Hessian is at least 2μ outside the ball of radius `ball`.
pub(super) fn radius_from_hessian(semi_convexity: Tower, mu: Tower, ball: Tower) -> Tower {
    2.0 * ball * (2.0 * mu + semi_convexity) / mu
}

/// R, if the Hessian is at least ‖x‖² − L.
pub(super) fn quartic_radius(semi_convexity: Tower, mu: Tower) -> Tower {
    radius_from_hessian(semi_convexity, mu, (2.0 * mu + semi_convexity).sqrt())
}
