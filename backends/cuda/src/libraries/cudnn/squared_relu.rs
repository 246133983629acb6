//! Matrix products that end in the squared ReLU or its derivative, which saves a pass over memory.

use cudarc::cudnn::sys::cudnnPointwiseMode_t::*;

use super::Cudnn;
use super::graph::{Graph, Layout};
use super::plan::Plan;
use crate::Format::Bf16;
use crate::{Error, Slice};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SquaredReluSizes {
    pub rows: usize,
    pub width: usize,
    pub hidden_width: usize,
}

/// Both products at one size, on row-major bfloat16 matrices and with `f32` sums.
#[derive(Debug)]
pub struct FusedSquaredRelu {
    forward: Plan,
    backward: Plan,
}

impl Cudnn {
    /// Compiles both directions.
    pub fn squared_relu(&self, sizes: SquaredReluSizes) -> Result<FusedSquaredRelu, Error> {
        let forward = Plan::new(self, sizes.forward())?;
        Ok(FusedSquaredRelu { forward, backward: Plan::new(self, sizes.backward())? })
    }
}

impl FusedSquaredRelu {
    /// Enough for either direction.
    pub fn workspace_bytes(&self) -> usize {
        self.forward.workspace_bytes().max(self.backward.workspace_bytes())
    }

    /// Queues `hidden ← max(input · weightsᵀ, 0)²`, for weights of `[hidden_width, width]`.
    pub fn forward(
        &self,
        cudnn: &Cudnn,
        [input, weights]: [Slice; 2],
        hidden: Slice,
        workspace: Slice,
    ) -> Result<(), Error> {
        self.forward.run(cudnn, &[input, weights, hidden], workspace)
    }

    /// Queues `d_raw ← (d_output · weights) 2√hidden`, for weights of `[width, hidden_width]`.
    pub fn backward(
        &self,
        cudnn: &Cudnn,
        [d_output, weights, hidden]: [Slice; 3],
        d_raw: Slice,
        workspace: Slice,
    ) -> Result<(), Error> {
        self.backward.run(cudnn, &[d_output, weights, hidden, d_raw], workspace)
    }
}

impl SquaredReluSizes {
    pub(super) fn forward(&self) -> Graph {
        let &Self { rows, width, hidden_width } = self;
        let mut graph = Graph::default();
        let input = graph.input("the input", Bf16, matrix(rows, width));
        let weights = graph.input("the weights", Bf16, matrix(hidden_width, width).transposed());
        let raw = graph.multiply(input, weights);
        let positive = graph.pointwise(CUDNN_POINTWISE_RELU_FWD, &[raw]);
        let hidden = graph.pointwise(CUDNN_POINTWISE_MUL, &[positive, positive]);
        graph.output(hidden, "the hidden layer", Bf16, matrix(rows, hidden_width));
        graph
    }

    pub(super) fn backward(&self) -> Graph {
        let &Self { rows, width, hidden_width } = self;
        let mut graph = Graph::default();
        let d_output = graph.input("the output's gradient", Bf16, matrix(rows, width));
        let weights = graph.input("the weights", Bf16, matrix(width, hidden_width));
        let hidden = graph.input("the hidden layer", Bf16, matrix(rows, hidden_width));
        let d_hidden = graph.multiply(d_output, weights);
        let doubled = graph.with_constant(CUDNN_POINTWISE_MUL, d_hidden, 2.0);
        let positive = graph.pointwise(CUDNN_POINTWISE_SQRT, &[hidden]);
        let d_raw = graph.pointwise(CUDNN_POINTWISE_MUL, &[doubled, positive]);
        graph.output(d_raw, "the raw gradient", Bf16, matrix(rows, hidden_width));
        graph
    }
}

/// cuDNN multiplies only batches of matrices.
fn matrix(rows: usize, columns: usize) -> Layout {
    Layout::packed(&[1, rows, columns])
}
