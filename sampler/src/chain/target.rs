//! `βu` with its Jacobian, in whitened and unconstrained coordinates.

use sgtula_core::linear::sum_of;
use sgtula_core::{Constrained, Oracle, Point, Potential, StepKey};

use crate::Error;
use crate::model::Model;
use crate::whitening::Whitening;

/// The lowest point that has been evaluated.
#[derive(Clone, Debug)]
pub(crate) struct Best {
    pub value: f64,
    pub position: Vec<f64>,
}

pub(crate) struct Target<'a> {
    pub model: Model<'a>,
    pub inverse_temperature: f64,
    pub whitening: Whitening,
    /// For the next minibatch. Its step counts evaluations.
    pub batch: StepKey,
    /// Kept up to date, if there is one.
    pub best: Option<Best>,
    /// The point from which values are estimated.
    pub anchor: Option<Point<f64, Vec<f64>>>,
    position: Vec<f64>,
    gradient: Vec<f64>,
    constrained: Vec<Constrained<f64>>,
    quantities: Vec<f64>,
}

impl<'a> Target<'a> {
    pub fn new(
        model: Model<'a>,
        inverse_temperature: f64,
        whitening: Whitening,
        batch: StepKey,
    ) -> Self {
        Self {
            position: vec![0.0; model.dimension],
            gradient: vec![0.0; model.dimension],
            constrained: Vec::with_capacity(model.bounded.len()),
            quantities: vec![0.0; model.quantities],
            model,
            inverse_temperature,
            whitening,
            batch,
            best: None,
            anchor: None,
        }
    }

    /// The unconstrained position and gradient that these whitened ones stand for.
    #[inline(always)]
    pub fn unwhiten(&mut self, position: &[f64], gradient: &[f64]) -> (&[f64], &[f64]) {
        self.whitening.colour(position, &mut self.position);
        self.whitening.colour_gradient(gradient, &mut self.gradient);
        (&self.position, &self.gradient)
    }

    /// The potential's quantities at a whitened position.
    #[inline(always)]
    pub fn identify(&mut self, whitened: &[f64]) -> &[f64] {
        self.place(whitened);
        self.model.potential.identify(&self.position, &mut self.quantities);
        &self.quantities
    }

    /// If the potential has no value, has the trapezium rule from `point` stand in for it. That is
    /// good enough for warm-up.
    #[inline(always)]
    pub fn estimate_values_from(&mut self, point: &Point<f64, Vec<f64>>) {
        if self.model.oracle != Oracle::Exact {
            self.anchor = Some(point.clone());
        }
    }

    /// Makes the next evaluation show which parts of the subgradient the potential left unwritten.
    pub fn poison_gradient(&mut self) {
        self.gradient.fill(f64::NAN);
    }

    /// Sets the position in the potential's own coordinates.
    #[inline(always)]
    fn place(&mut self, whitened: &[f64]) {
        self.whitening.colour(whitened, &mut self.position);
        self.constrained.clear();
        for &(coordinate, support) in &self.model.bounded {
            let constrained = support.constrain(self.position[coordinate]);
            self.position[coordinate] = constrained.value;
            self.constrained.push(constrained);
        }
    }
}

impl Potential for Target<'_> {
    type Error = Error;

    fn dimension(&self) -> usize {
        self.model.dimension
    }

    /// The value is zero if the potential has none, and none is estimated.
    #[inline(always)]
    fn evaluate(&mut self, whitened: &[f64], subgradient: &mut [f64]) -> Result<f64, Error> {
        self.place(whitened);
        let Model { potential, oracle, bounded, .. } = &mut self.model;
        // Rounding can put a point on a bound, where the potential need not be defined.
        if bounded
            .iter()
            .zip(&self.constrained)
            .any(|((_, support), point)| !support.contains(point.value))
        {
            subgradient.fill(0.0);
            return Ok(f64::INFINITY);
        }
        if *oracle == Oracle::Minibatch {
            potential.select_batch(self.batch);
        }
        self.batch.step += 1;
        let value = potential.evaluate(&self.position, &mut self.gradient)?;
        if let Some(best) =
            self.best.as_mut().filter(|best| value < best.value && value.is_finite())
        {
            best.value = value;
            best.position.clone_from(&self.position);
        }

        let beta = self.inverse_temperature;
        let mut total = beta * value;
        for (&(coordinate, _), point) in bounded.iter().zip(&self.constrained) {
            let h = &mut self.gradient[coordinate];
            *h = *h * point.slope - point.log_jacobian_slope / beta;
            total -= point.log_jacobian;
        }
        self.whitening.whiten_gradient(beta, &mut self.gradient, subgradient);
        Ok(match &self.anchor {
            Some(from) => {
                let ends = [&from.position[..], whitened, &from.subgradient, subgradient];
                from.value + 0.5 * sum_of(ends, |[x, y, g, h]| (y - x) * (g + h))
            }
            None if *oracle == Oracle::Exact => total,
            None => 0.0,
        })
    }
}
