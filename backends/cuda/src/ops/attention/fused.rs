//! cuDNN's attention, made for one size of micro-batch and checked against the plain path.

use half::bf16;
use sgtula_gpt::ops::Pass;

use super::Plain;
use crate::Format::U8;
use crate::libraries::cudnn::{AttentionSizes, Cudnn, FusedAttention};
use crate::ops::buffers::Scratch;
use crate::ops::check::{Path, Unfit, compare, fill_with_noise, last_part};
use crate::ops::queue::Queue;
use crate::{Buffer, Error, Slice};

#[derive(Debug)]
pub struct Fused {
    // Dropped before the handle.
    plans: Vec<(AttentionSizes, FusedAttention)>,
    cudnn: Cudnn,
}

/// One window's kernels.
pub struct Plan<'a>(&'a Cudnn, &'a FusedAttention);

fn sizes(pass: Pass, window: usize) -> AttentionSizes {
    let Pass { shape, sequences, length, .. } = pass;
    let (heads, kv_heads, head_dim) = (shape.heads, shape.kv_heads, shape.head_dim());
    AttentionSizes { sequences, length, heads, kv_heads, head_dim, window: window.min(length) }
}

impl Fused {
    /// Compiles and checks the kernels for each of the model's windows.
    pub fn checked((queue, scratch): (&Queue, &mut Scratch), pass: Pass) -> Result<Self, Unfit> {
        let mut fused = Self { plans: Vec::new(), cudnn: Cudnn::new(&queue.stream)? };
        for layer in 0..pass.shape.depth {
            let wanted = sizes(pass, pass.shape.window(layer));
            if fused.plans.iter().all(|(sizes, _)| *sizes != wanted) {
                fused.plans.push((wanted, fused.cudnn.attention(wanted)?));
            }
        }
        fused.check((queue, scratch), pass).map(|()| fused)
    }

    /// A pass with fewer sequences is run at the full size if its buffers have room, since
    /// compiling takes seconds. What the spare sequences hold does not reach the others.
    pub fn plan(
        &self,
        pass: Pass,
        window: usize,
        [queries, keys, _]: [Slice; 3],
    ) -> Option<Plan<'_>> {
        let serves = |(made_for, _): &&(AttentionSizes, _)| {
            let full = Pass { sequences: made_for.sequences.max(pass.sequences), ..pass };
            pass.start == 0
                && *made_for == sizes(full, window)
                && queries.len() >= full.rows() * pass.shape.width
                && keys.len() >= full.rows() * pass.shape.kv_width()
        };
        self.plans.iter().find(serves).map(|(_, plan)| Plan(&self.cudnn, plan))
    }

    /// Runs both paths on random values in the last sequence.
    fn check(&self, (queue, scratch): (&Queue, &mut Scratch), pass: Pass) -> Result<(), Unfit> {
        let (stream, alone) = (&queue.stream, Pass { sequences: 1, ..pass });
        let [wide, narrow] =
            [pass.shape.width, pass.shape.kv_width()].map(|width| pass.length * width);
        let buffers = || -> Result<Vec<Buffer<bf16>>, Error> {
            [wide, narrow, narrow, wide]
                .iter()
                .map(|len| stream.zeros(pass.sequences * len))
                .collect()
        };
        let (inputs, results, log_sums) =
            (buffers()?, buffers()?, stream.zeros::<f32>(pass.rows() * pass.shape.heads)?);
        let [whole_inputs, whole_results] =
            [&inputs, &results].map(|all| std::array::from_fn(|at| all[at].as_slice()));
        let [last_inputs, last_results] = [whole_inputs, whole_results]
            .map(|all: [Slice; 4]| all.map(|whole| last_part(whole, pass.sequences)));
        fill_with_noise(stream, &last_inputs)?;
        let names = ["queries' gradient", "keys' gradient", "values' gradient", "output"];
        let named: Vec<_> = names.into_iter().zip(last_results).collect();

        for (AttentionSizes { window, .. }, plan) in &self.plans {
            compare(stream, &named, |path| match path {
                Path::Fused => {
                    let ([inputs @ .., d_output], [d_inputs @ .., output]) =
                        (whole_inputs, whole_results);
                    let (plan, output) = (Plan(&self.cudnn, plan), [output, log_sums.as_slice()]);
                    plan.forward((queue, scratch), inputs, output)?;
                    plan.backward((queue, scratch), inputs, output, d_output, d_inputs)
                }
                Path::Plain => {
                    let ([inputs @ .., d_output], [d_inputs @ .., output]) =
                        (last_inputs, last_results);
                    Plain::new(alone, *window).forward((queue, scratch), inputs, output)?;
                    Plain::new(alone, *window).backward(
                        (queue, scratch),
                        inputs,
                        d_output,
                        d_inputs,
                    )
                }
            })?;
        }
        Ok(())
    }
}

impl Plan<'_> {
    pub fn forward(
        &self,
        (queue, scratch): (&Queue, &mut Scratch),
        inputs: [Slice; 3],
        [output, log_sums]: [Slice; 2],
    ) -> Result<(), Error> {
        let [workspace] = scratch.cut(&queue.stream, [(U8, self.1.workspace_bytes())])?;
        self.1.forward(self.0, inputs, output, log_sums, workspace)?;
        queue.queued(|| "cuDNN attention".into())
    }

    pub fn backward(
        &self,
        (queue, scratch): (&Queue, &mut Scratch),
        inputs: [Slice; 3],
        [output, log_sums]: [Slice; 2],
        d_output: Slice,
        d_inputs: [Slice; 3],
    ) -> Result<(), Error> {
        let [workspace] = scratch.cut(&queue.stream, [(U8, self.1.workspace_bytes())])?;
        self.1.backward(self.0, inputs, output, log_sums, d_output, d_inputs, workspace)?;
        queue.queued(|| "cuDNN attention backward".into())
    }
}
