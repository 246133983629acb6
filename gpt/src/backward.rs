//! The backward pass.

use std::mem;

use sgtula_core::Accumulation;

use crate::forward::{LayerTrace, Products};
use crate::ops::Write::{Add, Replace};
use crate::ops::{Attention, LossGradients, Pass, Sink};
use crate::{Batch, Error, Group, Model, Ops, Shape};

/// How a backward pass adds to the gradient buffers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Accumulations {
    /// For [`Group::BlockMatrices`], whose buffers may be folded momenta.
    pub block_matrices: Accumulation,
    /// For every other group.
    pub others: Accumulation,
}

impl Accumulations {
    /// Stores every gradient as it is.
    pub const OVERWRITE: Self =
        Self { block_matrices: Accumulation::OVERWRITE, others: Accumulation::OVERWRITE };

    /// For the micro-batches after a step's first.
    pub fn continued(self) -> Self {
        Self { block_matrices: self.block_matrices.continued(), others: self.others.continued() }
    }
}

/// The parameters' gradient buffers, and room for the activations' gradients.
pub struct Gradients<O: Ops> {
    /// One per parameter, in the model's order. They start as zeros.
    pub buffers: Vec<O::Floats>,
    shape: Shape,
    capacity: usize,
    flow: Flow<O>,
}

/// The activations' gradients. Every layer reuses them.
struct Flow<O: Ops> {
    stream: O::Activations,
    /// Of the last norm's input, kept until the backout layer is reached.
    last: O::Activations,
    smeared: O::Activations,
    /// Of the output of whichever operation is next.
    branch: O::Activations,
    queries_keys_values: [O::Activations; 3],
    hidden: O::Activations,
}

impl<O: Ops> Gradients<O> {
    /// Buffers for `model`, and room for a pass over `batch`.
    pub fn new(ops: &mut O, model: &Model<O>, batch: &Batch<O>) -> Result<Self, Error> {
        let buffers = model.parameters.iter().map(|parameter| match parameter.table_size() {
            Some([rows, width]) => ops.table_floats(rows, width),
            None => ops.floats(parameter.size()),
        });
        let buffers = buffers.collect::<Result<_, _>>()?;
        let (width, kv_width) = (model.shape.width, model.shape.kv_width());
        let mut rows = |width: usize| ops.activations(batch.capacity * width);
        let flow = Flow {
            stream: rows(width)?,
            last: rows(width)?,
            smeared: rows(width)?,
            branch: rows(width)?,
            queries_keys_values: [rows(width)?, rows(kv_width)?, rows(kv_width)?],
            hidden: rows(model.shape.hidden_width())?,
        };
        Ok(Self { buffers, shape: model.shape.clone(), capacity: batch.capacity, flow })
    }
}

/// A training pass whose losses are known, and whose backward pass is still to run. Dropping it
/// leaves the block matrices' buffers untouched, so a folded momentum survives a bad batch.
#[must_use = "the gradients are incomplete until `backward` has run"]
pub struct PendingBackward<'a, O: Ops> {
    model: &'a Model<O>,
    batch: &'a Batch<O>,
    pass: Pass<'a>,
    sinks: Sinks<'a, O>,
    flow: &'a mut Flow<O>,
}

struct Sinks<'a, O: Ops> {
    model: &'a Model<O>,
    buffers: &'a mut [O::Floats],
    accumulations: Accumulations,
}

impl<O: Ops> Sinks<'_, O> {
    fn several<const N: usize>(&mut self, places: [usize; N]) -> [Sink<'_, O>; N] {
        let buffers = self.buffers.get_disjoint_mut(places).expect("one buffer per parameter");
        let mut groups = places.map(|at| self.model.parameters[at].group).into_iter();
        buffers.map(|buffer| match groups.next() {
            Some(Group::BlockMatrices) => {
                Sink { buffer, accumulation: self.accumulations.block_matrices }
            }
            _ => Sink { buffer, accumulation: self.accumulations.others },
        })
    }

    fn one(&mut self, place: usize) -> Sink<'_, O> {
        let [sink] = self.several([place]);
        sink
    }
}

impl<O: Ops> Model<O> {
    /// Works out the batch's losses, and starts on the gradient of `scale` times their sum. For a
    /// mean, `scale` is one over the number of targets in all of the step's micro-batches.
    pub fn train<'a>(
        &'a self,
        ops: &mut O,
        batch: &'a mut Batch<O>,
        gradients: &'a mut Gradients<O>,
        scale: f32,
        accumulations: Accumulations,
    ) -> Result<PendingBackward<'a, O>, Error> {
        let matched = gradients.capacity == batch.capacity && gradients.shape == self.shape;
        sgtula_core::Error::check_setting(
            matched,
            "the gradients",
            "made for this model and batch",
        )?;
        let Gradients { buffers, flow, .. } = gradients;
        let mut sinks = Sinks { model: self, buffers, accumulations };
        let head = sinks.one(self.layout.head);
        self.loss(ops, batch, Some(LossGradients { scale, d_input: &mut flow.branch, head }))?;
        Ok(PendingBackward { model: self, pass: batch.pass(self)?, batch, sinks, flow })
    }
}

