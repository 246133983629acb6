//! Status codes and their texts.

use core::ffi::c_char;

use crate::boundary;

/// What a call came to: SGTULA_OK, or one of the SGTULA_ERROR codes. Later versions may add codes.
pub type sgtula_status = u32;

/// The call succeeded.
pub const SGTULA_OK: sgtula_status = 0;
/// A pointer that is needed is null.
pub const SGTULA_ERROR_NULL: sgtula_status = 1;
/// A pointer is not aligned to what it points at.
pub const SGTULA_ERROR_MISALIGNED: sgtula_status = 2;
/// A buffer that the call writes to overlaps another.
pub const SGTULA_ERROR_OVERLAP: sgtula_status = 3;
/// A setting, length or format is out of range.
pub const SGTULA_ERROR_INVALID: sgtula_status = 4;
/// This version or build of the library cannot do that.
pub const SGTULA_ERROR_UNSUPPORTED: sgtula_status = 5;
/// Memory or threads ran out.
pub const SGTULA_ERROR_RESOURCES: sgtula_status = 6;
/// Another call is using the handle.
pub const SGTULA_ERROR_BUSY: sgtula_status = 7;
/// A file or directory could not be used.
pub const SGTULA_ERROR_FILE: sgtula_status = 8;
/// Saved state is damaged, or was made for something else.
pub const SGTULA_ERROR_SAVED_STATE: sgtula_status = 9;
/// A callback returned nonzero.
pub const SGTULA_ERROR_CALLBACK: sgtula_status = 10;
/// The potential cannot be sampled from this start or by this method.
pub const SGTULA_ERROR_POTENTIAL: sgtula_status = 11;
/// A run has finished, but its draws should not be trusted.
pub const SGTULA_ERROR_NOT_CONVERGED: sgtula_status = 12;
/// A GPU or its driver is missing, unfit, or has failed.
pub const SGTULA_ERROR_DEVICE: sgtula_status = 13;
/// A bug in the library. What the call was to write is now unspecified.
pub const SGTULA_ERROR_INTERNAL: sgtula_status = 14;

/// A fixed text for any status, known or not. sgtula_last_error() says more.
#[unsafe(no_mangle)]
pub extern "C" fn sgtula_status_message(status: sgtula_status) -> *const c_char {
    match status {
        SGTULA_OK => c"success",
        SGTULA_ERROR_NULL => c"null pointer",
        SGTULA_ERROR_MISALIGNED => c"misaligned pointer",
        SGTULA_ERROR_OVERLAP => c"overlapping buffers",
        SGTULA_ERROR_INVALID => c"invalid setting, length or format",
        SGTULA_ERROR_UNSUPPORTED => c"not supported by this library",
        SGTULA_ERROR_RESOURCES => c"out of memory or threads",
        SGTULA_ERROR_BUSY => c"handle in use by another call",
        SGTULA_ERROR_FILE => c"file error",
        SGTULA_ERROR_SAVED_STATE => c"saved state is damaged or does not fit",
        SGTULA_ERROR_CALLBACK => c"stopped by a callback",
        SGTULA_ERROR_POTENTIAL => c"the potential cannot be sampled",
        SGTULA_ERROR_NOT_CONVERGED => c"the run has not converged",
        SGTULA_ERROR_DEVICE => c"GPU error",
        SGTULA_ERROR_INTERNAL => c"internal error",
        _ => c"unknown status",
    }
    .as_ptr()
}

/// Why this thread's last failed call failed, such as "beta1 must be at least 0 and below 1". It is
/// UTF-8, never null, and valid until another call fails on this thread. Firmware has one text for
/// the whole program.
#[unsafe(no_mangle)]
pub extern "C" fn sgtula_last_error() -> *const c_char {
    boundary::last_error()
}
