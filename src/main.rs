//! The `sgtula` command.

mod bench;
mod bounds;
mod devices;
mod interrupt;
mod machine;
mod report;
mod sample;
mod table;
mod terminal;
mod text_file;
mod train;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use interrupt::Outcome;

/// Tamed Langevin sampling and SG-TheoPouLA pretraining.
#[derive(Parser)]
#[command(name = "sgtula", version)]
enum Command {
    /// Pretrain a transformer on text, and print a sample of what it writes.
    Train(Box<train::Arguments>),
    /// Pretrain with each optimiser on the same data and seeds, and give a table and curves.
    Compare(Box<train::compare::Arguments>),
    /// Measure a trained model: bits per byte, or CORE.
    Eval(train::eval::Arguments),
    /// Let a trained model write.
    Generate(train::generate::Arguments),
    /// Train a BPE tokenizer on text.
    Tokenizer(train::tokenizer::Arguments),
    /// Draw from a non-smooth, non-convex model, with no tuning, or find its lowest point.
    Sample(Box<sample::Arguments>),
    /// Evaluate the paper's bounds on SG-TULA, and say when they are vacuous.
    Bounds(Box<bounds::Arguments>),
    /// Time the steps by size and storage format, against the speed of a plain copy.
    Bench(bench::Arguments),
    /// List what this build can run on, and how to enable the rest.
    Devices(devices::Arguments),
}

fn main() -> ExitCode {
    run(Command::parse()).map(|outcome| ExitCode::from(outcome as u8)).unwrap_or_else(|error| {
        // With stderr closed there is nowhere left to say it, and the exit code still does.
        let _ = writeln!(io::stderr(), "error: {}", terminal::message(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::Train(arguments) => return train::run(&arguments),
        Command::Compare(arguments) => return train::compare::run(&arguments),
        Command::Eval(arguments) => train::eval::run(&arguments)?,
        Command::Generate(arguments) => train::generate::run(&arguments)?,
        Command::Tokenizer(arguments) => train::tokenizer::run(&arguments)?,
        Command::Sample(arguments) => return sample::run(&arguments),
        Command::Bounds(arguments) => bounds::run(&arguments)?,
        Command::Bench(arguments) => bench::run(&arguments)?,
        Command::Devices(arguments) => devices::run(&arguments)?,
    }
    Ok(Outcome::Success)
}
