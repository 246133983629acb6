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

/// Refuses a number of coordinates, or of quantities, that the sampler does not take.
pub fn check_dimension(name: &'static str, count: usize) -> Result<(), sgtula_core::Error> {
    sgtula_core::Error::check_setting((1..=1 << 27).contains(&count), name, "from 1 to 2^27")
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
    pub fn new(potential: &(impl Sampleable + 'a)) -> Result<Self, Error> {
        let (dimension, quantities) = (potential.dimension(), potential.quantities());
        check_dimension("dimension", dimension)?;
        check_dimension("quantities", quantities)?;
        let supports = (0..dimension).map(|coordinate| (coordinate, potential.support(coordinate)));
        let bounded: Vec<_> =
            supports.filter(|(_, support)| *support != Interval::UNBOUNDED).collect();
        bounded.iter().try_for_each(|(_, support)| support.check())?;
        let erased = Box::new(Vectorised(potential.clone(), InstructionSet::best()));
        Ok(Self { potential: erased, oracle: potential.oracle(), dimension, quantities, bounded })
    }
}
