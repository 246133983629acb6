//! Our side of the peer benchmarks.
//!
//! It reads one duration in seconds per line, runs the workload for about that long, and prints the
//! seconds per step. Staying alive between rounds lets a script alternate it with the peer.

mod bare;
mod library;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use sgtula_cpu::{Cpu, InstructionSet, Scheme};
use sgtula_workloads::{Case, Device, GRADIENT_SCALE, Workload, chain};

#[derive(Parser)]
struct Arguments {
    /// A case such as theopoula-bf16; or on the CPU chain-c, chain-u or a bare loop; or with
    /// --wgpu many-chains, whose sizes are their number and dimension; or a call in library.rs
    workload: String,
    #[arg(required = true)]
    sizes: Vec<usize>,
    /// What a library call reads
    #[arg(long)]
    file: Vec<PathBuf>,
    #[arg(long, default_value_t = 1)]
    threads: usize,
    #[arg(long)]
    instruction_set: Option<String>,
    #[arg(long, default_value_t = GRADIENT_SCALE)]
    gradient_scale: f32,
    /// Run on the first NVIDIA GPU
    #[cfg(feature = "cuda")]
    #[arg(long)]
    cuda: bool,
    /// Run on this WGPU adapter
    #[cfg(feature = "wgpu")]
    #[arg(long, value_name = "N")]
    wgpu: Option<u32>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let Arguments { workload: name, sizes, gradient_scale, .. } = &arguments;
    if let Some((workload, units)) = library::named(name, sizes, &arguments.file)? {
        return serve_units(workload, units);
    }
    let case = Case::all().find(|case| case.to_string() == *name).context("no such workload");
    #[cfg(feature = "cuda")]
    if arguments.cuda {
        let stream = sgtula_cuda::Cuda::open(0)?.stream()?;
        return serve(Device::step(&stream, case?, sizes, *gradient_scale)?);
    }
    #[cfg(feature = "wgpu")]
    if let Some(index) = arguments.wgpu {
        let gpu = sgtula_wgpu::Gpu::open(index)?;
        return serve(match (name.as_str(), &sizes[..]) {
            ("many-chains", &[count, dimension]) => {
                sgtula_workloads::many_chains(&gpu, count, dimension)?
            }
            _ => gpu.step(case?, sizes, *gradient_scale)?,
        });
    }
    let mut cpu = Cpu::with_threads(arguments.threads)?;
    if let Some(name) = &arguments.instruction_set {
        cpu = cpu.using(InstructionSet::named(name).context("this CPU lacks that set")?);
    }
    serve(match (name.as_str(), bare::named(name, cpu.threads(), sizes.iter().sum())) {
        (_, Some(bare)) => bare,
        ("chain-c", _) => chain(&cpu, Scheme::Coordinatewise, sizes[0])?,
        ("chain-u", _) => chain(&cpu, Scheme::Uniform, sizes[0])?,
        _ => cpu.step(case?, sizes, *gradient_scale)?,
    })
}

fn serve(workload: Workload<'_>) -> Result<()> {
    serve_units(workload, 1)
}

/// For a workload that does this many units of work each time.
fn serve_units(mut workload: Workload<'_>, units: u64) -> Result<()> {
    for line in io::stdin().lines() {
        let seconds = workload.seconds_each(Duration::from_secs_f64(line?.parse()?))?;
        println!("{}", seconds / units as f64);
    }
    Ok(())
}
