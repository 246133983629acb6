//! The forward pass from tokens to the head's input, for training and for decoding.

use crate::ops::{Attended, Attention, GatedTable, Normed, Pass, Product, Smear, Term, Write};
use crate::{Error, Model, Ops, Shape};

/// What the forward pass computes, and the backward pass reads.
pub(crate) struct Trace<O: Ops> {
    pub tokens: O::Tokens,
    pub embedded: Normed<O>,
    pub smeared: O::Activations,
    pub layers: Vec<LayerTrace<O>>,
    pub head_input: Normed<O>,
    /// For values that the next operation consumes.
    pub scratch: O::Activations,
}

pub(crate) struct LayerTrace<O: Ops> {
    pub attention_input: Normed<O>,
    pub queries: Normed<O>,
    pub keys: Normed<O>,
    pub values: O::Activations,
    pub attended: Attended<O>,
    pub mlp_input: Normed<O>,
    pub hidden: O::Activations,
    pub output: O::Activations,
}

/// What decoding keeps of earlier positions.
pub(crate) struct Cache<O: Ops> {
    pub embedded: O::Activations,
    pub keys_and_values: Vec<[O::Activations; 2]>,
}

impl<O: Ops> Trace<O> {
    pub fn new(ops: &mut O, shape: &Shape, rows: usize) -> Result<Self, Error> {
        let (width, kv_width) = (shape.width, shape.kv_width());
        let normed = |ops: &mut O, width: usize, parts: usize| -> Result<Normed<O>, Error> {
            Ok(Normed {
                values: ops.activations(rows * width)?,
                factors: ops.floats(rows * parts)?,
            })
        };
        let mut layers = Vec::new();
        for _ in 0..shape.depth {
            layers.push(LayerTrace {
                attention_input: normed(ops, width, 1)?,
                queries: normed(ops, width, shape.heads)?,
                keys: normed(ops, kv_width, shape.kv_heads)?,
                values: ops.activations(rows * kv_width)?,
                attended: Attended {
                    values: ops.activations(rows * width)?,
                    log_sums: ops.floats(rows * shape.heads)?,
                },
                mlp_input: normed(ops, width, 1)?,
                hidden: ops.activations(rows * shape.hidden_width())?,
                output: ops.activations(rows * width)?,
            });
        }
        Ok(Self {
            tokens: ops.tokens(rows)?,
            embedded: normed(ops, width, 1)?,
            smeared: ops.activations(rows * width)?,
            layers,
            head_input: normed(ops, width, 1)?,
            scratch: ops.activations(rows * width)?,
        })
    }
}

/// The sizes of a layer's matrix products.
pub(crate) struct Products {
    pub square: Product,
    pub key_or_value: Product,
    pub expand: Product,
    pub contract: Product,
}

impl Products {
    pub fn of(pass: Pass) -> Self {
        let (width, hidden) = (pass.shape.width, pass.shape.hidden_width());
        let product = |inputs, outputs| Product { rows: pass.rows(), inputs, outputs };
        Self {
            square: product(width, width),
            key_or_value: product(width, pass.shape.kv_width()),
            expand: product(width, hidden),
            contract: product(hidden, width),
        }
    }
}

impl<O: Ops> Model<O> {
    /// Fills `trace` from its tokens. With a cache, the pass continues the positions in it.
    pub(crate) fn forward(
        &self,
        ops: &mut O,
        pass: Pass,
        trace: &mut Trace<O>,
        mut cache: Option<&mut Cache<O>>,
    ) -> Result<(), Error> {
        let Trace { tokens, embedded, smeared, layers, head_input, scratch } = trace;
        let width = self.shape.width;

        ops.look_up(pass, tokens, &self.weights[self.layout.embedding], scratch)?;
        ops.norm(pass, scratch, embedded)?;
        let cached = cache.as_mut().map(|cache| &mut cache.embedded);
        let embedded = history(ops, pass, width, &embedded.values, cached)?;
        ops.smear(pass, self.smear(embedded), smeared)?;

        let mut stream = &*smeared;
        for (index, layer) in layers.iter_mut().enumerate() {
            let terms = self.entry_terms(index, stream, smeared);
            ops.blend_and_norm(pass, terms, &mut layer.output, &mut layer.attention_input)?;
            let cached = cache.as_mut().map(|cache| &mut cache.keys_and_values[index]);
            self.add_attention(ops, pass, index, tokens, layer, cached)?;
            self.add_mlp(ops, pass, index, layer)?;
            stream = &layer.output;
        }

        ops.copy(pass.rows() * width, stream, scratch, 0)?;
        ops.blend(pass, None, self.backout_term(layers), scratch)?;
        ops.norm(pass, scratch, head_input)
    }

