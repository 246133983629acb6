//! Batches on NVIDIA GPUs, queued on PyTorch's current stream.
//!
//! Every unsafe function here needs buffers that stay allocated until the work that is queued on
//! that stream has finished. PyTorch's allocator reuses memory in the order of the stream.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::intern;
use pyo3::prelude::*;
use sgtula_core::SquaredNorm;
use sgtula_cuda::{
    Controls, Cuda, Error, FoldedList, LangevinList, Slice, State, Stream, Tensor, TensorList,
    TheoPouLaList, Weights,
};

use super::NoRoom;
use super::batch::Batch;
use super::buffers::Buffers;
use super::options::{FOLD, Rule};
use super::parameters::Host;
use super::view::{Device, Format, Span};

/// Making a list waits for the device, so this many are kept beyond those in use.
const MOST_IDLE_LISTS: usize = 64;

pub fn failed(error: Error) -> PyErr {
    PyRuntimeError::new_err(error.to_string())
}

/// A failure before any value has changed.
pub fn not_begun(error: Error) -> PyErr {
    const CUDA_ERROR_OUT_OF_MEMORY: u32 = 2;
    match error {
        Error::OutOfMemory { .. } | Error::Driver { code: CUDA_ERROR_OUT_OF_MEMORY, .. } => {
            NoRoom::new_err(error.to_string())
        }
        other => failed(other),
    }
}

/// A device's kernels are loaded once. Call it with the GIL, so that no fork finds it locked.
fn open(ordinal: u32) -> Result<Cuda, Error> {
    static DEVICES: Mutex<BTreeMap<u32, Cuda>> = Mutex::new(BTreeMap::new());
    let mut devices = DEVICES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(cuda) = devices.get(&ordinal) {
        return Ok(cuda.clone());
    }
    let cuda = Cuda::open(ordinal)?;
    Ok(devices.entry(ordinal).or_insert(cuda).clone())
}

/// Where a batch is queued, and the loss scaler's values there.
pub struct Queue {
    stream: Stream,
    skip: Option<Span>,
    gradient_scale: Option<Span>,
}

