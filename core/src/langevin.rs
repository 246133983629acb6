//! The Langevin step of equation (3): SG-TULAu, SG-TULAc and untamed ULA.

use crate::error::Limits;
use crate::noise::noise_scale;
use crate::{
    CoordinatewiseDrift, Drift, Error, Lanes, Noise, NormKernel, Real, SquaredNorm, UniformDrift,
    UntamedDrift,
};

/// How the subgradient is tamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub enum Scheme {
    /// SG-TULAu: by one norm over all coordinates.
    Uniform,
    /// SG-TULAc: each coordinate by its own size.
    Coordinatewise,
    /// ULA, the baseline: not at all. It does not use μ.
    Untamed,
}

/// Settings of a Langevin step. No step size or μ suits every target, so neither has a default.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Langevin<T = f64> {
    /// λ, which must be below 1/(4μ).
    pub step_size: T,
    /// μ: the part `μx` of the subgradient is left untamed.
    pub mu: T,
    /// β: the target is `exp(−βu)`. Infinity turns the noise off.
    pub inverse_temperature: T,
    /// Multiplies each subgradient first, as when scaling a minibatch up to the data set.
    pub gradient_scale: T,
}

impl<T: Real> Langevin<T> {
    /// Settings with β = 1 and unscaled subgradients.
    pub fn new(step_size: T, mu: T) -> Self {
        Self { step_size, mu, inverse_temperature: T::ONE, gradient_scale: T::ONE }
    }

    /// The step on `u / reach²` at an inverse temperature `reach²` times as high. The target, the
    /// noise and the pull `λμx` are the same, and taming acts on subgradients `reach` times as large.
    #[inline]
    pub fn reaching(&self, reach: T) -> Self {
        let square = reach * reach;
        Self {
            step_size: self.step_size * square,
            mu: self.mu / square,
            inverse_temperature: self.inverse_temperature * square,
            gradient_scale: self.gradient_scale / square,
        }
    }

    /// The same settings in another precision.
    #[inline]
    pub fn cast<U: Real>(&self) -> Langevin<U> {
        let cast = |value: T| U::from_f64(value.to_f64());
        Langevin {
            step_size: cast(self.step_size),
            mu: cast(self.mu),
            inverse_temperature: cast(self.inverse_temperature),
            gradient_scale: cast(self.gradient_scale),
        }
    }

    /// Moves `position` one step, and returns how many coordinates were skipped.
    #[inline]
    pub fn step(
        &self,
        scheme: Scheme,
        position: &mut [T],
        subgradient: &[T],
        noise: &mut impl Noise,
    ) -> Result<usize, Error> {
        match scheme {
            Scheme::Uniform => {
                let norm = self.norm_kernel()?.sum(position, subgradient)?;
                self.uniform_kernel(&norm)?.step(position, subgradient, noise)
            }
            Scheme::Coordinatewise => {
                self.coordinatewise_kernel()?.step(position, subgradient, noise)
            }
            Scheme::Untamed => self.untamed_kernel()?.step(position, subgradient, noise),
        }
    }

    /// The first half of SG-TULAu, which sums `‖h − μx‖²`.
    #[inline]
    pub fn norm_kernel(&self) -> Result<NormKernel, Error> {
        self.check()?;
        Ok(NormKernel::new(self.mu, self.gradient_scale))
    }

    /// The second half of SG-TULAu, given the sum over every tensor and shard.
    #[inline]
    pub fn uniform_kernel(
        &self,
        norm: &SquaredNorm,
    ) -> Result<LangevinKernel<T, UniformDrift<T>>, Error> {
        self.check()?;
        Ok(self.kernel(UniformDrift::new(self, norm)))
    }

    /// SG-TULAc.
    #[inline]
    pub fn coordinatewise_kernel(
        &self,
    ) -> Result<LangevinKernel<T, CoordinatewiseDrift<T>>, Error> {
        self.check()?;
        Ok(self.kernel(CoordinatewiseDrift::new(self)))
    }

    /// ULA.
    #[inline]
    pub fn untamed_kernel(&self) -> Result<LangevinKernel<T, UntamedDrift<T>>, Error> {
        self.check()?;
        Ok(self.kernel(UntamedDrift::new(self)))
    }

    #[inline]
    fn kernel<D>(&self, drift: D) -> LangevinKernel<T, D> {
        LangevinKernel { drift, noise_scale: noise_scale(self.step_size, self.inverse_temperature) }
    }

    #[inline]
    fn check(&self) -> Result<(), Error> {
        Limits::LANGEVIN_STEP_SIZE.check("step_size", self.step_size)?;
        Limits::STRENGTH.check("mu", self.mu)?;
        Limits::INVERSE_TEMPERATURE.check("inverse_temperature", self.inverse_temperature)?;
        Limits::GRADIENT_SCALE.check("gradient_scale", self.gradient_scale)?;
        let stable = self.step_size * self.mu < T::from_f32(0.25);
        Error::check_setting(stable, "step_size", "below 1 / (4 mu)")
    }
}

/// One Langevin scheme with its coefficients worked out.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct LangevinKernel<T, D> {
    drift: D,
    noise_scale: T,
}

impl<T: Real, D: Drift<T>> LangevinKernel<T, D> {
    /// Moves some coordinates, given standard normal draws. The mask is false where they were
    /// skipped: for a NaN subgradient, and for an infinite one without taming.
    #[inline(always)]
    pub fn update<L: Lanes<Scalar = T>>(
        &self,
        position: &mut L,
        subgradient: L,
        normal: L,
    ) -> L::Mask {
        let moved = self.moved(*position, self.drift.at(*position, subgradient), normal);
        let (moved, usable) = if D::TAMED {
            (moved, subgradient.is_at_most(T::INFINITY))
        } else {
            (moved.within(T::MAX), subgradient.is_finite())
        };
        *position = L::usually(usable, moved, *position);
        usable
    }

    /// Moves `position` one step, and returns how many coordinates were skipped.
    #[inline(always)]
    pub fn step(
        &self,
        position: &mut [T],
        subgradient: &[T],
        noise: &mut impl Noise,
    ) -> Result<usize, Error> {
        Error::check_length("subgradient", position.len(), subgradient.len())?;
        let mut skipped = 0;
        for (x, h) in position.iter_mut().zip(subgradient) {
            // The subgradient is read after the draw, which needs every register.
            let (normal, h) = (T::from_f32(noise.normal()), *h);
            match self.drift.unguarded(*x, h) {
                Some(drift) => *x = self.moved(*x, drift, normal),
                None if D::TAMED => *x = self.guarded(*x, h, normal, &mut skipped),
                None => skipped += usize::from(!self.update(x, h, normal)),
            }
        }
        Ok(skipped)
    }

    /// Out of line and by value, which leaves the loop its registers.
    #[cold]
    #[inline(never)]
    fn guarded(&self, mut position: T, subgradient: T, normal: T, skipped: &mut usize) -> T {
        *skipped += usize::from(!self.update(&mut position, subgradient, normal));
        position
    }

    /// Drift and noise are summed first, so that the position is rounded once.
    #[inline(always)]
    fn moved<L: Lanes<Scalar = T>>(&self, position: L, drift: L, normal: L) -> L {
        position.minus(normal.times_plus(-self.noise_scale, drift))
    }
}
