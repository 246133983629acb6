//! `sgtula sample`.

mod arguments;
mod draws_csv;
mod files;
mod gpu;
mod minimising;
mod models;
mod sampling;
mod text;
mod view;
mod watch;

use std::io::{self, Write};

use anyhow::{Result, ensure};
use sgtula_cpu::Cpu;
use sgtula_sampler::{Keep, Sampleable, Sampler, Settings};
use sgtula_wgpu::Target;

pub use arguments::{Arguments, Data};
use arguments::{Backend, Model, Run};
use files::Files;
pub use models::phase_retrieval::Measured;
use view::View;

use crate::interrupt::Outcome;
use crate::machine;

const PRINTED_ROWS: usize = 24;
/// About how many values a chain holds for each coordinate, in high dimension.
const CHAIN_VECTORS: f64 = 80.0;
/// About what a thread takes for each draw of the quantity whose diagnostics it works out.
const DIAGNOSTIC_BYTES: f64 = 100.0;

/// A model, besides its potential.
pub struct Task<'a> {
    title: String,
    settings: Settings,
    view: View<'a>,
}

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    let Arguments { model, run } = arguments;
    ensure!(run.out.is_some() || !run.resume, "--resume needs the run's --out");
    models::positive("--beta", run.beta)?;
    let default = Model::PhaseRetrieval(Default::default());
    let model = model.as_ref().unwrap_or(&default);
    gpu::check(model, run)?;
    models::run(model, run)
}

impl Run {
    /// For reading and writing numbers. The sampler is what refuses a wrong `--threads`.
    fn file_threads(&self) -> usize {
        self.threads.unwrap_or(usize::MAX).clamp(1, Cpu::cores())
    }

    /// Of a run on the CPU, over a model's own settings.
    fn check_memory(&self, dimension: usize, model: &Settings) -> Result<()> {
        let keeps_draws = !self.minimise && self.keep(model.keep) == Keep::Draws;
        let draws = if keeps_draws { self.draws as f64 } else { 0.0 };
        let vectors = CHAIN_VECTORS + if self.out.is_none() { draws } else { 0.0 };
        let analysers = self.threads.unwrap_or_else(Cpu::cores).min(dimension);
        let chain = 8.0 * vectors * dimension as f64 + DIAGNOSTIC_BYTES * draws * analysers as f64;
        let remedy = match (keeps_draws, &self.out) {
            (true, None) => "add --out or --keep summaries, or make it smaller",
            (true, Some(_)) => "add --keep summaries, or make it smaller",
            (false, _) => "make it smaller",
        };
        let bytes = chain * self.chains.unwrap_or(model.chains) as f64;
        machine::check_memory(bytes, machine::memory(), remedy)
    }
}

impl Task<'_> {
    /// For a model that a GPU has too, as `target`.
    fn run_anywhere(
        self,
        potential: &impl Sampleable,
        target: impl FnOnce() -> Result<Target, sgtula_core::Error>,
        run: &Run,
    ) -> Result<Outcome> {
        match run.backend {
            Backend::Cpu => self.run(potential, run),
            Backend::Wgpu => gpu::run(self, &target()?, potential, run),
        }
    }

    fn run(mut self, potential: &impl Sampleable, run: &Run) -> Result<Outcome> {
        run.check_memory(potential.dimension(), &self.settings)?;
        self.settings = run.settings(self.settings, potential);
        let files = run.out.as_deref().map(|directory| Files::new(directory, run)).transpose()?;
        let outcome = if run.minimise {
            minimising::run(potential, &self, files.as_ref(), run)?
        } else {
            let settings = self.settings.clone();
            let sampler = match &files {
                None => Sampler::new(potential, settings),
                Some(files) if run.resume => Sampler::resume(potential, settings, &files.chains()),
                Some(files) => Sampler::in_directory(potential, settings, &files.chains()),
            };
            sampling::run(sampler?, &self, files.as_ref(), run.json)?
        };
        if let (None, Outcome::Success, false) = (&run.out, outcome, run.minimise) {
            let _ = writeln!(io::stderr(), "add --out DIR to keep the draws, with an HTML report");
        }
        Ok(outcome)
    }
}
