//! Many steps to a submission, and steps inside someone else's device, encoder and buffers.

use std::thread;

use sgtula_wgpu::wgpu::{self, BufferUsages as Usages};
use sgtula_wgpu::{Error, Format, Gpu, Langevin, Scheme, Slice, StepKey, Tensor, TheoPouLa, bf16};

use super::{Outcome, assert_close, foreign_buffer, foreign_device, repeating, tests};

tests!(
    one_submission_takes_steps_of_different_settings,
    encoders_may_be_submitted_late_and_out_of_order,
    threads_share_a_gpu,
    a_submission_holds_any_steps_but_only_so_many_passes,
    skipped_coordinates_add_up_until_taken,
    empty_and_odd_buffers_make_the_round_trip,
);

const LEN: usize = 1001;

fn scheduled(step: u64) -> TheoPouLa {
    TheoPouLa { step_size: 1e-3 * (1 + step % 7) as f64, ..TheoPouLa::default() }
}

/// The weights after these steps, by the core's loops.
fn expected_weights(steps: impl IntoIterator<Item = u64>) -> Result<Vec<f32>, Error> {
    let (mut weights, gradients) = (repeating(LEN, 1.0), repeating(LEN, -0.3));
    let mut momentum = vec![0.0; LEN];
    for step in steps {
        scheduled(step).step(StepKey::at(step), &mut weights, &gradients, &mut momentum)?;
    }
    Ok(weights)
}

fn take_steps_at_once(gpu: &Gpu, count: u64) -> Outcome {
    let (weights, gradients) =
        (gpu.upload(&repeating(LEN, 1.0))?, gpu.upload(&repeating(LEN, -0.3))?);
    let list = gpu.list(&[Tensor::theopoula(&weights, &gradients, &gpu.zeros::<f32>(LEN)?)?])?;
    gpu.submit(|steps| {
        (0..count).try_for_each(|step| steps.theopoula(&scheduled(step), StepKey::at(step), &list))
    })?;
    assert_close(&gpu.download(&weights)?, &expected_weights(0..count)?, 1e-5);
    Ok(())
}

/// More than fit on two pages of settings.
fn one_submission_takes_steps_of_different_settings(gpu: &Gpu) -> Outcome {
    take_steps_at_once(gpu, 600)
}

fn threads_share_a_gpu(gpu: &Gpu) -> Outcome {
    thread::scope(|scope| {
        // Many short submissions beside long ones, which keep beginning new pages of settings.
        let work = [(1, 200), (2, 200), (1, 200), (60, 20), (200, 8), (90, 15)];
        let threads = work.map(|(count, rounds)| {
            scope.spawn(move || (0..rounds).try_for_each(|_| take_steps_at_once(gpu, count)))
        });
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

fn encoders_may_be_submitted_late_and_out_of_order(like: &Gpu) -> Outcome {
    let (device, queue) = foreign_device(like, wgpu::Limits::default());
    let gpu = Gpu::on_device(&device, &queue)?;
    // Back to back in one buffer, and the gradients arrive by a copy in the same encoder.
    let bytes = 4 * LEN as u64;
    let flat = foreign_buffer(
        &device,
        4 + 3 * bytes,
        Usages::STORAGE | Usages::COPY_SRC | Usages::COPY_DST,
    );
    queue.write_buffer(&flat, 4, bytemuck::cast_slice(&repeating(LEN, 1.0)));
    let [weights, gradients, momentum] =
        [0, 1, 2].map(|part| Slice::new(&flat, Format::F32, 4 + part * bytes, LEN).unwrap());
    let list = gpu.list(&[Tensor::theopoula(&weights, gradients, momentum)?])?;
    let source = gpu.upload(&repeating(LEN, -0.3))?;

    let recorded = |step| {
        let mut encoder = device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(source.raw(), 0, &flat, 4 + bytes, bytes);
        gpu.record(&mut encoder).theopoula(&scheduled(step), StepKey::at(step), &list)?;
        encoder.clear_buffer(&flat, 4 + bytes, Some(bytes));
        Ok::<_, Error>(encoder.finish())
    };
    let (first, _dropped, second) = (recorded(6)?, recorded(3)?, recorded(0)?);
    take_steps_at_once(&gpu, 300)?;
    assert_eq!(gpu.download::<f32>(&weights)?, repeating(LEN, 1.0));
    queue.submit([second, first]);
    assert_close(&gpu.download(&weights)?, &expected_weights([0, 6])?, 3e-7);
    Ok(())
}

fn a_submission_holds_any_steps_but_only_so_many_passes(gpu: &Gpu) -> Outcome {
    let (position, subgradient) = (gpu.zeros::<f32>(4)?, gpu.upload(&[1.0_f32; 4])?);
    let list = gpu.list(&[Tensor::langevin(&position, &subgradient)?])?;
    let settings = Langevin { inverse_temperature: f64::INFINITY, ..Langevin::new(0.5, 0.0) };
    let take = |scheme, count| {
        gpu.submit(|steps| {
            (0..count)
                .try_for_each(|step| steps.langevin(&settings, scheme, StepKey::at(step), &list))
        })
    };
    take(Scheme::Untamed, 3000)?;
    assert!(
        take(Scheme::Uniform, 1001).is_err_and(|error| error.to_string().contains("at most 1000"))
    );
    assert_eq!(gpu.download::<f32>(&position)?, [-1500.0; 4]);
    take(Scheme::Uniform, 1000)?;
    Ok(())
}

fn skipped_coordinates_add_up_until_taken(gpu: &Gpu) -> Outcome {
    // Gradients may be shared, since no step writes them.
    let (position, slope) = (gpu.zeros::<f32>(6)?, gpu.upload(&[f32::NAN, 1.0, f32::NAN])?);
    let halves = [0..3, 3..6].map(|half| Tensor::langevin(position.slice(half)?, &slope));
    let mut list = gpu.list(&halves.into_iter().collect::<Result<Vec<_>, _>>()?)?;
    let settings = Langevin::new(0.01, 1.0);
    for step in 0..5 {
        gpu.submit(|steps| steps.langevin(&settings, Scheme::Uniform, StepKey::at(step), &list))?;
    }
    assert_eq!([gpu.take_skipped(&mut list)?, gpu.take_skipped(&mut list)?], [20, 0]);
    Ok(())
}

fn empty_and_odd_buffers_make_the_round_trip(gpu: &Gpu) -> Outcome {
    let values = [1.0, 2.0, 3.0, 4.0, 5.0].map(bf16::from_f32);
    for len in 0..=values.len() {
        let buffer = gpu.upload(&values[..len])?;
        for start in 0..=len {
            assert_eq!(gpu.download::<bf16>(buffer.slice(start..len)?)?, values[start..len]);
        }
    }
    Ok(())
}
