//! Byte-pair encoding's training: merge the commonest pair of neighbours, and repeat.
//!
//! `tokenizers` 1.0 has no trainer, and the separate `tk-train` is written for its pre-releases.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

/// Two neighbouring tokens. Ids below 256 are bytes, and each merge makes the next id.
pub(crate) type Pair = [u32; 2];

#[derive(Default)]
struct Occurrences {
    count: u64,
    /// The words that have held the pair, in order. Some may have lost it since.
    words: Vec<usize>,
}

#[derive(Default)]
struct Pairs {
    occurrences: HashMap<Pair, Occurrences>,
    /// A count here may be too high, since a pair only grows rarer once it is queued.
    queue: BinaryHeap<(u64, Reverse<Pair>)>,
    unqueued: Vec<Pair>,
}

impl Pairs {
    fn add(&mut self, pair: Pair, word: usize, count: u64) {
        let occurrences = self.occurrences.entry(pair).or_insert_with(|| {
            self.unqueued.push(pair);
            Occurrences::default()
        });
        occurrences.count += count;
        if occurrences.words.last() != Some(&word) {
            occurrences.words.push(word);
        }
    }

    fn subtract(&mut self, pair: Pair, count: u64) {
        // The pair being merged is already gone, and can overlap itself, as in `aaa`.
        if let Some(occurrences) = self.occurrences.get_mut(&pair) {
            occurrences.count -= count;
        }
    }

    /// Removes the commonest pair, the lowest among equals, and gives the words that may hold it.
    fn take_commonest(&mut self) -> Option<(Pair, Vec<usize>)> {
        let fresh =
            self.unqueued.drain(..).map(|pair| (self.occurrences[&pair].count, Reverse(pair)));
        self.queue.extend(fresh);
        loop {
            let (queued, Reverse(pair)) = self.queue.pop()?;
            match self.occurrences[&pair].count {
                0 => drop(self.occurrences.remove(&pair)),
                count if count < queued => self.queue.push((count, Reverse(pair))),
                _ => return Some((pair, self.occurrences.remove(&pair)?.words)),
            }
        }
    }
}

/// Up to `most` merges for these words with their counts. The order of the words does not matter.
pub(crate) fn learn(words: impl IntoIterator<Item = (Box<[u8]>, u64)>, most: usize) -> Vec<Pair> {
    let mut words: Vec<(Vec<u32>, u64)> = (words.into_iter())
        .map(|(bytes, count)| (bytes.into_iter().map(u32::from).collect(), count))
        .collect();
    let mut pairs = Pairs::default();
    for (word, (tokens, count)) in words.iter().enumerate() {
        tokens.array_windows().for_each(|&pair| pairs.add(pair, word, *count));
    }

    let mut merges = Vec::new();
    while merges.len() < most
        && let Some((pair, holders)) = pairs.take_commonest()
    {
        let merged = 256 + merges.len() as u32;
        merges.push(pair);
        for word in holders {
            let (tokens, count) = &mut words[word];
            replace(tokens, pair, merged, |lost, gained| {
                pairs.subtract(lost, *count);
                pairs.add(gained, word, *count);
            });
        }
    }
    merges
}

/// Replaces `pair` from left to right, and reports each pair beside it as it was and as it is.
fn replace(tokens: &mut Vec<u32>, pair: Pair, merged: u32, mut report: impl FnMut(Pair, Pair)) {
    let (mut read, mut written) = (0, 0);
    while read < tokens.len() {
        if tokens[read..].starts_with(&pair) {
            if let Some(&before) = tokens[..written].last() {
                report([before, pair[0]], [before, merged]);
            }
            if let Some(&after) = tokens.get(read + 2) {
                report([pair[1], after], [merged, after]);
            }
            read += 1;
            tokens[read] = merged;
        }
        tokens[written] = tokens[read];
        (read, written) = (read + 1, written + 1);
    }
    tokens.truncate(written);
}

#[test]
fn merges_are_those_of_counting_afresh_each_time() {
    // Few letters, so that ties and overlapping pairs abound.
    let word = |seed: u32| {
        (0..seed % 11).map(|at| b"aab c"[(((seed * seed) >> at) % 5) as usize]).collect()
    };
    let words: Vec<(Box<[u8]>, u64)> =
        (0..300).map(|seed| (word(seed), u64::from(seed % 3 + 1))).collect();

    let mut spelled: Vec<Vec<u32>> =
        words.iter().map(|(bytes, _)| bytes.iter().map(|&byte| byte.into()).collect()).collect();
    let mut expected = Vec::new();
    loop {
        let mut counts = HashMap::<Pair, u64>::default();
        for (tokens, (_, count)) in spelled.iter().zip(&words) {
            tokens.array_windows().for_each(|&pair| *counts.entry(pair).or_default() += count);
        }
        let commonest = counts.into_iter().max_by_key(|&(pair, count)| (count, Reverse(pair)));
        let Some((pair, _)) = commonest else { break };
        for tokens in &mut spelled {
            while let Some(at) = tokens.array_windows().position(|&found| found == pair) {
                tokens.splice(at..at + 2, [256 + expected.len() as u32]);
            }
        }
        expected.push(pair);
    }
    assert!(expected.len() > 100);
    assert_eq!(learn(words, usize::MAX), expected);
}
