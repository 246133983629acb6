//! Workloads on the CPU. Each step builds its tensor list anew, as a user's does.

use std::hint::black_box;
use std::thread;
use std::time::Instant;

use anyhow::Result;
use sgtula_cpu::{
    AdamW, BLOCK_LEN, Compute, Cpu, Error, Fold, Gradients, Scheme, State, StepKey, Tensor,
    TheoPouLa, Weights, bf16, f16,
};

use crate::case::Element;
use crate::{
    Case, Device, GRADIENT_SCALE, Step, Storage, Workload, langevin_settings, normals, repeated,
};

const PAGE: usize = 4096;

impl Device for Cpu {
    fn step(&self, case: Case, sizes: &[usize], gradient_scale: f32) -> Result<Workload<'_>> {
        Ok(match case.storage {
            Storage::F64 => step::<f64>(self, case, sizes, gradient_scale),
            _ => step::<f32>(self, case, sizes, gradient_scale),
        })
    }

    fn copy(&self, bytes: usize) -> Result<Workload<'_>> {
        // A thread is worth starting for about as much as it is in a step.
        let share = bytes.div_ceil(self.threads()).next_multiple_of(PAGE).max(128 << 10);
        // Both sides start on a page. At some other offsets, AMD's string copy is twenty times slower.
        let mut memory = vec![1_u8; 2 * (bytes + PAGE)];
        Ok(Workload(Box::new(move |repeats| {
            let start = memory.as_ptr().align_offset(PAGE);
            let (from, to) = memory[start..].split_at_mut(bytes.next_multiple_of(PAGE));
            let (from, to) = (&from[..bytes], &mut to[..bytes]);
            let copy = |(from, to): (&[u8], &mut [u8])| {
                (0..repeats).for_each(|_| black_box(&mut *to).copy_from_slice(black_box(from)));
            };
            let (mut shares, start) =
                (from.chunks(share).zip(to.chunks_mut(share)), Instant::now());
            thread::scope(|scope| {
                let own = shares.next();
                shares.for_each(|share| _ = scope.spawn(move || copy(share)));
                own.map(copy)
            });
            Ok(start.elapsed())
        })))
    }
}

/// Steps of one [`sgtula_cpu::Chain`] in `f32`.
pub fn chain(cpu: &Cpu, scheme: Scheme, len: usize) -> Result<Workload<'static>> {
    let mut chain = cpu.chain(&langevin_settings(), scheme, StepKey::default())?;
    let mut position = repeated(&normals(1.0, 0), len, |value| value);
    let subgradient = repeated(&normals(GRADIENT_SCALE, 1), len, |value| value);
    Ok(Workload::on_host(move || {
        black_box(chain.step(black_box(&mut position), black_box(&subgradient))?);
        Ok(())
    }))
}

fn step<'a, T: Compute + From<f32> + 'a>(
    cpu: &'a Cpu,
    case: Case,
    sizes: &[usize],
    gradient_scale: f32,
) -> Workload<'a>
where
    for<'b> &'b [T]: Into<Gradients<'b>>,
{
    let (weights, gradients) = (normals(1.0, 0), normals(gradient_scale, 1));
    let mut all: Vec<_> =
        sizes.iter().map(|&len| Buffers::<T>::new(case, len, &weights, &gradients)).collect();
    let (optimiser, langevin) = (TheoPouLa::default(), langevin_settings());
    let mut key = StepKey::default();

    // A macro, since each kind of step has its own type of tensor.
    macro_rules! workload {
        (|$buffers:ident| $tensor:expr, |$list:ident| $step:expr) => {
            Workload::on_host(move || {
                if let [$buffers] = &mut all[..] {
                    let $list = &mut [$tensor?];
                    black_box($step?);
                } else {
                    let mut tensors = Vec::with_capacity(all.len());
                    for $buffers in &mut all {
                        tensors.push($tensor?);
                    }
                    let $list = &mut tensors;
                    black_box($step?);
                }
                key.step += 1;
                Ok(())
            })
        };
    }
    match case.step {
        Step::Theopoula => {
            workload!(|b| b.theopoula(), |list| cpu.theopoula(&optimiser, key, list))
        }
        Step::Folded => workload!(|b| b.folded(), |list| {
            cpu.theopoula_folded(&optimiser, key, Fold::BackwardDecays, list)
        }),
        Step::Adamw => workload!(|b| b.adamw(), |list| cpu.adamw(&AdamW::default(), key, list)),
        Step::TulaC | Step::TulaU | Step::Ula => {
            workload!(|b| b.langevin(), |list| cpu.langevin(&langevin, case.scheme(), key, list))
        }
    }
}

