//! A device's primary context, with the kernels loaded into it.

use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use cust::sys::{CUcontext, CUdevice, CUstreamCaptureMode};

use super::kernels::Kernels;
use super::{DeviceInfo, call};
use crate::Error;

/// One GPU. Clones share it, and any thread may use it.
///
/// It works in the device's primary context, as the CUDA runtime, cuBLAS and PyTorch do, so their
/// pointers and streams are valid here. No call changes the thread's current context.
#[derive(Clone, Debug)]
pub struct Cuda(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    info: DeviceInfo,
    kernels: Kernels,
    context: Primary,
}

#[derive(Debug)]
struct Primary {
    handle: CUcontext,
    device: CUdevice,
}

// SAFETY: the driver's handles may be used from any thread, and by several at once.
unsafe impl Send for Shared {}
// SAFETY: as for `Send`.
unsafe impl Sync for Shared {}

impl Cuda {
    /// Opens device number `ordinal` and loads every kernel, so that no step can fail for want of
    /// one. The driver compiles them the first time, which takes a few seconds.
    pub fn open(ordinal: u32) -> Result<Self, Error> {
        let (info, device) = DeviceInfo::find(ordinal)?;
        info.check()?;
        let (mut handle, device) = (ptr::null_mut(), device.as_raw());
        // SAFETY: `handle` is writable.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut handle, device)) }?;
        let context = Primary { handle, device };
        let kernels = Kernels::load(&context.enter()?)?;
        Ok(Self(Arc::new(Shared { info, kernels, context })))
    }

    /// Which GPU this is.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    pub(crate) fn kernels(&self) -> &Kernels {
        &self.0.kernels
    }

    pub(crate) fn enter(&self) -> Result<Current<'_>, Error> {
        self.0.context.enter()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Ok(current) = self.context.enter() {
            current.despite_captures(|| self.kernels.unload(&current));
        }
    }
}

impl Primary {
    fn enter(&self) -> Result<Current<'_>, Error> {
        // SAFETY: the context is retained for as long as the guard lives.
        unsafe { call!(cuCtxPushCurrent_v2(self.handle)) }.map(|()| Current(PhantomData))
    }
}

impl Drop for Primary {
    fn drop(&mut self) {
        // SAFETY: this gives up our own reference, once.
        _ = unsafe { call!(cuDevicePrimaryCtxRelease(self.device)) };
    }
}

/// While this lives, the context is current on this thread. The caller's own comes back after it.
pub(crate) struct Current<'a>(PhantomData<&'a Primary>);

impl Current<'_> {
    /// Frees something while any thread may be capturing. By default the driver would refuse, and
    /// spoil that capture; and a garbage collector drops things at any moment.
    pub fn despite_captures(&self, free: impl FnOnce()) {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: `mode` is writable. The second exchange puts back the thread's own mode.
        let mut exchange = || _ = unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut mode)) };
        exchange();
        free();
        exchange();
    }
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        // SAFETY: the guard cannot leave its thread, so this undoes its own push.
        _ = unsafe { call!(cuCtxPopCurrent_v2(&mut ptr::null_mut())) };
    }
}
