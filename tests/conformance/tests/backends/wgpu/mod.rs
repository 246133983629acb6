//! The WGPU backend on the first adapter, even a software one: under the suite, against the CPU's
//! bits, and in what only it has.

mod adapter;
mod chains;
mod embedding;
mod failures;
mod like_the_cpu;

use std::sync::Arc;

use libtest_mimic::Trial;
use sgtula_conformance::Backend;
use sgtula_wgpu::{Error, Gpu, wgpu};

use crate::interface::{assert_refused, repeating, tests};
use adapter::WgpuBackend;

type Outcome = Result<(), Error>;
type Test = (&'static str, fn(&Gpu) -> Outcome);

pub fn trials() -> Vec<Trial> {
    let gpu = match Gpu::open(0) {
        Err(Error::NoAdapter) => None,
        other => Some(other.unwrap_or_else(|error| panic!("{error}"))),
    };
    let is_software = gpu.as_ref().is_some_and(|gpu| gpu.info().is_software);
    let name = if is_software { "wgpu-software" } else { "wgpu" };
    let backend = |gpu: Gpu| Arc::new(WgpuBackend(gpu)) as Arc<dyn Backend>;

    // That check's tensor has 4 GiB, and most adapters allow a buffer only 2.
    let holds_large =
        gpu.as_ref().is_some_and(|gpu| gpu.device().limits().max_buffer_size > 9 << 30);
    let mut all: Vec<_> = sgtula_conformance::trials(name, gpu.clone().map(backend))
        .into_iter()
        .map(|trial| match trial.name().contains("reaches_past") && !holds_large {
            true => trial.with_ignored_flag(true),
            false => trial,
        })
        .collect();
    for (test, run) in
        [chains::TESTS, embedding::TESTS, failures::TESTS, like_the_cpu::TESTS].concat()
    {
        let (gpu, ignored) = (gpu.clone(), gpu.is_none());
        let run = move || Ok(run(&gpu.ok_or("there is no adapter")?)?);
        all.push(Trial::test(format!("{name}::own::{test}"), run).with_ignored_flag(ignored));
    }
    all
}

/// A device that someone else opened on the same adapter, with no optional feature.
fn foreign_device(like: &Gpu, required_limits: wgpu::Limits) -> (wgpu::Device, wgpu::Queue) {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapters = pollster::block_on(instance.enumerate_adapters(like.info().api.into()));
    let adapter = adapters.iter().find(|adapter| adapter.get_info().name == like.info().name);
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    pollster::block_on(adapter.unwrap().request_device(&descriptor)).unwrap()
}

fn foreign_gpu(like: &Gpu, limits: wgpu::Limits) -> Result<Gpu, Error> {
    let sizes = |limits: &wgpu::Limits| {
        (limits.max_storage_buffer_binding_size, limits.max_compute_workgroups_per_dimension)
    };
    let (device, queue) = foreign_device(like, limits.clone());
    assert_eq!(sizes(&device.limits()), sizes(&limits), "wgpu granted other limits");
    Gpu::on_device(&device, &queue)
}

fn foreign_buffer(device: &wgpu::Device, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "{found} at {index}, not {expected}");
    }
}
