//! The model's tensors: their names, sizes, optimiser groups and initial values.

use sgtula_core::noise::CounterKey;
use sgtula_core::{CounterNoise, Noise, StepKey};

use crate::Shape;
use crate::ops::{GATE_INPUTS, SMEAR_INPUTS};

/// Parameters that share optimiser settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// Every matrix inside a block, the value gates included.
    BlockMatrices,
    /// The output head.
    Head,
    /// The token table.
    Embedding,
    /// The value tables.
    ValueTables,
    /// Each layer's factor on the residual stream.
    ResidualScales,
    /// Each layer's factor on the embedded input.
    InputScales,
    /// The smear's gate and strength, and the backout's strength.
    SmearAndBackout,
}

impl Group {
    /// Every group.
    pub const ALL: [Self; 7] = [
        Self::BlockMatrices,
        Self::Head,
        Self::Embedding,
        Self::ValueTables,
        Self::ResidualScales,
        Self::InputScales,
        Self::SmearAndBackout,
    ];
}

/// One tensor of the model.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// Its key in a nanochat checkpoint.
    pub name: String,
    /// Its dimensions. Matrices are outputs × inputs, row after row.
    pub dimensions: Vec<usize>,
    /// Its optimiser group.
    pub group: Group,
    start: Start,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Start {
    Normal { deviation: f32 },
    Uniform { low: f32, high: f32 },
    Ramp { first: f32, last: f32 },
}

impl Start {
    const fn constant(value: f32) -> Self {
        Self::Ramp { first: value, last: value }
    }
}

impl Parameter {
    /// The number of values.
    pub fn size(&self) -> usize {
        self.dimensions.iter().product()
    }

    /// The rows and the columns. A vector is one column.
    pub fn sides(&self) -> [usize; 2] {
        [self.dimensions[0], self.size() / self.dimensions[0]]
    }

    /// The rows and the width, if this is a table that tokens look up.
    pub fn table_size(&self) -> Option<[usize; 2]> {
        matches!(self.group, Group::Embedding | Group::ValueTables)
            .then(|| [self.dimensions[0], self.dimensions[1]])
    }

    pub(crate) fn initialise(&self, values: &mut [f32], key: StepKey) {
        match self.start {
            Start::Normal { deviation } => {
                let mut noise = CounterNoise::new(key);
                values.fill_with(|| deviation * noise.normal());
            }
            Start::Uniform { low, high } => {
                let key = CounterKey::new(key);
                let words =
                    (0_u64..).flat_map(|block| key.words(block as u32, (block >> 32) as u32));
                let scale = (high - low) / 2_f32.powi(32);
                values
                    .iter_mut()
                    .zip(words)
                    .for_each(|(value, word)| *value = low + scale * word as f32);
            }
            Start::Ramp { first, last } => {
                let step = (last - first) / (self.size() - 1).max(1) as f32;
                (0..).zip(values).for_each(|(index, value)| *value = first + step * index as f32);
            }
        }
    }
}

/// Where each tensor stands in the list of parameters.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub embedding: usize,
    pub smear_gate: usize,
    pub smear_strength: usize,
    pub residual_scales: usize,
    pub input_scales: usize,
    pub layers: Vec<LayerLayout>,
    pub backout: usize,
    pub head: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LayerLayout {
    pub query: usize,
    pub key: usize,
    pub value: usize,
    /// The value table and its gate.
    pub gated_table: Option<[usize; 2]>,
    pub attention_output: usize,
    pub expand: usize,
    pub contract: usize,
}

impl Layout {
    /// The tensors, besides the head, that belong to no one layer.
    pub fn shared_places(&self) -> [usize; 6] {
        [
            self.backout,
            self.residual_scales,
            self.input_scales,
            self.smear_gate,
            self.smear_strength,
            self.embedding,
        ]
    }
}

impl LayerLayout {
    pub fn places(&self) -> impl Iterator<Item = usize> {
        let matrices =
            [self.contract, self.expand, self.attention_output, self.query, self.key, self.value];
        matrices.into_iter().chain(self.gated_table.into_iter().flatten())
    }
}

impl Shape {
    /// The model's tensors, in the order of its weights and gradients.
    pub fn parameters(&self) -> Vec<Parameter> {
        self.lay_out().0
    }

    pub(crate) fn lay_out(&self) -> (Vec<Parameter>, Layout) {
        use Group::*;

        let mut parameters = Vec::new();
        let mut add = |name: &str, dimensions: &[usize], group, start| {
            parameters.push(Parameter {
                name: name.into(),
                dimensions: dimensions.into(),
                group,
                start,
            });
            parameters.len() - 1
        };
        let (width, kv_width, hidden) = (self.width, self.kv_width(), self.hidden_width());
        let rows = self.padded_vocabulary();
        let bound = (3.0 / width as f32).sqrt();
        let uniform = Start::Uniform { low: -bound, high: bound };
        let narrow = Start::Uniform { low: -0.4 * bound, high: 0.4 * bound };
        let small_positive = Start::Uniform { low: 0.0, high: 0.02 };
        let zero = Start::constant(0.0);

        let mut layers = Vec::new();
        for layer in 0..self.depth {
            let table_name = format!("value_embeds.{layer}.weight");
            let table = (self.has_value_table(layer))
                .then(|| add(&table_name, &[rows, kv_width], ValueTables, uniform));
            let mut matrix = |name: &str, outputs, inputs, start| {
                add(
                    &format!("transformer.h.{layer}.{name}.weight"),
                    &[outputs, inputs],
                    BlockMatrices,
                    start,
                )
            };
            layers.push(LayerLayout {
                query: matrix("attn.c_q", width, width, uniform),
                key: matrix("attn.c_k", kv_width, width, uniform),
                value: matrix("attn.c_v", kv_width, width, uniform),
                gated_table: table.map(|table| {
                    [table, matrix("attn.ve_gate", self.kv_heads, GATE_INPUTS, small_positive)]
                }),
                attention_output: matrix("attn.c_proj", width, width, zero),
                expand: matrix("mlp.c_fc", hidden, width, narrow),
                contract: matrix("mlp.c_proj", width, hidden, zero),
            });
        }
        let normal = |deviation| Start::Normal { deviation };
        let ramp = |first, last| Start::Ramp { first, last };
        let layout = Layout {
            layers,
            embedding: add("transformer.wte.weight", &[rows, width], Embedding, normal(0.8)),
            head: add("lm_head.weight", &[rows, width], Head, normal(0.001)),
            residual_scales: add("resid_lambdas", &[self.depth], ResidualScales, ramp(1.15, 1.05)),
            input_scales: add("x0_lambdas", &[self.depth], InputScales, ramp(0.2, 0.05)),
            smear_gate: add(
                "smear_gate.weight",
                &[1, SMEAR_INPUTS],
                SmearAndBackout,
                small_positive,
            ),
            smear_strength: add("smear_lambda", &[1], SmearAndBackout, zero),
            backout: add("backout_lambda", &[1], SmearAndBackout, Start::constant(0.2)),
        };
        (parameters, layout)
    }
}
