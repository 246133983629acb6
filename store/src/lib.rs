//! How sgtula keeps files: whole or not at all, in a directory that one run has to itself.

mod limited;
mod lock;
mod replacement;
#[cfg(feature = "tensors")]
mod tensors;

pub use limited::{read_at_most, read_file_at_most};
pub use lock::Lock;
pub use replacement::{Replacement, replace};
#[cfg(feature = "tensors")]
pub use tensors::safetensors_header;
