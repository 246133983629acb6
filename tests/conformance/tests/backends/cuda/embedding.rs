//! Life inside someone else's CUDA program.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::{ptr, thread};

use cust::sys::{self, CUcontext, CUresult};
use sgtula_cuda::{Error, Format, Langevin, StepKey, Stream, Tensor, TheoPouLa};

use super::stand_in::{Costs, costs_of};
use super::{LEN, Model, Outcome, assert_refused, pattern, tests};

tests![
    steps_run_on_the_callers_memory_and_stream,
    any_thread_may_step_and_keeps_its_context,
    dropping_a_buffer_waits_for_its_work,
    a_step_neither_allocates_nor_waits,
    pinned_host_memory_is_refused,
    a_list_follows_buffers_that_move,
    the_norm_does_not_depend_on_addresses,
];

#[track_caller]
fn ok(status: CUresult) {
    assert_eq!(status, CUresult::CUDA_SUCCESS);
}

fn current_context() -> CUcontext {
    let mut context = ptr::null_mut();
    // SAFETY: `context` is writable.
    ok(unsafe { sys::cuCtxGetCurrent(&mut context) });
    context
}

fn in_primary_context<T>(work: impl FnOnce() -> T) -> T {
    let mut context = ptr::null_mut();
    // SAFETY: each call is undone once.
    unsafe {
        ok(sys::cuDevicePrimaryCtxRetain(&mut context, 0));
        ok(sys::cuCtxPushCurrent_v2(context));
        let result = work();
        ok(sys::cuCtxPopCurrent_v2(&mut context));
        ok(sys::cuDevicePrimaryCtxRelease_v2(0));
        result
    }
}

fn after_one_step(stream: &Stream) -> Result<[Vec<f32>; 2], Error> {
    let model = Model::new(stream)?;
    stream.theopoula(&TheoPouLa::default(), StepKey::at(0), &mut model.list(stream)?)?;
    model.state(stream)
}

/// The gradients arrive by a copy that nothing waits for, so a step on another stream reads stale ones.
fn steps_run_on_the_callers_memory_and_stream(ours: &Stream) -> Outcome {
    const BYTES: usize = 4 * LEN;
    let (source, [expected, _]) = (Model::new(ours)?, after_one_step(ours)?);
    let (mut own_stream, mut flat) = (ptr::null_mut(), 0);
    // SAFETY: this is a caller's ordinary use of the driver, within one allocation of enough bytes.
    in_primary_context(|| unsafe {
        let context = current_context();
        ok(sys::cuStreamCreate(&mut own_stream, 1));
        ok(sys::cuMemAlloc_v2(&mut flat, 3 * BYTES + 4));
        for handle in [own_stream, ptr::null_mut()] {
            let [weights, gradients, momentum] =
                [0, 1, 2].map(|index| flat + 4 + (index * BYTES) as u64);
            let slice =
                |address| ours.cuda().slice_from_raw(address as *const c_void, LEN, Format::F32);
            let mut list = ours.list(&[Tensor::theopoula(
                slice(weights)?,
                slice(gradients)?,
                slice(momentum)?,
            )?])?;

            ok(sys::cuMemsetD8Async(flat, 0, 3 * BYTES + 4, handle));
            ok(sys::cuMemcpyDtoDAsync_v2(
                weights,
                source.weights.as_slice().as_ptr() as u64,
                BYTES,
                handle,
            ));
            ok(sys::cuMemcpyDtoDAsync_v2(
                gradients,
                source.gradients.as_slice().as_ptr() as u64,
                BYTES,
                handle,
            ));
            ours.cuda().stream_from_raw(handle.cast()).theopoula(
                &TheoPouLa::default(),
                StepKey::at(0),
                &mut list,
            )?;
            let mut found = vec![0.0_f32; LEN];
            ok(sys::cuMemcpyDtoHAsync_v2(found.as_mut_ptr().cast(), weights, BYTES, handle));
            ok(sys::cuStreamSynchronize(handle));
            assert_eq!((found, current_context()), (expected.clone(), context));
        }
        ok(sys::cuMemFree_v2(flat));
        ok(sys::cuStreamDestroy_v2(own_stream));
        Ok(())
    })
}

