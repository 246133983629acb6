//! A device's primary context: its handles, and the work that waits on its streams.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Instant;
use std::{process, ptr};

use sgtula_kernels::HostKernel;

use crate::api::cublas::Cublas;
use crate::machine::Launch;
use crate::memory::Memory;
use crate::{Failure, Outcome, pinned, require, variant_is};

/// A real queue is bounded too, and blocks when it is full.
const QUEUE_LEN: usize = 1024;

const RELAXED_CAPTURE: u32 = 2;

thread_local! {
    pub static CAPTURE_MODE: Cell<u32> = const { Cell::new(0) };
}

pub type Handle = usize;
pub const DEFAULT_STREAM: Handle = 0;

pub enum Work {
    Launch(Launch),
    Write { to: u64, bytes: Vec<u8> },
    WritePinned { to: u64, host_address: usize, bytes: usize },
    Read { from: u64, host_address: usize, bytes: usize },
    Copy { from: u64, to: u64, bytes: usize },
    Fill { to: u64, value: u8, bytes: usize },
    Record(Arc<Point>),
    Wait(Arc<Point>),
    Library(Box<LibraryWork>),
}

/// What cuBLAS, cuDNN or NCCL would launch. It returns the text of a fault.
pub type LibraryWork = dyn Fn(&mut Memory) -> Result<(), String> + Send + Sync;

/// Where an event was recorded.
pub struct Point {
    pub stream: Handle,
    pub passed: OnceLock<Instant>,
}

impl Point {
    pub fn has_passed(&self) -> bool {
        self.passed.get().is_some()
    }
}

pub struct Event {
    pub is_timed: bool,
    /// `None` until it is recorded.
    pub point: Option<Arc<Point>>,
}

#[derive(Default)]
pub struct Stream {
    pub queue: VecDeque<Arc<Work>>,
    pub capture: Option<Capture>,
}

pub struct Capture {
    pub thread: ThreadId,
    /// `None` once a forbidden call has spoilt it.
    pub work: Option<Vec<Arc<Work>>>,
}

pub enum Object {
    Stream(Stream),
    Module(BTreeMap<String, Handle>),
    Function(&'static HostKernel),
    Event(Event),
    Graph(Vec<Arc<Work>>),
    ExecutableGraph(Vec<Arc<Work>>),
    Cublas(Cublas),
}

pub struct Device {
    pub memory: Memory,
    pub references: usize,
    objects: BTreeMap<Handle, Object>,
    default_stream: Stream,
    /// After a kernel's fault every call fails, as it does on a GPU.
    pub faulted: bool,
}

/// The object of the kind `$kind` that `$handle` stands for, or an early return.
macro_rules! object {
    ($device:expr, $handle:expr, $kind:ident($($field:pat),*)) => {
        let $crate::device::Object::$kind($($field),*) = $device.object($handle)? else {
            return Err($crate::Failure::InvalidHandle);
        };
    };
}
pub(crate) use object;

impl Device {
    pub const fn new(ordinal: usize) -> Self {
        let memory = Memory::new(ordinal);
        let default_stream = Stream { queue: VecDeque::new(), capture: None };
        Self { memory, references: 0, objects: BTreeMap::new(), default_stream, faulted: false }
    }

    pub fn release(&mut self) -> Outcome {
        self.references = self.references.checked_sub(1).ok_or(Failure::InvalidContext)?;
        let (bytes, objects) = (self.memory.used, self.objects.len());
        if self.references == 0 && !self.faulted && (bytes, objects) != (0, 0) {
            eprintln!("stand-in: a context ended with {bytes} bytes and {objects} objects leaked");
            process::abort();
        }
        Ok(())
    }

    /// Handles are unique across devices, so that one is refused on another.
    pub fn create(&mut self, object: Object) -> Handle {
        static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
        let handle = NEXT.fetch_add(8, Ordering::Relaxed);
        self.objects.insert(handle, object);
        handle
    }

    pub fn object(&mut self, handle: Handle) -> Outcome<&mut Object> {
        self.objects.get_mut(&handle).ok_or(Failure::InvalidHandle)
    }

    pub fn destroy(&mut self, handle: Handle) -> Outcome {
        self.objects.remove(&handle).map(drop).ok_or(Failure::InvalidHandle)
    }

    pub fn stream(&mut self, handle: Handle) -> Outcome<&mut Stream> {
        if handle == DEFAULT_STREAM {
            return Ok(&mut self.default_stream);
        }
        object!(self, handle, Stream(stream));
        Ok(stream)
    }

