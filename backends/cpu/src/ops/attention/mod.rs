//! Causal attention on the threads. A job takes one section of a sequence's queries, for the heads
//! that share one key and value head. Sections give the threads enough jobs in a long sequence.

mod head;

use std::iter;
use std::ops::Range;

use ndarray::s;
use sgtula_gpt::ops::{Attended, Attention, Pass};
use sgtula_gpt::{Error, Shape};

pub use head::room as thread_room;

use super::matmul::{Matrix, MatrixMut, matrix, matrix_mut, rows_mut, tiles};
use super::rooms::Rooms;
use super::rowwise::{for_each_row, row_of};
use super::slices::assign;
use super::{Buffer, CpuOps};
use crate::Cpu;
use head::Head;

/// The queries in a section. It orders the sums of the keys' gradients, so it depends on the shape
/// alone.
fn section_len(shape: &Shape) -> usize {
    const LEAST_LEN: usize = 384;
    const MOST_SECTIONS: usize = 4;
    shape.context.div_ceil(MOST_SECTIONS).max(LEAST_LEN).next_multiple_of(head::block_len(shape))
}

/// The values of scratch space that the backward pass needs, where every section but the last adds
/// up its own gradients of the keys and the values.
pub fn backward_room(pass: Pass) -> usize {
    let earlier_sections = pass.length.div_ceil(section_len(pass.shape)) - 1;
    2 * earlier_sections * pass.rows() * pass.shape.kv_width()
}

struct Job {
    sequence: usize,
    queries: Range<usize>,
    kv_head: usize,
}

impl Job {
    /// Every job, with its tile of `rows`, which are laid out like the queries.
    fn all<'a>(pass: Pass<'a>, rows: &'a mut [f32]) -> impl Iterator<Item = (Self, MatrixMut<'a>)> {
        let (&Shape { width, kv_heads, .. }, len) = (pass.shape, section_len(pass.shape));
        let sequences = tiles(matrix_mut(rows, pass.rows(), width), pass.length, width);
        sequences.enumerate().flat_map(move |(sequence, rows)| {
            tiles(rows, len, width / kv_heads).enumerate().map(move |(index, tile)| {
                let first = index / kv_heads * len;
                let queries = first..first + tile.nrows();
                (Self { sequence, queries, kv_head: index % kv_heads }, tile)
            })
        })
    }

    /// The heads that share the job's keys, each with its part of the job's tile.
    fn heads<'t>(
        &self,
        shape: &Shape,
        tile: MatrixMut<'t>,
    ) -> impl Iterator<Item = (usize, MatrixMut<'t>)> {
        let first = self.kv_head * shape.heads / shape.kv_heads;
        (first..).zip(tiles(tile, self.queries.len(), shape.head_dim()))
    }

    /// One head's part of `rows`, which are laid out like the queries.
    fn part<'a>(&self, pass: Pass, rows: &'a [f32], head: usize) -> Matrix<'a> {
        let (width, dim) = (pass.shape.width, pass.shape.head_dim());
        matrix(&rows[self.sequence * pass.length * width..], pass.length, width)
            .slice_move(s![self.queries.clone(), head * dim..(head + 1) * dim])
    }

    fn head<'a>(
        &self,
        cpu: &Cpu,
        pass: Pass<'a>,
        input: &Attention<'a, CpuOps>,
        head: usize,
    ) -> Head<'a> {
        let (width, dim) = (pass.shape.kv_width(), pass.shape.head_dim());
        let history = |rows: &'a [f32]| {
            let sequence = &rows[self.sequence * (pass.start + pass.length) * width..];
            matrix(sequence, pass.start + self.queries.end, width)
                .slice_move(s![.., self.kv_head * dim..(self.kv_head + 1) * dim])
        };
        Head {
            set: cpu.instruction_set,
            shape: pass.shape,
            window: input.window,
            queries: self.part(pass, input.queries, head),
            keys: history(input.keys),
            values: history(input.values),
        }
    }
}

