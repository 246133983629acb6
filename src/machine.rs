//! What this machine has to run on.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
#[cfg(unix)]
use rustix::process::{Resource, getrlimit};
use sgtula_cpu::Cpu;

/// What a build without the feature says of CUDA.
#[cfg(not(feature = "cuda"))]
pub const CUDA_IS_NOT_BUILT: &str = "this build has no CUDA. To get it, install NVIDIA's driver and \
     the CUDA toolkit, and build sgtula again with `--features cuda`";

/// What a build without the feature says of WGPU.
#[cfg(not(feature = "wgpu"))]
pub const WGPU_IS_NOT_BUILT: &str =
    "this build has no WGPU. To get it, build sgtula again with `--features wgpu`";

/// The adapter with this number, or else the best one that is not software.
#[cfg(feature = "wgpu")]
pub fn wgpu(index: Option<u32>) -> Result<sgtula_wgpu::Gpu> {
    use sgtula_wgpu::{Error, Gpu};
    match index.map_or_else(Gpu::open_hardware, Gpu::open) {
        Err(error @ Error::OnlySoftware { .. }) => {
            anyhow::bail!("{error}; add --device 0 to use it all the same")
        }
        outcome => Ok(outcome?),
    }
}

/// By default, one thread per core.
pub fn cpu(threads: Option<usize>) -> Result<Cpu> {
    let threads = threads.unwrap_or_else(Cpu::cores);
    Cpu::with_threads(threads).with_context(|| format!("cannot start {threads} threads"))
}

pub fn describe(cpu: &Cpu) -> String {
    let plural = if cpu.threads() == 1 { "" } else { "s" };
    format!("{} thread{plural} ({})", cpu.threads(), cpu.instruction_set().name())
}

/// The host's cores, whichever of them this process may use.
pub fn all_cores() -> usize {
    let Ok(mut system) = sysinfo::System::new() else { return Cpu::cores() };
    system.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing());
    system.cpus().len().max(Cpu::cores())
}

/// The bytes that this process may use, if the system says.
pub fn memory() -> Option<u64> {
    static MEMORY: OnceLock<Option<u64>> = OnceLock::new();
    *MEMORY.get_or_init(ask_for_memory)
}

fn ask_for_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    // What `ulimit -v` and some batch systems set.
    #[cfg(unix)]
    let total = total.min(getrlimit(Resource::As).current.unwrap_or(total));
    Some(total)
}

/// Systems that overcommit would grant the memory, and kill the run once it is touched.
pub fn check_memory(needed: f64, total: Option<u64>, remedy: &str) -> Result<()> {
    let [needed, total] = [needed, total.unwrap_or(u64::MAX) as f64].map(|bytes| bytes / 1e9);
    ensure!(
        needed <= total,
        "this run needs {needed:.1} GB of memory, and may have at most {total:.1} GB; {remedy}"
    );
    Ok(())
}

pub fn check_gpu_memory(needed: f64, free: u64, remedy: &str) -> Result<()> {
    let [shown, shown_free] = [needed as u64, free].map(indicatif::DecimalBytes);
    ensure!(
        needed <= free as f64,
        "this run needs {shown} of GPU memory, and {shown_free} is free; {remedy}"
    );
    Ok(())
}
