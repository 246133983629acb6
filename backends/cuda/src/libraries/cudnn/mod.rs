//! Fused operations through cuDNN's graph API.

mod attention;
mod descriptor;
mod graph;
mod plan;
mod squared_relu;
#[cfg(test)]
mod tests;

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use cudarc::cudnn::sys::{
    self, cudaStream_t, cudnnBackendAttributeName_t as Name, cudnnBackendAttributeType_t,
    cudnnBackendDescriptor_t, cudnnBackendDescriptorType_t as Kind, cudnnHandle_t,
};

pub(crate) use self::attention::{AttentionSizes, FusedAttention};
pub(crate) use self::squared_relu::{FusedSquaredRelu, SquaredReluSizes};
use super::{call, failure, library};
use crate::{Cuda, Error, Stream};

library! {
    Functions("cuDNN", ["libcudnn.so.9"]) from sys;
    checked {
        fn cudnnCreate(*mut cudnnHandle_t);
        fn cudnnDestroy(cudnnHandle_t);
        fn cudnnSetStream(cudnnHandle_t, cudaStream_t);
        fn cudnnBackendCreateDescriptor(Kind, *mut cudnnBackendDescriptor_t);
        fn cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t);
        fn cudnnBackendSetAttribute(
            cudnnBackendDescriptor_t, Name, cudnnBackendAttributeType_t, i64, *const c_void,
        );
        fn cudnnBackendGetAttribute(
            cudnnBackendDescriptor_t, Name, cudnnBackendAttributeType_t, i64, *mut i64, *mut c_void,
        );
        fn cudnnBackendFinalize(cudnnBackendDescriptor_t);
        fn cudnnBackendExecute(cudnnHandle_t, cudnnBackendDescriptor_t, cudnnBackendDescriptor_t);
    }
    text {
        fn cudnnGetVersion() -> usize;
        fn cudnnGetErrorString(u32) -> *const c_char;
        fn cudnnGetLastErrorString(*mut c_char, usize);
    }
}

impl Functions {
    fn check(&self, call: &'static str, code: u32) -> Result<(), Error> {
        (code == 0).ok_or_else(|| self.explain(call, code))
    }

    /// The status's name, and then the reason that cuDNN last noted on this thread.
    fn explain(&self, call: &'static str, code: u32) -> Error {
        let mut reasons = [0_u8; 1024];
        // SAFETY: it is told the buffer's size, and the status's name is a static string.
        let mut error = unsafe {
            (self.cudnnGetLastErrorString)(reasons.as_mut_ptr().cast(), reasons.len());
            failure(call, code, (self.cudnnGetErrorString)(code))
        };
        if let Error::Library { text, .. } = &mut error
            && let Ok(reasons) = CStr::from_bytes_until_nul(&reasons)
            && let Ok(reasons) = reasons.to_str()
        {
            // A trace has the root cause first, and then its callers.
            let cause = reasons.split_once("Reason: ").map_or(reasons, |(_, rest)| rest);
            text.extend(cause.lines().take(1).flat_map(|line| [": ", line]));
        }
        error
    }
}

/// Earlier releases mask scores in another way.
const OLDEST: [usize; 3] = [9, 10, 2];

/// A cuDNN handle that queues on one stream, which must outlive it.
#[derive(Debug)]
pub struct Cudnn {
    functions: &'static Functions,
    handle: cudnnHandle_t,
    cuda: Cuda,
}

// SAFETY: a handle may move between threads.
unsafe impl Send for Cudnn {}

impl Cudnn {
    pub fn new(stream: &Stream) -> Result<Self, Error> {
        let (functions, cuda, mut handle) = (Functions::get()?, stream.cuda(), ptr::null_mut());
        let _current = cuda.enter()?;
        // SAFETY: `handle` is writable.
        unsafe { call!(functions, cudnnCreate(&mut handle)) }?;
        let cudnn = Self { functions, handle, cuda: cuda.clone() };
        if let found @ [major, minor, patch] = cudnn.version()
            && found < OLDEST
        {
            let cause = format!("it is {major}.{minor}.{patch}, but 9.10.2 or later is needed");
            return Err(Error::MissingLibrary { library: "cuDNN", cause });
        }
        // SAFETY: the stream is in the handle's context.
        unsafe { call!(functions, cudnnSetStream(handle, stream.as_ptr().cast())) }?;
        Ok(cudnn)
    }

    /// The major, minor and patch numbers.
    pub fn version(&self) -> [usize; 3] {
        // SAFETY: it only returns a number.
        let number = unsafe { (self.functions.cudnnGetVersion)() };
        [number / 10_000, number / 100 % 100, number % 100]
    }
}

impl Drop for Cudnn {
    fn drop(&mut self) {
        if let Ok(_current) = self.cuda.enter() {
            // SAFETY: we own the handle, and cuDNN waits for the device first.
            _ = unsafe { call!(self.functions, cudnnDestroy(self.handle)) };
        }
    }
}
