//! The CPU's noise and rounding bits, and its results on tensors that take many dispatches.

use sgtula_conformance::{Backend, Format, Formats, HostTensor, Step};
use sgtula_cpu::Cpu;
use sgtula_wgpu::wgpu::Limits;
use sgtula_wgpu::{AdamW, Fold, Gpu, Langevin, Scheme, StepKey, Tensor, TheoPouLa};

use super::{Outcome, WgpuBackend, assert_close, foreign_gpu, repeating, tests};
use crate::cpu::CpuBackend;

tests!(
    noise_is_the_cpus_with_and_without_64_bit_integers,
    rounding_has_the_cpus_bits,
    small_limits_change_no_bit,
    a_tensor_of_200_mib_is_stepped,
);

const ALL_BF16: Formats = Formats::new(Format::Bf16, Format::Bf16, Format::Bf16);

/// Indices that cross 2³², in the middle of a quad.
const KEY: StepKey = StepKey { seed: 7, stream: 1 << 40, step: 3, offset: (1 << 32) - 1001 };

fn tensor(formats: Formats, len: usize, offset: usize) -> HostTensor {
    let [weights, gradients] = [1.0, -0.3]
        .map(|scale| repeating(len, scale).into_iter().map(f64::from).collect::<Vec<_>>());
    let mut tensor = HostTensor::new(formats, &weights, &gradients);
    tensor.place_at(offset);
    tensor
}

fn stepped(backend: &dyn Backend, step: Step, tensors: &[HostTensor]) -> Vec<HostTensor> {
    let mut tensors = tensors.to_vec();
    assert_eq!(backend.run(&step, KEY, &mut tensors), Ok(0));
    tensors
}

fn bits(tensors: &[HostTensor]) -> Vec<Vec<Vec<u64>>> {
    tensors.iter().map(HostTensor::bits).collect()
}

fn noise_is_the_cpus_with_and_without_64_bit_integers(gpu: &Gpu) -> Outcome {
    let origin = [HostTensor::new(Formats::F32, &[0.0; 50_001], &[0.0; 50_001])];
    let step = Step::Langevin(Langevin::new(0.5, 0.0), Scheme::Coordinatewise);
    let draws = |backend: &dyn Backend| stepped(backend, step, &origin)[0].weights.values();
    let found = draws(&WgpuBackend(gpu.clone()));
    assert!(found == draws(&WgpuBackend(foreign_gpu(gpu, Limits::default())?)));
    for (found, expected) in found.into_iter().zip(draws(&CpuBackend(Cpu::single_threaded()))) {
        assert!((found - expected).abs() <= 4.0 * f64::from(f32::EPSILON) * expected.abs());
    }
    Ok(())
}

fn rounding_has_the_cpus_bits(gpu: &Gpu) -> Outcome {
    // These products are exact in f32, and the threshold leaves the weights only their decay.
    let settings = TheoPouLa {
        step_size: 1.0,
        threshold: 1e6,
        beta1: 0.625,
        weight_decay: 0.375,
        gradient_scale: 0.5_f64.powi(40),
        ..TheoPouLa::default()
    };
    let list = [tensor(ALL_BF16, 20_000, 0), tensor(ALL_BF16, 777, 1)];
    let step = Step::TheoPouLa(settings);
    let expected = stepped(&CpuBackend(Cpu::single_threaded()), step, &list);
    assert!(bits(&stepped(&WgpuBackend(gpu.clone()), step, &list)) == bits(&expected));
    Ok(())
}

/// One device is short of workgroups, and the other of room in a binding.
fn small_limits_change_no_bit(gpu: &Gpu) -> Outcome {
    let noisy = TheoPouLa { inverse_temperature: Some(1e4), ..TheoPouLa::default() };
    let uniform = Step::Langevin(Langevin::new(0.01, 1.0), Scheme::Uniform);
    let cases = [
        (
            Limits { max_compute_workgroups_per_dimension: 3, ..Limits::default() },
            Formats::F32,
            Step::Folded(noisy, Fold::BackwardDecays),
        ),
        (
            Limits { max_storage_buffer_binding_size: 5000, ..Limits::default() },
            ALL_BF16,
            Step::AdamW(AdamW::default()),
        ),
    ];
    for (limits, formats, step) in cases {
        let backends = [gpu.clone(), foreign_gpu(gpu, limits)?].map(WgpuBackend);
        let list = [tensor(formats, 20_001, 3), tensor(formats, 0, 0), tensor(formats, 9001, 1)];
        let [expected, found] = backends.each_ref().map(|backend| stepped(backend, step, &list));
        assert!(bits(&found) == bits(&expected) && bits(&found) != bits(&list));

        // The norm's sums are then in another order.
        let list = [tensor(Formats::F32, 20_000, 0)];
        let [expected, found] = backends.each_ref().map(|backend| {
            let values = stepped(backend, uniform, &list)[0].weights.values();
            values.into_iter().map(|value| value as f32).collect::<Vec<_>>()
        });
        assert_close(&found, &expected, 3e-7);
    }
    Ok(())
}

/// With wgpu's default limit of 128 MiB to a binding, whatever the adapter allows.
fn a_tensor_of_200_mib_is_stepped(gpu: &Gpu) -> Outcome {
    const LEN: usize = (50 << 20) + 3;
    let gpu = foreign_gpu(gpu, Limits::default())?;
    let (mut weights, mut momentum) = (repeating(LEN, 1.0), repeating(LEN, -0.3));
    momentum[LEN - 1] = f32::NAN;
    let buffers = [gpu.upload(&weights)?, gpu.upload(&momentum)?];
    let mut list = gpu.list(&[Tensor::folded(&buffers[0], &buffers[1])?])?;
    let settings = TheoPouLa { inverse_temperature: Some(100.0), ..TheoPouLa::default() };
    gpu.submit(|steps| steps.theopoula_folded(&settings, KEY, Fold::BackwardDecays, &list))?;

    let on_cpu = &mut [sgtula_cpu::Tensor::folded(&mut weights[..], &mut momentum[..])?];
    Cpu::single_threaded().theopoula_folded(&settings, KEY, Fold::BackwardDecays, on_cpu)?;
    assert_eq!(gpu.take_skipped(&mut list)?, 1);
    assert_close(&gpu.download(&buffers[0])?, &weights, 3e-7);
    Ok(())
}
