//! The threads of a step on the CPU. They are PyTorch's own if it has OpenMP, since those go on
//! spinning after backward, and would take the cores from any others.

#![allow(unsafe_code)]

use std::ffi::{c_uint, c_void};
use std::sync::{Arc, Mutex, PoisonError};
use std::{io, mem, ptr};

use sgtula_cpu::{Cpu, Job};

/// `GOMP_parallel`, which GNU's, LLVM's and Intel's runtimes all export. It calls a function with
/// its argument on so many threads, and waits for them. The last argument is flags.
type Parallel =
    unsafe extern "C" fn(unsafe extern "C" fn(*mut c_void), *mut c_void, c_uint, c_uint);

/// All optimisers share one. Call it with the GIL, so that no fork finds it locked.
///
/// # Safety
/// `parallel` must be zero, or the address of a [`Parallel`] that stays loaded.
pub unsafe fn shared_cpu(threads: usize, parallel: usize) -> io::Result<Arc<Cpu>> {
    static SHARED: Mutex<Option<([usize; 2], Arc<Cpu>)>> = Mutex::new(None);
    let threads = threads.clamp(1, Cpu::MAX_THREADS);
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((made_for, cpu)) = &*shared
        && *made_for == [threads, parallel]
    {
        return Ok(Arc::clone(cpu));
    }
    let address = ptr::with_exposed_provenance::<c_void>(parallel);
    // SAFETY: as the caller vouches, and null is `None`.
    let cpu = match unsafe { mem::transmute::<*const c_void, Option<Parallel>>(address) } {
        Some(parallel) => Cpu::on_lent_threads(threads, move |mut job| {
            // SAFETY: the job outlives the call, which waits for every thread.
            unsafe { parallel(run_job, (&raw mut job).cast(), threads as c_uint, 0) }
        }),
        None => Cpu::with_threads(threads)?,
    };
    Ok(Arc::clone(&shared.insert(([threads, parallel], Arc::new(cpu))).1))
}

unsafe extern "C" fn run_job(job: *mut c_void) {
    // SAFETY: `shared_cpu` passes a pointer to a job, which threads may share.
    unsafe { (*job.cast::<Job>())() }
}
