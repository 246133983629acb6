//! What training on the CPU will hold, worked out before it allocates anything.

use sgtula_gpt::ops::{Pass, Rule};
use sgtula_gpt::{Group, Shape};

use super::{attention, loss, matmul, muon};

/// What decides the memory of a training run.
#[derive(Clone, Copy, Debug)]
pub struct TrainingLoad<'a> {
    /// A valid shape.
    pub shape: &'a Shape,
    /// The whole sequences in a micro-batch, at least one.
    pub micro_batch_sequences: usize,
    /// The tokens between two updates.
    pub step_tokens: usize,
    /// The threads.
    pub threads: usize,
}

impl TrainingLoad<'_> {
    /// The most bytes that the model, a batch, its gradients, the optimiser's state and
    /// [`super::CpuOps`] hold together while one tensor is copied in from a checkpoint. `rule_of` gives
    /// each group's optimiser. A step whose tokens repeat touches fewer rows of the tables, and
    /// holds a little less.
    pub fn peak_bytes(&self, rule_of: impl Fn(Group) -> Rule) -> u64 {
        let &Self { shape, micro_batch_sequences: sequences, step_tokens, threads } = self;
        let pass = Pass { shape, sequences, start: 0, length: shape.context };
        let mut room = attention::thread_room(shape);
        let scratch = loss::room(shape, pass.rows()).max(attention::backward_room(pass));
        let mut values = pass.rows() as u64 * shape.values_per_token() as u64;
        let mut largest = 0;
        for parameter in shape.parameters() {
            largest = parameter.size().max(largest);
            let rule = rule_of(parameter.group);
            let gradient = match (rule, parameter.table_size()) {
                (Rule::AdamW(_), Some([rows, width])) => rows.min(step_tokens) * width,
                _ => parameter.size(),
            };
            values += ((1 + rule.state_buffers()) * parameter.size() + gradient) as u64;
            if let Rule::Muon(_) = rule {
                room = room.max(muon::room(parameter.sides()));
            }
        }
        let half_sum = matmul::MOST_HALVED.min(4 * shape.width * shape.width);
        let per_thread = room + matmul::ROOM_LEN;
        let angles = shape.context * shape.head_dim();
        size_of::<f32>() as u64
            * (values + (scratch + half_sum + threads * per_thread + angles + largest) as u64)
    }
}
