//! Self-tuning tamed Langevin chains, their diagnostics, and the paper's bounds.

pub mod diagnostics;
