//! A chain's position, and the steps that move it.

use std::mem;

use sgtula_core::linear::sum_of;
use sgtula_core::{
    MetropolisKernel, Noise, Outcome, Point, Scheme, State, StepError, StepKey, Verdict, Walker,
    approach,
};
use sgtula_cpu::{Cpu, InstructionSet, NoiseStream};

use super::target::Target;
use crate::Error;
use crate::unadjusted::Step;
use crate::whitening::Whitening;

pub(crate) struct Mover<'a> {
    pub target: Target<'a>,
    pub walker: Walker<f64, Vec<f64>>,
    pub noise: NoiseStream,
    pub steps: u64,
    instruction_set: InstructionSet,
}

impl<'a> Mover<'a> {
    pub fn new(
        target: Target<'a>,
        point: Point<f64, Vec<f64>>,
        momentum: Vec<f64>,
        threshold: f64,
        noise: StepKey,
    ) -> Self {
        let current = State { point, momentum };
        let walker =
            Walker { trial: current.clone(), reverse: current.clone(), current, threshold };
        let cpu = Cpu::single_threaded();
        Self {
            target,
            walker,
            noise: cpu.noise(noise),
            steps: 0,
            instruction_set: cpu.instruction_set(),
        }
    }

    /// Runs `body` compiled for the widest vectors.
    #[inline(always)]
    pub fn vectorised<R>(&mut self, body: impl FnOnce(&mut Self) -> R) -> R {
        self.instruction_set.run(
            #[inline(always)]
            || body(self),
        )
    }

    /// One step of the approach. Returns whether it was quiet.
    pub fn approach_step(&mut self) -> Result<bool, Error> {
        self.steps += 1;
        let (current, trial) = (&mut self.walker.current.point, &mut self.walker.trial.point);
        approach::propose(current, trial);
        trial.evaluate(&mut self.target)?;
        Ok(approach::settle(current, trial, self.target.whitening.axes_mut()))
    }

    /// One Metropolis step.
    pub fn adjusted_step(&mut self, kernel: &MetropolisKernel<f64>) -> Result<Outcome<f64>, Error> {
        self.steps += 1;
        self.target.estimate_values_from(&self.walker.current.point);
        let outcome = self.vectorised(
            #[inline(always)]
            |Self { target, walker, noise, .. }| kernel.step(walker, target, noise),
        );
        self.target.anchor = None;
        outcome.map_err(|error| match error {
            StepError::Invalid(error) => error.into(),
            StepError::Potential(error) => error,
        })
    }

    /// One step of the paper's. A move to where the potential is infinite or undefined is undone.
    pub fn unadjusted_step(&mut self, step: &Step) -> Result<Verdict, Error> {
        self.steps += 1;
        let Step { scheme, langevin, .. } = *step;
        let (current, trial) = (&mut self.walker.current.point, &mut self.walker.trial.point);
        trial.position.copy_from_slice(&current.position);
        self.noise.langevin_step(&langevin, scheme, &mut trial.position, &current.subgradient)?;
        if scheme == Scheme::Untamed && sum_of([&trial.position[..]], |[y]| y.abs()) > 1e50 {
            return Err(Error::BlewUp { step: self.steps });
        }
        let is_usable = self.instruction_set.run(
            #[inline(always)]
            || trial.evaluate(&mut self.target).map(|()| trial.is_usable()),
        )?;
        if is_usable {
            mem::swap(current, trial);
            return Ok(Verdict::Accepted);
        }
        Ok(if trial.value == f64::INFINITY { Verdict::Excluded } else { Verdict::Undefined })
    }

    /// The unconstrained position.
    pub fn free_position(&self) -> Vec<f64> {
        let mut free = vec![0.0; self.target.model.dimension];
        self.target.whitening.colour(&self.walker.current.point.position, &mut free);
        free
    }

    /// Multiplies β by `factor`, and narrows the whitening about the position to match.
    pub fn cool(&mut self, factor: f64) -> Result<(), Error> {
        self.rebase(self.target.whitening.narrowed(factor.sqrt(), self.free_position()))?;
        self.target.inverse_temperature *= factor;
        self.walker.current.point.evaluate(&mut self.target)
    }

    /// Changes coordinates and stays at the same point, unless rounding would make that unusable.
    pub fn rebase(&mut self, whitening: Whitening) -> Result<(), Error> {
        let free = self.free_position();
        let (State { point: current, momentum }, trial) =
            (&mut self.walker.current, &mut self.walker.trial.point);
        whitening.whiten(&free, &mut trial.position);
        let old = mem::replace(&mut self.target.whitening, whitening);
        let evaluated = trial.evaluate(&mut self.target);
        if evaluated.is_ok() && trial.is_usable() {
            mem::swap(current, trial);
            self.noise.fill(momentum);
        } else {
            self.target.whitening = old;
        }
        evaluated
    }
}
