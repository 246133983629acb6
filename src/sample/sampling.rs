//! Running the chains, and reporting on them.

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Context, Result};
use serde::Serialize;
use sgtula_sampler::{Draws, Error, Problem, Progress, Sampler, Summary};

use super::files::{COLUMNS, Files, figures};
use super::view::View;
use super::watch::Watch;
use super::{Outcome, PRINTED_ROWS, Task, text};
use crate::report::{SamplingReport, Trace};
use crate::terminal::Facts;

const REPORTED_ROWS: usize = 200;
const TRACES: usize = 8;

#[derive(Serialize)]
struct Results {
    converged: bool,

    relative_error: Option<f64>,
    seconds: f64,
    names: Vec<String>,
    #[serde(flatten)]
    summary: Summary,
}

/// What chains leave, on any backend.
pub struct Finished<'a> {
    pub summary: Summary,
    pub names: Vec<String>,
    pub draws: Option<Draws<'a>>,
    pub began: Instant,
}

pub fn run(
    mut sampler: Sampler,
    task: &Task,
    files: Option<&Files>,
    json: bool,
) -> Result<Outcome> {
    let began = Instant::now();
    let summary = match watched(&mut sampler, task)? {
        Err(Error::Cancelled) => {
            return Ok(stopped(if files.is_some() { "; add --resume to go on" } else { "" }));
        }
        outcome => outcome?,
    };
    let (names, draws) = (sampler.names().collect(), sampler.draws());
    conclude(Finished { summary, names, draws, began }, task, files, json)
}

pub fn stopped(advice: &str) -> Outcome {
    let _ = writeln!(io::stderr(), "stopped{advice}");
    Outcome::Interrupted
}

/// Prints the results, and writes them to `files`.
pub fn conclude(
    finished: Finished,
    task: &Task,
    files: Option<&Files>,
    json: bool,
) -> Result<Outcome> {
    let Finished { mut summary, names, draws, began } = finished;
    let seconds = began.elapsed().as_secs_f64();
    let means: Vec<f64> = summary.statistics.iter().map(|quantity| quantity.mean).collect();
    let relative_error = task.view.relative_error(&means)?;
    let mut facts = text::facts(&summary, &task.settings, seconds);
    summary.problems.extend(task.view.assess(&means, &mut facts)?.map(Problem::Model));

    let converged = summary.converged();
    let results = Results { converged, relative_error, seconds, names, summary };

    // Neither a closed stdout nor a full disk keeps the results from the other.
    let written = files.map(|files| write(files, draws, &results, task, &facts));
    let printed = print(&results, &task.title, &facts, json);
    written.transpose()?;
    printed.context("cannot write the result")?;
    Ok(if converged { Outcome::Success } else { Outcome::NotConverged })
}

fn watched(sampler: &mut Sampler, task: &Task) -> Result<Result<Summary, Error>> {
    let (watch, total) = (Watch::new()?, task.settings.draws * task.settings.chains as u64);
    Ok(sampler.run_watched(|Progress { attempt, steps, draws }| {
        let attempt = if attempt > 1 { format!("attempt {attempt}, ") } else { String::new() };
        match draws {
            Some(draws) => {
                watch.show(draws as f64 / total as f64, format!("{attempt}{draws}/{total} draws"))
            }
            None => watch.show(0.0, format!("{attempt}warming up, {steps} steps")),
        }
    }))
}

fn print(results: &Results, title: &str, facts: &Facts, json: bool) -> io::Result<()> {
    let Results { summary, names, .. } = results;
    let mut out = io::BufWriter::new(io::stdout().lock());
    text::print_heading(&mut out, &summary.problems, title)?;
    let shown = text::notable(&summary.statistics, PRINTED_ROWS);
    text::print(
        &mut out,
        &text::table(&summary.statistics, names, &shown),
        names.len() - shown.len(),
        facts,
    )?;
    if json {
        serde_json::to_writer(&mut out, results)?;
        writeln!(out)?;
    }
    out.flush()
}

fn write(
    files: &Files,
    draws: Option<Draws>,
    results: &Results,
    task: &Task,
    facts: &Facts,
) -> Result<()> {
    let (statistics, names) = (&results.summary.statistics, &results.names);
    let (means, sds): (Vec<f64>, Vec<f64>) =
        statistics.iter().map(|quantity| (quantity.mean, quantity.sd)).unzip();
    files.table("summary.csv", COLUMNS, names, statistics.iter().map(figures))?;
    if let View::Image { width, .. } = task.view {
        files.array("mean.npy", &[means.len() / width, width], &means)?;
        files.array("sd.npy", &[sds.len() / width, width], &sds)?;
    }
    let mut traces = Vec::new();
    if let Some(draws) = draws {
        files.draws(&draws, names)?;
        traces = traces_of(&draws, &text::notable(statistics, TRACES), names)?;
    }
    let report = SamplingReport {
        title: &task.title,
        problems: &results.summary.problems.iter().map(ToString::to_string).collect::<Vec<_>>(),
        facts,
        table: &text::table(statistics, names, &text::notable(statistics, REPORTED_ROWS)),
        traces: &traces,
        signals: &task.view.signals(&means, &sds)?,
        images: &task.view.images(&means, &sds),
    };
    files.write("report.html", |file| Ok(file.write_all(report.html()?.as_bytes())?))
}

/// In one pass over the draws, which may be on disk.
fn traces_of(draws: &Draws, chosen: &[usize], names: &[String]) -> Result<Vec<Trace>, Error> {
    let [chains, len, quantities] = draws.shape();
    let empty = |&index: &usize| Trace {
        name: names[index].clone(),
        chains: Vec::from_fn(chains, |_| Vec::with_capacity(len)),
    };
    let mut traces: Vec<_> = chosen.iter().map(empty).collect();
    let visited = draws.for_each(0..quantities, |chain, draw| {
        for (trace, &index) in traces.iter_mut().zip(chosen) {
            trace.chains[chain].push(draw[index]);
        }
        Ok(())
    });
    visited.map(|()| traces)
}
