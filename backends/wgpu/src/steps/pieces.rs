//! Cuts a tensor into pieces that each fit one binding and one dispatch.

use std::ops::Range;

use super::Tensor;
use crate::Slice;
use crate::shaders::THREADS;

/// The coordinates that a thread takes.
pub(super) const QUAD: usize = 4;
/// Below this, a second dispatch for a ragged end costs more than wide accesses save.
const WORTH_CUTTING: usize = 1 << 14;

/// Some of a tensor's coordinates.
pub(super) struct Cut {
    pub range: Range<usize>,
    /// Whether they are whole quads that begin on one in every buffer.
    pub is_wide: bool,
}

pub(super) fn cut<const G: usize, const S: usize>(
    tensor: &Tensor<G, S>,
    limits: &wgpu::Limits,
) -> impl Iterator<Item = Cut> {
    let to_quad =
        |slice: &Slice| (slice.byte_offset / slice.format.size()).wrapping_neg() as usize % QUAD;
    let heads: Vec<_> = tensor.slices().map(|(_, slice)| to_quad(slice)).collect();
    let (len, head) = (tensor.len, heads[0]);
    let is_whole = head == 0 && len.is_multiple_of(QUAD);
    let wide = match heads.iter().all(|&other| other == head) && (is_whole || len >= WORTH_CUTTING)
    {
        true => head..len - (len - head) % QUAD,
        false => 0..0,
    };
    let longest = longest(limits);
    let parts = [(0..wide.start, false), (wide.clone(), true), (wide.end..len, false)];
    parts.into_iter().flat_map(move |(part, is_wide)| {
        let end = part.end;
        let piece = move |start: usize| Cut { range: start..end.min(start + longest), is_wide };
        part.step_by(longest).map(piece)
    })
}

/// The most coordinates in a piece.
fn longest(limits: &wgpu::Limits) -> usize {
    // A binding begins up to one alignment before its piece.
    let bytes = limits.max_storage_buffer_binding_size.saturating_sub(alignment(limits));
    let in_binding = bytes / (QUAD * size_of::<f32>()) as u64;
    let in_dispatch = u64::from(limits.max_compute_workgroups_per_dimension) * u64::from(THREADS);
    // Whole workgroups keep later pieces as well aligned as the first. The bound keeps indices in u32.
    let quads = in_binding.min(in_dispatch).clamp(1, 1 << 26) as usize;
    QUAD * if quads > THREADS as usize { quads - quads % THREADS as usize } else { quads }
}

fn alignment(limits: &wgpu::Limits) -> u64 {
    u64::from(limits.min_storage_buffer_offset_alignment).max((QUAD * size_of::<f32>()) as u64)
}

impl Cut {
    /// A binding that holds these coordinates of `slice`, and where in it the first is.
    pub fn binding<'a>(
        &self,
        slice: &'a Slice,
        limits: &wgpu::Limits,
    ) -> (wgpu::BufferBinding<'a>, u32) {
        let size = slice.format.size();
        let [start, end] =
            [self.range.start, self.range.end].map(|index| slice.byte_offset + index as u64 * size);
        let offset = start - start % alignment(limits);
        let bytes = end.next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT) - offset;
        let binding = wgpu::BufferBinding {
            buffer: &slice.buffer,
            offset,
            size: wgpu::BufferSize::new(bytes),
        };
        (binding, ((start - offset) / size) as u32)
    }
}
