//! The C functions that keep no state of their own. `sgtula-ffi` wraps them for hosted programs,
//! and `ffi/firmware` for bare metal.
//!
//! The comments on exported items become `sgtula.h`, whose preamble has the rules that every
//! caller must follow. The safety comments call those "the header's rules".

#![no_std]
#![allow(unsafe_code, non_camel_case_types, reason = "this is the boundary with C")]
#![allow(clippy::missing_safety_doc, reason = "the header's rules apply to every function")]

#[cfg(feature = "std")]
extern crate std;

// In the header's order.
pub mod status;

pub mod version;

pub mod config;

pub mod schedule;

pub mod arrays;

pub mod stepper;

pub mod chain;

mod backend;
pub mod boundary;
pub mod pointer;
mod slot;
