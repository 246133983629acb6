//! What must be said beside the numbers.

use std::fmt;

use serde::Serialize;

/// A reason why a bound is of no use, or may not hold. It displays as a sentence or two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Caveat {
    /// Theorem 1's bound exceeds `C_D`, which holds at every step.
    Vacuous,
    /// Corollary 1 asks for more than 10¹⁸ steps.
    Impractical,
    /// The tolerance is at least `C_D`.
    TrivialTolerance,
    /// β is too small for Theorem 2.
    TooHot,
    /// ρ needs more of the potential than Assumption 2.
    ConditionalRho,
    /// R rests on an event that is only probable.
    ProbableRadius,
    /// R has no basis, with fewer than 2n − 1 measurements.
    TooFewMeasurements,
    /// R has no basis, with sensing vectors so short.
    WeakMeasurements,
}

impl fmt::Display for Caveat {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Vacuous => "The bound W2 is vacuous: it exceeds C_D, which holds at every step.",
            Self::Impractical => {
                "lambda_tol and N_tol are beyond any use: the run would take over 1e18 steps."
            }
            Self::TrivialTolerance => "tol is at least C_D, so every step already meets it.",
            Self::TooHot => "Theorem 2 does not apply: beta is below beta_min = max(4/mu, 1/J).",
            Self::ConditionalRho => {
                "rho, and with it every result, is conditional: u - mu |x|^2/2 must equal its \
                 convex envelope outside the ball of radius R. It does if R comes from Lemma 1."
            }
            Self::ProbableRadius => {
                "R rests on Remark 5's event, which is probable for many standard complex \
                 Gaussian measurements, but is not verified for these."
            }
            Self::TooFewMeasurements => {
                "R has no basis, so no result is proved: Remark 5's event is impossible with \
                 fewer than d - 1 measurements."
            }
            Self::WeakMeasurements => {
                "R has no basis, so no result is proved: the sensing vectors are too short for \
                 Remark 5's event. Scale them, and the magnitudes, to entries of variance 1."
            }
        })
    }
}
