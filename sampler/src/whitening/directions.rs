//! The directions in which a diagonal whitening is still wrong.
//!
//! With few points for the dimension, chance alone makes some directions look stretched. So they
//! are found in the first half of the points, and measured in the second.

use std::iter;

use nalgebra::{DMatrix, DMatrixView, SymmetricEigen};
use sgtula_core::linear::{add_scaled, dot};
use sgtula_cpu::InstructionSet;

use super::Whitening;
use super::scales::ScaleFit;

/// Up to this dimension, all directions are always looked at.
const ALWAYS_DENSE: usize = 24;
/// Up to this one, they are once a few have proved to be stretched.
pub(super) const MAX_DENSE: usize = 256;
/// Above this one, the points would take too much memory.
pub(super) const MAX_LOW_RANK: usize = 8192;

const LEAST_POINTS: usize = 96;
const MAX_RANK: usize = 16;
const KRYLOV_STEPS: usize = 20;
/// A stretch by more than this has distorted the diagonal estimate.
const DISTORTING: f64 = 4.0;

/// Points, one after another.
#[derive(Default)]
pub(super) struct Records {
    pub positions: Vec<f64>,
    pub gradients: Vec<f64>,
}

/// Positions and gradients, with one column for each point.
type Points<'a> = [DMatrixView<'a, f64>; 2];

/// Unit vectors with their stretches, the strongest first.
type Stretches = Vec<(Vec<f64>, f64)>;

impl Records {
    fn points(&mut self, dimension: usize) -> impl Iterator<Item = (&mut [f64], &mut [f64])> {
        self.positions.chunks_mut(dimension).zip(self.gradients.chunks_mut(dimension))
    }

    fn rescale(&mut self, scales: &[f64]) {
        for (position, gradient) in self.points(scales.len()) {
            position.iter_mut().zip(scales).for_each(|(x, scale)| *x /= scale);
            gradient.iter_mut().zip(scales).for_each(|(h, scale)| *h *= scale);
        }
    }
}

/// Gives the diagonal whitening `new`, whose centre is the mean position, its directions.
pub(super) fn find(
    mut records: Records,
    mean_gradient: &[f64],
    old: &Whitening,
    new: &mut Whitening,
) {
    let dimension = new.centre.len();
    for (position, gradient) in records.points(dimension) {
        add_scaled(position, -1.0, &new.centre);
        add_scaled(gradient, -1.0, mean_gradient);
    }
    records.rescale(&new.scales);
    for round in 0.. {
        let found = search(&records, old);
        new.directions = found.iter().flat_map(|(direction, _)| direction).copied().collect();
        new.stretches = found.iter().map(|&(_, stretch)| stretch).collect();
        let is_distorted =
            found.first().is_some_and(|&(_, stretch)| strength(stretch) > DISTORTING);
        if !is_distorted || found.len() == dimension || round == 2 {
            break;
        }
        // One stiff direction can dominate every coordinate's gradient. So the diagonal is fitted
        // again with the directions' effect taken out.
        let [mut position, mut gradient] = [(); 2].map(|()| vec![0.0; dimension]);
        let mut fit = ScaleFit::new(dimension);
        for point in records.points(dimension) {
            position.copy_from_slice(point.0);
            gradient.copy_from_slice(point.1);
            new.stretch_directions(&mut position, f64::recip);
            new.stretch_directions(&mut gradient, |stretch| stretch);
            fit.add(&position, &gradient);
        }
        let corrections = fit.scales(iter::repeat(1.0));
        new.scales
            .iter_mut()
            .zip(&corrections)
            .for_each(|(scale, correction)| *scale *= correction);
        records.rescale(&corrections);
    }
}

fn search(records: &Records, old: &Whitening) -> Stretches {
    let dimension = old.centre.len();
    let count = records.positions.len() / dimension;
    let columns = |start: usize, len: usize| {
        [&records.positions, &records.gradients]
            .map(|values| DMatrixView::from_slice(&values[start * dimension..], dimension, len))
    };
    let dense = |fitted, measured| {
        principal_axes(fitted).map_or_default(|axes| measure(&axes, measured, 1.0))
    };
    if count >= 8 * dimension || (dimension <= 8 && count >= 3 * dimension) {
        return dense(columns(0, count), columns(0, count));
    }
    if count < LEAST_POINTS {
        return Vec::new();
    }
    let half = count / 2;
    let (first, second) = (columns(0, half), columns(half, count - half));
    let may_be_dense = dimension <= MAX_DENSE && half >= 2 * dimension;
    if may_be_dense && (dimension <= ALWAYS_DENSE || old.rank() > MAX_RANK) {
        return dense(first, second);
    }
    // The cost of a direction, and even more of all directions, grows with the dimension.
    let worthwhile = if dimension <= MAX_DENSE / 2 { 1.3 } else { 1.6 };
    let basis = candidates(records, half, old);
    let within = first.map(|points| basis.transpose() * points);
    let axes = principal_axes(within.each_ref().map(DMatrix::as_view));
    let mut found = axes.map_or_default(|axes| measure(&(basis * axes), second, worthwhile));
    found.truncate(MAX_RANK);
    if may_be_dense && found.len() >= 3 { dense(first, second) } else { found }
}

