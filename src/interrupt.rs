//! Ctrl-C, and how a long command ends.

use std::ops::ControlFlow;
use std::process;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// The exit codes, besides 1 for an error and 2 for a wrong flag.
#[derive(Clone, Copy)]
pub enum Outcome {
    Success = 0,
    NotConverged = 3,
    Interrupted = 130,
}

/// From now on, the first Ctrl-C asks the work to stop, and a second ends the process.
pub fn catch() -> Result<()> {
    let handler = || {
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            process::exit(Outcome::Interrupted as i32);
        }
    };
    match ctrlc::set_handler(handler) {
        Ok(()) | Err(ctrlc::Error::MultipleHandlers) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub fn happened() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

pub fn flow() -> ControlFlow<()> {
    if happened() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
