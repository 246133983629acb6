//! Sums over slices, written so that the compiler can vectorise them.

use crate::Real;

/// Partial sums kept side by side. Their number fixes the rounding on every instruction set.
const PARTS: usize = 8;

/// Adds up `term` of the elements at each index, as far as the shortest slice goes.
#[inline(always)]
pub fn sum_of<T: Real, const N: usize>(slices: [&[T]; N], term: impl Fn([T; N]) -> T) -> T {
    let len = slices.iter().fold(usize::MAX, |len, slice| len.min(slice.len()));
    let mut cut = [(&[][..], &[][..]); N];
    for (cut, slice) in cut.iter_mut().zip(slices) {
        *cut = slice.get(..len).unwrap_or_default().as_chunks::<PARTS>();
    }
    let mut sum = T::ZERO;
    if len >= PARTS {
        let mut parts = [T::ZERO; PARTS];
        for chunk in 0..len / PARTS {
            for (lane, part) in parts.iter_mut().enumerate() {
                *part = *part + term(gather(&cut, |cut| cut.0.get(chunk)?.get(lane)));
            }
        }
        sum = total(parts);
    }
    for index in 0..len % PARTS {
        sum = sum + term(gather(&cut, |cut| cut.1.get(index)));
    }
    sum
}

#[inline(always)]
fn total<T: Real>([a, b, c, d, e, f, g, h]: [T; PARTS]) -> T {
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}

#[inline(always)]
fn gather<'a, S, T: Real, const N: usize>(
    sources: &'a [S; N],
    pick: impl Fn(&'a S) -> Option<&'a T>,
) -> [T; N] {
    let mut values = [T::ZERO; N];
    for (value, source) in values.iter_mut().zip(sources) {
        *value = pick(source).copied().unwrap_or_default();
    }
    values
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
