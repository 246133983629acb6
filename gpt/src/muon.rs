//! Muon's settings and constants. docs/protocol.md gives the step.

/// Muon as the paper ran it: Nesterov momentum, five Polar Express rounds and cautious decay,
/// without nanochat's second-moment normalisation or its schedules for momentum and decay.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Muon {
    /// The rate of a square or wide matrix.
    pub step_size: f64,
    /// The momentum's coefficient.
    pub momentum: f64,
    /// Decays a weight only where the step also takes it towards zero.
    pub weight_decay: f64,
}

impl Muon {
    /// The direction is first divided by this times its Frobenius norm, plus [`Self::NORM_EPSILON`].
    pub const NORM_MARGIN: f64 = 1.01;
    /// See [`Self::NORM_MARGIN`].
    pub const NORM_EPSILON: f64 = 1e-6;
    /// `[a, b, c]` of each round `X ← aX + (bA + cA²)X`, with `A = XXᵀ` (Amsel et al., 2025).
    pub const POLAR_EXPRESS: [[f64; 3]; 5] = [
        [8.156554525, -22.483292926, 15.878769915],
        [4.042929935, -2.808917466, 0.500017845],
        [3.891667802, -2.772484153, 0.506064818],
        [3.285753658, -2.368129493, 0.464490242],
        [2.346541326, -1.709782838, 0.423235512],
    ];

    /// The rate of a matrix with these dimensions. A tall one's is higher.
    pub fn rate_for(&self, rows: usize, columns: usize) -> f64 {
        self.step_size * (rows as f64 / columns as f64).max(1.0).sqrt()
    }
}
