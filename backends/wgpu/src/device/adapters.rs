//! Finding an adapter, and opening a device on it.

use std::fmt;

use pollster::block_on;
use wgpu::DeviceType;

use crate::{Error, Gpu};

/// A GPU under one API, or a program that imitates one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AdapterInfo {
    /// What the driver calls it.
    pub name: String,
    /// Vulkan, Metal or DX12.
    pub api: wgpu::Backend,
    /// Whether it runs on the CPU, as lavapipe and WARP do.
    pub is_software: bool,
}

impl AdapterInfo {
    /// Every adapter, numbered as [`Gpu::open`] takes them: discrete GPUs first, and software last.
    pub fn all() -> Vec<Self> {
        adapters().iter().map(|adapter| Self::of(adapter.get_info())).collect()
    }

    pub(super) fn of(info: wgpu::AdapterInfo) -> Self {
        Self {
            is_software: info.device_type == DeviceType::Cpu,
            api: info.backend,
            name: info.name,
        }
    }
}

impl fmt::Display for AdapterInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_software { ", software-rendered" } else { "" };
        write!(formatter, "{} on {:?}{kind}", self.name, self.api)
    }
}

fn adapters() -> Vec<wgpu::Adapter> {
    // Otherwise a debug build would load the validation layers, which are slow.
    let flags = wgpu::InstanceFlags::empty();
    let descriptor = wgpu::InstanceDescriptor {
        flags,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    let instance = wgpu::Instance::new(descriptor.with_env());
    let mut adapters = block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    adapters
}

impl Gpu {
    /// Opens the best GPU. It never takes a software adapter, since the CPU backend is faster.
    pub fn open_hardware() -> Result<Self, Error> {
        let best = adapters().into_iter().next().ok_or(Error::NoAdapter)?;
        match AdapterInfo::of(best.get_info()) {
            info if info.is_software => Err(Error::OnlySoftware { name: info.to_string() }),
            _ => Self::on_adapter(&best),
        }
    }

    /// Opens this one of [`AdapterInfo::all`], even if it is software.
    pub fn open(index: u32) -> Result<Self, Error> {
        let adapters = adapters();
        match adapters.get(index as usize) {
            Some(adapter) => Self::on_adapter(adapter),
            None if adapters.is_empty() => Err(Error::NoAdapter),
            None => Err(Error::NoSuchAdapter { index, count: adapters.len() as u32 }),
        }
    }

    fn on_adapter(adapter: &wgpu::Adapter) -> Result<Self, Error> {
        let request = adapter.request_device(&wgpu::DeviceDescriptor {
            label: Some("sgtula"),
            required_features: adapter.features() & wgpu::Features::SHADER_INT64,
            required_limits: adapter.limits(),
            ..Default::default()
        });
        let (device, queue) = block_on(request).map_err(Error::device)?;
        Self::on_device(&device, &queue)
    }
}
