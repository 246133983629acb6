//! Causal attention, spelt out as the graphs that cuDNN's flash attention engines recognise.
//!
//! The engines match patterns, so an equivalent graph may be refused or be slower. These have the
//! operations and the types that NVIDIA's cudnn-frontend 1.18 uses.

use cudarc::cudnn::sys::cudnnDataType_t::{CUDNN_DATA_BFLOAT16, CUDNN_DATA_INT32};
use cudarc::cudnn::sys::cudnnPointwiseMode_t::*;
use cudarc::cudnn::sys::cudnnReduceTensorOp_t::{CUDNN_REDUCE_TENSOR_ADD, CUDNN_REDUCE_TENSOR_MAX};
use sgtula_core::Error as Invalid;

use super::Cudnn;
use super::graph::{Graph, Layout, Tensor};
use super::plan::Plan;
use crate::Format::{Bf16, F32};
use crate::{Error, Slice};

// Whatever the layout in memory, cuDNN's first axis is the sequence, and these follow.
const HEADS: usize = 1;
const ROWS: usize = 2;
const COLUMNS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttentionSizes {
    pub sequences: usize,
    pub length: usize,
    pub heads: usize,
    /// Each serves `heads / kv_heads` consecutive heads.
    pub kv_heads: usize,
    pub head_dim: usize,
    /// Position `t` sees the keys from `t − window` to `t`.
    pub window: usize,
}

/// Attention of one size, with scores divided by the root of the head width.
///
/// Tensors are bfloat16, laid out as `[sequence, position, head, head_dim]`. The natural logarithms
/// of the softmax's sums are `f32`, as `[sequence, head, position]`. A slice may be longer than its
/// tensor. The workspace may have any format, and holds nothing from one call to the next.
#[derive(Debug)]
pub struct FusedAttention {
    forward: Plan,
    backward: Plan,
}

impl Cudnn {
    /// Compiles both directions.
    pub fn attention(&self, sizes: AttentionSizes) -> Result<FusedAttention, Error> {
        sizes.check(self.version(), self.cuda.info().capability)?;
        let forward = Plan::new(self, sizes.forward())?;
        Ok(FusedAttention { forward, backward: Plan::new(self, sizes.backward())? })
    }
}

impl FusedAttention {
    /// Enough for either direction.
    pub fn workspace_bytes(&self) -> usize {
        self.forward.workspace_bytes().max(self.backward.workspace_bytes())
    }

    pub fn forward(
        &self,
        cudnn: &Cudnn,
        [queries, keys, values]: [Slice; 3],
        output: Slice,
        log_sums: Slice,
        workspace: Slice,
    ) -> Result<(), Error> {
        self.forward.run(cudnn, &[queries, keys, values, output, log_sums], workspace)
    }

    /// Replaces the three gradients. That of the queries is summed in no fixed order.
    #[allow(clippy::too_many_arguments)]
    pub fn backward(
        &self,
        cudnn: &Cudnn,
        inputs: [Slice; 3],
        output: Slice,
        log_sums: Slice,
        d_output: Slice,
        d_inputs: [Slice; 3],
        workspace: Slice,
    ) -> Result<(), Error> {
        let arguments = [inputs, [output, log_sums, d_output], d_inputs];
        self.backward.run(cudnn, arguments.as_flattened(), workspace)
    }
}

impl AttentionSizes {
    /// cuDNN leaves some of its limits for the caller to check.
    fn check(&self, version: [usize; 3], capability: (u32, u32)) -> Result<(), Invalid> {
        let &Self { sequences, length, heads, kv_heads, head_dim, .. } = self;
        let grouped = heads > 0 && heads.is_multiple_of(kv_heads);
        Invalid::check_setting(grouped, "the heads", "a multiple of the key heads")?;
        let filled = sequences > 0 && length > 1;
        Invalid::check_setting(filled, "a batch for cuDNN", "at least two positions long")?;
        let widest = if capability.0 == 9 { 256 } else { 128 };
        Invalid::check_setting(
            (1..=widest).contains(&head_dim) && head_dim.is_multiple_of(8),
            "the head width for cuDNN",
            "a multiple of 8, up to 128 (256 on Hopper)",
        )?;
        // Those releases' backward pass can reach outside its tensors.
        let whole = version >= [9, 15, 1] || length.is_multiple_of(128);
        Invalid::check_setting(whole, "the context for cuDNN before 9.15.1", "a multiple of 128")
    }

    pub(super) fn forward(&self) -> Graph {
        let mut graph = Graph::default();
        let queries = graph.input("the queries", Bf16, self.layout(self.heads));
        let keys = graph.input("the keys", Bf16, self.layout(self.kv_heads).transposed());
        let values = graph.input("the values", Bf16, self.layout(self.kv_heads));

        let scores = graph.multiply(queries, keys);
        let scale = graph.constant(self.scale(), scores);
        let scores = graph.pointwise(CUDNN_POINTWISE_MUL, &[scores, scale]);
        let scores = self.mask(&mut graph, scores);

        let largest = graph.reduce(CUDNN_REDUCE_TENSOR_MAX, scores, COLUMNS, 1);
        let shifted = graph.pointwise(CUDNN_POINTWISE_SUB, &[scores, largest]);
        let powers = graph.pointwise(CUDNN_POINTWISE_EXP, &[shifted]);
        let sums = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, powers, COLUMNS, 1);
        let logs = graph.pointwise(CUDNN_POINTWISE_LOG, &[sums]);
        let log_sums = graph.pointwise(CUDNN_POINTWISE_ADD, &[largest, logs]);
        let shares = graph.pointwise(CUDNN_POINTWISE_DIV, &[powers, sums]);
        graph.retype(shares, CUDNN_DATA_BFLOAT16);
        let output = graph.multiply(shares, values);

