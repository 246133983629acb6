//! `sgtula train`, and the commands around it.

pub mod compare;
mod device;
mod directory;
pub mod eval;
pub mod generate;
mod job;
mod keeper;
mod metrics;
mod options;
mod plan;
mod progress;
mod runner;
mod summary;
pub mod tokenizer;

use std::io::{self, StdoutLock, Write};

use anyhow::{Context, Result};
use clap::Args;
use serde::Serialize;

use crate::interrupt::Outcome;
use crate::terminal::print_facts;
use device::{Launch, Machine};
use job::{Job, named_tokenizer};
use options::Request;
use progress::log;

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// Stop after this step with a checkpoint, for --resume to continue
    #[arg(long, value_name = "STEP")]
    stop_at: Option<u64>,
    #[command(flatten)]
    request: Request,
}

pub fn run(Arguments { stop_at, request }: &Arguments) -> Result<Outcome> {
    let launch = Launch::of_this_process()?;
    let is_first_rank = launch.as_ref().is_none_or(|launch| launch.rank == 0);
    if !is_first_rank {
        progress::silence();
    }
    let options = request.options()?;
    let tokenizer = named_tokenizer(&options)?;
    let mut job =
        Job::new(options, tokenizer, request.existing(), &mut Machine::of_launch(launch))?;
    if request.dry_run {
        if is_first_rank {
            print(request.json, &job.plan.json(), |out| print_facts(out, &job.plan.facts()))?;
        }
        job.check_memory().unwrap_or_else(|error| log(format_args!("note: {error}")));
        return Ok(Outcome::Success);
    }
    job.check_memory()?;
    let inputs = job.inputs()?;
    let Some((summary, _)) = runner::run(&mut job, &inputs, *stop_at)? else {
        // Any other code would have the launcher kill the first rank while it still writes.
        return Ok(Outcome::Success);
    };
    summary.problem.iter().for_each(|problem| log(format_args!("{problem}")));
    print(request.json, &summary, |out| summary.print(out))?;
    Ok(summary.status.outcome())
}

/// The result in words, and then in JSON if that was asked for.
fn print(
    json: bool,
    result: &impl Serialize,
    words: impl FnOnce(&mut StdoutLock<'static>) -> io::Result<()>,
) -> Result<()> {
    let out = &mut io::stdout().lock();
    let print = || {
        words(out)?;
        if json { writeln!(out, "{}", serde_json::to_string(result)?) } else { Ok(()) }
    };
    print().context("cannot write the result")
}
