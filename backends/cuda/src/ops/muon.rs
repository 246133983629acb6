//! Muon's step on one matrix. Its products are in the activations' type, as nanochat's are.

use sgtula_core::Accumulation;
use sgtula_gpt::Parameter;
use sgtula_gpt::ops::{Muon, Updated};

use super::CudaOps;
use super::queue::Grid;
use crate::Format::{F32, F64};
use crate::abi::training::{MuonFinish, MuonShrink, MuonSquares, MuonStart};
use crate::libraries::cublas::Matrix;
use crate::{Error, Format};

/// The direction twice, its Gram matrix twice, each row's squares, and the factor on the direction.
pub fn room(parameter: &Parameter, format: Format) -> [(Format, usize); 6] {
    let [rows, columns] = parameter.sides();
    let (direction, gram) = ((format, rows * columns), (format, rows.min(columns).pow(2)));
    [direction, direction, gram, gram, (F64, rows), (F32, 1)]
}

impl CudaOps {
    pub(super) fn muon(&mut self, settings: &Muon, updated: &Updated<Self>) -> Result<(), Error> {
        let (queue, [rows, columns]) = (&self.queue, updated.parameter.sides());
        let (grid, side) = (Grid::new(rows, columns), rows.min(columns));
        let [mut current, mut next, gram, factor, squares, shrink] =
            self.scratch.cut(&queue.stream, room(updated.parameter, queue.format()))?;
        let (squares, shrink) = (queue.address(squares, F64, rows)?, queue.floats(shrink, 1)?);
        let first = MuonSquares {
            gradient: queue.floats(&*updated.gradient, grid.size())?,
            momentum: queue.floats(&updated.state[0], grid.size())?,
            squares,
            keep: settings.momentum as f32,
            gain: (1.0 - settings.momentum) as f32,
        };
        queue.launch(grid, first)?;
        let job = MuonShrink {
            squares,
            shrink,
            skipped: queue.address(&self.skipped_by_muon, Format::U64, 1)?,
            size: grid.size() as u64,
            margin: Muon::NORM_MARGIN,
            epsilon: Muon::NORM_EPSILON,
        };
        queue.launch(Grid::new(1, rows).narrow(), job)?;
        queue.launch(grid, MuonStart { first, shrink, direction: queue.rows(current, grid)? })?;

        let [gram_matrix, factor_matrix] =
            [gram, factor].map(|values| Matrix::new(values, side, side));
        for [a, b, c] in Muon::POLAR_EXPRESS {
            let source = Matrix::new(current, rows, columns);
            let wide = if rows > columns { source.transposed() } else { source };
            queue.multiply((gram_matrix, Accumulation::OVERWRITE), wide, wide.transposed())?;
            queue.copy(side * side, gram, factor, 0)?;
            queue.multiply(
                (factor_matrix, Accumulation { keep: b, gain: c }),
                gram_matrix,
                gram_matrix,
            )?;
            queue.copy(grid.size(), current, next, 0)?;
            let (left, right) =
                if rows > columns { (source, factor_matrix) } else { (factor_matrix, source) };
            queue.multiply(
                (Matrix::new(next, rows, columns), Accumulation { keep: a, gain: 1.0 }),
                left,
                right,
            )?;
            (current, next) = (next, current);
        }

        let rate = settings.rate_for(rows, columns);
        let job = MuonFinish {
            weights: queue.floats(&updated.weights.master, grid.size())?,
            copy: updated.weights.copy.as_ref().map_or(Ok(0), |copy| queue.rows(copy, grid))?,
            direction: queue.rows(current, grid)?,
            shrink,
            rate: rate as f32,
            decay: (rate * settings.weight_decay) as f32,
        };
        queue.launch(grid, job)
    }
}
