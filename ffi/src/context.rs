//! Threads for the steps.

use std::io::ErrorKind;

use sgtula_cpu::Cpu;
use sgtula_stateless::pointer::optional;
use sgtula_stateless::status::{SGTULA_ERROR_RESOURCES, sgtula_status};

use crate::error::{Error, Result};
use crate::handle::{create, free};

/// Threads that share a step's work with the calling one. Results do not depend on their number.
///
/// Any number of calls may use a context at once. One that finds its threads busy, or that is made
/// in a forked child, runs on the calling thread alone, as does a call given a null context.
pub struct sgtula_context(Cpu);

/// Starts threads: at most 1024 with the calling one, or one for each core if `threads` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_context_new(
    threads: usize,
    context: *mut *mut sgtula_context,
) -> sgtula_status {
    let make = || {
        let cpu = Cpu::with_threads(if threads == 0 { Cpu::cores() } else { threads });
        cpu.map(sgtula_context).map_err(|error| match error.kind() {
            ErrorKind::InvalidInput => Error::invalid("threads", "at most 1024"),
            _ => Error::new(SGTULA_ERROR_RESOURCES, error).within("cannot start a thread"),
        })
    };
    // SAFETY: by the header's rules.
    unsafe { create("context", context, make) }
}

/// Stops the threads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_context_free(context: *mut sgtula_context) {
    // SAFETY: by the header's rules.
    unsafe { free(context) }
}

/// Runs `work` with the context's threads, or with none. `context` must follow the header's rules.
#[inline]
pub(crate) unsafe fn with_cpu<T>(
    context: *const sgtula_context,
    work: impl FnOnce(&Cpu) -> Result<T>,
) -> Result<T> {
    let alone;
    // SAFETY: as the caller vouches.
    work(match unsafe { optional("context", context) }? {
        Some(sgtula_context(cpu)) => cpu,
        None => {
            alone = Cpu::single_threaded();
            &alone
        }
    })
}
