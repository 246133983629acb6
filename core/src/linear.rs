//! Sums over slices, written so that the compiler can vectorise them.

use core::array;

use crate::Real;

/// Partial sums kept side by side. Their number fixes the rounding on every instruction set.
const PARTS: usize = 8;

/// Adds up `term` of the elements at each index, as far as the shortest slice goes.
#[inline(always)]
#[expect(clippy::indexing_slicing, reason = "the indices are below the arrays' constant lengths")]
pub fn sum_of<T: Real, const N: usize>(slices: [&[T]; N], term: impl Fn([T; N]) -> T) -> T {
    let (mut parts, mut done) = ([T::ZERO; PARTS], 0);
    let len = slices.iter().fold(usize::MAX, |len, slice| len.min(slice.len()));
    let slices: [&[T]; N] = array::from_fn(|slice| slices[slice].get(..len).unwrap_or_default());
    while let Some(chunks) = chunks_at::<T, N, PARTS>(slices, done) {
        for lane in 0..PARTS {
            parts[lane] = parts[lane] + term(array::from_fn(|slice| chunks[slice][lane]));
        }
        done += PARTS;
    }
    // One by one, since a tree of additions makes the compiler choose narrower vectors above.
    let [a, b, c, d, e, f, g, h] = parts;
    let mut sum = a + b + c + d + e + f + g + h;
    for index in done..done + PARTS - 1 {
        let Some(elements) = chunks_at::<T, N, 1>(slices, index) else { break };
        sum = sum + term(array::from_fn(|slice| elements[slice][0]));
    }
    sum
}

/// `LEN` elements of each slice from `start` on, if they all have so many.
#[inline(always)]
fn chunks_at<T: Real, const N: usize, const LEN: usize>(
    slices: [&[T]; N],
    start: usize,
) -> Option<[[T; LEN]; N]> {
    let mut chunks = [[T::ZERO; LEN]; N];
    for (chunk, slice) in chunks.iter_mut().zip(slices) {
        *chunk = *slice.get(start..)?.first_chunk()?;
    }
    Some(chunks)
}

/// The inner product, as far as the shorter slice goes.
#[inline(always)]
pub fn dot<T: Real>(left: &[T], right: &[T]) -> T {
    sum_of([left, right], |[left, right]| left * right)
}

/// `sums += factor · values`, as far as the shorter slice goes.
#[inline(always)]
pub fn add_scaled<T: Real>(sums: &mut [T], factor: T, values: &[T]) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum = *sum + factor * value;
    }
}
