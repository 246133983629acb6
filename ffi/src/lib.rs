//! sgtula for C: everything in `sgtula-stateless`, and what needs a heap, threads or a GPU.
//!
//! The comments on exported items become `sgtula.h`, whose preamble has the rules that every
//! caller must follow. The safety comments call those "the header's rules".

#![allow(unsafe_code, non_camel_case_types, reason = "this is the boundary with C")]
#![allow(clippy::missing_safety_doc, reason = "the header's rules apply to every function")]

// In the header's order.
pub mod tensor;

pub mod context;

pub mod lists;

pub mod optimizer;

pub mod sampler;

pub mod cuda;

pub mod wgpu;

mod borrow;
mod check;
mod error;
mod handle;

#[cfg(test)]
mod conformance;
#[cfg(test)]
use conformance::main;
