//! An NVIDIA GPU as a device.

use anyhow::{Context, Result, ensure};
use sgtula_cuda::{AttentionPath, Cuda, CudaOps, DeviceInfo, Nccl};
use sgtula_gpt::{Parameter, Shape, even_share};
use sgtula_trainer::{Settings, Team};

use super::{
    AnyOps, Attention, Backend, Description, GpuMemory, Join, Launch, Memory, Placement, Precision,
};
use crate::machine;
use crate::train::progress::{log, warn};

/// This many rows fill a large GPU many times over, so more would only take memory.
const MOST_PASS_TOKENS: usize = 1 << 16;
const MOST_EVALUATED_TOKENS: usize = 1 << 14;
/// For the code and the buffers of cuBLAS, cuDNN and NCCL.
const LIBRARY_BYTES: u64 = 1 << 30;
/// A micro-batch that is picked leaves room for other programs, and for what the estimate misses.
const USABLE_SHARE: f64 = 0.9;

/// Those that have been opened, which takes too long to repeat for each run of a comparison.
#[derive(Default)]
pub struct Gpus(Vec<Cuda>);

pub struct Gpu {
    cuda: Cuda,
    precision: Precision,
    attention: Attention,
}

/// Fails unless the driver has a GPU that is real.
pub fn find_hardware() -> Result<()> {
    let is_real = |info: &DeviceInfo| !info.name.contains("stand-in");
    ensure!(
        DeviceInfo::all()?.iter().any(is_real),
        "the driver is the stand-in for tests, which only --backend cuda uses"
    );
    Ok(())
}

impl Gpus {
    pub fn choose(&mut self, placement: Placement, launch: Option<&Launch>) -> Result<Gpu> {
        let ordinal = match (placement.device, launch) {
            (Some(ordinal), _) => ordinal,
            // A launcher that shows each rank a single GPU has made the choice.
            (None, Some(launch)) if DeviceInfo::all()?.len() > 1 => {
                launch.local_rank.try_into().context("the local rank is too large")?
            }
            (None, _) => 0,
        };
        CudaOps::check_libraries()?;
        let cuda = match self.0.iter().find(|cuda| cuda.info().ordinal == ordinal) {
            Some(cuda) => cuda.clone(),
            None => Cuda::open(ordinal).inspect(|cuda| self.0.push(cuda.clone()))?,
        };
        Ok(Gpu {
            cuda,
            precision: placement.precision.unwrap_or(Precision::Bf16),
            attention: placement.attention.unwrap_or(Attention::Auto),
        })
    }
}

impl Gpu {
    /// One, if not even that fits. The check of the memory then says so.
    pub fn training_sequences(&self, settings: &Settings, sequences: usize) -> Result<usize> {
        let context = settings.shape.context;
        let most =
            self.most_sequences(context, MOST_PASS_TOKENS, self.training_bytes(settings)?)?;
        Ok(even_share(sequences, most))
    }

    /// At least one. `bytes` is by the tokens of a micro-batch.
    fn most_sequences(
        &self,
        context: usize,
        most_tokens: usize,
        bytes: impl Fn(usize) -> u64,
    ) -> Result<usize> {
        let usable = USABLE_SHARE * self.free_bytes()? as f64;
        let counts: Vec<usize> = (1..=most_tokens / context).collect();
        Ok(counts.partition_point(|count| bytes(count * context) as f64 <= usable).max(1))
    }

    pub fn training_memory(&self, settings: &Settings) -> Result<Memory> {
        let bytes = self.training_bytes(settings)?(settings.pass_tokens());
        // Tensors pass through the host one at a time, with room for a copy on the way.
        let largest = settings.shape.parameters().iter().map(Parameter::size).max().unwrap_or(0);
        Ok(Memory {
            host_bytes: 2 * (size_of::<f32>() * largest) as u64,
            gpu: Some(GpuMemory { bytes, free_bytes: self.free_bytes()? }),
        })
    }

    /// By the tokens of a micro-batch.
    fn training_bytes(&self, settings: &Settings) -> Result<impl Fn(usize) -> u64> {
        let (rules, precision) = (settings.first_rules()?, self.backend_precision());
        let step_losses = (size_of::<f32>() * settings.batch_tokens) as u64;
        Ok(move |tokens| {
            LIBRARY_BYTES
                + step_losses
                + CudaOps::peak_bytes(precision, &settings.shape, tokens, &rules)
        })
    }

    pub fn evaluation_sequences(&self, shape: &Shape, wanted: Option<usize>) -> Result<usize> {
        let bytes = |tokens| {
            LIBRARY_BYTES + CudaOps::evaluation_peak_bytes(self.backend_precision(), shape, tokens)
        };
        let sequences = wanted
            .map_or_else(|| self.most_sequences(shape.context, MOST_EVALUATED_TOKENS, bytes), Ok)?;
        let (needed, remedy) =
            (bytes(sequences * shape.context), "lower --batch-tokens, or use --backend cpu");
        machine::check_gpu_memory(needed as f64, self.free_bytes()?, remedy)?;
        Ok(sequences)
    }

    pub fn open(&self, passes: Option<(&Shape, usize)>) -> Result<(AnyOps, Description)> {
        let mut ops = CudaOps::new(&self.cuda, self.backend_precision())?;
        let mut attention = "plain";
        if let Some((shape, sequences)) = passes.filter(|_| self.attention == Attention::Auto) {
            match ops.prepare_attention(shape, sequences)? {
                AttentionPath::Fused { plain_products } => {
                    attention = "fused";
                    plain_products.iter().for_each(|reason| {
                        log(format_args!("not fusing the squared ReLU: {reason}"))
                    });
                }
                AttentionPath::Plain { reason } => {
                    warn(format_args!("not using fused attention: {reason}"))
                }
            }
        }
        let DeviceInfo { ordinal, name, .. } = self.cuda.info();
        let description = Description {
            backend: Backend::Cuda,
            device: format!("{name} (device {ordinal})"),
            precision: self.precision,
            attention: Some(attention),
        };
        Ok((AnyOps::Cuda(ops.into()), description))
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(self.cuda.free_memory()? as u64)
    }

    fn backend_precision(&self) -> sgtula_cuda::Precision {
        match self.precision {
            Precision::Bf16 => sgtula_cuda::Precision::Bf16,
            Precision::F32 => sgtula_cuda::Precision::F32,
        }
    }
}

impl Join for CudaOps {
    /// Even a single rank goes through NCCL, so that one GPU can try a cluster's set-up.
    fn join(&self, launch: &Launch) -> Result<Team<Self>> {
        let (address, Launch { rank, count, job, .. }) = (launch.meeting_place()?, launch);
        let nccl = Nccl::join(self, *rank, *count, &address, job.as_bytes());
        if let (1, Err(error @ sgtula_cuda::Error::MissingLibrary { .. })) = (count, &nccl) {
            log(format_args!("training alone: {error}"));
            return Ok(Team::alone());
        }
        Ok(Team::of(
            nccl.with_context(|| format!("rank {rank} of {count} cannot join at {address}"))?,
        ))
    }
}
