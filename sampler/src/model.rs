//! A user's potential behind one type, so that the sampler is compiled once.

use sgtula_core::{Interval, Oracle, Potential, StepKey};
use sgtula_cpu::InstructionSet;

use crate::{Error, PotentialError};

/// A potential that the sampler can run: each chain takes a clone to its thread.
pub trait Sampleable: Potential<Error: Into<PotentialError>> + Clone + Send {}

impl<P: Potential<Error: Into<PotentialError>> + Clone + Send> Sampleable for P {}

/// What a chain needs of its potential.
pub(crate) trait AnyPotential: Send {
    fn evaluate(&mut self, position: &[f64], subgradient: &mut [f64]) -> Result<f64, Error>;
    fn select_batch(&mut self, key: StepKey);
    fn identify(&self, position: &[f64], quantities: &mut [f64]);
    fn name(&self, quantity: usize) -> String;
}

struct Vectorised<P>(P, InstructionSet);

impl<P: Sampleable> AnyPotential for Vectorised<P> {
    fn evaluate(&mut self, position: &[f64], subgradient: &mut [f64]) -> Result<f64, Error> {
        let value = self.1.run(
            #[inline(always)]
            || self.0.evaluate(position, subgradient),
        );
        value.map_err(|error| Error::Potential(error.into()))
    }

    fn select_batch(&mut self, key: StepKey) {
        self.0.select_batch(key);
    }

    fn identify(&self, position: &[f64], quantities: &mut [f64]) {
        self.0.identify(position, quantities);
    }

    fn name(&self, quantity: usize) -> String {
        let mut name = String::new();
        // Writing to a string fails only if the potential says so, and a part of a name will do.
        let _ = self.0.name(quantity, &mut name);
        name
    }
}

/// A potential, and what does not change about it.
pub(crate) struct Model<'a> {
    pub potential: Box<dyn AnyPotential + 'a>,
    pub oracle: Oracle,
    pub dimension: usize,
    pub quantities: usize,
    /// The coordinates that have bounds.
    pub bounded: Vec<(usize, Interval)>,
}

impl<'a> Model<'a> {
    const MAX_DIMENSION: usize = 1 << 27;

    pub fn new(potential: &(impl Sampleable + 'a)) -> Result<Self, Error> {
        let (dimension, quantities) = (potential.dimension(), potential.quantities());
        for (name, count) in [("dimension", dimension), ("quantities", quantities)] {
            let valid = (1..=Self::MAX_DIMENSION).contains(&count);
            sgtula_core::Error::check_setting(valid, name, "from 1 to 2^27")?;
        }
        let supports = (0..dimension).map(|coordinate| (coordinate, potential.support(coordinate)));
        let bounded: Vec<_> =
            supports.filter(|(_, support)| *support != Interval::UNBOUNDED).collect();
        bounded.iter().try_for_each(|(_, support)| support.check())?;
        let erased = Box::new(Vectorised(potential.clone(), InstructionSet::best()));
        Ok(Self { potential: erased, oracle: potential.oracle(), dimension, quantities, bounded })
    }
}
