//! How sgtula reads files, within limits, and how it keeps them: whole or not at all, in a
//! directory that one run has to itself.

mod destination;
mod lfs;
mod limited;
mod lock;
mod replacement;
#[cfg(feature = "tensors")]
mod tensors;
#[cfg(feature = "text")]
pub mod text;

pub use destination::destination;
pub use lfs::{LFS_POINTER, is_lfs_pointer};
pub use limited::{read_at_most, read_file_at_most};
pub use lock::Lock;
pub use replacement::{Replacement, replace};
#[cfg(feature = "tensors")]
pub use tensors::safetensors_header;
