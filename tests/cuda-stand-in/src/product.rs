//! Matrix products as cuBLAS lays them out: column-major, with sums in `f32`.

use std::ops::Range;

use sgtula_core::storage::{Bf16, HalfFormat};

use crate::memory::Memory;

#[derive(Clone, Copy, PartialEq)]
pub enum DataType {
    F32,
    Bf16,
}

impl DataType {
    pub fn size(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::Bf16 => 2,
        }
    }
}

/// A batch of matrices, as they are stored. Strides count values.
pub struct Operand {
    pub address: u64,
    pub data_type: DataType,
    pub rows: usize,
    pub columns: usize,
    pub leading: usize,
    pub stride: usize,
    pub transposed: bool,
}

impl Operand {
    /// The addresses of one column of one matrix.
    fn column(&self, matrix: usize, column: usize) -> Range<u64> {
        let first = matrix * self.stride + column * self.leading;
        let address = |index: usize| self.address + (index * self.data_type.size()) as u64;
        address(first)..address(first + self.rows)
    }

    fn all_columns(&self, batch: usize) -> impl Iterator<Item = Range<u64>> {
        (0..batch * self.columns).map(|at| self.column(at / self.columns, at % self.columns))
    }

    /// From the first matrix's first value to the last one's last.
    pub fn bytes(&self, batch: usize) -> usize {
        (self.column(batch - 1, self.columns - 1).end - self.address) as usize
    }

    fn place<'a>(
        &self,
        memory: &'a mut Memory,
        matrix: usize,
        column: usize,
    ) -> Result<&'a mut [u8], String> {
        let place =
            memory.get(self.column(matrix, column).start, self.rows * self.data_type.size());
        place.ok_or_else(|| "a product uses memory that has been freed".into())
    }

    /// One matrix after its transposition, with no gap between its columns.
    fn read(&self, memory: &mut Memory, matrix: usize) -> Result<Vec<f32>, String> {
        let mut values = Vec::with_capacity(self.rows * self.columns);
        for column in 0..self.columns {
            let bytes = self.place(memory, matrix, column)?;
            match self.data_type {
                DataType::F32 => {
                    values.extend(bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes));
                }
                DataType::Bf16 => {
                    let bits = bytes.as_chunks().0.iter().copied().map(u16::from_ne_bytes);
                    values.extend(bits.map(Bf16::widen));
                }
            }
        }
        if !self.transposed {
            return Ok(values);
        }
        let row = |row| values[row..].iter().step_by(self.rows).copied();
        Ok((0..self.rows).flat_map(row).collect())
    }

    fn write(&self, memory: &mut Memory, matrix: usize, values: &[f32]) -> Result<(), String> {
        for (column, values) in values.chunks_exact(self.rows).enumerate() {
            let places =
                self.place(memory, matrix, column)?.chunks_exact_mut(self.data_type.size());
            for (place, &value) in places.zip(values) {
                match self.data_type {
                    DataType::F32 => place.copy_from_slice(&value.to_ne_bytes()),
                    DataType::Bf16 => place.copy_from_slice(&Bf16::nearest(value).to_ne_bytes()),
                }
            }
        }
        Ok(())
    }
}

/// `c ← alpha · a · b + beta · c`, for each matrix of a batch. No side is zero.
pub struct Product {
    pub a: Operand,
    pub b: Operand,
    pub c: Operand,
    pub alpha: f32,
    pub beta: f32,
    pub batch: usize,
}

impl Product {
    /// Matrices may be interleaved, as heads are, so this compares them column by column.
    pub fn overlap(&self) -> Option<&'static str> {
        let mut written: Vec<_> = self.c.all_columns(self.batch).collect();
        written.sort_unstable_by_key(|column| column.start);
        if written.windows(2).any(|pair| pair[1].start < pair[0].end) {
            return Some("the targets of a batch overlap");
        }
        let is_written = |read: Range<u64>| {
            let next = written.partition_point(|column| column.end <= read.start);
            written.get(next).is_some_and(|column| column.start < read.end)
        };
        let mut read = self.a.all_columns(self.batch).chain(self.b.all_columns(self.batch));
        read.any(is_written).then_some("the target overlaps a factor")
    }

    pub fn run(&self, memory: &mut Memory) -> Result<(), String> {
        let Self { a, b, c, alpha, beta, batch } = self;
        for matrix in 0..*batch {
            let (a, b) = (a.read(memory, matrix)?, b.read(memory, matrix)?);
            let mut sums = multiply(&a, &b, c.rows, c.columns);
            sums.iter_mut().for_each(|sum| *sum *= alpha);
            if *beta != 0.0 {
                let old = c.read(memory, matrix)?;
                sums.iter_mut().zip(old).for_each(|(sum, old)| *sum = beta.mul_add(old, *sum));
            }
            c.write(memory, matrix, &sums)?;
        }
        Ok(())
    }
}

fn multiply(a: &[f32], b: &[f32], rows: usize, columns: usize) -> Vec<f32> {
    let mut product = vec![0.0; rows * columns];
    for (sums, weights) in product.chunks_exact_mut(rows).zip(b.chunks_exact(b.len() / columns)) {
        for (column, weight) in a.chunks_exact(rows).zip(weights) {
            for (sum, value) in sums.iter_mut().zip(column) {
                *sum = value.mul_add(*weight, *sum);
            }
        }
    }
    product
}
