//! A point on a stream, for the host or another stream to wait for.

use std::ptr;

use cust::sys::{CUevent, CUevent_flags};

use super::{Cuda, Stream, call};
use crate::Error;

/// An event without a time. One that has never been recorded counts as passed.
#[derive(Debug)]
pub(crate) struct Marker {
    cuda: Cuda,
    handle: CUevent,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Marker {}

impl Marker {
    pub fn new(cuda: &Cuda) -> Result<Self, Error> {
        let (mut handle, _current) = (ptr::null_mut(), cuda.enter()?);
        let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: `handle` is writable.
        unsafe { call!(cuEventCreate(&mut handle, flags)) }?;
        Ok(Self { cuda: cuda.clone(), handle })
    }

    /// Moves it to after what `stream` has queued. Waits that are already queued are not moved.
    pub fn record(&self, stream: &Stream) -> Result<(), Error> {
        let _current = self.cuda.enter()?;
        // SAFETY: the event and the stream are alive.
        unsafe { call!(cuEventRecord(self.handle, stream.handle)) }
    }

    /// Has `stream`'s later work wait for it. The host goes on.
    pub fn hold_back(&self, stream: &Stream) -> Result<(), Error> {
        let _current = self.cuda.enter()?;
        // SAFETY: the event and the stream are alive.
        unsafe { call!(cuStreamWaitEvent(stream.handle, self.handle, 0)) }
    }

    /// Has the host wait for it.
    pub fn wait(&self) -> Result<(), Error> {
        let _current = self.cuda.enter()?;
        // SAFETY: the event is alive.
        unsafe { call!(cuEventSynchronize(self.handle)) }
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        if let Ok(_current) = self.cuda.enter() {
            // SAFETY: we own the event, and the driver keeps it until it has passed.
            _ = unsafe { call!(cuEventDestroy_v2(self.handle)) };
        }
    }
}