impl Rooms {
    fn run<T: Send>(
        &mut self,
        (cpu, shape): (&Cpu, &Shape),
        jobs: impl Iterator<Item = (Job, T)>,
        work: impl Fn(Job, T, &mut [f32]) + Sync,
    ) -> Result<(), Error> {
        let cost =
            |(Job { queries, .. }, _): &(Job, T)| queries.len() * (queries.start + queries.end);
        let room = (cpu, thread_room(shape));
        self.for_each(room, (jobs.collect(), cost), |(job, parts), room| work(job, parts, room))
    }

    pub(super) fn attend(
        &mut self,
        cpu: &Cpu,
        pass: Pass,
        input: Attention<CpuOps>,
        output: &mut Attended<CpuOps>,
    ) -> Result<(), Error> {
        let (shape, mut unclaimed) = (pass.shape, &mut output.log_sums[..]);
        let jobs = Job::all(pass, &mut output.values).map(|(job, tile)| {
            let log_sums = unclaimed.split_off_mut(..tile.len() / shape.head_dim());
            (job, (tile, log_sums.expect("a sum for each query and head")))
        });
        self.run((cpu, shape), jobs, |job, (tile, log_sums), room| {
            let log_sums = log_sums.chunks_mut(job.queries.len());
            for ((head, output), log_sums) in job.heads(shape, tile).zip(log_sums) {
                job.head(cpu, pass, &input, head).forward(output, log_sums, room);
            }
        })
    }

    /// `partial_sums` is [`backward_room`] long.
    pub(super) fn attend_backward(
        &mut self,
        (cpu, pass): (&Cpu, Pass),
        (input, output): (Attention<CpuOps>, &Attended<CpuOps>),
        d_output: &[f32],
        [d_queries, d_keys, d_values]: &mut [Buffer; 3],
        partial_sums: &mut [f32],
    ) -> Result<(), Error> {
        let (shape, width, len) = (pass.shape, pass.shape.kv_width(), section_len(pass.shape));
        let by_kv_head =
            |rows| tiles(matrix_mut(rows, pass.rows(), width), pass.length, shape.head_dim());
        let earlier = partial_sums.chunks_mut(2 * pass.rows() * width);
        let mut sections: Vec<_> = (earlier.map(|sums| sums.split_at_mut(pass.rows() * width)))
            .chain(iter::once((&mut d_keys[..], &mut d_values[..])))
            .map(|(d_keys, d_values)| by_kv_head(d_keys).zip(by_kv_head(d_values)))
            .collect();
        let mut unclaimed = &output.log_sums[..];
        let jobs = Job::all(pass, d_queries).map(|(job, tile)| {
            let log_sums = unclaimed.split_off(..tile.len() / shape.head_dim());
            let parts = log_sums.zip(sections[job.queries.start / len].next());
            (job, (tile, parts.expect("sums and tiles for each job")))
        });
        self.run(
            (cpu, shape),
            jobs,
            |job, (tile, (log_sums, (mut d_keys, mut d_values))), room| {
                for history in [&mut d_keys, &mut d_values] {
                    rows_mut(history).take(job.queries.end).for_each(|row| row.fill(0.0));
                }
                let log_sums = log_sums.chunks(job.queries.len());
                for ((head, d_queries), log_sums) in job.heads(shape, tile).zip(log_sums) {
                    let output = (job.part(pass, &output.values, head), log_sums);
                    let d_inputs = [d_queries.reborrow(), d_keys.view_mut(), d_values.view_mut()];
                    let d_output = job.part(pass, d_output, head);
                    job.head(cpu, pass, &input, head).backward(output, d_output, d_inputs, room);
                }
            },
        )?;
        drop(sections);
        if !partial_sums.is_empty() {
            for_each_row!(cpu, pass.rows(), [d_keys: width, d_values: width], |simd, row| {
                // A section wrote nothing to the keys after its last query.
                for sums in partial_sums.chunks(2 * pass.rows() * width).skip(row % pass.length / len) {
                    let (keys, values) = (row_of(sums, row, width), row_of(sums, pass.rows() + row, width));
                    assign!(simd, d_keys, |sum, keys| sum + keys);
                    assign!(simd, d_values, |sum, values| sum + values);
                }
            });
        }
        Ok(())
    }
}
