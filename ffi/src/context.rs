//! Threads for the steps.

use std::io::ErrorKind;
use std::sync::LazyLock;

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

/// The context's threads, or none. `context` must follow the header's rules.
#[inline]
pub(crate) unsafe fn cpu<'a>(context: *const sgtula_context) -> Result<&'a Cpu> {
    static ALONE: LazyLock<Cpu> = LazyLock::new(Cpu::single_threaded);
    // SAFETY: as the caller vouches.
    Ok(unsafe { optional("context", context) }?.map_or_else(|| &*ALONE, |context| &context.0))
}
