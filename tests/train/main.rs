//! `sgtula train` and the commands around it, as a user runs them.

mod checkpoints;
mod commands;
mod learning;
mod ranks;
mod settings;
mod workplace;

use workplace::{SMALL, Workplace, text};

/// These tests are of the CPU, whatever GPU the build could use.
const VARIABLES: [(&str, &str); 1] = [("CUDA_VISIBLE_DEVICES", "")];
