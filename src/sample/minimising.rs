//! `--minimise`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use sgtula_sampler::{Annealing, Minimum, Sampleable};

use super::arguments::Run;
use super::files::Files;
use super::view::View;
use super::watch::Watch;
use super::{Outcome, PRINTED_ROWS, Task, text};
use crate::interrupt;
use crate::terminal::Facts;

/// Starts whose best values of βu are this near are taken to have found the same minimum.
const AGREEMENT: f64 = 0.01;

#[derive(Serialize)]
struct Results {
    problems: Vec<String>,
    value: f64,
    values: Vec<f64>,
    evaluations: u64,
    relative_error: Option<f64>,
    names: Vec<String>,
    quantities: Vec<f64>,
}

pub fn run(
    potential: &impl Sampleable,
    task: &Task,
    files: Option<&Files>,
    run: &Run,
) -> Result<Outcome> {
    let (defaults, beta) = (Annealing::default(), task.settings.inverse_temperature);
    let annealing = Annealing {
        starts: run.chains.unwrap_or(defaults.starts),
        start: task.settings.start.clone(),
        first_inverse_temperature: beta * defaults.first_inverse_temperature,
        last_inverse_temperature: beta * defaults.last_inverse_temperature,
        seed: run.seed,
        threads: run.threads,
        ..defaults
    };
    let watch = Watch::new()?;
    let Minimum { position, value, values, evaluations } =
        annealing.minimise_watched(potential, |share| watch.show(share, "cooling".into()))?;
    drop(watch);
    let mut quantities = vec![0.0; potential.quantities()];
    potential.identify(&position, &mut quantities);
    let name = |quantity| {
        let mut name = String::new();
        potential.name(quantity, &mut name).map(|()| name)
    };
    let names = (0..quantities.len()).map(name).collect::<Result<_, _>>()?;
    let relative_error = task.view.relative_error(&quantities)?;
    let results = Results {
        problems: Vec::new(),
        value,
        values,
        evaluations,
        relative_error,
        names,
        quantities,
    };
    report(results, task, files, run.json)
}

fn report(mut results: Results, task: &Task, files: Option<&Files>, json: bool) -> Result<Outcome> {
    let Results { problems, value, values, evaluations, names, quantities, .. } = &mut results;
    let is_near = |other: &&f64| (*other - *value) * task.settings.inverse_temperature <= AGREEMENT;
    let (agreeing, starts) = (values.iter().filter(is_near).count(), values.len());
    let lowest = text::number(*value, *value / 1e6);
    let mut facts = vec![
        ("Lowest".into(), format!("u = {lowest}, reached by {agreeing} of {starts} starts")),
        ("Cost".into(), format!("{evaluations} evaluations")),
    ];
    if interrupt::happened() {
        problems.push("The run was stopped, and this is the best point so far.".into());
    } else if agreeing == 1 && starts > 1 {
        problems.push(
            "Only one start got this low, so a lower point may exist. Run more --chains.".into(),
        );
    }
    problems.extend(task.view.assess(quantities, &mut facts)?);

    let written = files.map(|files| {
        let shape = match task.view {
            View::Image { width, .. } => vec![quantities.len() / width, width],
            _ => vec![quantities.len()],
        };
        files.array("minimum.npy", &shape, quantities)?;
        files.table("minimum.csv", ["value"], names, quantities.iter().map(|&value| [value]))
    });
    let printed = print(&results, &task.title, &facts, json);
    written.transpose()?;
    printed.context("cannot write the result")?;
    Ok(match results.problems[..] {
        [] => Outcome::Success,
        _ if interrupt::happened() => Outcome::Interrupted,
        _ => Outcome::NotConverged,
    })
}

fn print(results: &Results, title: &str, facts: &Facts, json: bool) -> io::Result<()> {
    let Results { problems, names, quantities, .. } = results;
    let mut shown: Vec<usize> = (0..names.len()).collect();
    shown.sort_by(|&a, &b| quantities[b].abs().total_cmp(&quantities[a].abs()));
    shown.truncate(PRINTED_ROWS);
    shown.sort_unstable();
    let row = |&index: &usize| {
        vec![names[index].clone(), text::number(quantities[index], quantities[index] / 1e3)]
    };
    let table: Vec<_> =
        [vec!["name".into(), "value".into()]].into_iter().chain(shown.iter().map(row)).collect();

    let mut out = io::BufWriter::new(io::stdout().lock());
    text::print_heading(&mut out, problems, title)?;
    text::print(&mut out, &table, names.len() - shown.len(), facts)?;
    if json {
        writeln!(out, "{}", serde_json::to_string(results)?)?;
    }
    out.flush()
}
