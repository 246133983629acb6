//! Streams and graphs.

use std::thread;

use super::costs::Cost;
use super::{answer, current};
use crate::device::{CAPTURE_MODE, Capture, DEFAULT_STREAM, Handle, Object, Stream, object};
use crate::{Failure, Outcome, require};

const NON_BLOCKING: u32 = 1;
const THREAD_LOCAL_CAPTURE: u32 = 1;

fn create(stream: Option<&mut Handle>, flags: u32) -> Outcome {
    // Waiting for the default stream is not emulated.
    require(flags == NON_BLOCKING, Failure::InvalidValue)?;
    answer(stream, current()?.create(Object::Stream(Stream::default())))
}

export! {
    fn cuStreamCreate(stream: Option<&mut Handle>, flags: u32) {
        create(stream, flags)
    }

    fn cuStreamCreateWithPriority(stream: Option<&mut Handle>, flags: u32, _priority: i32) {
        create(stream, flags)
    }

    fn cuStreamDestroy_v2(stream: Handle) {
        let mut device = current()?;
        device.drain(stream).and(device.destroy(stream))
    }

    fn cuStreamSynchronize(stream: Handle) {
        let mut device = current()?;
        device.forbid_in_capture(Some(stream))?;
        Cost::Wait.count();
        device.drain(stream)
    }

    fn cuStreamQuery(stream: Handle) {
        require(current()?.stream(stream)?.queue.is_empty(), Failure::NotReady)
    }

    fn cuThreadExchangeStreamCaptureMode(mode: Option<&mut u32>) {
        mode.map(|mode| *mode = CAPTURE_MODE.replace(*mode)).ok_or(Failure::InvalidValue)
    }

    fn cuStreamBeginCapture_v2(handle: Handle, mode: u32) {
        require(handle != DEFAULT_STREAM, Failure::CaptureUnsupported)?;
        require(mode == THREAD_LOCAL_CAPTURE, Failure::InvalidValue)?;
        let mut device = current()?;
        let stream = device.stream(handle)?;
        require(stream.capture.is_none(), Failure::IllegalState)?;
        stream.capture = Some(Capture { thread: thread::current().id(), work: Some(Vec::new()) });
        Ok(())
    }

    fn cuStreamIsCapturing(stream: Handle, status: Option<&mut u32>) {
        answer(status, match current()?.stream(stream)?.capture {
            None => 0,
            Some(Capture { work: Some(_), .. }) => 1,
            Some(Capture { work: None, .. }) => 2,
        })
    }

    fn cuStreamEndCapture(stream: Handle, graph: Option<&mut Handle>) {
        let mut device = current()?;
        let capture = device.stream(stream)?.capture.take().ok_or(Failure::IllegalState)?;
        let work = capture.work.ok_or(Failure::CaptureInvalidated)?;
        answer(graph, device.create(Object::Graph(work)))
    }

    fn cuGraphInstantiate(executable: Option<&mut Handle>, graph: Handle, _node: usize, _log: usize, _room: usize) {
        let mut device = current()?;
        object!(device, graph, Graph(work));
        let work = work.clone();
        answer(executable, device.create(Object::ExecutableGraph(work)))
    }

    fn cuGraphLaunch(executable: Handle, stream: Handle) {
        let mut device = current()?;
        object!(device, executable, ExecutableGraph(work));
        work.clone().into_iter().try_for_each(|work| device.queue(stream, work))
    }

    fn cuGraphDestroy(graph: Handle) {
        let mut device = current()?;
        object!(device, graph, Graph(_));
        device.destroy(graph)
    }

    fn cuGraphExecDestroy(executable: Handle) {
        let mut device = current()?;
        object!(device, executable, ExecutableGraph(_));
        device.destroy(executable)
    }
}
