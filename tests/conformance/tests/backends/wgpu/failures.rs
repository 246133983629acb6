//! What cannot work is an error, on anyone's device, and changes nothing.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};

use sgtula_wgpu::wgpu::{BufferUsages as Usages, Limits};
use sgtula_wgpu::{
    AdapterInfo, Error, Format, Gpu, Langevin, Scheme, Slice, StepKey, Tensor, TheoPouLa, bf16,
};

use super::{Outcome, assert_refused, foreign_buffer, foreign_device, foreign_gpu, tests};

tests!(
    software_is_named_and_never_chosen,
    unfit_buffers_are_refused,
    overlaps_are_refused,
    a_refused_step_cancels_its_submission,
    devices_do_not_mix,
    the_owners_handlers_stay_and_hear_nothing_of_ours,
    a_lost_device_is_an_error,
);

fn step(gpu: &Gpu, list: &sgtula_wgpu::LangevinList) -> Outcome {
    let settings = Langevin::new(0.01, 1.0);
    gpu.submit(|steps| steps.langevin(&settings, Scheme::Uniform, StepKey::at(0), list))
}

fn software_is_named_and_never_chosen(gpu: &Gpu) -> Outcome {
    let imitates =
        ["llvmpipe", "SwiftShader", "Basic Render"].map(|name| gpu.info().name.contains(name));
    assert_eq!(gpu.info().to_string().contains("software"), imitates.contains(&true));
    match gpu.info().is_software {
        true => assert_refused(Gpu::open_hardware(), "software-rendered"),
        false => assert_eq!(Gpu::open_hardware()?.info(), gpu.info()),
    }
    assert_refused(Gpu::open(AdapterInfo::all().len() as u32), "there is no adapter");
    Ok(())
}

fn unfit_buffers_are_refused(gpu: &Gpu) -> Outcome {
    let (full, narrow) = (gpu.zeros::<f32>(8)?, gpu.zeros::<bf16>(8)?);
    let only = |usage| Slice::new(&foreign_buffer(gpu.device(), 32, usage), Format::F32, 0, 8);
    assert_refused(
        Tensor::langevin(&full, only(Usages::UNIFORM)?),
        "gradients must have the usage STORAGE",
    );
    assert_refused(gpu.download::<f32>(only(Usages::STORAGE)?), "usage COPY_SRC");
    assert_refused(gpu.download::<f32>(&narrow), "must be f32");
    assert_refused(gpu.write(&full, &[0.0; 7]), "7 elements");
    assert_refused(Tensor::folded(&full, &narrow), "folded momentum must be f32");
    assert_refused(full.slice(3..9), "not inside");
    assert_refused(Slice::new(full.raw(), Format::F32, 2, 1), "middle of a value");
    assert_refused(Slice::new(full.raw(), Format::F32, u64::MAX - 3, usize::MAX), "not inside");
    let ragged = foreign_buffer(gpu.device(), 6, Usages::STORAGE);
    assert_refused(Slice::new(&ragged, Format::Bf16, 0, 3), "whole words");
    assert!(matches!(gpu.zeros::<f32>(usize::MAX), Err(Error::TooLarge { .. })));

    let list = gpu.list(&[Tensor::langevin(&full, &narrow)?])?;
    let settings = Langevin::new(0.01, 1.0);
    assert_refused(gpu.submit(|steps| steps.uniform_norm(&settings, &full, &list)), "4 are needed");
    narrow.raw().destroy();
    assert_refused(step(gpu, &list), "destroyed");
    assert_eq!(gpu.download::<f32>(&full)?, [0.0; 8]);
    Ok(())
}

fn overlaps_are_refused(gpu: &Gpu) -> Outcome {
    let flat = gpu.zeros::<f32>(40)?;
    let list = |starts: &[[usize; 2]]| {
        let tensor =
            |&[x, h]: &[usize; 2]| Tensor::langevin(flat.slice(x..x + 10)?, flat.slice(h..h + 10)?);
        gpu.list(&starts.iter().map(tensor).collect::<Result<Vec<_>, _>>()?)
    };
    for starts in [&[[0, 0]][..], &[[0, 9]], &[[9, 0]], &[[0, 20], [9, 30]], &[[0, 10], [19, 30]]] {
        assert_refused(list(starts), "must not overlap");
    }
    step(gpu, &list(&[[0, 10], [30, 15]])?)
}

