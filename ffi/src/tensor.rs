//! How C describes a tensor's buffers.

use std::ffi::c_void;

/// How a buffer's elements are stored: one of the SGTULA_FORMAT values.
pub type sgtula_format = u32;
/// float.
pub const SGTULA_FORMAT_F32: sgtula_format = 1;
/// double.
pub const SGTULA_FORMAT_F64: sgtula_format = 2;
/// bfloat16.
pub const SGTULA_FORMAT_BF16: sgtula_format = 3;
/// IEEE binary16.
pub const SGTULA_FORMAT_F16: sgtula_format = 4;
/// One byte a value, with a float scale for every SGTULA_BLOCK_LENGTH values.
pub const SGTULA_FORMAT_BLOCKWISE_8: sgtula_format = 5;
/// The values that share a scale. A tensor's last block may be shorter.
pub const SGTULA_BLOCK_LENGTH: usize = 256;

const _: () = assert!(SGTULA_BLOCK_LENGTH == sgtula_cpu::BLOCK_LEN);

/// Contiguous elements that a call may write to.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_buffer {
    /// It needs the alignment of one element.
    pub data: *mut c_void,
    /// It is ignored if the call needs no such buffer.
    pub format: sgtula_format,
}

/// Contiguous elements that a call only reads.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_const_buffer {
    /// It needs the alignment of one element.
    pub data: *const c_void,
    /// It is ignored if the call needs no such buffer.
    pub format: sgtula_format,
}

/// The buffers of one tensor. Start from zeros, and leave null those that the step does not use.
///
/// A step computes in float, or in double if any weights or state are F64; one list cannot have
/// both F32 and F64 there. Other formats mix freely, and narrow ones are rounded stochastically.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_tensor {
    /// The elements in each buffer. If it is 0, the buffers are not looked at.
    pub length: usize,
    /// The weights, or a chain's position: F32, F64, BF16 or F16.
    pub weights: sgtula_buffer,
    /// The gradients or subgradients: F32, F64, BF16 or F16. Tensors may share them.
    pub gradients: sgtula_const_buffer,
    /// F32 or F64; BF16 unless the step is folded; BLOCKWISE_8 for plain SG-TheoPouLA. It starts as
    /// zeros.
    pub momentum: sgtula_buffer,
    /// For AdamW: F32, F64 or BF16. It starts as zeros.
    pub variance: sgtula_buffer,
    /// Optional, beside BF16 or F16 weights: F32 or F64 values that you first copy from them. The
    /// step updates these, and overwrites the weights with the nearest values.
    pub master: sgtula_buffer,
    /// For a BLOCKWISE_8 momentum: one for each block. They start as zeros.
    pub scales: *mut f32,
    /// Room for later versions.
    pub reserved: [u32; 8],
}
sgtula_stateless::growable!(sgtula_tensor);

/// A kind of step, which says what buffers a tensor has: one of the SGTULA_RULE values.
pub type sgtula_rule = u32;
/// Weights, gradients and momentum.
pub const SGTULA_RULE_THEOPOULA: sgtula_rule = 1;
/// Weights and momentum.
pub const SGTULA_RULE_THEOPOULA_FOLDED: sgtula_rule = 2;
/// Weights, gradients, momentum and variance.
pub const SGTULA_RULE_ADAMW: sgtula_rule = 3;
/// Weights, which are the position, and gradients.
pub const SGTULA_RULE_LANGEVIN: sgtula_rule = 4;