    pub fn queue(&mut self, handle: Handle, work: impl Into<Arc<Work>>) -> Outcome {
        let stream = self.stream(handle)?;
        match &mut stream.capture {
            Some(capture) => {
                capture.work.as_mut().ok_or(Failure::CaptureInvalidated)?.push(work.into())
            }
            None => stream.queue.push_back(work.into()),
        }
        if stream.queue.len() < QUEUE_LEN { Ok(()) } else { self.drain(handle) }
    }

    /// Refuses a call that a capture forbids, and spoils the capture: on `stream`, or else on this thread.
    pub fn forbid_in_capture(&mut self, stream: Option<Handle>) -> Outcome {
        let mut outcome = Ok(());
        let strict = (CAPTURE_MODE.get() != RELAXED_CAPTURE).then(|| thread::current().id());
        for (&handle, object) in &mut self.objects {
            if let Object::Stream(Stream { capture: Some(capture), .. }) = object
                && (stream == Some(handle) || Some(capture.thread) == strict)
            {
                (capture.work, outcome) = (None, Err(Failure::CaptureUnsupported));
            }
        }
        outcome
    }

    pub fn drain_all(&mut self) -> Outcome {
        let streams = self.objects.iter().filter(|(_, object)| matches!(object, Object::Stream(_)));
        let handles: Vec<Handle> = streams.map(|(&handle, _)| handle).collect();
        handles.into_iter().chain([DEFAULT_STREAM]).try_for_each(|handle| self.drain(handle))
    }

    pub fn drain(&mut self, handle: Handle) -> Outcome {
        self.drain_until(handle, None)
    }

    /// Runs a stream as far as `end`, and no more of the others than it waits for.
    ///
    /// Those go first, so that they overtake whatever they should have waited for in turn. In the
    /// variant `reversed` they go as late as they can.
    pub fn drain_until(&mut self, handle: Handle, end: Option<&Point>) -> Outcome {
        let is_end = |work: &Work| matches!((work, end), (Work::Record(at), Some(end)) if ptr::eq(&**at, end));
        if !variant_is("reversed") {
            let due = self.stream(handle)?.queue.iter().take_while(|work| !is_end(work));
            let waits: Vec<_> =
                due.filter(|work| matches!(***work, Work::Wait(_))).cloned().collect();
            waits.iter().try_for_each(|wait| self.perform(wait))?;
        }
        self.run_in_order(handle, end)
    }

    fn run_in_order(&mut self, handle: Handle, end: Option<&Point>) -> Outcome {
        while !end.is_some_and(Point::has_passed) {
            let Some(work) = self.stream(handle)?.queue.pop_front() else {
                return require(end.is_none(), Failure::IllegalState);
            };
            self.perform(&work)?;
        }
        Ok(())
    }

    fn perform(&mut self, work: &Work) -> Outcome {
        if let Work::Wait(point) = work {
            return self.run_in_order(point.stream, Some(point));
        }
        self.run(work).map_err(|fault| {
            self.faulted = true;
            Failure::LaunchFailed.because(fault)
        })
    }

    pub fn check_range(&mut self, address: u64, bytes: usize) -> Outcome {
        require(self.memory.get(address, bytes).is_some(), Failure::InvalidValue)
    }

    fn run(&mut self, work: &Work) -> Result<(), String> {
        const FREED: &str = "a copy uses memory that has been freed";
        let memory = &mut self.memory;
        match *work {
            Work::Launch(ref launch) => launch.run(memory)?,
            Work::Write { to, ref bytes } => {
                memory.get(to, bytes.len()).ok_or(FREED)?.copy_from_slice(bytes)
            }
            Work::WritePinned { to, host_address, bytes } => {
                let target = memory.get(to, bytes).filter(|_| pinned::holds(host_address, bytes));
                // SAFETY: the source is still allocated.
                unsafe {
                    target.ok_or(FREED)?.as_mut_ptr().copy_from(host_address as *const u8, bytes)
                };
            }
            Work::Read { from, host_address, bytes } => {
                let source = memory.get(from, bytes).ok_or(FREED)?;
                // SAFETY: the caller must keep the destination valid until it has waited for the copy.
                unsafe { source.as_ptr().copy_to(host_address as *mut u8, bytes) };
            }
            Work::Copy { from, to, bytes } => {
                let values = memory.get(from, bytes).ok_or(FREED)?.to_vec();
                memory.get(to, bytes).ok_or(FREED)?.copy_from_slice(&values);
            }
            Work::Fill { to, value, bytes } => memory.get(to, bytes).ok_or(FREED)?.fill(value),
            Work::Record(ref point) => _ = point.passed.set(Instant::now()),
            Work::Wait(_) => {}
            Work::Library(ref work) => work(memory)?,
        }
        Ok(())
    }
}
