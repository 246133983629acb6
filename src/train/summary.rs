//! How a run went: for JSON, the terminal and the report.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use indicatif::{HumanCount, HumanDuration};
use serde::Serialize;
use sgtula_eval::Scores;

use super::device::Description;
use super::eval;
use super::metrics::{Figures, History, Step};
use super::plan::Plan;
use crate::interrupt::Outcome;
use crate::report::{Curve, TrainingReport};
use crate::terminal::Facts;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Finished,
    /// By `--stop-at`.
    Stopped,
    Interrupted,
    Diverged,
}

impl Status {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Finished | Self::Stopped => Outcome::Success,
            Self::Interrupted => Outcome::Interrupted,
            Self::Diverged => Outcome::NotConverged,
        }
    }
}

#[derive(Serialize)]
pub struct Summary {
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// Only of a run that finished.
    #[serde(flatten)]
    pub figures: Option<Figures>,
    /// Over the training steps alone.
    pub tokens_per_second: f64,
    pub steps: u64,
    #[serde(flatten)]
    description: Description,
    ranks: usize,
    micro_batch_tokens: usize,
    parameters: usize,
    skipped: u64,
    #[serde(flatten)]
    pub scores: Option<Scores>,
    pub sample: String,
    pub out: String,
}

impl Summary {
    pub fn new(
        (status, problem): (Status, Option<String>),
        plan: &Plan,
        description: Description,
        history: &History,
        out: &Path,
    ) -> Self {
        let last = history.validations.last().filter(|_| status == Status::Finished);
        let tokens = history.steps.len() as f64 * plan.settings.batch_tokens as f64;
        Self {
            status,
            problem,
            figures: last.map(|validated| validated.figures),
            tokens_per_second: tokens / seconds(history).max(f64::MIN_POSITIVE),
            steps: 0,
            description,
            ranks: plan.ranks,
            micro_batch_tokens: plan.settings.micro_batch_tokens,
            parameters: plan.settings.parameters(),
            skipped: history.steps.iter().map(|step| step.skipped).sum(),
            scores: None,
            sample: String::new(),
            out: out.to_string_lossy().into(),
        }
    }

    pub fn interrupt(&mut self, problem: &str) {
        (self.status, self.problem) = (Status::Interrupted, Some(problem.into()));
    }

    fn facts(&self) -> Facts {
        let bits = self.figures.map(|figures| format!("{:.4} bits per byte", figures.val_bpb));
        let speed = format!("{} tokens per second", HumanCount(self.tokens_per_second as u64));
        let skipped = format!("{} gradient values that were not finite", self.skipped);
        let facts = [
            ("validation", bits),
            ("CORE", self.scores.as_ref().map(|scores| format!("{:.4}", scores.core))),
            ("speed", Some(speed)),
            ("skipped", (self.skipped > 0).then_some(skipped)),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }

    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        if !self.sample.is_empty() {
            writeln!(out, "\n{}\n", self.sample)?;
        }
        let results = ("results".into(), self.out.clone());
        crate::terminal::print_facts(out, &[self.facts(), vec![results]].concat())
    }

    pub fn report(&self, plan: &Plan, history: &History, data: &str) -> Result<String> {
        let mut facts = self.facts();
        let time = HumanDuration(std::time::Duration::try_from_secs_f64(seconds(history))?);
        facts.push(("steps".into(), format!("{} of {}", self.steps, plan.settings.steps)));
        facts.push(("training time".into(), time.to_string()));
        let by_step = |value: &dyn Fn(&Step) -> f64| {
            history.steps.iter().map(|step| (step.step as f64, value(step))).collect()
        };
        let batch = plan.settings.batch_tokens as f64;
        let more = [("data", data), ("device", &self.description.to_string())]
            .map(|(name, value)| (name.into(), value.into()));
        TrainingReport {
            title: &format!("Pretraining with {}", plan.settings.optimizer.name()),
            problems: self.problem.as_slice(),
            facts: &facts,
            results: Vec::new(),
            curves: &[curve(plan.settings.optimizer.name(), &[history])],
            gauges: vec![
                ("The matrices' rate", by_step(&|step| step.rate)),
                ("Tokens per second", by_step(&|step| batch / step.seconds)),
            ],
            tasks: self.scores.as_ref().map(eval::task_table).unwrap_or_default(),
            sample: &self.sample,
            settings: &[plan.facts(), more.into()].concat(),
        }
        .html()
    }
}

fn seconds(history: &History) -> f64 {
    history.steps.iter().map(|step| step.seconds).sum()
}

/// The mean of several runs' bits per byte, at each step that any of them has.
pub fn curve(label: &str, runs: &[&History]) -> Curve {
    let steps = runs.iter().flat_map(|run| &run.steps);
    let validations = runs.iter().flat_map(|run| &run.validations);
    Curve {
        label: label.into(),
        training: means(steps.filter_map(|step| Some((step.step, step.train_bpb?))).collect()),
        validation: means(validations.map(|at| (at.step, at.figures.val_bpb)).collect()),
    }
}

fn means(mut points: Vec<(u64, f64)>) -> Vec<(f64, f64)> {
    points.sort_by_key(|point| point.0);
    let mean =
        |same: &[(u64, f64)]| same.iter().map(|point| point.1).sum::<f64>() / same.len() as f64;
    points.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0 as f64, mean(same))).collect()
}