fn strength(stretch: f64) -> f64 {
    stretch.max(stretch.recip())
}

/// The eigenvectors of the Σ that solves `Σ cov(h) Σ = cov(x)`.
fn principal_axes(points: Points) -> Option<DMatrix<f64>> {
    let [mut of_positions, mut of_gradients] = points.map(|points| points * points.transpose());
    let (size, order) = (of_positions.trace().max(of_gradients.trace()), of_positions.nrows());
    if !(size.is_normal() && (of_positions.sum() + of_gradients.sum()).is_finite()) {
        return None;
    }
    for covariance in [&mut of_positions, &mut of_gradients] {
        *covariance /= size;
        covariance.set_diagonal(&covariance.diagonal().add_scalar(1e-10 / order as f64));
    }
    let eigen = |matrix| SymmetricEigen::try_new(matrix, f64::EPSILON, 100 * order);
    // With cov(h) = RRᵀ and Rᵀ cov(x) R = VΛVᵀ, Σ is FFᵀ for F = R⁻ᵀVΛ^¼.
    let root = of_gradients.cholesky()?.unpack();
    let inner = eigen(root.transpose() * of_positions * &root)?;
    let mut factor = root.tr_solve_lower_triangular(&inner.eigenvectors)?;
    for (mut column, value) in factor.column_iter_mut().zip(&inner.eigenvalues) {
        column *= value.max(0.0).sqrt().sqrt();
    }
    Some(eigen(&factor * factor.transpose())?.eigenvectors)
}

/// The axes that are stretched or squeezed by `least` or more.
fn measure(axes: &DMatrix<f64>, points: Points, least: f64) -> Stretches {
    let [along, gradients_along] = points.map(|points| axes.transpose() * points);
    let mut fit = ScaleFit::new(axes.ncols());
    for (position, gradient) in along.column_iter().zip(gradients_along.column_iter()) {
        fit.add(position.as_slice(), gradient.as_slice());
    }
    let stretches = fit.scales(iter::repeat(1.0));
    let mut found: Vec<_> = iter::zip(axes.column_iter(), stretches)
        .filter(|&(_, stretch)| strength(stretch) >= least)
        .map(|(axis, stretch)| (axis.as_slice().to_vec(), stretch))
        .collect();
    found.sort_by(|a, b| strength(b.1).total_cmp(&strength(a.1)));
    found
}

/// An orthonormal basis of the old directions and a Krylov space of `cov(x) − cov(h)`, whose
/// extreme eigenvectors are the most stretched and the most squeezed.
fn candidates(records: &Records, count: usize, old: &Whitening) -> DMatrix<f64> {
    let dimension = old.centre.len();
    let mut basis: Vec<f64> =
        old.stretched().take(MAX_RANK).flat_map(|(unit, _)| unit).copied().collect();
    let mut last = records.positions[..dimension].to_vec();
    InstructionSet::best().run(
        #[inline(always)]
        || {
            for _ in 0..KRYLOV_STEPS.min(count / 3) {
                let mut next = vec![0.0; dimension];
                for (points, sign) in [(&records.positions, 1.0), (&records.gradients, -1.0)] {
                    for point in points.chunks_exact(dimension).take(count) {
                        add_scaled(&mut next, sign * dot(point, &last), point);
                    }
                }
                let before = dot(&next, &next);
                // Twice, since one pass leaves rounding errors along the basis.
                for _ in 0..2 {
                    for unit in basis.chunks_exact(dimension) {
                        let along = dot(unit, &next);
                        add_scaled(&mut next, -along, unit);
                    }
                }
                let after = dot(&next, &next);
                if !(after.is_normal() && after > 1e-20 * before) {
                    break;
                }
                next.iter_mut().for_each(|value| *value /= after.sqrt());
                basis.extend(&next);
                last = next;
            }
        },
    );
    DMatrix::from_vec(dimension, basis.len() / dimension, basis)
}
