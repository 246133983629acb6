//! Theorems 1 and 2, and Corollary 1.

use std::f64::consts::E;

use sgtula_core::Error;

use super::{Assumptions, Caveat, Constants, RadiusBasis, Row, Run, Tower, row};

/// About thirty years, at a step a nanosecond.
const MOST_PRACTICAL_STEPS: f64 = 1e18;

/// What the paper proves of a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Bounds {
    /// Table 5.
    pub constants: Constants,
    /// Theorem 1's bound on the W₂ distance between the chain's last step and the target.
    pub distance: Tower,
    /// Corollary 1's step size for reaching the tolerance.
    pub step_size_for_tolerance: Tower,
    /// Corollary 1's number of steps of that size.
    pub steps_for_tolerance: Tower,
    /// Theorem 2's bound on E u(θₙ) − min u. None when β is too small for it.
    pub excess_risk: Option<Tower>,
    /// Why the numbers above may be of no use, or may not hold.
    pub caveats: Vec<Caveat>,
}

impl Bounds {
    /// Refuses inputs outside the theorems' ranges, and constants that no potential can have.
    pub fn new(assumptions: &Assumptions, run: &Run) -> Result<Self, Error> {
        let constants = Constants::new(assumptions, run)?;
        let Constants { discretisation_error, trivial_distance, contraction_time, .. } = constants;
        let Run { step_size, steps, tolerance, .. } = *run;

        let distance = 2.0 * discretisation_error * step_size.powf(0.25)
            + E * trivial_distance / (steps * step_size / contraction_time).exp();
        let step_size_for_tolerance = (tolerance / (4.0 * discretisation_error))
            .powf(4.0)
            .min(run.step_limit(assumptions.mu));
        let time = contraction_time * (2.0 * E * trivial_distance / tolerance).positive_ln();
        let steps_for_tolerance = (time / step_size_for_tolerance).max(1.0).ceil();
        let excess_risk =
            constants.target_risk.map(|risk| constants.risk_per_distance * distance + risk);

        let caveats = [
            (distance > trivial_distance).then_some(Caveat::Vacuous),
            (steps_for_tolerance > MOST_PRACTICAL_STEPS.into()).then_some(Caveat::Impractical),
            (tolerance >= trivial_distance).then_some(Caveat::TrivialTolerance),
            excess_risk.is_none().then_some(Caveat::TooHot),
            radius_caveat(assumptions),
        ];
        Ok(Self {
            constants,
            distance,
            step_size_for_tolerance,
            steps_for_tolerance,
            excess_risk,
            caveats: caveats.into_iter().flatten().collect(),
        })
    }

    /// The results by their symbols.
    pub fn rows(&self) -> Vec<Row> {
        vec![
            row("W2", self.distance, "Theorem 1: distance to the target after n steps"),
            row("lambda_tol", self.step_size_for_tolerance, "Corollary 1: step size to reach tol"),
            row("N_tol", self.steps_for_tolerance, "Corollary 1: steps to reach tol"),
            row("excess_risk", self.excess_risk, "Theorem 2: E u - min u after n steps"),
        ]
    }
}

fn radius_caveat(assumptions: &Assumptions) -> Option<Caveat> {
    match assumptions.radius_basis {
        RadiusBasis::Assumed => (!assumptions.radius.is_zero()).then_some(Caveat::ConditionalRho),
        RadiusBasis::Hessian => None,
        RadiusBasis::ProbableEvent => Some(Caveat::ProbableRadius),
        RadiusBasis::TooFewMeasurements => Some(Caveat::TooFewMeasurements),
        RadiusBasis::WeakMeasurements => Some(Caveat::WeakMeasurements),
    }
}
