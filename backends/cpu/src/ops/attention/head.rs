//! One head's attention. It works through the queries in blocks, and holds one block's scores, over
//! just the keys that the block can see.

use std::ops::Range;

use fearless_simd::{Simd, SimdBase};
use ndarray::s;
use sgtula_core::{Accumulation, Lanes};
use sgtula_gpt::Shape;

use crate::instruction_set::{InstructionSet, vectorised};
use crate::ops::matmul::{
    Matrix, MatrixMut, Panels, Right, WIDEST_PANEL, matrix, matrix_mut, multiply, row,
};
use crate::ops::slices::{LANES, assign, dot, exp, padded_row_len, zeros};
use crate::vector::{F32s, Vector};

/// The queries in a block. Longer blocks make better products, but compute more masked scores.
pub fn block_len(shape: &Shape) -> usize {
    if shape.context < 512 { 48 } else { 96 }
}

/// The values of scratch space that a thread needs: two blocks of scores, and three packed heads.
pub fn room(shape: &Shape) -> usize {
    let (context, dim) = (shape.context, shape.head_dim());
    let packed = Panels::room(context, dim).max(Panels::room(dim, context));
    2 * block_len(shape) * padded_row_len(context) + 3 * packed
}

/// Cuts a [`room`] into its parts.
fn partition<'a>(shape: &Shape, room: &'a mut [f32]) -> ([&'a mut [f32]; 2], [&'a mut [f32]; 3]) {
    fn equal_parts<const N: usize>(whole: &mut [f32]) -> [&mut [f32]; N] {
        let mut parts = whole.chunks_mut(whole.len() / N);
        std::array::from_fn(|_| parts.next().unwrap_or_default())
    }
    let (scores, packed) = room.split_at_mut(2 * block_len(shape) * padded_row_len(shape.context));
    (equal_parts(scores), equal_parts(packed))
}

/// Some consecutive queries of one head, with the keys and values up to the last of them.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub set: InstructionSet,
    pub shape: &'a Shape,
    pub window: usize,
    pub queries: Matrix<'a>,
    pub keys: Matrix<'a>,
    pub values: Matrix<'a>,
}

/// Some consecutive queries, and the keys that any of them sees.
struct Block {
    queries: Range<usize>,
    keys: Range<usize>,
    /// The length of a row of scores.
    stride: usize,
}

