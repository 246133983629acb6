//! What training on a GPU will hold, worked out before it allocates anything.

use sgtula_gpt::ops::{Pass, Rule};
use sgtula_gpt::{Group, Shape};

use super::attention::Plain;
use super::buffers::Scratch;
use super::{CudaOps, Precision, loss, muon, scatter};
use crate::Format;
use crate::libraries::cublas::WORKSPACE_BYTES;

/// The driver rounds a large allocation up to this.
const PAGE_BYTES: usize = 2 << 20;

impl CudaOps {
    /// About the most device memory that the model, a micro-batch of `tokens`, its gradients and the
    /// optimiser's state hold together. `rule_of` gives each group's optimiser. The code of NVIDIA's
    /// libraries comes on top.
    pub fn peak_bytes(
        precision: Precision,
        shape: &Shape,
        tokens: usize,
        rule_of: &dyn Fn(Group) -> Rule,
    ) -> u64 {
        peak_bytes(precision, shape, tokens, Some(rule_of))
    }

    /// [`Self::peak_bytes`] for evaluation, which has no gradients or optimiser.
    pub fn evaluation_peak_bytes(precision: Precision, shape: &Shape, tokens: usize) -> u64 {
        peak_bytes(precision, shape, tokens, None)
    }
}

fn peak_bytes(
    precision: Precision,
    shape: &Shape,
    tokens: usize,
    rule_of: Option<&dyn Fn(Group) -> Rule>,
) -> u64 {
    let (format, sequences) = (precision.format(), tokens.div_ceil(shape.context).max(1));
    let pass = Pass { shape, sequences, start: 0, length: shape.context };
    let allocated = |bytes: usize| {
        if bytes < PAGE_BYTES / 2 { bytes } else { bytes.next_multiple_of(PAGE_BYTES) }
    };
    let partial_sums = (Format::F32, scatter::most_partial_sums(pass.rows()) * shape.width);
    let rooms: [&[_]; 3] = [
        &loss::room(shape, pass.rows(), format),
        &Plain::new(pass, shape.context).room(format),
        &[partial_sums],
    ];
    let mut scratch = rooms.into_iter().map(Scratch::bytes).max().unwrap_or(0);

    // Each layer also has an `f32` for each of its norms and softmaxes.
    let factors = (shape.depth + 1) * (2 + 2 * shape.heads + shape.kv_heads);
    let per_token =
        format.size() * shape.values_per_token() + 4 * (factors + scatter::most_words(1));
    let mut bytes = (pass.rows() as u64).saturating_mul(per_token as u64);
    for parameter in shape.parameters() {
        let rule = rule_of.map(|rule_of| rule_of(parameter.group));
        let buffers = rule.map_or(1, |rule| 2 + rule.state_buffers());
        let copy = if precision.copies(&parameter) { allocated(2 * parameter.size()) } else { 0 };
        bytes += (buffers * allocated(4 * parameter.size()) + copy) as u64;
        if let Some(Rule::Muon(_)) = rule {
            scratch = scratch.max(Scratch::bytes(&muon::room(&parameter, format)));
        }
    }
    bytes + (scratch + WORKSPACE_BYTES) as u64
}
