//! Sums with several accumulators, which the compiler can vectorise.

const LANES: usize = 8;

/// The sum of `term` over pairs, from slices of one length.
#[inline(always)]
fn sum_pairs(left: &[f64], right: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..LANES {
            sums[lane] += term(left[lane], right[lane]);
        }
    }
    let rest = left_rest.iter().zip(right_rest).map(|(&left, &right)| term(left, right));
    sums.iter().sum::<f64>() + rest.sum::<f64>()
}

pub(super) fn dot(left: &[f64], right: &[f64]) -> f64 {
    sum_pairs(left, right, |left, right| left * right)
}

/// Subtracts the mean, and returns it.
pub(super) fn centre(values: &mut [f64]) -> f64 {
    let mean = sum_pairs(values, values, |value, _| value) / values.len() as f64;
    values.iter_mut().for_each(|value| *value -= mean);
    mean
}
