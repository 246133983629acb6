//! What the ranks of a run tell each other.

use sgtula_gpt::{Alone, Ops, Ranks};

use crate::Error;

/// The ranks that train one model. All of them must make the same calls in the same order.
pub struct Team<O: Ops>(pub(crate) Box<dyn Ranks<O>>);

impl<O: Ops> Team<O> {
    /// The ranks of an engine.
    pub fn of(ranks: impl Ranks<O> + 'static) -> Self {
        Self(Box::new(ranks))
    }

    /// A process on its own.
    pub fn alone() -> Self {
        Self::of(Alone)
    }

    /// This process's number, and the number of processes.
    pub fn rank_and_count(&self) -> [usize; 2] {
        [self.0.rank(), self.0.count()]
    }

    /// Whether any rank has `flag` set.
    pub fn any(&mut self, flag: bool) -> Result<bool, Error> {
        Ok(self.gather(&[flag.into()])?.contains(&1))
    }

    /// Refuses, on every rank, a named value that is not the same on all.
    pub fn check_same(&mut self, values: &[(&str, String)]) -> Result<(), Error> {
        let hash = |(_, value): &(_, String)| crc32fast::hash(value.as_bytes()).into();
        let all = self.gather(&values.iter().map(hash).collect::<Vec<_>>())?;
        match (0..all.len()).find(|&at| all[at] != all[at % values.len()]) {
            Some(at) => Err(Error::RanksDiffer {
                rank: at / values.len(),
                name: values[at % values.len()].0.into(),
            }),
            None => Ok(()),
        }
    }

    /// Every rank's words, one rank's after another.
    pub(crate) fn gather(&mut self, words: &[u64]) -> Result<Vec<u64>, Error> {
        let bytes = self.0.gather(bytemuck::cast_slice(words))?;
        Ok(bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect())
    }
}
