//! Checks that the WGPU backend's time is linear in size, on the first adapter.

use std::time::Duration;

use anyhow::{Result, ensure};
use sgtula_wgpu::Gpu;
use sgtula_workloads::{Case, Device, GRADIENT_SCALE, Step, Storage, Workload, many_chains};

/// The least and the most that the exponent of the size may be.
const LINEAR: [f64; 2] = [0.85, 1.15];
const ROUNDS: usize = 5;
const DIMENSION: usize = 16;

fn main() -> Result<()> {
    let gpu = Gpu::open(0)?;
    println!("{}", gpu.info());
    // The smallest size must fill the device, and overflow its caches.
    let (parameters, chains) =
        if gpu.info().is_software { (3 << 20, 1 << 9) } else { (8 << 20, 1 << 16) };
    let mut all_linear = true;
    for step in [Step::Theopoula, Step::TulaC, Step::TulaU] {
        let case = Case::new(step, Storage::F32)?;
        let make = |size| gpu.step(case, &[size], GRADIENT_SCALE);
        all_linear &= is_linear(&format!("{case}, ns per parameter"), parameters, make)?;
    }
    let name = format!("chains in dimension {DIMENSION}, ns per chain and step");
    all_linear &= is_linear(&name, chains, |count| many_chains(&gpu, count, DIMENSION))?;
    ensure!(all_linear, "an exponent is outside {LINEAR:?}");
    Ok(())
}

/// Times three sizes that are evenly spaced in their logarithm, in turns, and prints the medians.
fn is_linear<'a>(
    name: &str,
    least: usize,
    make: impl Fn(usize) -> Result<Workload<'a>>,
) -> Result<bool> {
    let sizes = [least, 4 * least, 16 * least];
    let mut workloads = sizes.into_iter().map(make).collect::<Result<Vec<_>>>()?;
    let seconds = sgtula_workloads::race(&mut workloads, ROUNDS, Duration::from_millis(200))?;
    let exponent = (seconds[2] / seconds[0]).log(16.0);
    let each = sizes
        .iter()
        .zip(&seconds)
        .map(|(&size, time)| format!("{:.3} at {size}", time * 1e9 / size as f64));
    println!("{name}: {}; exponent {exponent:.2}", each.collect::<Vec<_>>().join(", "));
    Ok((LINEAR[0]..=LINEAR[1]).contains(&exponent))
}
