//! The CPU as a device.

use anyhow::Result;
use sgtula_cpu::{Cpu, CpuOps, TrainingLoad};
use sgtula_gpt::Shape;
use sgtula_trainer::{Settings, Team};

use super::{AnyOps, Backend, Description, Join, Launch, Memory, Precision};
use crate::machine;

/// Keeps an absurd count, which is refused later, from overflowing the estimate.
const MOST_COUNTED_THREADS: usize = 1 << 12;

pub struct Processor {
    threads: usize,
}

impl Processor {
    pub fn new(threads: Option<usize>, launch: Option<&Launch>) -> Self {
        let threads =
            threads.unwrap_or_else(|| match launch.and_then(|launch| launch.local_count) {
                // The launcher may or may not have bound this rank to cores of its own.
                Some(sharing @ 2..) => Cpu::cores().min(machine::all_cores() / sharing).max(1),
                _ => Cpu::cores(),
            });
        Self { threads }
    }

    pub fn training_memory(&self, settings: &Settings, ranks: usize) -> Result<Memory> {
        let load = TrainingLoad {
            shape: &settings.shape,
            micro_batch_sequences: settings.pass_tokens() / settings.shape.context,
            // A mean over ranks fills every row of the tables' gradients.
            step_tokens: if ranks > 1 { usize::MAX } else { settings.batch_tokens },
            threads: self.threads.min(MOST_COUNTED_THREADS),
        };
        Ok(Memory { host_bytes: load.peak_bytes(settings.first_rules()?), gpu: None })
    }

    pub fn open(&self) -> Result<(AnyOps, Description)> {
        let cpu = machine::cpu(Some(self.threads))?;
        let description = Description {
            backend: Backend::Cpu,
            device: machine::describe(&cpu),
            precision: Precision::F32,
            attention: None,
        };
        Ok((AnyOps::Cpu(CpuOps::new(cpu).into()), description))
    }
}

pub fn evaluation_sequences(shape: &Shape, wanted: Option<usize>) -> Result<usize> {
    let sequences = wanted.unwrap_or(shape.micro_batch_sequences(usize::MAX));
    let bytes = 4.0 * (sequences * shape.context) as f64 * shape.values_per_token() as f64;
    machine::check_memory(bytes, machine::memory(), "lower --batch-tokens")?;
    Ok(sequences)
}

impl Join for CpuOps {
    fn join(&self, launch: &Launch) -> Result<Team<Self>> {
        match launch.count {
            1 => Ok(Team::alone()),
            #[cfg(feature = "mpi")]
            _ => Ok(Team::of(super::mpi::Mpi::join(launch)?)),
            #[cfg(not(feature = "mpi"))]
            count => anyhow::bail!(
                "{} started {count} ranks, and on CPUs they need MPI, which this build lacks; \
                 build sgtula again with `--features mpi` and start it with mpirun, or use \
                 --backend cuda",
                launch.launcher
            ),
        }
    }
}
