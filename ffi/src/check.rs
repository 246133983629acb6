//! Checking a list of tensors: formats, pointers and overlaps. It reads none of their memory.

use std::alloc::Layout;
use std::ffi::c_void;

use sgtula_stateless::boundary::Refusal;
use sgtula_stateless::config::Growable;
use sgtula_stateless::pointer::{self, Array};
use sgtula_stateless::status::SGTULA_ERROR_OVERLAP;
use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::tensor::*;

/// cbindgen:ignore
pub type Extent = sgtula_core::Extent<usize>;

/// Leaves room for a role in an extent's label.
const MOST_TENSORS: usize = 1 << 24;
/// The most extents of a call on one tensor.
const FEW: usize = 8;

/// What a buffer is to its tensor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Weights,
    Gradients,
    Momentum,
    Variance,
    Master,
    Scales,
}

impl Role {
    const ALL: [Self; 6] = [
        Self::Weights,
        Self::Gradients,
        Self::Momentum,
        Self::Variance,
        Self::Master,
        Self::Scales,
    ];

    pub fn name(self) -> &'static str {
        ["weights", "gradients", "momentum", "variance", "master", "scales"][self as usize]
    }

    /// Names this buffer of tensor number `index`.
    pub fn of(self, index: usize) -> String {
        format!("the {} of tensor {index}", self.name())
    }
}

/// One buffer of a tensor.
#[derive(Clone, Copy)]
pub struct Span {
    pub data: *mut c_void,
    pub len: usize,
    pub format: sgtula_format,
}

impl Span {
    /// In bytes, once it has been checked.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.len * self.element().size()
    }

    #[inline(always)]
    pub fn element(&self) -> Layout {
        match self.format {
            SGTULA_FORMAT_F32 => Layout::new::<f32>(),
            SGTULA_FORMAT_F64 => Layout::new::<f64>(),
            SGTULA_FORMAT_BF16 | SGTULA_FORMAT_F16 => Layout::new::<u16>(),
            _ => Layout::new::<u8>(),
        }
    }
}

/// The formats that a buffer may have, one bit each, and what to say if it has another.
#[derive(Clone, Copy)]
struct Formats(u32, &'static str);

impl Formats {
    const F32: u32 = 1 << SGTULA_FORMAT_F32;
    const HALVES: Self =
        Self(1 << SGTULA_FORMAT_BF16 | 1 << SGTULA_FORMAT_F16, "BF16 or F16 beside a master");
    const FULL: Self = Self(Self::F32 | 1 << SGTULA_FORMAT_F64, "of format F32 or F64");
    const FLOATS: Self = Self(Self::FULL.0 | Self::HALVES.0, "of format F32, F64, BF16 or F16");
    const STATES: Self = Self(Self::FULL.0 | 1 << SGTULA_FORMAT_BF16, "of format F32, F64 or BF16");
    const MOMENTA: Self = Self(
        Self::STATES.0 | 1 << SGTULA_FORMAT_BLOCKWISE_8,
        "of format F32, F64, BF16 or BLOCKWISE_8",
    );
}

impl sgtula_tensor {
    #[inline(always)]
    pub(crate) fn span(&self, role: Role) -> Span {
        let whole = |sgtula_buffer { data, format }| Span { data, len: self.length, format };
        match role {
            Role::Weights => whole(self.weights),
            Role::Gradients => {
                let sgtula_const_buffer { data, format } = self.gradients;
                whole(sgtula_buffer { data: data.cast_mut(), format })
            }
            Role::Momentum => whole(self.momentum),
            Role::Variance => whole(self.variance),
            Role::Master => whole(self.master),
            Role::Scales => Span {
                data: self.scales.cast(),
                len: self.length.div_ceil(SGTULA_BLOCK_LENGTH),
                format: SGTULA_FORMAT_F32,
            },
        }
    }

    /// What the buffer may be, unless it has no part in such a step.
    #[inline(always)]
    fn formats(&self, role: Role, rule: sgtula_rule) -> Option<Formats> {
        let has_master = !self.master.data.is_null();
        match (role, rule) {
            (Role::Weights, _) if has_master => Some(Formats::HALVES),
            (Role::Master, _) if has_master => Some(Formats::FULL),
            (Role::Gradients, SGTULA_RULE_THEOPOULA_FOLDED) => None,
            (Role::Weights | Role::Gradients, _) => Some(Formats::FLOATS),
            (Role::Momentum, SGTULA_RULE_THEOPOULA) => Some(Formats::MOMENTA),
            (Role::Momentum, SGTULA_RULE_THEOPOULA_FOLDED) => Some(Formats::FULL),
            (Role::Momentum | Role::Variance, SGTULA_RULE_ADAMW) => Some(Formats::STATES),
            (Role::Scales, SGTULA_RULE_THEOPOULA) => {
                (self.momentum.format == SGTULA_FORMAT_BLOCKWISE_8).then_some(Formats::FULL)
            }
            _ => None,
        }
    }
}

/// Tensors whose buffers are fit for one kind of step.
#[derive(Clone, Copy)]
pub struct Checked<'a> {
    tensors: &'a [sgtula_tensor],
    pub is_f64: bool,
}

impl<'a> Checked<'a> {
    /// `tensors` must have passed [`Footprint::add`], which gave `is_f64`, and not overlap.
    pub unsafe fn again(tensors: &'a [sgtula_tensor], is_f64: bool) -> Self {
        Self { tensors, is_f64 }
    }

