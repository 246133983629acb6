//! Starting up, devices and contexts.

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering;

use super::{CONTEXTS, DEVICES, REFUSED, STARTED, answer, device};
use crate::memory::CAPACITY;
use crate::{Failure, require, variant_is};

const NAME: &CStr = c"sgtula test stand-in (not a GPU)";
const CAPABILITY_MAJOR: u32 = 75;
const CAPABILITY_MINOR: u32 = 76;

export! {
    fn cuInit(flags: u32) {
        require(flags == 0, Failure::InvalidValue)?;
        require(!variant_is("no-device"), Failure::NoDevice)?;
        require(!variant_is("stub"), Failure::StubLibrary)?;
        STARTED.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn cuDriverGetVersion(version: Option<&mut i32>) {
        answer(version, if variant_is("old-driver") { 10_020 } else { 13_000 })
    }

    fn cuGetErrorString(_code: u32, text: Option<&mut *const c_char>) {
        answer(text, REFUSED.as_ptr())
    }

    fn cuDeviceGetCount(count: Option<&mut u32>) {
        device(0).and(answer(count, DEVICES.len() as u32))
    }

    fn cuDeviceGet(handle: Option<&mut u32>, ordinal: u32) {
        device(ordinal as usize).and(answer(handle, ordinal))
    }

    fn cuDeviceGetName(name: *mut c_char, room: u32, ordinal: u32) {
        let len = NAME.count_bytes() + 1;
        device(ordinal as usize).and(require(room as usize >= len, Failure::InvalidValue))?;
        // SAFETY: the caller says that there is room.
        unsafe { name.copy_from(NAME.as_ptr(), len) };
        Ok(())
    }

    fn cuDeviceTotalMem_v2(bytes: Option<&mut usize>, ordinal: u32) {
        device(ordinal as usize).and(answer(bytes, CAPACITY))
    }

    fn cuDeviceGetAttribute(value: Option<&mut u32>, attribute: u32, ordinal: u32) {
        let (major, minor) = if variant_is("old-device") { (7, 5) } else { (9, 0) };
        device(ordinal as usize).and(match attribute {
            CAPABILITY_MAJOR => answer(value, major),
            CAPABILITY_MINOR => answer(value, minor),
            _ => Err(Failure::InvalidValue),
        })
    }

    fn cuDevicePrimaryCtxRetain(context: Option<&mut usize>, ordinal: u32) {
        device(ordinal as usize)?.references += 1;
        answer(context, ordinal as usize + 1)
    }

    fn cuDevicePrimaryCtxRelease(ordinal: u32) {
        device(ordinal as usize)?.release()
    }

    fn cuDevicePrimaryCtxRelease_v2(ordinal: u32) {
        device(ordinal as usize)?.release()
    }

    fn cuCtxPushCurrent_v2(context: usize) {
        let ordinal = context.checked_sub(1).ok_or(Failure::InvalidContext)?;
        // A device that is busy is in use. It may be waiting for a mean, which this thread is to abort.
        let device = DEVICES.get(ordinal).ok_or(Failure::InvalidContext)?.try_lock();
        require(!device.is_ok_and(|device| device.references == 0), Failure::InvalidContext)?;
        CONTEXTS.with_borrow_mut(|contexts| contexts.push(context));
        Ok(())
    }

    fn cuCtxPopCurrent_v2(context: Option<&mut usize>) {
        answer(context, CONTEXTS.with_borrow_mut(Vec::pop).ok_or(Failure::InvalidContext)?)
    }

    fn cuCtxGetCurrent(context: Option<&mut usize>) {
        answer(context, CONTEXTS.with_borrow(|contexts| contexts.last().copied().unwrap_or(0)))
    }
}
