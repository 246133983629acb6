//! From flags and files to a potential.

mod image;
pub mod phase_retrieval;
mod regression;

use anyhow::{Result, ensure};
use sgtula_sampler::potentials::{DoubleWell, GinzburgLandau, L1, Penalised, Penalty, Scad};
use sgtula_sampler::{Potential, Settings};
use sgtula_wgpu::Target;

use super::arguments::{Data, Model, Run, Sparsity};
use super::view::View;
use super::{Outcome, Task};
use crate::table::{self, Table};

pub fn run(model: &Model, run: &Run) -> Result<Outcome> {
    let plain = |title| Task { title, settings: Settings::default(), view: View::Plain };
    match model {
        Model::PhaseRetrieval(arguments) => phase_retrieval::run(arguments, run),
        Model::Lasso(arguments) => regression::lasso(arguments, run),
        Model::Logistic(arguments) => regression::logistic(arguments, run),
        Model::Deblur(arguments) => image::run(arguments, run),
        Model::DoubleWell(well) => {
            let potential = well.sparsity.add_to(DoubleWell { dimension: well.dimension }, 0.0)?;
            let target =
                || Target::double_well(well.dimension, well.sparsity.penalty.unwrap_or(0.0));
            let task = plain(format!("The double well in dimension {}", well.dimension));
            task.run_anywhere(&potential, target, run)
        }
        Model::GinzburgLandau(field) => {
            let lattice = GinzburgLandau::new(
                [field.side.into(); 3],
                field.quadratic,
                field.quartic,
                field.coupling,
            )?;
            let potential = field.sparsity.add_to(lattice, 0.0)?;
            plain(format!("A Ginzburg-Landau field of side {}", field.side)).run(&potential, run)
        }
    }
}

impl Data {
    fn read(&self, threads: usize) -> Result<Option<Table>> {
        self.file.as_ref().map(|file| table::read(file, self.decimal, threads)).transpose()
    }

    fn read_real(&self, threads: usize) -> Result<Option<Table>> {
        let table = self.read(threads)?;
        let is_real =
            table.iter().flat_map(|table| &table.imaginary).flatten().all(|&part| part == 0.0);
        ensure!(is_real, "the file has complex numbers, which only phase retrieval takes");
        Ok(table)
    }
}

#[derive(Clone, Copy)]
enum AnyPenalty {
    L1(L1<f64>),
    Scad(Scad<f64>),
}

impl Penalty<f64> for AnyPenalty {
    #[inline(always)]
    fn value(&self, x: f64) -> f64 {
        match self {
            Self::L1(penalty) => penalty.value(x),
            Self::Scad(penalty) => penalty.value(x),
        }
    }

    #[inline(always)]
    fn slope(&self, x: f64) -> f64 {
        match self {
            Self::L1(penalty) => penalty.slope(x),
            Self::Scad(penalty) => penalty.slope(x),
        }
    }
}

impl Sparsity {
    fn add_to<P: Potential>(&self, potential: P, default: f64) -> Result<Penalised<P, AnyPenalty>> {
        let strength = self.penalty.unwrap_or(default);
        ensure!((0.0..=1e100).contains(&strength), "--penalty must be from 0 to 1e100");
        let penalty = match self.scad {
            Some(knee) => {
                ensure!(strength > 0.0, "--scad needs a --penalty above 0");
                AnyPenalty::Scad(Scad::new(strength, positive("--scad", knee)?, 3.7)?)
            }
            None => AnyPenalty::L1(L1::new(strength)?),
        };
        Ok(Penalised::new(potential, penalty))
    }
}

/// Within these bounds, its square and its inverse are finite too.
pub fn positive(flag: &str, value: f64) -> Result<f64> {
    ensure!((1e-100..=1e100).contains(&value), "{flag} must be from 1e-100 to 1e100");
    Ok(value)
}

/// One column of a table's values, and all the others.
fn split_column(values: &[f64], columns: usize, column: usize) -> [Vec<f64>; 2] {
    let rows = values.chunks_exact(columns);
    let mut others = Vec::with_capacity(values.len() - rows.len());
    others.extend(rows.clone().flat_map(|row| [&row[..column], &row[column + 1..]]).flatten());
    [rows.map(|row| row[column]).collect(), others]
}
