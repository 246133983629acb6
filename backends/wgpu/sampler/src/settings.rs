//! What a run can be told. The defaults need no tuning.

use sgtula_core::noise::CounterKey;
use sgtula_core::{Error, Langevin, StepKey};
use sgtula_wgpu::Chains;

use crate::{Scheme, Start};

/// The settings of a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// How the subgradient is tamed.
    pub scheme: Scheme,
    /// β: the target is `exp(−βu)`.
    pub inverse_temperature: f64,
    /// At least 16, since errors are judged by how the chains differ.
    pub chains: usize,
    /// How many draws each chain adds to the moments. An odd number is rounded up.
    pub draws: u64,
    /// The seed of all randomness.
    pub seed: u64,
    /// Where chains begin.
    pub start: Start,
    /// λ, in whitened coordinates. By default it is tuned.
    pub step_size: Option<f64>,
    /// Warm-up takes at least this many steps.
    pub min_warmup: u64,
    /// Steps per draw. By default, enough for R-hat to pass.
    pub thin: Option<u64>,
    /// The most that `thin` is tuned to. It also bounds the length of warm-up.
    pub max_thin: u64,
    /// A run that has not converged is followed by a longer one, up to this many runs.
    pub attempts: u32,
    /// What problems call the coordinates. By default, `x[0]` and so on.
    pub names: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let sgtula_sampler::Settings { draws, start, max_thin, attempts, .. } = Default::default();
        Self {
            scheme: Scheme::Coordinatewise,
            inverse_temperature: 1.0,
            chains: 4096,
            draws,
            seed: 0,
            start,
            step_size: None,
            min_warmup: 0,
            thin: None,
            max_thin,
            attempts,
            names: Vec::new(),
        }
    }
}

impl Settings {
    /// The fewest chains.
    pub const MIN_CHAINS: usize = 16;

    /// The CPU sampler's settings, checked, unless they ask for what only it can do. Their threads
    /// and what they keep are not looked at.
    pub fn from_host(host: sgtula_sampler::Settings) -> Result<Self, Error> {
        let is_whitened = host.preconditioner != sgtula_sampler::Preconditioner::None;
        Error::check_setting(is_whitened, "preconditioner", "diagonal on a GPU")?;
        let requirement = "unadjusted on a GPU";
        let scheme = host.method.unadjusted();
        let settings = Self {
            scheme: scheme.ok_or(Error::InvalidSetting { name: "method", requirement })?,
            inverse_temperature: host.inverse_temperature,
            chains: host.chains,
            draws: host.draws,
            seed: host.seed,
            start: host.start,
            step_size: host.step_size,
            min_warmup: host.min_warmup,
            thin: host.thin,
            max_thin: host.max_thin,
            attempts: host.attempts,
            ..Self::default()
        };
        settings.check().map(|()| settings)
    }

    /// Refuses counts and a step size that are out of range. A run does this too.
    pub fn check(&self) -> Result<(), Error> {
        let chains = Self::MIN_CHAINS..=Chains::MAX_CHAINS;
        Error::check_setting(
            chains.contains(&self.chains),
            "chains",
            "from 16 to 1,048,576 on a GPU",
        )?;
        let draws = 8..=2 * u64::from(Chains::MAX_DRAWS);
        let advice = "from 8 to 32,768 on a GPU; thin more for a longer run";
        Error::check_setting(draws.contains(&self.draws), "draws", advice)?;
        let thin = self.thin.unwrap_or(1);
        for (name, count) in
            [("thin", thin), ("max_thin", self.max_thin), ("attempts", self.attempts.into())]
        {
            Error::check_setting((1..=1_000_000_000).contains(&count), name, "from 1 to 1e9")?;
        }
        Error::check_setting(self.start.spread >= 0.0, "spread", "at least 0")?;
        self.step_size.map_or(Ok(()), |size| {
            Langevin::new(size, 1.0).cast::<f32>().untamed_kernel().map(drop)
        })
    }

    /// Uniform within the spread, and in opposite pairs.
    pub(crate) fn starts(&self, dimension: usize) -> Result<Vec<f32>, Error> {
        sgtula_wgpu::Target::check_dimension(dimension)?;
        let origin = vec![0.0; dimension];
        let middle = self.start.around.as_ref().unwrap_or(&origin);
        Error::check_length("start", dimension, middle.len())?;
        // The steps have stream 0.
        let key = CounterKey::new(StepKey { seed: self.seed, stream: 1, ..StepKey::default() });
        let start = |chain: u32| {
            let reach = self.start.spread * if chain.is_multiple_of(2) { 1.0 } else { -1.0 };
            (0..).zip(middle).map(move |(index, x)| {
                let [word, ..] = key.words(index, chain / 2);
                (x + reach * f64::from(word.cast_signed()) / -f64::from(i32::MIN)) as f32
            })
        };
        Ok((0..self.chains as u32).flat_map(start).collect())
    }

    pub(crate) fn name(&self, coordinate: usize) -> String {
        self.names.get(coordinate).cloned().unwrap_or_else(|| format!("x[{coordinate}]"))
    }
}
