//! What data parallelism needs from an engine such as NCCL or MPI.

use crate::{Error, Ops};

/// The processes of one job, each with a copy of the model. All of them must make the same calls
/// in the same order.
pub trait Ranks<O: Ops> {
    /// This process's number, from 0.
    fn rank(&self) -> usize;
    /// The number of processes.
    fn count(&self) -> usize;

    /// Starts replacing the first `len` values by their mean over the ranks, with the same bits on
    /// each. Until [`Self::finish_means`] no operation may touch `buffer`; others overlap with it.
    fn start_mean(&mut self, ops: &mut O, buffer: &mut O::Floats, len: usize) -> Result<(), Error>;
    /// Orders later operations after every mean that has been started. The host need not wait.
    fn finish_means(&mut self, ops: &mut O) -> Result<(), Error>;

    /// Every rank's `bytes`, which must be equally many, one rank's after another. The host waits.
    fn gather(&mut self, bytes: &[u8]) -> Result<Vec<u8>, Error>;

    /// The last call of a job that ends in good order. It may wait for the others, which dropping
    /// must not: after an error they may never come.
    fn leave(&mut self) {}
}

/// The only rank of a job that needs no engine.
#[derive(Clone, Copy, Debug)]
pub struct Alone;

impl<O: Ops> Ranks<O> for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn count(&self) -> usize {
        1
    }

    fn start_mean(&mut self, _: &mut O, _: &mut O::Floats, _: usize) -> Result<(), Error> {
        Ok(())
    }

    fn finish_means(&mut self, _: &mut O) -> Result<(), Error> {
        Ok(())
    }

    fn gather(&mut self, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        Ok(bytes.into())
    }
}
