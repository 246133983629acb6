//! The deterministic part of each Langevin scheme: `λ h_λ(x)` of equation (4).

use crate::{Lanes, Langevin, Real, SquaredNorm, TamedMap};

/// What a Langevin step subtracts from one coordinate.
pub trait Drift<T: Real>: Copy + Send + Sync {
    /// Whether the drift is bounded in the subgradient. Then an infinite one has a limit to take,
    /// and a finite position stays finite.
    const TAMED: bool;

    /// The drift times the step size.
    fn at<L: Lanes<Scalar = T>>(&self, position: L, subgradient: L) -> L;

    /// The same value, if the drift is tamed and the inputs are ordinary, so that no guard is needed
    /// in it or after it. A scalar loop saves time by trying this first.
    #[inline(always)]
    fn unguarded(&self, position: T, subgradient: T) -> Option<T> {
        (Self::TAMED && subgradient.is_finite()).then(|| self.at(position, subgradient))
    }
}

/// SG-TULAc: each coordinate of `h − μx` is tamed by its own size.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct CoordinatewiseDrift<T> {
    settings: Langevin<T>,
    map: TamedMap<T>,
}

impl<T: Real> CoordinatewiseDrift<T> {
    #[inline]
    pub(crate) fn new(settings: &Langevin<T>) -> Self {
        Self { settings: *settings, map: TamedMap::unchecked(settings.step_size) }
    }

    #[inline(always)]
    fn with_linear_part<L: Lanes<Scalar = T>>(&self, tamed: L, position: L) -> L {
        let Langevin { step_size, mu, .. } = self.settings;
        tamed.times_plus(step_size, position.times(step_size * mu))
    }
}

impl<T: Real> Drift<T> for CoordinatewiseDrift<T> {
    const TAMED: bool = true;

    #[inline(always)]
    fn at<L: Lanes<Scalar = T>>(&self, position: L, subgradient: L) -> L {
        let Langevin { mu, gradient_scale, .. } = self.settings;
        let position = position.flush();
        // Both terms of the residual may overflow. Keeping this one finite rules out ∞ − ∞.
        let linear_part = position.times(-mu).within(T::MAX);
        let residual = subgradient.flush().times_plus(gradient_scale, linear_part);
        self.with_linear_part(self.map.at(residual), position)
    }

    #[inline(always)]
    fn unguarded(&self, position: T, subgradient: T) -> Option<T> {
        let Langevin { mu, gradient_scale, .. } = self.settings;
        let position = position.flush();
        let residual = subgradient.flush().times_plus(gradient_scale, position.times(-mu));
        // An overflow, infinity or NaN anywhere above shows in the residual.
        let is_moderate = self.map.is_moderate(residual);
        is_moderate.then(|| self.with_linear_part(self.map.at_moderate(residual), position))
    }
}

/// SG-TULAu: all of `h − μx` is tamed by its norm.
///
/// Given the norm, the drift is linear in `h` and `x`. That form never builds the residual, which
/// can overflow.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct UniformDrift<T> {
    /// The factor on `h`, in two parts, because for a huge norm their product underflows.
    gain: [T; 2],
    pull: T,
    /// In the limit, infinite components share the tamed drift equally, and finite ones get none.
    infinite_share: T,
}

impl<T: Real> UniformDrift<T> {
    #[inline]
    pub(crate) fn new(settings: &Langevin<T>, norm: &SquaredNorm) -> Self {
        let step_size = settings.step_size.to_f64();
        let root_step = Lanes::sqrt(step_size);
        let (size, shrink) = norm.shrunk_norm();
        let shrunk_gain = step_size / (shrink + root_step * size);
        let scaled_gain = shrunk_gain * settings.gradient_scale.to_f64();
        let gain = if scaled_gain * shrink >= T::MIN_POSITIVE.to_f64() {
            [T::from_f64(scaled_gain * shrink), T::ONE]
        } else {
            [T::from_f64(Lanes::sqrt(scaled_gain) * Lanes::sqrt(shrink)); 2]
        };
        let sharing = norm.infinite_components().at_least(1.0);
        Self {
            gain,
            pull: T::from_f64(settings.mu.to_f64() * (step_size - shrunk_gain * shrink)),
            infinite_share: T::from_f64(root_step / Lanes::sqrt(sharing)),
        }
    }
}

impl<T: Real> Drift<T> for UniformDrift<T> {
    const TAMED: bool = true;

    #[inline(always)]
    fn at<L: Lanes<Scalar = T>>(&self, position: L, subgradient: L) -> L {
        let tamed = subgradient.flush().times(self.gain[0]).times(self.gain[1]);
        let limit = position.splat(self.infinite_share).copysign(subgradient);
        position.flush().times_plus(self.pull, L::usually(subgradient.is_finite(), tamed, limit))
    }
}

/// ULA: the subgradient as it is.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct UntamedDrift<T> {
    /// The factor on `h`, in two parts if their product would underflow.
    gain: [T; 2],
}

impl<T: Real> UntamedDrift<T> {
    #[inline]
    pub(crate) fn new(settings: &Langevin<T>) -> Self {
        let parts = [settings.step_size, settings.gradient_scale];
        let product = parts[0] * parts[1];
        Self { gain: if product >= T::MIN_POSITIVE { [product, T::ONE] } else { parts } }
    }
}

impl<T: Real> Drift<T> for UntamedDrift<T> {
    const TAMED: bool = false;

    #[inline(always)]
    fn at<L: Lanes<Scalar = T>>(&self, _position: L, subgradient: L) -> L {
        subgradient.flush().times(self.gain[0]).times(self.gain[1])
    }
}
