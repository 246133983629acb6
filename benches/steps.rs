//! Criterion benchmarks of the steps and storage formats: on one thread, and with the features `cuda`
//! and `wgpu` on each backend's first device.

use anyhow::Result;
use criterion::{BenchmarkId, Criterion, Throughput};
use sgtula_cpu::{Cpu, Scheme};
use sgtula_workloads::{Case, Device, GRADIENT_SCALE, Step, Storage, Workload, chain};

const CPU_SIZES: [usize; 4] = [16, 4 << 10, 512 << 10, 16 << 20];

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    let cpu = Cpu::single_threaded();
    cases(&mut criterion, "cpu", &cpu, &CPU_SIZES);
    for (name, scheme) in
        [("cpu/chain-c", Scheme::Coordinatewise), ("cpu/chain-u", Scheme::Uniform)]
    {
        group(&mut criterion, name, &CPU_SIZES, |size| chain(&cpu, scheme, size));
    }
    #[cfg(feature = "cuda")]
    {
        let stream = sgtula_cuda::Cuda::open(0)?.stream()?;
        cases(&mut criterion, "cuda", &stream, &[4 << 10, 1 << 20, 128 << 20]);
    }
    #[cfg(feature = "wgpu")]
    {
        let gpu = sgtula_wgpu::Gpu::open(0)?;
        let name = if gpu.info().is_software { "wgpu-software" } else { "wgpu" };
        cases(&mut criterion, name, &gpu, &[4 << 10, 1 << 20, 32 << 20]);
        group(&mut criterion, &format!("{name}/many-chains"), &[256, 4 << 10, 64 << 10], |count| {
            sgtula_workloads::many_chains(&gpu, count, 16)
        });
    }
    criterion.final_summary();
    Ok(())
}

fn cases(criterion: &mut Criterion, backend: &str, device: &impl Device, sizes: &[usize]) {
    let samplers = |case: &Case| case.is_among(&[Step::TulaC, Step::TulaU], &[Storage::F64]);
    for case in Case::usual().chain(Case::all().filter(samplers)).filter(|&case| device.takes(case))
    {
        group(criterion, &format!("{backend}/{case}"), sizes, |size| {
            device.step(case, &[size], GRADIENT_SCALE)
        });
    }
}

fn group<'a>(
    criterion: &mut Criterion,
    name: &str,
    sizes: &[usize],
    make: impl Fn(usize) -> Result<Workload<'a>>,
) {
    let mut group = criterion.benchmark_group(name);
    for &size in sizes {
        // Made on first use, so that a benchmark that is filtered out allocates nothing.
        let mut workload = None;
        group.throughput(Throughput::Elements(size as u64));
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
            let workload =
                workload.get_or_insert_with(|| make(size).expect("room for its buffers"));
            bencher.iter_custom(|repeats| workload.time(repeats).expect("a valid step"));
        });
    }
}
