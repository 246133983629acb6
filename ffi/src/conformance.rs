//! The conformance suite's comparisons with its reference, through the C list calls. They show that
//! each format and setting arrives where it belongs. tests/c has the rest, in C.

use std::ffi::{CStr, c_void};
use std::process::ExitCode;
use std::ptr;
use std::sync::Arc;

use libtest_mimic::Arguments;
use sgtula_conformance::{Backend, Buffer, Data, Formats, HostTensor, Step, trials};
use sgtula_core::{AdamW, Error, Fold, Langevin, Scheme, StepKey, TheoPouLa};
use sgtula_stateless::config::*;
use sgtula_stateless::status::{SGTULA_OK, sgtula_last_error, sgtula_status};

use crate::lists::*;
use crate::tensor::*;

pub fn main() -> ExitCode {
    let mut all = trials("c", Some(Arc::new(ListCalls)));
    all.retain(|trial| trial.name().contains("reference") || trial.name().contains("splitting"));
    assert!(!all.is_empty());
    libtest_mimic::run(&Arguments::from_args(), all).exit_code()
}

struct ListCalls;

impl Backend for ListCalls {
    fn supports(&self, _: Formats) -> bool {
        true
    }

    fn run(&self, step: &Step, key: StepKey, tensors: &mut [HostTensor]) -> Result<usize, Error> {
        let list: Vec<_> = tensors.iter_mut().map(|tensor| describe(tensor, step)).collect();
        let (alone, number, first, count) = (ptr::null(), key.step, list.as_ptr(), list.len());
        let mut skipped = 0;
        // SAFETY: the list describes live buffers.
        check(unsafe {
            match *step {
                Step::TheoPouLa(settings) => {
                    let config = theopoula(settings, Fold::BackwardDecays, key);
                    sgtula_theopoula_step(alone, &config, number, first, count, &mut skipped)
                }
                Step::Folded(settings, fold) => {
                    let config = theopoula(settings, fold, key);
                    sgtula_theopoula_folded_step(alone, &config, number, first, count, &mut skipped)
                }
                Step::AdamW(settings) => sgtula_adamw_step(
                    alone,
                    &adamw(settings, key),
                    number,
                    first,
                    count,
                    &mut skipped,
                ),
                Step::Langevin(settings, scheme) => {
                    let config = langevin(settings, scheme, key);
                    sgtula_langevin_step(alone, &config, number, first, count, &mut skipped)
                }
                Step::ShardedUniform(settings) => {
                    let (config, mut sums) = (langevin(settings, Scheme::Uniform, key), [0.0; 3]);
                    let norm = sums.as_mut_ptr();
                    check(sgtula_langevin_norm(alone, &config, first, count, norm));
                    sgtula_langevin_apply(alone, &config, number, norm, first, count, &mut skipped)
                }
            }
        });
        Ok(skipped)
    }
}

fn check(status: sgtula_status) {
    // SAFETY: the text is terminated.
    assert_eq!(status, SGTULA_OK, "{:?}", unsafe { CStr::from_ptr(sgtula_last_error()) });
}

fn theopoula(settings: TheoPouLa, fold: Fold, key: StepKey) -> sgtula_theopoula_config {
    let TheoPouLa { step_size, threshold, beta1, weight_decay, gradient_scale, .. } = settings;
    let (fold, next_beta1) = match fold {
        Fold::BackwardDecays => (SGTULA_FOLD_BACKWARD_DECAYS, SGTULA_AUTO),
        Fold::UpdateDecays { next_beta1 } => (SGTULA_FOLD_UPDATE_DECAYS, next_beta1),
    };
    let StepKey { seed, stream, offset, .. } = key;
    sgtula_theopoula_config {
        step_size,
        threshold,
        beta1,
        weight_decay,
        gradient_scale,
        inverse_temperature: settings.inverse_temperature.unwrap_or(f64::INFINITY),
        earlier_beta1_product: settings.earlier_beta1_product.unwrap_or(SGTULA_AUTO),
        next_beta1,
        seed,
        stream,
        offset,
        fold,
        reserved: [0; _],
    }
}

fn adamw(settings: AdamW, StepKey { seed, stream, offset, .. }: StepKey) -> sgtula_adamw_config {
    let AdamW { step_size, beta1, beta2, epsilon, weight_decay, gradient_scale } = settings;
    sgtula_adamw_config {
        step_size,
        beta1,
        beta2,
        epsilon,
        weight_decay,
        gradient_scale,
        seed,
        stream,
        offset,
        reserved: [0; _],
    }
}

fn langevin(settings: Langevin, scheme: Scheme, key: StepKey) -> sgtula_langevin_config {
    let Langevin { step_size, mu, inverse_temperature, gradient_scale } = settings;
    let StepKey { seed, stream, offset, .. } = key;
    let scheme = match scheme {
        Scheme::Coordinatewise => SGTULA_SCHEME_COORDINATEWISE,
        Scheme::Uniform => SGTULA_SCHEME_UNIFORM,
        Scheme::Untamed => SGTULA_SCHEME_UNTAMED,
    };
    sgtula_langevin_config {
        step_size,
        mu,
        inverse_temperature,
        gradient_scale,
        seed,
        stream,
        offset,
        scheme,
        reserved: [0; _],
    }
}

fn describe(tensor: &mut HostTensor, step: &Step) -> sgtula_tensor {
    const NONE: sgtula_buffer = sgtula_buffer { data: ptr::null_mut(), format: 0 };
    let [has_gradients, has_momentum, has_variance] = match step {
        Step::TheoPouLa(_) => [true, true, false],
        Step::Folded(..) => [false, true, false],
        Step::AdamW(_) => [true; 3],
        Step::Langevin(..) | Step::ShardedUniform(_) => [true, false, false],
    };
    let used = |is_used, buffer| if is_used { pointer_to(buffer) } else { NONE };
    let (weights, master) = match &mut tensor.copy {
        Some(copy) => (pointer_to(copy), pointer_to(&mut tensor.weights)),
        None => (pointer_to(&mut tensor.weights), NONE),
    };
    let sgtula_buffer { data, format } = used(has_gradients, &mut tensor.gradients);
    sgtula_tensor {
        length: tensor.weights.span.len(),
        weights,
        gradients: sgtula_const_buffer { data, format },
        momentum: used(has_momentum, &mut tensor.momentum),
        variance: used(has_variance, &mut tensor.variance),
        master,
        scales: match &mut tensor.momentum.data {
            Data::Blockwise { scales, .. } if has_momentum => scales.as_mut_ptr(),
            _ => ptr::null_mut(),
        },
        reserved: [0; _],
    }
}

fn pointer_to(buffer: &mut Buffer) -> sgtula_buffer {
    let span = buffer.span.clone();
    let (data, format): (*mut c_void, _) = match &mut buffer.data {
        Data::F64(values) => (values[span].as_mut_ptr().cast(), SGTULA_FORMAT_F64),
        Data::F32(values) => (values[span].as_mut_ptr().cast(), SGTULA_FORMAT_F32),
        Data::Bf16(values) => (values[span].as_mut_ptr().cast(), SGTULA_FORMAT_BF16),
        Data::F16(values) => (values[span].as_mut_ptr().cast(), SGTULA_FORMAT_F16),
        Data::Blockwise { codes, .. } => {
            (codes[span].as_mut_ptr().cast(), SGTULA_FORMAT_BLOCKWISE_8)
        }
    };
    sgtula_buffer { data, format }
}
