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
        let (mut used_until, mut written_until) = (A::default(), A::default());
        let later = sorted.iter().position(|extent| {
            let until = if extent.is_written { used_until } else { written_until };
            used_until = used_until.max(extent.end);
            if extent.is_written {
                written_until = written_until.max(extent.end);
            }
            extent.start < until.min(extent.end)
        })?;
        let (earlier, [later, ..]) = sorted.split_at_checked(later)? else { return None };
        earlier.iter().find(|extent| extent.clashes_with(later)).map(|&earlier| [earlier, *later])
    }
}
