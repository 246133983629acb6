//! Effective draws per second of the default sampler and of nuts-rs, on one thread each.

mod cases;
mod nuts;
#[path = "../../../sampler/tests/chains/posteriordb/models.rs"]
mod posteriordb;

use std::error::Error;
use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use nuts_rs::{DiagNutsSettings, LowRankNutsSettings};
use sgtula_sampler::diagnostics::Statistics;
use sgtula_sampler::{Sampleable, Sampler, Settings};

#[derive(Parser)]
struct Arguments {
    /// The directory of the four posteriordb files. Without it, they are left out.
    #[arg(long)]
    posteriordb: Option<PathBuf>,
    /// Run the cases on which no default was tuned.
    #[arg(long)]
    held_out: bool,
    /// Only cases whose name contains this.
    #[arg(long, default_value = "")]
    only: String,
    /// Each figure is the geometric mean over this many seeds.
    #[arg(long, default_value_t = 5)]
    seeds: u64,
    /// Above this dimension, nuts-rs's low-rank adaptation is left out and shown as NaN. It takes
    /// minutes there.
    #[arg(long, default_value_t = 128)]
    low_rank_up_to: usize,
}

/// The worst quantity's figures, and what they cost.
#[derive(Clone, Copy)]
struct Run {
    bulk: f64,
    tail: f64,
    r_hat: f64,
    seconds: f64,
    evaluations: f64,
}

impl Run {
    fn new(statistics: &[Statistics], seconds: f64, evaluations: u64) -> Self {
        let least = |figure: fn(&Statistics) -> f64| {
            statistics.iter().map(figure).fold(f64::INFINITY, f64::min)
        };
        Self {
            bulk: least(|quantity| quantity.ess_bulk),
            tail: least(|quantity| quantity.ess_tail),
            r_hat: -least(|quantity| -quantity.r_hat),
            seconds,
            evaluations: evaluations as f64,
        }
    }
}

fn geometric_mean<T>(items: &[T], figure: impl Fn(&T) -> f64) -> f64 {
    (items.iter().map(|item| figure(item).ln()).sum::<f64>() / items.len() as f64).exp()
}

struct Race {
    arguments: Arguments,
    /// For each case, our speed over the peer's: bulk, bulk with our diagnostics' time, and tail.
    ratios: Vec<[f64; 3]>,
}

impl Race {
    fn run(
        &mut self,
        name: &str,
        potential: &impl Sampleable,
        settings: Settings,
    ) -> Result<(), Box<dyn Error>> {
        if !name.contains(&self.arguments.only) {
            return Ok(());
        }
        let (mut ours, mut diagnosed, mut diagonal, mut low_rank) =
            (vec![], vec![], vec![], vec![]);
        for seed in 0..self.arguments.seeds {
            let settings = Settings { seed, threads: Some(1), ..settings.clone() };
            let began = Instant::now();
            let summary = Sampler::new(potential, settings.clone())?.run()?;
            let time = began.elapsed();
            for (runs, time) in
                [(&mut ours, time - summary.diagnostics_time), (&mut diagnosed, time)]
            {
                runs.push(Run::new(&summary.statistics, time.as_secs_f64(), summary.evaluations));
            }
            diagonal.push(nuts::run(potential, &settings, DiagNutsSettings::default()));
            if potential.dimension() <= self.arguments.low_rank_up_to {
                low_rank.push(nuts::run(potential, &settings, LowRankNutsSettings::default()));
            }
        }
        let bulk = |runs: &[Run]| geometric_mean(runs, |run| run.bulk / run.seconds);
        let tail = |runs: &[Run]| geometric_mean(runs, |run| run.tail / run.seconds);
        let per_evaluation =
            |runs: &[Run]| geometric_mean(runs, |run| 1e3 * run.bulk / run.evaluations);
        let r_hat = |runs: &[Run]| runs.iter().map(|run| run.r_hat).fold(0.0, f64::max);
        let peer = if bulk(&low_rank) > bulk(&diagonal) { &low_rank } else { &diagonal };
        let ratios = [
            bulk(&ours) / bulk(peer),
            bulk(&diagnosed) / bulk(peer),
            tail(&ours) / tail(&diagonal).max(tail(&low_rank)),
        ];
        println!(
            "| {name} | {:.0} | {:.0} | {:.0} | {:.2} | {:.2} | {:.2} | {:.1}, {:.1} | {:.3}, {:.3} |",
            bulk(&ours),
            bulk(&diagonal),
            bulk(&low_rank),
            ratios[0],
            ratios[1],
            ratios[2],
            per_evaluation(&ours),
            per_evaluation(peer),
            r_hat(&ours),
            r_hat(peer),
        );
        self.ratios.push(ratios);
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut race = Race { arguments: Arguments::parse(), ratios: Vec::new() };
    println!(
        "| Target | sgtula | nuts-rs diagonal | nuts-rs low-rank | Ratio | With diagnostics | Tail | \
         ESS per 1000 gradients | Worst R-hat |\n{}|",
        "|---".repeat(9)
    );
    if let Some(directory) = race.arguments.posteriordb.clone() {
        for file in posteriordb::FILES {
            let name = file.split('-').next().unwrap_or(file);
            race.run(name, &posteriordb::load(&directory, file).0, Settings::default())?;
        }
    }
    if race.arguments.held_out { cases::held_out(&mut race) } else { cases::tuned_on(&mut race) }?;
    let [bulk, diagnosed, tail] =
        [0, 1, 2].map(|column| geometric_mean(&race.ratios, |ratios| ratios[column]));
    println!("| Geometric mean | | | | {bulk:.2} | {diagnosed:.2} | {tail:.2} | | |");
    Ok(())
}
