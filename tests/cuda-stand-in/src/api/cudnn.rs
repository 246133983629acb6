//! A cuDNN that accepts any graph and then computes nothing, which the check at start-up has to
//! notice.

use std::ffi::{c_char, c_void};

use super::{REFUSED, answer};

/// The `cudnnStatus_t` codes that are used here.
enum Status {
    BadParameter = 2000,
}

fn give<T>(place: Option<&mut T>, value: T) -> Result<(), Status> {
    answer(place, value).or(Err(Status::BadParameter))
}

export! {
    failing with Status;

    fn cudnnCreate(handle: Option<&mut usize>) { give(handle, 1) }
    fn cudnnDestroy(_handle: usize) { Ok(()) }
    fn cudnnSetStream(_handle: usize, _stream: usize) { Ok(()) }
    fn cudnnBackendCreateDescriptor(_kind: u32, descriptor: Option<&mut usize>) { give(descriptor, 1) }
    fn cudnnBackendDestroyDescriptor(_descriptor: usize) { Ok(()) }
    fn cudnnBackendSetAttribute(_descriptor: usize, _name: u32, _type: u32, _len: i64, _values: *const c_void) { Ok(()) }
    fn cudnnBackendExecute(_handle: usize, _plan: usize, _pack: usize) { Ok(()) }

    fn cudnnBackendGetAttribute(_descriptor: usize, _name: u32, _type: u32, _room: i64, count: Option<&mut i64>, _values: *mut c_void) {
        give(count, 1)
    }

    fn cudnnBackendFinalize(_descriptor: usize) {
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetVersion() -> usize {
    91_900
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetErrorString(_status: u32) -> *const c_char {
    REFUSED.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetLastErrorString(_text: *mut c_char, _room: usize) {}
