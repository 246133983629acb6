//! The Bayesian lasso and sparse logistic regression.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use sgtula_core::Moments;
use sgtula_sampler::potentials::{BayesianLasso, LogisticRegression, Observations};
use sgtula_sampler::synthetic::SparseRegression;
use sgtula_sampler::{Interval, Potential, Settings};

use super::{positive, split_column};
use crate::sample::arguments::{Lasso, Logistic, Regression, Run};
use crate::sample::view::View;
use crate::sample::{Outcome, Task};

/// Predictors with mean 0 and sd 1, so that one penalty suits them all.
struct Design {
    predictors: Vec<f64>,
    responses: Vec<f64>,
    response_name: String,
    names: Vec<String>,
    means: Vec<f64>,
    sds: Vec<f64>,
    truth: Option<Vec<f64>>,
}

impl Design {
    fn new(
        arguments: &Regression,
        run: &Run,
        example: impl FnOnce() -> SparseRegression,
    ) -> Result<Self> {
        let numbered =
            |count: usize| (1..=count).map(|number| format!("column {number}")).collect::<Vec<_>>();
        let Some(table) = arguments.data.read_real(run.file_threads())? else {
            let SparseRegression { predictors, responses, truth } = example();
            return Self::standardised(
                predictors,
                responses,
                "y".into(),
                numbered(truth.len()),
                Some(truth),
            );
        };
        ensure!(table.columns > 1, "the file has one column, and needs predictors and a response");
        ensure!(table.rows > 2, "the file needs at least three rows of data");
        let mut names = table.names.unwrap_or_else(|| numbered(table.columns));
        let column = match &arguments.response {
            Some(wanted) => find_column(&names, wanted)?,
            None => table.columns - 1,
        };
        let [responses, predictors] = split_column(&table.real, table.columns, column);
        let response_name = names.remove(column);
        Self::standardised(predictors, responses, response_name, names, None)
    }

    fn standardised(
        mut predictors: Vec<f64>,
        responses: Vec<f64>,
        response_name: String,
        names: Vec<String>,
        truth: Option<Vec<f64>>,
    ) -> Result<Self> {
        let mut moments = Moments::new(vec![0.0; names.len()], vec![0.0; names.len()])?;
        predictors.chunks_exact(names.len()).try_for_each(|row| moments.add(row))?;
        let sds: Vec<f64> = moments.variances().map(f64::sqrt).collect();
        for (name, sd) in names.iter().zip(&sds) {
            ensure!(
                *sd != 0.0,
                "{name:?} is the same in every row; delete it, since the model has its own intercept"
            );
            ensure!(
                sd.is_finite(),
                "the values of {name:?} are too large to square; change their units"
            );
        }
        ensure!(
            responses.iter().any(|&y| y != responses[0]),
            "the response {response_name:?} is the same in every row"
        );
        for row in predictors.chunks_exact_mut(names.len()) {
            row.iter_mut()
                .zip(moments.means.iter().zip(&sds))
                .for_each(|(x, (mean, sd))| *x = (*x - mean) / sd);
        }
        Ok(Self { predictors, responses, response_name, names, means: moments.means, sds, truth })
    }

    fn run(
        &self,
        model: &str,
        potential: impl sgtula_sampler::Sampleable,
        run: &Run,
    ) -> Result<Outcome> {
        let (rows, count) = (self.responses.len(), self.names.len());
        let task = Task {
            title: format!("{model} on {count} of the columns, in {rows} rows"),
            settings: Settings::default(),
            view: View::Coefficients { count, truth: self.truth.as_deref() },
        };
        task.run(&InDataUnits { potential, design: self }, run)
    }
}

fn find_column(names: &[String], wanted: &str) -> Result<usize> {
    let by_number =
        || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < names.len());
    names.iter().position(|name| name == wanted).or_else(by_number).with_context(|| {
        let shown = names.len().min(12);
        format!("no column is called {wanted:?}; the first {shown} are {:?}", &names[..shown])
    })
}

pub fn lasso(arguments: &Lasso, run: &Run) -> Result<Outcome> {
    let design =
        Design::new(&arguments.regression, run, || SparseRegression::new([200, 20], 4, 0.5, 1))?;
    let observations = Observations::new(&design.predictors, &design.responses)?;
    let potential = BayesianLasso::new(observations, positive("--penalty", arguments.penalty)?)?;
    design.run(&format!("The Bayesian lasso of {:?}", design.response_name), potential, run)
}

pub fn logistic(arguments: &Logistic, run: &Run) -> Result<Outcome> {
    let example = || SparseRegression::classes([500, 20], 4, 0.5, 1);
    let design = Design::new(&arguments.regression, run, example)?;
    let Design { responses, response_name, .. } = &design;
    let [low, high] =
        [f64::min, f64::max].map(|pick| responses.iter().copied().fold(responses[0], pick));
    if let Some(third) = responses.iter().find(|&&y| y != low && y != high) {
        bail!(
            "the response {response_name:?} must take two values, but has {low}, {third} and {high}; --response picks another column"
        );
    }
    let labels: Vec<f64> = responses.iter().map(|&y| f64::from(y == high)).collect();
    let likelihood = LogisticRegression::new(Observations::new(&design.predictors, &labels)?)?;
    let potential = arguments.sparsity.add_to(likelihood, 1.0)?.only(0..design.names.len())?;
    design.run(&format!("Sparse logistic regression of {response_name:?} = {high}"), potential, run)
}

/// Reports the coefficients and the intercept for the columns as the file has them.
#[derive(Clone)]
struct InDataUnits<'a, P> {
    potential: P,
    design: &'a Design,
}

impl<P: Potential> Potential for InDataUnits<'_, P> {
    type Error = P::Error;

    fn dimension(&self) -> usize {
        self.potential.dimension()
    }

    #[inline(always)]
    fn evaluate(&mut self, position: &[f64], subgradient: &mut [f64]) -> Result<f64, P::Error> {
        self.potential.evaluate(position, subgradient)
    }

    fn support(&self, coordinate: usize) -> Interval {
        self.potential.support(coordinate)
    }

    fn identify(&self, position: &[f64], quantities: &mut [f64]) {
        quantities.copy_from_slice(position);
        let (coefficients, rest) = quantities.split_at_mut(self.design.names.len());
        for (coefficient, (mean, sd)) in
            coefficients.iter_mut().zip(self.design.means.iter().zip(&self.design.sds))
        {
            *coefficient /= sd;
            rest[0] -= *coefficient * mean;
        }
    }

    /// The brackets keep a spreadsheet from taking a column's name for a formula.
    fn name(&self, quantity: usize, out: &mut dyn fmt::Write) -> fmt::Result {
        match self.design.names.get(quantity) {
            Some(name) => write!(out, "coefficient[{name}]"),
            None => self.potential.name(quantity, out),
        }
    }
}
