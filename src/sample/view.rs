//! How a model's estimate is shown, and compared with the truth if that is known.

use anyhow::Result;
use sgtula_core::linear::{dot, sum_of};
use sgtula_sampler::potentials::Measurements;

use crate::report::{Image, Signal};
use crate::terminal::Facts;

pub enum View<'a> {
    Plain,
    Signal {
        measurements: Measurements<'a, f64>,
        is_complex: bool,
        /// The misfit that the model expects.
        noise: f64,
        truth: Option<&'a [f64]>,
    },
    /// The first `count` quantities.
    Coefficients {
        count: usize,
        truth: Option<&'a [f64]>,
    },
    Image {
        width: usize,
        observed: &'a [f64],
        truth: Option<&'a [f64]>,
    },
}

impl View<'_> {
    /// The estimate's distance from the truth, as a share of the truth's norm.
    pub fn relative_error(&self, estimate: &[f64]) -> Result<Option<f64>> {
        Ok(match *self {
            Self::Signal { measurements, truth: Some(truth), .. } => {
                Some(measurements.relative_error(estimate, truth)?)
            }
            Self::Coefficients { truth: Some(truth), .. }
            | Self::Image { truth: Some(truth), .. } => Some(
                (sum_of([estimate, truth], |[x, y]| (x - y) * (x - y)) / dot(truth, truth)).sqrt(),
            ),
            _ => None,
        })
    }

    /// What can be said of the estimate, and a reason to distrust it if it fits the data badly.
    pub fn assess(&self, estimate: &[f64], facts: &mut Facts) -> Result<Option<String>> {
        let percent = |share: f64| format!("{:.2}%", 100.0 * share);
        if let Some(error) = self.relative_error(estimate)? {
            facts.push(("Error".into(), format!("{} of the truth's norm", percent(error))));
        }
        let Self::Signal { measurements, noise, .. } = *self else { return Ok(None) };
        let misfit = measurements.misfit(estimate, &mut estimate.to_vec())?;
        let (found, expected) = (percent(misfit), percent(noise));
        facts.push((
            "Misfit".into(),
            format!("{found} of the mean intensity, with noise of {expected} assumed"),
        ));
        Ok((misfit > 1.5 * noise).then(|| format!(
"The signal does not explain the data: its misfit is {found}, and the noise was taken to be \
                 {expected}. Check that the last column holds magnitudes and not their squares. Then \
                 raise --noise, or lower --penalty.")))
    }

    pub fn signals(&self, means: &[f64], sds: &[f64]) -> Result<Vec<Signal>> {
        let signal = |title: &str, range: std::ops::Range<usize>, truth: Option<&[f64]>| Signal {
            title: title.into(),
            mean: means[range.clone()].into(),
            sd: sds[range.clone()].into(),
            truth: truth.map(|truth| truth[range].into()),
        };
        let len = means.len();
        Ok(match *self {
            Self::Plain => vec![signal("Coordinates", 0..len, None)],
            Self::Coefficients { count, truth } => vec![signal("Coefficients", 0..count, truth)],
            Self::Signal { measurements, is_complex, truth, .. } => {
                let mut aligned = vec![0.0; len];
                truth.map(|truth| measurements.align(truth, means, &mut aligned)).transpose()?;
                let truth = truth.map(|_| &aligned[..]);
                if is_complex {
                    vec![
                        signal("The signal's real part, up to a global phase", 0..len / 2, truth),
                        signal("Its imaginary part", len / 2..len, truth),
                    ]
                } else {
                    vec![signal("The signal, up to its sign", 0..len, truth)]
                }
            }
            Self::Image { .. } => Vec::new(),
        })
    }

    pub fn images(&self, means: &[f64], sds: &[f64]) -> Vec<Image> {
        let Self::Image { width, observed, truth } = *self else { return Vec::new() };
        let range = [f64::min, f64::max].map(|pick| means.iter().copied().fold(means[0], pick));
        let image = |title: &str, values: &[f64], range| Image {
            title: title.into(),
            width,
            values: values.into(),
            range,
        };
        let mut images = Vec::from_iter(truth.map(|truth| image("Truth", truth, Some(range))));
        images.extend([
            image("Observed", observed, Some(range)),
            image("Mean", means, Some(range)),
            image("Standard deviation", sds, None),
        ]);
        images
    }
}
