//! The sgtula steps on CPUs: vectorised for the instruction set found at run time, threaded, and
//! over lists of tensors in mixed storage formats.
//!
//! ```
//! use sgtula_cpu::{Cpu, StepKey, Tensor, TheoPouLa, bf16};
//!
//! let cpu = Cpu::with_threads(2)?;
//! let (mut matrix, mut matrix_momentum) = (vec![0.5_f32; 1000], vec![0.0_f32; 1000]);
//! let (mut table, mut table_momentum) = (vec![bf16::ONE; 64], vec![bf16::ZERO; 64]);
//! let (matrix_gradient, table_gradient) = (vec![0.1_f32; 1000], vec![-0.2_f32; 64]);
//!
//! let mut tensors = [
//!     Tensor::theopoula(&mut matrix[..], &matrix_gradient[..], &mut matrix_momentum[..])?,
//!     Tensor::theopoula(&mut table[..], &table_gradient[..], &mut table_momentum[..])?,
//! ];
//! let skipped = cpu.theopoula(&TheoPouLa::default(), StepKey::at(0), &mut tensors)?;
//! assert!(skipped == 0 && matrix[0] < 0.5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A step never allocates, and gives the same bits for any thread count.

mod instruction_set;
#[cfg(feature = "gpt")]
mod ops;
mod pool;
mod prefetch;
mod steps;
mod vector;

use std::num::NonZero;
use std::{io, thread};

pub use half::{bf16, f16};
pub use sgtula_core::storage::BLOCK_LEN;
pub use sgtula_core::{AdamW, Error, Fold, Langevin, Scheme, SquaredNorm, StepKey, TheoPouLa};

pub use instruction_set::InstructionSet;
#[cfg(feature = "gpt")]
pub use ops::{Buffer, CpuOps, TrainingLoad};
pub use steps::{
    AdamWTensor, Chain, Compute, FoldedTensor, Gradients, LangevinTensor, NoiseStream, State,
    Tensor, TheoPouLaTensor, Weights,
};

pub use pool::Job;
use pool::Pool;

/// An instruction set and the threads that run the steps.
///
/// It may be shared. A call that finds the threads busy, or that is made in a forked child, runs
/// on the calling thread alone.
#[derive(Debug)]
pub struct Cpu {
    instruction_set: InstructionSet,
    pool: Pool,
}

impl Cpu {
    /// The most threads that [`Self::with_threads`] starts.
    pub const MAX_THREADS: usize = 1024;

    /// How many threads this process can run at once, up to [`Self::MAX_THREADS`].
    pub fn cores() -> usize {
        thread::available_parallelism().map_or(1, NonZero::get).min(Self::MAX_THREADS)
    }

    /// Runs everything on the calling thread. Making one costs nothing.
    #[inline]
    pub fn single_threaded() -> Self {
        Self { instruction_set: InstructionSet::best(), pool: Pool::default() }
    }

    /// Runs on `threads` threads, the calling one included.
    pub fn with_threads(threads: usize) -> io::Result<Self> {
        if !(1..=Self::MAX_THREADS).contains(&threads) {
            let message = format!("threads must be from 1 to {}", Self::MAX_THREADS);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        Ok(Self { instruction_set: InstructionSet::best(), pool: Pool::new(threads - 1)? })
    }

    /// Runs on another runtime's threads, such as OpenMP's, which would otherwise spin on the cores
    /// that ours need. `run` must call its job on at least one thread and at most `threads`, and
    /// wait for those calls. A job never unwinds. Whether a forked child may use them is up to `run`.
    pub fn on_lent_threads(threads: usize, run: impl Fn(Job) + Send + Sync + 'static) -> Self {
        Self { pool: Pool::lent(threads.min(Self::MAX_THREADS), run), ..Self::single_threaded() }
    }

    /// Uses `instruction_set` in place of the best one.
    pub fn using(self, instruction_set: InstructionSet) -> Self {
        Self { instruction_set, ..self }
    }

    /// The instruction set in use.
    pub fn instruction_set(&self) -> InstructionSet {
        self.instruction_set
    }

    /// The number of threads, the calling one included.
    pub fn threads(&self) -> usize {
        self.pool.threads()
    }

    /// Calls `work` on every item, in any order and on any of the threads.
    pub fn for_each<I: Iterator + Send>(&self, items: I, work: impl Fn(I::Item) + Sync) {
        self.pool.for_each(items, work);
    }
}
