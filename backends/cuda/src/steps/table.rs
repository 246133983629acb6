//! From a list of tensors to the entries that the kernels read.

use sgtula_core::{Error as Invalid, Extent};

use super::Tensor;
use crate::Format::{Bf16, F32, F64};
use crate::abi::{CHUNK_LEN, Entry, SHIFT_LIMIT};
use crate::driver::Layout;
use crate::{Cuda, Error, Slice};

const MOST_CHUNKS: u64 = 1 << 31;

/// Checks that `tensors` can be updated together on `cuda`.
pub fn describe<const G: usize, const S: usize>(
    cuda: &Cuda,
    tensors: &[Tensor<'_, G, S>],
) -> Result<(Vec<Entry>, Layout), Error> {
    tensors.iter().flat_map(Tensor::buffers).try_for_each(|slice| slice.check_device(cuda))?;
    check_disjoint(tensors)?;

    let (mut entries, mut start, mut first_chunk) = (Vec::with_capacity(tensors.len()), 0, 0);
    for tensor in tensors.iter().filter(|tensor| !tensor.weights.is_empty()) {
        let len = tensor.weights.len() as u64;
        // There is room for any shift, so that a captured launch stays right when buffers move.
        let chunks = len.saturating_add(u64::from(SHIFT_LIMIT) - 1).div_ceil(CHUNK_LEN.into());
        let end = u64::from(first_chunk) + chunks;
        Invalid::check_setting(end <= MOST_CHUNKS, "a list", "under 2^39 elements")?;
        let operand = |slice: Option<&Slice<'_>>| slice.map(Slice::operand).unwrap_or_default();
        entries.push(Entry {
            first_chunk,
            end_chunk: end as u32,
            start,
            len,
            weights: tensor.weights.operand(),
            copy: operand(tensor.copy.as_ref()),
            gradients: operand(tensor.gradients.first()),
            momentum: operand(tensor.states.first()),
            variance: operand(tensor.states.get(1)),
            scales: operand(tensor.scales.as_ref()).address,
        });
        (start, first_chunk) = (start + len, end as u32);
    }
    Ok((entries, layout(tensors)?))
}

/// Whether two entries differ in nothing but their addresses.
pub fn have_one_shape(a: &Entry, b: &Entry) -> bool {
    let shape = |entry: &Entry| {
        let operands = [entry.weights, entry.copy, entry.gradients, entry.momentum, entry.variance];
        (entry.len, operands.map(|operand| (operand.format, operand.address == 0)))
    };
    shape(a) == shape(b)
}

fn layout<const G: usize, const S: usize>(tensors: &[Tensor<'_, G, S>]) -> Result<Layout, Error> {
    let all =
        |format| tensors.iter().flat_map(Tensor::buffers).all(|slice| slice.format() == format);
    let stores = |format| {
        let mut stored =
            tensors.iter().flat_map(|tensor| tensor.states.iter().chain([&tensor.weights]));
        stored.any(|slice| slice.format() == format)
    };
    if stores(F64) {
        Invalid::check_setting(!stores(F32), "a list's weights and state", "f32 or f64, not both")?;
        return Ok(Layout::MixedF64);
    }
    Ok(match (all(F32), all(Bf16)) {
        (true, _) => Layout::AllF32,
        (_, true) => Layout::AllBf16,
        _ => Layout::MixedF32,
    })
}

/// Threads would race on a buffer that is written and overlaps another. Gradients may be shared.
fn check_disjoint<const G: usize, const S: usize>(
    tensors: &[Tensor<'_, G, S>],
) -> Result<(), Error> {
    let written = tensors.iter().flat_map(Tensor::written).map(|slice| (slice, true));
    let read = tensors.iter().flat_map(|tensor| &tensor.gradients).map(|slice| (slice, false));
    let extent = |(slice, is_written): (&Slice<'_>, bool)| {
        let start = slice.operand().address;
        Extent { start, end: start + slice.bytes() as u64, is_written, label: 0 }
    };
    let mut extents: Vec<_> = written.chain(read).map(extent).collect();
    extents.sort_unstable_by_key(|extent| extent.start);
    match Extent::first_clash(&extents) {
        Some(_) => Err(Error::Misplaced("that a step writes to overlaps another")),
        None => Ok(()),
    }
}
