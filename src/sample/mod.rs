//! `sgtula sample`.

mod arguments;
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

/// A model, besides its potential.
pub struct Task<'a> {
    title: String,
    settings: Settings,
    view: View<'a>,
}

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    let Arguments { model, run } = arguments;
    ensure!(run.out.is_some() || !run.resume, "--resume needs the run's --out");
    ensure!(run.beta > 0.0 && run.beta.is_finite(), "--beta must be finite and above 0");
    let default = Model::PhaseRetrieval(Default::default());
    let model = model.as_ref().unwrap_or(&default);
    gpu::check(model, run)?;
    models::run(model, run)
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
        let dimension = potential.dimension();
        let in_memory =
            run.out.is_none() && !run.minimise && run.keep(self.settings.keep) == Keep::Draws;
        let vectors = CHAIN_VECTORS + if in_memory { run.draws as f64 } else { 0.0 };
        let bytes =
            8.0 * vectors * dimension as f64 * run.chains.unwrap_or(self.settings.chains) as f64;
        let remedy = if in_memory {
            "add --out or --keep summaries, or make it smaller"
        } else {
            "make it smaller"
        };
        machine::check_memory(bytes, machine::memory(), remedy)?;

        self.settings = run.settings(self.settings, potential);
        let files =
            run.out.as_deref().map(|directory| Files::new(directory, run.resume)).transpose()?;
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
