//! The steps on random data, ready to be timed on any backend.

mod case;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::time::{Duration, Instant};

use anyhow::Result;
use sgtula_core::{CounterNoise, Langevin, Noise, StepKey};

pub use case::{Case, Step, Storage};
pub use cpu::chain;
#[cfg(feature = "wgpu")]
pub use wgpu::many_chains;

/// The size of typical gradients, against weights of size one.
pub const GRADIENT_SCALE: f32 = 0.01;

/// Somewhere to run steps.
pub trait Device {
    /// Whether it has this step in this format.
    fn takes(&self, _: Case) -> bool {
        true
    }

    /// Steps a list of tensors of these sizes. Gradients are normal draws times `gradient_scale`.
    fn step(&self, case: Case, sizes: &[usize], gradient_scale: f32) -> Result<Workload<'_>>;

    /// Copies this many bytes from one buffer to another.
    fn copy(&self, bytes: usize) -> Result<Workload<'_>>;
}

/// Work that can be repeated, with the buffers that it needs.
pub struct Workload<'a>(Box<dyn FnMut(u64) -> Result<Duration> + 'a>);

impl<'a> Workload<'a> {
    /// Work that has finished when `once` returns, timed by the host's clock.
    pub fn on_host(mut once: impl FnMut() -> Result<()> + 'a) -> Self {
        Self(Box::new(move |repeats| {
            let start = Instant::now();
            (0..repeats).try_for_each(|_| once()).map(|()| start.elapsed())
        }))
    }

    /// How long this many repeats take together.
    pub fn time(&mut self, repeats: u64) -> Result<Duration> {
        (self.0)(repeats)
    }

    /// Repeats it for about `duration`, and returns the seconds per repeat.
    pub fn seconds_each(&mut self, duration: Duration) -> Result<f64> {
        // Only the last batch counts: it is long enough to hide the cost of starting one.
        let mut repeats = 1;
        loop {
            let taken = self.time(repeats)?;
            if taken >= duration / 2 {
                return Ok(taken.as_secs_f64() / repeats as f64);
            }
            repeats = (repeats as f64 * duration.div_duration_f64(taken).min(30.0)) as u64;
        }
    }
}

/// Each workload's median seconds per repeat. They take `rounds` turns each, so that the machine's
/// noise falls on all alike.
pub fn race(workloads: &mut [Workload<'_>], rounds: usize, turn: Duration) -> Result<Vec<f64>> {
    // One repeat touches the pages and loads the code.
    workloads.iter_mut().try_for_each(|workload| workload.time(1).map(drop))?;
    let mut samples = vec![Vec::new(); workloads.len()];
    for _ in 0..rounds {
        for (workload, samples) in workloads.iter_mut().zip(&mut samples) {
            samples.push(workload.seconds_each(turn)?);
        }
    }
    let median = |mut samples: Vec<f64>| {
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    };
    Ok(samples.into_iter().map(median).collect())
}

fn langevin_settings() -> Langevin {
    Langevin::new(0.01, 1.0)
}

/// Normal draws, which longer buffers repeat. Their number is prime, so no vector sees a pattern.
fn normals(scale: f32, stream: u64) -> Vec<f32> {
    let mut noise = CounterNoise::new(StepKey { stream, ..StepKey::default() });
    (0..65_521).map(|_| noise.normal() * scale).collect()
}

/// `tile` over and over.
fn repeated<E>(tile: &[f32], len: usize, convert: impl Fn(f32) -> E) -> Vec<E> {
    let mut values = Vec::with_capacity(len);
    while values.len() < len {
        values.extend(tile.iter().take(len - values.len()).copied().map(&convert));
    }
    values
}
