//! Packing documents into rows that each start with BOS.

use std::collections::BTreeMap;

const BUFFERED_DOCUMENTS: usize = 1000;

/// Appends rows of `width` tokens, the last of which may be short. Each document starts with BOS.
///
/// As in nanochat, a row takes the longest buffered document that fits, until none does, and then
/// the start of the shortest. Here the rest of that one returns to the buffer behind a new BOS.
pub(crate) fn pack<'a>(
    documents: impl Iterator<Item = &'a [i32]>,
    width: usize,
    rows: &mut Vec<i32>,
) {
    // Documents longer than a row tie, so they are cut in order of arrival, which varies by epoch.
    let key = |body: &[i32], arrival: usize| ((body.len() + 1).min(width + 1), arrival);
    let mut arrivals = documents.enumerate();
    let mut buffer = BTreeMap::new();
    loop {
        for (arrival, document) in arrivals.by_ref().take(BUFFERED_DOCUMENTS - buffer.len()) {
            buffer.insert(key(&document[1..], arrival), (document[0], &document[1..]));
        }
        let room = width - rows.len() % width;
        let fitting = buffer.range(..=(room, usize::MAX)).next_back();
        let length = fitting.map_or(0, |(&(length, _), _)| length);
        let Some((&chosen, &(bos, body))) = buffer.range((length, 0)..).next() else { return };
        buffer.remove(&chosen);

        let (taken, rest) = body.split_at(body.len().min(room - 1));
        rows.push(bos);
        rows.extend_from_slice(taken);
        if !rest.is_empty() {
            buffer.insert(key(rest, chosen.1), (bos, rest));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_that_fits_goes_first_and_the_shortest_is_cut() {
        let documents: [&[i32]; 4] =
            [&[0, 1, 1], &[0, 2, 2, 2, 2, 2, 2, 2, 2], &[0, 3, 3, 3], &[0, 4, 4, 4]];
        let mut rows = Vec::new();
        pack(documents.into_iter(), 6, &mut rows);
        let expected: [&[i32]; 4] =
            [&[0, 3, 3, 3, 0, 1], &[0, 4, 4, 4, 0, 1], &[0, 2, 2, 2, 2, 2], &[0, 2, 2, 2]];
        assert_eq!(rows, expected.concat());
    }
}
