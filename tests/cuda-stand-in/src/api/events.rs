//! Events: timing, and waits by the host and between streams.

use std::sync::{Arc, OnceLock};

use super::costs::Cost;
use super::{answer, current};
use crate::device::{Event, Handle, Object, Point, Work, object};
use crate::{Failure, require};

const BLOCKING_SYNC: u32 = 1;
const DISABLE_TIMING: u32 = 2;

export! {
    fn cuEventCreate(event: Option<&mut Handle>, flags: u32) {
        require(flags & !(BLOCKING_SYNC | DISABLE_TIMING) == 0, Failure::InvalidValue)?;
        let is_timed = flags & DISABLE_TIMING == 0;
        answer(event, current()?.create(Object::Event(Event { is_timed, point: None })))
    }

    fn cuEventRecord(event: Handle, stream: Handle) {
        let mut device = current()?;
        object!(device, event, Event(event));
        let point = event.point.insert(Arc::new(Point { stream, passed: OnceLock::new() })).clone();
        device.queue(stream, Work::Record(point))
    }

    fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) {
        require(flags == 0, Failure::InvalidValue)?;
        let mut device = current()?;
        if device.stream(stream)?.capture.is_some() {
            return Err(Failure::CaptureUnsupported.because("a wait in a capture is not emulated"));
        }
        object!(device, event, Event(event));
        match event.point.clone() {
            Some(point) if point.stream != stream => device.queue(stream, Work::Wait(point)),
            _ => Ok(()),
        }
    }

    fn cuEventSynchronize(event: Handle) {
        let mut device = current()?;
        device.forbid_in_capture(None)?;
        object!(device, event, Event(event));
        let Some(point) = event.point.clone().filter(|point| !point.has_passed()) else { return Ok(()) };
        Cost::Wait.count();
        device.drain_until(point.stream, Some(&point))
    }

    fn cuEventElapsedTime(milliseconds: Option<&mut f32>, start: Handle, end: Handle) {
        let mut device = current()?;
        let mut time = |event| {
            object!(device, event, Event(Event { is_timed: true, point: Some(point) }));
            point.passed.get().copied().ok_or(Failure::NotReady)
        };
        answer(milliseconds, (time(end)? - time(start)?).as_secs_f32() * 1e3)
    }

    fn cuEventDestroy_v2(event: Handle) {
        let mut device = current()?;
        object!(device, event, Event(_));
        device.destroy(event)
    }
}
