//! The sgtula steps on any GPU, through Vulkan, Metal or DX12. Everything here needs the feature
//! `wgpu`.
//!
//! Open a `Gpu`, or make one on your own device. Bind tensors once with `Gpu::list`, and then step
//! them through `Gpu::submit`, or through `Gpu::record` into your own encoder.

#![cfg(feature = "wgpu")]

mod device;
mod error;
mod shaders;
mod steps;

pub use half::bf16;
pub use sgtula_core::{AdamW, Fold, Langevin, Scheme, StepKey, TheoPouLa};
/// The version that [`Gpu::on_device`] takes.
pub use wgpu;

pub use device::{AdapterInfo, Buffer, Element, Format, Gpu, Slice};
pub use error::Error;
pub use steps::{AdamWList, FoldedList, LangevinList, Recorder, Tensor, TensorList, TheoPouLaList};