/// A buffer in any format.
enum Values<T> {
    Full(Vec<T>),
    Bf16(Vec<bf16>),
    F16(Vec<f16>),
    Master(Vec<T>, Vec<bf16>),
    Blockwise(Vec<u8>, Vec<f32>),
    Unused,
}

impl<T: Compute + From<f32>> Values<T>
where
    for<'b> &'b [T]: Into<Gradients<'b>>,
{
    fn new(element: Option<Element>, len: usize, tile: &[f32]) -> Self {
        match element {
            Some(Element::Full) => Self::Full(repeated(tile, len, T::from)),
            Some(Element::Bf16) => Self::Bf16(repeated(tile, len, bf16::from_f32)),
            Some(Element::F16) => Self::F16(repeated(tile, len, f16::from_f32)),
            Some(Element::Blockwise) => {
                Self::Blockwise(vec![0; len], vec![0.0; len.div_ceil(BLOCK_LEN)])
            }
            None => Self::Unused,
        }
    }

    fn weights(&mut self) -> Weights<'_, T> {
        match self {
            Self::Full(values) => Weights::Full(values),
            Self::Bf16(values) => Weights::Bf16(values),
            Self::F16(values) => Weights::F16(values),
            Self::Master(master, copy) => Weights::MasterBf16(master, copy),
            _ => unreachable!("no case has such weights"),
        }
    }

    fn gradients(&self) -> Gradients<'_> {
        match self {
            Self::Full(values) => values[..].into(),
            Self::Bf16(values) => Gradients::Bf16(values),
            Self::F16(values) => Gradients::F16(values),
            _ => unreachable!("no case has such gradients"),
        }
    }

    fn state(&mut self) -> State<'_, T> {
        match self {
            Self::Full(values) => State::Full(values),
            Self::Bf16(values) => State::Bf16(values),
            Self::Blockwise(codes, scales) => State::Blockwise { codes, scales },
            _ => unreachable!("no case has such a state"),
        }
    }
}

/// One tensor's.
struct Buffers<T> {
    weights: Values<T>,
    gradients: Values<T>,
    momentum: Values<T>,
    variance: Values<T>,
}

impl<T: Compute + From<f32>> Buffers<T>
where
    for<'b> &'b [T]: Into<Gradients<'b>>,
{
    fn new(case: Case, len: usize, weights: &[f32], gradients: &[f32]) -> Self {
        let master = || {
            Values::Master(repeated(weights, len, T::from), repeated(weights, len, bf16::from_f32))
        };
        Self {
            weights: case
                .copy()
                .map_or_else(|| Values::new(Some(case.weights()), len, weights), |_| master()),
            gradients: Values::new(case.gradients(), len, gradients),
            momentum: Values::new(case.momentum(), len, gradients),
            variance: Values::new(case.variance(), len, &[0.0; 256]),
        }
    }

    fn theopoula(&mut self) -> Result<Tensor<'_, T, 1, 1>, Error> {
        Tensor::theopoula(self.weights.weights(), self.gradients.gradients(), self.momentum.state())
    }

    fn folded(&mut self) -> Result<Tensor<'_, T, 0, 1>, Error> {
        let Values::Full(momentum) = &mut self.momentum else { unreachable!("it is never narrow") };
        Tensor::folded(self.weights.weights(), momentum)
    }

    fn adamw(&mut self) -> Result<Tensor<'_, T, 1, 2>, Error> {
        let Self { weights, gradients, momentum, variance } = self;
        Tensor::adamw(weights.weights(), gradients.gradients(), momentum.state(), variance.state())
    }

    fn langevin(&mut self) -> Result<Tensor<'_, T, 1, 0>, Error> {
        Tensor::langevin(self.weights.weights(), self.gradients.gradients())
    }
}
