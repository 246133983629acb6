//! `sgtula bench`.

mod arguments;
mod plot;

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;
use sgtula_store::{destination, replace};
use sgtula_workloads::{Case, Device, GRADIENT_SCALE, race};

pub use arguments::Arguments;
use arguments::{Backend, size_label};

use crate::machine;

/// A step and its copy take turns this many times.
const ROUNDS: u32 = 5;
/// About what the allocator and the list take for each tensor, besides its values.
const BYTES_PER_TENSOR: f64 = 2048.0;

/// What is being measured.
struct Subject {
    backend: &'static str,
    name: String,
    device: Box<dyn Device>,
    memory: Option<u64>,
    default_sizes: [usize; 4],
}

#[derive(Serialize)]
struct Row {
    step: String,
    format: String,
    parameters: usize,
    tensors: u32,
    bytes_per_parameter: f64,
    ns_per_parameter: f64,
    gb_per_second: f64,
    copy_gb_per_second: f64,
    share_of_copy: f64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (mut cases, subject) = (arguments.cases()?, open(arguments)?);
    if let Some(case) = cases.iter().find(|&&case| !subject.device.takes(case)) {
        let [_, format] = case.names();
        ensure!(
            arguments.format.is_empty(),
            "--backend {} has no format {format}",
            subject.backend
        );
        cases.retain(|&case| subject.device.takes(case));
    }
    let sizes = sizes(arguments, &cases, &subject)?;
    let title = format!("{}: {}", subject.backend, subject.name);
    let mut stdout = io::stdout().lock();
    let mut print = |line: &str| writeln!(stdout, "{line}").context("cannot write the result");
    print(&title)?;
    print("step       format  parameters  bytes  ns/parameter      GB/s  copy GB/s  share")?;
    let mut rows = Vec::new();
    for &case in &cases {
        for &size in &sizes {
            let row = measure(&*subject.device, case, size, arguments)?;
            print(&format!(
                "{:11}{:6}{:>12}{:>7.0}{:>14.5}{:>10.1}{:>11.1}{:>6.0}%",
                row.step,
                row.format,
                size_label(size),
                row.bytes_per_parameter,
                row.ns_per_parameter,
                row.gb_per_second,
                row.copy_gb_per_second,
                100.0 * row.share_of_copy,
            ))?;
            rows.push(row);
        }
    }
    if arguments.json {
        let Subject { backend, name, .. } = &subject;
        print(&json!({ "backend": backend, "device": name, "rows": rows }).to_string())?;
    }
    let Some(path) = &arguments.plot else { return Ok(()) };
    let svg = plot::draw(&title, &rows, sizes.len())?;
    let written = destination(path).and_then(|file| replace(&file, svg.as_bytes()));
    written.with_context(|| format!("cannot write {path:?}"))
}

fn open(arguments: &Arguments) -> Result<Subject> {
    match arguments.backend {
        Backend::Cpu => {
            ensure!(
                arguments.device.is_none(),
                "--device picks a GPU, so it needs --backend cuda or wgpu"
            );
            let cpu = machine::cpu(arguments.threads)?;
            Ok(Subject {
                backend: "cpu",
                name: machine::describe(&cpu),
                device: Box::new(cpu),
                memory: machine::memory(),
                default_sizes: [4 << 10, 128 << 10, 2 << 20, 32 << 20],
            })
        }
        _ if arguments.threads.is_some() => anyhow::bail!("--threads is for --backend cpu"),
        Backend::Cuda => open_cuda(arguments.device.unwrap_or(0)),
        Backend::Wgpu => open_wgpu(arguments.device),
    }
}

#[cfg(feature = "wgpu")]
fn open_wgpu(index: Option<u32>) -> Result<Subject> {
    let gpu = machine::wgpu(index)?;
    let is_software = gpu.info().is_software;
    Ok(Subject {
        backend: "wgpu",
        name: gpu.info().to_string(),
        device: Box::new(gpu),
        // wgpu does not say how much a GPU has. The data pass through the host's memory in any case.
        memory: machine::memory(),
        default_sizes: match is_software {
            true => [16 << 10, 128 << 10, 1 << 20, 8 << 20],
            false => [64 << 10, 1 << 20, 8 << 20, 64 << 20],
        },
    })
}

#[cfg(not(feature = "wgpu"))]
fn open_wgpu(_: Option<u32>) -> Result<Subject> {
    anyhow::bail!(machine::WGPU_IS_NOT_BUILT)
}

#[cfg(feature = "cuda")]
fn open_cuda(ordinal: u32) -> Result<Subject> {
    let cuda = sgtula_cuda::Cuda::open(ordinal)?;
    Ok(Subject {
        backend: "cuda",
        name: cuda.info().name.clone(),
        device: Box::new(cuda.stream()?),
        memory: Some(cuda.info().memory as u64),
        default_sizes: [64 << 10, 1 << 20, 16 << 20, 256 << 20],
    })
}

#[cfg(not(feature = "cuda"))]
fn open_cuda(_: u32) -> Result<Subject> {
    anyhow::bail!(machine::CUDA_IS_NOT_BUILT)
}

/// Those asked for, if they fit; or the default ones, shrunk to leave half of the memory free.
fn sizes(arguments: &Arguments, cases: &[Case], subject: &Subject) -> Result<Vec<usize>> {
    let tensors = arguments.tensors as usize;
    // The copy has as much memory as the step.
    let widest = 2.0 * cases.iter().map(|case| case.bytes_stored()).fold(0.0, f64::max);
    let mut sizes = arguments.size.clone();
    if sizes.is_empty() {
        let room = subject.memory.unwrap_or(u64::MAX) / 2 / widest as u64;
        let largest = 1 << room.clamp(1, 1 << 30).ilog2();
        sizes = subject.default_sizes.map(|size| size.min(largest).max(tensors)).into();
    }
    sizes.sort_unstable();
    sizes.dedup();
    ensure!(sizes[0] >= tensors, "--size {} is too few for --tensors {tensors}", sizes[0]);
    let needed = sizes[sizes.len() - 1] as f64 * widest + tensors as f64 * BYTES_PER_TENSOR;
    machine::check_memory(needed, subject.memory, "lower --size").map(|()| sizes)
}

fn measure(device: &dyn Device, case: Case, size: usize, arguments: &Arguments) -> Result<Row> {
    let count = arguments.tensors as usize;
    let lengths: Vec<_> = (0..count).map(|index| (size + index) / count).collect();
    // The copy's two buffers are as large together as the step's, so they meet the same caches.
    let copied = (size as f64 * case.bytes_stored() / 2.0).ceil();
    let mut both = [device.step(case, &lengths, GRADIENT_SCALE)?, device.copy(copied as usize)?];
    let turn = arguments.seconds / (2 * ROUNDS);
    let medians = race(&mut both, ROUNDS as usize, turn)?;
    let (step_seconds, copy_seconds) = (medians[0], medians[1]);
    let ns_per_parameter = step_seconds * 1e9 / size as f64;
    let gb_per_second = case.bytes_moved() / ns_per_parameter;
    let copy_gb_per_second = 2.0 * copied / (copy_seconds * 1e9);
    let [step, format] = case.names();
    Ok(Row {
        step,
        format,
        parameters: size,
        tensors: arguments.tensors,
        bytes_per_parameter: case.bytes_moved(),
        ns_per_parameter,
        gb_per_second,
        copy_gb_per_second,
        share_of_copy: gb_per_second / copy_gb_per_second,
    })
}
