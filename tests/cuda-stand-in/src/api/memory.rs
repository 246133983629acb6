//! Allocations and copies.

use std::slice;

use super::costs::Cost;
use super::{answer, current, device};
use crate::device::{Handle, Work};
use crate::memory::{CAPACITY, owner};
use crate::{Failure, pinned, require};

const MEMORY_TYPE: u32 = 2;
const DEVICE_ORDINAL: u32 = 9;
const HOST_MEMORY: u32 = 1;
const DEVICE_MEMORY: u32 = 2;

export! {
    fn cuMemAlloc_v2(address: Option<&mut u64>, bytes: usize) {
        let mut device = current()?;
        device.forbid_in_capture(None)?;
        Cost::Allocation.count();
        answer(address, device.memory.allocate(bytes)?)
    }

    fn cuMemFree_v2(address: u64) {
        let mut device = current()?;
        device.forbid_in_capture(None)?;
        Cost::Wait.count();
        device.drain_all()?;
        device.memory.free(address)
    }

    fn cuMemGetInfo_v2(free: Option<&mut usize>, total: Option<&mut usize>) {
        answer(free, CAPACITY - current()?.memory.used).and(answer(total, CAPACITY))
    }

    fn cuMemAllocHost_v2(address: Option<&mut usize>, bytes: usize) {
        current()?.forbid_in_capture(None)?;
        Cost::Allocation.count();
        answer(address, pinned::allocate(bytes))
    }

    fn cuMemFreeHost(address: usize) {
        current()?.forbid_in_capture(None)?;
        Cost::Wait.count();
        pinned::free(address)
    }

    fn cuPointerGetAttributes(count: u32, names: *const u32, values: *const *mut u32, address: u64) {
        drop(current()?);
        let holds = |&ordinal: &usize| device(ordinal).is_ok_and(|mut device| device.check_range(address, 1).is_ok());
        // An unknown pointer is no error here.
        let (kind, ordinal) = match owner(address).filter(holds) {
            Some(ordinal) => (DEVICE_MEMORY, ordinal as u32),
            None if pinned::holds(address as usize, 1) => (HOST_MEMORY, 0),
            None => (0, u32::MAX - 1),
        };
        (0..count as usize).try_for_each(|index| {
            // SAFETY: the caller says that there are so many of each.
            match unsafe { (*names.add(index), (*values.add(index)).as_mut()) } {
                (MEMORY_TYPE, value) => answer(value, kind),
                (DEVICE_ORDINAL, value) => answer(value, ordinal),
                _ => Err(Failure::InvalidValue),
            }
        })
    }

    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: Handle) {
        let mut device = current()?;
        device.check_range(to, bytes)?;
        let host_address = from as usize;
        if pinned::holds(host_address, 1) {
            require(pinned::holds(host_address, bytes), Failure::InvalidValue)?;
            return device.queue(stream, Work::WritePinned { to, host_address, bytes });
        }
        // Pageable memory is staged before the call returns, perhaps after waiting for the stream.
        Cost::Wait.count();
        // SAFETY: the caller says that there are so many.
        let bytes = unsafe { slice::from_raw_parts(from, bytes) }.to_vec();
        device.queue(stream, Work::Write { to, bytes })
    }

    fn cuMemcpyDtoHAsync_v2(host_address: usize, from: u64, bytes: usize, stream: Handle) {
        let mut device = current()?;
        device.check_range(from, bytes)?;
        if !pinned::holds(host_address, bytes) {
            Cost::Wait.count();
        }
        device.queue(stream, Work::Read { from, host_address, bytes })
    }

    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) {
        let mut device = current()?;
        device.check_range(from, bytes).and(device.check_range(to, bytes))?;
        if from.abs_diff(to) < bytes as u64 {
            return Err(Failure::InvalidValue.because("a copy's source overlaps its target"));
        }
        device.queue(stream, Work::Copy { from, to, bytes })
    }

    fn cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: Handle) {
        let mut device = current()?;
        device.check_range(to, bytes)?;
        device.queue(stream, Work::Fill { to, value, bytes })
    }
}
