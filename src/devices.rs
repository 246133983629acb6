//! `sgtula devices`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Args;
use serde::Serialize;
use serde_json::json;

use crate::machine;

#[derive(Args)]
pub struct Arguments {
    /// End the output with one line of JSON
    #[arg(long)]
    json: bool,
}

/// A device, or a backend that has none.
#[derive(Default, Serialize)]
struct Device {
    backend: &'static str,
    /// What `--device` takes.
    index: Option<u32>,
    name: Option<String>,
    memory_bytes: Option<u64>,
    /// Whether it only imitates a GPU, on the CPU.
    software: bool,
    /// Why it cannot be used, and what to do about that.
    problem: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let name = Some(machine::describe(&machine::cpu(None)?));
    let cpu = Device { backend: "cpu", name, memory_bytes: machine::memory(), ..Device::default() };
    let mut devices = vec![cpu];
    for (backend, found) in [("cuda", cuda_devices()), ("wgpu", wgpu_devices())] {
        devices.extend(found.unwrap_or_else(|problem| {
            vec![Device { backend, problem: Some(problem.to_string()), ..Device::default() }]
        }));
    }
    print(&devices, arguments.json).context("cannot write the result")
}

#[cfg(feature = "cuda")]
fn cuda_devices() -> Result<Vec<Device>> {
    let describe = |info: sgtula_cuda::DeviceInfo| Device {
        backend: "cuda",
        index: Some(info.ordinal),
        memory_bytes: Some(info.memory as u64),
        problem: info.check().err().map(|problem| problem.to_string()),
        name: Some(info.name),
        software: false,
    };
    Ok(sgtula_cuda::DeviceInfo::all()?.into_iter().map(describe).collect())
}

#[cfg(not(feature = "cuda"))]
fn cuda_devices() -> Result<Vec<Device>> {
    anyhow::bail!(machine::CUDA_IS_NOT_BUILT)
}

#[cfg(feature = "wgpu")]
fn wgpu_devices() -> Result<Vec<Device>> {
    let adapters = sgtula_wgpu::AdapterInfo::all();
    anyhow::ensure!(!adapters.is_empty(), sgtula_wgpu::Error::NoAdapter);
    let describe = |(index, info): (u32, sgtula_wgpu::AdapterInfo)| Device {
        backend: "wgpu",
        index: Some(index),
        name: Some(info.to_string()),
        software: info.is_software,
        ..Device::default()
    };
    Ok((0..).zip(adapters).map(describe).collect())
}

#[cfg(not(feature = "wgpu"))]
fn wgpu_devices() -> Result<Vec<Device>> {
    anyhow::bail!(machine::WGPU_IS_NOT_BUILT)
}

fn print(devices: &[Device], json: bool) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    for Device { backend, index, name, memory_bytes, problem, .. } in devices {
        let label = index.map_or(backend.to_string(), |index| format!("{backend} {index}"));
        let memory = memory_bytes.map(|bytes| format!(", {:.1} GB", bytes as f64 / 1e9));
        match problem {
            Some(problem) => writeln!(stdout, "{label:8}unavailable: {problem}")?,
            None => {
                let [name, memory] = [name, &memory].map(|text| text.as_deref().unwrap_or(""));
                writeln!(stdout, "{label:8}{name}{memory}")?;
            }
        }
    }
    if json { writeln!(stdout, "{}", json!({ "devices": devices })) } else { Ok(()) }
}
