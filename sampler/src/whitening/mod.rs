//! The affine map `x = centre + scales ∘ S y` from whitened coordinates y to unconstrained ones.
//!
//! S is symmetric, and stretches a few orthogonal directions, or all. Being symmetric it turns the
//! axes as little as it can, and kinks often lie along them.

mod directions;
mod estimate;
mod scales;

use serde::{Deserialize, Serialize};
use sgtula_core::linear::{add_scaled, dot};

pub(crate) use estimate::Evidence;

/// Columns of a dense S that are multiplied together.
const PANEL: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Whitening {
    centre: Vec<f64>,
    scales: Vec<f64>,
    /// Unit vectors, one after another.
    directions: Vec<f64>,
    stretches: Vec<f64>,
    /// S itself, panel after panel, if that is the faster form.
    #[serde(skip)]
    dense: Vec<[f64; PANEL]>,
}

impl Whitening {
    pub fn diagonal(centre: Vec<f64>, scales: Vec<f64>) -> Self {
        Self { centre, scales, directions: Vec::new(), stretches: Vec::new(), dense: Vec::new() }
    }

    /// How many directions are stretched.
    pub fn rank(&self) -> usize {
        self.stretches.len()
    }

    /// Whether its parts fit `dimension` and each other.
    pub fn fits(&self, dimension: usize) -> bool {
        [self.centre.len(), self.scales.len()] == [dimension; 2]
            && self.rank() <= dimension
            && self.directions.len() == self.rank() * dimension
    }

    /// Works out the dense form, if that is faster.
    pub fn prepare(&mut self) {
        let dimension = self.centre.len();
        self.dense.clear();
        if self.rank() == 0 || (dimension > 32 && 3 * self.rank() < dimension) {
            return;
        }
        let mut dense = vec![[0.0; PANEL]; dimension.div_ceil(PANEL) * dimension];
        let mut row = vec![0.0; dimension];
        for index in 0..dimension {
            row.fill(0.0);
            row[index] = 1.0;
            for (direction, stretch) in self.stretched() {
                add_scaled(&mut row, (stretch - 1.0) * direction[index], direction);
            }
            for (panel, part) in row.chunks(PANEL).enumerate() {
                dense[panel * dimension + index][..part.len()].copy_from_slice(part);
            }
        }
        self.dense = dense;
    }

    /// Each coordinate's centre and scale.
    pub fn axes_mut(&mut self) -> impl Iterator<Item = (&mut f64, &mut f64)> {
        self.centre.iter_mut().zip(&mut self.scales)
    }

    /// The same map, for a target that is narrower by `factor` about `centre`.
    pub fn narrowed(&self, factor: f64, centre: Vec<f64>) -> Self {
        let scales = self.scales.iter().map(|scale| scale / factor).collect();
        Self { centre, scales, ..self.clone() }
    }

    /// From y to x.
    #[inline(always)]
    pub fn colour(&self, whitened: &[f64], free: &mut [f64]) {
        let affine = self.centre.iter().zip(&self.scales);
        if self.rank() == 0 {
            for ((x, y), (centre, scale)) in free.iter_mut().zip(whitened).zip(affine) {
                *x = centre + scale * y;
            }
        } else {
            self.stretch(whitened, free);
            free.iter_mut().zip(affine).for_each(|(x, (centre, scale))| *x = centre + scale * *x);
        }
    }

    /// From `factor` times a gradient by x, which is overwritten, to the gradient by y.
    #[inline(always)]
    pub fn whiten_gradient(&self, factor: f64, by_free: &mut [f64], by_whitened: &mut [f64]) {
        if self.rank() == 0 {
            for ((g, h), scale) in by_whitened.iter_mut().zip(by_free).zip(&self.scales) {
                *g = *h * factor * scale;
            }
        } else {
            by_free.iter_mut().zip(&self.scales).for_each(|(h, scale)| *h = *h * factor * scale);
            self.stretch(by_free, by_whitened);
        }
    }

    /// From x to y.
    pub fn whiten(&self, free: &[f64], whitened: &mut [f64]) {
        let affine = self.centre.iter().zip(&self.scales);
        for ((y, x), (centre, scale)) in whitened.iter_mut().zip(free).zip(affine) {
            *y = (x - centre) / scale;
        }
        self.stretch_directions(whitened, f64::recip);
    }

    /// From a gradient by y to the gradient by x.
    #[inline(always)]
    pub fn colour_gradient(&self, by_whitened: &[f64], by_free: &mut [f64]) {
        by_free.copy_from_slice(by_whitened);
        self.stretch_directions(by_free, f64::recip);
        by_free.iter_mut().zip(&self.scales).for_each(|(h, scale)| *h /= scale);
    }

    #[inline(always)]
    fn stretch(&self, values: &[f64], stretched: &mut [f64]) {
        if self.dense.is_empty() {
            stretched.copy_from_slice(values);
            return self.stretch_directions(stretched, |stretch| stretch);
        }
        let (whole, rest) = stretched.as_chunks_mut::<PANEL>();
        let mut panels = self.dense.chunks_exact(values.len());
        for (sums, panel) in whole.iter_mut().zip(&mut panels) {
            *sums = panel_product(panel, values);
        }
        if let Some(panel) = panels.next() {
            // Lane by lane, since a copy of unknown length would be a call.
            for (lane, product) in panel_product(panel, values).into_iter().enumerate() {
                rest.get_mut(lane).into_iter().for_each(|sum| *sum = product);
            }
        }
    }

    #[inline(always)]
    fn stretch_directions(&self, values: &mut [f64], factor: impl Fn(f64) -> f64) {
        for (direction, stretch) in self.stretched() {
            add_scaled(values, (factor(stretch) - 1.0) * dot(direction, values), direction);
        }
    }

    #[inline(always)]
    fn stretched(&self) -> impl Iterator<Item = (&[f64], f64)> {
        self.directions.chunks_exact(self.centre.len()).zip(self.stretches.iter().copied())
    }
}

/// Even and odd rows are summed apart, so that one addition need not wait for the last.
#[inline(always)]
fn panel_product(panel: &[[f64; PANEL]], values: &[f64]) -> [f64; PANEL] {
    let ((row_pairs, last_row), (value_pairs, last_value)) =
        (panel.as_chunks(), values.as_chunks());
    let [mut even, mut odd] = [[0.0; PANEL]; 2];
    for ([even_row, odd_row], &[even_value, odd_value]) in row_pairs.iter().zip(value_pairs) {
        add_scaled(&mut even, even_value, even_row);
        add_scaled(&mut odd, odd_value, odd_row);
    }
    if let ([row], &[value]) = (last_row, last_value) {
        add_scaled(&mut even, value, row);
    }
    add_scaled(&mut even, 1.0, &odd);
    even
}
