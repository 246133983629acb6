//! The progress bar, and Ctrl-C.

use std::ops::ControlFlow;
use std::process;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Outcome;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
const RESOLUTION: f64 = 1e6;

/// The bar shows only on a terminal.
pub struct Watch(ProgressBar);

impl Watch {
    /// From now on, the first Ctrl-C asks the chains to stop, and a second ends the process.
    pub fn new() -> Result<Self> {
        ctrlc::set_handler(|| {
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                process::exit(Outcome::Interrupted as i32);
            }
        })?;
        let style = ProgressStyle::with_template("{wide_bar} {msg}, {elapsed}")?;
        let bar = ProgressBar::new(RESOLUTION as u64).with_style(style);
        Ok(Self(bar.with_finish(ProgressFinish::AndClear)))
    }

    pub fn show(&self, share: f64, message: String) -> ControlFlow<()> {
        self.0.set_position((share * RESOLUTION) as u64);
        self.0.set_message(message);
        if Self::was_interrupted() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub fn was_interrupted() -> bool {
        INTERRUPTED.load(Ordering::Relaxed)
    }
}
