//! A whitening from draws and their gradients.
//!
//! Its covariance is the geometric mean of the draws' covariance and the inverse of the gradients'.
//! For a Gaussian that is exact from any d + 1 points, whether or not the chain has mixed, so the
//! same estimate serves as a quasi-Newton method on the way in from a far start.

use super::Whitening;
use super::directions::{self, Records};
use super::scales::ScaleFit;
use crate::Preconditioner;

/// What a window of warm-up has seen, in unconstrained coordinates.
pub(crate) struct Evidence {
    fit: ScaleFit,
    /// The points themselves, if directions are to be looked for.
    records: Option<Records>,
}

impl Evidence {
    /// How many points give a good estimate.
    pub fn points_wanted(dimension: usize, preconditioner: Preconditioner) -> u64 {
        let may_be_dense =
            preconditioner == Preconditioner::Auto && dimension <= directions::MAX_DENSE;
        if may_be_dense { (4 * dimension as u64).max(128) } else { 128 }
    }

    pub fn new(dimension: usize, preconditioner: Preconditioner) -> Self {
        let directed = preconditioner == Preconditioner::Auto
            && (2..=directions::MAX_LOW_RANK).contains(&dimension);
        Self { fit: ScaleFit::new(dimension), records: directed.then(Records::default) }
    }

    #[inline(always)]
    pub fn add(&mut self, position: &[f64], gradient: &[f64]) {
        if let Some(records) = &mut self.records {
            records.positions.extend_from_slice(position);
            records.gradients.extend_from_slice(gradient);
        }
        self.fit.add(position, gradient);
    }

    /// The whitening to follow `old`, under which the points were drawn.
    pub fn estimate(self, old: &Whitening) -> Whitening {
        let scales = self.fit.scales(old.scales.iter().copied());
        let Self { fit: ScaleFit { positions, gradients }, records } = self;
        let mut new = Whitening::diagonal(positions.moments.means, scales);
        if let Some(records) = records {
            directions::find(records, &gradients.means, old, &mut new);
        }
        new.prepare();

        // A Newton step from the mean, to where a Gaussian's gradient would vanish.
        let mut pull = gradients.means;
        let [mut step, mut centre] = [(); 2].map(|()| vec![0.0; pull.len()]);
        new.whiten_gradient(-1.0, &mut pull, &mut step);
        new.colour(&step, &mut centre);
        if centre.iter().all(|x| x.is_finite()) {
            new.centre = centre;
        }
        new
    }
}
