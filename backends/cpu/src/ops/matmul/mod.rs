//! Matrix products on the threads.
//!
//! They have a kernel of their own, and not a library's, because what a training step loses is in
//! the packing. Here a value's bits do not depend on the tile that it is in, so there can be as few
//! tiles as there is work for threads, and attention can pack its keys once for all its queries.

mod gradients;
mod kernel;
mod panels;
mod serial;
#[cfg(test)]
mod tests;
mod views;

use ndarray::s;
use sgtula_core::Accumulation;
use sgtula_gpt::ops::{Product, Write};

pub use gradients::MOST_HALVED;
pub use panels::{Panels, WIDEST_PANEL};
pub use serial::{Finish, ROOM_LEN, Right, multiply, multiply_symmetric};
pub use views::{Matrix, MatrixMut, matrix, matrix_mut, row, rows_mut, tiles};

use super::shares::Shares;
use crate::Cpu;
use kernel::STRIP;
use views::is_by_rows;

pub fn accumulation(write: Write) -> Accumulation {
    match write {
        Write::Replace => Accumulation::OVERWRITE,
        Write::Add => Accumulation::OVERWRITE.continued(),
    }
}

/// `target ← keep · target + gain · left · right`, and then `finish`.
pub struct Multiplication<'a> {
    target: MatrixMut<'a>,
    how: Accumulation,
    left: Matrix<'a>,
    right: Matrix<'a>,
    finish: Option<Finish<'a>>,
}

impl<'a> Multiplication<'a> {
    pub fn new<'t: 'a, 'l: 'a, 'r: 'a>(
        (target, how): (MatrixMut<'t>, Accumulation),
        left: Matrix<'l>,
        right: Matrix<'r>,
    ) -> Self {
        let fits = target.dim() == (left.nrows(), right.ncols()) && left.ncols() == right.nrows();
        assert!(fits, "the sizes of a product differ");
        let (target, left, right) = (target.reborrow(), left.reborrow(), right.reborrow());
        Self { target, how, left, right, finish: None }
    }

    /// `input · weightsᵀ`.
    pub fn linear(
        Product { rows, inputs, outputs }: Product,
        (input, weights): (&'a [f32], &'a [f32]),
        (output, write): (&'a mut [f32], Write),
    ) -> Self {
        let (input, weights) = (matrix(input, rows, inputs), matrix(weights, outputs, inputs));
        let output = matrix_mut(output, rows, outputs);
        Self::new((output, accumulation(write)), input, weights.reversed_axes())
    }

    /// The gradients of [`Self::linear`]: the weights', then the input's.
    pub fn linear_backward(
        (input, weights): (&'a [f32], &'a [f32]),
        (d_output, inputs): (Matrix<'a>, usize),
        (d_input, write): (&'a mut [f32], Write),
        (d_weights, how): (&'a mut [f32], Accumulation),
    ) -> [Self; 2] {
        let (rows, outputs) = d_output.dim();
        let (input, weights) = (matrix(input, rows, inputs), matrix(weights, outputs, inputs));
        [
            Self::new(
                (matrix_mut(d_weights, outputs, inputs), how),
                d_output.reversed_axes(),
                input,
            ),
            Self::new((matrix_mut(d_input, rows, inputs), accumulation(write)), d_output, weights),
        ]
    }

    pub fn finished_by(self, finish: Finish<'a>) -> Self {
        Self { finish: Some(finish), ..self }
    }

    /// With a lifetime that it can share with others. Views do not shorten theirs unasked.
    fn shortened<'b>(self) -> Multiplication<'b>
    where
        'a: 'b,
    {
        Multiplication {
            finish: self.finish,
            ..Multiplication::new((self.target, self.how), self.left, self.right)
        }
    }

    /// The height and width of about `count` tiles with the least work in each, packing included.
    fn tile_size(&self, count: usize) -> (usize, usize) {
        /// A job of fewer multiply-adds is over before another thread could start on it.
        const LEAST_WORK: usize = 1 << 18;
        /// About how many multiply-adds take as long as packing one value.
        const PACKING: usize = 12;

        let (rows, columns) = self.target.dim();
        let worthwhile = (rows.max(STRIP) * columns * self.left.ncols() / LEAST_WORK).max(1);
        let count = count.min(1 << worthwhile.ilog2());
        let left_cost = if is_by_rows(&self.left) { PACKING / 4 } else { PACKING };
        let sizes = (1..=count).map(|across| {
            let height = rows.div_ceil(count / across).next_multiple_of(STRIP);
            (height, columns.div_ceil(across).next_multiple_of(WIDEST_PANEL))
        });
        let cost =
            |&(height, width): &(usize, usize)| height * (width + left_cost) + PACKING * width;
        sizes.min_by_key(cost).unwrap_or((rows, columns))
    }

    fn jobs(self, cpu: &Cpu, count: usize) -> impl Iterator<Item = impl FnOnce() + Send> + Send {
        let ((height, width), set) = (self.tile_size(count), cpu.instruction_set);
        let Self { target, how, left, right, finish } = self;
        let right = Right::new(right, left.nrows());
        let (down, across) = (target.nrows().div_ceil(height), target.ncols().div_ceil(width));
        (0..down * across).zip(tiles(target, height, width)).map(move |(index, tile)| {
            move || {
                let (top, start) = (index / across * height, index % across * width);
                let left = left.slice(s![top..top + tile.nrows(), ..]);
                let right = right.part(0..left.ncols(), start..start + tile.ncols());
                let finish = finish.map(|finish| {
                    move |[row, column]: [usize; 2], values: &mut [f32]| {
                        finish([top + row, start + column], values)
                    }
                });
                multiply(set, (tile, how, finish.as_ref().map(|finish| finish as _)), left, right)
            }
        })
    }
}

impl Cpu {
    /// Does all of `products`, in any order.
    pub(super) fn multiply<const N: usize>(&self, products: [Multiplication; N]) {
        // Two jobs a thread, so that one that starts late or runs slowly holds up the others less.
        let count = if self.threads() == 1 { 1 } else { (2 * self.threads()).div_ceil(N) };
        let jobs = products.map(|product| product.jobs(self, count));
        Shares::of(&self.pool, jobs).run(&self.pool, |job| job());
    }
}
