//! The behaviour of CPython that decides nanochat's items, shots and prompts.

use rand_mt::Mt;

/// `random.Random`.
pub struct Random(Mt);

impl Random {
    pub fn new(seed: u32) -> Self {
        Self(Mt::new_with_key([seed]))
    }

    pub fn shuffle<T>(&mut self, values: &mut [T]) {
        for last in (1..values.len()).rev() {
            values.swap(last, self.below(last + 1));
        }
    }

    /// `sample(range(population), count)`.
    pub fn sample(&mut self, population: usize, count: usize) -> Vec<usize> {
        assert!(count <= population);
        if population <= largest_pool(count) {
            let mut pool: Vec<usize> = (0..population).collect();
            return (0..count).map(|_| pool.swap_remove(self.below(pool.len()))).collect();
        }
        let mut chosen = Vec::with_capacity(count);
        while chosen.len() < count {
            let draw = self.below(population);
            if !chosen.contains(&draw) {
                chosen.push(draw);
            }
        }
        chosen
    }

    /// The limit on a bundle's size keeps `bound` under 2³², so one word is enough for a draw.
    fn below(&mut self, bound: usize) -> usize {
        loop {
            let draw = (self.0.next_u32() >> (bound as u32).leading_zeros()) as usize;
            if draw < bound {
                return draw;
            }
        }
    }
}

/// Python draws from a pool while that takes less memory than a set of `count` values would.
fn largest_pool(count: usize) -> usize {
    let table = if count > 5 { 4_usize.pow((3 * count - 1).ilog(4) + 1) } else { 0 };
    21 + table
}

/// `str.isspace`, which adds the four ASCII separators to Unicode's whitespace.
pub fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

/// Every expected value comes from CPython 3.11.7.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shuffles_as_python_does() {
        let mut values: Vec<usize> = (0..1000).collect();
        Random::new(1337).shuffle(&mut values);
        assert_eq!(values[..5], [239, 310, 101, 624, 1]);
        assert_eq!(values[997..], [546, 947, 632]);
    }

    #[test]
    fn samples_as_python_does() {
        assert_eq!(Random::new(1234).sample(1, 1), [0]);
        assert_eq!(Random::new(1234).sample(64, 10), [56, 7, 0, 5, 58, 51, 37, 2, 42, 44]);
        assert_eq!(Random::new(1234).sample(86, 10), [56, 14, 0, 11, 74, 4, 85, 10, 12, 45]);
    }

    #[test]
    fn sampling_goes_from_pool_to_set_where_python_does() {
        for (population, count, checksum) in [
            (21, 5, 14_630),
            (22, 5, 15_477),
            (85, 6, 84_531),
            (86, 6, 87_735),
            (85, 21, 947_813),
            (86, 21, 970_828),
            (277, 22, 3_425_200),
            (278, 22, 3_417_256),
            (10_041, 10, 27_646_276),
        ] {
            let draws = (0..100)
                .flat_map(|seed| Random::new(seed).sample(population, count).into_iter().zip(1..));
            let sum: usize = draws.map(|(value, place)| value * place).sum();
            assert_eq!(sum, checksum, "{count} of {population}");
        }
    }

    #[test]
    fn whitespace_is_pythons() {
        let spaces: Vec<char> = ('\0'..=char::MAX).filter(|&each| is_space(each)).collect();
        let expected = ('\t'..='\r')
            .chain('\x1c'..=' ')
            .chain(['\u{85}', '\u{a0}', '\u{1680}'])
            .chain('\u{2000}'..='\u{200a}')
            .chain(['\u{2028}', '\u{2029}', '\u{202f}', '\u{205f}', '\u{3000}']);
        assert_eq!(spaces, expected.collect::<Vec<_>>());
    }
}
