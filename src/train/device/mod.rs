//! Where a model runs: the choice of a backend, what it needs, and opening it.

mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod launch;
#[cfg(feature = "mpi")]
mod mpi;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use sgtula_gpt::{Ops, Shape};
use sgtula_trainer::{Settings, Team};

use super::progress::log;
pub use launch::Launch;

/// The flags that say where and how to compute.
#[derive(Args, Clone, Copy, Default)]
pub struct Placement {
    /// Where to run. auto is cuda if this build has it and a GPU opens [default: auto]
    #[arg(long, help_heading = "Device")]
    pub backend: Option<Backend>,
    /// Which GPU, as `sgtula devices` numbers them [default: 0, or the local rank]
    #[arg(long, value_name = "N", help_heading = "Device")]
    pub device: Option<u32>,
    /// What a GPU computes in. Master weights and the optimiser's state are f32 [default: bf16]
    #[arg(long, help_heading = "Device")]
    pub precision: Option<Precision>,
    /// On a GPU. auto is cuDNN's fused attention, if that passes a check [default: auto]
    #[arg(long, help_heading = "Device")]
    pub attention: Option<Attention>,
    /// On the CPU [default: one per core]
    #[arg(long, value_name = "N", help_heading = "Device")]
    pub threads: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Auto,
    Cpu,
    Cuda,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Bf16,
    F32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Attention {
    Auto,
    Plain,
}

/// What this process can compute on, and with whom.
#[derive(Default)]
pub struct Machine {
    pub launch: Option<Launch>,
    #[cfg(feature = "cuda")]
    gpus: cuda::Gpus,
}

/// A backend that has been chosen, and holds no model yet.
pub struct Device {
    kind: Kind,
    pub launch: Option<Launch>,
}

enum Kind {
    Cpu(cpu::Processor),
    #[cfg(feature = "cuda")]
    Cuda(cuda::Gpu),
}

/// What a model would take of the device's memory, beside that of the program and its data.
pub struct Memory {
    pub host_bytes: u64,
    pub gpu: Option<GpuMemory>,
}

#[derive(Clone, Copy)]
pub struct GpuMemory {
    pub bytes: u64,
    pub free_bytes: u64,
}

/// What a run computed on, for its log and its summary.
#[derive(Clone, Serialize)]
pub struct Description {
    pub backend: Backend,
    pub device: String,
    pub precision: Precision,
    /// `fused` or `plain`, on a GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attention: Option<&'static str>,
}

/// A backend's operations. [`with_ops`] runs generic code on them.
pub enum AnyOps {
    Cpu(Box<sgtula_cpu::CpuOps>),
    #[cfg(feature = "cuda")]
    Cuda(Box<sgtula_cuda::CudaOps>),
}

macro_rules! with_ops {
    ($any:expr, |$ops:ident| $work:expr) => {
        match $any {
            $crate::train::device::AnyOps::Cpu(ops) => {
                let $ops = *ops;
                $work
            }
            #[cfg(feature = "cuda")]
            $crate::train::device::AnyOps::Cuda(ops) => {
                let $ops = *ops;
                $work
            }
        }
    };
}
pub(super) use with_ops;

/// A backend that can train together with the other ranks of a launch.
pub trait Join: Ops + Sized {
    /// Waits for them.
    fn join(&self, launch: &Launch) -> Result<Team<Self>>;
}

impl Machine {
    pub fn of_launch(launch: Option<Launch>) -> Self {
        Self {
            launch,
            #[cfg(feature = "cuda")]
            gpus: cuda::Gpus::default(),
        }
    }

