//! A list of tensors, made ready for steps that neither allocate nor wait.

use std::marker::PhantomData;

use sgtula_core::Error as Invalid;

use super::table::{describe, have_one_shape};
use super::{Controls, Tensor};
use crate::abi::{BATCH_LEN, Entry, Overrides, Plan, Status, Table, WARPS, WriteArguments};
use crate::driver::Layout;
use crate::{Buffer, Error, Stream};

/// A long list gets about this many blocks before each block gets more chunks. That is several
/// times what a large GPU holds at once, so that none of it idles for long at the end.
const PLENTY_OF_BLOCKS: u32 = 8192;
/// With this many chunks to a warp, finding its first costs little.
const MOST_ROUNDS: u32 = 16;
/// The norm has at most this many partial sums, whatever the GPU.
const MOST_NORM_BLOCKS: u32 = 2048;

/// Where things are in a list's memory, in words. The partial sums follow the entries.
const STATUS_WORDS: usize = size_of::<Status>() / 8;
const PLAN_WORDS: usize = size_of::<Plan<f64>>() / 8;
const ENTRY_WORDS: usize = size_of::<Entry>() / 8;

/// Tensors that one launch updates, from [`Stream::list`]. It behaves as their concatenation: the
/// coordinates are numbered on from `key.offset`.
///
/// Any stream of its device may step it, if the caller orders those streams.
#[derive(Debug)]
pub struct TensorList<'a, const GRADIENTS: usize, const STATES: usize> {
    memory: Buffer<u64>,
    entries: Vec<Entry>,
    /// Then any replay may have changed the entries on the device.
    rebound_in_capture: bool,
    pub(super) layout: Layout,
    pub(super) overrides: Overrides,
    tensors: PhantomData<Tensor<'a, GRADIENTS, STATES>>,
}

/// Positions and their subgradients.
pub type LangevinList<'a> = TensorList<'a, 1, 0>;
/// Weights, gradients and momenta.
pub type TheoPouLaList<'a> = TensorList<'a, 1, 1>;
/// Weights, and momenta that the backward pass has added its gradients to.
pub type FoldedList<'a> = TensorList<'a, 0, 1>;
/// Weights, gradients, momenta and variances.
pub type AdamWList<'a> = TensorList<'a, 1, 2>;

/// What a list's steps have left undone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Coordinates whose gradient, or folded momentum, was not finite.
    pub skipped_coordinates: u64,
    /// Steps for which [`Controls::skip`] was set.
    pub skipped_steps: u64,
}

impl<'a, const G: usize, const S: usize> TensorList<'a, G, S> {
    /// Has later steps read these values on the device.
    pub fn set_controls(&mut self, controls: Controls<'a>) -> Result<(), Error> {
        self.overrides = controls.checked(self.memory.cuda(), G, S)?;
        Ok(())
    }

    /// # Safety
    /// The result may be stepped only while its tensors are alive, and it must have no controls.
    #[cfg(feature = "gpt")]
    #[allow(unsafe_code)]
    pub(crate) unsafe fn detached(self) -> TensorList<'static, G, S> {
        let Self { memory, entries, rebound_in_capture, layout, overrides, .. } = self;
        TensorList { memory, entries, rebound_in_capture, layout, overrides, tensors: PhantomData }
    }

    pub(super) fn check_device(&self, stream: &Stream) -> Result<(), Error> {
        self.memory.as_slice().check_device(stream.cuda())
    }

    fn address(&self, word: usize) -> u64 {
        self.memory.as_slice().operand().address + 8 * word as u64
    }

    pub(super) fn status_address(&self) -> u64 {
        self.address(0)
    }

    pub(super) fn plan_address(&self) -> u64 {
        self.address(STATUS_WORDS)
    }

    fn entry_address(&self, index: usize) -> u64 {
        self.address(STATUS_WORDS + PLAN_WORDS + index * ENTRY_WORDS)
    }

    pub(super) fn sums_address(&self) -> u64 {
        self.entry_address(self.entries.len())
    }

    /// How an update shares out the list, and over how many blocks.
    pub(super) fn update_grid(&self) -> (Table, u32) {
        self.grid((chunks(&self.entries) / (WARPS * PLENTY_OF_BLOCKS)).clamp(1, MOST_ROUNDS))
    }

    /// The same for the norm.
    pub(super) fn norm_grid(&self) -> (Table, u32) {
        self.grid(chunks(&self.entries).div_ceil(WARPS * MOST_NORM_BLOCKS).max(1))
    }

    fn grid(&self, rounds: u32) -> (Table, u32) {
        let (chunks, chunks_per_block) = (chunks(&self.entries), rounds * WARPS);
        let entries = self.entries.len() as u32;
        let table = Table { address: self.entry_address(0), entries, chunks, chunks_per_block };
        // The driver refuses an empty grid.
        (table, chunks.div_ceil(chunks_per_block).max(1))
    }

    pub(super) fn restore_entries(&self, stream: &Stream) -> Result<(), Error> {
        if self.rebound_in_capture { self.write_entries(stream) } else { Ok(()) }
    }

    #[allow(unsafe_code)]
    fn write_entries(&self, stream: &Stream) -> Result<(), Error> {
        for (number, batch) in self.entries.chunks(BATCH_LEN).enumerate() {
            let (address, count) = (self.entry_address(number * BATCH_LEN), batch.len() as u64);
            let mut arguments = WriteArguments { address, count, entries: [Entry::default(); _] };
            arguments.entries[..batch.len()].copy_from_slice(batch);
            // SAFETY: the list's memory has room for all of its entries.
            unsafe { stream.launch(stream.cuda().kernels().write_entries, 1, arguments) }?;
        }
        Ok(())
    }
}

