//! nuts-rs on an sgtula potential, with its default settings.

use std::collections::HashMap;
use std::time::Instant;

use nuts_rs::rand::rngs::StdRng;
use nuts_rs::rand::{RngExt, SeedableRng};
use nuts_rs::{Chain, CpuLogpFunc, CpuMath, CpuMathError, HasDims, LogpError};
use sgtula_cpu::InstructionSet;
use sgtula_sampler::diagnostics::Analyser;
use sgtula_sampler::{Interval, Sampleable, Settings};

use crate::Run;

#[derive(Debug, thiserror::Error)]
#[error("the potential failed")]
struct Failed;

impl LogpError for Failed {
    fn is_recoverable(&self) -> bool {
        false
    }
}

/// The log density in unconstrained coordinates.
#[derive(Clone)]
struct Density<P> {
    potential: P,
    inverse_temperature: f64,
    bounded: Vec<(usize, Interval)>,
    position: Vec<f64>,
    slopes: Vec<[f64; 2]>,
    instruction_set: InstructionSet,
}

impl<P: Sampleable> Density<P> {
    /// Sets `position`, and returns the log Jacobian.
    fn constrain(&mut self, free: &[f64]) -> f64 {
        self.position.copy_from_slice(free);
        self.slopes.clear();
        let mut log_jacobian = 0.0;
        for &(coordinate, support) in &self.bounded {
            let point = support.constrain(free[coordinate]);
            self.position[coordinate] = point.value;
            self.slopes.push([point.slope, point.log_jacobian_slope]);
            log_jacobian += point.log_jacobian;
        }
        log_jacobian
    }
}

impl<P> HasDims for Density<P> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".into(), self.position.len() as u64)])
    }
}

impl<P: Sampleable> CpuLogpFunc for Density<P> {
    type LogpError = Failed;
    type ExpandedVector = Vec<f64>;
    type FlowParameters = ();

    fn dim(&self) -> usize {
        self.position.len()
    }

    fn logp(&mut self, free: &[f64], gradient: &mut [f64]) -> Result<f64, Failed> {
        let (log_jacobian, beta) = (self.constrain(free), self.inverse_temperature);
        // The potential gets the same wide vectors as it does in sgtula.
        let value = self.instruction_set.run(
            #[inline(always)]
            || {
                let value = self.potential.evaluate(&self.position, gradient);
                gradient.iter_mut().for_each(|slope| *slope *= -beta);
                value
            },
        );
        for (&(coordinate, _), [slope, log_jacobian_slope]) in self.bounded.iter().zip(&self.slopes)
        {
            gradient[coordinate] = gradient[coordinate] * slope + log_jacobian_slope;
        }
        Ok(log_jacobian - beta * value.map_err(|_| Failed)?)
    }

    fn expand_vector<R: nuts_rs::rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        free: &[f64],
    ) -> Result<Vec<f64>, CpuMathError> {
        Ok(free.to_vec())
    }
}

/// Runs as many chains and draws as `ours` has, from starts with the same distribution.
pub fn run(potential: &impl Sampleable, ours: &Settings, settings: impl nuts_rs::Settings) -> Run {
    let (dimension, draws) = (potential.dimension(), ours.draws as usize);
    let supports = (0..dimension).map(|coordinate| (coordinate, potential.support(coordinate)));
    let mut density = Density {
        potential: potential.clone(),
        inverse_temperature: ours.inverse_temperature,
        bounded: supports.filter(|(_, support)| *support != Interval::UNBOUNDED).collect(),
        position: vec![0.0; dimension],
        slopes: Vec::new(),
        instruction_set: InstructionSet::best(),
    };
    let mut random = StdRng::seed_from_u64(ours.seed);
    let (mut kept, mut evaluations) = (Vec::new(), 0);
    let began = Instant::now();
    for index in 0..ours.chains {
        let middle = |coordinate: usize| {
            let around = ours.start.around.as_ref();
            around.map_or(0.0, |around| potential.support(coordinate).free(around[coordinate]))
        };
        let start: Vec<f64> = (0..dimension)
            .map(|i| middle(i) + ours.start.spread * random.random_range(-1.0..1.0))
            .collect();
        let mut chain = settings
            .new_chain(index as u64, CpuMath::new(density.clone()), &mut random)
            .expect("settings");
        chain.set_position(&start).expect("a start");
        let warmup = settings.hint_num_tune();
        for count in 0..warmup + draws {
            let (draw, progress) = chain.draw().expect("a draw");
            evaluations += progress.num_steps;
            kept.extend((count >= warmup).then_some(draw));
        }
    }
    let seconds = began.elapsed().as_secs_f64();

    let mut quantities = vec![0.0; potential.quantities()];
    let mut columns = vec![Vec::new(); quantities.len()];
    for draw in kept {
        density.constrain(&draw);
        potential.identify(&density.position, &mut quantities);
        columns.iter_mut().zip(&quantities).for_each(|(column, &value)| column.push(value));
    }
    let mut analyser = Analyser::new(ours.chains, draws);
    let statistics: Vec<_> = columns.iter().map(|column| analyser.statistics(column)).collect();
    Run::new(&statistics, seconds, evaluations)
}
