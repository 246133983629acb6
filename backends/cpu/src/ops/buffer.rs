//! Host memory for the model.

use std::ops::{Deref, DerefMut};

use sgtula_gpt::Error;

use super::sparse::RowSlots;

const LINE_BYTES: usize = 64;

/// Values that start on a cache line, so that no vector straddles two.
///
/// The gradient of a token table holds only the rows that have one, in the order in which they
/// came. [`sgtula_gpt::Ops::read_floats`] gives the whole table.
#[derive(Debug, Default)]
pub struct Buffer<E = f32> {
    /// Never grown past its capacity, so its address, and with it `start`, holds.
    values: Vec<E>,
    start: usize,
    pub(super) row_slots: Option<RowSlots>,
}

impl<E: Copy + Default> Buffer<E> {
    /// An empty buffer with room for `len` values. The room takes no memory until it is used.
    pub(super) fn with_capacity(len: usize) -> Result<Self, Error> {
        let mut values = Vec::<E>::new();
        values
            .try_reserve_exact(len.saturating_add(LINE_BYTES))
            .map_err(|_| Error::OutOfMemory { bytes: len.saturating_mul(size_of::<E>()) })?;
        let start = values.as_ptr().align_offset(LINE_BYTES);
        values.resize(start, E::default());
        Ok(Self { values, start, row_slots: None })
    }

    pub(super) fn zeros(len: usize) -> Result<Self, Error> {
        let mut buffer = Self::with_capacity(len)?;
        ask_for_huge_pages(&mut buffer.values);
        buffer.resize(len);
        Ok(buffer)
    }

    /// Cuts the values short, or adds zeros within the capacity.
    pub(super) fn resize(&mut self, len: usize) {
        self.values.resize(self.start + len, E::default());
    }

    /// The first `len` values, whatever they are, after making room for them.
    pub(super) fn scratch(&mut self, len: usize) -> Result<&mut [E], Error> {
        if self.len() < len {
            // Freed first, so that the two never count toward the peak together.
            *self = Self::default();
            *self = Self::zeros(len)?;
        }
        Ok(&mut self[..len])
    }
}

/// A large buffer then takes one page fault in place of 512, and misses the TLB less.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages<E>(values: &mut Vec<E>) {
    const HUGE_PAGE_BYTES: usize = 2 << 20;

    let spare = values.spare_capacity_mut();
    let skipped = spare.as_ptr().cast::<u8>().align_offset(HUGE_PAGE_BYTES);
    let bytes = size_of_val(spare).saturating_sub(skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if bytes > 0 {
        // SAFETY: the range is inside the vector's own memory, and this advice changes no byte of
        // it. A kernel that declines leaves ordinary pages.
        #[allow(unsafe_code)]
        unsafe {
            libc::madvise(spare.as_mut_ptr().byte_add(skipped).cast(), bytes, libc::MADV_HUGEPAGE);
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages<E>(_values: &mut Vec<E>) {}

impl<E> Deref for Buffer<E> {
    type Target = [E];

    #[inline(always)]
    fn deref(&self) -> &[E] {
        &self.values[self.start..]
    }
}

impl<E> DerefMut for Buffer<E> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [E] {
        &mut self.values[self.start..]
    }
}
