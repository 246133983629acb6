//! What the checks of cuDNN against the plain paths share.

use half::bf16;
use sgtula_core::{CounterNoise, Noise, StepKey};

use super::buffers::read;
use crate::{Error, Slice, Stream};

/// The largest relative error between the paths. Rounding to bfloat16 leaves a fraction of it.
const TOLERANCE: f64 = 0.015;

/// Why cuDNN is not used.
pub struct Unfit(pub String);

impl From<Error> for Unfit {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}

/// The last of `parts` equal parts.
pub fn last_part(whole: Slice, parts: usize) -> Slice {
    let len = whole.len() / parts;
    whole.part(whole.len() - len, len).expect("a part of the whole")
}

pub fn fill_with_noise(stream: &Stream, slices: &[Slice]) -> Result<(), Error> {
    let mut noise = CounterNoise::new(StepKey::default());
    slices.iter().try_for_each(|&slice| {
        stream.write(
            slice,
            &(0..slice.len()).map(|_| bf16::from_f32(noise.normal())).collect::<Vec<_>>(),
        )
    })
}

/// Runs both paths, which each fill `results`.
pub fn compare(
    stream: &Stream,
    results: &[(&str, Slice)],
    mut run: impl FnMut(Path) -> Result<(), Error>,
) -> Result<(), Unfit> {
    let mut values_by = |path| {
        results.iter().try_for_each(|&(_, result)| stream.clear(result))?;
        run(path)?;
        results
            .iter()
            .map(|&(_, result)| read(stream, result, result.len()))
            .collect::<Result<Vec<_>, _>>()
    };
    let (found, expected) = (values_by(Path::Fused)?, values_by(Path::Plain)?);
    for ((name, _), (found, expected)) in results.iter().zip(found.iter().zip(&expected)) {
        let error = relative_error(found, expected);
        if error.is_nan() || error > TOLERANCE {
            return Err(Unfit(format!(
                "cuDNN's {name} is {:.1}% off the plain path's",
                100.0 * error
            )));
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Path {
    Fused,
    Plain,
}

fn relative_error(found: &[bf16], expected: &[bf16]) -> f64 {
    let (mut errors, mut squares) = (0.0, 0.0);
    for (found, expected) in found.iter().zip(expected) {
        errors += f64::from(found.to_f32() - expected.to_f32()).powi(2);
        squares += f64::from(expected.to_f32()).powi(2);
    }
    (errors / squares).sqrt()
}
