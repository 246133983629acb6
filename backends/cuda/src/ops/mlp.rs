//! The two products that end in the squared ReLU or its derivative. cuDNN can do each in one kernel.

use half::bf16;
use sgtula_gpt::ops::{Pass, Product, Write};

use super::buffers::Scratch;
use super::check::{Path, Unfit, compare, fill_with_noise, last_part};
use super::queue::{Grid, Queue};
use crate::Format::U8;
use crate::abi::training::{SquaredRelu, SquaredReluBackward};
use crate::libraries::cudnn::{Cudnn, FusedSquaredRelu, SquaredReluSizes};
use crate::{Error, Slice};

const TIMED_RUNS: usize = 8;

type Device<'a> = (&'a Queue, &'a mut Scratch);

/// cuDNN's kernels for one size of micro-batch.
#[derive(Debug)]
pub struct FusedMlp {
    sizes: SquaredReluSizes,
    // Dropped before the handle.
    plan: FusedSquaredRelu,
    cudnn: Cudnn,
}

/// `hidden ← max(input · weightsᵀ, 0)²`.
pub fn expand(
    (queue, scratch): Device,
    fused: Option<&FusedMlp>,
    product: Product,
    [input, weights, hidden]: [Slice; 3],
) -> Result<(), Error> {
    let Product { rows, inputs: width, outputs: hidden_width } = product;
    if let Some(fused) =
        fused.filter(|fused| fused.sizes == SquaredReluSizes { rows, width, hidden_width })
    {
        let [workspace] = scratch.cut(&queue.stream, [(U8, fused.plan.workspace_bytes())])?;
        fused.plan.forward(&fused.cudnn, [input, weights], hidden, workspace)?;
        return queue.queued(|| "cuDNN product and squared ReLU".into());
    }
    let grid = Grid::new(rows, hidden_width);
    queue.linear(product, [input, weights], (hidden, Write::Replace))?;
    queue.launch(grid, SquaredRelu { values: queue.rows(hidden, grid)? })
}

/// `d_raw ← (d_output · weights) 2√hidden`.
pub fn contract_backward(
    (queue, scratch): Device,
    fused: Option<&FusedMlp>,
    product: Product,
    [d_output, weights, hidden, d_raw]: [Slice; 4],
) -> Result<(), Error> {
    let Product { rows, inputs: hidden_width, outputs: width } = product;
    if let Some(fused) =
        fused.filter(|fused| fused.sizes == SquaredReluSizes { rows, width, hidden_width })
    {
        let [workspace] = scratch.cut(&queue.stream, [(U8, fused.plan.workspace_bytes())])?;
        fused.plan.backward(&fused.cudnn, [d_output, weights, hidden], d_raw, workspace)?;
        return queue.queued(|| "cuDNN product and squared ReLU backward".into());
    }
    let grid = Grid::new(rows, hidden_width);
    queue.input_gradient(product, [d_output, weights], (d_raw, Write::Replace))?;
    let (output, d_values) = (queue.rows(hidden, grid)?, queue.rows(d_raw, grid)?);
    queue.launch(grid, SquaredReluBackward { output, d_values })
}

impl FusedMlp {
    /// cuDNN's kernels must agree with the plain path on the last sequence, and beat it.
    pub fn checked((queue, scratch): Device, pass: Pass) -> Result<Self, Unfit> {
        let (stream, rows) = (&queue.stream, pass.rows());
        let (width, hidden_width) = (pass.shape.width, pass.shape.hidden_width());
        let (sizes, cudnn) = (SquaredReluSizes { rows, width, hidden_width }, Cudnn::new(stream)?);
        let fused = Self { sizes, plan: cudnn.squared_relu(sizes)?, cudnn };

        let (input, weights) =
            (stream.zeros::<bf16>(rows * width)?, stream.zeros::<bf16>(width * hidden_width)?);
        let (hidden, d_raw) = (
            stream.zeros::<bf16>(rows * hidden_width)?,
            stream.zeros::<bf16>(rows * hidden_width)?,
        );
        let [input, weights, hidden, d_raw] = [&input, &weights, &hidden, &d_raw].map(Slice::from);
        let last = last_part(input, pass.sequences);
        fill_with_noise(stream, &[last, weights])?;
        // Zeros would draw less power, and so give other times.
        (0..pass.sequences - 1)
            .try_for_each(|one| queue.copy(last.len(), last, input, one * last.len()))?;
        let mut run = |path| {
            let fused = (path == Path::Fused).then_some(&fused);
            let product = Product { rows, inputs: width, outputs: hidden_width };
            expand((queue, scratch), fused, product, [input, weights, hidden])?;
            let product = Product { rows, inputs: hidden_width, outputs: width };
            contract_backward((queue, scratch), fused, product, [input, weights, hidden, d_raw])
        };
        let results = [("squared ReLU", hidden), ("gradient", d_raw)]
            .map(|(name, all)| (name, last_part(all, pass.sequences)));
        compare(stream, &results, &mut run)?;
        let mut time = |path| stream.time(|| (0..TIMED_RUNS).try_for_each(|_| run(path)));
        let ratio = time(Path::Fused)?.div_duration_f64(time(Path::Plain)?);
        if ratio < 1.0 {
            Ok(fused)
        } else {
            Err(Unfit(format!("cuDNN takes {ratio:.2} times as long")))
        }
    }
}
