//! Attention: cuDNN's fused kernels where they have been checked, and else the plain path.

mod plain;

use sgtula_gpt::Shape;
use sgtula_gpt::ops::{Attended, Attention, Pass};

pub use plain::Plain;

use super::{Activations, CudaOps};
use crate::{Error, Slice};

/// How attention will be worked out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AttentionPath {
    /// By cuDNN's fused kernels.
    Fused,
    /// By cuBLAS and our softmax, which is slower.
    Plain {
        /// Why.
        reason: String,
    },
}

fn slices<'a>(input: &Attention<'a, CudaOps>) -> [Slice<'a>; 3] {
    [input.queries, input.keys, input.values].map(Slice::from)
}

impl CudaOps {
    /// Chooses the path for micro-batches of up to `sequences` whole sequences.
    pub fn prepare_attention(
        &mut self,
        _shape: &Shape,
        _sequences: usize,
    ) -> Result<AttentionPath, Error> {
        Ok(AttentionPath::Plain { reason: "this build has no other".into() })
    }

    pub(super) fn queue_attention(
        &mut self,
        pass: Pass,
        input: Attention<Self>,
        output: &Attended<Self>,
    ) -> Result<(), Error> {
        Plain::new(pass, input.window).forward(
            (&self.queue, &mut self.scratch),
            slices(&input),
            (&output.values).into(),
        )
    }

    pub(super) fn queue_attention_backward(
        &mut self,
        pass: Pass,
        input: Attention<Self>,
        (_output, d_output): (&Attended<Self>, &Activations),
        d_inputs: &[Activations; 3],
    ) -> Result<(), Error> {
        let d_inputs = d_inputs.each_ref().map(Slice::from);
        Plain::new(pass, input.window).backward(
            (&self.queue, &mut self.scratch),
            slices(&input),
            d_output.into(),
            d_inputs,
        )
    }
}
