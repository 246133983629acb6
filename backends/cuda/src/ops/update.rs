//! An optimiser's step on a group of parameters, as one launch over a list that is kept.

use sgtula_core::{Fold, StepKey};
use sgtula_gpt::ops::{Rule, Updated};

use super::CudaOps;
use crate::{Error, Slice, Stream, Tensor, TensorList, Weights};

/// A list outlives the borrow of its tensors. It is stepped again only when a group has the same
/// buffers, which are then borrowed.
#[derive(Debug)]
struct Kept<const G: usize, const S: usize> {
    places: Vec<(usize, usize)>,
    list: TensorList<'static, G, S>,
    /// Since its counts were last taken.
    stepped: bool,
}

#[derive(Debug, Default)]
struct Shelf<const G: usize, const S: usize>(Vec<Kept<G, S>>);

impl<const G: usize, const S: usize> Shelf<G, S> {
    fn list_of<'a>(
        &mut self,
        stream: &Stream,
        tensors: impl Iterator<Item = Result<Tensor<'a, G, S>, Error>>,
    ) -> Result<&mut TensorList<'static, G, S>, Error> {
        let tensors = tensors.collect::<Result<Vec<_>, _>>()?;
        let place = |slice: &Slice| (slice.as_ptr().addr(), slice.len());
        let places: Vec<_> = tensors.iter().flat_map(Tensor::buffers).map(place).collect();
        let index = self.0.iter().position(|kept| kept.places == places).unwrap_or(self.0.len());
        if index == self.0.len() {
            // SAFETY: see `Kept`.
            #[allow(unsafe_code)]
            let list = unsafe { stream.list(&tensors)?.detached() };
            self.0.push(Kept { places, list, stepped: false });
        }
        self.0[index].stepped = true;
        Ok(&mut self.0[index].list)
    }

    /// Also forgets the lists that the last steps left out.
    fn take_skipped(&mut self, stream: &Stream) -> Result<u64, Error> {
        if self.0.iter().any(|kept| kept.stepped) {
            self.0.retain_mut(|kept| std::mem::take(&mut kept.stepped));
        }
        self.0
            .iter_mut()
            .map(|kept| Ok(stream.take_counts(&mut kept.list)?.skipped_coordinates))
            .sum()
    }
}

#[derive(Debug, Default)]
pub struct Lists {
    folded: Shelf<0, 1>,
    theopoula: Shelf<1, 1>,
    adamw: Shelf<1, 2>,
}

fn weights<'a>(updated: &'a Updated<CudaOps>) -> Weights<'a> {
    let master = updated.weights.master.as_slice();
    updated.weights.copy.as_ref().map_or(master.into(), |copy| Weights::Master(master, copy.into()))
}

impl CudaOps {
    pub(super) fn update_group(
        &mut self,
        rule: &Rule,
        key: StepKey,
        group: &[Updated<Self>],
    ) -> Result<(), Error> {
        group.iter().try_for_each(|updated| updated.check_state(rule))?;
        let (stream, lists, each) = (&self.queue.stream, &mut self.lists, group.iter());
        let name = match rule {
            _ if group.is_empty() => return Ok(()),
            Rule::Muon(settings) => {
                return group.iter().try_for_each(|one| self.muon(settings, one));
            }
            Rule::FoldedTheoPouLa(settings) => {
                let tensors = each.map(|one| Tensor::folded(weights(one), &*one.gradient));
                let list = lists.folded.list_of(stream, tensors)?;
                stream
                    .theopoula_folded(settings, key, Fold::BackwardDecays, list)
                    .map(|()| "folded")
            }
            Rule::TheoPouLa(settings) => {
                let tensors =
                    each.map(|one| Tensor::theopoula(weights(one), &*one.gradient, &one.state[0]));
                stream
                    .theopoula(settings, key, lists.theopoula.list_of(stream, tensors)?)
                    .map(|()| "theopoula")
            }
            Rule::AdamW(settings) => {
                let tensors = each.map(|one| {
                    Tensor::adamw(weights(one), &*one.gradient, &one.state[0], &one.state[1])
                });
                stream.adamw(settings, key, lists.adamw.list_of(stream, tensors)?).map(|()| "adamw")
            }
        }?;
        self.queue.queued(|| name.into())
    }

    pub(super) fn take_all_skipped(&mut self) -> Result<u64, Error> {
        let (stream, Lists { folded, theopoula, adamw }) = (&self.queue.stream, &mut self.lists);
        let by_muon = stream.download(&self.skipped_by_muon)?[0];
        stream.clear(&self.skipped_by_muon)?;
        Ok(by_muon
            + folded.take_skipped(stream)?
            + theopoula.take_skipped(stream)?
            + adamw.take_skipped(stream)?)
    }
}
