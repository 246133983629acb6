//! A list of tensors, with the bind groups that all of its steps use.

use bytemuck::{Pod, Zeroable};
use sgtula_core::Error as Invalid;
use wgpu::BufferUsages as Usages;

use super::pieces::{QUAD, cut};
use super::plan::{MOST_COORDINATES, NORM_BYTES};
use super::programs::{Access, NORM_ROUNDS, PIECE_BINDING, SKIPPED_BINDING};
use super::tensor::{Tensor, check_overlaps};
use crate::shaders::THREADS;
use crate::{Error, Gpu};

const COUNT_BYTES: u64 = size_of::<u64>() as u64;

/// Tensors that a step treats as one vector, whose coordinates are numbered on from `key.offset`.
/// It comes from [`Gpu::list`], and keeps their buffers alive.
#[derive(Debug)]
pub struct TensorList<const GRADIENTS: usize, const STATES: usize> {
    pub(super) gpu: Gpu,
    pub(super) pieces: Vec<Piece>,
    /// SG-TULAu's norm, and then its partial sums. Only a Langevin list has them.
    pub(super) sums: Option<(wgpu::Buffer, wgpu::BindGroup)>,
}

/// From [`Tensor::langevin`].
pub type LangevinList = TensorList<1, 0>;
/// From [`Tensor::theopoula`].
pub type TheoPouLaList = TensorList<1, 1>;
/// From [`Tensor::folded`].
pub type FoldedList = TensorList<0, 1>;
/// From [`Tensor::adamw`].
pub type AdamWList = TensorList<1, 2>;

/// What one dispatch updates.
#[derive(Debug)]
pub(super) struct Piece {
    pub access: Access,
    pub group: wgpu::BindGroup,
    pub workgroups: u32,
    /// Its own, since wgpu puts a barrier between dispatches that may write the same buffer.
    skipped: wgpu::Buffer,
}

/// The `Piece` of piece.wgsl.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Place {
    firsts: [u32; 4],
    start: u64,
    len: u32,
    first_sum: u32,
}

impl Gpu {
    /// Checks `tensors` and binds them. This allocates, so do it once.
    pub fn list<const G: usize, const S: usize>(
        &self,
        tensors: &[Tensor<G, S>],
    ) -> Result<TensorList<G, S>, Error> {
        check_overlaps(tensors)?;
        let total: u64 = tensors.iter().map(|tensor| tensor.len as u64).sum();
        Invalid::check_setting(total <= MOST_COORDINATES, "a list's length", "at most 2^34")?;
        let (mut cuts, mut start) = (Vec::new(), 0);
        for tensor in tensors {
            cuts.extend(cut(tensor, self.limits()).map(|cut| (tensor, start, cut)));
            start += tensor.len as u64;
        }
        let stride = self.uniform_stride::<Place>();
        let places = self.allocate(cuts.len() as u128 * u128::from(stride), Usages::UNIFORM)?;
        let mut place_bytes = Vec::new();
        let (layouts, mut pieces, mut sums) = (self.layouts()?, Vec::new(), 1);
        for (tensor, start, cut) in cuts {
            let (start, len) = (start + cut.range.start as u64, cut.range.len() as u32);
            let mut place = Place { firsts: [0; 4], start, len, first_sum: sums };
            let skipped = self.allocate(COUNT_BYTES.into(), Usages::STORAGE)?;
            let (offset, size) = (place_bytes.len() as u64, wgpu::BufferSize::new(stride));
            let mut bindings = vec![
                (PIECE_BINDING, wgpu::BufferBinding { buffer: &places, offset, size }),
                (SKIPPED_BINDING, skipped.as_entire_buffer_binding()),
            ];
            for (slot, slice) in tensor.slices() {
                let (binding, first) = cut.binding(slice, self.limits());
                bindings.push((slot as u32, binding));
                place.firsts[slot] = first;
            }
            place_bytes.extend(bytemuck::bytes_of(&place));
            place_bytes.resize((offset + stride) as usize, 0);

            let formats = tensor.buffers.each_ref().map(|slice| Some(slice.as_ref()?.format));
            let access = Access { formats, is_wide: cut.is_wide };
            let group = self.guarded(|| Ok(self.bind(layouts.piece(access), bindings)))?;
            let workgroups = len.div_ceil(QUAD as u32 * THREADS);
            sums += workgroups.div_ceil(NORM_ROUNDS);
            pieces.push(Piece { access, group, workgroups, skipped });
        }
        self.write_bytes(&places, 0, &place_bytes)?;
        let sums = (S == 0).then(|| {
            let buffer = self.allocate((u64::from(sums) * NORM_BYTES).into(), Usages::STORAGE)?;
            let bindings = [(0, buffer.as_entire_buffer_binding())];
            self.guarded(|| Ok((buffer.clone(), self.bind(&layouts.sums, bindings))))
        });
        Ok(TensorList { gpu: self.clone(), pieces, sums: sums.transpose()? })
    }

    /// Waits, and returns how many coordinates the list's submitted steps have skipped since this was
    /// last called: those whose gradient, or folded momentum, was not finite.
    pub fn take_skipped<const G: usize, const S: usize>(
        &self,
        list: &mut TensorList<G, S>,
    ) -> Result<u64, Error> {
        list.check_gpu(self)?;
        let counts: Vec<u64> =
            self.read(list.pieces.iter().map(|piece| (&piece.skipped, 0..COUNT_BYTES)))?;
        for (piece, _) in list.pieces.iter().zip(&counts).filter(|&(_, &count)| count > 0) {
            self.write_bytes(&piece.skipped, 0, &[0; COUNT_BYTES as usize])?;
        }
        Ok(counts.iter().sum())
    }
}

impl<const G: usize, const S: usize> TensorList<G, S> {
    pub(super) fn check_gpu(&self, gpu: &Gpu) -> Result<(), Error> {
        Error::check_buffer(self.gpu.is(gpu), "the list", "was made by another Gpu")
    }
}
