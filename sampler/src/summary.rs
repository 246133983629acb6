//! What a run found, and whether to believe it.

use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::chain::Chain;
use crate::diagnostics::{Analyser, Statistics};
use crate::parallel::{advance_all, threads_or_cores};
use crate::sampler::Attempt;
use crate::{Draws, Error, Method, Settings, batches, bias};

/// The limits that Vehtari and others (2021) recommend for four chains.
const MAX_R_HAT: f64 = 1.01;
const MIN_ESS: f64 = 400.0;
/// Above this, chains of so many steps are taken to be in different places, and not merely short.
const APART_R_HAT: f64 = 1.2;
const APART_STEPS: u64 = 1000;
const MAX_BIAS: f64 = 0.05;
/// The draws that are read at a time for diagnostics.
const BLOCK_VALUES: usize = 1 << 22;

/// A reason not to trust a run. Its text says what to do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields name the worst quantity and its figure")]
pub enum Problem {
    /// A quantity never changed or was not finite, or there are too few draws to tell anything.
    Undiagnosable { quantity: String },
    /// Long chains have settled in different places.
    ChainsApart { quantity: String, r_hat: f64 },
    /// The chains have not yet found the same distribution.
    ChainsDisagree { quantity: String, r_hat: f64 },
    /// The draws are too few, or too alike.
    FewEffectiveDraws { quantity: String, ess: f64 },
    /// An unadjusted method's step size is too large.
    Biased { bias: f64 },
    /// For a caller to add, from its own check of the model against the data.
    Model(String),
}

impl Problem {
    /// The verdict on chains of `steps` steps each. `bias` is the bias measure, if they are unadjusted.
    pub fn find(
        statistics: &[Statistics],
        steps: u64,
        bias: Option<f64>,
        name: impl Fn(usize) -> String,
    ) -> Vec<Self> {
        let mut problems = judge(statistics, steps, name);
        problems.extend(bias.filter(|&bias| bias > MAX_BIAS).map(|bias| Self::Biased { bias }));
        problems
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Undiagnosable { quantity } => write!(
                f,
                "{quantity} is constant or not finite, or has too few draws to judge. Take more \
                 draws, and check the potential and its subgradient."
            ),
            Self::ChainsApart { quantity, r_hat } => write!(
                f,
                "The chains are in different places: R-hat is {r_hat:.2} for {quantity}. The target \
                 may have separate modes, whose weights these draws do not give, or be improper. \
                 Lower the inverse temperature, or restrict the target to one mode."
            ),
            Self::ChainsDisagree { quantity, r_hat } => write!(
                f,
                "The chains disagree: R-hat is {r_hat:.3} for {quantity}, and should be at most \
                 {MAX_R_HAT}. Take more draws, or thin more."
            ),
            Self::FewEffectiveDraws { quantity, ess } => write!(
                f,
                "{quantity} has {ess:.0} effective draws, and needs {MIN_ESS}. Take more draws, or \
                 thin more."
            ),
            Self::Model(text) => f.write_str(text),
            Self::Biased { bias } => write!(
                f,
                "The draws are biased: the bias measure is {:.1}%, and should be at most {}%. Lower \
                 the step size, or use Metropolis.",
                100.0 * bias,
                100.0 * MAX_BIAS
            ),
        }
    }
}

impl Serialize for Problem {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The result of a run.
#[derive(Clone, Debug, Serialize)]
#[must_use = "a run may not have converged: see `problems`"]
pub struct Summary {
    /// Empty if the run has converged, as far as can be told.
    pub problems: Vec<Problem>,
    /// For each quantity. If only summaries were kept, the ESS and MCSE are by batch means, R-hat
    /// is not rank-normalised, and quantiles, tail ESS and the sd's MCSE are NaN.
    pub statistics: Vec<Statistics>,
    /// The bias measure, beyond its Monte Carlo error. Metropolis has no bias, so there a large one
    /// means a wrong subgradient, or a wall of u = +∞.
    pub bias: f64,
    /// Draws per chain.
    pub draws: u64,
    /// Steps per draw.
    pub thin: u64,
    /// How many attempts the run took.
    pub attempts: u32,
    /// The potential's evaluations in all chains, warm-up included.
    pub evaluations: u64,
    /// The mean steps of a chain before its first kept draw.
    pub warmup: u64,
    /// The chains' mean step size, in whitened coordinates.
    pub step_size: f64,
    /// The share of moves that were accepted.
    pub acceptance: f64,
    /// Moves that were rejected for a NaN or a value of −∞.
    pub undefined: u64,
    /// The most directions that a chain's whitening stretches. Zero means diagonal.
    pub rank: usize,
    /// The time that the diagnostics of the final attempt took.
    #[serde(skip)]
    pub diagnostics_time: Duration,
    /// How many chains ran.
    #[serde(skip)]
    pub chains: usize,
}

impl Summary {
    /// Whether the run has no [`Self::problems`].
    pub fn converged(&self) -> bool {
        self.problems.is_empty()
    }

