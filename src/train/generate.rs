//! `sgtula generate`, and the sample at the end of a run.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Args;
use serde::Serialize;
use sgtula_gpt::Ops;
use sgtula_trainer::{Generator, Sampling, Saved, Trained};

use super::device::{Machine, Placement, with_ops};
use super::directory::open_model;
use super::options::Options;
use super::print;
use crate::interrupt;
use crate::terminal::printable;

const TEMPERATURE: f32 = 0.8;
const SAMPLE_BYTES: usize = 400;

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// A run's directory, or a model's or checkpoint's file
    run: PathBuf,
    /// The text to continue
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    prompt: String,
    /// The most tokens to write. The model may end its document sooner
    #[arg(long, value_name = "N", default_value_t = 400)]
    tokens: u64,
    /// Lower is more predictable, and 0 always takes the likeliest token
    #[arg(long, default_value_t = TEMPERATURE)]
    temperature: f32,
    /// Draw only among the K likeliest tokens [default: among all]
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Picks the draws
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// End the output with one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    placement: Placement,
}

#[derive(Default, Serialize)]
struct Generated {
    /// Without the prompt.
    text: String,
    tokens: u64,
    tokens_per_second: f64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let saved = open_model(&arguments.run)?;
    let (ops, _) = Machine::default().choose(arguments.placement)?.open(None)?;
    with_ops!(ops, |ops| write(ops, saved, arguments))
}

fn write<O: Ops>(mut ops: O, mut saved: Saved, arguments: &Arguments) -> Result<()> {
    let Arguments { ref prompt, temperature, top_k, seed, .. } = *arguments;
    let ops = &mut ops;
    let trained = saved.trained(ops)?;
    let mut generator =
        Generator::new(ops, &trained, prompt, Sampling { temperature, top_k, seed })?;
    let (mut generated, mut unfinished, start) = (Generated::default(), Vec::new(), Instant::now());
    show(prompt)?;
    let mut emit = |text: String| {
        generated.text.extend(arguments.json.then_some(&text[..]));
        show(&text)
    };
    while generated.tokens < arguments.tokens {
        let token = generator.next(ops)?;
        if token == trained.tokenizer.bos() {
            break;
        }
        generated.tokens += 1;
        unfinished.extend(trained.tokenizer.token_bytes(token));
        emit(take_whole_characters(&mut unfinished))?;
    }
    emit(String::from_utf8_lossy(&unfinished).into())?;
    generated.tokens_per_second = generated.tokens as f64 / start.elapsed().as_secs_f64();
    print(arguments.json, &generated, |out| writeln!(out))
}

fn show(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(printable(text).as_bytes())
        .and_then(|()| out.flush())
        .context("cannot write the text")
}

/// A token can end inside a character, whose start then waits for the next token.
fn take_whole_characters(bytes: &mut Vec<u8>) -> String {
    let waiting = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    String::from_utf8_lossy(bytes.drain(..bytes.len() - waiting).as_slice()).into()
}

/// Documents are set apart by a blank line.
pub fn sample<O: Ops>(ops: &mut O, trained: &Trained<O>, options: &Options) -> Result<String> {
    let sampling =
        Sampling { temperature: TEMPERATURE, top_k: None, seed: options.seed.unwrap_or(0) };
    let (mut generator, mut bytes) = (Generator::new(ops, trained, "", sampling)?, Vec::new());
    for _ in 0..options.sample_tokens.unwrap_or(SAMPLE_BYTES) {
        if interrupt::happened() || options.sample_tokens.is_none() && bytes.len() >= SAMPLE_BYTES {
            break;
        }
        bytes.extend(match generator.next(ops)? {
            token if token == trained.tokenizer.bos() => b"\n\n",
            token => trained.tokenizer.token_bytes(token),
        });
    }
    Ok(printable(&String::from_utf8_lossy(&bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_taken_a_byte_at_a_time_is_the_text_taken_whole() {
        let bytes = ["é€😀".as_bytes(), b"\xff\xe2\x82a\x80"].concat();
        let (mut waiting, mut text) = (Vec::new(), String::new());
        for &byte in &bytes {
            waiting.push(byte);
            text += &take_whole_characters(&mut waiting);
        }
        assert_eq!(text + &String::from_utf8_lossy(&waiting), String::from_utf8_lossy(&bytes));
    }
}
