//! Workloads on an NVIDIA GPU, timed by events. Each step is launched from the host, on a list that
//! was made beforehand, as a user's is.

use anyhow::Result;
use sgtula_cuda::{
    AdamW, BLOCK_LEN, Buffer, Error, Fold, Slice, State, StepKey, Stream, Tensor, TensorList,
    TheoPouLa, Weights, bf16, f16,
};

use crate::case::Element;
use crate::{Case, Device, Step, Storage, Workload, langevin_settings, normals};

impl Device for Stream {
    fn step(&self, case: Case, sizes: &[usize], gradient_scale: f32) -> Result<Workload<'_>> {
        let (weights, gradients) = (normals(1.0, 0), normals(gradient_scale, 1));
        let all = sizes.iter().map(|&len| Buffers::new(self, case, len, &weights, &gradients));
        let all = all.collect::<Result<_, _>>()?;
        let (optimiser, langevin) = (TheoPouLa::default(), langevin_settings());
        Ok(match case.step {
            Step::Theopoula => workload(self, all, Buffers::theopoula, move |key, list| {
                self.theopoula(&optimiser, key, list)
            }),
            Step::Folded => workload(self, all, Buffers::folded, move |key, list| {
                self.theopoula_folded(&optimiser, key, Fold::BackwardDecays, list)
            }),
            Step::Adamw => workload(self, all, Buffers::adamw, move |key, list| {
                self.adamw(&AdamW::default(), key, list)
            }),
            Step::TulaC | Step::TulaU | Step::Ula => {
                workload(self, all, Buffers::langevin, move |key, list| {
                    self.langevin(&langevin, case.scheme(), key, list)
                })
            }
        })
    }

    fn copy(&self, bytes: usize) -> Result<Workload<'_>> {
        let len = bytes.div_ceil(size_of::<f32>());
        let from = repeated(self, &normals(1.0, 0), len, |value| value)?;
        let to = self.zeros::<f32>(len)?;
        Ok(Workload(Box::new(move |repeats| {
            Ok(self.time(|| (0..repeats).try_for_each(|_| self.copy(&from, &to)))?)
        })))
    }
}

fn workload<'a, const G: usize, const S: usize>(
    stream: &'a Stream,
    all: Vec<Buffers>,
    tensor: fn(&Buffers) -> Result<Tensor<'_, G, S>, Error>,
    step: impl Fn(StepKey, &mut TensorList<'_, G, S>) -> Result<(), Error> + 'a,
) -> Workload<'a> {
    let mut steps = 0..;
    Workload(Box::new(move |repeats| {
        let mut list = stream.list(&all.iter().map(tensor).collect::<Result<Vec<_>, _>>()?)?;
        let mut keys = steps.by_ref().take(repeats as usize).map(StepKey::at);
        Ok(stream.time(|| keys.try_for_each(|key| step(key, &mut list)))?)
    }))
}

/// Uploads one tile, and repeats it on the device.
fn repeated<E: sgtula_cuda::Element>(
    stream: &Stream,
    tile: &[f32],
    len: usize,
    convert: impl Fn(f32) -> E,
) -> Result<Buffer<E>, Error> {
    let buffer = stream.zeros(len)?;
    let tile: Vec<E> = tile.iter().take(len).copied().map(convert).collect();
    let mut filled = tile.len();
    stream.write(buffer.slice(0..filled)?, &tile)?;
    while filled < len {
        let more = filled.min(len - filled);
        stream.copy(buffer.slice(0..more)?, buffer.slice(filled..filled + more)?)?;
        filled += more;
    }
    Ok(buffer)
}

/// A buffer in any format.
enum Values {
    F32(Buffer<f32>),
    F64(Buffer<f64>),
    Bf16(Buffer<bf16>),
    F16(Buffer<f16>),
    Blockwise(Buffer<u8>, Buffer<f32>),
}

impl Values {
    fn slice(&self) -> Slice<'_> {
        match self {
            Self::F32(buffer) => buffer.into(),
            Self::F64(buffer) => buffer.into(),
            Self::Bf16(buffer) => buffer.into(),
            Self::F16(buffer) => buffer.into(),
            Self::Blockwise(codes, _) => codes.into(),
        }
    }
}

/// One tensor's. Those that the step does not have are empty.
struct Buffers {
    weights: Values,
    copy: Values,
    gradients: Values,
    momentum: Values,
    variance: Values,
}

impl Buffers {
    fn new(
        stream: &Stream,
        case: Case,
        len: usize,
        weights: &[f32],
        gradients: &[f32],
    ) -> Result<Self, Error> {
        let values = |element, tile| {
            Ok::<_, Error>(match element {
                Some(Element::Full) if case.storage == Storage::F64 => {
                    Values::F64(repeated(stream, tile, len, f64::from)?)
                }
                Some(Element::Full) => Values::F32(repeated(stream, tile, len, |value| value)?),
                Some(Element::Bf16) => Values::Bf16(repeated(stream, tile, len, bf16::from_f32)?),
                Some(Element::F16) => Values::F16(repeated(stream, tile, len, f16::from_f32)?),
                Some(Element::Blockwise) => {
                    Values::Blockwise(stream.zeros(len)?, stream.zeros(len.div_ceil(BLOCK_LEN))?)
                }
                None => Values::F32(stream.zeros(0)?),
            })
        };
        Ok(Self {
            weights: values(Some(case.weights()), weights)?,
            copy: values(case.copy(), weights)?,
            gradients: values(case.gradients(), gradients)?,
            momentum: values(case.momentum(), gradients)?,
            variance: values(case.variance(), &[0.0; 256])?,
        })
    }

    fn weights(&self) -> Weights<'_> {
        match (self.weights.slice(), self.copy.slice()) {
            (weights, copy) if copy.is_empty() => Weights::Plain(weights),
            (master, copy) => Weights::Master(master, copy),
        }
    }

    fn theopoula(&self) -> Result<Tensor<'_, 1, 1>, Error> {
        let momentum = match &self.momentum {
            Values::Blockwise(codes, scales) => {
                State::Blockwise { codes: codes.into(), scales: scales.into() }
            }
            plain => State::Plain(plain.slice()),
        };
        Tensor::theopoula(self.weights(), self.gradients.slice(), momentum)
    }

    fn folded(&self) -> Result<Tensor<'_, 0, 1>, Error> {
        Tensor::folded(self.weights(), self.momentum.slice())
    }

    fn adamw(&self) -> Result<Tensor<'_, 1, 2>, Error> {
        let [momentum, variance] = [&self.momentum, &self.variance].map(Values::slice);
        Tensor::adamw(self.weights(), self.gradients.slice(), momentum, variance)
    }

    fn langevin(&self) -> Result<Tensor<'_, 1, 0>, Error> {
        Tensor::langevin(self.weights(), self.gradients.slice())
    }
}
