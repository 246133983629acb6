//! A step in a storage format, and the bytes that it takes.

use std::fmt;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use sgtula_core::Scheme;
use sgtula_core::storage::BLOCK_LEN;

/// Which step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Step {
    /// SG-TheoPouLA
    Theopoula,
    /// SG-TheoPouLA with the gradient already in the momentum
    Folded,
    /// AdamW
    Adamw,
    /// SG-TULAc, with its noise
    TulaC,
    /// SG-TULAu, with its norm and its noise
    TulaU,
    /// Untamed ULA, with its noise
    Ula,
}

/// How the buffers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Storage {
    /// All f32
    F32,
    /// All f64
    F64,
    /// All bf16, but a folded momentum is f32
    Bf16,
    /// The same with f16 weights and gradients
    F16,
    /// f32 weights and state, with a bf16 copy of the weights and bf16 gradients
    Master,
    /// f32 with an 8-bit momentum, for theopoula only
    #[value(name = "8bit")]
    Blockwise,
}

/// The type of one buffer's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    /// The type that the step computes in.
    Full,
    Bf16,
    F16,
    Blockwise,
}

/// A step in a format that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    pub(crate) step: Step,
    pub(crate) storage: Storage,
}

impl Case {
    /// Refuses a format that the step does not take.
    pub fn new(step: Step, storage: Storage) -> Result<Self> {
        let taken = storage != Storage::Blockwise || step == Step::Theopoula;
        ensure!(taken, "only theopoula has the format 8bit");
        Ok(Self { step, storage })
    }

    /// Every step in every format that it takes.
    pub fn all() -> impl Iterator<Item = Self> {
        Step::value_variants().iter().flat_map(|&step| {
            Storage::value_variants().iter().flat_map(move |&storage| Self::new(step, storage))
        })
    }

    /// SG-TheoPouLA in every format, and every step in `f32`.
    pub fn usual() -> impl Iterator<Item = Self> {
        Self::all().filter(|case| case.step == Step::Theopoula || case.storage == Storage::F32)
    }

    /// The names of its step and its format.
    pub fn names(self) -> [String; 2] {
        [self.step.to_possible_value(), self.storage.to_possible_value()]
            .map(|value| value.expect("no variant is hidden").get_name().to_owned())
    }

    /// Whether its step and its format are among these. An empty list allows all.
    pub fn is_among(self, steps: &[Step], storages: &[Storage]) -> bool {
        (steps.is_empty() || steps.contains(&self.step))
            && (storages.is_empty() || storages.contains(&self.storage))
    }

    /// The memory that a parameter takes.
    pub fn bytes_stored(self) -> f64 {
        let [weights, copy, gradients, states] = self.bytes();
        weights + copy + gradients + states
    }

    /// What a step has to read and write for a parameter.
    pub fn bytes_moved(self) -> f64 {
        let [weights, _, gradients, states] = self.bytes();
        let again = match self.step {
            Step::Folded => 0.0,
            Step::TulaU => weights + gradients,
            _ => states,
        };
        self.bytes_stored() + weights + again
    }

    fn bytes(self) -> [f64; 4] {
        let size = |element| match element {
            Element::Full if self.storage == Storage::F64 => 8.0,
            Element::Full => 4.0,
            Element::Bf16 | Element::F16 => 2.0,
            Element::Blockwise => 1.0 + 4.0 / BLOCK_LEN as f64,
        };
        let buffers = [self.copy(), self.gradients(), self.momentum(), self.variance()];
        let [copy, gradients, momentum, variance] = buffers.map(|e| e.map_or(0.0, size));
        [size(self.weights()), copy, gradients, momentum + variance]
    }

    pub(crate) fn weights(self) -> Element {
        match self.storage {
            Storage::Bf16 => Element::Bf16,
            Storage::F16 => Element::F16,
            _ => Element::Full,
        }
    }

    pub(crate) fn copy(self) -> Option<Element> {
        (self.storage == Storage::Master).then_some(Element::Bf16)
    }

    pub(crate) fn gradients(self) -> Option<Element> {
        (self.step != Step::Folded).then(|| self.copy().unwrap_or(self.weights()))
    }

    pub(crate) fn state(self) -> Element {
        match self.storage {
            Storage::Bf16 | Storage::F16 if self.step != Step::Folded => Element::Bf16,
            Storage::Blockwise => Element::Blockwise,
            _ => Element::Full,
        }
    }

    pub(crate) fn momentum(self) -> Option<Element> {
        matches!(self.step, Step::Theopoula | Step::Folded | Step::Adamw).then(|| self.state())
    }

    pub(crate) fn variance(self) -> Option<Element> {
        (self.step == Step::Adamw).then(|| self.state())
    }

    /// Of a Langevin step.
    pub(crate) fn scheme(self) -> Scheme {
        match self.step {
            Step::TulaC => Scheme::Coordinatewise,
            Step::TulaU => Scheme::Uniform,
            _ => Scheme::Untamed,
        }
    }
}

/// Such as `theopoula-bf16`. The format is left out if it is `f32`.
impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.names(), self.storage) {
            ([step, _], Storage::F32) => formatter.pad(&step),
            (names, _) => formatter.pad(&names.join("-")),
        }
    }
}
