//! Matrices as views of buffers.

use std::iter;

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

pub type Matrix<'a> = ArrayView2<'a, f32>;
pub type MatrixMut<'a> = ArrayViewMut2<'a, f32>;

const FITS: &str = "the model sizes its buffers for its passes";
const ADJACENT: &str = "a row's values are adjacent";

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

/// Whether a row's values are adjacent. If not, a column's are.
#[inline(always)]
pub fn is_by_rows(matrix: &Matrix) -> bool {
    matrix.ncols() == 1 || matrix.strides()[1] == 1
}

/// A row of a matrix that [`is_by_rows`].
#[inline(always)]
pub fn row(matrix: Matrix<'_>, index: usize) -> &[f32] {
    matrix.index_axis_move(Axis(0), index).to_slice().expect(ADJACENT)
}

/// The rows of a product's target, which is always stored by rows.
#[inline(always)]
pub fn rows_mut<'a>(matrix: &'a mut MatrixMut) -> impl Iterator<Item = &'a mut [f32]> {
    matrix.outer_iter_mut().map(|row| row.into_slice().expect(ADJACENT))
}
