//! Runs the suite on the core's own loops, on the CPU backend with each instruction set, and with
//! the features `cuda` and `wgpu` on those backends.

mod core_loops;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod interface;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};
use sgtula_conformance::{Backend, normality, trials};
use sgtula_core::{Noise, RngNoise};
use sgtula_cpu::{Cpu, InstructionSet};

fn main() -> ExitCode {
    let mut all = trials("core", Some(Arc::new(core_loops::CoreLoops)));
    all.push(Trial::test("core::sequential_noise_is_normal_and_independent", || {
        sequential_noise_is_normal_and_independent();
        Ok(())
    }));
    for name in InstructionSet::NAMES {
        let backend = InstructionSet::named(name).map(|set| {
            Arc::new(cpu::CpuBackend(Cpu::with_threads(3).unwrap().using(set))) as Arc<dyn Backend>
        });
        all.extend(trials(name, backend));
    }
    #[cfg(feature = "cuda")]
    all.extend(cuda::trials());
    #[cfg(not(feature = "cuda"))]
    all.extend(trials("cuda", None));
    #[cfg(feature = "wgpu")]
    all.extend(wgpu::trials());
    #[cfg(not(feature = "wgpu"))]
    all.extend(trials("wgpu", None));
    libtest_mimic::run(&Arguments::from_args(), all).exit_code()
}

fn sequential_noise_is_normal_and_independent() {
    let batch =
        |noise: &mut RngNoise| (0..1 << 18).map(|_| f64::from(noise.normal())).collect::<Vec<_>>();
    let mut noise = RngNoise::seeded(0, 0);
    let first = batch(&mut noise);
    normality::check_serially_independent(&first);
    normality::check_independent("seeds", &first, &batch(&mut RngNoise::seeded(1, 0)));
    normality::check_independent("streams", &first, &batch(&mut RngNoise::seeded(0, 1)));
    normality::check_distribution(|| batch(&mut noise));
}
