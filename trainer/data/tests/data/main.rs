//! The crate as its callers use it.

mod files;
mod folders;
mod held_out;
mod resuming;
mod shards;
mod support;
mod training;
