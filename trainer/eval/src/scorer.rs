//! What the model makes of a prompt's scored tokens.

use sgtula_gpt::{Decoder, Model, Ops};

use crate::Error;
use crate::prompt::{Span, common_length};

/// A part of a prompt that fits in the context.
pub type Window<'a> = Span<&'a [i32]>;

/// How well the model predicts one token.
#[derive(Clone, Copy, Debug)]
pub struct Prediction {
    /// In nats.
    pub loss: f32,
    /// Whether the token has the largest logit. The lowest token wins a tie.
    pub is_likeliest: bool,
}

impl Prediction {
    fn of(token: usize, logits: &[f32]) -> Self {
        let own = logits[token];
        // The soft cap keeps the exponentials in range.
        let total: f64 = logits.iter().map(|logit| f64::from(logit.exp())).sum();
        let is_likeliest = logits[..token].iter().all(|&other| other < own)
            && logits[token..].iter().all(|&other| other <= own);
        Self { loss: (total.ln() - f64::from(own)) as f32, is_likeliest }
    }
}

/// Scores windows one after another, without repeating the work on a prefix that they share.
pub struct Scorer<'a, O: Ops> {
    decoder: Decoder<'a, O>,
    /// The tokens that the decoder holds.
    held: Vec<i32>,
    longest: usize,
}

impl<'a, O: Ops> Scorer<'a, O> {
    pub fn new(ops: &mut O, model: &'a Model<O>) -> Result<Self, Error> {
        // A window's last token is never an input, so even a context of 1 takes two.
        let longest = model.shape().context.max(2);
        Ok(Self { decoder: Decoder::new(ops, model)?, held: Vec::new(), longest })
    }

    pub fn crops(&self, prompt: &Span<Vec<i32>>) -> bool {
        prompt.tokens.len() > self.longest
    }

    /// The windows that between them score each of the prompt's scored tokens once.
    pub fn windows<'p>(&self, prompt: &'p Span<Vec<i32>>) -> Vec<Window<'p>> {
        let Span { tokens, start } = prompt;
        let fits = tokens.len() - start < self.longest;
        let stride = if fits { self.longest } else { self.longest / 2 };
        let window = |start: usize| {
            let end = tokens.len().min(start + stride);
            let cut = end.saturating_sub(self.longest);
            Span { tokens: &tokens[cut..end], start: start - cut }
        };
        (*start..tokens.len()).step_by(stride).map(window).collect()
    }

    pub fn predict(&mut self, ops: &mut O, windows: &[Window]) -> Result<Vec<Prediction>, Error> {
        let mut predictions = Vec::new();
        for &Span { tokens, start } in windows {
            // The token before the scored ones is fed again, because its logits are not kept.
            let kept = common_length([self.held.iter(), tokens[..start - 1].iter()]);
            let inputs = &tokens[kept..tokens.len() - 1];
            self.held.truncate(kept);
            self.decoder.truncate(kept);
            let mut target = start;
            self.decoder.feed_each(ops, inputs, tokens.len() - start, |logits| {
                predictions.push(Prediction::of(tokens[target] as usize, logits));
                target += 1;
            })?;
            self.held.extend(inputs);
        }
        let finite = predictions.iter().all(|prediction| prediction.loss.is_finite());
        if finite { Ok(predictions) } else { Err(Error::NotFinite) }
    }
}

#[cfg(test)]
mod tests {
    use sgtula_cpu::{Cpu, CpuOps};
    use sgtula_gpt::{Batch, Shape};

    use super::*;
    use crate::python::Random;

    /// Initial weights would leave attention without effect.
    fn random_model(ops: &mut CpuOps, context: usize, vocabulary: usize) -> Model<CpuOps> {
        let window_pattern = "SL".into();
        let shape = Shape {
            depth: 2,
            width: 32,
            heads: 2,
            kv_heads: 1,
            context,
            vocabulary,
            window_pattern,
        };
        let mut random = Random::new(1);
        let mut weight = || random.sample(1001, 1)[0] as f32 / 1000.0 - 0.5;
        Model::with_weights(ops, shape, |_, values| {
            values.fill_with(&mut weight);
            Ok::<_, Error>(())
        })
        .unwrap()
    }

    fn prompt(prefix: usize, seed: u32, start: usize, len: usize) -> Span<Vec<i32>> {
        let draws = |seed, count| Random::new(seed).sample(500, count);
        let tokens = [&draws(0, 400)[..prefix], &draws(seed, len - prefix)].concat();
        Span { tokens: tokens.into_iter().map(|token| token as i32).collect(), start }
    }

    fn batch_losses(ops: &mut CpuOps, model: &Model<CpuOps>, window: &Window) -> Vec<f32> {
        let length = window.tokens.len() - 1;
        let mut batch = Batch::new(ops, model, length).unwrap();
        batch.load(ops, &window.tokens[..length], &window.tokens[1..], length).unwrap();
        model.evaluate(ops, &mut batch).unwrap();
        batch.read_losses(ops).unwrap().split_off(window.start - 1)
    }

    #[test]
    fn losses_are_those_of_a_whole_batch() {
        let ops = &mut CpuOps::new(Cpu::single_threaded());
        // The largest vocabulary has room for the logits of fewer positions than are scored.
        for (context, vocabulary) in [(300, 500), (150, 20_000), (7, 500), (1, 500)] {
            let model = random_model(ops, context, vocabulary);
            let mut scorer = Scorer::new(ops, &model).unwrap();
            for prompt in [
                prompt(140, 1, 140, 150),
                prompt(140, 2, 140, 141),
                prompt(135, 3, 139, 145),
                prompt(10, 4, 1, 140),
                prompt(140, 5, 140, 310),
            ] {
                let windows = scorer.windows(&prompt);
                let predictions = scorer.predict(ops, &windows).unwrap();
                assert_eq!(predictions.len(), prompt.tokens.len() - prompt.start);
                let losses = windows.iter().flat_map(|window| batch_losses(ops, &model, window));
                for (prediction, loss) in predictions.iter().zip(losses) {
                    assert!((prediction.loss - loss).abs() < 1e-4, "{prediction:?}, not {loss}");
                }
            }
        }
    }

    #[test]
    fn long_prompts_are_cropped_and_long_spans_slide() {
        let ops = &mut CpuOps::new(Cpu::single_threaded());
        let model = random_model(ops, 4, 10);
        let scorer = Scorer::new(ops, &model).unwrap();
        let check = |len, start, cropped, expected: &[(&[i32], usize)]| {
            let prompt = Span { tokens: (0..len).collect(), start };
            let windows = scorer.windows(&prompt).into_iter();
            assert_eq!(windows.map(|span| (span.tokens, span.start)).collect::<Vec<_>>(), expected);
            assert_eq!(scorer.crops(&prompt), cropped);
        };
        check(4, 1, false, &[(&[0, 1, 2, 3], 1)]);
        check(4, 4, false, &[]);
        check(5, 2, true, &[(&[1, 2, 3, 4], 1)]);
        check(5, 1, true, &[(&[0, 1, 2], 1), (&[1, 2, 3, 4], 2)]);
        check(9, 4, true, &[(&[2, 3, 4, 5], 2), (&[4, 5, 6, 7], 2), (&[5, 6, 7, 8], 3)]);
    }

    #[test]
    fn the_lowest_token_wins_a_tie() {
        let likeliest = |token| Prediction::of(token, &[1.0, 3.0, 3.0, 2.0]).is_likeliest;
        assert_eq!([0, 1, 2, 3].map(likeliest), [false, true, false, false]);
    }
}
