//! What a run can be told. The defaults need no tuning.

use serde::{Deserialize, Serialize};
use sgtula_core::{Error, Langevin, Metropolis, Scheme};

/// How a chain moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// SG-TULAc as a Metropolis proposal. It has no bias, and needs the potential's value.
    #[default]
    Metropolis,
    /// The paper's SG-TULAc.
    Coordinatewise,
    /// The paper's SG-TULAu.
    Uniform,
    /// ULA.
    Untamed,
}

impl Method {
    /// The scheme, unless this is Metropolis.
    pub fn unadjusted(self) -> Option<Scheme> {
        match self {
            Self::Metropolis => None,
            Self::Coordinatewise => Some(Scheme::Coordinatewise),
            Self::Uniform => Some(Scheme::Uniform),
            Self::Untamed => Some(Scheme::Untamed),
        }
    }
}

/// How warm-up centres and whitens the coordinates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Preconditioner {
    /// Dense in low dimension, and low-rank or diagonal in high.
    #[default]
    Auto,
    /// Each coordinate by itself.
    Diagonal,
    /// Not at all. With a step size, an unadjusted method then runs as printed from its first step.
    None,
}

/// What is kept of the draws.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Keep {
    /// All of them: in memory, or on disk if the run has a directory.
    #[default]
    Draws,
    /// Running summaries, in memory that does not grow with the run.
    Summaries,
}

/// Where chains begin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    /// The middle of the starts. By default, zero in the unconstrained coordinates.
    pub around: Option<Vec<f64>>,
    /// Each unconstrained coordinate is moved by up to this much, and the opposite way in the next
    /// chain.
    pub spread: f64,
}

impl Default for Start {
    fn default() -> Self {
        Self { around: None, spread: 2.0 }
    }
}

impl Start {
    /// Dispersed starts around `position`.
    pub fn around(position: impl Into<Vec<f64>>) -> Self {
        Self { around: Some(position.into()), ..Self::default() }
    }
}

/// The settings of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// How chains move.
    pub method: Method,
    /// β: the target is `exp(−βu)`.
    pub inverse_temperature: f64,
    /// How many chains to run.
    pub chains: usize,
    /// How many draws to take from each.
    pub draws: u64,
    /// The seed of all randomness.
    pub seed: u64,
    /// Where chains begin.
    pub start: Start,
    /// λ, in whitened coordinates, and below 0.25. By default it is tuned.
    pub step_size: Option<f64>,
    /// How the coordinates are whitened.
    pub preconditioner: Preconditioner,
    /// Warm-up goes on until the chain mixes, and for at least this many steps.
    pub min_warmup: u64,
    /// Steps per draw. By default, enough to leave little correlation between draws.
    pub thin: Option<u64>,
    /// The most that `thin` is tuned to. It also bounds the length of warm-up.
    pub max_thin: u64,
    /// A run that has not converged becomes the warm-up of a longer one, up to this many runs.
    pub attempts: u32,
    /// What is kept of the draws.
    pub keep: Keep,
    /// By default, one per core. The draws do not depend on it.
    #[serde(skip)]
    pub threads: Option<usize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            method: Method::default(),
            inverse_temperature: 1.0,
            chains: 4,
            draws: 1000,
            seed: 0,
            start: Start::default(),
            step_size: None,
            preconditioner: Preconditioner::default(),
            min_warmup: 0,
            thin: None,
            max_thin: 4096,
            attempts: 3,
            keep: Keep::default(),
            threads: None,
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let count = |name, count: u64| {
            Error::check_setting((1..=1_000_000_000).contains(&count), name, "from 1 to 1e9")
        };
        let few =
            |name, count| Error::check_setting((1..=1024).contains(&count), name, "from 1 to 1024");
        few("chains", self.chains)?;
        few("threads", self.threads.unwrap_or(1))?;
        few("attempts", self.attempts as usize)?;
        count("draws", self.draws)?;
        count("thin", self.thin.unwrap_or(1))?;
        count("max_thin", self.max_thin)?;
        check_inverse_temperature("inverse_temperature", self.inverse_temperature)?;
        let spread = self.start.spread;
        Error::check_setting(
            spread >= 0.0 && spread.is_finite(),
            "spread",
            "finite and at least 0",
        )?;
        match (self.step_size, self.method) {
            (None, _) => Ok(()),
            (Some(step_size), Method::Metropolis) => Metropolis::new(step_size).kernel().map(drop),
            (Some(step_size), _) => {
                let valid = Langevin::new(step_size, 1.0).untamed_kernel().is_ok();
                Error::check_setting(valid, "step_size", "from 1e-30 to below 0.25")
            }
        }
    }

    /// The most steps between the points that warm-up looks at, which bounds its length.
    pub(crate) fn max_stride(&self) -> u64 {
        self.thin.map_or(self.max_thin, |thin| self.max_thin.min(thin.max(64)))
    }

    /// Why a run that was made with `saved` cannot go on with these.
    pub(crate) fn conflict_with(&self, saved: &Self) -> Option<String> {
        let fields = |settings: &Self| {
            let value = ciborium::Value::serialized(&Self { draws: 0, ..settings.clone() });
            value.ok().and_then(|value| value.into_map().ok()).unwrap_or_default()
        };
        let ((name, _), _) =
            fields(self).into_iter().zip(fields(saved)).find(|(now, then)| now != then)?;
        Some(format!("it was made with another {}", name.as_text()?.replace('_', " ")))
    }
}

pub(crate) fn check_inverse_temperature(name: &'static str, value: f64) -> Result<(), Error> {
    Error::check_setting((1e-100..=1e100).contains(&value), name, "from 1e-100 to 1e100")
}
