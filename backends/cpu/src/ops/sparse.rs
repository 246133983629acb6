//! Gradients of token tables, stored as just the rows that a step has touched.

use std::mem;

use sgtula_gpt::Error;

use super::Buffer;

/// Where in a buffer each row of its table is. A row without a slot is all zeros.
#[derive(Debug)]
pub struct RowSlots {
    pub width: usize,
    slots: Vec<Option<u32>>,
}

impl Buffer {
    pub(super) fn sparse(rows: usize, width: usize) -> Result<Self, Error> {
        let mut buffer = Self::with_capacity(rows.saturating_mul(width))?;
        buffer.row_slots = Some(RowSlots { width, slots: vec![None; rows] });
        Ok(buffer)
    }

    /// Makes sure that the row of each token is stored, after dropping all rows if `afresh`.
    /// Returns where each is, counted in rows.
    pub(super) fn store_rows(&mut self, tokens: &[i32], afresh: bool) -> Vec<u32> {
        let (len, rows) = (self.len(), tokens.iter().map(|token| token.cast_unsigned()));
        let Some(RowSlots { width, slots }) = &mut self.row_slots else { return rows.collect() };
        let mut stored = (len / *width) as u32;
        if afresh {
            slots.fill(None);
            stored = 0;
        }
        let mut next_slot = || {
            let after = stored + 1;
            mem::replace(&mut stored, after)
        };
        let places =
            rows.map(|row| *slots[row as usize].get_or_insert_with(&mut next_slot)).collect();
        let len = stored as usize * *width;
        self.resize(len);
        places
    }

    /// Fills `target` with the values from `start` on, which for a sparse table starts a row.
    pub(super) fn gather(&self, start: usize, target: &mut [f32]) {
        let Some(RowSlots { width, slots }) = &self.row_slots else {
            return target.copy_from_slice(&self[start..][..target.len()]);
        };
        for (row, target) in (start / width..).zip(target.chunks_mut(*width)) {
            match slots[row] {
                Some(slot) => {
                    target.copy_from_slice(&self[slot as usize * width..][..target.len()])
                }
                None => target.fill(0.0),
            }
        }
    }

    /// Stores every row from now on, for an operation that writes to all of them.
    pub fn make_dense(&mut self) -> Result<(), Error> {
        if let Some(RowSlots { width, slots }) = &self.row_slots {
            let mut dense = Self::zeros(slots.len() * width)?;
            self.gather(0, &mut dense);
            *self = dense;
        }
        Ok(())
    }
}
