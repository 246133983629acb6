//! Summaries of a chain in constant memory.

use serde::{Deserialize, Serialize};

use crate::checkpoint::StoredMoments;
use crate::diagnostics::Statistics;
use crate::series::{VectorMoments, empty_moments};

/// When this many batches are full, neighbours merge.
const MAX_BATCHES: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Batch(#[serde(with = "StoredMoments")] VectorMoments);

/// The moments of consecutive runs of draws. The last is being filled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Batches {
    batches: Vec<Batch>,
    batch_len: u64,
}

impl Batches {
    pub fn new(quantities: usize) -> Self {
        Self { batches: vec![Batch(empty_moments(quantities))], batch_len: 1 }
    }

    /// Whether it holds `draws` draws of so many quantities.
    pub fn fits(&self, quantities: usize, draws: u64) -> bool {
        let Some((Batch(last), full)) = self.batches.split_last() else { return false };
        let counted =
            (full.len() as u64).checked_mul(self.batch_len).and_then(|n| n.checked_add(last.count));
        counted == Some(draws)
            && full.len() < MAX_BATCHES
            && last.count < self.batch_len
            && full.iter().all(|batch| batch.0.count == self.batch_len)
            && self
                .batches
                .iter()
                .all(|Batch(batch)| [batch.means.len(), batch.squares.len()] == [quantities; 2])
    }

    pub fn add(&mut self, draw: &[f64]) -> Result<(), sgtula_core::Error> {
        let Batch(last) = self.batches.last_mut().expect("a batch being filled");
        last.add(draw)?;
        if last.count < self.batch_len {
            return Ok(());
        }
        if self.batches.len() == MAX_BATCHES {
            let mut batches = std::mem::take(&mut self.batches).into_iter();
            while let (Some(mut first), Some(second)) = (batches.next(), batches.next()) {
                first.0.merge(&second.0)?;
                self.batches.push(first);
            }
            self.batch_len *= 2;
        }
        self.batches.push(Batch(empty_moments(draw.len())));
        Ok(())
    }

    fn full(&self) -> &[Batch] {
        &self.batches[..self.batches.len() - 1]
    }
}

/// The statistics of chains of one length: ESS and MCSE by batch means, and split R-hat without
/// ranks. What needs the draws themselves is NaN.
pub(crate) fn statistics(chains: &[&Batches]) -> Result<Vec<Statistics>, sgtula_core::Error> {
    let quantities = chains[0].batches[0].0.means.len();
    let [mut all, mut batch_means, mut half_means, mut half_variances] =
        [(); 4].map(|()| empty_moments(quantities));
    let half = chains[0].full().len() / 2;
    for chain in chains {
        chain.batches.iter().try_for_each(|batch| all.merge(&batch.0))?;
        let full = chain.full();
        full.iter().try_for_each(|batch| batch_means.add(&batch.0.means))?;
        for batches in [&full[..half], &full[full.len() - half..]] {
            let mut moments = empty_moments(quantities);
            batches.iter().try_for_each(|batch| moments.merge(&batch.0))?;
            half_means.add(&moments.means)?;
            half_variances.add(&moments.variances().collect::<Vec<f64>>())?;
        }
    }
    let batch_len = chains[0].batch_len as f64;
    let half_len = half as f64 * batch_len;
    let variances = all.variances().zip(batch_means.variances()).zip(half_means.variances());
    let statistics = variances.zip(all.means.iter().zip(&half_variances.means)).map(
        |(((variance, of_batches), between), (&mean, within)): (((f64, f64), f64), _)| {
            let squared_error = of_batches * batch_len / all.count as f64;
            Statistics {
                mean,
                sd: variance.sqrt(),
                mcse_mean: squared_error.sqrt(),
                ess_bulk: variance / squared_error,
                r_hat: (1.0 - half_len.recip() + between / within).sqrt(),
                ..Statistics::UNDEFINED
            }
        },
    );
    Ok(statistics.collect())
}
