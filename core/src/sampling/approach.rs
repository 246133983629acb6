//! The way in from a start that may be any distance off, in any units.
//!
//! Far out, SG-TULAc moves each coordinate a fixed distance against the sign of its subgradient.
//! Here each distance grows while that sign holds, and shrinks when it turns, as in Rprop. That
//! covers a factor of 1e40 in a few hundred steps, and needs no differences of a huge potential,
//! which rounding would swamp.
//!
//! The distances are the scales of a diagonal whitening, which stays centred on the position. A
//! step is [`propose`], an evaluation of the trial, and [`settle`].

use crate::potentials::sign;
use crate::{Point, Real};

/// The factor on a distance while its sign holds.
pub const GROWTH: f32 = 1.5;
/// The factor on it when its sign turns.
pub const SHRINKAGE: f32 = 0.5;
/// A move that changes the whitened subgradient by less is within a standard deviation or so.
/// Going finer would head for the mode, which may be far from where the mass is.
pub const THERMAL_CHANGE: f32 = 2.0;
/// A step is quiet if no coordinate's move changes the potential by more than this.
pub const QUIET: f32 = 16.0;

/// The approach ends after so many quiet steps in a row.
pub const QUIET_STEPS: u32 = 12;

/// Turns an identity whitening into a first one about `point`, with distances that are cautious,
/// but not lost in the position's rounding. `axes` has each coordinate's centre and scale.
pub fn begin<'a, T: Real, B: AsMut<[T]>>(
    point: &mut Point<T, B>,
    axes: impl Iterator<Item = (&'a mut T, &'a mut T)>,
) {
    let least = T::from_f64(1e-10);
    let resolution = least.at_least(T::from_f32(16.0) * T::EPSILON);
    let coordinates = point.position.as_mut().iter_mut().zip(point.subgradient.as_mut());
    for ((centre, scale), (x, h)) in axes.zip(coordinates) {
        let cautious = (T::ONE / h.abs()).at_least(least).at_most(T::ONE);
        (*centre, *scale) = (*x, cautious.at_least(resolution * x.abs()));
        (*x, *h) = (T::ZERO, *h * *scale);
    }
}

/// Sets the trial's position.
pub fn propose<T: Real, B: AsRef<[T]> + AsMut<[T]>>(
    current: &Point<T, B>,
    trial: &mut Point<T, B>,
) {
    for (y, &h) in trial.position.as_mut().iter_mut().zip(current.subgradient.as_ref()) {
        *y = sign(-h);
    }
}

/// Moves the centres to the evaluated trial if it is usable, and adjusts the scales. Returns whether
/// the step was quiet.
pub fn settle<'a, T: Real, B: AsRef<[T]> + AsMut<[T]>>(
    current: &mut Point<T, B>,
    trial: &Point<T, B>,
    axes: impl Iterator<Item = (&'a mut T, &'a mut T)>,
) -> bool {
    let least = T::from_f64(1e-150).at_least(T::ROOT_MIN_POSITIVE);
    let most = T::from_f64(1e150).at_most(T::ONE / T::ROOT_MIN_POSITIVE);
    let (moved, mut is_quiet) = (trial.is_usable(), true);
    let subgradients = current.subgradient.as_mut().iter_mut().zip(trial.subgradient.as_ref());
    for ((centre, scale), ((h, &next), &y)) in axes.zip(subgradients.zip(trial.position.as_ref())) {
        let mut factor = SHRINKAGE;
        if moved {
            *centre = *centre + *scale * y;
            factor = match (next * y < T::ZERO, (next - *h).abs() <= T::from_f32(THERMAL_CHANGE)) {
                (true, _) => GROWTH,
                (false, true) => 1.0,
                (false, false) => SHRINKAGE,
            };
            *h = next;
        }
        is_quiet &= h.abs() < T::from_f32(QUIET);
        let factor = T::from_f32(factor);
        if (least..most).contains(&(*scale * factor)) {
            (*scale, *h) = (*scale * factor, *h * factor);
        }
    }
    if moved {
        current.value = trial.value;
    }
    is_quiet
}
