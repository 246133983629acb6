//! NCCL's non-blocking communicators, and means of `f32`. A call's work reaches its stream only
//! when the caller has polled for it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_char;
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{mem, process, thread};

use super::{CONTEXTS, REFUSED, answer, current, device};
use crate::device::{Handle, Work};
use crate::ranks::{self, Id, Ranks, bytes_of, floats_of};
use crate::{Failure, report};

/// The `ncclResult_t` codes that are used here.
#[derive(Clone, Copy)]
enum Status {
    CudaError = 1,
    SystemError = 2,
    InvalidArgument = 4,
    InvalidUsage = 5,
    InProgress = 7,
}

impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        if failure == Failure::InvalidValue { Self::InvalidArgument } else { Self::CudaError }
    }
}

fn check(holds: bool, rule: &str) -> Result<(), Status> {
    if holds { Ok(()) } else { Err(report(Status::InvalidArgument, format_args!("NCCL: {rule}"))) }
}

const FLOAT32: u32 = 7;
const AVERAGE: u32 = 4;

#[repr(C)]
struct UniqueId(Id);

/// The start of `ncclConfig_t`.
#[repr(C)]
struct Config {
    size: usize,
    magic: u32,
    version: u32,
    blocking: i32,
}

struct Communicator {
    ranks: Arc<Ranks>,
    ordinal: usize,
    /// The last call's work, with its streams.
    unissued: Vec<(Handle, Work)>,
}

struct Library {
    listeners: BTreeMap<Id, UnixListener>,
    communicators: BTreeMap<Handle, Communicator>,
}

impl Library {
    fn communicator(&mut self, handle: Handle) -> Result<&mut Communicator, Status> {
        let unknown = || report(Status::InvalidArgument, "NCCL: no such communicator");
        self.communicators.get_mut(&handle).ok_or_else(unknown)
    }
}

/// It has its own lock, since a thread that waits for a mean holds the device's.
fn library() -> MutexGuard<'static, Library> {
    static LIBRARY: Mutex<Library> =
        Mutex::new(Library { listeners: BTreeMap::new(), communicators: BTreeMap::new() });
    LIBRARY.lock().expect("no panic in a call")
}

fn next_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A communicator's work for a stream.
type Call = (Handle, Handle, Work);

thread_local! {
    static GROUP: RefCell<Option<Vec<Call>>> = const { RefCell::new(None) };
}

fn current_ordinal() -> Result<usize, Status> {
    drop(current()?);
    Ok(CONTEXTS.with_borrow(|contexts| contexts[contexts.len() - 1] - 1))
}

/// What `ncclCommGetAsyncError` reports. It issues the last call's work.
fn progress(communicator: &mut Communicator) -> Result<(), Status> {
    let links = communicator.ranks.links.get().ok_or(Status::InProgress)?;
    links.as_ref().map_err(|error| report(Status::SystemError, format_args!("NCCL: {error}")))?;
    for (stream, work) in mem::take(&mut communicator.unissued) {
        // `Device::queue` may run a full queue, and this call must not block.
        device(communicator.ordinal)?.stream(stream)?.queue.push_back(work.into());
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(_status: u32) -> *const c_char {
    REFUSED.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetLastError(_communicator: Handle) -> *const c_char {
    c"".as_ptr()
}

export! {
    failing with Status;

    fn ncclGetUniqueId(place: Option<&mut Id>) {
        let (mut id, name) = ([0; _], format!("sgtula-stand-in-{}-{}", process::id(), next_number()));
        id[..name.len()].copy_from_slice(name.as_bytes());
        library().listeners.insert(id, ranks::listen(&id).map_err(|_| Status::SystemError)?);
        Ok(answer(place, id)?)
    }

    fn ncclCommInitRankConfig(place: Option<&mut Handle>, count: i32, id: UniqueId, rank: i32, config: Option<&Config>) {
        let ordinal = current_ordinal()?;
        check((0..count).contains(&rank), "the rank is out of range")?;
        let is_non_blocking = matches!(config, Some(Config { size: 20.., magic: 0xCAFE_BEEF, version: 21_400.., blocking: 0 }));
        check(is_non_blocking, "only a non-blocking communicator can be aborted, so no other is emulated")?;
        let mut library = library();
        let listener = (rank == 0).then(|| library.listeners.remove(&id.0)).flatten();
        check(rank > 0 || listener.is_some(), "rank 0 must use a new id of its own")?;
        let (ranks, handle) = (Arc::new(Ranks::new(rank as usize, count as usize)), next_number());
        answer(place, handle)?;
        library.communicators.insert(handle, Communicator { ranks: ranks.clone(), ordinal, unissued: Vec::new() });
        thread::spawn(move || ranks.links.set(ranks.connect(&id.0, listener)));
        Err(Status::InProgress)
    }

    fn ncclCommGetAsyncError(handle: Handle, state: Option<&mut u32>) {
        let outcome = progress(library().communicator(handle)?);
        Ok(answer(state, outcome.err().map_or(0, |status| status as u32))?)
    }

    fn ncclCommAbort(handle: Handle) {
        if handle != 0 {
            let mut library = library();
            library.communicator(handle)?.ranks.abort();
            library.communicators.remove(&handle);
        }
        Ok(())
    }

    fn ncclGroupStart() {
        check(GROUP.replace(Some(Vec::new())).is_none(), "nested groups are not emulated")
    }

    fn ncclGroupEnd() {
        let calls = GROUP.take().ok_or(Status::InvalidUsage)?;
        let outcome = if calls.is_empty() { Ok(()) } else { Err(Status::InProgress) };
        for (handle, stream, work) in calls {
            library().communicator(handle)?.unissued.push((stream, work));
        }
        outcome
    }

    fn ncclAllReduce(from: u64, to: u64, count: usize, data_type: u32, operation: u32, handle: Handle, stream: Handle) {
        let (ranks, ordinal) = {
            let mut library = library();
            let Communicator { ranks, ordinal, unissued } = library.communicator(handle)?;
            let is_ready = ranks.links.get().is_some_and(Result::is_ok) && unissued.is_empty();
            check(is_ready, "the last call has not finished")?;
            (ranks.clone(), *ordinal)
        };
        check((data_type, operation, from) == (FLOAT32, AVERAGE, to), "only means of f32 in place are emulated")?;
        check(current_ordinal()? == ordinal, "the communicator is another device's")?;
        let (mut device, bytes) = (current()?, count.saturating_mul(size_of::<f32>()));
        check(to.is_multiple_of(4) && device.check_range(to, bytes).is_ok(), "the values are not aligned inside one allocation")?;
        check(device.stream(stream)?.capture.is_none(), "a capture is not emulated")?;
        let work = Work::Library(Box::new(move |memory| {
            let place = memory.get(to, bytes).ok_or("a mean uses memory that has been freed")?;
            ranks.mean(floats_of(place)).map(|mean| place.copy_from_slice(&bytes_of(&mean)))
        }));
        let added = GROUP.with_borrow_mut(|group| group.as_mut().map(|calls| calls.push((handle, stream, work))));
        check(added.is_some(), "only calls in a group are emulated")
    }
}
