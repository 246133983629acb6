//! Whether a caller's buffers overlap, where Rust's borrows cannot rule that out.

/// The bytes that a step uses of one buffer. `A` is an address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent<A = u64> {
    /// The address of the first byte.
    pub start: A,
    /// The address after the last byte.
    pub end: A,
    /// Buffers that are only read may be shared.
    pub is_written: bool,
    /// Lets the caller tell which buffer this is.
    pub label: u32,
}

impl<A: Copy + Default + Ord> Extent<A> {
    /// Whether the two share a byte, and either is written.
    #[inline]
    pub fn clashes_with(&self, other: &Self) -> bool {
        self.start.max(other.start) < self.end.min(other.end)
            && (self.is_written || other.is_written)
    }

    /// The first two that clash, of extents that are sorted by their starts.
    #[inline]
    pub fn first_clash(sorted: &[Self]) -> Option<[Self; 2]> {
        // Of the earlier ones, only the read and the written one that reach furthest matter.
        let (mut read, mut written) = (Self::default(), Self::default());
        for &extent in sorted {
            if let Some(earlier) = [written, read].into_iter().find(|e| e.clashes_with(&extent)) {
                return Some([earlier, extent]);
            }
            let furthest = if extent.is_written { &mut written } else { &mut read };
            if extent.end > furthest.end.max(extent.start) {
                *furthest = extent;
            }
        }
        None
    }
}
