//! Estimates and their Monte Carlo errors, in constant memory.
//!
//! The errors come from the spread of the means of consecutive batches. Each batch is longer than
//! the last, so that both their number and their length grow without limit.

use crate::{Error, Moments, Outcome, Real, Verdict};

/// Batch `k`, counted from 1, has `k` times as many draws.
const FIRST_BATCH: u64 = 16;
/// With fewer batches, the error is itself uncertain by more than a fifth, and a caller who
/// stops at the first good verdict often stops on a lucky one.
const LEAST_BATCHES: u64 = 16;
const LEAST_EFFECTIVE_DRAWS: f32 = 200.0;
/// Batches that hold fewer effective draws each are correlated, and understate the error.
const LEAST_EFFECTIVE_PER_BATCH: f32 = 6.0;

/// What a chain has found out about one quantity. Whatever it has too few draws for is NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate<T> {
    /// The mean.
    pub mean: T,
    /// The standard deviation under the target.
    pub sd: T,
    /// The standard error of `mean`, which more steps reduce.
    pub monte_carlo_error: T,
    /// How many independent draws would give that error.
    pub effective_draws: T,
}

/// Whether a chain's estimates can be relied on. Everything is counted from the end of warm-up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Health<T> {
    /// Steps taken.
    pub draws: u64,
    /// The share of them that moved, or zero if there are none.
    pub acceptance: T,
    /// Those that met NaN or −∞.
    pub undefined: u64,
    /// The least of any quantity, or zero if one is constant, is NaN or has too few draws.
    pub effective_draws: T,
    /// False if `T` is too coarse for the target: for a coordinate's spread at its distance from zero
    /// or from its bounds, or for mass that lies against a bound.
    pub is_resolved: bool,
    /// True from 2176 draws on, if the target is resolved, no draw was undefined, most were not
    /// rejected, and the effective draws reach both 200 and about `2 · √draws`. One chain cannot tell
    /// that it has missed a separate mode.
    pub is_trustworthy: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Tally<B> {
    /// The first draw. Sums are taken from it, or `f32` would lose an off-centre mean's updates.
    pub origin: B,
    /// The batch being filled. Warm-up keeps its positions' moments here.
    pub open: Moments<B>,
    /// The full batches, as if each draw were its batch's mean. Warm-up has its gradients' here.
    pub between: Moments<B>,
    /// The full batches' own summed squares.
    pub within: B,
    pub counts: Counts,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    batches: u64,
    accepted: u64,
    rejected: u64,
    undefined: u64,
}

impl<B> Tally<B> {
    pub fn clear<T: Real>(&mut self)
    where
        B: AsMut<[T]>,
    {
        self.open.clear();
        self.between.clear();
        self.within.as_mut().fill(T::ZERO);
        self.counts = Counts::default();
    }

    pub fn draws(&self) -> u64 {
        self.between.count.saturating_add(self.open.count)
    }

    /// Adds a step's draw. `scratch` is overwritten.
    pub fn add<T: Real>(
        &mut self,
        outcome: Outcome<T>,
        draw: &[T],
        scratch: &mut [T],
    ) -> Result<(), Error>
    where
        B: AsRef<[T]> + AsMut<[T]>,
    {
        self.counts.accepted += u64::from(outcome.verdict == Verdict::Accepted);
        self.counts.rejected += u64::from(outcome.verdict == Verdict::Rejected);
        self.counts.undefined += u64::from(outcome.verdict == Verdict::Undefined);
        let is_first = self.draws() == 0;
        for ((offset, origin), &value) in scratch.iter_mut().zip(self.origin.as_mut()).zip(draw) {
            *origin = if is_first { value } else { *origin };
            *offset = value - *origin;
        }
        self.open.add(scratch)?;
        if self.open.count == FIRST_BATCH * (self.counts.batches + 1) {
            for (sum, squares) in self.within.as_mut().iter_mut().zip(self.open.squares.as_mut()) {
                (*sum, *squares) = (*sum + *squares, T::ZERO);
            }
            self.between.merge(&self.open)?;
            self.open.clear();
            self.counts.batches += 1;
        }
        Ok(())
    }

    pub fn estimate<T: Real>(&self, quantity: usize) -> Option<Estimate<T>>
    where
        B: AsRef<[T]>,
    {
        let at = |buffer: &B| buffer.as_ref().get(quantity).copied();
        let single = |moments: &Moments<B>| {
            let (means, squares) = ([at(&moments.means)?], [at(&moments.squares)?]);
            Some(Moments { count: moments.count, means, squares })
        };
        let (mut all, between) = (single(&self.between)?, at(&self.between.squares)?);
        all.squares = [between + at(&self.within)?];
        all.merge(&single(&self.open)?).ok()?;
        let ([offset], variance): (_, T) = (all.means, all.variances().next()?);
        let degrees = self.counts.batches.saturating_sub(1);
        let squared_error = between / (T::from_count(degrees) * T::from_count(all.count));
        Some(Estimate {
            mean: at(&self.origin)? + offset,
            sd: variance.sqrt(),
            monte_carlo_error: squared_error.sqrt(),
            effective_draws: variance / squared_error,
        })
    }

    pub fn health<T: Real>(&self, is_resolved: bool) -> Health<T>
    where
        B: AsRef<[T]>,
    {
        let (draws, Counts { batches, accepted, rejected, undefined }) =
            (self.draws(), self.counts);
        let effective_draws = (0..)
            .map_while(|quantity| self.estimate(quantity))
            .map(|estimate| estimate.effective_draws)
            .fold(T::MAX, |least, draws| least.at_most(draws.only_where(draws.is_finite())));
        let acceptance = T::from_count(accepted) / T::from_count(draws);
        let needed = T::from_f32(LEAST_EFFECTIVE_PER_BATCH) * T::from_count(batches);
        let is_trustworthy = is_resolved && batches >= LEAST_BATCHES
            && undefined == 0
            // Tuning aimed at a fifth, so with more the chain is not where it was tuned.
            && rejected < draws / 2
            && effective_draws >= needed.at_least(T::from_f32(LEAST_EFFECTIVE_DRAWS));
        Health { draws, acceptance, undefined, effective_draws, is_resolved, is_trustworthy }
    }
}
