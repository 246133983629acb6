//! `sgtula compare`.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::{Value, json};
use sgtula_trainer::MatrixOptimiser;

use super::directory::{Directory, REPORT};
use super::job::{Job, named_tokenizer};
use super::metrics::History;
use super::options::{Existing, Options, Request};
use super::plan::{self, Plan, short};
use super::progress::log;
use super::summary::{Status, Summary, curve};
use super::{print, runner};
use crate::interrupt::{self, Outcome};
use crate::report::TrainingReport;
use crate::terminal::{Table, print_facts, print_table};

#[derive(Args)]
#[command(allow_negative_numbers = true)]
#[command(mut_args(|arg| match arg.get_id().as_str() {
    "preset" | "optimizer" | "rate" | "beta1" | "final_beta1" => arg.hide(true),
    _ => arg,
}))]
pub struct Arguments {
    /// What to compare: optimizers, presets, or TOML files of settings
    #[arg(
        long,
        value_name = "A,B,...",
        value_delimiter = ',',
        default_value = "muon,adamw,theopoula"
    )]
    of: Vec<String>,
    /// How many seeds, counted from --seed
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=100))]
    seeds: u16,
    #[command(flatten)]
    request: Request,
}

/// A row of the table.
#[derive(Serialize)]
struct Entry {
    name: String,
    plan: Value,
    /// Means over the seeds, if all of them finished.
    val_bpb: Option<f64>,
    core: Option<f64>,
    runs: Vec<Summary>,
    #[serde(skip)]
    histories: Vec<History>,
}

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    let request = &arguments.request;
    let (mut common, existing) = (request.options()?, request.existing());
    let Options { preset, optimizer, rate, beta1, final_beta1, .. } = &common;
    ensure!(
        preset.is_none() && optimizer.is_none() && rate.or(*beta1).or(*final_beta1).is_none(),
        "a preset, an optimizer, a rate or a beta1 belongs to one entry of --of: name it there, \
         or put it in that entry's TOML file"
    );
    let tokenizer = named_tokenizer(&common)?;
    let jobs_in = |common: &Options| -> Result<Vec<(String, Vec<Job>)>> {
        let jobs = |(name, own): (String, Options)| {
            let jobs = (0..arguments.seeds).map(|count| {
                let seed = common.seed.unwrap_or(0).wrapping_add(count.into());
                let out = common.out.as_ref().map(|out| out.join(format!("{name}-seed-{seed}")));
                let options = Options { seed: Some(seed), out, ..own.clone() }.or(common.clone());
                Job::new(options, tokenizer.clone(), existing)
                    .with_context(|| format!("for {name}"))
            });
            jobs.collect::<Result<_>>().map(|jobs| (name.clone(), jobs))
        };
        entries(&arguments.of)?.into_iter().map(jobs).collect()
    };
    let mut jobs = jobs_in(&common)?;
    if request.dry_run {
        return print_plans(request.json, &jobs).map(|()| Outcome::Success);
    }
    jobs.iter().try_for_each(|(_, jobs)| jobs[0].check_memory())?;
    let inputs = jobs[0].1[0].inputs()?;
    // The report is made again from the runs, so a resumed comparison may replace it.
    if existing == Existing::Refuse {
        Directory::inspect(common.out.as_deref(), existing)?;
    }
    let directory = Directory::enter(common.out.as_deref(), Existing::Resume)?;
    if common.out.is_none() {
        common.out = Some(directory.path.clone());
        jobs = jobs_in(&common)?;
    }

    let mut entries: Vec<Entry> =
        jobs.iter().map(|(name, jobs)| Entry::new(name, &jobs[0].plan)).collect();
    // Seed by seed, so that a comparison that is stopped is still a fair one.
    for seed in 0..arguments.seeds.into() {
        for ((name, jobs), entry) in jobs.iter_mut().zip(&mut entries) {
            if !interrupt::happened() {
                log(format_args!("\n{name}, seed {}", jobs[seed].plan.settings.seed));
                entry.add(runner::run(&mut jobs[seed], &inputs, None)?);
            }
        }
    }

    let mut problems: Vec<String> = entries.iter().flat_map(Entry::problems).collect();
    if interrupt::happened() {
        problems.push("the comparison was stopped; add --resume to continue it".into());
    }
    let table = table(&entries);
    let histories = |entry: &Entry| curve(&entry.name, &entry.histories.iter().collect::<Vec<_>>());
    let report = TrainingReport {
        title: "Optimisers compared",
        problems: &problems,
        facts: &vec![
            ("seeds".into(), arguments.seeds.to_string()),
            ("data".into(), inputs.corpus.describe()),
        ],
        results: table.clone(),
        curves: &entries.iter().map(histories).collect::<Vec<_>>(),
        gauges: Vec::new(),
        tasks: Vec::new(),
        sample: "",
        settings: &shared_facts(&jobs),
    };
    directory.write(REPORT, &report.html()?)?;
    problems.iter().for_each(|problem| log(format_args!("{problem}")));
    print(
        request.json,
        &json!({ "entries": entries, "out": directory.path.to_string_lossy() }),
        |out| {
            writeln!(out)?;
            print_table(out, &table)?;
            writeln!(out, "\nThe curves are in {:?}.", directory.path.join(REPORT))
        },
    )?;
    Ok(match (interrupt::happened(), problems.is_empty()) {
        (true, _) => Outcome::Interrupted,
        (_, true) => Outcome::Success,
        _ => Outcome::NotConverged,
    })
}

