//! Linear and logistic regression. Positions begin with the coefficients and the intercept, whose
//! prior is flat.

use core::fmt;

use super::{L1, Penalised, check_buffers, check_finite, check_positive, rows, sign};
use crate::linear::{add_scaled, dot, sum_of};
use crate::{Error, Interval, Potential, Real};

/// Rows of predictors, each with its response.
#[derive(Clone, Copy, Debug)]
pub struct Observations<'a, T> {
    predictors: &'a [T],
    responses: &'a [T],
    columns: usize,
}

impl<'a, T: Real> Observations<'a, T> {
    /// `predictors` has one row after another.
    pub fn new(predictors: &'a [T], responses: &'a [T]) -> Result<Self, Error> {
        let columns = predictors.len().checked_div(responses.len()).unwrap_or(0);
        Error::check_setting(columns > 0, "predictors", "at least one row and one column")?;
        Error::check_length("predictors", columns * responses.len(), predictors.len())?;
        check_finite("predictors", predictors)?;
        check_finite("responses", responses)?;
        Ok(Self { predictors, responses, columns })
    }

    /// Calls `loss_slope(prediction, response)` for each row, and writes the gradient of the summed
    /// loss by the coefficients and the intercept.
    #[inline(always)]
    fn backpropagate(
        &self,
        position: &[T],
        subgradient: &mut [T],
        mut loss_slope: impl FnMut(T, T) -> T,
    ) -> Option<()> {
        let (coefficients, &intercept) =
            (position.get(..self.columns)?, position.get(self.columns)?);
        let (by_intercept, by_coefficients) =
            subgradient.get_mut(..=self.columns)?.split_last_mut()?;
        by_coefficients.fill(T::ZERO);
        let (columns, mut total) = (self.columns, T::ZERO);
        // A few rows at a time, so that one row's products need not wait for another's loss.
        const ROWS: usize = 16;
        let blocks = rows(self.predictors, columns.saturating_mul(ROWS));
        for (block, responses) in blocks.zip(self.responses.chunks(ROWS)) {
            let mut slopes = [T::ZERO; ROWS];
            for (slope, row) in slopes.iter_mut().zip(rows(block, columns)) {
                *slope = intercept + dot(row, coefficients);
            }
            for (slope, &response) in slopes.iter_mut().zip(responses) {
                *slope = loss_slope(*slope, response);
            }
            for (&slope, row) in slopes.iter().zip(rows(block, columns)) {
                add_scaled(by_coefficients, slope, row);
                total = total + slope;
            }
        }
        *by_intercept = total;
        Some(())
    }

    fn name(&self, quantity: usize, out: &mut dyn fmt::Write) -> fmt::Result {
        match quantity.checked_sub(self.columns) {
            None => write!(out, "coefficient[{quantity}]"),
            Some(0) => out.write_str("intercept"),
            Some(_) => out.write_str("sigma"),
        }
    }
}

/// Park and Casella's Bayesian lasso. The noise has standard deviation σ, the last coordinate, with
/// prior 1/σ. Each coefficient has a Laplace prior of scale σ/τ.
#[derive(Clone, Copy, Debug)]
pub struct BayesianLasso<'a, T> {
    observations: Observations<'a, T>,
    strength: T,
}

impl<'a, T: Real> BayesianLasso<'a, T> {
    /// The posterior with τ = `strength`.
    pub fn new(observations: Observations<'a, T>, strength: T) -> Result<Self, Error> {
        check_positive("strength", strength)?;
        let varied = observations.responses.array_windows().any(|[one, next]| one != next);
        Error::check_setting(varied, "responses", "of at least two different values")?;
        Ok(Self { observations, strength })
    }
}

impl<T: Real> Potential<T> for BayesianLasso<'_, T> {
    type Error = Error;

    fn dimension(&self) -> usize {
        self.observations.columns + 2
    }

    #[inline(always)]
    fn evaluate(&mut self, position: &[T], subgradient: &mut [T]) -> Result<T, Error> {
        check_buffers(self.dimension(), position, subgradient)?;
        let Observations { responses, columns, .. } = self.observations;
        let sigma = position.last().copied().unwrap_or_default();
        if sigma <= T::ZERO {
            return Ok(T::INFINITY);
        }
        let (per_sigma, mut misfit) = (T::ONE / sigma, T::ZERO);
        self.observations.backpropagate(position, subgradient, |prediction, response| {
            let residual = (prediction - response) * per_sigma;
            misfit = misfit + residual * residual;
            residual * per_sigma
        });
        let (coefficients, rate) =
            (position.get(..columns).unwrap_or_default(), self.strength * per_sigma);
        subgradient.iter_mut().zip(coefficients).for_each(|(h, &w)| *h = *h + rate * sign(w));
        let penalty = rate * sum_of([coefficients], |[w]| w.abs());
        let powers = T::from_count((responses.len() + columns + 1) as u64);
        if let Some(by_sigma) = subgradient.last_mut() {
            *by_sigma = (powers - misfit - penalty) * per_sigma;
        }
        Ok(powers * sigma.ln() + T::from_f32(0.5) * misfit + penalty)
    }

    fn support(&self, coordinate: usize) -> Interval<T> {
        if coordinate > self.observations.columns {
            Interval::POSITIVE
        } else {
            Interval::UNBOUNDED
        }
    }

    fn name(&self, quantity: usize, out: &mut dyn fmt::Write) -> fmt::Result {
        self.observations.name(quantity, out)
    }
}

/// The negative log-likelihood of responses of 0 and 1.
#[derive(Clone, Copy, Debug)]
pub struct LogisticRegression<'a, T>(Observations<'a, T>);

impl<'a, T: Real> LogisticRegression<'a, T> {
    /// The likelihood alone.
    pub fn new(observations: Observations<'a, T>) -> Result<Self, Error> {
        let count = |label| observations.responses.iter().filter(|&&y| y == label).count();
        let (zeros, ones) = (count(T::ZERO), count(T::ONE));
        let valid = zeros > 0 && ones > 0 && zeros + ones == observations.responses.len();
        Error::check_setting(valid, "responses", "0 or 1, with some of each")?;
        Ok(Self(observations))
    }

    /// Sparse logistic regression: each coefficient has a Laplace prior of scale 1/`strength`.
    pub fn sparse(self, strength: T) -> Result<Penalised<Self, L1<T>>, Error> {
        Penalised::new(self, L1::new(strength)?).only(0..self.0.columns)
    }
}

impl<T: Real> Potential<T> for LogisticRegression<'_, T> {
    type Error = Error;

    fn dimension(&self) -> usize {
        self.0.columns + 1
    }

    #[inline(always)]
    fn evaluate(&mut self, position: &[T], subgradient: &mut [T]) -> Result<T, Error> {
        check_buffers(self.dimension(), position, subgradient)?;
        // The loss is max(t, 0) − yt + ln(1 + exp(−|t|)). One logarithm serves many rows.
        let (mut loss, mut product) = (T::ZERO, T::ONE);
        self.0.backpropagate(position, subgradient, |logit, response| {
            let odds = (-logit.abs()).exp();
            loss = loss + (logit.at_least(T::ZERO) - response * logit);
            product = product * (T::ONE + odds);
            if product > T::from_f32(1e30) {
                (loss, product) = (loss + product.ln(), T::ONE);
            }
            T::select(logit < T::ZERO, odds, T::ONE) / (T::ONE + odds) - response
        });
        Ok(loss + product.ln())
    }

    fn name(&self, quantity: usize, out: &mut dyn fmt::Write) -> fmt::Result {
        self.0.name(quantity, out)
    }
}
