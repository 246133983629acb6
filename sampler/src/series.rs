//! Running statistics of a sequence of vectors.

use sgtula_core::Moments;

pub(crate) type VectorMoments = Moments<Vec<f64>>;

pub(crate) fn empty_moments(len: usize) -> VectorMoments {
    Moments { count: 0, means: vec![0.0; len], squares: vec![0.0; len] }
}

/// Moments, and how much each vector is like the last.
pub(crate) struct Series {
    pub moments: VectorMoments,
    last: Vec<f64>,
    squared_jumps: Vec<f64>,
}

impl Series {
    pub fn new(len: usize) -> Self {
        Self { moments: empty_moments(len), last: vec![0.0; len], squared_jumps: vec![0.0; len] }
    }

    #[inline(always)]
    pub fn add(&mut self, values: &[f64]) {
        self.moments.add(values).expect("vectors of one length");
        if self.moments.count > 1 {
            for ((sum, last), value) in self.squared_jumps.iter_mut().zip(&self.last).zip(values) {
                *sum += (value - last) * (value - last);
            }
        }
        self.last.copy_from_slice(values);
    }

    /// The autocorrelations at lag one, which are NaN for a constant.
    pub fn correlations(&self) -> impl Iterator<Item = f64> {
        let sums = self.squared_jumps.iter().zip(&self.moments.squares);
        sums.map(|(jumps, squares)| 1.0 - 0.5 * jumps / squares)
    }
}

/// About the largest of `count` standard normal draws.
pub(crate) fn expected_maximum(count: usize) -> f64 {
    let leading = (2.0 * (count as f64).ln()).sqrt();
    (leading - 0.7).max(0.0)
}
