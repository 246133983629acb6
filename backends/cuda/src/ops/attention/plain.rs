//! Attention as batched products and a softmax, for one tile of queries at a time.

use std::ops::Range;

use sgtula_core::Accumulation;
use sgtula_gpt::ops::Pass;

use crate::Format::F32;
use crate::abi::training::{Positions, Softmax, WIDE};
use crate::libraries::cublas::Matrix;
use crate::ops::buffers::Scratch;
use crate::ops::queue::{Grid, Queue};
use crate::{Error, Format, Slice};

/// Shorter tiles skip more of what the mask hides, and make slower products.
const MOST_TILE_ROWS: usize = 256;
/// The most scores held at once, unless one query of each member of a batch has more.
const MOST_SCORES: usize = 1 << 25;

const REPLACE: Accumulation = Accumulation::OVERWRITE;
const ADD: Accumulation = Accumulation { keep: 1.0, gain: 1.0 };

/// Some queries of each member of a batch, and the keys that they may see.
struct Tile {
    /// Where the first member's head starts, among the queries and among the keys.
    heads_at: [usize; 2],
    /// Among a sequence's new positions.
    queries: Range<usize>,
    keys: Range<usize>,
}

/// One attention call. A product's batch is either the sequences or the key heads, whichever there
/// are more of, since a batch has only one stride.
pub struct Plain<'a> {
    pass: Pass<'a>,
    window: usize,
    by_sequence: bool,
}

impl<'a> Plain<'a> {
    pub fn new(pass: Pass<'a>, window: usize) -> Self {
        let window = window.min(pass.start + pass.length);
        Self { pass, window, by_sequence: pass.sequences > pass.shape.kv_heads }
    }

    fn batch(&self) -> usize {
        self.pass.sequences.max(self.pass.shape.kv_heads)
    }

    /// For any window, and when decoding for any position, so that the room does not keep growing.
    fn most_keys(&self) -> usize {
        let Pass { shape, start, length, .. } = self.pass;
        (start + length).max(if start > 0 { shape.context } else { 0 }).next_multiple_of(WIDE)
    }

    fn tile_rows(&self) -> usize {
        (MOST_SCORES / (self.batch() * self.most_keys()))
            .clamp(1, MOST_TILE_ROWS)
            .min(self.pass.length)
    }

    /// The scores and the probabilities; their gradients; the sums for the keys and the values.
    pub fn room(&self, format: Format) -> [(Format, usize); 6] {
        let scores = self.batch() * self.tile_rows() * self.most_keys();
        let sums = (F32, self.pass.rows() * self.pass.shape.kv_width());
        [(F32, scores), (format, scores), (F32, scores), (format, scores), sums, sums]
    }

    fn tiles(&self) -> impl Iterator<Item = Tile> {
        let Pass { shape, sequences, start, length } = self.pass;
        let (group, dim) = (shape.heads / shape.kv_heads, shape.head_dim());
        let firsts: Vec<_> = match self.by_sequence {
            true => (0..shape.heads).map(|head| (0, head)).collect(),
            false => {
                (0..sequences).flat_map(|one| (0..group).map(move |head| (one, head))).collect()
            }
        };
        firsts.into_iter().flat_map(move |(sequence, head)| {
            let row = sequence * length;
            let heads_at =
                [row * shape.width + head * dim, row * shape.kv_width() + head / group * dim];
            (0..length).step_by(self.tile_rows()).map(move |first| {
                let end = length.min(first + self.tile_rows());
                Tile {
                    heads_at,
                    queries: first..end,
                    keys: (start + first).saturating_sub(self.window)..start + end,
                }
            })
        })
    }