    pub fn choose(&mut self, placement: Placement) -> Result<Device> {
        let asks_for_gpu =
            placement.device.is_some() || placement.precision == Some(Precision::Bf16);
        let launch = self.launch.clone();
        let cpu = || Kind::Cpu(cpu::Processor::new(placement.threads, launch.as_ref()));
        let kind = match placement.backend.unwrap_or(Backend::Auto) {
            Backend::Cpu => {
                ensure!(!asks_for_gpu, "--device and --precision bf16 need --backend cuda");
                cpu()
            }
            Backend::Cuda => self.gpu(placement)?,
            #[cfg(feature = "cuda")]
            Backend::Auto => match cuda::find_hardware().map(|()| self.gpu(placement)) {
                Ok(Ok(gpu)) => gpu,
                // A rank that fell back alone would wait for the others in another engine.
                Ok(Err(error)) if rank_count(&launch) > 1 => return Err(error),
                Ok(Err(error)) | Err(error) if asks_for_gpu => return Err(error),
                Ok(Err(error)) | Err(error) => {
                    super::progress::warn(format_args!("not using CUDA: {error:#}"));
                    cpu()
                }
            },
            #[cfg(not(feature = "cuda"))]
            Backend::Auto if asks_for_gpu => self.gpu(placement)?,
            #[cfg(not(feature = "cuda"))]
            Backend::Auto => cpu(),
        };
        Ok(Device { kind, launch })
    }

    #[cfg(feature = "cuda")]
    fn gpu(&mut self, placement: Placement) -> Result<Kind> {
        Ok(Kind::Cuda(self.gpus.choose(placement, self.launch.as_ref())?))
    }

    #[cfg(not(feature = "cuda"))]
    fn gpu(&mut self, _: Placement) -> Result<Kind> {
        anyhow::bail!(crate::machine::CUDA_IS_NOT_BUILT)
    }
}

fn rank_count(launch: &Option<Launch>) -> usize {
    launch.as_ref().map_or(1, |launch| launch.count)
}

impl Device {
    pub fn ranks(&self) -> usize {
        rank_count(&self.launch)
    }

    /// How many of this rank's `sequences` of a step to take at once.
    pub fn training_sequences(&self, settings: &Settings, sequences: usize) -> Result<usize> {
        match &self.kind {
            Kind::Cpu(_) => Ok(settings.shape.micro_batch_sequences(sequences)),
            #[cfg(feature = "cuda")]
            Kind::Cuda(gpu) => gpu.training_sequences(settings, sequences),
        }
    }

    pub fn training_memory(&self, settings: &Settings) -> Result<Memory> {
        match &self.kind {
            Kind::Cpu(cpu) => cpu.training_memory(settings, self.ranks()),
            #[cfg(feature = "cuda")]
            Kind::Cuda(gpu) => gpu.training_memory(settings),
        }
    }

    /// How many sequences to evaluate at once: the `wanted` ones, if they fit, or what suits.
    pub fn evaluation_sequences(&self, shape: &Shape, wanted: Option<usize>) -> Result<usize> {
        match &self.kind {
            Kind::Cpu(_) => cpu::evaluation_sequences(shape, wanted),
            #[cfg(feature = "cuda")]
            Kind::Cuda(gpu) => gpu.evaluation_sequences(shape, wanted),
        }
    }

    /// Ready for passes over this many whole sequences, or without them for decoding.
    pub fn open(
        &self,
        #[cfg_attr(not(feature = "cuda"), expect(unused))] passes: Option<(&Shape, usize)>,
    ) -> Result<(AnyOps, Description)> {
        let (ops, description) = match &self.kind {
            Kind::Cpu(cpu) => cpu.open()?,
            #[cfg(feature = "cuda")]
            Kind::Cuda(gpu) => gpu.open(passes)?,
        };
        log(format_args!("backend: {description}"));
        Ok((ops, description))
    }
}

impl std::fmt::Display for Description {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { device, precision, attention, .. } = self;
        let Some(attention) = attention else { return write!(formatter, "cpu, {device}") };
        let precision = format!("{precision:?}").to_lowercase();
        write!(formatter, "cuda, {device}, {precision}, {attention} attention")
    }
}
