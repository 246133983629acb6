//! Errors.

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or a length is wrong. Nothing was changed.
    #[error(transparent)]
    Invalid(#[from] sgtula_core::Error),
    /// A buffer cannot serve. Nothing was changed.
    #[error("{name} {problem}")]
    Buffer {
        /// The buffer at fault.
        name: &'static str,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A target's WGSL is wrong.
    #[error("line {line}, column {column} of the shader: {message}")]
    Shader {
        /// In the target's own text, counted from 1.
        line: u32,
        /// In bytes, counted from 1.
        column: u32,
        /// What the compiler says.
        message: String,
    },
    /// wgpu sees no adapter at all.
    #[error("no GPU adapter was found: install a Vulkan, Metal or DX12 driver")]
    NoAdapter,
    /// There is no hardware, and software is opened only by its number.
    #[error("no GPU was found, only {name}, which is slower than the CPU backend")]
    OnlySoftware {
        /// The first adapter, as it describes itself.
        name: String,
    },
    /// There are fewer adapters than that.
    #[error("there is no adapter {index}: this machine has {count}, numbered from 0")]
    NoSuchAdapter {
        /// The adapter asked for.
        index: u32,
        /// How many there are.
        count: u32,
    },
    /// More than the device allows in one buffer.
    #[error("{wanted} bytes are needed in one buffer, and the device allows {limit}")]
    TooLarge {
        /// The size of the allocation.
        wanted: u128,
        /// The device's limit.
        limit: u64,
    },
    /// An allocation did not fit.
    #[error("the GPU is out of memory")]
    OutOfMemory,
    /// The device was reset, removed or destroyed, and its buffers with it.
    #[error("the GPU device was lost, and must be opened again")]
    DeviceLost,
    /// The driver ended a shader before its time, as lavapipe does after 65,535 turns of its loops.
    #[error(
        "the driver cut the shader's loops short: make the target smaller, or use another adapter"
    )]
    LoopsCutShort,
    /// Any other complaint of wgpu or the driver.
    #[error("wgpu failed: {0}")]
    Device(String),
}

impl Error {
    /// Refuses the buffer `name` unless `holds`.
    pub(crate) fn check_buffer(
        holds: bool,
        name: &'static str,
        problem: &'static str,
    ) -> Result<(), Self> {
        holds.ok_or(Self::Buffer { name, problem })
    }

    pub(crate) fn device(cause: impl ToString) -> Self {
        Self::Device(cause.to_string().split_whitespace().collect::<Vec<_>>().join(" "))
    }
}