fn chunks(entries: &[Entry]) -> u32 {
    entries.last().map_or(0, |entry| entry.end_chunk)
}

impl Stream {
    /// Checks `tensors` and describes them to the device. This allocates and waits, so do it once.
    ///
    /// The list computes in `f64` if any weights or state are that. Other formats mix freely.
    pub fn list<'a, const G: usize, const S: usize>(
        &self,
        tensors: &[Tensor<'a, G, S>],
    ) -> Result<TensorList<'a, G, S>, Error> {
        let (entries, layout) = describe(self.cuda(), tensors)?;
        let norm_blocks = if S == 0 { chunks(&entries).clamp(1, MOST_NORM_BLOCKS) } else { 0 };
        let words =
            STATUS_WORDS + PLAN_WORDS + entries.len() * ENTRY_WORDS + 3 * norm_blocks as usize;
        let (memory, overrides) = (self.zeros(words)?, Overrides::default());
        let list = TensorList {
            memory,
            entries,
            rebound_in_capture: false,
            layout,
            overrides,
            tensors: PhantomData,
        };
        list.write_entries(self)?;
        self.synchronise().map(|()| list)
    }

    /// Points `list` at other buffers of the same lengths and formats, for the steps that are queued
    /// after this. It neither allocates on the device nor waits.
    ///
    /// Graphs of the list's steps follow it to the new buffers. But once it has been rebound during a
    /// capture, each step takes along the buffers that it was queued with, for a few more launches.
    pub fn rebind<'a, const G: usize, const S: usize>(
        &self,
        list: &mut TensorList<'a, G, S>,
        tensors: &[Tensor<'a, G, S>],
    ) -> Result<(), Error> {
        list.check_device(self)?;
        let (entries, layout) = describe(self.cuda(), tensors)?;
        let same = (entries.len(), layout) == (list.entries.len(), list.layout)
            && entries.iter().zip(&list.entries).all(|(new, old)| have_one_shape(new, old));
        Invalid::check_setting(same, "the new tensors", "of the list's lengths and formats")?;
        let capturing = self.is_capturing()?;
        list.entries = entries;
        list.rebound_in_capture |= capturing;
        if capturing { Ok(()) } else { list.write_entries(self) }
    }

    /// Waits for the stream, and returns the list's counts since they were last taken.
    ///
    /// If steps were refused because of a value on the device, this returns [`Error::Refused`]
    /// once, and the counts keep until the next call.
    pub fn take_counts<const G: usize, const S: usize>(
        &self,
        list: &mut TensorList<'_, G, S>,
    ) -> Result<Counts, Error> {
        let mut words = [0_u64; STATUS_WORDS];
        self.read(list.memory.slice(0..STATUS_WORDS)?, &mut words)?;
        // SAFETY: zeros are a `Status`, and the kernels write only valid ones.
        #[allow(unsafe_code)]
        let status: Status = unsafe { std::mem::transmute(words) };
        let Status { skipped_coordinates, skipped_steps, refused_steps, refused } = status;
        let cause = match list.layout {
            Layout::MixedF64 => refused.update::<f64>().err(),
            _ => refused.update::<f32>().err(),
        };
        let (outcome, taken) = match cause.filter(|_| refused_steps > 0) {
            Some(cause) => {
                let first = std::mem::offset_of!(Status, refused_steps) / 8;
                (Err(Error::Refused { steps: refused_steps, cause }), first..STATUS_WORDS)
            }
            None => (Ok(Counts { skipped_coordinates, skipped_steps }), 0..STATUS_WORDS),
        };
        self.clear(list.memory.slice(taken)?)?;
        self.synchronise().and(outcome)
    }
}
