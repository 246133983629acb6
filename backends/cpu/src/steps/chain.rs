//! Many Langevin steps on one short vector.

use fearless_simd::Simd;
use sgtula_core::{
    CoordinatewiseDrift, Error, Kernel, Langevin, LangevinKernel, NormKernel, Scheme, SquaredNorm,
    StepKey, UntamedDrift,
};

use super::kernel::{sum_tile, update_tile};
use super::staging::{TILE_LEN, Tile};
use super::{Compute, NoiseStream};
use crate::Cpu;
use crate::instruction_set::vectorised;
use crate::vector::for_each_run;

/// Langevin steps with fixed settings on the calling thread, for `f32` or `f64` slices.
///
/// In low dimension, [`Cpu::langevin`] spends most of its time checking the settings and starting
/// the generator. A chain does both once, and draws the noise of many steps together: each step
/// takes the next coordinates of the one key.
///
/// ```
/// use sgtula_cpu::{Cpu, Langevin, Scheme, StepKey};
///
/// let key = StepKey { seed: 1, ..StepKey::default() };
/// let cpu = Cpu::single_threaded();
/// let mut chain = cpu.chain(&Langevin::new(0.01, 1.0), Scheme::Coordinatewise, key)?;
/// let mut x = [100.0_f64; 8];
/// for _ in 0..2000 {
///     let h = x.map(|x| x * x * x - x + x.signum());
///     chain.step(&mut x, &h)?;
/// }
/// assert!(x.iter().all(|x| x.abs() < 4.0));
/// # Ok::<(), sgtula_cpu::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Chain<T> {
    method: Method<T>,
    noise: NoiseStream,
}

#[derive(Clone, Copy, Debug)]
pub enum Method<T> {
    Uniform(Langevin<T>, NormKernel),
    Coordinatewise(LangevinKernel<T, CoordinatewiseDrift<T>>),
    Untamed(LangevinKernel<T, UntamedDrift<T>>),
}

impl Cpu {
    /// A chain whose noise starts at `key`.
    pub fn chain<T: Compute>(
        &self,
        settings: &Langevin,
        scheme: Scheme,
        key: StepKey,
    ) -> Result<Chain<T>, Error> {
        Ok(Chain { method: Method::new(settings.cast(), scheme)?, noise: self.noise(key) })
    }
}

impl<T: Compute> Method<T> {
    #[inline]
    fn new(settings: Langevin<T>, scheme: Scheme) -> Result<Self, Error> {
        Ok(match scheme {
            Scheme::Uniform => Self::Uniform(settings, settings.norm_kernel()?),
            Scheme::Coordinatewise => Self::Coordinatewise(settings.coordinatewise_kernel()?),
            Scheme::Untamed => Self::Untamed(settings.untamed_kernel()?),
        })
    }
}

impl<T: Compute> Chain<T> {
    /// Moves `position` one step, and returns how many coordinates were skipped.
    pub fn step(&mut self, position: &mut [T], subgradient: &[T]) -> Result<usize, Error> {
        T::step_chain(&mut self.noise, &self.method, position, subgradient)
    }

    /// The key from which a new chain would continue this one exactly.
    pub fn key(&self) -> StepKey {
        self.noise.key()
    }
}

impl NoiseStream {
    /// A step of a [`Chain`] with this noise, for when the settings change on the way.
    pub fn langevin_step<T: Compute>(
        &mut self,
        settings: &Langevin<T>,
        scheme: Scheme,
        position: &mut [T],
        subgradient: &[T],
    ) -> Result<usize, Error> {
        T::step_chain(self, &Method::new(*settings, scheme)?, position, subgradient)
    }

    #[inline(always)]
    pub(super) fn advance<T: Compute>(
        &mut self,
        method: &Method<T>,
        position: &mut [T],
        subgradient: &[T],
    ) -> Result<usize, Error> {
        Error::check_length("subgradient", position.len(), subgradient.len())?;
        let (set, noise) = (self.instruction_set, self);
        match method {
            Method::Uniform(settings, norm_kernel) => vectorised!(set, |simd| {
                let mut norm = SquaredNorm::default();
                for (x, h) in position.chunks(TILE_LEN).zip(subgradient.chunks(TILE_LEN)) {
                    norm = norm + sum_tile(simd, norm_kernel, x, h);
                }
                Ok(noise.step(simd, &settings.uniform_kernel(&norm)?, position, subgradient))
            }),
            Method::Coordinatewise(kernel) => {
                Ok(vectorised!(set, |simd| noise.step(simd, kernel, position, subgradient)))
            }
            Method::Untamed(kernel) => {
                Ok(vectorised!(set, |simd| noise.step(simd, kernel, position, subgradient)))
            }
        }
    }

    #[inline(always)]
    fn step<S: Simd, T: Compute>(
        &mut self,
        simd: S,
        kernel: &impl Kernel<T>,
        position: &mut [T],
        subgradient: &[T],
    ) -> usize {
        let mut skipped = 0;
        for_each_run!(position.len(), TILE_LEN, |span| {
            let normals = self.take(simd, span().len());
            let (weights, gradients) = (&mut position[span()], &subgradient[span()]);
            let tile = Tile { weights, gradients, momentum: &mut [], variance: &mut [] };
            skipped += update_tile(simd, kernel, tile, Some(normals));
        });
        skipped
    }
}
