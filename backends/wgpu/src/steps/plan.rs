//! One step's settings, as the shaders read them.

use std::array;
use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};
use sgtula_core::StepKey;
use sgtula_core::noise::CounterKey;

use crate::shaders::{KernelWords, ToWords, padded};
use crate::{Error, Gpu};

pub(super) const MOST_COORDINATES: u64 = 1 << 34;
/// Enough for every upper half that a list's indices can have, and for the one after.
pub(super) const DITHERS: usize = (MOST_COORDINATES >> 32) as usize + 2;
pub(super) const NORM_BYTES: u64 = size_of::<[f32; 4]>() as u64;
const SLOTS_PER_PAGE: u64 = 256;

/// The `Plan` of piece.wgsl.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Plan {
    kernel: KernelWords,
    key: [u32; 4],
    offset: u64,
    zeros: [u32; 2],
    norm: [f32; 4],
    dithers: [[u32; 4]; DITHERS],
}

/// Where a plan is on the device.
///
/// No slot is written twice, because only the owner of an encoder knows when it is submitted. wgpu
/// frees a full page once its last step has run.
#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub page: wgpu::Buffer,
    pub group: wgpu::BindGroup,
    pub offset: u32,
}

impl Slot {
    pub fn norm_offset(&self) -> u64 {
        u64::from(self.offset) + offset_of!(Plan, norm) as u64
    }
}

impl Gpu {
    /// The distance between values of `T` in a uniform buffer.
    pub(super) fn uniform_stride<T>(&self) -> u64 {
        let alignment = self.limits().min_uniform_buffer_offset_alignment;
        (size_of::<T>() as u64).next_multiple_of(alignment.into())
    }

    pub(super) fn plan(&self, kernel: KernelWords, key: StepKey) -> Result<Slot, Error> {
        let (counter, high) = (CounterKey::new(key), (key.offset >> 32) as u32);
        let dither =
            |later: usize| padded(&counter.dither(high.wrapping_add(later as u32)).to_words());
        let dithers = array::from_fn(dither);
        let plan =
            Plan { kernel, key: counter.to_words(), offset: key.offset, dithers, ..Plan::zeroed() };
        let slot = self.next_slot()?;
        self.write_bytes(&slot.page, slot.offset.into(), bytemuck::bytes_of(&plan)).map(|()| slot)
    }

    fn next_slot(&self) -> Result<Slot, Error> {
        let (layouts, stride) = (self.layouts()?, self.uniform_stride::<Plan>());
        let mut last = self.cache().last_slot();
        let next = match last.take() {
            Some(slot) if u64::from(slot.offset) + stride < slot.page.size() => {
                Slot { offset: slot.offset + stride as u32, ..slot }
            }
            _ => {
                let bytes = SLOTS_PER_PAGE * stride;
                let page = self.allocate(bytes.into(), wgpu::BufferUsages::UNIFORM)?;
                // Or wgpu would zero the first slot at the page's first submission, which may be
                // another thread's, and come after that slot's plan.
                self.write_bytes(&page, 0, &vec![0; bytes as usize])?;
                let size = wgpu::BufferSize::new(stride);
                let binding = wgpu::BufferBinding { buffer: &page, offset: 0, size };
                let group = self.guarded(|| Ok(self.bind(&layouts.plan, [(0, binding)])))?;
                Slot { page, group, offset: 0 }
            }
        };
        Ok(last.insert(next).clone())
    }
}
