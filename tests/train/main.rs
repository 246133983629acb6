//! `sgtula train` and the commands around it, as a user runs them.

#[cfg(target_os = "linux")]
mod bad_input;
mod checkpoints;
mod commands;
mod learning;
mod ranks;
mod settings;
mod workplace;

use std::fs;
use std::path::Path;

use workplace::{SMALL, Workplace, text};

/// These tests are of the CPU, whatever GPU the build could use.
const VARIABLES: [(&str, &str); 1] = [("CUDA_VISIBLE_DEVICES", "")];

/// A file as an earlier release wrote it.
fn stored(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vectors").join(name)).unwrap()
}
