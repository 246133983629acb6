//! Attention: cuDNN's fused kernels where they have been checked, and else the plain path.

mod fused;
mod plain;

use sgtula_gpt::Shape;
use sgtula_gpt::ops::{Attended, Attention, Pass};

pub use fused::Fused;
pub use plain::Plain;

use super::check::Unfit;
use super::mlp::FusedMlp;
use super::{Activations, CudaOps, Precision};
use crate::{Error, Slice};

/// How attention will be worked out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AttentionPath {
    /// By cuDNN's fused kernels.
    Fused {
        /// Why cuDNN does not take the squared ReLU's products too, if it does not.
        plain_products: Option<String>,
    },
    /// By cuBLAS and our softmax, which is slower.
    Plain {
        /// Why.
        reason: String,
    },
}

fn slices<'a>(input: &Attention<'a, CudaOps>) -> [Slice<'a>; 3] {
    [input.queries, input.keys, input.values].map(Slice::from)
}

fn results(output: &Attended<CudaOps>) -> [Slice<'_>; 2] {
    [(&output.values).into(), output.log_sums.as_slice()]
}

impl CudaOps {
    /// Has cuDNN compile its kernels for micro-batches of up to `sequences` whole sequences, and
    /// checks them against the plain path. If it is missing, refuses or disagrees, attention stays
    /// plain, as it does for any other pass. An error means that the device has failed.
    ///
    /// With fused attention, cuDNN also takes the squared ReLU's products if it is faster at them.
    pub fn prepare_attention(
        &mut self,
        shape: &Shape,
        sequences: usize,
    ) -> Result<AttentionPath, Error> {
        shape.check()?;
        (self.fused, self.fused_mlp) = (None, None);
        let pass = Pass { shape, sequences, start: 0, length: shape.context };
        if self.queue.precision == Precision::F32 {
            return Ok(AttentionPath::Plain {
                reason: "cuDNN has no fused attention in f32".into(),
            });
        }
        let (queue, scratch) = (&self.queue, &mut self.scratch);
        let path = match Fused::checked((queue, scratch), pass) {
            Ok(attention) => {
                let (mlp, plain_products) = match FusedMlp::checked((queue, scratch), pass) {
                    Ok(mlp) => (Some(mlp), None),
                    Err(Unfit(reason)) => (None, Some(reason)),
                };
                (self.fused, self.fused_mlp) = (Some(attention), mlp);
                AttentionPath::Fused { plain_products }
            }
            Err(Unfit(reason)) => AttentionPath::Plain { reason },
        };
        self.stream().synchronise().map(|()| path)
    }

    pub(super) fn queue_attention(
        &mut self,
        pass: Pass,
        input: Attention<Self>,
        output: &Attended<Self>,
    ) -> Result<(), Error> {
        let (device, inputs) = ((&self.queue, &mut self.scratch), slices(&input));
        match self.fused.as_ref().and_then(|fused| fused.plan(pass, input.window, inputs)) {
            Some(plan) => plan.forward(device, inputs, results(output)),
            None => Plain::new(pass, input.window).forward(device, inputs, (&output.values).into()),
        }
    }

    pub(super) fn queue_attention_backward(
        &mut self,
        pass: Pass,
        input: Attention<Self>,
        (output, d_output): (&Attended<Self>, &Activations),
        d_inputs: &[Activations; 3],
    ) -> Result<(), Error> {
        let (device, inputs) = ((&self.queue, &mut self.scratch), slices(&input));
        let (d_output, d_inputs) = (d_output.into(), d_inputs.each_ref().map(Slice::from));
        match self.fused.as_ref().and_then(|fused| fused.plan(pass, input.window, inputs)) {
            Some(plan) => plan.backward(device, inputs, results(output), d_output, d_inputs),
            None => Plain::new(pass, input.window).backward(device, inputs, d_output, d_inputs),
        }
    }
}
