//! What the host and the kernels agree on. Both compile this module, perhaps with different
//! versions of Rust, so every type in it has a defined layout.
//!
//! A `u64` that is called an address is a device pointer, and zero means none.

mod request;
mod table;
pub mod training;

use sgtula_core::Langevin;

pub use request::{Plan, Request, Rule, Update};
pub use table::{CHUNK_LEN, Entry, Format, Operand, SHIFT_LIMIT, Table};

/// Threads that run in step.
pub const WARP_LEN: u32 = 32;
/// Warps per block, in every kernel that shares out work.
pub const WARPS: u32 = 4;
/// As many entries as fit in the 4 KiB that a kernel's arguments may take.
pub const BATCH_LEN: usize = 32;

/// For the kernels that update a list.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct StepArguments<T> {
    pub table: Table,
    pub plan: Plan<T>,
    /// The address of a [`Plan`] that replaces `plan`.
    pub prepared: u64,
    /// The address of a `u64` to add the skipped coordinates to.
    pub skipped: u64,
}

/// For the kernel that makes a [`Plan`] from values that only the device knows.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct PrepareArguments {
    pub request: Request,
    pub overrides: Overrides,
    pub norm: Sums,
    /// The address of the [`Plan`] to write.
    pub prepared: u64,
    /// The address of the list's [`Status`].
    pub status: u64,
}

/// For the kernels in which each block sums its part of `‖h − μx‖²`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct NormArguments {
    pub table: Table,
    pub settings: Langevin,
    pub overrides: Overrides,
    /// The address of one `[f64; 3]` per block.
    pub partial_sums: u64,
}

/// For the kernel that adds up the blocks' sums.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct TotalArguments {
    pub norm: Sums,
    /// The address of the `[f64; 3]` to write.
    pub total: u64,
}

/// For the kernel that writes part of a table. Unlike a copy from the host, a launch never waits,
/// and a graph that captures it keeps the data.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct WriteArguments {
    pub address: u64,
    pub count: u64,
    pub entries: [Entry; BATCH_LEN],
}

/// Parts of a squared norm, as `SquaredNorm::to_array` gives them.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Sums {
    pub address: u64,
    pub count: u64,
}

/// Single values on the device that replace those of a [`Request`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Overrides {
    pub step: Operand,
    pub step_size: Operand,
    pub threshold: Operand,
    pub gradient_scale: Operand,
    pub skip: Operand,
}

/// What a list's steps have to report. It starts as zeros.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Status {
    pub skipped_coordinates: u64,
    pub skipped_steps: u64,
    pub refused_steps: u64,
    /// The last refused step, from which the host can tell why.
    pub refused: Request,
}
