//! The WGPU backend under the suite. All of a list's buffers lie in one allocation, each at its own
//! offset, so a stray write lands in a neighbour or its padding.

use half::bf16;
use sgtula_conformance::{Backend, Buffer, Data, Format as Stored, Formats, HostTensor, Step};
use sgtula_wgpu::{Error, Format, Gpu, Slice, StepKey, Tensor};

/// Each buffer's padding starts on a multiple of this many halves of a word, which is a quad of `f32`.
const ALIGNMENT: usize = 8;

pub struct WgpuBackend(pub Gpu);

impl Backend for WgpuBackend {
    fn supports(&self, formats: Formats) -> bool {
        let Formats { weights, copy, gradients, momentum } = formats;
        let is_taken = |format| matches!(format, Stored::F32 | Stored::Bf16);
        copy.is_none() && [weights, gradients, momentum].into_iter().all(is_taken)
    }

    fn run(
        &self,
        step: &Step,
        key: StepKey,
        tensors: &mut [HostTensor],
    ) -> Result<usize, sgtula_core::Error> {
        match mirrored(&self.0, tensors, |slices| run(&self.0, step, key, slices)) {
            Ok(skipped) => Ok(skipped as usize),
            Err(Error::Invalid(error)) => Err(error),
            Err(error) => panic!("{error}"),
        }
    }
}

/// Runs `work` on copies of the tensors. They come back after a refusal too, since it must have
/// changed nothing.
fn mirrored(
    gpu: &Gpu,
    tensors: &mut [HostTensor],
    work: impl FnOnce(&[[Slice; 4]]) -> Result<u64, Error>,
) -> Result<u64, Error> {
    let mut buffers: Vec<&mut Buffer> = tensors
        .iter_mut()
        .flat_map(|t| [&mut t.weights, &mut t.gradients, &mut t.momentum, &mut t.variance])
        .collect();
    let (mut halves, mut places) = (Vec::new(), Vec::new());
    for buffer in &mut buffers {
        let (format, own) = halves_of(buffer);
        places.push((format, halves.len()));
        halves.extend_from_slice(own);
        halves.resize(halves.len().next_multiple_of(ALIGNMENT), bf16::NAN);
    }
    let flat = gpu.upload(&halves)?;
    let slices = buffers.iter().zip(&places).map(|(Buffer { span, .. }, &(format, start))| {
        let offset = 2 * start as u64 + span.start as u64 * format.size();
        Slice::new(flat.raw(), format, offset, span.len())
    });
    let outcome = work(slices.collect::<Result<Vec<_>, _>>()?.as_chunks().0);
    let halves = gpu.download(&flat)?;
    for (buffer, (_, start)) in buffers.into_iter().zip(places) {
        let (_, own) = halves_of(buffer);
        own.copy_from_slice(&halves[start..][..own.len()]);
    }
    outcome
}

fn halves_of(buffer: &mut Buffer) -> (Format, &mut [bf16]) {
    match &mut buffer.data {
        Data::F32(values) => (Format::F32, bytemuck::cast_slice_mut(values)),
        Data::Bf16(values) => (Format::Bf16, values),
        _ => unreachable!("the format is not supported"),
    }
}

fn run(gpu: &Gpu, step: &Step, key: StepKey, tensors: &[[Slice; 4]]) -> Result<u64, Error> {
    macro_rules! take {
        ($buffers:pat => $tensor:expr, $method:ident($($argument:expr),*)) => {{
            let all = tensors.iter().map(|$buffers| $tensor).collect::<Result<Vec<_>, _>>()?;
            let mut list = gpu.list(&all)?;
            gpu.submit(|steps| steps.$method($($argument,)* &list))?;
            gpu.take_skipped(&mut list)
        }};
    }
    match step {
        Step::TheoPouLa(settings) => {
            take!([w, g, m, _] => Tensor::theopoula(w, g, m), theopoula(settings, key))
        }
        Step::Folded(settings, fold) => {
            take!([w, _, m, _] => Tensor::folded(w, m), theopoula_folded(settings, key, *fold))
        }
        Step::AdamW(settings) => {
            take!([w, g, m, v] => Tensor::adamw(w, g, m, v), adamw(settings, key))
        }
        Step::Langevin(settings, scheme) => {
            take!([x, h, ..] => Tensor::langevin(x, h), langevin(settings, *scheme, key))
        }
        Step::ShardedUniform(settings) => {
            let (norm, mut all_reduced, mut shards) = (gpu.zeros::<f32>(4)?, [0.0; 4], Vec::new());
            for [x, h, ..] in tensors {
                let shard = gpu.list(&[Tensor::langevin(x, h)?])?;
                gpu.submit(|steps| steps.uniform_norm(settings, &norm, &shard))?;
                let parts: Vec<f32> = gpu.download(&norm)?;
                all_reduced =
                    std::array::from_fn(|index| all_reduced[index] + f64::from(parts[index]));
                shards.push((shard, x.len() as u64));
            }
            gpu.write(&norm, &all_reduced.map(|sum| sum as f32))?;
            let mut offset = key.offset;
            let apply = |(mut shard, len)| {
                let key = StepKey { offset, ..key };
                offset = offset.wrapping_add(len);
                gpu.submit(|steps| steps.uniform_apply(settings, &norm, key, &shard))?;
                gpu.take_skipped(&mut shard)
            };
            shards.into_iter().map(apply).sum()
        }
    }
}
