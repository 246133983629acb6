//! The model's weights on a backend.

use sgtula_core::StepKey;

use crate::parameters::Layout;
use crate::{Error, Ops, Parameter, Shape};

const ROTARY_BASE: f64 = 100_000.0;

/// The transformer.
pub struct Model<O: Ops> {
    pub(crate) shape: Shape,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) layout: Layout,
    pub(crate) weights: Vec<O::Weights>,
    pub(crate) angles: O::Floats,
}

impl<O: Ops> Model<O> {
    /// A model with nanochat's initial weights. One seed gives the same ones on every backend.
    pub fn new(ops: &mut O, shape: Shape, seed: u64) -> Result<Self, Error> {
        let mut stream = 0;
        Self::with_weights(ops, shape, |parameter, values| {
            stream += 1;
            // No optimiser reaches this step, so none shares these draws.
            parameter.initialise(values, StepKey { seed, stream, ..StepKey::at(u64::MAX) });
            Ok(())
        })
    }

    /// A model with the values that `fill` writes over zeros for each parameter.
    pub fn with_weights<E: From<Error>>(
        ops: &mut O,
        shape: Shape,
        mut fill: impl FnMut(&Parameter, &mut [f32]) -> Result<(), E>,
    ) -> Result<Self, E> {
        shape.check().map_err(Error::from)?;
        let (parameters, layout) = shape.lay_out();
        let mut weights = Vec::new();
        for parameter in &parameters {
            weights.push(ops.weights(parameter, |values| fill(parameter, values))?);
        }
        let table = rotary_table(&shape);
        let mut angles = ops.floats(table.len())?;
        ops.write_floats(&table, &mut angles)?;
        Ok(Self { shape, parameters, layout, weights, angles })
    }

    /// The dimensions.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// What each tensor is.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The weights, in the order of [`Self::parameters`].
    pub fn weights(&self) -> &[O::Weights] {
        &self.weights
    }

    /// Each parameter with its weights, for an optimiser.
    pub fn weights_mut(&mut self) -> impl Iterator<Item = (&Parameter, &mut O::Weights)> {
        self.parameters.iter().zip(&mut self.weights)
    }
}

fn rotary_table(shape: &Shape) -> Vec<f32> {
    let half = shape.head_dim() / 2;
    let rates = Vec::from_fn(half, |i| ROTARY_BASE.powf(-(i as f64) / half as f64));
    let mut table = Vec::with_capacity(shape.context * 2 * half);
    for position in 0..shape.context {
        for wave in [f64::cos, f64::sin] {
            table.extend(rates.iter().map(|rate| wave(position as f64 * rate) as f32));
        }
    }
    table
}
