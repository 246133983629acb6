//! Comparing a subgradient with finite differences.

use super::check_buffers;
use crate::{Error, Oracle, Potential, Real, StepError};

/// The coordinate whose subgradient is least like the potential's slopes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SubgradientCheck<T> {
    /// Its index.
    pub coordinate: usize,
    /// What the potential gave for it.
    pub subgradient: T,
    /// The difference quotients to the left and to the right.
    pub slopes: [T; 2],
    /// How far the subgradient lies outside them, in units of their rounding error.
    pub excess: T,
}

impl<T: Real> SubgradientCheck<T> {
    /// Whether every coordinate's subgradient lies between its slopes.
    pub fn passed(&self) -> bool {
        self.excess <= T::ONE
    }
}

/// Checks the subgradient at `position`, in 2d + 1 evaluations. At a kink, anything between the
/// two slopes is right. `position` is left as it was, and the other buffers need its length.
pub fn check_subgradient<T: Real, P: Potential<T> + ?Sized>(
    potential: &mut P,
    position: &mut [T],
    subgradient: &mut [T],
    scratch: &mut [T],
) -> Result<SubgradientCheck<T>, StepError<P::Error>> {
    check_buffers(potential.dimension(), position, subgradient)?;
    Error::check_length("scratch", position.len(), scratch.len())?;
    let exact = potential.oracle() == Oracle::Exact;
    Error::check_setting(exact, "potential", "exact in value and subgradient to be checked")?;
    // A coordinate that the potential does not write then fails.
    subgradient.fill(T::from_f32(f32::NAN));
    let value = potential.evaluate(position, subgradient).map_err(StepError::Potential)?;
    Error::check_setting(value.is_finite(), "position", "a point with a finite value")?;

    let precision = T::from_f32(16.0) * T::EPSILON.sqrt();
    let mut worst = SubgradientCheck {
        coordinate: 0,
        subgradient: T::ZERO,
        slopes: [T::ZERO; 2],
        excess: -T::ONE,
    };
    for (coordinate, &claimed) in subgradient.iter().enumerate() {
        let x = position.get(coordinate).copied().unwrap_or_default();
        let step = precision * x.abs().at_least(T::ONE);
        let mut slope_to = |moved: T| {
            let set = |position: &mut [T], to| position.get_mut(coordinate).map(|x| *x = to);
            set(position, moved);
            let moved_value = potential.evaluate(position, scratch);
            set(position, x);
            // A point without a value lies beyond a wall.
            let rise = moved_value.map_err(StepError::Potential)? - value;
            Ok::<T, StepError<_>>(T::select(rise.is_finite(), rise, T::INFINITY) / (moved - x))
        };
        let slopes @ [left, right] = [slope_to(x - step)?, slope_to(x + step)?];
        let outside = (left.at_most(right) - claimed).at_least(claimed - left.at_least(right));
        let rounding = T::from_f32(64.0) * T::EPSILON * (value.abs() + T::ONE) / step;
        let excess = outside.at_least(T::ZERO) / (rounding + precision * claimed.abs());
        let excess = T::select(excess >= T::ZERO, excess, T::INFINITY);
        if excess > worst.excess {
            worst = SubgradientCheck { coordinate, subgradient: claimed, slopes, excess };
        }
    }
    Ok(worst)
}
