//! A communicator that another thread can abort.
//!
//! NCCL allows that only if it is non-blocking, and no other call is under way. So each call holds
//! a lock and returns at once, and the waiting happens outside the lock.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{ptr, thread};

use cudarc::nccl::sys::{
    self, cudaStream_t, ncclComm_t, ncclConfig_t, ncclDataType_t, ncclRedOp_t, ncclResult_t,
    ncclUniqueId,
};

use crate::driver::Allocation;
use crate::libraries::{call, failure, library};
use crate::{Cuda, Error, Stream};

library! {
    Functions("NCCL", ["libnccl.so.2"]) from sys;
    checked {
        fn ncclGetUniqueId(*mut ncclUniqueId);
        fn ncclCommInitRankConfig(*mut ncclComm_t, c_int, ncclUniqueId, c_int, *mut ncclConfig_t);
        fn ncclCommGetAsyncError(ncclComm_t, *mut ncclResult_t);
        fn ncclCommAbort(ncclComm_t);
        fn ncclGroupStart();
        fn ncclGroupEnd();
        fn ncclAllReduce(
            *const c_void, *mut c_void, usize, ncclDataType_t, ncclRedOp_t, ncclComm_t, cudaStream_t,
        );
    }
    text {
        fn ncclGetErrorString(u32) -> *const c_char;
        fn ncclGetLastError(ncclComm_t) -> *const c_char;
    }
}

const IN_PROGRESS: u32 = ncclResult_t::ncclInProgress as u32;
const POLL_PERIOD: Duration = Duration::from_micros(20);

impl Functions {
    /// Whether the call has finished, or else goes on in the background.
    fn check(&self, call: &'static str, code: u32) -> Result<bool, Error> {
        if let 0 | IN_PROGRESS = code {
            return Ok(code == 0);
        }
        // SAFETY: both return strings that NCCL keeps, and the second ignores its argument.
        unsafe {
            let detail = (self.ncclGetLastError)(ptr::null_mut());
            let has_detail = detail.as_ref().is_some_and(|&first| first != 0);
            Err(failure(
                call,
                code,
                if has_detail { detail } else { (self.ncclGetErrorString)(code) },
            ))
        }
    }
}

/// The start of `ncclConfig_t`, as of NCCL 2.17. Later releases give their defaults to the rest.
#[repr(C)]
struct Config {
    size: usize,
    magic: c_uint,
    version: c_uint,
    blocking: c_int,
    cluster_size_and_block_limits: [c_int; 3],
    network: *const c_char,
}

const NON_BLOCKING: Config = Config {
    size: size_of::<Config>(),
    magic: 0xCAFE_BEEF,
    version: 21_700,
    blocking: 0,
    cluster_size_and_block_limits: [c_int::MIN; 3],
    network: ptr::null(),
};

/// What the ranks of one communicator find each other by.
pub type Id = [u8; size_of::<ncclUniqueId>()];

/// The first `len` `f32`s of a buffer.
#[derive(Debug)]
pub struct Span {
    pub memory: Arc<Allocation>,
    pub len: usize,
}

#[derive(Debug)]
pub struct Communicator {
    functions: &'static Functions,
    cuda: Cuda,
    /// The handle, or why it was aborted.
    handle: Mutex<Result<ncclComm_t, Error>>,
}

// SAFETY: any thread may use a communicator, one at a time.
unsafe impl Send for Communicator {}
// SAFETY: the lock sees to that.
unsafe impl Sync for Communicator {}

impl Communicator {
    pub fn load() -> Result<(), Error> {
        Functions::get().map(drop)
    }

    /// Rank 0 makes it, for all.
    pub fn new_id(cuda: &Cuda) -> Result<Id, Error> {
        let (functions, _current) = (Functions::get()?, cuda.enter()?);
        let mut id = ncclUniqueId { internal: [0; _] };
        // SAFETY: `id` is writable.
        unsafe { call!(functions, ncclGetUniqueId(&mut id)) }?;
        Ok(id.internal.map(|byte| byte.to_ne_bytes()[0]))
    }

    /// Begins connecting to the other ranks. [`Self::settle`] waits for that.
    pub fn start(cuda: &Cuda, id: Id, rank: usize, count: usize) -> Result<Self, Error> {
        let (functions, _current) = (Functions::get()?, cuda.enter()?);
        let id = ncclUniqueId { internal: id.map(|byte| c_char::from_ne_bytes([byte])) };
        let (mut handle, mut config) = (ptr::null_mut(), NON_BLOCKING);
        let (config, rank, count) = ((&raw mut config).cast(), rank as c_int, count as c_int);
        // SAFETY: `handle` is writable, and NCCL copies as much of the configuration as it says it has.
        let started = unsafe {
            call!(functions, ncclCommInitRankConfig(&mut handle, count, id, rank, config))
        };
        // A failure may leave a handle to abort.
        let communicator = Self { functions, cuda: cuda.clone(), handle: Mutex::new(Ok(handle)) };
        started.map(|_| communicator)
    }

    fn lock(&self) -> MutexGuard<'_, Result<ncclComm_t, Error>> {
        self.handle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the last call has finished on the host. A network's failure shows here too.
    pub fn is_ready(&self) -> Result<bool, Error> {
        let (handle, mut state) = (self.lock(), 0_u32);
        // SAFETY: the handle is alive, and `state` is writable and as large as the enum.
        unsafe {
            call!(self.functions, ncclCommGetAsyncError(handle.clone()?, (&raw mut state).cast()))
        }?;
        self.functions.check("an NCCL operation", state)
    }

    /// Waits for [`Self::is_ready`], which does not depend on the device's catching up.
    pub fn settle(&self) -> Result<(), Error> {
        while !self.is_ready()? {
            thread::sleep(POLL_PERIOD);
        }
        Ok(())
    }

    /// Queues replacing each span by its mean over the ranks, all in one launch.
    ///
    /// # Safety
    /// The spans must be allocated on the communicator's device.
    pub unsafe fn queue_means(&self, spans: &[Span], stream: &Stream) -> Result<(), Error> {
        let (lock, _current) = (self.lock(), self.cuda.enter()?);
        let (handle, stream) = (lock.clone()?, stream.as_ptr().cast());
        let (floats, mean) = (ncclDataType_t::ncclFloat32, ncclRedOp_t::ncclAvg);
        // SAFETY: the handle is alive, and the caller vouches for the spans.
        unsafe {
            call!(self.functions, ncclGroupStart())?;
            let added = spans.iter().try_for_each(|&Span { ref memory, len }| {
                let values = memory.address as *mut c_void;
                call!(
                    self.functions,
                    ncclAllReduce(values, values, len, floats, mean, handle, stream)
                )
                .map(drop)
            });
            added.and(call!(self.functions, ncclGroupEnd()))?;
        }
        drop(lock);
        // Until then the kernel may not be on its stream.
        self.settle()
    }

    /// Ends its kernels and frees it. Later calls return `cause`. A context must be current.
    pub fn abort(&self, cause: Error) {
        let mut lock = self.lock();
        if let Ok(handle) = *lock {
            *lock = Err(cause);
            // SAFETY: nothing can use the handle again, and NCCL ignores a null one.
            _ = unsafe { call!(self.functions, ncclCommAbort(handle)) };
        }
    }
}

impl Drop for Communicator {
    /// Destroying it could wait for a rank that has failed.
    fn drop(&mut self) {
        let _current = self.cuda.enter();
        self.abort(Error::Ranks("this rank has left".into()));
    }
}