fn a_refused_step_cancels_its_submission(gpu: &Gpu) -> Outcome {
    let buffers = [gpu.upload(&[1.0_f32; 4])?, gpu.upload(&[1.0; 4])?, gpu.zeros(4)?];
    let list = gpu.list(&[Tensor::theopoula(&buffers[0], &buffers[1], &buffers[2])?])?;
    let outcome = gpu.submit(|steps| {
        steps.theopoula(&TheoPouLa::default(), StepKey::at(0), &list)?;
        steps.theopoula(&TheoPouLa { beta1: 1.0, ..TheoPouLa::default() }, StepKey::at(1), &list)
    });
    assert_refused(outcome, "beta1");
    assert_eq!(gpu.download::<f32>(&buffers[0])?, [1.0; 4]);
    Ok(())
}

fn devices_do_not_mix(gpu: &Gpu) -> Outcome {
    let other = foreign_gpu(gpu, Limits::default())?;
    let tensor = [Tensor::langevin(&other.zeros::<f32>(4)?, &other.zeros::<f32>(4)?)?];
    assert!(matches!(gpu.list(&tensor), Err(Error::Device(_))));
    assert_refused(step(gpu, &other.list(&tensor)?), "another Gpu");
    assert_refused(Gpu::on_device(gpu.device(), other.queue()), "another device's");
    Ok(())
}

fn the_owners_handlers_stay_and_hear_nothing_of_ours(like: &Gpu) -> Outcome {
    // Too few threads for any step.
    let limits = Limits { max_compute_invocations_per_workgroup: 64, ..Limits::default() };
    let ((device, queue), errors) = (foreign_device(like, limits), Arc::new(AtomicU32::new(0)));
    let (counter, (sender, losses)) = (errors.clone(), mpsc::channel());
    device.on_uncaptured_error(Arc::new(move |_| _ = counter.fetch_add(1, Ordering::Relaxed)));
    device.set_device_lost_callback(move |reason, _| _ = sender.send(reason));

    let gpu = Gpu::on_device(&device, &queue)?;
    let tensor = Tensor::langevin(&gpu.zeros::<f32>(4)?, &gpu.zeros::<f32>(4)?)?;
    assert_refused(step(&gpu, &gpu.list(&[tensor])?), "workgroup");
    assert_eq!(errors.load(Ordering::Relaxed), 0);
    foreign_buffer(&device, 4, Usages::empty());
    assert_eq!(errors.load(Ordering::Relaxed), 1);
    device.destroy();
    device.poll(sgtula_wgpu::wgpu::PollType::wait_indefinitely()).unwrap();
    assert!(losses.try_recv().is_ok());
    Ok(())
}

fn a_lost_device_is_an_error(like: &Gpu) -> Outcome {
    let gpu = foreign_gpu(like, Limits::default())?;
    let position = gpu.zeros::<f32>(4)?;
    let tensor = [Tensor::langevin(&position, &gpu.zeros::<f32>(4)?)?];
    let mut list = gpu.list(&tensor)?;
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    let settings = Langevin::new(0.01, 1.0);
    let in_the_middle = gpu.submit(|steps| {
        steps.langevin(&settings, Scheme::Untamed, StepKey::at(0), &list)?;
        gpu.device().destroy();
        Ok(())
    });
    let outcomes = [
        in_the_middle,
        step(&gpu, &list),
        gpu.record(&mut encoder).langevin(&settings, Scheme::Untamed, StepKey::at(0), &list),
        gpu.wait(),
        gpu.zeros::<f32>(4).map(drop),
        gpu.write(&position, &[0.0; 4]),
        gpu.download::<f32>(&position).map(drop),
        gpu.list(&tensor).map(drop),
        gpu.take_skipped(&mut list).map(drop),
        Gpu::on_device(gpu.device(), gpu.queue()).map(drop),
    ];
    assert_eq!(outcomes, [const { Err(Error::DeviceLost) }; 10]);
    Ok(())
}
