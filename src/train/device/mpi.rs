//! Ranks on CPUs, through MPI. Its calls end the whole job when they fail.

use std::mem;

use anyhow::{Context, Result, ensure};
use mpi::Threading;
use mpi::collective::{CommunicatorCollectives, SystemOperation};
use mpi::environment::Universe;
use mpi::topology::{Communicator, SimpleCommunicator};
use sgtula_cpu::{Buffer, CpuOps};
use sgtula_gpt::{Error, Ranks};

use super::Launch;

/// Values in one reduction. It bounds the copy here, and those that the library makes.
const PIECE_LEN: usize = 1 << 20;

pub struct Mpi {
    /// Dropping this waits for every other rank to do so.
    universe: Option<Universe>,
    world: SimpleCommunicator,
    contribution: Vec<f32>,
}

impl Mpi {
    pub fn join(launch: &Launch) -> Result<Self> {
        // Only this thread calls MPI.
        let (universe, _) =
            mpi::initialize_with_threading(Threading::Funneled).context("MPI has been used")?;
        let ranks =
            Self { world: universe.world(), universe: Some(universe), contribution: Vec::new() };
        let [found, started] = [ranks.count(), launch.count];
        ensure!(
            found == started,
            "{} started {started} ranks, but MPI connects {found}; on CPUs, start them with the \
             mpirun of the library that sgtula was built with, or with `srun --mpi=pmix`",
            launch.launcher
        );
        Ok(ranks)
    }
}

impl Ranks<CpuOps> for Mpi {
    fn rank(&self) -> usize {
        self.world.rank() as usize
    }

    fn count(&self) -> usize {
        self.world.size() as usize
    }

    /// It finishes at once: the cores that would overlap it with backward are the same ones.
    fn start_mean(&mut self, _: &mut CpuOps, buffer: &mut Buffer, len: usize) -> Result<(), Error> {
        buffer.make_dense()?;
        let share = 1.0 / self.count() as f32;
        for piece in buffer[..len].chunks_mut(PIECE_LEN) {
            self.contribution.clear();
            self.contribution.extend(piece.iter().map(|value| share * value));
            self.world.all_reduce_into(&self.contribution[..], piece, SystemOperation::sum());
        }
        Ok(())
    }

    fn finish_means(&mut self, _: &mut CpuOps) -> Result<(), Error> {
        Ok(())
    }

    fn gather(&mut self, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        let mut all = vec![0; self.count() * bytes.len()];
        self.world.all_gather_into(bytes, &mut all[..]);
        Ok(all)
    }

    fn leave(&mut self) {
        self.universe = None;
    }
}

impl Drop for Mpi {
    /// A process that ends without having left makes the launcher end the others.
    fn drop(&mut self) {
        mem::forget(self.universe.take());
    }
}
