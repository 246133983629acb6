//! What a run writes to `--out`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use npyz::WriterBuilder;
use sgtula_sampler::Draws;
use sgtula_sampler::diagnostics::Statistics;
use sgtula_store::Replacement;

use super::arguments::Run;
use super::draws_csv;

const CHAINS: &str = "chains";
const RESULTS: [&str; 8] = [
    "draws.csv",
    "draws.npy",
    "summary.csv",
    "report.html",
    "mean.npy",
    "sd.npy",
    "minimum.csv",
    "minimum.npy",
];

pub const COLUMNS: [&str; 10] =
    ["mean", "sd", "5%", "50%", "95%", "mcse_mean", "mcse_sd", "ess_bulk", "ess_tail", "r_hat"];

pub fn figures(statistics: &Statistics) -> [f64; COLUMNS.len()] {
    let Statistics {
        mean,
        sd,
        quantiles: [low, median, high],
        mcse_mean,
        mcse_sd,
        ess_bulk,
        ess_tail,
        r_hat,
    } = *statistics;
    [mean, sd, low, median, high, mcse_mean, mcse_sd, ess_bulk, ess_tail, r_hat]
}

pub struct Files<'a> {
    directory: &'a Path,
    threads: usize,
}

impl<'a> Files<'a> {
    /// Only a resumed run may replace results.
    pub fn new(directory: &'a Path, run: &Run) -> Result<Self> {
        if !run.resume {
            if let Some(name) =
                RESULTS.iter().find(|name| directory.join(name).symlink_metadata().is_ok())
            {
                let or_resume =
                    if directory.join(CHAINS).exists() { ", or add --resume" } else { "" };
                bail!("{:?} already exists; choose another --out{or_resume}", directory.join(name));
            }
            fs::create_dir_all(directory).with_context(|| format!("cannot write {directory:?}"))?;
        }
        Ok(Self { directory, threads: run.file_threads() })
    }

    /// The sampler's own directory.
    pub fn chains(&self) -> PathBuf {
        self.directory.join(CHAINS)
    }

    /// Writes a file whole or not at all.
    pub fn write(&self, name: &str, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        debug_assert!(RESULTS.contains(&name), "{name} could replace a user's file");
        let path = self.directory.join(name);
        let write = || -> Result<_> {
            let mut file = Replacement::begin(&path)?;
            fill(&mut file)?;
            Ok(file.commit()?)
        };
        write().with_context(|| format!("cannot write {path:?}"))
    }

    pub fn draws(&self, draws: &Draws, names: &[String]) -> Result<()> {
        let shape @ [_, _, quantities] = draws.shape();
        self.write("draws.npy", |file| {
            let mut array = begin_array(file, &shape)?;
            draws.for_each(0..quantities, |_, draw| {
                anyhow::Ok(array.extend(draw.iter().copied())?)
            })?;
            Ok(array.finish()?)
        })?;
        self.write("draws.csv", |file| {
            let mut table = csv::Writer::from_writer(&mut *file);
            table.serialize((
                "chain",
                "draw",
                Vec::from_iter(names.iter().map(|name| inert(name))),
            ))?;
            table.into_inner().map_err(|error| error.into_error())?;
            draws_csv::write_rows(file, draws, self.threads)
        })
    }

    /// One row for each name. A figure that is not known is left empty.
    pub fn table<const N: usize>(
        &self,
        name: &str,
        columns: [&str; N],
        names: &[String],
        rows: impl Iterator<Item = [f64; N]>,
    ) -> Result<()> {
        self.write(name, |file| {
            let mut table = csv::Writer::from_writer(file);
            table.serialize(("name", &columns[..]))?;
            for (name, row) in names.iter().zip(rows) {
                table.serialize((
                    inert(name),
                    &row.map(|figure| (!figure.is_nan()).then_some(figure))[..],
                ))?;
            }
            Ok(table.flush()?)
        })
    }

    pub fn array(&self, name: &str, shape: &[usize], values: &[f64]) -> Result<()> {
        self.write(name, |file| {
            let mut array = begin_array(file, shape)?;
            array.extend(values.iter().copied())?;
            Ok(array.finish()?)
        })
    }
}

/// No name starts as a formula does. But many locales' spreadsheets cut a line at semicolons,
/// whatever is quoted, so what follows one must not either.
fn inert(name: &str) -> String {
    let cells = name.split(';').map(|cell| {
        let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@', '"']);
        format!("{}{cell}", if is_formula { "'" } else { "" })
    });
    cells.collect::<Vec<_>>().join(";")
}

fn begin_array<W: Write>(file: W, shape: &[usize]) -> Result<npyz::NpyWriter<f64, W>> {
    let shape: Vec<u64> = shape.iter().map(|&len| len as u64).collect();
    Ok(npyz::WriteOptions::new().default_dtype().shape(&shape).writer(file).begin_nd()?)
}
