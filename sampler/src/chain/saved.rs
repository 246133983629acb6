//! A chain as a checkpoint holds it.

use serde::{Deserialize, Serialize};
use sgtula_core::{Oracle, Point, StepKey};

use super::mover::Mover;
use super::target::Target;
use super::warmup::Tuning;
use super::{Chain, Stream, Tally, start, stream_key};
use crate::draws::Store;
use crate::model::Model;
use crate::whitening::Whitening;
use crate::{Error, Keep, Settings};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedMover {
    whitening: Whitening,
    position: Vec<f64>,
    subgradient: Vec<f64>,
    value: f64,
    /// What the potential identified there.
    quantities: Vec<f64>,
    momentum: Vec<f64>,
    threshold: f64,
    steps: u64,
    evaluations: u64,
    normals_used: u64,
}

impl SavedMover {
    pub fn of(mover: &mut Mover) -> Self {
        let Point { position, subgradient, value } = mover.walker.current.point.clone();
        Self {
            quantities: mover.target.identify(&position).into(),
            whitening: mover.target.whitening.clone(),
            position,
            subgradient,
            value,
            momentum: mover.walker.current.momentum.clone(),
            threshold: mover.walker.threshold,
            steps: mover.steps,
            evaluations: mover.target.batch.step,
            normals_used: mover.noise.key().offset,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedChain {
    mover: SavedMover,
    tuning: Tuning,
    tally: Tally,
    /// The CRC-32 of the file of draws.
    pub checksum: u32,
}

impl SavedChain {
    pub fn of(chain: &mut Chain) -> Self {
        let mover = chain
            .window
            .as_ref()
            .map_or_else(|| SavedMover::of(&mut chain.mover), |(_, began)| began.clone());
        Self {
            mover,
            tuning: chain.tuning,
            tally: chain.tally.clone(),
            checksum: chain.store.as_ref().map_or(0, Store::checksum),
        }
    }

    /// The chain, unless it was not made by this potential.
    pub fn restore<'a>(
        self,
        model: Model<'a>,
        settings: &Settings,
        index: usize,
    ) -> Result<Option<Chain<'a>>, Error> {
        if !self.fits(&model, settings.keep) {
            return Ok(None);
        }
        let Self { mover: mut saved, tuning, tally, .. } = self;
        saved.whitening.prepare();
        let batch =
            StepKey { step: saved.evaluations, ..stream_key(settings, index, Stream::Batch) };
        let mut target = Target::new(model, settings.inverse_temperature, saved.whitening, batch);
        let mut current =
            Point { position: saved.position, subgradient: saved.subgradient, value: saved.value };
        let identified = target.identify(&current.position);
        if !identified.iter().zip(&saved.quantities).all(|(now, then)| {
            (now - then).abs().total_cmp(&(1e-6 * then.abs())).is_le()
                || now.total_cmp(then).is_eq()
        }) {
            return Ok(None);
        }
        if target.model.oracle != Oracle::Minibatch {
            // Without a value, warm-up keeps an estimate there, which no evaluation gives.
            let kept = current.value;
            current.value = if target.model.oracle == Oracle::Exact { kept } else { 0.0 };
            if !start::gives_again(&mut target, &current)? {
                return Ok(None);
            }
            (current.value, target.batch) = (kept, batch);
        }
        let noise =
            StepKey { offset: saved.normals_used, ..stream_key(settings, index, Stream::Noise) };
        let mut mover = Mover::new(target, current, saved.momentum, saved.threshold, noise);
        mover.steps = saved.steps;
        Ok(Some(Chain { mover, tuning, tally, store: None, window: None }))
    }

    fn fits(&self, model: &Model, keep: Keep) -> bool {
        let (Self { mover, tally, .. }, dimension) = (self, model.dimension);
        let terms = &tally.bias.moments;
        mover.whitening.fits(dimension)
            && mover.quantities.len() == model.quantities
            && [&mover.position, &mover.subgradient, &mover.momentum].map(Vec::len)
                == [dimension; 3]
            && [terms.means.len(), terms.squares.len()] == [3 * dimension; 2]
            && tally
                .batches
                .as_ref()
                .map_or(keep == Keep::Draws, |batches| batches.fits(model.quantities, tally.draws))
    }
}
