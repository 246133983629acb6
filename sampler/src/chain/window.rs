//! One stretch of warm-up under a fixed whitening.

use sgtula_core::{Metropolis, Oracle, StepAdaptation, Verdict, shaping};

use super::mover::Mover;
use crate::Error;
use crate::bias::BiasTerms;
use crate::series::{Series, expected_maximum};
use crate::unadjusted::Step;
use crate::whitening::Evidence;

/// The correlation between one draw and the next that thinning aims at.
const DRAW_CORRELATION: f64 = 0.25;

/// How the chain moves in a window.
pub(super) enum Motion {
    Adapting(StepAdaptation<f64>, Metropolis),
    Fixed(Metropolis),
    Unadjusted(Step, BiasTerms),
}

pub(super) struct Window {
    pub motion: Motion,
    pub evidence: Option<Evidence>,
    /// Steps from one recorded point to the next.
    pub stride: u64,
    pub points: u64,
    pub accepted: u64,
    pub excluded: u64,
    pub first_value: f64,
    steps: u64,
    quantities: Series,
    values: Series,
}

impl Window {
    pub fn new(
        mover: &Mover,
        motion: Motion,
        evidence: Option<Evidence>,
        points: u64,
        stride: u64,
    ) -> Self {
        Self {
            motion,
            evidence,
            stride,
            points,
            accepted: 0,
            excluded: 0,
            first_value: mover.walker.current.point.value,
            steps: 0,
            quantities: Series::new(mover.target.model.quantities),
            values: Series::new(1),
        }
    }

    /// Takes up to `budget` steps off it, and returns whether the window is over.
    pub fn advance(&mut self, mover: &mut Mover, budget: &mut u64) -> Result<bool, Error> {
        while self.steps < self.points * self.stride {
            let Some(left) = budget.checked_sub(1) else { return Ok(false) };
            *budget = left;
            let verdict = match &mut self.motion {
                Motion::Adapting(adaptation, settings) => {
                    let settings = Metropolis { step_size: adaptation.step_size(), ..*settings };
                    let outcome = mover.adjusted_step(&settings.kernel()?)?;
                    adaptation.update(shaping::adaptation_signal(outcome));
                    outcome.verdict
                }
                Motion::Fixed(settings) => mover.adjusted_step(&settings.kernel()?)?.verdict,
                Motion::Unadjusted(step, _) => mover.unadjusted_step(step)?,
            };
            self.accepted += u64::from(verdict == Verdict::Accepted);
            self.excluded += u64::from(verdict == Verdict::Excluded);
            self.steps += 1;
            // More often than the rest, since the tails count for much, and are soon left.
            if let Motion::Unadjusted(step, terms) = &mut self.motion
                && self.steps.is_multiple_of(self.stride.div_ceil(8).max(4))
            {
                terms.add(&mover.walker.current.point, Some(*step))?;
            }
            if self.steps.is_multiple_of(self.stride) {
                mover.vectorised(
                    #[inline(always)]
                    |mover| self.record(mover),
                );
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn record(&mut self, mover: &mut Mover) {
        let (target, point) = (&mut mover.target, &mover.walker.current.point);
        if let Some(evidence) = &mut self.evidence {
            let (position, gradient) = target.unwhiten(&point.position, &point.subgradient);
            evidence.add(position, gradient);
        }

        if target.model.oracle == Oracle::Exact {
            self.values.add(&[point.value]);
        }
        self.quantities.add(target.identify(&point.position));
    }

    /// The steps after which the slowest quantity is down to [`DRAW_CORRELATION`].
    pub fn quantity_time(&self) -> f64 {
        self.decorrelation_time(&self.quantities)
    }

    /// The same, with the potential's value too, which shows slow changes of scale. It gets half the
    /// weight, since only squares and tails share its pace.
    pub fn mixing_time(&self) -> f64 {
        self.quantity_time().max(0.5 * self.decorrelation_time(&self.values))
    }

    fn decorrelation_time(&self, series: &Series) -> f64 {
        // The largest of many estimates is too large, by an amount that falls as it nears 1.
        let noise = expected_maximum(series.moments.means.len()) / (self.points as f64).sqrt();
        let worst = series.correlations().fold(0.0, f64::max).min(1.0 - 1e-9);
        let correlation = (worst.atanh() - noise).tanh().max(0.02);
        self.stride as f64 * DRAW_CORRELATION.ln() / correlation.ln()
    }
}