    pub(crate) fn of(
        chains: &[Chain],
        draws: Option<Draws>,
        settings: &Settings,
        attempt: Attempt,
    ) -> Result<Self, Error> {
        let began = Instant::now();
        let statistics = match draws {
            Some(draws) => analyse(&draws, threads_or_cores(settings.threads))?,
            None => {
                let batches: Vec<_> =
                    chains.iter().filter_map(|chain| chain.tally.batches.as_ref()).collect();
                batches::statistics(&batches)?
            }
        };
        let total = |count: fn(&Chain) -> u64| chains.iter().map(count).sum::<u64>();
        let least_ess = statistics
            .iter()
            .map(ess)
            .fold((settings.draws * chains.len() as u64) as f64, f64::min);
        let terms: Vec<_> = chains.iter().map(|chain| &chain.tally.bias).collect();
        // Metropolis has no bias, and should not seem to by chance.
        let caution =
            if settings.method == Method::Metropolis { 2.0 } else { bias::UNADJUSTED_CAUTION };
        let bias = bias::measure(&terms, least_ess, caution);
        let judged_bias = settings.method.unadjusted().map(|_| bias);
        let problems = Problem::find(&statistics, chains[0].tally.steps, judged_bias, |quantity| {
            chains[0].mover.target.model.potential.name(quantity)
        });
        Ok(Self {
            problems,
            statistics,
            bias,
            draws: settings.draws,
            thin: attempt.thin.unwrap_or(1),
            attempts: attempt.number,
            evaluations: total(|chain| chain.mover.target.batch.step),
            warmup: total(|chain| chain.mover.steps - chain.tally.steps) / chains.len() as u64,
            step_size: chains.iter().map(|chain| chain.tuning.step_size).sum::<f64>()
                / chains.len() as f64,
            acceptance: total(|chain| chain.tally.accepted) as f64
                / total(|chain| chain.tally.steps) as f64,
            undefined: total(|chain| chain.tally.undefined),
            rank: chains.iter().map(|chain| chain.mover.target.whitening.rank()).max().unwrap_or(0),
            diagnostics_time: began.elapsed(),
            chains: chains.len(),
        })
    }

    /// By what factor to thin more, if that could cure the problems.
    pub(crate) fn more_thinning(&self) -> Option<f64> {
        let is_slow =
            |problem| !matches!(problem, &Problem::Undiagnosable { .. } | &Problem::Biased { .. });
        let total = self.draws as f64 * self.chains as f64;
        let least_ess = self.statistics.iter().map(ess).fold(f64::INFINITY, f64::min);
        (self.problems.iter().any(is_slow) && total >= 2.0 * MIN_ESS)
            .then(|| (0.3 * total / least_ess).clamp(2.0, 6.0))
    }
}

/// The lower of the two, or the bulk's if the tail's is not known.
fn ess(statistics: &Statistics) -> f64 {
    statistics.ess_bulk.min(statistics.ess_tail)
}

fn judge(statistics: &[Statistics], steps: u64, name: impl Fn(usize) -> String) -> Vec<Problem> {
    let worst = |badness: fn(&Statistics) -> f64| {
        let known =
            statistics.iter().enumerate().filter(|(_, quantity)| !badness(quantity).is_nan());
        known.max_by(|a, b| badness(a.1).total_cmp(&badness(b.1)))
    };
    let mut problems = Vec::new();
    if let Some(index) =
        statistics.iter().position(|quantity| quantity.r_hat.is_nan() || quantity.ess_bulk.is_nan())
    {
        problems.push(Problem::Undiagnosable { quantity: name(index) });
    }
    if let Some((index, worst)) =
        worst(|quantity| quantity.r_hat).filter(|(_, worst)| worst.r_hat > MAX_R_HAT)
    {
        let (quantity, r_hat) = (name(index), worst.r_hat);
        if r_hat > APART_R_HAT && steps >= APART_STEPS {
            problems.push(Problem::ChainsApart { quantity, r_hat });
            return problems;
        }
        problems.push(Problem::ChainsDisagree { quantity, r_hat });
    }
    if let Some((index, worst)) =
        worst(|quantity| -ess(quantity)).filter(|(_, worst)| ess(worst) < MIN_ESS)
    {
        problems.push(Problem::FewEffectiveDraws { quantity: name(index), ess: ess(worst) });
    }
    problems
}

fn analyse(draws: &Draws, threads: usize) -> Result<Vec<Statistics>, Error> {
    let [chains, len, quantities] = draws.shape();
    let block = (BLOCK_VALUES / (chains * len).max(1)).clamp(1, 256);
    let share = quantities.div_ceil(threads);
    let mut shares: Vec<_> = (0..quantities)
        .step_by(share)
        .map(|start| (start..quantities.min(start + share), Vec::new()))
        .collect();
    let analyse_share = |(share, statistics): &mut (Range<usize>, Vec<Statistics>), _| {
        let mut analyser = Analyser::new(chains, len);
        for start in share.clone().step_by(block) {
            let columns = draws.columns(start..share.end.min(start + block))?;
            statistics.extend(columns.iter().map(|column| analyser.statistics(column)));
        }
        Ok(true)
    };
    advance_all(&mut shares, threads, &analyse_share, &mut || true)?;
    Ok(shares.into_iter().flat_map(|(_, statistics)| statistics).collect())
}
