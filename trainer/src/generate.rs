//! Sampling text from a model.

use rand_core::{Rng, SeedableRng};
use rand_pcg::Pcg32;
use sgtula_gpt::{Decoder, Ops};

use crate::{Error, Trained};

/// How to draw each token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// Divides the logits. Lower is more predictable, and 0 takes the likeliest token.
    pub temperature: f32,
    /// Draws only among this many of the likeliest tokens.
    pub top_k: Option<usize>,
    /// Picks the draws.
    pub seed: u64,
}

/// The tokens that a model writes after a prompt, without end. BOS ends a document.
pub struct Generator<'a, O: Ops> {
    trained: &'a Trained<O>,
    decoder: Decoder<'a, O>,
    sampling: Sampling,
    random: Pcg32,
    tokens: Vec<i32>,
    /// How many of the last tokens the decoder has yet to take.
    unseen: usize,
}

impl<'a, O: Ops> Generator<'a, O> {
    /// A prompt that is longer than the context is cut to its end.
    pub fn new(
        ops: &mut O,
        trained: &'a Trained<O>,
        prompt: &str,
        sampling: Sampling,
    ) -> Result<Self, Error> {
        let check = sgtula_core::Error::check_setting;
        check(
            (0.0..=f32::MAX).contains(&sampling.temperature),
            "temperature",
            "finite, and 0 or more",
        )?;
        check(sampling.top_k != Some(0), "top_k", "at least 1")?;
        let Trained { model, tokenizer, starts_with_bos } = trained;
        // A model of one long text has hardly met BOS, so it starts from a new line.
        let mut tokens = Vec::from_iter(starts_with_bos.then(|| tokenizer.bos()));
        tokenizer.encode(
            if prompt.is_empty() && !starts_with_bos { "\n" } else { prompt },
            &mut tokens,
        )?;
        if tokens.is_empty() {
            tokens.push(tokenizer.bos());
        }
        Ok(Self {
            decoder: Decoder::new(ops, model)?,
            random: Pcg32::seed_from_u64(sampling.seed),
            unseen: tokens.len().min(model.shape().context),
            trained,
            sampling,
            tokens,
        })
    }

    /// The next token.
    pub fn next(&mut self, ops: &mut O) -> Result<i32, Error> {
        // Positions are absolute, so a full context starts over from its later half.
        if self.unseen > self.decoder.room() {
            self.decoder.clear();
            self.unseen = self.trained.model.shape().context.div_ceil(2);
            self.tokens.drain(..self.tokens.len() - self.unseen);
        }
        let mut logits = self.decoder.feed(ops, &self.tokens[self.tokens.len() - self.unseen..])?;
        if logits.iter().any(|logit| logit.is_nan()) {
            return Err(Error::NotFinite);
        }
        if !self.trained.starts_with_bos {
            logits[self.trained.tokenizer.bos() as usize] = f32::NEG_INFINITY;
        }
        let token = draw(&logits, &self.sampling, &mut self.random);
        self.tokens.push(token);
        self.unseen = 1;
        Ok(token)
    }
}

fn draw(logits: &[f32], sampling: &Sampling, random: &mut Pcg32) -> i32 {
    let mut candidates: Vec<(i32, f32)> = (0..).zip(logits.iter().copied()).collect();
    let kept = if sampling.temperature == 0.0 { Some(1) } else { sampling.top_k };
    if let Some(kept) = kept.filter(|&kept| kept < candidates.len()) {
        candidates.select_nth_unstable_by(kept - 1, |a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        candidates.truncate(kept);
        // The selection's order may differ between versions of Rust, and the draw must not.
        candidates.sort_unstable_by_key(|candidate| candidate.0);
    }
    let most = candidates.iter().fold(f32::MIN, |most, candidate| most.max(candidate.1));
    let (temperature, mut total) = (sampling.temperature.max(f32::MIN_POSITIVE), 0.0);
    let running = candidates.iter().map(|(_, logit)| {
        total += f64::from(((logit - most) / temperature).exp());
        total
    });
    let running: Vec<f64> = running.collect();
    let point = total * (f64::from(random.next_u32()) + 0.5) / 2_f64.powi(32);
    candidates[running.partition_point(|&sum| sum < point)].0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(temperature: f32, top_k: Option<usize>) -> [f64; 4] {
        let (mut random, mut shares) = (Pcg32::seed_from_u64(1), [0.0; 4]);
        let logits = [1.0_f32, 3.0, 2.0, 0.0].map(f32::ln);
        for _ in 0..30_000 {
            let token = draw(&logits, &Sampling { temperature, top_k, seed: 0 }, &mut random);
            shares[token as usize] += 1.0 / 30_000.0;
        }
        shares
    }

    #[test]
    fn draws_follow_the_tempered_softmax_of_the_top_tokens() {
        for (temperature, top_k, weights) in [
            (0.5, None, [1.0, 9.0, 4.0, 0.0]),
            (1.0, Some(9), [1.0, 3.0, 2.0, 0.0]),
            (1.0, Some(2), [0.0, 3.0, 2.0, 0.0]),
            (0.0, None, [0.0, 1.0, 0.0, 0.0]),
            (1e-40, None, [0.0, 1.0, 0.0, 0.0]),
            (3e38, None, [1.0, 1.0, 1.0, 0.0]),
        ] {
            let (found, total) = (shares(temperature, top_k), weights.iter().sum::<f64>());
            for (share, weight) in found.into_iter().zip(weights) {
                let tolerance = if weight == 0.0 { 0.0 } else { 0.01 };
                assert!((share - weight / total).abs() <= tolerance, "{temperature}: {found:?}");
            }
        }
    }
}
