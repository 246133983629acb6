//! The CUDA backend's lists, of whichever kind C has asked for.
//!
//! Every unsafe function here needs a stream of the list's device, and device memory that stays
//! allocated until the work that is queued on it has finished.

use std::ffi::c_void;

use sgtula_cuda::{
    AdamWList, Controls, Counts, Cuda, FoldedList, Format, LangevinList, Slice, State, Stream,
    Tensor, TensorList, TheoPouLaList, Weights,
};
use sgtula_stateless::config::{
    sgtula_adamw_config, sgtula_langevin_config, sgtula_theopoula_config,
};
use sgtula_stateless::pointer::Array;

use super::sgtula_cuda_controls;
use crate::check::{Checked, Extent, List, Role, unknown_rule, wrong_rule};
use crate::error::{Error, Result};
use crate::tensor::*;

type Handle = *mut c_void;

pub struct DeviceList {
    cuda: Cuda,
    rule: sgtula_rule,
    kind: Kind,
}

enum Kind {
    TheoPouLa(TheoPouLaList<'static>),
    Folded(FoldedList<'static>),
    AdamW(AdamWList<'static>),
    Langevin(LangevinList<'static>),
}

/// Evaluates an expression on the list, whatever its kind.
macro_rules! on_any {
    ($kind:expr, |$list:ident| $body:expr) => {
        match $kind {
            Kind::TheoPouLa($list) => $body,
            Kind::Folded($list) => $body,
            Kind::AdamW($list) => $body,
            Kind::Langevin($list) => $body,
        }
    };
}

/// The caller's stream and the list, if it is of this kind.
macro_rules! open {
    ($self:ident, $kind:ident, $stream:ident) => {
        match &mut $self.kind {
            // SAFETY: as the caller vouches.
            Kind::$kind(list) => (unsafe { $self.cuda.stream_from_raw($stream) }, list),
            _ => return Err(wrong_rule()),
        }
    };
}

impl DeviceList {
    pub unsafe fn new(cuda: &Cuda, rule: sgtula_rule, list: &List, stream: Handle) -> Result<Self> {
        // SAFETY: as the caller vouches.
        let kind = unsafe {
            let stream = cuda.stream_from_raw(stream);
            match rule {
                SGTULA_RULE_THEOPOULA => Kind::TheoPouLa(made(&stream, rule, list)?),
                SGTULA_RULE_THEOPOULA_FOLDED => Kind::Folded(made(&stream, rule, list)?),
                SGTULA_RULE_ADAMW => Kind::AdamW(made(&stream, rule, list)?),
                SGTULA_RULE_LANGEVIN => Kind::Langevin(made(&stream, rule, list)?),
                _ => return Err(unknown_rule()),
            }
        };
        Ok(Self { cuda: cuda.clone(), rule, kind })
    }

    pub unsafe fn rebind(&mut self, tensors: &List, stream: Handle) -> Result {
        // SAFETY: as the caller vouches.
        unsafe {
            let stream = self.cuda.stream_from_raw(stream);
            on_any!(&mut self.kind, |list| {
                Ok(stream.rebind(list, &borrowed(&self.cuda, self.rule, tensors)?)?)
            })
        }
    }

    pub unsafe fn set_controls(&mut self, given: sgtula_cuda_controls) -> Result {
        let value = |name, data: *const c_void, format| {
            // SAFETY: as the caller vouches.
            let slice =
                (!data.is_null()).then(|| unsafe { self.cuda.slice_from_raw(data, 1, format) });
            slice.transpose().map_err(|error| Error::from(error).within(name))
        };
        let number =
            |name, sgtula_const_buffer { data, format }| value(name, data, element(format));
        let controls = Controls {
            step: value("step", given.step.cast(), Format::U64)?,
            step_size: number("step_size", given.step_size)?,
            threshold: number("threshold", given.threshold)?,
            gradient_scale: number("gradient_scale", given.gradient_scale)?,
            skip: value("skip", given.skip.cast(), Format::F32)?,
        };
        Ok(on_any!(&mut self.kind, |list| list.set_controls(controls))?)
    }

    pub unsafe fn take_counts(&mut self, stream: Handle) -> Result<Counts> {
        // SAFETY: as the caller vouches.
        let stream = unsafe { self.cuda.stream_from_raw(stream) };
        Ok(on_any!(&mut self.kind, |list| stream.take_counts(list))?)
    }

    pub unsafe fn theopoula(
        &mut self,
        config: sgtula_theopoula_config,
        step: u64,
        stream: Handle,
    ) -> Result {
        let (stream, list) = open!(self, TheoPouLa, stream);
        Ok(stream.theopoula(&config.settings(), config.key(step), list)?)
    }

    pub unsafe fn folded(
        &mut self,
        config: sgtula_theopoula_config,
        step: u64,
        stream: Handle,
    ) -> Result {
        let (stream, list) = open!(self, Folded, stream);
        Ok(stream.theopoula_folded(&config.settings(), config.key(step), config.fold()?, list)?)
    }

    pub unsafe fn adamw(
        &mut self,
        config: sgtula_adamw_config,
        step: u64,
        stream: Handle,
    ) -> Result {
        let (stream, list) = open!(self, AdamW, stream);
        Ok(stream.adamw(&config.settings(), config.key(step), list)?)
    }

    pub unsafe fn langevin(
        &mut self,
        config: sgtula_langevin_config,
        step: u64,
        stream: Handle,
    ) -> Result {
        let (stream, list) = open!(self, Langevin, stream);
        Ok(stream.langevin(&config.settings(), config.scheme()?, config.key(step), list)?)
    }

    pub unsafe fn uniform_norm(
        &mut self,
        config: sgtula_langevin_config,
        norm: *const f64,
        stream: Handle,
    ) -> Result {
        let (stream, list) = open!(self, Langevin, stream);
        // SAFETY: as the caller vouches.
        Ok(stream.uniform_norm(&config.settings(), unsafe { sums(&self.cuda, norm) }?, list)?)
    }

    pub unsafe fn uniform_apply(
        &mut self,
        config: sgtula_langevin_config,
        step: u64,
        norm: *const f64,
        stream: Handle,
    ) -> Result {
        let (stream, list) = open!(self, Langevin, stream);
        // SAFETY: as the caller vouches.
        let norm = unsafe { sums(&self.cuda, norm) }?;
        Ok(stream.uniform_apply(&config.settings(), norm, config.key(step), list)?)
    }
}

unsafe fn sums(cuda: &Cuda, norm: *const f64) -> Result<Slice<'static>> {
    Array::new("norm", norm, 3)?;
    // SAFETY: as the caller vouches.
    let slice = unsafe { cuda.slice_from_raw(norm.cast(), 3, Format::F64) };
    slice.map_err(|error| Error::from(error).within("norm"))
}

/// A format that C has not defined counts as bytes, which the backend then refuses.
fn element(format: sgtula_format) -> Format {
    match format {
        SGTULA_FORMAT_F32 => Format::F32,
        SGTULA_FORMAT_F64 => Format::F64,
        SGTULA_FORMAT_BF16 => Format::Bf16,
        SGTULA_FORMAT_F16 => Format::F16,
        _ => Format::U8,
    }
}

/// A tensor's buffers on the device, by role.
type Buffers<'b> = &'b dyn Fn(Role) -> Result<Slice<'static>>;

/// A tensor for one kind of step.
trait Assemble: Sized {
    fn assemble(given: &sgtula_tensor, weights: Weights<'static>, buffer: Buffers) -> Result<Self>;
}

impl Assemble for Tensor<'static, 1, 1> {
    fn assemble(given: &sgtula_tensor, weights: Weights<'static>, buffer: Buffers) -> Result<Self> {
        let momentum = match (buffer(Role::Momentum)?, given.scales.is_null()) {
            (values, true) => State::Plain(values),
            (codes, false) => State::Blockwise { codes, scales: buffer(Role::Scales)? },
        };
        Ok(Tensor::theopoula(weights, buffer(Role::Gradients)?, momentum)?)
    }
}

impl Assemble for Tensor<'static, 0, 1> {
    fn assemble(_: &sgtula_tensor, weights: Weights<'static>, buffer: Buffers) -> Result<Self> {
        Ok(Tensor::folded(weights, buffer(Role::Momentum)?)?)
    }
}

impl Assemble for Tensor<'static, 1, 2> {
    fn assemble(_: &sgtula_tensor, weights: Weights<'static>, buffer: Buffers) -> Result<Self> {
        let (momentum, variance) = (buffer(Role::Momentum)?, buffer(Role::Variance)?);
        Ok(Tensor::adamw(weights, buffer(Role::Gradients)?, momentum, variance)?)
    }
}

impl Assemble for Tensor<'static, 1, 0> {
    fn assemble(_: &sgtula_tensor, weights: Weights<'static>, buffer: Buffers) -> Result<Self> {
        Ok(Tensor::langevin(weights, buffer(Role::Gradients)?)?)
    }
}

unsafe fn borrowed<T: Assemble>(cuda: &Cuda, rule: sgtula_rule, list: &List) -> Result<Vec<T>> {
    let assemble = |(index, tensor): (usize, &sgtula_tensor)| {
        let buffer = |role: Role| {
            let span = tensor.span(role);
            // SAFETY: as the caller vouches.
            let slice = unsafe { cuda.slice_from_raw(span.data, span.len, element(span.format)) };
            slice.map_err(|error| Error::from(error).within(role.of(index)))
        };
        let weights = match tensor.master.data.is_null() {
            true => Weights::Plain(buffer(Role::Weights)?),
            false => Weights::Master(buffer(Role::Master)?, buffer(Role::Weights)?),
        };
        T::assemble(tensor, weights, &buffer)
    };
    Checked::new(list, rule, Extent::default())?.iter().map(assemble).collect()
}

unsafe fn made<const G: usize, const S: usize>(
    stream: &Stream,
    rule: sgtula_rule,
    list: &List,
) -> Result<TensorList<'static, G, S>>
where
    Tensor<'static, G, S>: Assemble,
{
    // SAFETY: as the caller vouches.
    Ok(stream.list(&unsafe { borrowed(stream.cuda(), rule, list) }?)?)
}
