//! One tensor's buffers, checked to agree in length.

use sgtula_core::{Error as Invalid, Extent};

use crate::{Error, Format, Slice};

/// In the order of their bindings. The shaders call them the same.
pub(super) const BUFFER_NAMES: [&str; 4] = ["weights", "gradients", "momentum", "variance"];

/// The buffers that a step needs for one tensor: its weights, `GRADIENTS` gradient buffers and
/// `STATES` state buffers. Each may have either [`Format`], and needs the usage `STORAGE`.
#[derive(Clone, Debug)]
pub struct Tensor<const GRADIENTS: usize, const STATES: usize> {
    pub(super) buffers: [Option<Slice>; 4],
    pub(super) len: usize,
}

impl Tensor<1, 0> {
    /// For [`crate::Recorder::langevin`].
    pub fn langevin(
        position: impl Into<Slice>,
        subgradient: impl Into<Slice>,
    ) -> Result<Self, Error> {
        Self::checked(position.into(), [Some(subgradient.into()), None, None])
    }
}

impl Tensor<1, 1> {
    /// For [`crate::Recorder::theopoula`].
    pub fn theopoula(
        weights: impl Into<Slice>,
        gradients: impl Into<Slice>,
        momentum: impl Into<Slice>,
    ) -> Result<Self, Error> {
        Self::checked(weights.into(), [Some(gradients.into()), Some(momentum.into()), None])
    }
}

impl Tensor<0, 1> {
    /// For [`crate::Recorder::theopoula_folded`]. The momentum is `f32`, or it would lose much of
    /// each micro-batch.
    pub fn folded(weights: impl Into<Slice>, momentum: impl Into<Slice>) -> Result<Self, Error> {
        let momentum = momentum.into();
        momentum.check_format("a folded momentum", Format::F32)?;
        Self::checked(weights.into(), [None, Some(momentum), None])
    }
}

impl Tensor<1, 2> {
    /// For [`crate::Recorder::adamw`].
    pub fn adamw(
        weights: impl Into<Slice>,
        gradients: impl Into<Slice>,
        momentum: impl Into<Slice>,
        variance: impl Into<Slice>,
    ) -> Result<Self, Error> {
        Self::checked(
            weights.into(),
            [gradients.into(), momentum.into(), variance.into()].map(Some),
        )
    }
}

impl<const G: usize, const S: usize> Tensor<G, S> {
    fn checked(weights: Slice, others: [Option<Slice>; 3]) -> Result<Self, Error> {
        let [gradients, momentum, variance] = others;
        let tensor =
            Self { len: weights.len, buffers: [Some(weights), gradients, momentum, variance] };
        for (slot, slice) in tensor.slices() {
            Invalid::check_length(BUFFER_NAMES[slot], tensor.len, slice.len)?;
            slice.check_usage(BUFFER_NAMES[slot], wgpu::BufferUsages::STORAGE)?;
        }
        Ok(tensor)
    }

    /// Each with the number of its binding.
    pub(super) fn slices(&self) -> impl Iterator<Item = (usize, &Slice)> {
        self.buffers.iter().enumerate().filter_map(|(slot, slice)| Some((slot, slice.as_ref()?)))
    }
}

/// Refuses a list in which something that a step writes shares a byte with anything else.
pub(super) fn check_overlaps<const G: usize, const S: usize>(
    tensors: &[Tensor<G, S>],
) -> Result<(), Error> {
    let mut all: Vec<_> = tensors.iter().flat_map(Tensor::slices).collect();
    all.sort_by_key(|&(_, slice)| (&slice.buffer, slice.byte_offset));
    let extent = |&(slot, slice): &(usize, &Slice)| {
        let (bytes, is_written) = (slice.bytes(), BUFFER_NAMES[slot] != "gradients");
        Extent { start: bytes.start, end: bytes.end, is_written, label: slot as u32 }
    };
    for in_one_buffer in all.chunk_by(|(_, a), (_, b)| a.buffer == b.buffer) {
        let extents: Vec<_> = in_one_buffer.iter().map(extent).collect();
        if let Some([_, later]) = Extent::first_clash(&extents) {
            let name = BUFFER_NAMES[later.label as usize];
            return Err(Error::Buffer {
                name,
                problem: "must not overlap another buffer of the list",
            });
        }
    }
    Ok(())
}
