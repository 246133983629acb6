//! Owned and borrowed driver objects, on cust's bindings.
//!
//! cust's own wrappers would replace the caller's current context, cannot take a foreign stream,
//! and report every error code that they do not list as unknown. So they serve only for a device's
//! properties.

#![allow(unsafe_code)]

mod context;
mod devices;
#[cfg_attr(not(feature = "gpt"), allow(dead_code))]
mod event;
mod functions;
mod graph;
mod kernels;
mod memory;
#[cfg(feature = "gpt")]
mod pinned;
mod stream;
#[cfg(feature = "gpt")]
mod training_kernels;

use std::ffi::CStr;
use std::ptr;

use cust::sys::CUresult;

pub use context::Cuda;
pub use devices::DeviceInfo;
pub(crate) use event::Marker;
pub use graph::Graph;
pub(crate) use kernels::{Kernel, Layout, StepKernels};
#[cfg(feature = "gpt")]
pub(crate) use memory::Allocation;
pub use memory::{Buffer, Element, Slice};
#[cfg(feature = "gpt")]
pub(crate) use pinned::Uploads;
pub use stream::Stream;
#[cfg(feature = "gpt")]
pub(crate) use training_kernels::TrainingKernels;

use crate::Error;

/// Calls a driver function, and names it in the error.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let function: unsafe extern "C" fn($(call!(@type $argument)),*) -> _ =
            $crate::driver::functions::$function;
        let function = $crate::driver::functions::DriverFunction::returning_any_code(function);
        $crate::driver::check(stringify!($function), function($($argument),*))
    }};
    (@type $argument:expr) => { _ };
}
use call;

#[inline]
fn check(call: &'static str, code: u32) -> Result<(), Error> {
    if code == 0 { Ok(()) } else { Err(describe(call, code)) }
}

#[cold]
fn describe(call: &'static str, code: u32) -> Error {
    let mut text = ptr::null();
    // SAFETY: the driver stores null, or a pointer to a string that it keeps for ever.
    let text = unsafe {
        functions::cuGetErrorString(code, &mut text);
        if text.is_null() { c"no description" } else { CStr::from_ptr(text) }
    };
    Error::Driver { call, code, text: text.to_string_lossy().into_owned() }
}

/// Whether the driver returned `status`.
fn is(error: &Error, status: CUresult) -> bool {
    matches!(error, Error::Driver { code, .. } if *code == status as u32)
}
