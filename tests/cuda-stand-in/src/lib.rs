//! A stand-in for NVIDIA's driver and libraries, so that the CUDA backend can be tested without a GPU.
//!
//! It runs the kernels' Rust source, not their PTX, and is stricter than the real driver wherever
//! that shows a fault: work runs only once something waits for it, new memory is NaN, every access
//! is checked, and anything left over when a context ends is an error.
//!
//! `SGTULA_STAND_IN` picks a variant: `reversed` runs blocks, warps and lanes backwards, and streams
//! in the other order; `no-device`, `old-device`, `old-driver` and `stub` are machines that the
//! backend must refuse.

mod api;
mod device;
mod machine;
mod memory;
mod pinned;
mod product;
mod ranks;
mod signatures;

use std::env;
use std::fmt::Display;

/// The `CUresult` codes that are used here.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Failure {
    InvalidValue = 1,
    OutOfMemory = 2,
    NotInitialised = 3,
    StubLibrary = 34,
    NoDevice = 100,
    InvalidDevice = 101,
    InvalidContext = 201,
    InvalidHandle = 400,
    IllegalState = 401,
    NotFound = 500,
    NotReady = 600,
    LaunchFailed = 719,
    CaptureUnsupported = 900,
    CaptureInvalidated = 901,
}

impl Failure {
    fn because(self, reason: impl Display) -> Self {
        report(self, reason)
    }
}

/// Says on stderr what a real driver or library would leave to be guessed.
fn report<F>(failure: F, reason: impl Display) -> F {
    eprintln!("stand-in: {reason}");
    failure
}

type Outcome<T = ()> = Result<T, Failure>;

fn require(holds: bool, failure: Failure) -> Outcome {
    if holds { Ok(()) } else { Err(failure) }
}

fn variant_is(name: &str) -> bool {
    env::var_os("SGTULA_STAND_IN").is_some_and(|variant| variant == name)
}
