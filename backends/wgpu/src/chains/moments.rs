//! Moments that have been pooled over all chains.

/// One term's draws in one coordinate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pooled {
    /// Their mean.
    pub mean: f64,
    /// The mean squared distance of a chain's mean from that.
    pub between: f64,
    /// The mean squared distance of a draw from its chain's mean.
    pub within: f64,
}

impl Pooled {
    /// The variance of all draws together.
    pub fn variance(&self) -> f64 {
        self.between + self.within
    }
}

/// The moments of some draws, for each coordinate. All are in whitened coordinates y, in which h is
/// the subgradient of βu and f the scheme's drift.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Moments {
    /// Of the identified position.
    pub quantities: Vec<Pooled>,
    /// Of y.
    pub positions: Vec<Pooled>,
    /// Of h.
    pub subgradients: Vec<Pooled>,
    /// Of h − f, for the bias measure.
    pub remainders: Vec<Pooled>,
    /// Of y (h − f) + λf²/2, for the bias measure.
    pub products: Vec<Pooled>,
    /// Whether any chain skipped a coordinate, because its subgradient was NaN or, in ULA, infinite.
    pub met_undefined: bool,
}

impl Moments {
    pub(super) const TERMS: usize = 5;

    /// `pooled` is what pool.wgsl wrote.
    pub(super) fn new(
        pooled: &[[[f32; 4]; 3]],
        dimension: usize,
        draws: u32,
        met_undefined: bool,
    ) -> Self {
        let term = |number: usize| {
            let quads = &pooled[number * dimension.div_ceil(4)..];
            let coordinate = |index: usize| {
                let [mean, between, squares] =
                    quads[index / 4].map(|quad| f64::from(quad[index % 4]));
                Pooled { mean, between, within: squares / f64::from(draws) }
            };
            Vec::from_fn(dimension, coordinate)
        };
        let [quantities, positions, subgradients, remainders, products] = std::array::from_fn(term);
        Self { quantities, positions, subgradients, remainders, products, met_undefined }
    }
}
