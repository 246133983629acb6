//! Telling a run that has diverged from one that had a bad batch.

use crate::{Error, Losses, Settings};

/// A loss this many nats above a uniform guess is not chance, even on random tokens.
const MARGIN_NATS: f64 = 1.0;

/// What showed that a run has diverged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it all")]
pub enum Divergence {
    #[error("the loss is not finite")]
    LossNotFinite,
    #[error("the weights or the optimiser's state are not finite")]
    StateNotFinite,
    #[error("the gradients are not finite, step after step")]
    GradientsNotFinite,
    #[error("the loss stays far above that of a uniform guess")]
    WorseThanGuessing,
    #[error("the activations overflow, so the model finds every token equally likely")]
    Overflow,
}

/// Counts the bad steps in a row. Capped logits keep a ruined model's loss finite, so looking
/// for NaN is not enough.
pub(crate) struct Health {
    bad_steps: u64,
    patience: u64,
    uniform_loss: f64,
}

impl Health {
    pub fn new(settings: &Settings) -> Self {
        let uniform_loss = (settings.shape.vocabulary as f64).ln();
        Self { bad_steps: 0, patience: (settings.steps / 4).clamp(3, 20), uniform_loss }
    }

    pub fn symptom(&self, losses: &Losses) -> Option<Divergence> {
        let (loss, [least, most]) = (losses.per_token(), losses.extremes);
        if !loss.is_finite() {
            Some(Divergence::LossNotFinite)
        } else if loss > self.uniform_loss + MARGIN_NATS {
            Some(Divergence::WorseThanGuessing)
        } else {
            // A norm whose squares overflow gives zeros, and with them logits that are all zero.
            (least == most && (loss - self.uniform_loss).abs() < 1e-5)
                .then_some(Divergence::Overflow)
        }
    }

    pub fn observe(&mut self, step: u64, symptom: Option<Divergence>) -> Result<(), Error> {
        self.bad_steps = if symptom.is_some() { self.bad_steps + 1 } else { 0 };
        match symptom {
            Some(cause) if self.bad_steps >= self.patience => Err(Error::Diverged { step, cause }),
            _ => Ok(()),
        }
    }
}
