//! `sgtula compare`.

mod design;
mod results;

use std::io::Write;

use anyhow::{Result, bail};
use clap::Args;
use serde_json::json;

use super::device::{Launch, Machine};
use super::directory::{Directory, REPORT};
use super::job::{Job, named_tokenizer};
use super::options::{Existing, Request};
use super::progress::log;
use super::{print, runner};
use crate::interrupt::{self, Outcome};
use crate::report::TrainingReport;
use crate::terminal::{Facts, print_facts, print_table, printable};
use design::{Design, Jobs, MOST_SEEDS};
use results::{Entry, table};

#[derive(Args)]
#[command(allow_negative_numbers = true)]
#[command(mut_args(|arg| match arg.get_id().as_str() {
    "preset" | "optimizer" | "rate" | "beta1" | "final_beta1" => arg.hide(true),
    _ => arg,
}))]
pub struct Arguments {
    /// What to compare: optimizers, presets, or TOML files [default: muon,adamw,theopoula]
    #[arg(long, value_name = "A,B,...", value_delimiter = ',')]
    of: Vec<String>,
    /// How many seeds, counted from --seed [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MOST_SEEDS)))]
    seeds: Option<u16>,
    #[command(flatten)]
    request: Request,
}

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    if let Some(Launch { launcher, count: count @ 2.., .. }) = Launch::of_this_process()? {
        bail!("{launcher} started {count} ranks, but only `sgtula train` can use more than one");
    }
    let machine = &mut Machine::default();
    let (request, mut design) = (&arguments.request, Design::of(arguments)?);
    let (tokenizer, existing) = (named_tokenizer(&design.common)?, request.existing());
    let planned = design.jobs(tokenizer.as_ref(), existing, machine)?;
    if request.dry_run {
        return print_plans(request.json, &planned).map(|()| Outcome::Success);
    }
    planned.iter().try_for_each(|(_, jobs)| jobs[0].check_memory())?;
    let inputs = planned[0].1[0].inputs()?;
    let directory = Directory::enter(design.common.out.as_deref(), Existing::Resume)?;
    design.common.out = Some(directory.path.clone());
    // Entries of different lengths would by default be validated on different tokens.
    design.common.validation_tokens =
        planned.iter().map(|(_, jobs)| jobs[0].plan.validation_tokens).max();
    let (mut jobs, seeds) = (design.jobs(tokenizer.as_ref(), existing, machine)?, design.seeds);
    if existing == Existing::Overwrite {
        // All at once, or a stop would leave old runs among the new.
        for job in jobs.iter().flat_map(|(_, jobs)| jobs) {
            Directory::enter(job.options.out.as_deref(), existing)?;
        }
    }
    design.save(&directory)?;

    let mut entries = empty_entries(&jobs);
    // Seed by seed, so that a comparison that is stopped is still a fair one.
    for seed in 0..seeds.into() {
        for ((name, jobs), entry) in jobs.iter_mut().zip(&mut entries) {
            if !interrupt::happened() {
                log(format_args!("\n{name}, seed {}", jobs[seed].plan.settings.seed));
                runner::run(&mut jobs[seed], &inputs, None)?
                    .into_iter()
                    .for_each(|run| entry.add(run));
            }
        }
    }

    let mut problems: Vec<String> = entries.iter().flat_map(Entry::problems).collect();
    if interrupt::happened() {
        problems.push("the comparison was stopped; add --resume to continue it".into());
    }
    let table = table(&entries);
    let report = TrainingReport {
        title: "Optimisers compared",
        problems: &problems,
        facts: &vec![
            ("seeds".into(), seeds.to_string()),
            ("data".into(), inputs.corpus.describe()),
        ],
        results: table.clone(),
        curves: &entries.iter().map(Entry::curve).collect::<Vec<_>>(),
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

fn empty_entries(jobs: &Jobs) -> Vec<Entry> {
    jobs.iter().map(|(name, jobs)| Entry::new(name, &jobs[0].plan)).collect()
}

fn print_plans(json: bool, jobs: &Jobs) -> Result<()> {
    print(json, &json!({ "entries": empty_entries(jobs) }), |out| {
        jobs.iter().try_for_each(|(name, jobs)| {
            writeln!(out, "\n{}", printable(name))?;
            print_facts(out, &jobs[0].plan.facts())
        })
    })
}

/// What all runs have in common, and then what each entry has for itself.
fn shared_facts(jobs: &Jobs) -> Facts {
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
