//! Batches on the CPU.
//!
//! Every unsafe function here needs the buffers of a batch on the CPU, which nothing else uses or
//! frees meanwhile. `T` must be the batch's precision.

#![allow(unsafe_code)]

use std::{ptr, slice};

use sgtula_cpu::{Compute, Cpu, Error, Gradients, Scheme, SquaredNorm, State, Tensor, Weights};

use super::batch::Batch;
use super::buffers::Buffers;
use super::options::{FOLD, Rule};
use super::view::{Format, Span};

/// Returns how many coordinates were skipped. `norm` is SG-TULAu's, if other batches share it.
pub unsafe fn step<T: Compute>(
    cpu: &Cpu,
    batch: &Batch,
    norm: Option<&SquaredNorm>,
) -> Result<usize, Error> {
    // SAFETY: as the caller vouches. Each arm borrows each buffer once.
    unsafe {
        match (&batch.rule, norm) {
            (Rule::TheoPouLa(settings), _) => {
                let tensor =
                    |it: &Buffers| Tensor::theopoula(weights::<T>(it), gradients(it), momentum(it));
                cpu.theopoula(settings, batch.key, &mut list(batch, tensor)?)
            }
            (Rule::Folded(settings), _) => {
                let tensor = |it: &Buffers| Tensor::folded(weights::<T>(it), elements(it.momentum));
                cpu.theopoula_folded(settings, batch.key, FOLD, &mut list(batch, tensor)?)
            }
            (Rule::Langevin(settings, Scheme::Uniform), Some(norm)) => {
                cpu.uniform_apply(settings, norm, batch.key, &mut positions::<T>(batch)?)
            }
            (Rule::Langevin(settings, scheme), _) => {
                cpu.langevin(settings, *scheme, batch.key, &mut positions::<T>(batch)?)
            }
        }
    }
}

/// The batch's part of SG-TULAu's norm.
pub unsafe fn norm<T: Compute>(cpu: &Cpu, batch: &Batch) -> Result<SquaredNorm, Error> {
    let Rule::Langevin(settings, _) = &batch.rule else { return Ok(SquaredNorm::default()) };
    // SAFETY: as the caller vouches.
    cpu.uniform_norm(settings, &mut unsafe { positions::<T>(batch) }?)
}

fn list<E>(batch: &Batch, tensor: impl Fn(&Buffers) -> Result<E, Error>) -> Result<Vec<E>, Error> {
    batch.tensors.iter().map(tensor).collect()
}

unsafe fn positions<'a, T: Compute>(batch: &Batch) -> Result<Vec<Tensor<'a, T, 1, 0>>, Error> {
    // SAFETY: as the caller vouches.
    list(batch, |it| unsafe { Tensor::langevin(weights::<T>(it), gradients(it)) })
}

/// `E` must be the span's format. A missing span is empty, which the backend refuses.
unsafe fn elements<'a, E>(span: Option<Span>) -> &'a mut [E] {
    let Some(Span { address, len, .. }) = span else { return &mut [] };
    // SAFETY: a batch's buffers are flat and aligned, and those that it writes to overlap nothing.
    unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), len) }
}

unsafe fn weights<'a, T>(buffers: &Buffers) -> Weights<'a, T> {
    let (own, master) = (Some(buffers.weights), buffers.master);
    // SAFETY: each arm has the weights' format. A master is `f32`, as is then the batch.
    unsafe {
        match (buffers.weights.format, master) {
            (Format::Bf16, None) => Weights::Bf16(elements(own)),
            (Format::Bf16, Some(_)) => Weights::MasterBf16(elements(master), elements(own)),
            (Format::F16, None) => Weights::F16(elements(own)),
            (Format::F16, Some(_)) => Weights::MasterF16(elements(master), elements(own)),
            (Format::F32 | Format::F64, _) => Weights::Full(elements(own)),
            (Format::U8, _) => unreachable!("bytes were refused as weights"),
        }
    }
}

unsafe fn gradients<'a>(buffers: &Buffers) -> Gradients<'a> {
    let Some(Span { address, len, format }) = buffers.gradients else { return Gradients::F32(&[]) };
    let data = ptr::with_exposed_provenance::<u8>(address);
    // SAFETY: each arm has the span's format. Gradients may be shared, so these are not `&mut`.
    unsafe {
        match format {
            Format::Bf16 => Gradients::Bf16(slice::from_raw_parts(data.cast(), len)),
            Format::F16 => Gradients::F16(slice::from_raw_parts(data.cast(), len)),
            Format::F32 => Gradients::F32(slice::from_raw_parts(data.cast(), len)),
            Format::F64 => Gradients::F64(slice::from_raw_parts(data.cast(), len)),
            Format::U8 => unreachable!("bytes were refused as gradients"),
        }
    }
}

unsafe fn momentum<'a, T>(buffers: &Buffers) -> State<'a, T> {
    let Buffers { momentum, scales, .. } = *buffers;
    // SAFETY: each arm has the span's format, and a full momentum has the batch's precision.
    unsafe {
        match momentum.map(|span| span.format) {
            Some(Format::U8) => {
                State::Blockwise { codes: elements(momentum), scales: elements(scales) }
            }
            Some(Format::Bf16) => State::Bf16(elements(momentum)),
            _ => State::Full(elements(momentum)),
        }
    }
}
