//! The driver's functions, written from NVIDIA's documentation of them.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::cell::RefCell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use crate::device::Device;
use crate::{Failure, Outcome, require};

/// Exports functions whose bodies return an [`Outcome`]. An `Option<&mut _>` stands for a pointer that
/// the driver writes to. A library with codes of its own starts with `failing with Status;`.
macro_rules! export {
    (failing with $failure:ty; $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            fn body($($argument: $type),*) -> Result<(), $failure> $body
            body($($argument),*).err().map_or(0, |failure| failure as u32)
        }
    )*};
    ($($functions:tt)*) => { export!(failing with $crate::Failure; $($functions)*); };
}

mod contexts;
mod costs;
pub mod cublas;
mod cudnn;
mod events;
mod kernels;
mod memory;
mod nccl;
mod streams;

const REFUSED: &CStr = c"refused by the stand-in";

static STARTED: AtomicBool = AtomicBool::new(false);
/// Two, so that tests can mix them up.
static DEVICES: [Mutex<Device>; 2] = [Mutex::new(Device::new(0)), Mutex::new(Device::new(1))];

thread_local! {
    /// Each is a device's ordinal plus one.
    static CONTEXTS: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

fn device(ordinal: usize) -> Outcome<MutexGuard<'static, Device>> {
    require(STARTED.load(Ordering::Relaxed), Failure::NotInitialised)?;
    Ok(DEVICES.get(ordinal).ok_or(Failure::InvalidDevice)?.lock().expect("no panic in a call"))
}

/// The device of this thread's current context.
fn current() -> Outcome<MutexGuard<'static, Device>> {
    let context = CONTEXTS.with_borrow(|contexts| contexts.last().copied());
    let device = device(context.ok_or(Failure::InvalidContext)? - 1)?;
    require(device.references > 0, Failure::InvalidContext)?;
    require(!device.faulted, Failure::LaunchFailed).map(|()| device)
}

fn answer<T>(place: Option<&mut T>, value: T) -> Outcome {
    place.map(|place| *place = value).ok_or(Failure::InvalidValue)
}
