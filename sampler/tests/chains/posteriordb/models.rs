//! Four models of posteriordb, read from a directory of JSON files.

use std::fmt;
use std::path::Path;

use serde_json::Value;
use sgtula_sampler::{Interval, Potential};

pub const FILES: [&str; 4] =
    ["arK-arK", "eight_schools-eight_schools_noncentered", "kidiq-kidscore_momiq", "sblrc-blr"];

/// The last coordinate is a positive scale.
#[derive(Clone)]
pub struct Posterior {
    likelihood: Likelihood,
    scale_prior: ScalePrior,
    names: Vec<String>,
}

#[derive(Clone)]
enum Likelihood {
    Regression { predictors: Vec<f64>, responses: Vec<f64>, prior_sd: f64 },
    Schools { effects: Vec<f64>, errors: Vec<f64> },
}

#[derive(Clone, Copy)]
enum ScalePrior {
    HalfCauchy(f64),
    HalfNormal(f64),
}

fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        number => vec![number.as_f64().expect("a number")],
    }
}

/// The posterior, and the reference mean and sd of each of its quantities.
pub fn load(directory: &Path, file: &str) -> (Posterior, Vec<[f64; 2]>) {
    let path = directory.join(file).with_extension("json");
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    let json: Value = serde_json::from_str(&text).expect("JSON");
    let data = |name: &str| numbers(&json["data"][name]);
    let names = |before: &[&str], vector: &str, len: usize, after: &[&str]| {
        let plain = |names: &[&str]| names.iter().map(ToString::to_string).collect();
        [plain(before), (1..=len).map(|index| format!("{vector}[{index}]")).collect(), plain(after)]
            .into_iter()
            .flat_map(|names: Vec<String>| names)
            .collect()
    };
    let regression = |predictors, responses, prior_sd| Likelihood::Regression {
        predictors,
        responses,
        prior_sd,
    };
    let (likelihood, scale_prior, names) = match FILES.iter().position(|&name| name == file) {
        Some(0) => {
            let (series, lags) = (data("y"), data("K")[0] as usize);
            let rows = series
                .windows(lags + 1)
                .flat_map(|window| [1.0].iter().chain(window.iter().rev().skip(1)));
            let likelihood = regression(rows.copied().collect(), series[lags..].to_vec(), 10.0);
            (likelihood, ScalePrior::HalfCauchy(2.5), names(&["alpha"], "beta", lags, &["sigma"]))
        }
        Some(1) => {
            let likelihood = Likelihood::Schools { effects: data("y"), errors: data("sigma") };
            (likelihood, ScalePrior::HalfCauchy(5.0), names(&[], "theta", 8, &["mu", "tau"]))
        }
        Some(2) => {
            let rows = data("mom_iq").into_iter().flat_map(|iq| [1.0, iq]).collect();
            let likelihood = regression(rows, data("kid_score"), f64::INFINITY);
            (likelihood, ScalePrior::HalfCauchy(2.5), names(&[], "beta", 2, &["sigma"]))
        }
        _ => (
            regression(data("X"), data("y"), 10.0),
            ScalePrior::HalfNormal(10.0),
            names(&[], "beta", 5, &["sigma"]),
        ),
    };
    let posterior = Posterior { likelihood, scale_prior, names };
    let moments =
        |name: &String| ["mean", "sd"].map(|moment| numbers(&json["reference"][name][moment])[0]);
    let reference = posterior.names.iter().map(moments).collect();
    (posterior, reference)
}

impl Potential for Posterior {
    type Error = !;

    fn dimension(&self) -> usize {
        self.names.len()
    }

    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, !> {
        let (&scale, rest) = position.split_last().expect("a scale");
        let (by_scale, by_rest) = gradient.split_last_mut().expect("a scale");
        let mut value;
        (value, *by_scale) = match self.scale_prior {
            ScalePrior::HalfCauchy(width) => {
                let spread = width * width + scale * scale;
                (spread.ln(), 2.0 * scale / spread)
            }
            ScalePrior::HalfNormal(sd) => (0.5 * (scale / sd).powi(2), scale / (sd * sd)),
        };
        match &self.likelihood {
            Likelihood::Regression { predictors, responses, prior_sd } => {
                by_rest.fill(0.0);
                let mut misfit = 0.0;
                for (row, response) in predictors.chunks_exact(rest.len()).zip(responses) {
                    let residual = row.iter().zip(rest).map(|(x, w)| x * w).sum::<f64>() - response;
                    by_rest.iter_mut().zip(row).for_each(|(h, x)| *h += residual * x);
                    misfit += residual * residual;
                }
                let (count, precision) = (responses.len() as f64, scale.powi(-2));
                for (h, w) in by_rest.iter_mut().zip(rest) {
                    *h = *h * precision + w / prior_sd.powi(2);
                    value += 0.5 * (w / prior_sd).powi(2);
                }
                value += count * scale.ln() + 0.5 * misfit * precision;
                *by_scale += (count - misfit * precision) / scale;
            }
            Likelihood::Schools { effects, errors } => {
                let (&mean, offsets) = rest.split_last().expect("a mean");
                let (by_mean, by_offsets) = by_rest.split_last_mut().expect("a mean");
                value += mean * mean / 50.0;
                *by_mean = mean / 25.0;
                for ((h, z), (effect, error)) in
                    by_offsets.iter_mut().zip(offsets).zip(effects.iter().zip(errors))
                {
                    let residual = mean + scale * z - effect;
                    let pull = residual / (error * error);
                    value += 0.5 * (z * z + residual * pull);
                    *h = z + pull * scale;
                    *by_mean += pull;
                    *by_scale += pull * z;
                }
            }
        }
        Ok(value)
    }

    fn support(&self, coordinate: usize) -> Interval {
        if coordinate + 1 == self.names.len() { Interval::POSITIVE } else { Interval::UNBOUNDED }
    }

    fn identify(&self, position: &[f64], quantities: &mut [f64]) {
        quantities.copy_from_slice(position);
        if let (Likelihood::Schools { .. }, [offsets @ .., mean, scale]) =
            (&self.likelihood, quantities)
        {
            offsets.iter_mut().for_each(|z| *z = *mean + *scale * *z);
        }
    }

    fn name(&self, quantity: usize, out: &mut dyn fmt::Write) -> fmt::Result {
        out.write_str(&self.names[quantity])
    }
}
