//! An optimiser's step on a group of parameters.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use sgtula_core::{AdamW, Error as Invalid, Fold, StepKey};
use sgtula_gpt::Error;
use sgtula_gpt::ops::{Muon, Rule, Updated};

use super::sparse::RowSlots;
use super::{Buffer, CpuOps, muon};
use crate::pool::lock;
use crate::{Cpu, Tensor};

/// A matrix's rows and columns, then its weights, gradient and momentum.
type MuonJob<'a> = (&'a Muon, [usize; 2], [&'a mut [f32]; 3]);

impl CpuOps {
    /// Returns how many coordinates it skipped.
    pub(super) fn update_group<'a>(
        &mut self,
        rule: &Rule,
        mut key: StepKey,
        group: impl Iterator<Item = Updated<'a, Self>>,
    ) -> Result<usize, Error> {
        let (mut skipped, mut for_muon) = (0, Vec::new());
        for updated in group {
            updated.check_state(rule)?;
            let len = updated.weights.len();
            if !matches!(rule, Rule::AdamW(_)) {
                updated.gradient.make_dense()?;
            }
            let Updated { parameter, weights, gradient, state } = updated;
            let (cpu, weights) = (&self.cpu, &mut weights[..]);
            skipped += match (rule, state) {
                (Rule::FoldedTheoPouLa(settings), _) => {
                    let tensor = Tensor::folded(weights, &mut gradient[..])?;
                    cpu.theopoula_folded(settings, key, Fold::BackwardDecays, &mut [tensor])?
                }
                (Rule::TheoPouLa(settings), state) => {
                    let tensor = Tensor::theopoula(weights, &gradient[..], &mut state[0][..])?;
                    cpu.theopoula(settings, key, &mut [tensor])?
                }
                (Rule::AdamW(settings), state) => {
                    let (momentum, variance) = state.split_at_mut(1);
                    cpu.adamw_on_buffer(
                        settings,
                        key,
                        gradient,
                        [weights, &mut momentum[0], &mut variance[0]],
                    )?
                }
                (Rule::Muon(settings), state) => {
                    for_muon.push((
                        settings,
                        parameter.sides(),
                        [weights, gradient, &mut state[0]],
                    ));
                    0
                }
            };
            key.offset = key.offset.wrapping_add(len as u64);
        }
        Ok(skipped + self.muon_on_each(for_muon)?)
    }

    /// Each thread takes whole matrices, which keeps their many small products in its own cache.
    fn muon_on_each(&mut self, jobs: Vec<MuonJob>) -> Result<usize, Error> {
        let Some(len) = jobs.iter().map(|&(_, sides, _)| muon::room(sides)).max() else {
            return Ok(0);
        };
        let (set, skipped) = (self.cpu.instruction_set, AtomicUsize::new(0));
        let cost = |&(_, sides, _): &MuonJob| muon::room(sides);
        self.rooms.for_each(
            (&self.cpu, len),
            (jobs, cost),
            |(settings, sides, tensors), room| {
                skipped
                    .fetch_add(muon::step(set, settings, sides, tensors, room), Ordering::Relaxed);
            },
        )?;
        Ok(skipped.into_inner())
    }
}

impl Cpu {
    /// A sparse gradient is spread out a few rows at a time, in the first cache.
    fn adamw_on_buffer(
        &self,
        settings: &AdamW,
        key: StepKey,
        gradient: &Buffer,
        [weights, momentum, variance]: [&mut [f32]; 3],
    ) -> Result<usize, Invalid> {
        const PIECE_LEN: usize = 1 << 12;
        const PIECES_PER_JOB: usize = 64;

        let Some(RowSlots { width, .. }) = gradient.row_slots else {
            let tensor = Tensor::adamw(weights, &gradient[..], momentum, variance)?;
            return self.adamw(settings, key, &mut [tensor]);
        };
        Invalid::check_length("momentum", weights.len(), momentum.len())?;
        Invalid::check_length("variance", weights.len(), variance.len())?;
        let piece_len = PIECE_LEN.next_multiple_of(width);
        let job_len = PIECES_PER_JOB * piece_len;
        let alone = Self::single_threaded().using(self.instruction_set);
        let step = |first: usize, tensors: [&mut [f32]; 3]| {
            let (mut room, mut skipped) = (vec![0.0; piece_len], 0);
            for (start, [weights, momentum, variance]) in cut(tensors, piece_len) {
                let dense = &mut room[..weights.len()];
                gradient.gather(first + start, dense);
                let key =
                    StepKey { offset: key.offset.wrapping_add((first + start) as u64), ..key };
                let tensor = Tensor::adamw(weights, &*dense, momentum, variance)?;
                skipped += alone.adamw(settings, key, &mut [tensor])?;
            }
            Ok(skipped)
        };
        let total = Mutex::new(Ok(0));
        self.pool.for_each(cut([weights, momentum, variance], job_len), |(first, tensors)| {
            let (skipped, mut total) = (step(first, tensors), lock(&total));
            *total = total.and_then(|total| skipped.map(|skipped: usize| total + skipped));
        });
        *lock(&total)
    }
}

/// Runs of `len` values of each tensor, with the index at which they start.
fn cut([a, b, c]: [&mut [f32]; 3], len: usize) -> impl Iterator<Item = (usize, [&mut [f32]; 3])> {
    let runs = a.chunks_mut(len).zip(b.chunks_mut(len)).zip(c.chunks_mut(len));
    runs.enumerate().map(move |(index, ((a, b), c))| (index * len, [a, b, c]))
}
