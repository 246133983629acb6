//! What a comparison found.

use serde::Serialize;
use serde_json::Value;

use crate::report::Curve;
use crate::terminal::Table;
use crate::train::metrics::History;
use crate::train::plan::{Plan, short};
use crate::train::summary::{Status, Summary, curve};

/// A row of the table.
#[derive(Serialize)]
pub struct Entry {
    name: String,
    plan: Value,
    /// Means over the seeds, if all of them finished.
    val_bpb: Option<f64>,
    core: Option<f64>,
    runs: Vec<Summary>,
    #[serde(skip)]
    histories: Vec<History>,
}

impl Entry {
    pub fn new(name: &str, plan: &Plan) -> Self {
        let (name, plan) = (name.into(), plan.json());
        Self { name, plan, val_bpb: None, core: None, runs: Vec::new(), histories: Vec::new() }
    }

    pub fn add(&mut self, (summary, history): (Summary, History)) {
        if summary.status != Status::Interrupted {
            self.runs.push(summary);
            self.histories.push(history);
            self.val_bpb = self.mean(|run| Some(run.figures?.val_bpb));
            self.core = self.mean(|run| Some(run.scores.as_ref()?.core));
        }
    }

    fn mean(&self, of: impl Fn(&Summary) -> Option<f64>) -> Option<f64> {
        let sum: Option<f64> = self.runs.iter().map(of).sum();
        sum.filter(|_| !self.runs.is_empty()).map(|sum| sum / self.runs.len() as f64)
    }

    pub fn curve(&self) -> Curve {
        curve(&self.name, &self.histories.iter().collect::<Vec<_>>())
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.runs.iter().filter_map(|run| Some(format!("{}: {}", run.out, run.problem.as_ref()?)))
    }
}

pub fn table(entries: &[Entry]) -> Table {
    let cell = |value: Option<f64>, digits: usize| {
        value.map_or("-".into(), |value| format!("{value:.digits$}"))
    };
    let row = |entry: &Entry| {
        let setting = |name: &str| short(entry.plan[name].as_f64().unwrap_or(f64::NAN)).to_string();
        let of_seed = |run: &Summary| {
            run.figures.map_or("diverged".into(), |figures| cell(Some(figures.val_bpb), 4))
        };
        vec![
            entry.name.clone(),
            setting("rate"),
            setting("beta1"),
            cell(entry.val_bpb, 4),
            cell(entry.core, 4),
            entry.runs.iter().map(of_seed).collect::<Vec<_>>().join(" "),
            cell(entry.mean(|run| Some(run.tokens_per_second)), 0),
        ]
    };
    let header = ["optimiser", "rate", "beta1", "val bpb", "CORE", "val bpb by seed", "tokens/s"];
    [header.map(String::from).into()].into_iter().chain(entries.iter().map(row)).collect()
}
