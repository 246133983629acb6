//! The two products of a linear layer's backward pass.

use std::cell::RefCell;

use ndarray::Axis;
use sgtula_core::Accumulation;

use super::{Multiplication, matrix_mut};
use crate::Cpu;
use crate::ops::shares::Shares;

/// The largest weights whose gradient is summed in two halves.
pub const MOST_HALVED: usize = 1 << 20;

const LEAST_ROWS: usize = 64;

thread_local!(static SECOND_HALF: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) });

impl Cpu {
    /// Does the products of [`Multiplication::linear_backward`].
    ///
    /// The weights' gradient sums over every row. Where it is smaller than those rows, each half
    /// of them is summed by the threads that have it in cache, and the two sums meet instead. Sizes
    /// alone decide that, so the bits do not depend on the thread count.
    pub(in crate::ops) fn multiply_gradients(&self, [of_weights, of_input]: [Multiplication; 2]) {
        let ((outputs, inputs), rows) = (of_weights.target.dim(), of_weights.left.ncols());
        if rows < LEAST_ROWS || outputs * inputs > MOST_HALVED.min(rows * (outputs + inputs) / 2) {
            return self.multiply([of_weights, of_input]);
        }
        let Multiplication { mut target, how, left, right, .. } = of_weights;
        let (left, right) = (left.split_at(Axis(1), rows / 2), right.split_at(Axis(0), rows / 2));
        SECOND_HALF.with_borrow_mut(|room| {
            room.resize(room.len().max(outputs * inputs), 0.0);
            let mut second = matrix_mut(room, outputs, inputs);
            let halves = [
                Multiplication::new((target.view_mut(), how), left.0, right.0),
                Multiplication::new(
                    (second.view_mut(), Accumulation { keep: 0.0, ..how }),
                    left.1,
                    right.1,
                ),
            ];
            let of_weights =
                halves.into_iter().flat_map(|half| half.jobs(self, self.threads().div_ceil(2)));
            let of_input = of_input.shortened().jobs(self, self.threads());
            let lists = [Vec::from_iter(of_weights), Vec::from_iter(of_input)];
            Shares::of(&self.pool, lists).run(&self.pool, |job| job());
            target += &second;
        });
    }
}
