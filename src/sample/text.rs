//! A run's results in words and tables, for the terminal and the report alike.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Write};

use sgtula_sampler::diagnostics::Statistics;
use sgtula_sampler::{Method, Settings, Summary};

use super::files::{COLUMNS, figures};
use crate::terminal::{Facts, print_facts, print_table};

/// Up to `most` quantities, in order: the two that mixed worst, and those most clearly not zero.
pub fn notable(statistics: &[Statistics], most: usize) -> Vec<usize> {
    let ranked = |interest: fn(&Statistics) -> f64| {
        let mut indices: Vec<usize> = (0..statistics.len()).collect();
        indices.sort_by(|&a, &b| interest(&statistics[b]).total_cmp(&interest(&statistics[a])));
        indices
    };
    let worst = [ranked(|quantity| quantity.r_hat)[0], ranked(|quantity| -quantity.ess_bulk)[0]];
    let mut chosen = BTreeSet::from(worst);
    for index in ranked(|quantity| (quantity.mean / quantity.sd).abs()) {
        if chosen.len() >= most {
            break;
        }
        chosen.insert(index);
    }
    chosen.into_iter().collect()
}

/// A header and a row for each of `shown`, without the columns that are not known. The sd's MCSE
/// is left to the files, so that a row fits a terminal.
pub fn table(statistics: &[Statistics], names: &[String], shown: &[usize]) -> Vec<Vec<String>> {
    let is_known =
        |column: usize| shown.iter().any(|&index| !figures(&statistics[index])[column].is_nan());
    let columns: Vec<usize> = (0..COLUMNS.len())
        .filter(|&column| is_known(column) && COLUMNS[column] != "mcse_sd")
        .collect();
    let header =
        ["name"].into_iter().chain(columns.iter().map(|&column| COLUMNS[column])).map(String::from);
    let row = |&index: &usize| {
        let quantity = &statistics[index];
        let cell = |&column: &usize| match (COLUMNS[column], figures(quantity)[column]) {
            ("r_hat", r_hat) if r_hat < 1e4 => format!("{r_hat:.3}"),
            ("ess_bulk" | "ess_tail", ess) => format!("{ess:.0}"),
            ("r_hat", r_hat) => number(r_hat, r_hat),
            (_, figure) => number(figure, quantity.sd),
        };
        [names[index].clone()].into_iter().chain(columns.iter().map(cell)).collect()
    };
    [header.collect()].into_iter().chain(shown.iter().map(row)).collect()
}

/// `value`, down to the third significant digit of `scale`.
pub fn number(value: f64, scale: f64) -> String {
    let exponent =
        |number: f64| if number.is_normal() { number.abs().log10().floor() as i32 } else { 0 };
    let last_digit = exponent(scale) - 2;
    if (-9..=6).contains(&last_digit) {
        format!("{value:.*}", (-last_digit).max(0) as usize)
    } else {
        format!("{value:.*e}", (exponent(value) - last_digit).clamp(0, 16) as usize)
    }
}

pub fn facts(summary: &Summary, settings: &Settings, seconds: f64) -> Facts {
    let Summary { draws, thin, warmup, attempts, evaluations, statistics, .. } = summary;
    let method = match settings.method {
        Method::Metropolis => {
            format!("SG-TULAc with Metropolis, accepting {:.0}%", 100.0 * summary.acceptance)
        }
        Method::Coordinatewise => "SG-TULAc".into(),
        Method::Uniform => "SG-TULAu".into(),
        Method::Untamed => "ULA".into(),
    };
    let r_hat = statistics.iter().map(|quantity| quantity.r_hat).fold(f64::NAN, f64::max);
    let ess = statistics.iter().map(|quantity| quantity.ess_bulk).fold(f64::NAN, f64::min);
    let retried = if *attempts > 1 { format!(", at attempt {attempts}") } else { String::new() };
    let mut facts = vec![
        (
            "Method",
            format!("{method}, at step size {}", number(summary.step_size, summary.step_size)),
        ),
        (
            "Draws",
            format!(
                "{} x {draws}, thinned by {thin}, after {warmup} steps of warm-up{retried}",
                settings.chains
            ),
        ),
        ("Worst", format!("R-hat {}, bulk ESS {ess:.0}", number(r_hat, r_hat / 10.0))),
        ("Bias measure", format!("{:.1}%", 100.0 * summary.bias)),
        ("Cost", format!("{evaluations} evaluations, {seconds:.2} s")),
    ];
    if settings.chains == 1 {
        facts.push(("Caution", "one chain cannot show that it has missed a mode".into()));
    }
    if summary.undefined > 0 {
        facts.push(("Undefined", format!("{} moves were rejected for a NaN", summary.undefined)));
    }
    facts.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// Reasons to distrust a run come before everything else.
pub fn print_heading(
    out: &mut impl Write,
    problems: &[impl Display],
    title: &str,
) -> io::Result<()> {
    if !problems.is_empty() {
        writeln!(out, "NOT CONVERGED. Do not rely on these results.")?;
        problems.iter().try_for_each(|problem| writeln!(out, "- {problem}"))?;
        writeln!(out)?;
    }
    writeln!(out, "{title}\n")
}

pub fn print(
    out: &mut impl Write,
    table: &[Vec<String>],
    hidden: usize,
    facts: &Facts,
) -> io::Result<()> {
    print_table(out, table)?;
    if hidden > 0 {
        writeln!(out, "and {hidden} more")?;
    }
    writeln!(out)?;
    print_facts(out, facts)
}
