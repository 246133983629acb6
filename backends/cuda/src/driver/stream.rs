//! A queue of work on a device: launches, copies and timing.

use std::ffi::c_void;
use std::ptr;
use std::time::Duration;

use cust::sys::{CUstream, CUstream_flags, CUstreamCaptureStatus};

use super::{Buffer, Cuda, Element, Kernel, Marker, Slice, call};
use crate::Error;
use crate::abi::{WARP_LEN, WARPS};

/// A CUDA stream, ours or the caller's. Work on it runs in order.
#[derive(Debug)]
pub struct Stream {
    cuda: Cuda,
    pub(super) handle: CUstream,
    owned: bool,
}

// SAFETY: the driver's handles may be used from any thread, and by several at once.
unsafe impl Send for Stream {}
// SAFETY: as for `Send`.
unsafe impl Sync for Stream {}

impl Cuda {
    /// A new stream, which does not wait for the default one.
    pub fn stream(&self) -> Result<Stream, Error> {
        self.stream_with_priority(0)
    }

    /// Where streams compete for the GPU, the blocks of the one with the lower number start first.
    pub(crate) fn stream_with_priority(&self, priority: i32) -> Result<Stream, Error> {
        let (mut handle, _current) = (ptr::null_mut(), self.enter()?);
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: `handle` is writable.
        unsafe { call!(cuStreamCreateWithPriority(&mut handle, flags, priority)) }?;
        Ok(Stream { cuda: self.clone(), handle, owned: true })
    }

    /// Borrows the caller's `cudaStream_t`. This makes no driver call.
    ///
    /// Null is the legacy default stream. A program whose default stream is per thread must pass
    /// `cudaStreamPerThread`, and use the result on that thread.
    ///
    /// # Safety
    /// The stream must belong to this device's primary context, and outlive the result.
    pub unsafe fn stream_from_raw(&self, handle: *mut c_void) -> Stream {
        Stream { cuda: self.clone(), handle: handle.cast(), owned: false }
    }
}

impl Stream {
    /// Its device.
    pub fn cuda(&self) -> &Cuda {
        &self.cuda
    }

    /// The `cudaStream_t`.
    pub fn as_ptr(&self) -> *mut c_void {
        self.handle.cast()
    }

    /// Waits for everything that is queued.
    pub fn synchronise(&self) -> Result<(), Error> {
        let _current = self.cuda.enter()?;
        // SAFETY: the stream is alive.
        unsafe { call!(cuStreamSynchronize(self.handle)) }
    }

    /// Allocates zeros. This waits, so that any stream may use them next.
    pub fn zeros<E: Element>(&self, len: usize) -> Result<Buffer<E>, Error> {
        let buffer = Buffer::uninitialised(&self.cuda, len)?;
        self.clear(&buffer)?;
        self.synchronise().map(|()| buffer)
    }

    /// Allocates a copy of `values`, and waits for it.
    pub fn upload<E: Element>(&self, values: &[E]) -> Result<Buffer<E>, Error> {
        let buffer = Buffer::uninitialised(&self.cuda, values.len())?;
        self.write(&buffer, values).map(|()| buffer)
    }

    /// Waits for what is queued, and returns the buffer's values.
    pub fn download<E: Element>(&self, buffer: &Buffer<E>) -> Result<Vec<E>, Error> {
        let mut values = vec![E::default(); buffer.as_slice().len()];
        self.read(buffer, &mut values).map(|()| values)
    }