        graph.output(output, "the attention's output", Bf16, self.layout(self.heads));
        graph.output(log_sums, "the log sums", F32, self.log_sums_layout());
        graph
    }

    pub(super) fn backward(&self) -> Graph {
        let (wide, narrow) = (self.layout(self.heads), self.layout(self.kv_heads));
        let mut graph = Graph::default();
        let queries = graph.input("the queries", Bf16, wide.clone());
        let keys = graph.input("the keys", Bf16, narrow.clone().transposed());
        let values = graph.input("the values", Bf16, narrow.clone().transposed());
        let output = graph.input("the attention's output", Bf16, wide.clone());
        let log_sums = graph.input("the log sums", F32, self.log_sums_layout());
        let d_output = graph.input("the output's gradient", Bf16, wide.clone());

        // Each row's mean gradient under its shares. The factor of one stands for dropout's.
        let products = graph.pointwise(CUDNN_POINTWISE_MUL, &[d_output, output]);
        let means = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, products, COLUMNS, 1);
        let means = graph.with_constant(CUDNN_POINTWISE_MUL, means, 1.0);
        graph.spill(means);

        let scores = graph.multiply(queries, keys);
        let scale = graph.constant(self.scale(), scores);
        let scores = graph.pointwise(CUDNN_POINTWISE_MUL, &[scores, scale]);
        let shifted = graph.pointwise(CUDNN_POINTWISE_SUB, &[scores, log_sums]);
        let shifted = self.mask(&mut graph, shifted);
        let shares = graph.pointwise(CUDNN_POINTWISE_EXP, &[shifted]);
        let d_values = self.sum_by_key(&mut graph, shares, d_output);

        let d_shares = graph.multiply(d_output, values);
        let centred = graph.pointwise(CUDNN_POINTWISE_SUB, &[d_shares, means]);
        let d_scores = graph.pointwise(CUDNN_POINTWISE_MUL, &[centred, shares]);
        let d_scores = graph.pointwise(CUDNN_POINTWISE_MUL, &[d_scores, scale]);
        let d_keys = self.sum_by_key(&mut graph, d_scores, queries);

        // Giving these sums memory of their own selects the kernel that adds to them atomically.
        let keys = graph.transpose(keys);
        let sums = graph.multiply(d_scores, keys);
        graph.spill(sums);
        let d_queries = graph.pointwise(CUDNN_POINTWISE_IDENTITY, &[sums]);

        graph.output(d_queries, "the queries' gradient", Bf16, wide);
        graph.output(d_keys, "the keys' gradient", Bf16, narrow.clone());
        graph.output(d_values, "the values' gradient", Bf16, narrow);
        graph
    }

    /// `weightsᵀ · rows`, summed over the heads that share a key.
    fn sum_by_key(&self, graph: &mut Graph, weights: Tensor, rows: Tensor) -> Tensor {
        let weights = graph.transpose(weights);
        graph.retype(weights, CUDNN_DATA_BFLOAT16);
        let by_head = graph.multiply(weights, rows);
        if self.kv_heads == self.heads {
            return by_head;
        }
        graph.retype(by_head, CUDNN_DATA_BFLOAT16);
        graph.reduce(CUDNN_REDUCE_TENSOR_ADD, by_head, HEADS, self.kv_heads)
    }

    /// Replaces the scores that a position may not see by minus infinity.
    fn mask(&self, graph: &mut Graph, scores: Tensor) -> Tensor {
        let hide_unless = |graph: &mut Graph, scores, visible| {
            let hidden = graph.constant(f32::NEG_INFINITY, scores);
            graph.pointwise(CUDNN_POINTWISE_BINARY_SELECT, &[scores, hidden, visible])
        };
        let [query, key] = [ROWS, COLUMNS].map(|axis| graph.index(scores, axis));
        graph.retype(query, CUDNN_DATA_INT32);
        graph.retype(key, CUDNN_DATA_INT32);
        let past = graph.compare(CUDNN_POINTWISE_CMP_GE, query, key);
        let scores = hide_unless(graph, scores, past);
        if self.window >= self.length - 1 {
            return scores;
        }
        // The window's pattern has its positions as `f32`.
        let [query, key] = [ROWS, COLUMNS].map(|axis| graph.index(scores, axis));
        let expiry = graph.with_constant(CUDNN_POINTWISE_ADD, key, (self.window + 1) as f32);
        let recent = graph.compare(CUDNN_POINTWISE_CMP_GT, expiry, query);
        hide_unless(graph, scores, recent)
    }

    fn scale(&self) -> f32 {
        (self.head_dim as f64).sqrt().recip() as f32
    }

    fn layout(&self, heads: usize) -> Layout {
        Layout::packed(&[self.sequences, self.length, heads, self.head_dim]).swapped(HEADS, ROWS)
    }

    fn log_sums_layout(&self) -> Layout {
        Layout::packed(&[self.sequences, self.heads, self.length, 1])
    }
}