impl<O: Ops> PendingBackward<'_, O> {
    /// Each target's loss in nats.
    pub fn read_losses(&self, ops: &mut O) -> Result<Vec<f32>, Error> {
        self.batch.read_losses(ops)
    }

    /// Copies those losses into `target` from index `start` on, without waiting for a device.
    pub fn copy_losses(
        &self,
        ops: &mut O,
        target: &mut O::Floats,
        start: usize,
    ) -> Result<(), Error> {
        ops.copy_floats(self.pass.rows(), &self.batch.losses, target, start)
    }

    /// Adds to every gradient buffer. `ready` gets each parameter's place and buffer once nothing
    /// more will be added, last layer first, so that an all-reduce can overlap with the rest.
    pub fn backward(
        mut self,
        ops: &mut O,
        mut ready: impl FnMut(&mut O, usize, &mut O::Floats) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (model, pass, trace) = (self.model, self.pass, &self.batch.trace);
        let layout = &model.layout;
        ready(ops, layout.head, &mut self.sinks.buffers[layout.head])?;

        ops.norm_backward(
            pass,
            &trace.head_input,
            &self.flow.branch,
            &mut self.flow.last,
            Replace,
        )?;
        ops.copy(pass.rows() * model.shape.width, &self.flow.last, &mut self.flow.stream, 0)?;
        for (index, layer) in trace.layers.iter().enumerate().rev() {
            if index == model.shape.backout_layer() {
                let (term, sink) =
                    (model.backout_term(&trace.layers), self.sinks.one(layout.backout));
                ops.term_backward(pass, term, &self.flow.last, (&mut self.flow.stream, Add), sink)?;
            }
            self.mlp(ops, index, layer)?;
            self.attention(ops, index, layer)?;
            self.entry(ops, index)?;
            for place in layout.layers[index].places() {
                ready(ops, place, &mut self.sinks.buffers[place])?;
            }
        }

        let Flow { smeared, branch, stream, .. } = self.flow;
        ops.add(pass, stream, smeared)?;
        let sinks = self.sinks.several([layout.smear_gate, layout.smear_strength]);
        ops.smear_backward(pass, model.smear(&trace.embedded.values), smeared, branch, sinks)?;
        ops.norm_backward(pass, &trace.embedded, branch, stream, Replace)?;
        ops.look_up_backward(pass, &trace.tokens, stream, self.sinks.one(layout.embedding))?;
        layout
            .shared_places()
            .into_iter()
            .try_for_each(|at| ready(ops, at, &mut self.sinks.buffers[at]))
    }

    fn mlp(&mut self, ops: &mut O, index: usize, layer: &LayerTrace<O>) -> Result<(), Error> {
        let Self { model, pass, ref mut sinks, .. } = *self;
        let Flow { stream, branch, hidden, .. } = self.flow;
        let (at, products) = (model.layout.layers[index], Products::of(pass));

        let operands = (&layer.hidden, &model.weights[at.contract]);
        ops.contract_backward(products.contract, operands, stream, hidden, sinks.one(at.contract))?;
        let operands = (&layer.mlp_input.values, &model.weights[at.expand]);
        ops.linear_backward(
            products.expand,
            operands,
            hidden,
            (branch, Replace),
            sinks.one(at.expand),
        )?;
        ops.norm_backward(pass, &layer.mlp_input, branch, stream, Add)
    }

    fn attention(&mut self, ops: &mut O, index: usize, layer: &LayerTrace<O>) -> Result<(), Error> {
        let Self { model, batch, pass, ref mut sinks, .. } = *self;
        let Flow { stream, branch, queries_keys_values, .. } = self.flow;
        let (shape, at, products) = (&model.shape, model.layout.layers[index], Products::of(pass));

        let operands = (&layer.attended.values, &model.weights[at.attention_output]);
        let sink = sinks.one(at.attention_output);
        ops.linear_backward(products.square, operands, stream, (branch, Replace), sink)?;
        let attention = Attention {
            window: shape.window(index),
            queries: &layer.queries.values,
            keys: &layer.keys.values,
            values: &layer.values,
        };
        ops.attend_backward(pass, attention, &layer.attended, branch, queries_keys_values)?;

        let [d_queries, d_keys, d_values] = queries_keys_values;
        ops.rotate_and_norm_backward(pass, shape.heads, &model.angles, &layer.queries, d_queries)?;
        ops.rotate_and_norm_backward(pass, shape.kv_heads, &model.angles, &layer.keys, d_keys)?;
        let input = &layer.attention_input.values;
        for (product, place, d_output, write) in [
            (products.square, at.query, &*d_queries, Replace),
            (products.key_or_value, at.key, &*d_keys, Add),
            (products.key_or_value, at.value, &*d_values, Add),
        ] {
            let operands = (input, &model.weights[place]);
            ops.linear_backward(product, operands, d_output, (branch, write), sinks.one(place))?;
        }
        if let Some(places) = at.gated_table {
            let table = model.gated_table(places, &batch.trace.tokens, input);
            ops.gated_table_backward(pass, table, d_values, branch, sinks.several(places))?;
        }
        Ok(())
    }

    /// Passes the gradients of the stream and of the attention's input back to the layer before,
    /// and to the smeared input.
    fn entry(&mut self, ops: &mut O, index: usize) -> Result<(), Error> {
        let Self { model, batch: Batch { trace, .. }, pass, ref mut sinks, .. } = *self;
        let Flow { stream, branch, smeared, .. } = self.flow;
        let before =
            index.checked_sub(1).map_or(&trace.smeared, |before| &trace.layers[before].output);
        let terms = model.entry_terms(index, before, &trace.smeared);
        let write = if index + 1 == model.shape.depth { Replace } else { Add };
        ops.blend_and_norm_backward(
            pass,
            (terms, &trace.layers[index].attention_input),
            [stream, branch],
            (smeared, write),
            sinks.several([model.layout.residual_scales, model.layout.input_scales]),
        )?;
        mem::swap(stream, branch);
        Ok(())
    }
}
