//! Finding a point from which a chain can move.

use sgtula_core::noise::CounterKey;
use sgtula_core::{Oracle, Point, StepKey, approach};

use super::target::Target;
use super::{Stream, stream_key};
use crate::whitening::Whitening;
use crate::{Error, Preconditioner, Settings};

/// Every third try halves the spread, and the last has none.
const TRIES: i32 = 60;

/// Evaluates the start of chain `index`, and gives `target` a first whitening about it.
pub(super) fn find(
    target: &mut Target,
    settings: &Settings,
    index: usize,
) -> Result<Point<f64, Vec<f64>>, Error> {
    let middle = middle(target, settings)?;
    let dimension = middle.len();
    let mut point =
        Point { position: vec![0.0; dimension], subgradient: vec![0.0; dimension], value: 0.0 };
    target.whitening = Whitening::diagonal(vec![0.0; dimension], vec![1.0; dimension]);
    for attempt in 0..=TRIES {
        // Opposite pairs put chains on both sides of a barrier that is near the middle.
        let side = if index.is_multiple_of(2) { 1.0 } else { -1.0 };
        let spread =
            if attempt < TRIES { settings.start.spread * 0.5_f64.powi(attempt / 3) } else { 0.0 };
        // Moves of one sign get inside walls that the middle lies on.
        let shape =
            |uniform: f64| [side * uniform, uniform.abs(), -uniform.abs()][attempt as usize % 3];
        let key = CounterKey::new(StepKey {
            step: attempt as u64,
            ..stream_key(settings, index / 2, Stream::Start)
        });
        for (block, (x, middle)) in (0..).zip(point.position.iter_mut().zip(&middle)) {
            let uniform = f64::from(key.words(block, 0_u32)[0].cast_signed()) / 2_f64.powi(31);
            *x = middle + spread * shape(uniform);
        }
        target.poison_gradient();
        point.evaluate(target)?;
        if point.is_usable() {
            check_repeatable(target, &point)?;
            if settings.preconditioner != Preconditioner::None {
                approach::begin(&mut point, target.whitening.axes_mut());
            }
            return Ok(point);
        }
    }
    Err(Error::NoStart)
}

fn middle(target: &Target, settings: &Settings) -> Result<Vec<f64>, Error> {
    let model = &target.model;
    let Some(given) = &settings.start.around else { return Ok(vec![0.0; model.dimension]) };
    sgtula_core::Error::check_length("start", model.dimension, given.len())?;
    let mut free = given.clone();
    model
        .bounded
        .iter()
        .for_each(|&(coordinate, support)| free[coordinate] = support.free(given[coordinate]));
    match free.iter().position(|x| !x.is_finite()) {
        Some(coordinate) => {
            Err(Error::StartOutsideSupport { coordinate, value: given[coordinate] })
        }
        None => Ok(free),
    }
}

/// A noisy value in the acceptance test would bias the draws with no sign of it.
fn check_repeatable(target: &mut Target, point: &Point<f64, Vec<f64>>) -> Result<(), Error> {
    if target.model.oracle == Oracle::Exact && !gives_again(target, point)? {
        return Err(Error::NotRepeatable);
    }
    Ok(())
}

/// Whether the potential has `point`'s value and subgradient there, up to the order of its sums,
/// even if those are in single precision.
pub(super) fn gives_again(
    target: &mut Target,
    point: &Point<f64, Vec<f64>>,
) -> Result<bool, Error> {
    let mut again = point.clone();
    again.evaluate(target)?;
    let size = point.subgradient.iter().fold(1.0, |size: f64, h| size.max(h.abs()));
    let near = |a: f64, b: f64, size: f64| a == b || (a - b).abs() <= 1e-5 * size;
    let mut pairs = point.subgradient.iter().zip(&again.subgradient);
    Ok(near(point.value, again.value, point.value.abs().max(1.0))
        && pairs.all(|(&a, &b)| near(a, b, 10.0 * size)))
}
