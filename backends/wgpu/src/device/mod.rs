//! A device, with its failures turned into errors.

mod adapters;
mod memory;
mod pipelines;

use std::sync::Arc;

use pollster::block_on;
use wgpu::ErrorFilter;
use wgpu::wgc::device::Device as CoreDevice;

pub use adapters::AdapterInfo;
pub use memory::{Buffer, Element, Format, Slice};
pub(crate) use pipelines::Binding;

use crate::Error;
use crate::steps::Cache;

/// A device and its pipelines. Clones share them, and any thread may use them.
#[derive(Clone, Debug)]
pub struct Gpu(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// Only this can be asked whether the device is lost without replacing its owner's callback, and
    /// waited on without a panic if it is.
    core: Arc<CoreDevice>,
    info: AdapterInfo,
    limits: wgpu::Limits,
    cache: Cache,
}

impl Gpu {
    /// Works on your device, and leaves its error handler and its callback for loss as they are.
    /// wgpu's default limits are enough. The feature `SHADER_INT64` makes noise cheaper.
    pub fn on_device(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self, Error> {
        let core =
            device.as_core().ok_or_else(|| Error::device("the device is not a native one"))?;
        Error::check_buffer(device.queue() == *queue, "the queue", "is another device's")?;
        let gpu = Self(Arc::new(Shared {
            device: device.clone(),
            queue: queue.clone(),
            core,
            info: AdapterInfo::of(device.adapter_info()),
            limits: device.limits(),
            cache: Cache::default(),
        }));
        gpu.check_alive().map(|()| gpu)
    }

    /// The adapter.
    pub fn info(&self) -> &AdapterInfo {
        &self.0.info
    }

    /// For your own buffers and passes.
    pub fn device(&self) -> &wgpu::Device {
        &self.0.device
    }

    /// For your own submissions.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.0.queue
    }

    /// Waits for everything that has been submitted.
    pub fn wait(&self) -> Result<(), Error> {
        self.guarded(|| {
            self.0
                .core
                .poll(wgpu::wgt::PollType::wait_indefinitely())
                .map(drop)
                .map_err(Error::device)
        })
    }

    pub(crate) fn limits(&self) -> &wgpu::Limits {
        &self.0.limits
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.0.cache
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Every use of wgpu goes through this, since it panics on an error that no scope catches.
    /// Scopes belong to their thread, so they catch nobody else's.
    pub(crate) fn guarded<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.check_alive()?;
        let internal = self.device().push_error_scope(ErrorFilter::Internal);
        let invalid = self.device().push_error_scope(ErrorFilter::Validation);
        let memory = self.device().push_error_scope(ErrorFilter::OutOfMemory);
        let outcome = work();
        let [memory, invalid, internal] =
            [memory, invalid, internal].map(|scope| block_on(scope.pop()));
        // A cause is reported before its consequences.
        if memory.is_some() {
            return Err(Error::OutOfMemory);
        }
        self.check_alive()?;
        internal.or(invalid).map_or(outcome, |error| Err(Error::device(error)))
    }

    /// Submits what `record` encodes, unless it fails.
    pub(crate) fn submit_encoded<T>(
        &self,
        record: impl FnOnce(&mut wgpu::CommandEncoder) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (commands, value) = self.guarded(|| {
            let mut encoder = self.device().create_command_encoder(&Default::default());
            record(&mut encoder).map(|value| (encoder.finish(), value))
        })?;
        self.guarded(|| Ok(self.queue().submit([commands]))).map(|_| value)
    }

    fn check_alive(&self) -> Result<(), Error> {
        self.0.core.is_valid().ok_or(Error::DeviceLost)
    }
}