    /// Copies from the host after what is queued, and waits for that.
    pub fn write<'a, E: Element>(
        &self,
        to: impl Into<Slice<'a>>,
        values: &[E],
    ) -> Result<(), Error> {
        self.transfer(to.into(), E::FORMAT, values.len(), |address, bytes| {
            // SAFETY: both sides have `bytes`, and `values` is borrowed until the copy has ended.
            unsafe {
                call!(cuMemcpyHtoDAsync_v2(address, values.as_ptr().cast(), bytes, self.handle))
            }
        })?;
        self.synchronise()
    }

    /// Copies to the host after what is queued, and waits for that.
    pub fn read<'a, E: Element>(
        &self,
        from: impl Into<Slice<'a>>,
        values: &mut [E],
    ) -> Result<(), Error> {
        self.transfer(from.into(), E::FORMAT, values.len(), |address, bytes| {
            // SAFETY: as in `write`, and every bit pattern is an element.
            unsafe {
                call!(cuMemcpyDtoHAsync_v2(values.as_mut_ptr().cast(), address, bytes, self.handle))
            }
        })?;
        self.synchronise()
    }

    /// Queues a copy between slices that do not overlap.
    pub fn copy<'a>(
        &self,
        from: impl Into<Slice<'a>>,
        to: impl Into<Slice<'a>>,
    ) -> Result<(), Error> {
        let from = from.into();
        from.check_device(&self.cuda)?;
        self.transfer(to.into(), from.format(), from.len(), |address, bytes| {
            // SAFETY: both sides have `bytes`.
            unsafe {
                call!(cuMemcpyDtoDAsync_v2(address, from.operand().address, bytes, self.handle))
            }
        })
    }

    /// Queues setting a slice to zeros.
    pub fn clear<'a>(&self, slice: impl Into<Slice<'a>>) -> Result<(), Error> {
        let slice = slice.into();
        self.transfer(slice, slice.format(), slice.len(), |address, bytes| {
            // SAFETY: the slice has `bytes`.
            unsafe { call!(cuMemsetD8Async(address, 0, bytes, self.handle)) }
        })
    }

    /// Checks `slice` against the other side of a copy, and passes on its address and size.
    pub(super) fn transfer(
        &self,
        slice: Slice<'_>,
        format: crate::Format,
        len: usize,
        queue: impl FnOnce(u64, usize) -> Result<(), Error>,
    ) -> Result<(), Error> {
        slice.check_device(&self.cuda)?;
        slice.check_format("the device's side of a copy", &[format])?;
        sgtula_core::Error::check_length("the device's side of a copy", len, slice.len())?;
        let _current = self.cuda.enter()?;
        if slice.is_empty() { Ok(()) } else { queue(slice.operand().address, slice.bytes()) }
    }

    /// The time on the device from before to after what `work` queues on this stream. It waits.
    pub fn time(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<Duration, Error> {
        let (start, end) = (Marker::timed(&self.cuda)?, Marker::timed(&self.cuda)?);
        start.record(self)?;
        work()?;
        end.record(self)?;
        self.synchronise()?;
        end.since(&start)
    }

    pub(crate) fn is_capturing(&self) -> Result<bool, Error> {
        let none = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let (mut status, _current) = (none, self.cuda.enter()?);
        // SAFETY: the stream is alive, and `status` is writable.
        unsafe { call!(cuStreamIsCapturing(self.handle, &mut status)) }.map(|()| status != none)
    }

    /// # Safety
    /// Every address in `arguments` must point to what [`crate::abi`] says, until the kernel ends.
    pub(crate) unsafe fn launch<A>(
        &self,
        kernel: Kernel<A>,
        blocks: u32,
        mut arguments: A,
    ) -> Result<(), Error> {
        // cust lacks CU_LAUNCH_PARAM_BUFFER_POINTER, _BUFFER_SIZE and _END. This form passes the
        // arguments' size, which the usual array of pointers does not, so that it can be checked.
        let [pointer_key, size_key, end] = [1, 2, 0].map(ptr::without_provenance_mut::<c_void>);
        let mut size = size_of::<A>();
        let mut extra =
            [pointer_key, (&raw mut arguments).cast(), size_key, (&raw mut size).cast(), end];
        let (threads, _current) = (WARPS * WARP_LEN, self.cuda.enter()?);
        // SAFETY: the driver copies the arguments before it returns, and the caller vouches for them.
        unsafe {
            call!(cuLaunchKernel(
                kernel.0,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                self.handle,
                ptr::null_mut(),
                extra.as_mut_ptr()
            ))
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.owned
            && let Ok(_current) = self.cuda.enter()
        {
            // SAFETY: we own the stream, and the driver lets its queued work finish.
            _ = unsafe { call!(cuStreamDestroy_v2(self.handle)) };
        }
    }
}
