//! The `sgtula` command.

mod bench;
mod bounds;
mod devices;
mod machine;
#[allow(dead_code, unused_imports)]
mod report;
#[allow(dead_code)]
mod table;
mod train;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Tamed Langevin sampling and SG-TheoPouLA pretraining.
#[derive(Parser)]
#[command(name = "sgtula", version)]
enum Command {
    /// Pretrain a transformer on text, and print a sample of what it writes.
    Train(train::Arguments),
    /// Evaluate the paper's bounds on SG-TULA, and say when they are vacuous.
    Bounds(Box<bounds::Arguments>),
    /// Time the steps by size and storage format, against the speed of a plain copy.
    Bench(bench::Arguments),
    /// List what this build can run on, and how to enable the rest.
    Devices(devices::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Train(arguments) => train::run(&arguments),
        Command::Bounds(arguments) => bounds::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Devices(arguments) => devices::run(&arguments),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // With stderr closed there is nowhere left to say it, and the exit code still does.
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
