//! The optimiser of each parameter group, with its schedules and its state.

use sgtula_core::{
    Accumulation, AdamW, Beta1Schedule, Fold, StepKey, StepSizeSchedule, TheoPouLa,
    ThresholdSchedule,
};
use sgtula_gpt::ops::{Muon, Rule, Updated};
use sgtula_gpt::{Accumulations, Error, Group, Model, Ops, Parameter};

use crate::protocol::{REFERENCE_BATCH, REFERENCE_WIDTH};
use crate::{MatrixOptimiser, Settings};

/// nanochat scales rates by the root of the batch size. Below this size that starves the head and
/// the tables, which costs a small run 0.2 bits per byte or more.
const LEAST_SCALED_BATCH: usize = 1 << 15;

/// A buffer that lasts from step to step, with its name in a checkpoint.
pub(crate) type StateBuffer<'a, O> = (String, &'a Parameter, &'a mut <O as Ops>::Floats);

pub(crate) struct Optimiser<O: Ops> {
    plan: Plan,
    /// Each parameter's buffers.
    states: Vec<Vec<O::Floats>>,
}

struct Plan {
    settings: Settings,
    step_sizes: StepSizeSchedule,
    thresholds: ThresholdSchedule,
    moving_beta1: Option<Beta1Schedule>,
}

impl Settings {
    /// Each group's first step, from which a backend can work out its memory.
    pub fn first_rules(&self) -> Result<impl Fn(Group) -> Rule + use<>, Error> {
        let plan = Plan::of(self)?;
        Ok(move |group| plan.rule(group, 0))
    }
}

impl Plan {
    fn of(settings: &Settings) -> Result<Self, Error> {
        settings.check()?;
        let moving = |end| Beta1Schedule::new(settings.beta1, end, settings.steps - 1);
        Ok(Self {
            settings: settings.clone(),
            step_sizes: settings.schedule()?,
            thresholds: ThresholdSchedule::paper(settings.warmup_steps),
            moving_beta1: settings.final_beta1.map(moving).transpose()?,
        })
    }

    /// The rates of the groups other than the block matrices are nanochat's, with its corrections
    /// for the batch and the width.
    fn rule(&self, group: Group, step: u64) -> Rule {
        let Settings { optimizer, rate, beta1, weight_decay, batch_tokens, ref shape, .. } =
            self.settings;
        let factor = self.step_sizes.factor(step);
        let by_batch = (batch_tokens.max(LEAST_SCALED_BATCH) as f64 / REFERENCE_BATCH).sqrt();
        let by_both = by_batch * (REFERENCE_WIDTH as f64 / shape.width as f64).sqrt();
        let adamw = |rate: f64, beta1, beta2, weight_decay| {
            let step_size = rate * factor;
            Rule::AdamW(AdamW {
                step_size,
                beta1,
                beta2,
                weight_decay,
                epsilon: 1e-10,
                ..AdamW::default()
            })
        };
        let step_size = rate * factor;
        match group {
            Group::BlockMatrices => match optimizer {
                MatrixOptimiser::TheoPouLa => {
                    let theopoula = TheoPouLa {
                        step_size,
                        threshold: self.thresholds.at(step),
                        beta1: self.moving_beta1.map_or(beta1, |moving| moving.at(step)),
                        earlier_beta1_product: self
                            .moving_beta1
                            .map(|moving| moving.product_before(step)),
                        weight_decay,
                        ..TheoPouLa::default()
                    };
                    if self.settings.fold {
                        Rule::FoldedTheoPouLa(theopoula)
                    } else {
                        Rule::TheoPouLa(theopoula)
                    }
                }
                MatrixOptimiser::AdamW => adamw(rate, beta1, 0.95, weight_decay),
                MatrixOptimiser::Muon => {
                    Rule::Muon(Muon { step_size, momentum: beta1, weight_decay })
                }
            },
            Group::Head => adamw(0.008 * by_both, 0.8, 0.96, 0.01),
            Group::Embedding => adamw(0.3 * by_both, 0.8, 0.995, 0.001),
            Group::ValueTables => adamw(0.15 * by_both, 0.8, 0.995, 0.01),
            Group::ResidualScales => adamw(0.005 * by_batch, 0.8, 0.95, 0.05),
            Group::InputScales => adamw(0.5 * by_batch, 0.96, 0.95, 0.0),
            Group::SmearAndBackout => adamw(0.2, 0.8, 0.95, 0.0),
        }
    }
}

impl<O: Ops> Optimiser<O> {
    pub fn new(ops: &mut O, model: &Model<O>, settings: &Settings) -> Result<Self, Error> {
        let plan = Plan::of(settings)?;
        let states = model.parameters().iter().map(|parameter| {
            let buffers = plan.rule(parameter.group, 0).state_buffers();
            (0..buffers).map(|_| ops.floats(parameter.size())).collect()
        });
        Ok(Self { states: states.collect::<Result<_, _>>()?, plan })
    }

    /// The block matrices' step size.
    pub fn rate(&self, step: u64) -> f64 {
        self.plan.settings.rate * self.plan.step_sizes.factor(step)
    }

    /// A folded momentum lives in the gradient's buffer, and holds what a plain one would.
    pub fn state<'a>(
        &'a mut self,
        model: &'a Model<O>,
        gradients: &'a mut [O::Floats],
    ) -> Vec<StateBuffer<'a, O>> {
        let mut all = Vec::new();
        for ((parameter, gradient), state) in
            model.parameters().iter().zip(gradients).zip(&mut self.states)
        {
            let folded = self.plan.settings.is_folded(parameter.group).then_some(gradient);
            for (buffer, role) in folded.into_iter().chain(state).zip(["momentum", "variance"]) {
                all.push((format!("optimizer.{}.{role}", parameter.name), parameter, buffer));
            }
        }
        all
    }

    /// How the step's first micro-batch adds to the gradient buffers.
    pub fn accumulations(&self, step: u64) -> Result<Accumulations, Error> {
        let block_matrices = match self.plan.rule(Group::BlockMatrices, step) {
            Rule::FoldedTheoPouLa(settings) => settings.accumulation(Fold::BackwardDecays)?,
            _ => Accumulation::OVERWRITE,
        };
        Ok(Accumulations { block_matrices, ..Accumulations::OVERWRITE })
    }

    pub fn update(
        &mut self,
        ops: &mut O,
        model: &mut Model<O>,
        gradients: &mut [O::Floats],
        step: u64,
    ) -> Result<(), Error> {
        for (stream, group) in (0..).zip(Group::ALL) {
            let buffers = model.weights_mut().zip(&mut *gradients).zip(&mut self.states);
            let members = buffers.filter_map(|(((parameter, weights), gradient), state)| {
                (parameter.group == group).then_some(Updated {
                    parameter,
                    weights,
                    gradient,
                    state,
                })
            });
            let key = StepKey { seed: self.plan.settings.seed, stream, ..StepKey::at(step) };
            ops.update(&self.plan.rule(group, step), key, members)?;
        }
        Ok(())
    }
}
