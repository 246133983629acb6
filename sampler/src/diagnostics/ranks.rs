//! Rank normalisation.

use distrs::Normal;

use super::order::Draw;

/// Blom's normal scores, each computed when it is first needed.
#[derive(Clone, Debug, Default)]
pub(super) struct NormalScores {
    /// The scores of ranks 1, 1½, 2 and so on to the middle one, or NaN if not yet known.
    lower_half: Vec<f64>,
}

impl NormalScores {
    /// Writes each draw's score at its index. Equal draws share their mean rank. The table holds
    /// for one number of draws only.
    pub fn scatter(&mut self, sorted: &[Draw], scores: &mut [f64]) {
        self.lower_half.resize(sorted.len(), f64::NAN);
        let mut first = 0;
        for (last, draw) in sorted.iter().enumerate() {
            if sorted.get(last + 1).is_none_or(|next| next.value != draw.value) {
                let score = self.score(first + last);
                scores[draw.index] = score;
                sorted[first..last].iter().for_each(|equal| scores[equal.index] = score);
                first = last + 1;
            }
        }
    }

    /// The score of rank `1 + half_steps / 2`.
    #[inline]
    fn score(&mut self, half_steps: usize) -> f64 {
        let count = self.lower_half.len();
        let lower = half_steps.min(2 * (count - 1) - half_steps);
        let score = &mut self.lower_half[lower];
        if score.is_nan() {
            let rank = 1.0 + lower as f64 / 2.0;
            *score = Normal::ppf((rank - 0.375) / (count as f64 + 0.25), 0.0, 1.0);
        }
        if lower == half_steps { *score } else { -*score }
    }
}
