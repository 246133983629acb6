//! The model's fixed numbers. The CUDA kernels compile this file too.

/// Added to the mean square in every norm: 2⁻²³, in every precision.
pub const NORM_EPSILON: f32 = f32::EPSILON;
/// Logits are `SOFT_CAP · tanh(raw / SOFT_CAP)`.
pub const SOFT_CAP: f32 = 15.0;
/// Queries and keys are each multiplied by this after their norm.
pub const QUERY_KEY_GAIN: f32 = 1.2;
/// The smear's gate reads this many leading channels.
pub const SMEAR_INPUTS: usize = 24;
/// A value table's gate reads this many leading channels.
pub const GATE_INPUTS: usize = 12;
/// A value table's gate is this times a sigmoid.
pub const GATE_RANGE: f32 = 3.0;
