//! The progress bar and the log, both on stderr.

use std::fmt::Arguments;
use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The bar shows only on a terminal. The log's lines are written either way.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(total: u64, done: u64, unit: &str) -> Self {
        let template = format!("{{wide_bar}} {{pos}}/{{len}} {unit}, {{msg}}, {{eta}} left");
        let style = ProgressStyle::with_template(&template).expect("a valid template");
        let bar = ProgressBar::new(total).with_style(style).with_position(done);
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
    // A closed stderr is no reason to lose the run.
    let _ = writeln!(io::stderr(), "{line}");
}