    /// Checks the caller's list, and that none of it clashes with the call's `other` memory.
    #[inline(always)]
    pub fn new(list: &'a List, rule: sgtula_rule, other: Extent) -> Result<Self> {
        let mut footprint = Footprint::default();
        footprint.extents.reserve(3 * list.tensors.len() + 2);
        let is_f64 = footprint.add(list.tensors, rule)?;
        footprint.extents.push(Extent { label: u32::MAX, ..list.extent });
        footprint.extents.push(Extent { label: u32::MAX, ..other });
        footprint.check_disjoint().map(|()| Self { tensors: list.tensors, is_f64 })
    }

    /// Those that are not empty, whose buffers have therefore been checked, and their places.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (usize, &'a sgtula_tensor)> + use<'a> {
        self.tensors.iter().enumerate().filter(|(_, tensor)| tensor.length > 0)
    }

    /// With the empty ones, whose buffers have not been checked.
    #[inline]
    pub fn all(&self) -> &'a [sgtula_tensor] {
        self.tensors
    }
}

/// The caller's array of tensors.
pub struct List<'a> {
    pub tensors: &'a [sgtula_tensor],
    extent: Extent,
}

impl List<'_> {
    /// `tensors` must follow the header's rules.
    #[inline(always)]
    pub unsafe fn new(tensors: *const sgtula_tensor, count: usize) -> Result<Self> {
        sgtula_core::Error::check_setting(count <= MOST_TENSORS, "count", "at most 2^24")?;
        let array = Array::new("tensors", tensors, count)?;
        // SAFETY: as the caller vouches. A step that would write to the array is refused.
        Ok(Self { tensors: unsafe { array.as_slice() }, extent: array.extent(false) })
    }
}

/// The memory that some tensors use. One tensor needs no allocation.
#[derive(Clone, Default)]
pub struct Footprint {
    extents: SmallVec<[Extent; FEW]>,
    tensors: usize,
}

impl Footprint {
    /// Checks each buffer by itself, and returns whether the tensors compute in `f64`.
    #[inline(always)]
    pub fn add(&mut self, tensors: &[sgtula_tensor], rule: sgtula_rule) -> Result<bool> {
        let mut stored = 0;
        for tensor in tensors {
            let added = self.add_tensor(tensor, rule).map_err(Error::from);
            stored |=
                added.map_err(|error| error.within(format_args!("tensor {}", self.tensors)))?;
            self.tensors += 1;
        }
        match stored & Formats::FULL.0 {
            0 | Formats::F32 => Ok(false),
            both if both == Formats::FULL.0 => {
                Err(Error::invalid("a list's weights and state", "F32 or F64, not both"))
            }
            _ => Ok(true),
        }
    }

    /// Returns the formats of the weights and state.
    #[inline(always)]
    fn add_tensor(
        &mut self,
        tensor: &sgtula_tensor,
        rule: sgtula_rule,
    ) -> std::result::Result<u32, Refusal> {
        tensor.check_reserved("the struct")?;
        if tensor.length == 0 {
            return Ok(0);
        }
        // Spelt out, so that each call is compiled for its role.
        let stored = self.add_buffer(tensor, Role::Weights, rule)?;
        self.add_buffer(tensor, Role::Gradients, rule)?;
        let stored = stored
            | self.add_buffer(tensor, Role::Momentum, rule)?
            | self.add_buffer(tensor, Role::Variance, rule)?
            | self.add_buffer(tensor, Role::Master, rule)?;
        self.add_buffer(tensor, Role::Scales, rule).map(|_| stored)
    }

    /// Returns the bit of the buffer's format, if it is used.
    #[inline(always)]
    fn add_buffer(
        &mut self,
        tensor: &sgtula_tensor,
        role: Role,
        rule: sgtula_rule,
    ) -> std::result::Result<u32, Refusal> {
        let (span, name) = (tensor.span(role), role.name());
        let Some(Formats(allowed, requirement)) = tensor.formats(role, rule) else {
            let is_absent = span.data.is_null();
            return if is_absent {
                Ok(0)
            } else {
                Err(Refusal::invalid(name, "null for this call"))
            };
        };
        pointer::check(name, span.data.addr(), span.len, span.element())?;
        let format = 1_u32.unbounded_shl(span.format);
        if format & allowed == 0 {
            return Err(Refusal::invalid(name, requirement));
        }
        let label = (self.tensors as u32) << 3 | role as u32;
        let start = span.data.addr();
        let end = start + span.size();
        self.extents.push(Extent { start, end, is_written: role != Role::Gradients, label });
        Ok(format)
    }

    #[inline]
    pub fn check_disjoint(&mut self) -> Result {
        // For a few, trying every pair is several times faster than sorting.
        let extents = &mut self.extents[..];
        let clashes_with_later = |(index, extent): (usize, &Extent)| {
            extents[index + 1..].iter().any(|e| e.clashes_with(extent))
        };
        if extents.len() <= FEW && !extents.iter().enumerate().any(clashes_with_later) {
            return Ok(());
        }
        extents.sort_unstable_by_key(|extent| extent.start);
        let Some(clash) = Extent::first_clash(extents) else { return Ok(()) };
        let [first, second] =
            clash.map(|Extent { label, .. }| match Role::ALL.get(label as usize & 7) {
                Some(role) => role.of(label as usize >> 3),
                None => "another argument".into(),
            });
        Err(Error::new(SGTULA_ERROR_OVERLAP, format_args!("{first} and {second} overlap")))
    }

    /// Refuses `bytes` if a step writes to them.
    pub fn check_apart_from(&self, name: &'static str, bytes: &[u8]) -> Result {
        let other = Array::new(name, bytes.as_ptr(), bytes.len())?.extent(false);
        match self.extents.iter().any(|extent| extent.clashes_with(&other)) {
            true => Err(Refusal(SGTULA_ERROR_OVERLAP, [name, " overlaps ", "a tensor"]).into()),
            false => Ok(()),
        }
    }
}
