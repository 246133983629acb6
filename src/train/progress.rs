//! The progress bar and the log, both on stderr.

use std::fmt::Arguments;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::terminal::printable;

static IS_SILENT: AtomicBool = AtomicBool::new(false);

/// Turns off the bar and the log, for a rank that would only repeat the first.
pub fn silence() {
    IS_SILENT.store(true, Ordering::Relaxed);
}

/// The bar shows only on a terminal. The log's lines are written either way.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(total: u64, done: u64, unit: &str) -> Self {
        let template = format!("{{wide_bar}} {{pos}}/{{len}} {unit}, {{msg}}, {{eta}} left");
        let style = ProgressStyle::with_template(&template).expect("a valid template");
        let target = match IS_SILENT.load(Ordering::Relaxed) {
            true => ProgressDrawTarget::hidden(),
            false => ProgressDrawTarget::stderr(),
        };
        let bar = ProgressBar::with_draw_target(Some(total), target)
            .with_style(style)
            .with_position(done);
        bar.reset_eta();
        Self(bar.with_message("starting").with_finish(ProgressFinish::AndClear))
    }

    pub fn advance(&self, message: String) {
        self.show(self.0.position() + 1, message);
    }

    pub fn show(&self, done: u64, message: String) {
        self.0.set_message(message);
        self.0.set_position(done);
    }

    pub fn log(&self, line: Arguments) {
        self.0.suspend(|| log(line));
    }
}

pub fn log(line: Arguments) {
    if !IS_SILENT.load(Ordering::Relaxed) {
        warn(line);
    }
}

/// For what may be so on one rank alone, which therefore says it even when silenced.
pub fn warn(line: Arguments) {
    // A closed stderr is no reason to lose the run.
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}
