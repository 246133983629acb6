//! Matrix products, through the `gemm` crate.

use std::iter;

use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use sgtula_core::Accumulation;
use sgtula_gpt::ops::{Product, Write};

use crate::Cpu;

pub type Matrix<'a> = ArrayView2<'a, f32>;
pub type MatrixMut<'a> = ArrayViewMut2<'a, f32>;

const FITS: &str = "the model sizes its buffers for its passes";

pub fn matrix(values: &[f32], rows: usize, columns: usize) -> Matrix<'_> {
    Matrix::from_shape((rows, columns), values).expect(FITS)
}

pub fn matrix_mut(values: &mut [f32], rows: usize, columns: usize) -> MatrixMut<'_> {
    MatrixMut::from_shape((rows, columns), values).expect(FITS)
}

/// Cuts `whole` into tiles, row of tiles after row of tiles.
pub fn tiles(
    whole: MatrixMut<'_>,
    height: usize,
    width: usize,
) -> impl Iterator<Item = MatrixMut<'_>> {
    fn strips(
        whole: MatrixMut<'_>,
        axis: Axis,
        size: usize,
    ) -> impl Iterator<Item = MatrixMut<'_>> {
        let mut rest = Some(whole);
        iter::from_fn(move || {
            let whole = rest.take().filter(|whole| !whole.is_empty())?;
            let cut = size.min(whole.len_of(axis));
            let (strip, after) = whole.split_at(axis, cut);
            rest = Some(after);
            Some(strip)
        })
    }
    strips(whole, Axis(0), height).flat_map(move |strip| strips(strip, Axis(1), width))
}

pub fn accumulation(write: Write) -> Accumulation {
    match write {
        Write::Replace => Accumulation::OVERWRITE,
        Write::Add => Accumulation::OVERWRITE.continued(),
    }
}

/// `target ← keep · target + gain · left · right`, on this thread.
pub fn multiply(mut target: MatrixMut, left: Matrix, right: Matrix, how: Accumulation) {
    let ((rows, columns), inner) = (target.dim(), left.ncols());
    assert!(
        left.nrows() == rows && right.dim() == (inner, columns),
        "the sizes of a product differ"
    );
    let [target_row, target_column] = [0, 1].map(|axis| target.stride_of(Axis(axis)));
    let (left_strides, right_strides) = (left.strides(), right.strides());
    // SAFETY: each pointer comes with the sizes and strides of the view that it is from, which the
    // assertion has matched to one another. The target is borrowed mutably, so it overlaps neither
    // operand, and no other thread uses its elements.
    #[allow(unsafe_code)]
    unsafe {
        gemm::gemm(
            rows,
            columns,
            inner,
            target.as_mut_ptr(),
            target_column,
            target_row,
            how.keep != 0.0,
            left.as_ptr(),
            left_strides[1],
            left_strides[0],
            right.as_ptr(),
            right_strides[1],
            right_strides[0],
            how.keep as f32,
            how.gain as f32,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}

/// A product cut into jobs. The cuts depend on its sizes alone, so its bits do not depend on the
/// thread count.
fn jobs<'a>(
    target: MatrixMut<'a>,
    left: Matrix<'a>,
    right: Matrix<'a>,
    how: Accumulation,
) -> impl Iterator<Item = impl FnOnce() + Send> + Send {
    /// Multiply-adds per job: enough to bury the cost of packing the operands.
    const WORK: usize = 1 << 24;
    const LEAST_SIDE: usize = 128;

    let (rows, columns) = target.dim();
    let (mut height, mut width) = (rows.min(512), columns.min(512));
    let halved = |side: usize| side.div_ceil(2).next_multiple_of(64);
    while height * width * left.ncols() > WORK && height.max(width) >= 2 * LEAST_SIDE {
        if height >= width { height = halved(height) } else { width = halved(width) }
    }
    let (down, across) = (rows.div_ceil(height), columns.div_ceil(width));
    (0..down * across).zip(tiles(target, height, width)).map(move |(index, tile)| {
        let (top, start) = (index / across * height, index % across * width);
        let left = left.split_at(Axis(0), top).1.split_at(Axis(0), tile.nrows()).0;
        let right = right.split_at(Axis(1), start).1.split_at(Axis(1), tile.ncols()).0;
        move || multiply(tile, left, right, how)
    })
}

impl Cpu {
    /// [`multiply`] on the threads.
    pub(super) fn product(
        &self,
        target: MatrixMut,
        left: Matrix,
        right: Matrix,
        how: Accumulation,
    ) {
        self.pool
            .for_each(jobs(target.reborrow(), left.reborrow(), right.reborrow(), how), |job| job());
    }

    pub(super) fn linear(
        &self,
        product: Product,
        input: &[f32],
        weights: &[f32],
        output: &mut [f32],
        write: Write,
    ) {
        let Product { rows, inputs, outputs } = product;
        let (input, weights) = (matrix(input, rows, inputs), matrix(weights, outputs, inputs));
        let output = matrix_mut(output, rows, outputs);
        self.product(output, input, weights.reversed_axes(), accumulation(write));
    }

    pub(super) fn linear_backward(
        &self,
        product: Product,
        (input, weights): (&[f32], &[f32]),
        d_output: &[f32],
        (d_input, write): (&mut [f32], Write),
        (d_weights, how): (&mut [f32], Accumulation),
    ) {
        let Product { rows, inputs, outputs } = product;
        let (input, weights) = (matrix(input, rows, inputs), matrix(weights, outputs, inputs));
        let d_output = matrix(d_output, rows, outputs);
        // The weights' jobs are fewer and longer, so they go first and the others fill in.
        let of_weights =
            jobs(matrix_mut(d_weights, outputs, inputs), d_output.reversed_axes(), input, how);
        let of_input =
            jobs(matrix_mut(d_input, rows, inputs), d_output, weights, accumulation(write));
        self.pool.for_each(of_weights.chain(of_input), |job| job());
    }
}
