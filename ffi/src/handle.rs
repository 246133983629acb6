//! Opaque handles, and the other things that only hosted callers pass.

use std::ffi::{CStr, c_char};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, TryLockError};

use sgtula_stateless::pointer::{Output, null};
use sgtula_stateless::status::*;

use crate::error::{Error, Result, boundary};

/// The body of a `_new` function. `output` must follow the header's rules.
pub unsafe fn create<T>(
    name: &'static str,
    output: *mut *mut T,
    make: impl FnOnce() -> Result<T>,
) -> sgtula_status {
    boundary(|| {
        // SAFETY: as the caller vouches.
        let output = unsafe { Output::required(name, output) }?;
        make().map(|made| output.set(Box::into_raw(Box::new(made))))
    })
}

/// The body of a `_free` function. `handle` must be null, or from [`create`] and not used again.
pub unsafe fn free<T>(handle: *mut T) {
    if !handle.is_null() {
        boundary(|| {
            // SAFETY: as the caller vouches.
            drop(unsafe { Box::from_raw(handle) });
            Ok(())
        });
    }
}

/// What only one call may use at a time. A second is refused rather than made to wait, since it
/// may come from the first one's callback, or from a forked child that the first never returns in.
pub struct Exclusive<T>(Mutex<T>);

impl<T> Exclusive<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn take(&self) -> Result<MutexGuard<'_, T>> {
        self.0.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Error::new(SGTULA_ERROR_BUSY, "another call is using the handle")
            }
            TryLockError::Poisoned(_) => {
                Error::new(SGTULA_ERROR_INTERNAL, "an earlier internal error broke the handle")
            }
        })
    }
}

/// `pointer` must be null or terminated, and outlive the result.
pub unsafe fn text<'a>(name: &'static str, pointer: *const c_char) -> Result<&'a str> {
    if pointer.is_null() {
        return Err(null(name).into());
    }
    // SAFETY: as the caller vouches.
    let text = unsafe { CStr::from_ptr(pointer) }.to_str().ok().filter(|text| !text.is_empty());
    text.ok_or_else(|| Error::invalid(name, "UTF-8, and not empty"))
}

/// [`text`] that is a path.
pub unsafe fn path<'a>(name: &'static str, pointer: *const c_char) -> Result<&'a Path> {
    // SAFETY: as the caller vouches.
    unsafe { text(name, pointer) }.map(Path::new)
}
