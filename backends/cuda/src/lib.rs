//! The sgtula steps on NVIDIA GPUs of compute capability 8.0 and later. Everything here needs the
//! feature `cuda`.
//!
//! ```
//! # #[cfg(feature = "cuda")] {
//! use sgtula_cuda::{Cuda, StepKey, Tensor, TheoPouLa};
//!
//! let stream = Cuda::open(0)?.stream()?;
//! let weights = stream.upload(&[0.5_f32; 1000])?;
//! let gradients = stream.upload(&[0.1_f32; 1000])?;
//! let momentum = stream.zeros::<f32>(1000)?;
//!
//! let mut list = stream.list(&[Tensor::theopoula(&weights, &gradients, &momentum)?])?;
//! for step in 0..100 {
//!     stream.theopoula(&TheoPouLa::default(), StepKey::at(step), &mut list)?;
//! }
//! assert_eq!(stream.take_counts(&mut list)?.skipped_coordinates, 0);
//! assert!(stream.download(&weights)?[0] < 0.5);
//! # }
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```
//!
//! A step only queues work: it neither allocates nor waits.

#![cfg_attr(not(feature = "cuda"), no_std)]

#[doc(hidden)]
#[allow(missing_docs)]
pub mod abi;
#[cfg(feature = "cuda")]
mod driver;
#[cfg(feature = "cuda")]
mod error;
#[cfg(feature = "gpt")]
mod libraries;
#[cfg(feature = "gpt")]
mod ops;
#[cfg(feature = "cuda")]
mod steps;

#[cfg(feature = "gpt")]
pub use libraries::nccl::Nccl;
#[cfg(feature = "gpt")]
pub use ops::{Activations, AttentionPath, CudaOps, ModelWeights, Precision, Spent, Tokens};
#[cfg(feature = "cuda")]
pub use {
    abi::Format,
    driver::{Buffer, Cuda, DeviceInfo, Element, Graph, Slice, Stream},
    error::Error,
    half::{bf16, f16},
    sgtula_core::storage::BLOCK_LEN,
    sgtula_core::{AdamW, Fold, Langevin, Scheme, StepKey, TheoPouLa},
    steps::{
        AdamWList, Controls, Counts, FoldedList, LangevinList, State, Tensor, TensorList,
        TheoPouLaList, Weights,
    },
};
