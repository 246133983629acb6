//! The sgtula steps on any GPU, through Vulkan, Metal or DX12. All but [`Target`] needs the feature
//! `wgpu`.
//!
//! Open a `Gpu`, or make one on your own device. Bind tensors once with `Gpu::list`, and then step
//! them through `Gpu::submit`, or through `Gpu::record` into your own encoder. `Gpu::chains` runs many
//! Langevin chains on a subgradient in WGSL.

#[cfg(feature = "wgpu")]
mod chains;
#[cfg(feature = "wgpu")]
mod device;
#[cfg(feature = "wgpu")]
mod error;
#[cfg(feature = "wgpu")]
mod shaders;
#[cfg(feature = "wgpu")]
mod steps;
mod targets;

pub use targets::{PenaltyOn, Target};
#[cfg(feature = "wgpu")]
pub use {
    chains::{ChainSettings, Chains, Moments, Pooled, Whitening},
    device::{AdapterInfo, Buffer, Element, Format, Gpu, Slice},
    error::Error,
    half::bf16,
    sgtula_core::{AdamW, Fold, Langevin, Scheme, StepKey, TheoPouLa},
    steps::{AdamWList, FoldedList, LangevinList, Recorder, Tensor, TensorList, TheoPouLaList},
    wgpu,
};
