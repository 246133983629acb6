//! Workloads on any GPU, timed by the host's clock from the first recording to the end of the wait.

use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::Result;
use sgtula_wgpu::{
    AdamW, ChainSettings, Chains, Error, Fold, Gpu, Recorder, Scheme, Slice, StepKey, Target,
    Tensor, TensorList, TheoPouLa, bf16,
};

use crate::case::Element;
use crate::{Case, Device, Step, Storage, Workload, langevin_settings, normals, repeated};

/// Enough to hide a submission's cost, and few enough that the GPU works while the host records.
const REPEATS_PER_SUBMISSION: u64 = 64;
/// About what a tuned run of chains has.
const STEPS_PER_DRAW: u64 = 64;

impl Device for Gpu {
    fn takes(&self, case: Case) -> bool {
        matches!(case.storage, Storage::F32 | Storage::Bf16)
    }

    fn step(&self, case: Case, sizes: &[usize], gradient_scale: f32) -> Result<Workload<'_>> {
        anyhow::ensure!(self.takes(case), "this backend has only the formats f32 and bf16");
        let (weights, gradients) = (normals(1.0, 0), normals(gradient_scale, 1));
        let w = |len| uploaded(self, case.weights(), &weights, len);
        let g = |len| uploaded(self, case.weights(), &gradients, len);
        let m = |len| uploaded(self, case.state(), &gradients, len);
        let v = |len| uploaded(self, case.state(), &[0.0], len);
        let (optimiser, langevin) = (TheoPouLa::default(), langevin_settings());
        Ok(match case.step {
            Step::Theopoula => {
                let list = bind(self, sizes, |len| Tensor::theopoula(w(len)?, g(len)?, m(len)?))?;
                workload(self, move |steps, key| steps.theopoula(&optimiser, key, &list))
            }
            Step::Folded => {
                let list = bind(self, sizes, |len| Tensor::folded(w(len)?, m(len)?))?;
                workload(self, move |steps, key| {
                    steps.theopoula_folded(&optimiser, key, Fold::BackwardDecays, &list)
                })
            }
            Step::Adamw => {
                let list =
                    bind(self, sizes, |len| Tensor::adamw(w(len)?, g(len)?, m(len)?, v(len)?))?;
                workload(self, move |steps, key| steps.adamw(&AdamW::default(), key, &list))
            }
            Step::TulaC | Step::TulaU | Step::Ula => {
                let list = bind(self, sizes, |len| Tensor::langevin(w(len)?, g(len)?))?;
                workload(self, move |steps, key| {
                    steps.langevin(&langevin, case.scheme(), key, &list)
                })
            }
        })
    }

    fn copy(&self, bytes: usize) -> Result<Workload<'_>> {
        // It may be more than one buffer can hold.
        let parts = (bytes as u64).div_ceil(self.device().limits().max_buffer_size / 2) as usize;
        let len = bytes.div_ceil(parts * size_of::<f32>());
        let values = repeated(&normals(1.0, 0), len, |value| value);
        let pairs = (0..parts).map(|_| Ok((self.upload(&values)?, self.zeros::<f32>(len)?)));
        let pairs = pairs.collect::<Result<Vec<_>, Error>>()?;
        Ok(workload(self, move |steps, _| {
            for (from, to) in &pairs {
                steps.encoder().copy_buffer_to_buffer(from.raw(), 0, to.raw(), 0, None);
            }
            Ok(())
        }))
    }
}

/// SG-TULAc steps of this many chains on the double well, with their moments.
pub fn many_chains(gpu: &Gpu, count: usize, dimension: usize) -> Result<Workload<'static>> {
    let starts = &repeated(&normals(0.5, 0), count * dimension, |value| value);
    let settings = ChainSettings {
        scheme: Scheme::Coordinatewise,
        inverse_temperature: 1.0,
        reach: 1.0,
        seed: 0,
        starts,
    };
    let mut chains = gpu.chains(&Target::double_well(dimension, 1.0)?, &settings)?;
    Ok(Workload(Box::new(move |repeats| {
        let draws = repeats.div_ceil(STEPS_PER_DRAW).min(Chains::MAX_DRAWS.into());
        let (thin, start) = (repeats.div_ceil(draws), Instant::now());
        let step_size = langevin_settings().step_size;
        chains.advance(step_size, draws as u32, thin.try_into()?, |_| ControlFlow::Continue(()))?;
        Ok(start.elapsed().mul_f64(repeats as f64 / (draws * thin) as f64))
    })))
}

fn uploaded(gpu: &Gpu, element: Element, tile: &[f32], len: usize) -> Result<Slice, Error> {
    // Allocated first, so that a size that the device refuses never reaches the host's memory.
    Ok(if element == Element::Bf16 {
        let buffer = gpu.zeros(len)?;
        gpu.write(&buffer, &repeated(tile, len, bf16::from_f32))?;
        (&buffer).into()
    } else {
        let buffer = gpu.zeros(len)?;
        gpu.write(&buffer, &repeated(tile, len, |value| value))?;
        (&buffer).into()
    })
}

fn bind<const G: usize, const S: usize>(
    gpu: &Gpu,
    sizes: &[usize],
    tensor: impl Fn(usize) -> Result<Tensor<G, S>, Error>,
) -> Result<TensorList<G, S>, Error> {
    gpu.list(&sizes.iter().copied().map(tensor).collect::<Result<Vec<_>, _>>()?)
}

fn workload<'a>(
    gpu: &'a Gpu,
    once: impl Fn(&mut Recorder<'_>, StepKey) -> Result<(), Error> + 'a,
) -> Workload<'a> {
    let mut keys = (0..).map(StepKey::at);
    Workload(Box::new(move |repeats| {
        let start = Instant::now();
        for done in (0..repeats).step_by(REPEATS_PER_SUBMISSION as usize) {
            let mut keys =
                keys.by_ref().take((repeats - done).min(REPEATS_PER_SUBMISSION) as usize);
            gpu.submit(|steps| keys.try_for_each(|key| once(steps, key)))?;
        }
        gpu.wait()?;
        Ok(start.elapsed())
    }))
}