/// Each entry's name, and the options that are its own.
fn entries(names: &[String]) -> Result<Vec<(String, Options)>> {
    let entry = |name: &String| {
        if let Ok(optimizer) = MatrixOptimiser::from_str(name, false) {
            return Ok((
                name.clone(),
                Options { optimizer: Some(optimizer), ..Options::default() },
            ));
        }
        let path = Path::new(name);
        if path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("toml")) {
            plan::preset(name)
                .context("--of takes theopoula, adamw, muon, presets and .toml files")?;
            return Ok((
                name.clone(),
                Options { preset: Some(name.clone()), ..Options::default() },
            ));
        }
        let own = Options::read(path)?;
        let sets_paths = [&own.tokenizer, &own.out, &own.core].iter().any(|path| path.is_some());
        ensure!(
            own.sources() == Default::default() && own.seed.is_none() && !sets_paths,
            "{path:?} sets data, a tokenizer, a seed, out or core, which all entries must share"
        );
        Ok((path.file_stem().unwrap_or_default().to_string_lossy().into(), own))
    };
    let entries = names.iter().map(entry).collect::<Result<Vec<_>>>()?;
    let distinct: HashSet<_> = entries.iter().map(|entry| entry.0.to_lowercase()).collect();
    ensure!(distinct.len() == entries.len(), "two entries of --of have the same name");
    Ok(entries)
}

fn print_plans(json: bool, jobs: &[(String, Vec<Job>)]) -> Result<()> {
    let entries: Vec<Entry> =
        jobs.iter().map(|(name, jobs)| Entry::new(name, &jobs[0].plan)).collect();
    print(json, &json!({ "entries": entries }), |out| {
        jobs.iter().try_for_each(|(name, jobs)| {
            writeln!(out, "\n{name}")?;
            print_facts(out, &jobs[0].plan.facts())
        })
    })
}

/// What all runs have in common, and then what each entry has for itself.
fn shared_facts(jobs: &[(String, Vec<Job>)]) -> Vec<(String, String)> {
    let facts_of = |job: &Job| {
        let mut facts = job.plan.facts();
        facts.retain(|fact| !["seed", "memory", "checkpoint"].contains(&&fact.0[..]));
        facts
    };
    let all: Vec<_> = jobs.iter().map(|(name, jobs)| (name, facts_of(&jobs[0]))).collect();
    let is_shared = |fact: &&(String, String)| all.iter().all(|(_, facts)| facts.contains(fact));
    let mut facts: Vec<_> = all[0].1.iter().filter(is_shared).cloned().collect();
    for (name, own) in &all {
        let own = own.iter().filter(|fact| !is_shared(fact));
        facts.extend(own.map(|(fact, value)| (format!("{name}: {fact}"), value.clone())));
    }
    facts
}

impl Entry {
    fn new(name: &str, plan: &Plan) -> Self {
        let (name, plan) = (name.into(), plan.json());
        Self { name, plan, val_bpb: None, core: None, runs: Vec::new(), histories: Vec::new() }
    }

    fn add(&mut self, (summary, history): (Summary, History)) {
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

    fn problems(&self) -> impl Iterator<Item = String> {
        self.runs.iter().filter_map(|run| Some(format!("{}: {}", run.out, run.problem.as_ref()?)))
    }
}

fn table(entries: &[Entry]) -> Table {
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
