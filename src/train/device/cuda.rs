//! An NVIDIA GPU as a device.

use anyhow::{Context, Result, ensure};
use sgtula_cuda::{AttentionPath, Cuda, CudaOps, DeviceInfo, Nccl};
use sgtula_gpt::{Parameter, Shape};
use sgtula_trainer::{Settings, Team};

use super::{
    AnyOps, Attention, Backend, Description, GpuMemory, Join, Launch, Memory, Placement, Precision,
};
use crate::machine;
use crate::train::progress::log;

/// A larger micro-batch gains no speed.
const MOST_PASS_TOKENS: usize = 1 << 16;
const MOST_EVALUATED_TOKENS: usize = 1 << 14;
/// The rest of the free memory is for cuBLAS, cuDNN and NCCL.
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
        let (context, usable) = (settings.shape.context, USABLE_SHARE * self.free_bytes()? as f64);
        let bytes = self.training_bytes(settings)?;
        let counts: Vec<usize> = (1..=sequences.min(MOST_PASS_TOKENS / context)).collect();
        let most = counts.partition_point(|count| bytes(count * context) as f64 <= usable).max(1);
        Ok(sequences.div_ceil(sequences.div_ceil(most)))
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
            step_losses + CudaOps::peak_bytes(precision, &settings.shape, tokens, &rules)
        })
    }

    pub fn evaluation_sequences(&self, shape: &Shape, wanted: Option<usize>) -> Result<usize> {
        // Under bf16 a weight has an f32 master and a narrow copy.
        let [weight_bytes, value_bytes] = match self.precision {
            Precision::Bf16 => [6.0, 2.0],
            Precision::F32 => [4.0, 4.0],
        };
        let weights =
            weight_bytes * shape.parameters().iter().map(Parameter::size).sum::<usize>() as f64;
        let per_sequence = value_bytes * shape.context as f64 * shape.values_per_token() as f64;
        let free = self.free_bytes()?;
        // Half, since the logits and the attention's scores need room too.
        let fitting = ((free as f64 - weights) / 2.0 / per_sequence) as usize;
        let sequences = wanted.unwrap_or(fitting.min(MOST_EVALUATED_TOKENS / shape.context).max(1));
        let needed = weights + sequences as f64 * per_sequence;
        machine::check_gpu_memory(needed, free, "lower --batch-tokens, or use --backend cpu")?;
        Ok(sequences)
    }

    pub fn open(&self, passes: Option<(&Shape, usize)>) -> Result<(AnyOps, Description)> {
        let mut ops = CudaOps::new(&self.cuda, self.backend_precision())?;
        let mut attention = "plain";
        if let Some((shape, sequences)) = passes.filter(|_| self.attention == Attention::Auto) {
            match ops.prepare_attention(shape, sequences)? {
                AttentionPath::Fused => attention = "fused",
                AttentionPath::Plain { reason } => {
                    log(format_args!("not using fused attention: {reason}"))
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
        Ok(Team::of(
            nccl.with_context(|| format!("rank {rank} of {count} cannot join at {address}"))?,
        ))
    }
}