fn any_thread_may_step_and_keeps_its_context(stream: &Stream) -> Outcome {
    let models = (0..4).map(|_| Model::new(stream)).collect::<Result<Vec<_>, _>>()?;
    let lists = models.iter().map(|model| model.list(stream)).collect::<Result<Vec<_>, _>>()?;
    thread::scope(|scope| {
        for (index, mut list) in lists.into_iter().enumerate() {
            scope.spawn(move || {
                let own = stream.cuda().stream().unwrap();
                let stream = if index % 2 == 0 { stream } else { &own };
                stream.theopoula(&TheoPouLa::default(), StepKey::at(0), &mut list).unwrap();
                stream.synchronise().unwrap();
                drop(list);
                assert!(current_context().is_null());
            });
        }
    });
    let expected = after_one_step(stream)?;
    models.iter().try_for_each(|model| model.state(stream).map(|state| assert_eq!(state, expected)))
}

/// The safe interface rests on this.
fn dropping_a_buffer_waits_for_its_work(stream: &Stream) -> Outcome {
    let buffer = stream.zeros::<u8>(128 << 20)?;
    (0..30).try_for_each(|_| stream.clear(&buffer))?;
    drop(buffer);
    // SAFETY: the stream is alive.
    in_primary_context(|| ok(unsafe { sys::cuStreamQuery(stream.as_ptr().cast()) }));
    Ok(())
}

fn a_step_neither_allocates_nor_waits(stream: &Stream) -> Outcome {
    let (model, setting_up) = costs_of(|| Model::new(stream));
    let model = model?;
    let mut list = model.list(stream)?;
    let (stepped, stepping) =
        costs_of(|| stream.theopoula(&TheoPouLa::default(), StepKey::at(0), &mut list));
    stepped?;
    assert!(setting_up.is_none_or(|costs| costs.allocations == 3 && costs.waits > 0));
    assert_eq!(stepping.unwrap_or_default(), Costs::default());
    assert_eq!(model.state(stream)?, after_one_step(stream)?);
    Ok(())
}

fn pinned_host_memory_is_refused(stream: &Stream) -> Outcome {
    let mut pinned = ptr::null_mut();
    // SAFETY: the slice is not used.
    in_primary_context(|| unsafe {
        ok(sys::cuMemAllocHost_v2(&mut pinned, 32));
        assert_refused(
            stream.cuda().slice_from_raw(pinned, 8, Format::F32),
            "not in device memory",
        );
        ok(sys::cuMemFreeHost(pinned));
    });
    Ok(())
}

/// More tensors than one launch rewrites, which move to other alignments.
fn a_list_follows_buffers_that_move(stream: &Stream) -> Outcome {
    let (first, second) = (Model::new(stream)?, Model::new(stream)?);
    fn cut(model: &Model, start: usize, len: usize) -> Result<Vec<Tensor<'_, 1, 1>>, Error> {
        let tensor = |index: usize| {
            let span = || start + index * len..start + (index + 1) * len;
            Tensor::theopoula(
                model.weights.slice(span())?,
                model.gradients.slice(span())?,
                model.momentum.slice(span())?,
            )
        };
        (0..99).map(tensor).collect()
    }
    let mut list = stream.list(&cut(&first, 0, 10)?)?;
    stream.theopoula(&TheoPouLa::default(), StepKey::at(0), &mut list)?;
    assert_refused(
        stream.rebind(&mut list, &cut(&second, 0, 9)?),
        "the list's lengths and formats",
    );
    stream.rebind(&mut list, &cut(&second, 7, 10)?)?;
    stream.theopoula(&TheoPouLa::default(), StepKey::at(0), &mut list)?;

    let [stepped, _] = after_one_step(stream)?;
    for (model, span) in [(&first, 0..990), (&second, 7..997)] {
        let mut expected = pattern(1.0);
        expected[span.clone()].copy_from_slice(&stepped[span]);
        assert_eq!(stream.download(&model.weights)?, expected);
    }
    Ok(())
}

fn the_norm_does_not_depend_on_addresses(stream: &Stream) -> Outcome {
    let values: Vec<f64> = (0..50_000).map(|index| f64::from(index).sin()).collect();
    let norm_at = |offset: usize| {
        let (flat, norm) =
            (stream.zeros::<f64>(2 * values.len() + offset)?, stream.zeros::<f64>(3)?);
        let [x, h] = [0, values.len()]
            .map(|start| flat.slice(offset + start..offset + start + values.len()).unwrap());
        stream.write(h, &values)?;
        stream.uniform_norm(
            &Langevin::new(0.01, 1.0),
            &norm,
            &mut stream.list(&[Tensor::langevin(x, h)?])?,
        )?;
        stream.download(&norm)
    };
    let aligned = norm_at(0)?;
    assert!((aligned[0] - values.iter().map(|value| value * value).sum::<f64>()).abs() < 1e-8);
    [0, 1, 6, 33]
        .into_iter()
        .try_for_each(|offset| norm_at(offset).map(|norm| assert_eq!(norm, aligned)))
}
