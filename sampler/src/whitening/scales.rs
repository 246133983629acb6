//! The scale of each coordinate, from positions and gradients.

use sgtula_core::shaping;

use crate::series::{Series, VectorMoments, empty_moments};

pub(super) struct ScaleFit {
    pub positions: Series,
    pub gradients: VectorMoments,
}

impl ScaleFit {
    pub fn new(dimension: usize) -> Self {
        Self { positions: Series::new(dimension), gradients: empty_moments(dimension) }
    }

    #[inline(always)]
    pub fn add(&mut self, position: &[f64], gradient: &[f64]) {
        self.positions.add(position);
        self.gradients.add(gradient).expect("a value for each coordinate");
    }

    /// `(var x / var h)^¼`, where that can be trusted.
    pub fn scales(&self, old_scales: impl Iterator<Item = f64>) -> Vec<f64> {
        let Self { positions, gradients } = self;
        let count = gradients.count as f64;
        let variances = positions.moments.variances().zip(gradients.variances());
        let evidence = variances.zip(positions.correlations()).zip(old_scales);
        evidence
            .map(|(((variance, gradient_variance), correlation), old): (((f64, f64), f64), f64)| {
                let has_mixed = count * (1.0 - correlation) > 16.0 * (1.0 + correlation);
                shaping::scale(variance, gradient_variance, has_mixed, old)
            })
            .collect()
    }
}
