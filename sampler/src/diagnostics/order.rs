//! Sorting the draws, and what follows from their order.

use std::hint::select_unpredictable;

const DIGIT_BITS: u32 = 10;
const DIGITS: usize = 1 << DIGIT_BITS;
const LAST_BIN: u32 = (1 << (2 * DIGIT_BITS)) - 1;
/// A key is a bin's two digits above a draw's index.
const INDEX_BITS: u32 = u64::BITS - 2 * DIGIT_BITS;

/// A value, and where it was before sorting.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Draw {
    pub value: f64,
    pub index: usize,
}

/// A radix sort into bins of equal width. Few draws share a bin, so few need comparing.
#[derive(Clone, Debug, Default)]
pub(super) struct Sorter {
    keys: Vec<u64>,
    spare: Vec<u64>,
}

impl Sorter {
    /// Sorts finite values.
    pub fn sort(&mut self, values: &[f64], sorted: &mut Vec<Draw>) {
        let (least, greatest) = range(values);
        let bins_per_unit = f64::from(LAST_BIN) / (greatest - least);
        // The cast saturates and takes NaN to 0, so the bins keep their order whatever overflows.
        let bin = |value: f64| (((value - least) * bins_per_unit) as u32).min(LAST_BIN);
        self.keys.clear();
        self.keys.extend(
            values.iter().enumerate().map(|(i, &x)| u64::from(bin(x)) << INDEX_BITS | i as u64),
        );
        self.spare.resize(values.len(), 0);
        sort_by_digit::<INDEX_BITS>(&self.keys, &mut self.spare);
        sort_by_digit::<{ INDEX_BITS + DIGIT_BITS }>(&self.spare, &mut self.keys);

        let draw = |key: &u64| {
            let index = (key % (1 << INDEX_BITS)) as usize;
            Draw { value: values[index], index }
        };
        let bins = self.keys.chunk_by_mut(|a, b| a >> INDEX_BITS == b >> INDEX_BITS);
        for bin in bins.filter(|bin| bin.len() > 1) {
            bin.sort_unstable_by(|a, b| draw(a).value.total_cmp(&draw(b).value));
        }
        sorted.clear();
        sorted.extend(self.keys.iter().map(draw));
    }
}

fn range(values: &[f64]) -> (f64, f64) {
    // Plain comparisons are quicker than `min` and `max`, which look out for NaN.
    values.iter().fold((f64::MAX, f64::MIN), |(least, greatest), &value| {
        (if value < least { value } else { least }, if value > greatest { value } else { greatest })
    })
}

/// A stable counting sort.
fn sort_by_digit<const SHIFT: u32>(keys: &[u64], sorted: &mut [u64]) {
    let digit = |key: u64| (key >> SHIFT) as usize % DIGITS;
    let mut places = [0; DIGITS];
    keys.iter().for_each(|&key| places[digit(key)] += 1);
    let mut start = 0;
    for place in &mut places {
        (*place, start) = (start, start + *place);
    }
    for &key in keys {
        let place = &mut places[digit(key)];
        sorted[*place] = key;
        *place += 1;
    }
}

/// The quantile by linear interpolation.
pub(super) fn quantile(sorted: &[Draw], probability: f64) -> f64 {
    let (below, above, _) = neighbours(sorted, probability);
    threshold(sorted, probability).clamp(below, above)
}

/// The quantile as ArviZ rounds it. That can be just under two equal neighbours, and so decides
/// whether repeated draws count towards a tail.
pub(super) fn threshold(sorted: &[Draw], probability: f64) -> f64 {
    let (below, above, weight) = neighbours(sorted, probability);
    (1.0 - weight) * below + weight * above
}

/// The values on either side of a quantile, and the weight of the upper one.
fn neighbours(sorted: &[Draw], probability: f64) -> (f64, f64, f64) {
    let rank = sorted.len() as f64 * probability + (1.0 - probability);
    let at = |rank: usize| sorted[rank.clamp(1, sorted.len()) - 1].value;
    (at(rank as usize), at(rank as usize + 1), rank.fract())
}

/// Sorts the distances from the median of an even number of draws, by merging the two sides.
pub(super) fn fold(sorted: &[Draw], folded: &mut Vec<Draw>) {
    let middle = sorted.len() / 2;
    let median = sorted[middle - 1].value.midpoint(sorted[middle].value);
    folded.resize(sorted.len(), Draw::default());
    let (near, far) = folded.split_at_mut(middle);
    let distance = |place: usize| (sorted[place].value - median).abs();
    let draw = |place: usize| Draw { value: distance(place), ..sorted[place] };
    // Each step waits for the last, so one merge goes outwards while another comes in to meet it.
    let (mut inner_low, mut inner_high) = (middle, middle);
    let (mut outer_low, mut outer_high) = (0, sorted.len() - 1);
    for (nearest, farthest) in near.iter_mut().zip(far.iter_mut().rev()) {
        let low = distance(inner_low - 1) < distance(inner_high);
        *nearest = draw(select_unpredictable(low, inner_low - 1, inner_high));
        inner_low -= usize::from(low);
        inner_high += usize::from(!low);

        let high = distance(outer_low) < distance(outer_high);
        *farthest = draw(select_unpredictable(high, outer_high, outer_low));
        outer_low += usize::from(!high);
        outer_high -= usize::from(high);
    }
}
