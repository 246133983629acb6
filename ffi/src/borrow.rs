//! Steps of the CPU backend on checked tensors.
//!
//! Every unsafe function here needs tensors that were checked for its kind of step, and whose
//! buffers follow the header's rules for as long as it runs or its result lives.

use std::slice;

use sgtula_cpu::{
    AdamW, Compute, Cpu, Error, Fold, Gradients, Langevin, LangevinTensor, Scheme, SquaredNorm,
    State, StepKey, Tensor, TheoPouLa, Weights,
};

use crate::check::{Checked, Role};
use crate::tensor::*;

/// A step, and its settings.
#[derive(Clone, Copy)]
pub enum Step {
    TheoPouLa(TheoPouLa),
    Folded(TheoPouLa, Fold),
    AdamW(AdamW),
    Langevin(Langevin, Scheme),
    UniformApply(Langevin, SquaredNorm),
}

impl Step {
    #[inline]
    pub fn rule(&self) -> sgtula_rule {
        match self {
            Self::TheoPouLa(_) => SGTULA_RULE_THEOPOULA,
            Self::Folded(..) => SGTULA_RULE_THEOPOULA_FOLDED,
            Self::AdamW(_) => SGTULA_RULE_ADAMW,
            Self::Langevin(..) | Self::UniformApply(..) => SGTULA_RULE_LANGEVIN,
        }
    }

    /// Returns how many coordinates were skipped.
    #[inline(always)]
    pub unsafe fn take(&self, cpu: &Cpu, key: StepKey, list: Checked) -> Result<usize, Error> {
        // SAFETY: that is the list's precision.
        unsafe {
            match list.is_f64 {
                true => self.take_in::<f64>(cpu, key, list),
                false => self.take_in::<f32>(cpu, key, list),
            }
        }
    }

    #[inline(always)]
    unsafe fn take_in<T: Compute>(
        &self,
        cpu: &Cpu,
        key: StepKey,
        list: Checked,
    ) -> Result<usize, Error> {
        // SAFETY: each arm borrows, once, the buffers that its rule had checked.
        unsafe {
            match self {
                Self::TheoPouLa(settings) => with_tensors(
                    list,
                    |t| Tensor::theopoula(weights::<T>(t), gradients(t), state(t, Role::Momentum)),
                    |tensors| cpu.theopoula(settings, key, tensors),
                ),
                Self::Folded(settings, fold) => with_tensors(
                    list,
                    |t| Tensor::folded(weights::<T>(t), elements(t, Role::Momentum)),
                    |tensors| cpu.theopoula_folded(settings, key, *fold, tensors),
                ),
                Self::AdamW(settings) => with_tensors(
                    list,
                    |t| {
                        let [m, v] = [Role::Momentum, Role::Variance].map(|role| state(t, role));
                        Tensor::adamw(weights::<T>(t), gradients(t), m, v)
                    },
                    |tensors| cpu.adamw(settings, key, tensors),
                ),
                Self::Langevin(settings, scheme) => {
                    with_positions::<T, _>(list, |x| cpu.langevin(settings, *scheme, key, x))
                }
                Self::UniformApply(settings, norm) => {
                    with_positions::<T, _>(list, |x| cpu.uniform_apply(settings, norm, key, x))
                }
            }
        }
    }
}

pub unsafe fn uniform_norm(
    cpu: &Cpu,
    settings: &Langevin,
    list: Checked,
) -> Result<SquaredNorm, Error> {
    // SAFETY: as the caller vouches, and in the list's precision.
    unsafe {
        match list.is_f64 {
            true => with_positions::<f64, _>(list, |x| cpu.uniform_norm(settings, x)),
            false => with_positions::<f32, _>(list, |x| cpu.uniform_norm(settings, x)),
        }
    }
}

unsafe fn with_positions<T: Compute, R>(
    list: Checked,
    work: impl FnOnce(&mut [LangevinTensor<T>]) -> Result<R, Error>,
) -> Result<R, Error> {
    // SAFETY: as the caller vouches.
    with_tensors(list, |t| unsafe { Tensor::langevin(weights::<T>(t), gradients(t)) }, work)
}

#[inline(always)]
fn with_tensors<E, R>(
    list: Checked,
    borrow: impl Fn(&sgtula_tensor) -> Result<E, Error>,
    work: impl FnOnce(&mut [E]) -> Result<R, Error>,
) -> Result<R, Error> {
    if let [only @ sgtula_tensor { length: 1.., .. }] = list.all() {
        return work(&mut [borrow(only)?]);
    }
    let mut tensors = Vec::with_capacity(list.all().len());
    for (_, tensor) in list.iter() {
        tensors.push(borrow(tensor)?);
    }
    work(&mut tensors)
}

/// `E` must be the buffer's format.
#[inline(always)]
unsafe fn elements<'a, E>(tensor: &sgtula_tensor, role: Role) -> &'a mut [E] {
    let span = tensor.span(role);
    // SAFETY: the checks found it aligned, within memory, and overlapping nothing.
    unsafe { slice::from_raw_parts_mut(span.data.cast(), span.len) }
}

#[inline(always)]
unsafe fn weights<'a, T>(t: &sgtula_tensor) -> Weights<'a, T> {
    use Role::{Master, Weights as Own};
    // SAFETY: each arm has the buffers' formats, and a full one is the list's precision.
    unsafe {
        match (t.weights.format, t.master.data.is_null()) {
            (SGTULA_FORMAT_BF16, true) => Weights::Bf16(elements(t, Own)),
            (SGTULA_FORMAT_F16, true) => Weights::F16(elements(t, Own)),
            (SGTULA_FORMAT_BF16, false) => {
                Weights::MasterBf16(elements(t, Master), elements(t, Own))
            }
            (SGTULA_FORMAT_F16, false) => Weights::MasterF16(elements(t, Master), elements(t, Own)),
            _ => Weights::Full(elements(t, Own)),
        }
    }
}

#[inline(always)]
unsafe fn gradients<'a>(tensor: &sgtula_tensor) -> Gradients<'a> {
    let (data, len) = (tensor.gradients.data, tensor.length);
    // SAFETY: each arm has the buffer's format, and nothing that is written overlaps it.
    unsafe {
        match tensor.gradients.format {
            SGTULA_FORMAT_F32 => Gradients::F32(slice::from_raw_parts(data.cast(), len)),
            SGTULA_FORMAT_F64 => Gradients::F64(slice::from_raw_parts(data.cast(), len)),
            SGTULA_FORMAT_BF16 => Gradients::Bf16(slice::from_raw_parts(data.cast(), len)),
            _ => Gradients::F16(slice::from_raw_parts(data.cast(), len)),
        }
    }
}

#[inline(always)]
unsafe fn state<'a, T>(tensor: &sgtula_tensor, role: Role) -> State<'a, T> {
    // SAFETY: as for the weights.
    unsafe {
        match tensor.span(role).format {
            SGTULA_FORMAT_BF16 => State::Bf16(elements(tensor, role)),
            SGTULA_FORMAT_BLOCKWISE_8 => State::Blockwise {
                codes: elements(tensor, role),
                scales: elements(tensor, Role::Scales),
            },
            _ => State::Full(elements(tensor, role)),
        }
    }
}
