//! The steps over lists of tensors. A list behaves as the concatenation of its tensors: their
//! coordinates are numbered on from `key.offset`, so no two share noise or rounding.

mod chain;
mod compute;
mod formats;
mod kernel;
mod normals;
mod packed;
mod shares;
mod staging;
mod stream;
mod tensor;

use std::sync::atomic::{AtomicUsize, Ordering};

use sgtula_core::{AdamW, Error, Fold, Langevin, Real, Scheme, SquaredNorm, StepKey, TheoPouLa};

pub use chain::Chain;
pub use compute::Compute;
pub use formats::{Gradients, State, Weights};
pub use stream::NoiseStream;
pub use tensor::{AdamWTensor, FoldedTensor, LangevinTensor, Tensor, TheoPouLaTensor};

use crate::Cpu;
use compute::{Loops, Update};
use shares::{Share, Shares};

/// Less than this is done before another thread could start on it.
const LEAST_SHARE: usize = 1 << 14;
/// More than this would leave threads idle while the slowest finishes.
const LARGEST_SHARE: usize = 1 << 22;
/// The norm is cut into at most this many shares, whatever the thread count.
const NORM_SHARES: usize = 256;

impl Cpu {
    /// One step of SG-TheoPouLA. Returns how many coordinates were skipped.
    pub fn theopoula<T: Compute>(
        &self,
        settings: &TheoPouLa,
        key: StepKey,
        tensors: &mut [TheoPouLaTensor<'_, T>],
    ) -> Result<usize, Error> {
        Ok(self.update(&settings.kernel(key.step)?, key, tensors))
    }

    /// One folded step of SG-TheoPouLA. Returns how many momenta were not finite and were reset.
    pub fn theopoula_folded<T: Compute>(
        &self,
        settings: &TheoPouLa,
        key: StepKey,
        fold: Fold,
        tensors: &mut [FoldedTensor<'_, T>],
    ) -> Result<usize, Error> {
        Ok(self.update(&settings.folded_kernel(key.step, fold)?, key, tensors))
    }

    /// One step of AdamW. Returns how many coordinates were skipped.
    pub fn adamw<T: Compute>(
        &self,
        settings: &AdamW,
        key: StepKey,
        tensors: &mut [AdamWTensor<'_, T>],
    ) -> Result<usize, Error> {
        Ok(self.update(&settings.kernel(key.step)?, key, tensors))
    }

    /// One Langevin step. SG-TULAu takes one norm over the whole list. Returns how many
    /// coordinates were skipped.
    pub fn langevin<T: Compute>(
        &self,
        settings: &Langevin,
        scheme: Scheme,
        key: StepKey,
        tensors: &mut [LangevinTensor<'_, T>],
    ) -> Result<usize, Error> {
        match scheme {
            Scheme::Uniform => {
                let norm = self.uniform_norm(settings, tensors)?;
                self.uniform_apply(settings, &norm, key, tensors)
            }
            Scheme::Coordinatewise => {
                Ok(self.update(&settings.cast().coordinatewise_kernel()?, key, tensors))
            }
            Scheme::Untamed => Ok(self.update(&settings.cast().untamed_kernel()?, key, tensors)),
        }
    }

    /// The first half of SG-TULAu: this shard's `‖h − μx‖²`. It changes nothing. Add up the
    /// results of all shards, and give the sum to [`Self::uniform_apply`].
    pub fn uniform_norm<T: Compute>(
        &self,
        settings: &Langevin,
        tensors: &mut [LangevinTensor<'_, T>],
    ) -> Result<SquaredNorm, Error> {
        let kernel = settings.cast::<T>().norm_kernel()?;
        let sum = |share: Share<'_, '_, T, 1, 0>| Loops::sum(self.instruction_set, &kernel, share);
        let total = total_len(tensors);
        if total <= LEAST_SHARE {
            return Ok(sum(Share::all(tensors)));
        }
        let shares = Shares::new(tensors, total, total.div_ceil(NORM_SHARES).max(LEAST_SHARE));
        let mut sums = [SquaredNorm::default(); NORM_SHARES];
        self.pool.for_each(shares.zip(&mut sums), |(share, slot)| *slot = sum(share));
        Ok(sums.into_iter().fold(SquaredNorm::default(), |total, sum| total + sum))
    }

    /// The second half of SG-TULAu. Set `key.offset` to the shard's place in the whole vector.
    /// Returns how many coordinates were skipped.
    pub fn uniform_apply<T: Compute>(
        &self,
        settings: &Langevin,
        norm: &SquaredNorm,
        key: StepKey,
        tensors: &mut [LangevinTensor<'_, T>],
    ) -> Result<usize, Error> {
        Ok(self.update(&settings.cast().uniform_kernel(norm)?, key, tensors))
    }

    /// Runs `kernel` over every coordinate, and adds up its counts.
    #[inline]
    fn update<T: Real + Update<K, G, S>, K: Sync, const G: usize, const S: usize>(
        &self,
        kernel: &K,
        key: StepKey,
        tensors: &mut [Tensor<'_, T, G, S>],
    ) -> usize {
        let update =
            |share: Share<'_, '_, T, G, S>| T::update(self.instruction_set, kernel, key, share);
        let total = total_len(tensors);
        if self.threads() == 1 || total < 2 * LEAST_SHARE {
            return update(Share::all(tensors));
        }
        let share_len = total.div_ceil(self.threads()).clamp(LEAST_SHARE, LARGEST_SHARE);
        let skipped = AtomicUsize::new(0);
        self.pool.for_each(Shares::new(tensors, total, share_len), |share| {
            skipped.fetch_add(update(share), Ordering::Relaxed);
        });
        skipped.into_inner()
    }
}

fn total_len<T, const G: usize, const S: usize>(tensors: &[Tensor<'_, T, G, S>]) -> usize {
    tensors.iter().map(|tensor| tensor.len).sum()
}
