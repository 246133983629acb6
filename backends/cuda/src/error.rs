//! Errors.

use crate::Format;

/// Why a call failed. Unless the driver or a library failed, the call has queued nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or a length is wrong.
    #[error(transparent)]
    Invalid(#[from] sgtula_core::Error),
    /// A buffer has a format that it may not have.
    #[error("{name} cannot be {found:?} here")]
    Format {
        /// The buffer at fault.
        name: &'static str,
        /// Its format.
        found: Format,
    },
    /// A buffer is not where it has to be.
    #[error("a buffer {0}")]
    Misplaced(&'static str),
    /// The driver sees no GPU.
    #[error("no CUDA device was found: check nvidia-smi and CUDA_VISIBLE_DEVICES")]
    NoDevice,
    /// The loader found the toolkit's stub, which is only for linking.
    #[error(
        "the libcuda.so.1 that was loaded is only a stub: install NVIDIA's driver, and keep the toolkit's stubs out of LD_LIBRARY_PATH"
    )]
    StubDriver,
    /// There are fewer GPUs than that.
    #[error("there is no CUDA device {ordinal}: this machine has {count}, numbered from 0")]
    NoSuchDevice {
        /// The device asked for.
        ordinal: u32,
        /// How many there are.
        count: u32,
    },
    /// The GPU cannot run the kernels.
    #[error("{name} has compute capability {}.{}, but 8.0 or later is needed", .capability.0, .capability.1)]
    OldDevice {
        /// The GPU's name.
        name: String,
        /// Its major and minor version.
        capability: (u32, u32),
    },
    /// The driver cannot load the kernels.
    #[error(
        "the NVIDIA driver supports CUDA {major}.{minor}, but 11.0 or later is needed: update it"
    )]
    OldDriver {
        /// The newest CUDA version that it supports.
        major: i32,
        /// That version's minor number.
        minor: i32,
    },
    /// An allocation did not fit. The device remains usable.
    #[error("the GPU is out of memory: {wanted} bytes were asked for, and {free} are free")]
    OutOfMemory {
        /// The size of the allocation.
        wanted: u128,
        /// What the driver reports as free.
        free: usize,
    },
    /// Steps did nothing, because a value on the device was out of range.
    #[error("{steps} steps were refused on the device, the last because {cause}")]
    Refused {
        /// How many.
        steps: u64,
        /// What was wrong with the last.
        cause: sgtula_core::Error,
    },
    /// One of NVIDIA's libraries is not installed, or is too old.
    #[error(
        "{library} cannot be loaded ({cause}): install it, and put its folder in LD_LIBRARY_PATH"
    )]
    MissingLibrary {
        /// Its name.
        library: &'static str,
        /// What the loader said.
        cause: String,
    },
    /// cuBLAS, cuDNN or NCCL failed.
    #[error("{call} failed with status {code}: {text}")]
    Library {
        /// The library's function.
        call: &'static str,
        /// Its status.
        code: u32,
        /// The library's description.
        text: String,
    },
    /// The ranks of a job could not meet, or one of them has failed.
    #[error("{0}")]
    Ranks(String),
    /// The driver failed. A fault in queued work shows at some later call.
    #[error("{call} failed with CUDA error {code}: {text}")]
    Driver {
        /// The driver's function.
        call: &'static str,
        /// Its `CUresult`.
        code: u32,
        /// The driver's description.
        text: String,
    },
}

#[cfg(feature = "gpt")]
impl From<Error> for sgtula_gpt::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(invalid) => Self::Invalid(invalid),
            other => Self::Backend(Box::new(other)),
        }
    }
}