    fn add_attention(
        &self,
        ops: &mut O,
        pass: Pass,
        index: usize,
        tokens: &O::Tokens,
        layer: &mut LayerTrace<O>,
        cache: Option<&mut [O::Activations; 2]>,
    ) -> Result<(), Error> {
        let (shape, at, products) = (&self.shape, self.layout.layers[index], Products::of(pass));
        let input = &layer.attention_input.values;
        for (product, weights, output) in [
            (products.square, at.query, &mut layer.queries.values),
            (products.key_or_value, at.key, &mut layer.keys.values),
            (products.key_or_value, at.value, &mut layer.values),
        ] {
            ops.linear(product, input, &self.weights[weights], (output, Write::Replace))?;
        }
        if let Some(places) = at.gated_table {
            ops.add_gated_table(pass, self.gated_table(places, tokens, input), &mut layer.values)?;
        }
        ops.rotate_and_norm(pass, shape.heads, &self.angles, &mut layer.queries)?;
        ops.rotate_and_norm(pass, shape.kv_heads, &self.angles, &mut layer.keys)?;

        let (cached_keys, cached_values) = cache.map(|[keys, values]| (keys, values)).unzip();
        let attention = Attention {
            window: shape.window(index),
            queries: &layer.queries.values,
            keys: history(ops, pass, shape.kv_width(), &layer.keys.values, cached_keys)?,
            values: history(ops, pass, shape.kv_width(), &layer.values, cached_values)?,
        };
        ops.attend(pass, attention, &mut layer.attended)?;
        let weights = &self.weights[at.attention_output];
        ops.linear(
            products.square,
            &layer.attended.values,
            weights,
            (&mut layer.output, Write::Add),
        )
    }

    fn add_mlp(
        &self,
        ops: &mut O,
        pass: Pass,
        index: usize,
        layer: &mut LayerTrace<O>,
    ) -> Result<(), Error> {
        let (at, products) = (self.layout.layers[index], Products::of(pass));
        let LayerTrace { mlp_input, hidden, output, .. } = layer;
        ops.norm(pass, output, mlp_input)?;
        ops.expand(products.expand, &mlp_input.values, &self.weights[at.expand], hidden)?;
        ops.linear(products.contract, hidden, &self.weights[at.contract], (output, Write::Add))
    }

    pub(crate) fn smear<'a>(&'a self, embedded: &'a O::Activations) -> Smear<'a, O> {
        let [gate, strength] =
            [self.layout.smear_gate, self.layout.smear_strength].map(|at| &self.weights[at]);
        Smear { embedded, gate, strength }
    }

    pub(crate) fn gated_table<'a>(
        &'a self,
        places: [usize; 2],
        tokens: &'a O::Tokens,
        input: &'a O::Activations,
    ) -> GatedTable<'a, O> {
        let [table, gate] = places.map(|at| &self.weights[at]);
        GatedTable { tokens, input, table, gate }
    }

    /// The two terms that layer `index` starts from.
    pub(crate) fn entry_terms<'a>(
        &'a self,
        index: usize,
        stream: &'a O::Activations,
        smeared: &'a O::Activations,
    ) -> [Term<'a, O>; 2] {
        [(self.layout.residual_scales, stream), (self.layout.input_scales, smeared)]
            .map(|(at, values)| Term { weights: &self.weights[at], index, sign: 1.0, values })
    }

    pub(crate) fn backout_term<'a>(&'a self, layers: &'a [LayerTrace<O>]) -> Term<'a, O> {
        let values = &layers[self.shape.backout_layer()].output;
        Term { weights: &self.weights[self.layout.backout], index: 0, sign: -1.0, values }
    }
}

/// The new rows after any cached ones.
fn history<'a, O: Ops>(
    ops: &mut O,
    pass: Pass,
    width: usize,
    new: &'a O::Activations,
    cache: Option<&'a mut O::Activations>,
) -> Result<&'a O::Activations, Error> {
    let Some(cache) = cache else { return Ok(new) };
    ops.copy(pass.rows() * width, new, cache, pass.start * width)?;
    Ok(cache)
}
