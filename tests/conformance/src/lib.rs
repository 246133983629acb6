//! The checks that every backend must pass. A backend implements [`Backend`], and its test
//! binary runs [`trials`].

mod checks;
mod host;
mod inputs;
pub mod normality;
mod reference;

use std::env;
use std::sync::Arc;

use libtest_mimic::Trial;
use sgtula_core::{AdamW, Error, Fold, Langevin, Scheme, StepKey, TheoPouLa};

pub use host::{Buffer, Data, Format, Formats, HostTensor};

/// A step with its settings.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Algorithm 1.
    TheoPouLa(TheoPouLa),
    /// Algorithm 1 with the gradient already in the momentum. Tensors' gradients are not read.
    Folded(TheoPouLa, Fold),
    /// AdamW.
    AdamW(AdamW),
    /// A Langevin step.
    Langevin(Langevin, Scheme),
    /// SG-TULAu as sharded callers take it: each tensor's norm, their sum, then each tensor's step.
    ShardedUniform(Langevin),
}

impl Step {
    /// A folded momentum has full precision, and AdamW's state is wider than 8 bits.
    fn takes(&self, formats: Formats) -> bool {
        match self {
            Self::Folded(..) => formats.momentum == formats.compute(),
            Self::AdamW(_) => formats.momentum != Format::Blockwise,
            _ => true,
        }
    }
}

/// What is being checked.
pub trait Backend: Send + Sync {
    /// Whether it takes tensors in these formats. Checks of others are reported as ignored.
    fn supports(&self, formats: Formats) -> bool;

    /// Takes one step on the list, in place, and returns the count of skipped coordinates.
    fn run(&self, step: &Step, key: StepKey, tensors: &mut [HostTensor]) -> Result<usize, Error>;
}

/// Every check, named `name::check::formats`. Pass `None` if this machine cannot run the backend:
/// its checks are then reported as ignored. So is the one that needs 5 GB of memory, unless
/// `SGTULA_LARGE_TESTS` is set.
pub fn trials(name: &str, backend: Option<Arc<dyn Backend>>) -> Vec<Trial> {
    let large_allowed = env::var_os("SGTULA_LARGE_TESTS").is_some();
    let mut trials = Vec::new();
    for check in checks::all() {
        for &formats in check.formats {
            let runnable = backend
                .clone()
                .filter(|backend| backend.supports(formats) && (large_allowed || !check.large));
            let ignored = runnable.is_none();
            let trial = Trial::test(format!("{name}::{}::{formats}", check.name), move || {
                (check.run)(&*runnable.ok_or("this check cannot run here")?, formats);
                Ok(())
            });
            trials.push(trial.with_ignored_flag(ignored));
        }
    }
    trials
}

/// Runs the manual's example as a test.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/cpu.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/sampler.md")]
struct SamplerManual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/microcontrollers.md")]
struct MicrocontrollerManual;

#[cfg(all(doctest, feature = "cuda"))]
#[doc = include_str!("../../../docs/cuda.md")]
struct CudaManual;

#[cfg(all(doctest, feature = "wgpu"))]
#[doc = include_str!("../../../docs/wgpu.md")]
struct WgpuManual;
