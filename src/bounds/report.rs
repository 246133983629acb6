//! The bounds as a table, and as JSON.

use std::io::{self, Write};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use sgtula_sampler::bounds::{Assumptions, Bounds, Caveat, Row, Tower};

use super::arguments::Shared;

const SCOPE: &str = "No theorem covers Algorithm 1's momentum, minibatches, zero noise or a \
                     changing step size.";

type Section = (&'static str, Vec<Row>);

/// Evaluates the bounds and prints them. Only a transformer has rows of `curvature`.
pub fn report(
    title: &str,
    curvature: Vec<Row>,
    assumptions: &Assumptions,
    shared: &Shared,
) -> Result<()> {
    let run = shared.run(assumptions.growth_order)?;
    let bounds = Bounds::new(assumptions, &run)?;
    let sections = [
        ("Curvature", curvature),
        ("Assumptions", assumptions.rows()),
        ("Chain", run.rows(assumptions.mu)),
        ("Constants", bounds.constants.rows()),
        ("Results", bounds.rows()),
    ];
    print(title, &sections, &bounds.caveats, shared.json).context("cannot write the result")
}

fn print(title: &str, sections: &[Section], caveats: &[Caveat], json: bool) -> io::Result<()> {
    let rows = || sections.iter().flat_map(|(_, rows)| rows);
    let text = |row: &Row| row.value.map_or("n/a".into(), |value| value.to_string());
    let width = rows().map(|row| text(row).len()).max().unwrap_or(0);

    let mut stdout = io::stdout().lock();
    writeln!(stdout, "{title}")?;
    for (heading, rows) in sections.iter().filter(|(_, rows)| !rows.is_empty()) {
        writeln!(stdout, "\n{heading}")?;
        for row in rows {
            writeln!(stdout, "  {:14}{:width$}  {}", row.symbol, text(row), row.meaning)?;
        }
    }
    writeln!(stdout)?;
    for caveat in caveats {
        writeln!(stdout, "{caveat}")?;
    }
    writeln!(stdout, "{SCOPE}")?;
    if !json {
        return Ok(());
    }
    let by_symbol = |convert: fn(Tower) -> Value| -> Map<_, _> {
        rows().map(|row| (row.symbol.into(), row.value.map(convert).into())).collect()
    };
    let object = json!({
        "vacuous": caveats.contains(&Caveat::Vacuous),
        "caveats": caveats,
        "ln": by_symbol(|value| value.ln().to_string().into()),
        "values": by_symbol(|value| number(value).into()),
    });
    writeln!(stdout, "{object}")
}

/// None beyond the range of `f64`.
fn number(value: Tower) -> Option<f64> {
    // The digits beyond these are the logarithm's rounding error, and would turn 10 into 10.0…02.
    let rounded: f64 = format!("{:.12e}", value.to_f64()).parse().ok()?;
    (rounded.is_normal() || value == 0.0.into()).then_some(rounded)
}
