//! The progress bar, and Ctrl-C.

use std::ops::ControlFlow;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::interrupt;

const RESOLUTION: f64 = 1e6;

/// The bar shows only on a terminal.
pub struct Watch(ProgressBar);

impl Watch {
    /// From now on, the first Ctrl-C asks the chains to stop, and a second ends the process.
    pub fn new() -> Result<Self> {
        interrupt::catch()?;
        let style = ProgressStyle::with_template("{wide_bar} {msg}, {elapsed}")?;
        let bar = ProgressBar::new(RESOLUTION as u64).with_style(style);
        Ok(Self(bar.with_finish(ProgressFinish::AndClear)))
    }

    pub fn show(&self, share: f64, message: String) -> ControlFlow<()> {
        self.0.set_position((share * RESOLUTION) as u64);
        self.0.set_message(message);
        interrupt::flow()
    }
}
