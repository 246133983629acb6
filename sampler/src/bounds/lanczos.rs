//! The largest eigenvalue of a matrix that is known only by its products.

use nalgebra::{DMatrix, DVector};
use sgtula_core::{Noise, RngNoise};

/// Of the eigenvector's residual, relative to the eigenvalue, whose own error is smaller still.
const TOLERANCE: f64 = 1e-12;

/// Lanczos's method, for a positive semi-definite matrix whose norm is not far from one.
pub fn largest_eigenvalue(order: usize, multiply: impl Fn(&DVector<f64>) -> DVector<f64>) -> f64 {
    // A patterned start could be orthogonal to the eigenvector of a patterned matrix.
    let mut noise = RngNoise::seeded(0, 0);
    let mut basis = vec![DVector::from_fn(order, |_, _| f64::from(noise.normal())).normalize()];
    let (mut diagonal, mut off_diagonal) = (Vec::new(), Vec::new());
    let mut next_check = 1;
    loop {
        let size = basis.len();
        let mut next = multiply(&basis[size - 1]);
        diagonal.push(next.dot(&basis[size - 1]));
        // Twice, because once leaves rounding error that grows.
        for earlier in basis.iter().chain(&basis) {
            next.axpy(-next.dot(earlier), earlier, 1.0);
        }
        let remainder = next.norm();
        let is_exhausted = size == order || remainder <= TOLERANCE * diagonal[0];
        if is_exhausted || size == next_check {
            let (eigenvalue, last_component) = top_of_tridiagonal(&diagonal, &off_diagonal);
            if is_exhausted || remainder * last_component.abs() <= TOLERANCE * eigenvalue {
                return eigenvalue;
            }
            // A check costs size³, so they thin out.
            next_check += 1 + size / 8;
        }
        off_diagonal.push(remainder);
        basis.push(next / remainder);
    }
}

/// The largest eigenvalue, and the last component of its eigenvector.
fn top_of_tridiagonal(diagonal: &[f64], off_diagonal: &[f64]) -> (f64, f64) {
    let size = diagonal.len();
    let entry = |row: usize, column: usize| match row.abs_diff(column) {
        0 => diagonal[row],
        1 => off_diagonal[row.min(column)],
        _ => 0.0,
    };
    let eigen = DMatrix::from_fn(size, size, entry).symmetric_eigen();
    let (top, eigenvalue) = eigen.eigenvalues.argmax();
    (eigenvalue, eigen.eigenvectors[(size - 1, top)])
}
