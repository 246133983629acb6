//! What the chains sample: a subgradient in WGSL, and its data.

use sgtula_core::Error;
use sgtula_core::linear::dot;
use sgtula_core::potentials::{L1, Measurements, PhaseRetrieval};

/// A potential u, known by its subgradient.
///
/// The source defines `fn subgradient(x: Vector) -> Vector`, and may use `DIMENSION`,
/// `alias Vector = array<f32, DIMENSION>` and the read-only `data: array<f32>`.
///
/// If u has a symmetry, the source may define `fn identify(x: Vector) -> Vector`, which picks one of
/// the equivalent points. The moments are then of that point.
///
/// It may also define `fn shortcut(x: Vector) -> Vector`: a point where u is no higher, which steps
/// would be slow to reach. Chains move there when draws lead to a new whitening, so only in warm-up.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// The number of coordinates, up to [`Self::MAX_DIMENSION`].
    pub dimension: usize,
    /// The WGSL.
    pub source: String,
    /// What the source sees as `data`. WGSL has no empty array, so none at all become one zero.
    pub data: Vec<f32>,
}

/// What the ℓ₁ penalty of a complex signal is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PenaltyOn {
    /// Real and imaginary parts apart, as in the paper.
    Parts,
    /// The moduli.
    Moduli,
}

impl Target {
    /// A chain lives in one thread's own memory, of which GPUs have little.
    pub const MAX_DIMENSION: usize = 512;

    /// Refuses a dimension that chains cannot have.
    pub fn check_dimension(dimension: usize) -> Result<(), Error> {
        let fits = (1..=Self::MAX_DIMENSION).contains(&dimension);
        Error::check_setting(fits, "dimension", "from 1 to 512 on a GPU")
    }

    /// A target without data.
    pub fn new(dimension: usize, source: impl Into<String>) -> Self {
        Self { dimension, source: source.into(), data: Vec::new() }
    }

    /// `|x|⁴/4 − |x|²/2 + penalty · ‖x‖₁`.
    pub fn double_well(dimension: usize, penalty: f64) -> Result<Self, Error> {
        L1::new(penalty)?;
        let data = single_precision([penalty])?;
        Ok(Self { data, ..Self::new(dimension, include_str!("double_well.wgsl")) })
    }

    /// The core's [`PhaseRetrieval`] plus `penalty · ‖z‖₁`. The first three arguments are those of
    /// [`Measurements::new`], and draws are aligned to `reference`.
    ///
    /// If every global phase is equally likely, `−(mean y²)² cos φ` is added to hold the phase φ against
    /// the reference near zero. The aligned draws have the same distribution. If not, the
    /// shortcut turns a chain to the phase at which its penalty is least.
    pub fn phase_retrieval(
        real: &[f64],
        imaginary: Option<&[f64]>,
        magnitudes: &[f64],
        reference: &[f64],
        penalty: f64,
        penalty_on: PenaltyOn,
    ) -> Result<Self, Error> {
        PhaseRetrieval::new(Measurements::new(real, imaginary, magnitudes)?, reference)?;
        L1::new(penalty)?;
        let len = real.len() / magnitudes.len();
        let padded = |part: &[f64]| [part, &[0.0; 3][..len.next_multiple_of(4) - len]].concat();
        let has_free_phase =
            imaginary.is_some() && (penalty_on == PenaltyOn::Moduli || penalty == 0.0);
        // This makes the phase about as stiff as the other directions.
        let intensity = dot(magnitudes, magnitudes) / magnitudes.len() as f64;
        let mut data = vec![penalty, if has_free_phase { intensity * intensity } else { 0.0 }];
        data.extend(reference.chunks(len).flat_map(padded));
        for (index, &magnitude) in magnitudes.iter().enumerate() {
            let parts = [real].into_iter().chain(imaginary);
            data.extend(parts.flat_map(|part| padded(&part[index * len..][..len])));
            data.push(magnitude);
        }
        let source = format!(
            "{}const IS_COMPLEX = {};\nconst ON_MODULI = {};\n",
            include_str!("phase_retrieval.wgsl"),
            imaginary.is_some(),
            penalty_on == PenaltyOn::Moduli
        );
        Ok(Self { dimension: reference.len(), source, data: single_precision(data)? })
    }
}

fn single_precision(values: impl IntoIterator<Item = f64>) -> Result<Vec<f32>, Error> {
    let values: Vec<f32> = values.into_iter().map(|value| value as f32).collect();
    let fit = values.iter().all(|value| value.is_finite());
    Error::check_setting(fit, "the target's numbers", "within the range of f32").map(|()| values)
}
