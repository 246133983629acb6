//! A point on a stream, for the host or another stream to wait for.

use std::ptr;
use std::time::Duration;

use cust::sys::{CUevent, CUevent_flags};

use super::{Cuda, Stream, call};
use crate::Error;

/// An event. One that has never been recorded counts as passed.
#[derive(Debug)]
pub(crate) struct Marker {
    cuda: Cuda,
    handle: CUevent,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Marker {}

impl Marker {
    pub fn new(cuda: &Cuda) -> Result<Self, Error> {
        Self::with(cuda, CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    /// One that notes the time, which is a little slower to wait for.
    pub fn timed(cuda: &Cuda) -> Result<Self, Error> {
        Self::with(cuda, CUevent_flags::CU_EVENT_DEFAULT)
    }

    fn with(cuda: &Cuda, flags: CUevent_flags) -> Result<Self, Error> {
        let (mut handle, _current) = (ptr::null_mut(), cuda.enter()?);
        // SAFETY: `handle` is writable.
        unsafe { call!(cuEventCreate(&mut handle, flags as u32)) }?;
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

    /// Both must be timed, and have passed.
    pub fn since(&self, earlier: &Self) -> Result<Duration, Error> {
        let (mut milliseconds, _current) = (0.0, self.cuda.enter()?);
        // SAFETY: the events are alive, and `milliseconds` is writable.
        unsafe { call!(cuEventElapsedTime(&mut milliseconds, earlier.handle, self.handle)) }?;
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1e3))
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