impl Queue {
    /// `scaler` keeps the tensors that it hands out.
    pub fn new(
        host: &Host<'_, '_>,
        ordinal: u32,
        scaler: Option<&Bound<'_, PyAny>>,
        batch: &Batch,
    ) -> PyResult<Self> {
        let py = host.object.py();
        let handle = host.object.call_method1(intern!(py, "stream"), (ordinal,))?.extract()?;
        let cuda = open(ordinal).map_err(not_begun)?;
        // SAFETY: PyTorch works in the primary context, and its current stream outlives this step.
        let stream = unsafe { cuda.stream_from_raw(ptr::without_provenance_mut(handle)) };
        let mut values: [Option<Bound<'_, PyAny>>; 2] = [None, None];
        if let Some(scaler) = scaler {
            let mut rule = batch.rule;
            values =
                scaler.call_method1("on_device", (ordinal, *rule.gradient_scale()))?.extract()?;
        }
        let [skip, gradient_scale] = values.map(|value| {
            let view = |value| host.reader.view(&value).map(|view| view.span);
            let unfit =
                || PyRuntimeError::new_err("the loss scaler's values must be plain tensors");
            value.map(|value| view(value).ok_or_else(unfit)).transpose()
        });
        Ok(Self { stream, skip: skip?, gradient_scale: gradient_scale? })
    }
}

enum AnyList {
    TheoPouLa(TheoPouLaList<'static>),
    Folded(FoldedList<'static>),
    Langevin(LangevinList<'static>),
}

/// Evaluates an expression on the list, whatever its kind.
macro_rules! with_list {
    ($any:expr, $list:ident => $body:expr) => {
        match $any {
            AnyList::TheoPouLa($list) => $body,
            AnyList::Folded($list) => $body,
            AnyList::Langevin($list) => $body,
        }
    };
}

/// A batch's description on its device.
pub struct Resident {
    cuda: Cuda,
    /// The batch's stream of random numbers, which no other batch of a step has.
    owner: u64,
    tensors: Vec<Buffers>,
    /// Whether a failure may have left the device with other addresses than those.
    is_stale: bool,
    list: AnyList,
}

impl Resident {
    fn suits(&self, cuda: &Cuda, batch: &Batch) -> bool {
        let shape =
            |it: &Buffers| it.all().map(|(span, _)| span.map(|span| (span.len, span.format)));
        self.owner == batch.key.stream
            && self.cuda.info().ordinal == cuda.info().ordinal
            && self.tensors.iter().map(shape).eq(batch.tensors.iter().map(shape))
    }

    /// Waits for every stream of the device.
    fn take_skipped(&mut self, host: &Bound<'_, PyAny>) -> PyResult<u64> {
        host.call_method1("wait", (self.cuda.info().ordinal,))?;
        // SAFETY: the default stream always exists.
        let stream = unsafe { self.cuda.stream_from_raw(ptr::null_mut()) };
        let counts = with_list!(&mut self.list, list => stream.take_counts(list));
        Ok(counts.map_err(failed)?.skipped_coordinates)
    }
}

/// An optimiser's lists, from the least recently used.
#[derive(Default)]
pub struct Lists(Vec<Resident>);

impl Lists {
    /// Makes a list for the batch, or points one at its buffers if they have moved.
    pub unsafe fn bind(&mut self, queue: &Queue, batch: &Batch) -> Result<(), Error> {
        let (stream, cuda) = (&queue.stream, queue.stream.cuda());
        let found = self.0.iter().rposition(|resident| resident.suits(cuda, batch));
        // SAFETY: as the caller vouches. A list is only stepped after it has been bound.
        unsafe {
            match found {
                Some(index) => self.0[index..].rotate_left(1),
                None => self.0.push(Resident {
                    cuda: cuda.clone(),
                    owner: batch.key.stream,
                    tensors: batch.tensors.clone(),
                    is_stale: false,
                    list: match batch.rule {
                        Rule::TheoPouLa(_) => AnyList::TheoPouLa(new_list(stream, batch)?),
                        Rule::Folded(_) => AnyList::Folded(new_list(stream, batch)?),
                        Rule::Langevin(..) => AnyList::Langevin(new_list(stream, batch)?),
                    },
                }),
            }
            let resident = self.of(batch);
            if resident.is_stale || resident.tensors != batch.tensors {
                resident.is_stale = true;
                with_list!(&mut resident.list, list => stream.rebind(list, &tensors(cuda, batch)?))?;
                resident.tensors.clone_from(&batch.tensors);
                resident.is_stale = false;
            }
            let controls = Controls {
                skip: optional(cuda, queue.skip)?,
                gradient_scale: optional(cuda, queue.gradient_scale)?,
                ..Controls::default()
            };
            with_list!(&mut resident.list, list => list.set_controls(controls))
        }
    }

    fn of(&mut self, batch: &Batch) -> &mut Resident {
        let mut latest_first = self.0.iter_mut().rev();
        latest_first
            .find(|resident| resident.owner == batch.key.stream)
            .expect("the batch has been bound")
    }

    /// Queues the step of a batch that has just been bound. With `norm`, which is SG-TULAu's if
    /// other batches share it, this waits.
    pub fn step(
        &mut self,
        Queue { stream, .. }: &Queue,
        batch: &Batch,
        norm: Option<&SquaredNorm>,
    ) -> Result<(), Error> {
        match (&batch.rule, &mut self.of(batch).list) {
            (Rule::TheoPouLa(settings), AnyList::TheoPouLa(list)) => {
                stream.theopoula(settings, batch.key, list)
            }
            (Rule::Folded(settings), AnyList::Folded(list)) => {
                stream.theopoula_folded(settings, batch.key, FOLD, list)
            }
            (Rule::Langevin(settings, scheme), AnyList::Langevin(list)) => {
                let Some(norm) = norm.filter(|_| batch.rule.is_uniform()) else {
                    return stream.langevin(settings, *scheme, batch.key, list);
                };
                let norm = stream.upload(&norm.to_array())?;
                stream.uniform_apply(settings, &norm, batch.key, list)?;
                stream.synchronise()
            }
            _ => unreachable!("an optimiser takes one kind of step"),
        }
    }

    /// The part of SG-TULAu's norm of a batch that has just been bound. This waits.
    pub fn norm(
        &mut self,
        Queue { stream, .. }: &Queue,
        batch: &Batch,
    ) -> Result<SquaredNorm, Error> {
        let mut parts = [0.0; 3];
        if let (Rule::Langevin(settings, _), AnyList::Langevin(list)) =
            (&batch.rule, &mut self.of(batch).list)
        {
            let norm = stream.zeros::<f64>(parts.len())?;
            stream.uniform_norm(settings, &norm, list)?;
            stream.read(&norm, &mut parts)?;
        }
        Ok(SquaredNorm::from_array(parts)?)
    }

    /// Drops the lists that have been idle for longest, and adds their counts to `skipped`.
    pub fn trim(
        &mut self,
        host: &Bound<'_, PyAny>,
        batches: &[Batch],
        skipped: &mut u64,
    ) -> PyResult<()> {
        let in_use = batches.iter().filter(|batch| batch.device != Device::Cpu).count();
        while self.0.len() > in_use + MOST_IDLE_LISTS {
            *skipped += self.0[0].take_skipped(host)?;
            self.0.remove(0);
        }
        Ok(())
    }

    /// Adds every list's count to `skipped`. This waits.
    pub fn collect(&mut self, host: &Bound<'_, PyAny>, skipped: &mut u64) -> PyResult<()> {
        self.0
            .iter_mut()
            .try_for_each(|resident| resident.take_skipped(host).map(|count| *skipped += count))
    }
}

unsafe fn slice(cuda: &Cuda, Span { address, len, format }: Span) -> Result<Slice<'static>, Error> {
    let format = match format {
        Format::U8 => sgtula_cuda::Format::U8,
        Format::Bf16 => sgtula_cuda::Format::Bf16,
        Format::F16 => sgtula_cuda::Format::F16,
        Format::F32 => sgtula_cuda::Format::F32,
        Format::F64 => sgtula_cuda::Format::F64,
    };
    // SAFETY: as the caller vouches.
    unsafe { cuda.slice_from_raw(ptr::without_provenance(address), len, format) }
}

unsafe fn optional(cuda: &Cuda, span: Option<Span>) -> Result<Option<Slice<'static>>, Error> {
    // SAFETY: as the caller vouches.
    span.map(|span| unsafe { slice(cuda, span) }).transpose()
}

/// The gradients, the momentum and the scales.
type Parts = [Option<Slice<'static>>; 3];

/// A tensor for one kind of step.
trait FromParts: Sized {
    fn from_parts(weights: Weights<'static>, parts: Parts) -> Option<Result<Self, Error>>;
}

impl FromParts for Tensor<'static, 1, 1> {
    fn from_parts(
        weights: Weights<'static>,
        [gradients, momentum, scales]: Parts,
    ) -> Option<Result<Self, Error>> {
        let codes = momentum?;
        let momentum =
            scales.map_or(State::Plain(codes), |scales| State::Blockwise { codes, scales });
        Some(Tensor::theopoula(weights, gradients?, momentum))
    }
}

impl FromParts for Tensor<'static, 0, 1> {
    fn from_parts(
        weights: Weights<'static>,
        [_, momentum, _]: Parts,
    ) -> Option<Result<Self, Error>> {
        Some(Tensor::folded(weights, momentum?))
    }
}

impl FromParts for Tensor<'static, 1, 0> {
    fn from_parts(
        weights: Weights<'static>,
        [gradients, ..]: Parts,
    ) -> Option<Result<Self, Error>> {
        Some(Tensor::langevin(weights, gradients?))
    }
}

unsafe fn tensors<T: FromParts>(cuda: &Cuda, batch: &Batch) -> Result<Vec<T>, Error> {
    // SAFETY: as the caller vouches.
    let tensor = |it: &Buffers| unsafe {
        let own = slice(cuda, it.weights)?;
        let weights = optional(cuda, it.master)?
            .map_or(Weights::Plain(own), |master| Weights::Master(master, own));
        let [gradients, momentum, scales] =
            [it.gradients, it.momentum, it.scales].map(|span| optional(cuda, span));
        T::from_parts(weights, [gradients?, momentum?, scales?])
            .expect("a batch has its rule's buffers")
    };
    batch.tensors.iter().map(tensor).collect()
}

unsafe fn new_list<const G: usize, const S: usize>(
    stream: &Stream,
    batch: &Batch,
) -> Result<TensorList<'static, G, S>, Error>
where
    Tensor<'static, G, S>: FromParts,
{
    // SAFETY: as the caller vouches.
    stream.list(&unsafe { tensors(stream.cuda(), batch) }?)
}
