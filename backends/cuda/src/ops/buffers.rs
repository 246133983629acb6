//! The buffers that the model holds.

use std::sync::atomic::{AtomicU64, Ordering};

use half::bf16;
use sgtula_core::Error as Invalid;
use sgtula_gpt::{Group, Parameter};

use crate::{Buffer, Element, Error, Format, Slice, Stream};

/// The type of the activations, and of the factors of every matrix product. Weights, their
/// gradients, the optimiser's state and all sums are `f32` either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// bfloat16.
    #[default]
    Bf16,
    /// `f32`, for checking. It leaves the tensor cores idle.
    F32,
}

impl Precision {
    pub(super) fn format(self) -> Format {
        match self {
            Self::Bf16 => Format::Bf16,
            Self::F32 => Format::F32,
        }
    }

    /// Whether `parameter` has a narrower copy. A table has none: a step reads little of it.
    pub(super) fn copies(self, parameter: &Parameter) -> bool {
        self == Self::Bf16 && matches!(parameter.group, Group::BlockMatrices | Group::Head)
    }
}

/// Values in the type of a [`Precision`].
#[derive(Debug)]
pub enum Activations {
    /// For [`Precision::Bf16`].
    Bf16(Buffer<bf16>),
    /// For [`Precision::F32`].
    F32(Buffer<f32>),
}

impl Activations {
    pub(super) fn zeros(stream: &Stream, precision: Precision, len: usize) -> Result<Self, Error> {
        Ok(match precision {
            Precision::Bf16 => Self::Bf16(stream.zeros(len)?),
            Precision::F32 => Self::F32(stream.zeros(len)?),
        })
    }
}

impl<'a> From<&'a Activations> for Slice<'a> {
    fn from(activations: &'a Activations) -> Self {
        match activations {
            Activations::Bf16(buffer) => buffer.into(),
            Activations::F32(buffer) => buffer.into(),
        }
    }
}

/// Master weights. Those that are a factor of a product in bfloat16 have a copy in that type.
#[derive(Debug)]
pub struct ModelWeights {
    pub(super) master: Buffer<f32>,
    pub(super) copy: Option<Buffer<bf16>>,
}

impl ModelWeights {
    /// What a product reads.
    pub(super) fn factor(&self) -> Slice<'_> {
        self.copy.as_ref().map_or(self.master.as_slice(), Buffer::as_slice)
    }
}

/// Tokens on the device. The host keeps them too, to check their range and to sort them.
#[derive(Debug)]
pub struct Tokens {
    pub(super) device: Buffer<u32>,
    pub(super) host: Vec<u32>,
    /// Changes with every write, and no two buffers share one.
    pub(super) version: u64,
}

impl Tokens {
    pub(super) fn zeros(stream: &Stream, len: usize) -> Result<Self, Error> {
        Ok(Self { device: stream.zeros(len)?, host: vec![0; len], version: new_version() })
    }

    /// Changes the host's copy, and returns what the device's has to take.
    pub(super) fn write(
        &mut self,
        tokens: &[i32],
        start: usize,
    ) -> Result<(Slice<'_>, &[u32]), Error> {
        let place = self.device.as_slice().part(start, tokens.len())?;
        let values = &mut self.host[start..][..tokens.len()];
        values.iter_mut().zip(tokens).for_each(|(value, token)| *value = token.cast_unsigned());
        self.version = new_version();
        Ok((place, values))
    }

    /// The address of `len` tokens from `start` on, if each is in `allowed`.
    pub(super) fn address(
        &self,
        start: usize,
        len: usize,
        allowed: std::ops::Range<i32>,
    ) -> Result<u64, Error> {
        let place = self.device.as_slice().part(start, len)?;
        let inside = |all, token: &u32| all & allowed.contains(&token.cast_signed());
        let fit = self.host[start..][..len].iter().fold(true, inside);
        Invalid::check_setting(fit, "a token", "inside the vocabulary")?;
        Ok(place.operand().address)
    }
}

fn new_version() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Memory that operations take turns to use. It grows until it suits the largest of them, so after
/// the first pass nothing is allocated.
#[derive(Debug, Default)]
pub(super) struct Scratch(Option<Buffer<u8>>);

impl Scratch {
    /// What cuBLAS and cuDNN like best.
    const ALIGNMENT: usize = 256;

    pub fn bytes(parts: &[(Format, usize)]) -> usize {
        parts
            .iter()
            .map(|&(format, len)| (format.size() * len).next_multiple_of(Self::ALIGNMENT))
            .sum()
    }

    /// Separate slices of these formats and lengths, which hold anything.
    pub fn cut<const N: usize>(
        &mut self,
        stream: &Stream,
        parts: [(Format, usize); N],
    ) -> Result<[Slice<'_>; N], Error> {
        let bytes = Self::bytes(&parts);
        // The old one is freed first, which waits for the work that uses it.
        let memory = match self.0.take().filter(|memory| memory.as_slice().len() >= bytes) {
            Some(memory) => memory,
            None => stream.zeros(bytes)?,
        };
        let memory = self.0.insert(memory).as_slice();
        let mut slices = [memory; N];
        for (number, &(format, len)) in parts.iter().enumerate() {
            slices[number] =
                memory.part(Self::bytes(&parts[..number]), len * format.size())?.cast(format);
        }
        Ok(slices)
    }
}

/// Downloads the start of a buffer.
pub(super) fn read<E: Element>(stream: &Stream, from: Slice, len: usize) -> Result<Vec<E>, Error> {
    let from = from.part(0, len)?;
    let mut values = vec![E::default(); len];
    stream.read(from, &mut values).map(|()| values)
}
