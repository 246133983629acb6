//! The head and its soft-capped cross-entropy, a chunk of rows at a time.

use sgtula_gpt::Shape;
use sgtula_gpt::ops::{LossGradients, Pass, Product, Write};

use super::queue::{Grid, Queue};
use super::{Activations, CudaOps, ModelWeights, Tokens};
use crate::Format::F32;
use crate::abi::training::{Cap, Exponentiate, FinishLoss, ScaleRows};
use crate::libraries::cublas::Matrix;
use crate::{Buffer, Error, Format, Slice};

/// The most logits held at once, unless one row has more.
const MOST_LOGITS: usize = 1 << 29;
/// The logits that one team takes.
const PART_LEN: usize = 3072;

fn chunk_rows(shape: &Shape, rows: usize) -> usize {
    rows.min(MOST_LOGITS / shape.padded_vocabulary()).max(1)
}

/// The logits, the sums of their parts, each row's factor, and the input times that.
pub fn room(shape: &Shape, rows: usize, format: Format) -> [(Format, usize); 4] {
    let (rows, stride) = (chunk_rows(shape, rows), shape.padded_vocabulary());
    [
        (format, rows * stride),
        (F32, rows * stride.div_ceil(PART_LEN)),
        (F32, rows),
        (format, rows * shape.width),
    ]
}

impl Queue {
    fn scale_rows(
        &self,
        grid: Grid,
        input: Slice,
        factors: u64,
        output: Slice,
    ) -> Result<(), Error> {
        self.launch(
            grid,
            ScaleRows { input: self.rows(input, grid)?, factors, output: self.rows(output, grid)? },
        )
    }

    pub fn last_logits(
        &self,
        pass: Pass,
        rows: usize,
        (input, head): (&Activations, &ModelWeights),
        logits: &Buffer<f32>,
    ) -> Result<(), Error> {
        let (width, vocabulary) = (pass.shape.width, pass.shape.vocabulary);
        self.multiply(
            (Matrix::new(logits, rows, vocabulary), sgtula_core::Accumulation::OVERWRITE),
            Matrix::new(input, rows, width).at(pass.rows().saturating_sub(rows) * width),
            Matrix::new(head.factor(), vocabulary, width).transposed(),
        )?;
        // There may be only one row, so the logits are cut up without regard to rows.
        let grid = Grid::new(rows * vocabulary, 1);
        self.launch(grid, Cap { logits: self.floats(logits, grid.size())? })
    }
}

impl CudaOps {
    /// A row's gradient is its changed logits times one factor. That factor goes on the rows of the
    /// input and of its gradient instead, which are far shorter.
    pub(super) fn queue_loss(
        &mut self,
        pass: Pass,
        (input, head): (&Activations, &ModelWeights),
        (targets, losses): (&Tokens, &Buffer<f32>),
        mut gradients: Option<LossGradients<Self>>,
    ) -> Result<(), Error> {
        let (queue, shape) = (&self.queue, pass.shape);
        let (width, stride, chunk) =
            (shape.width, shape.padded_vocabulary(), chunk_rows(shape, pass.rows()));
        let [logits, sums, factors, scaled_input] =
            self.scratch.cut(&queue.stream, room(shape, pass.rows(), queue.format()))?;
        let parts = stride.div_ceil(PART_LEN);
        targets.device.as_slice().check_device(queue.stream.cuda())?;
        for first in (0..pass.rows()).step_by(chunk) {
            let rows = chunk.min(pass.rows() - first);
            let (product, grid) =
                (Product { rows, inputs: width, outputs: stride }, Grid::new(rows, width));
            let input = Slice::from(input).part(first * width, grid.size())?;
            queue.linear(product, [input, head.factor()], (logits, Write::Replace))?;
            let job = Exponentiate {
                logits: queue.rows(logits, Grid::new(rows, stride))?,
                targets: targets.address(first, rows, i32::MIN..shape.vocabulary as i32)?,
                sums: queue.floats(sums, rows * parts)?,
                losses: queue.floats(losses.slice(first..first + rows)?, rows)?,
                parts: parts as u32,
                vocabulary: shape.vocabulary as u32,
                stride: stride as u32,
                with_gradient: gradients.is_some(),
            };
            queue.launch(Grid::new(rows * parts, stride.min(PART_LEN)), job)?;
            let scale = gradients.as_ref().map_or(0.0, |gradients| gradients.scale);
            let factors = queue.floats(factors, rows)?;
            queue.launch(Grid::new(rows, parts), FinishLoss { first: job, factors, scale })?;

            if let Some(LossGradients { d_input, head: sink, .. }) = &mut gradients {
                let d_input = Slice::from(&**d_input).part(first * width, grid.size())?;
                queue.scale_rows(grid, input, factors, scaled_input)?;
                queue.weight_gradient(product, [logits, scaled_input], sink)?;
                queue.input_gradient(
                    product,
                    [logits, head.factor()],
                    (d_input, Write::Replace),
                )?;
                queue.scale_rows(grid, d_input, factors, d_input)?;
                sink.accumulation = sink.accumulation.continued();
            }
        }
        Ok(())
    }
}