impl Head<'_> {
    fn scaled(&self) -> Accumulation {
        Accumulation { keep: 0.0, gain: (self.shape.head_dim() as f64).sqrt().recip() }
    }

    fn visible(&self, query: usize) -> Range<usize> {
        let position = self.keys.nrows() - self.queries.nrows() + query;
        position.saturating_sub(self.window)..position + 1
    }

    fn blocks(&self) -> impl Iterator<Item = Block> {
        let len = block_len(self.shape);
        (0..self.queries.nrows()).step_by(len).map(move |first| {
            let queries = first..self.queries.nrows().min(first + len);
            let first_key = self.visible(first).start / WIDEST_PANEL * WIDEST_PANEL;
            let keys = first_key..self.visible(queries.end - 1).end;
            Block { stride: padded_row_len(keys.len()), queries, keys }
        })
    }

    /// Keys or values, or their transpose, packed once for every block.
    fn packed<'r, 'm: 'r>(&self, history: Matrix<'m>, room: &'r mut [f32]) -> Right<'r> {
        Right::new(history.reborrow(), self.queries.nrows()).packed(self.set, room)
    }

    /// Each of the block's `rows` against each of its keys in `transposed`.
    fn pair_up(
        &self,
        block: &Block,
        (rows, transposed): (Matrix, Right),
        (pairs, how): (&mut [f32], Accumulation),
    ) {
        let right = transposed.part(0..rows.ncols(), block.keys.clone());
        multiply(self.set, (block.matrix_mut(pairs), how, None), block.queries_of(rows), right);
    }

    /// For each of the block's queries, the rows of `history` summed with its `weights`.
    fn mix(
        &self,
        block: &Block,
        (weights, history): (&[f32], Right),
        (output, how): (&mut MatrixMut, Accumulation),
    ) {
        let right = history.part(block.keys.clone(), 0..output.ncols());
        let output = output.slice_mut(s![block.queries.clone(), ..]);
        multiply(self.set, (output, how, None), block.matrix(weights), right);
    }

    /// Adds to each of the block's keys the block's `rows` summed with its `weights`.
    fn spread(
        &self,
        block: &Block,
        (weights, rows): (&[f32], Matrix),
        (history, how): (&mut MatrixMut, Accumulation),
    ) {
        let target = (history.slice_mut(s![block.keys.clone(), ..]), how.continued(), None);
        multiply(self.set, target, block.matrix(weights).t(), Right::Plain(block.queries_of(rows)));
    }

    /// The whole vectors of `row` that `query` sees any of, with −∞ at the keys that it does not.
    /// The rest of the row becomes zero.
    #[inline(always)]
    fn mask<'r>(&self, block: &Block, query: usize, row: &'r mut [f32]) -> &'r mut [f32] {
        let visible = self.visible(query);
        let (first, end) = (visible.start - block.keys.start, visible.end - block.keys.start);
        let vectors = first / LANES * LANES..end.next_multiple_of(LANES);
        row[..vectors.start].fill(0.0);
        row[vectors.start..first].fill(f32::NEG_INFINITY);
        row[end..vectors.end].fill(f32::NEG_INFINITY);
        row[vectors.end..block.keys.len().next_multiple_of(LANES)].fill(0.0);
        &mut row[vectors]
    }

    pub fn forward(&self, mut output: MatrixMut, log_sums: &mut [f32], room: &mut [f32]) {
        let ([scores, _], [keys_room, values_room, _]) = partition(self.shape, room);
        let keys = self.packed(self.keys.t(), keys_room);
        let values = self.packed(self.values, values_room);
        for block in self.blocks() {
            self.pair_up(&block, (self.queries, keys), (scores, self.scaled()));
            vectorised!(self.set, |simd| {
                for (query, row) in block.queries.clone().zip(scores.chunks_exact_mut(block.stride))
                {
                    log_sums[query] = softmax(simd, self.mask(&block, query, row));
                }
            });
            self.mix(&block, (scores, values), (&mut output, Accumulation::OVERWRITE));
        }
    }

    /// Replaces `d_queries`, and adds to `d_keys` and `d_values`.
    pub fn backward(
        &self,
        (output, log_sums): (Matrix, &[f32]),
        d_output: Matrix,
        [mut d_queries, mut d_keys, mut d_values]: [MatrixMut; 3],
        room: &mut [f32],
    ) {
        let ([weights, d_scores], [first, second, third]) = partition(self.shape, room);
        let (keys, transposed_keys) =
            (self.packed(self.keys, first), self.packed(self.keys.t(), second));
        let transposed_values = self.packed(self.values.t(), third);
        for block in self.blocks() {
            self.pair_up(&block, (self.queries, transposed_keys), (weights, self.scaled()));
            self.pair_up(
                &block,
                (d_output, transposed_values),
                (d_scores, Accumulation::OVERWRITE),
            );
            vectorised!(self.set, |simd| {
                let rows = weights
                    .chunks_exact_mut(block.stride)
                    .zip(d_scores.chunks_exact_mut(block.stride));
                for (query, (weights, d_scores)) in block.queries.clone().zip(rows) {
                    let mean = dot(simd, row(output, query), row(d_output, query));
                    let (log_sum, visible) = (log_sums[query], self.mask(&block, query, weights));
                    assign!(simd, visible, |score| exp(score.plus(-log_sum)));
                    let d_scores = &mut d_scores[..block.keys.len().next_multiple_of(LANES)];
                    assign!(simd, d_scores, |d_weight, weights| weights * d_weight.plus(-mean));
                }
            });
            self.spread(&block, (weights, d_output), (&mut d_values, Accumulation::OVERWRITE));
            self.spread(&block, (d_scores, self.queries), (&mut d_keys, self.scaled()));
            self.mix(&block, (d_scores, keys), (&mut d_queries, self.scaled()));
        }
    }
}

impl Block {
    fn queries_of<'m>(&self, rows: Matrix<'m>) -> Matrix<'m> {
        rows.slice_move(s![self.queries.clone(), ..])
    }

    fn matrix<'m>(&self, scores: &'m [f32]) -> Matrix<'m> {
        matrix(scores, self.queries.len(), self.stride).slice_move(s![.., ..self.keys.len()])
    }

    fn matrix_mut<'m>(&self, scores: &'m mut [f32]) -> MatrixMut<'m> {
        matrix_mut(scores, self.queries.len(), self.stride).slice_move(s![.., ..self.keys.len()])
    }
}

/// Turns whole vectors of scores into weights, and returns the log of the sum of their exponentials.
#[inline(always)]
fn softmax<S: Simd>(simd: S, scores: &mut [f32]) -> f32 {
    let mut largest = zeros(simd).splat(f32::MIN);
    for vector in scores.as_chunks::<LANES>().0 {
        largest.0 = largest.0.max(F32s::load(simd, vector).0);
    }
    let (largest, mut sum) = (largest.0.reduce_max(), zeros(simd));
    for vector in scores.as_chunks_mut::<LANES>().0 {
        let weights = exp(F32s::load(simd, vector).plus(-largest));
        weights.store(vector);
        sum = sum + weights;
    }
    let sum = sum.sum();
    assign!(simd, scores, |weights| weights.times(sum.recip()));
    largest + sum.ln()
}