    fn heads<'s>(
        &self,
        values: Slice<'s>,
        at: usize,
        rows: &Range<usize>,
        width: usize,
    ) -> Matrix<'s> {
        let shape = self.pass.shape;
        let stride =
            if self.by_sequence { self.pass.length * width } else { width / shape.kv_heads };
        Matrix::new(values, rows.len(), shape.head_dim())
            .at(at + rows.start * width)
            .strided(width, stride)
    }

    fn like_queries<'s>(&self, tile: &Tile, values: Slice<'s>) -> Matrix<'s> {
        self.heads(values, tile.heads_at[0], &tile.queries, self.pass.shape.width)
    }

    fn like_keys<'s>(&self, tile: &Tile, values: Slice<'s>) -> Matrix<'s> {
        self.heads(values, tile.heads_at[1], &tile.keys, self.pass.shape.kv_width())
    }

    fn like_scores<'s>(&self, tile: &Tile, values: Slice<'s>) -> Matrix<'s> {
        let (rows, stride) = (tile.queries.len(), tile.keys.len().next_multiple_of(WIDE));
        Matrix::new(values, rows, tile.keys.len()).strided(stride, rows * stride)
    }

    /// Each query's product with each key, or the like.
    fn pair(
        &self,
        queue: &Queue,
        tile: &Tile,
        [queries, keys, scores]: [Slice; 3],
    ) -> Result<(), Error> {
        let (left, right) =
            (self.like_queries(tile, queries), self.like_keys(tile, keys).transposed());
        queue.multiply_batch(self.batch(), (self.like_scores(tile, scores), REPLACE), left, right)
    }

    /// Each query's weighted sum of the values, or the like.
    fn gather(
        &self,
        queue: &Queue,
        tile: &Tile,
        [weights, values, output]: [Slice; 3],
    ) -> Result<(), Error> {
        let (left, right) = (self.like_scores(tile, weights), self.like_keys(tile, values));
        queue.multiply_batch(self.batch(), (self.like_queries(tile, output), REPLACE), left, right)
    }

    /// Adds each key's weighted sum of the queries, or the like.
    fn spread(
        &self,
        queue: &Queue,
        tile: &Tile,
        [weights, queries, sums]: [Slice; 3],
    ) -> Result<(), Error> {
        let (left, right) =
            (self.like_scores(tile, weights).transposed(), self.like_queries(tile, queries));
        queue.multiply_batch(self.batch(), (self.like_keys(tile, sums), ADD), left, right)
    }

    fn softmax(
        &self,
        queue: &Queue,
        tile: &Tile,
        [scores, probabilities]: [Slice; 2],
        gradients: Option<[Slice; 2]>,
    ) -> Result<(), Error> {
        let grid =
            Grid::new(self.batch() * tile.queries.len(), tile.keys.len().next_multiple_of(WIDE));
        let addresses = |[floats, rows]: [Slice; 2]| {
            Ok::<_, Error>([queue.floats(floats, grid.size())?, queue.rows(rows, grid)?])
        };
        let [scores, probabilities] = addresses([scores, probabilities])?;
        let [d_probabilities, d_scores] = gradients.map_or(Ok([0; 2]), addresses)?;
        let start = (self.pass.start + tile.queries.start - tile.keys.start) as u32;
        let job = Softmax {
            scores,
            probabilities,
            d_probabilities,
            d_scores,
            positions: Positions { start, length: tile.queries.len() as u32 },
            window: self.window as u32,
            scale: (self.pass.shape.head_dim() as f32).sqrt().recip(),
        };
        queue.launch(grid, job)
    }

    pub fn forward(
        &self,
        (queue, scratch): (&Queue, &mut Scratch),
        [queries, keys, values]: [Slice; 3],
        output: Slice,
    ) -> Result<(), Error> {
        let [scores, probabilities, ..] = self.room(queue.format());
        let [scores, probabilities] = scratch.cut(&queue.stream, [scores, probabilities])?;
        self.tiles().try_for_each(|tile| {
            self.pair(queue, &tile, [queries, keys, scores])?;
            self.softmax(queue, &tile, [scores, probabilities], None)?;
            self.gather(queue, &tile, [probabilities, values, output])
        })
    }

    /// It works the probabilities out again, and so needs nothing from the forward pass.
    pub fn backward(
        &self,
        (queue, scratch): (&Queue, &mut Scratch),
        [queries, keys, values]: [Slice; 3],
        d_output: Slice,
        [d_queries, d_keys, d_values]: [Slice; 3],
    ) -> Result<(), Error> {
        let [scores, probabilities, d_probabilities, d_scores, key_sums, value_sums] =
            scratch.cut(&queue.stream, self.room(queue.format()))?;
        [key_sums, value_sums].into_iter().try_for_each(|sums| queue.stream.clear(sums))?;
        for tile in self.tiles() {
            self.pair(queue, &tile, [queries, keys, scores])?;
            self.pair(queue, &tile, [d_output, values, d_probabilities])?;
            self.softmax(queue, &tile, [scores, probabilities], Some([d_probabilities, d_scores]))?;
            self.gather(queue, &tile, [d_scores, keys, d_queries])?;
            self.spread(queue, &tile, [d_scores, queries, key_sums])?;
            self.spread(queue, &tile, [probabilities, d_output, value_sums])?;
        }
        let grid = Grid::new(self.pass.rows(), self.pass.shape.kv_width());
        queue.convert(grid, key_sums, d_keys)?;
        queue.convert(grid, value_sums, d_values)
    }
}
