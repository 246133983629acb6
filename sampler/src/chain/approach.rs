//! The way in from a start that may be any distance off, in any units.
//!
//! Far out, SG-TULAc moves each coordinate a fixed distance against the sign of its subgradient.
//! Here each distance grows while that sign holds, and shrinks when it turns, as in Rprop. That
//! covers a factor of 1e40 in a few hundred steps, and needs no differences of a huge potential,
//! which rounding would swamp. The distances are the scales of a diagonal whitening.

use super::mover::Mover;
use crate::Error;

const GROWTH: f64 = 1.5;
const SHRINKAGE: f64 = 0.5;
/// A move that changes the whitened subgradient by less is within a standard deviation or so.
/// Going finer would head for the mode, which may be far from where the mass is.
const THERMAL_CHANGE: f64 = 2.0;
/// A step is quiet if no coordinate's move changes the potential by more than this.
const QUIET: f64 = 16.0;

/// The first distance for a coordinate: cautious, but not lost in its rounding.
pub(super) fn first_scale(position: f64, subgradient: f64) -> f64 {
    subgradient.abs().recip().clamp(1e-10, 1.0).max(1e-10 * position.abs())
}

/// Takes one step, and returns whether it was quiet. The whitening stays centred on the position.
pub(super) fn step(mover: &mut Mover) -> Result<bool, Error> {
    mover.steps += 1;
    let (target, walker) = (&mut mover.target, &mut mover.walker);
    let (current, trial) = (&mut walker.current.point, &mut walker.trial.point);
    for (y, &h) in trial.position.iter_mut().zip(&current.subgradient) {
        *y = if h == 0.0 { 0.0 } else { -h.signum() };
    }
    trial.evaluate(target)?;
    let moved = trial.is_usable();
    let mut is_quiet = true;
    let subgradients = current.subgradient.iter_mut().zip(&trial.subgradient);
    for ((centre, scale), ((h, &next), y)) in
        target.whitening.axes_mut().zip(subgradients.zip(&trial.position))
    {
        let mut factor = SHRINKAGE;
        if moved {
            *centre += *scale * y;
            factor = match (next * y < 0.0, (next - *h).abs() <= THERMAL_CHANGE) {
                (true, _) => GROWTH,
                (false, true) => 1.0,
                (false, false) => SHRINKAGE,
            };
            *h = next;
        }
        is_quiet &= h.abs() < QUIET;
        if (1e-150..1e150).contains(&(*scale * factor)) {
            (*scale, *h) = (*scale * factor, *h * factor);
        }
    }
    if moved {
        current.value = trial.value;
    }
    Ok(is_quiet)
}
