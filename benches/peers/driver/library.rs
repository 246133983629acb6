//! Calls of the Rust libraries other than the steps. Each comes with the units of work in one call.

use std::fs;
use std::hint::black_box;
use std::path::PathBuf;

use anyhow::Result;
use sgtula_core::{CounterNoise, Noise, StepKey};
use sgtula_sampler::diagnostics::Analyser;
use sgtula_sampler::potentials::DoubleWell;
use sgtula_sampler::{Sampler, Settings};
use sgtula_tokenizer::Tokenizer;
use sgtula_workloads::Workload;

pub fn named(
    name: &str,
    sizes: &[usize],
    files: &[PathBuf],
) -> Result<Option<(Workload<'static>, u64)>> {
    Ok(Some(match (name, sizes, files) {
        ("sample", &[dimension, thin], []) => sample(dimension, thin as u64)?,
        ("diagnostics", &[chains, draws], []) => diagnostics(chains, draws),
        ("encode", &[piece], [tokenizer, text]) => {
            encode(Tokenizer::open(tokenizer)?, &fs::read_to_string(text)?, piece)
        }
        _ => return Ok(None),
    }))
}

/// A whole run on one thread. Its units are the potential's evaluations.
fn sample(dimension: usize, thin: u64) -> Result<(Workload<'static>, u64)> {
    let settings =
        Settings { thin: Some(thin), attempts: 1, threads: Some(1), ..Settings::default() };
    let run = move || Sampler::new(&DoubleWell { dimension }, settings.clone())?.run();
    let evaluations = run()?.evaluations;
    Ok((Workload::on_host(move || Ok(run().map(drop)?)), evaluations))
}

/// One quantity, whose draws have a correlation of 1/2 from each to the next.
fn diagnostics(chains: usize, draws: usize) -> (Workload<'static>, u64) {
    let (mut noise, mut value) = (CounterNoise::new(StepKey::default()), 0.0);
    let values = Vec::from_iter((0..chains * draws).map(|_| {
        value = 0.5 * value + f64::from(noise.normal());
        value
    }));
    let once = move || {
        black_box(Analyser::new(chains, draws).statistics(&values));
        Ok(())
    };
    (Workload::on_host(once), 1)
}

/// Pieces of so many characters. Its units are bytes.
fn encode(tokenizer: Tokenizer, text: &str, piece: usize) -> (Workload<'static>, u64) {
    let characters: Vec<char> = text.chars().collect();
    let pieces: Vec<String> = characters.chunks(piece).map(String::from_iter).collect();
    let once =
        move || Ok(pieces.iter().try_for_each(|piece| tokenizer.encode(piece, &mut Vec::new()))?);
    (Workload::on_host(once), text.len() as u64)
}
