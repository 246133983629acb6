//! Checking a list of tensors: formats, pointers and overlaps. It reads none of their memory.

use std::alloc::Layout;
use std::ffi::c_void;

use sgtula_stateless::boundary::Refusal;
use sgtula_stateless::config::Growable;
use sgtula_stateless::pointer::{self, Array};
use sgtula_stateless::status::SGTULA_ERROR_OVERLAP;

use crate::error::{Error, Result};
use crate::tensor::*;

/// cbindgen:ignore
pub type Extent = sgtula_core::Extent<usize>;

/// Leaves room for a role in an extent's label.
const MOST_TENSORS: usize = 1 << 24;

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

    /// Checks each buffer by itself, and gives `used` its extent. Returns the formats of the weights
    /// and state, one bit each.
    #[inline(always)]
    fn check(
        &self,
        rule: sgtula_rule,
        mut used: impl FnMut(Role, Extent),
    ) -> std::result::Result<u32, Refusal> {
        self.check_reserved("the struct")?;
        if self.length == 0 {
            return Ok(0);
        }
        // Spelt out, so that each call is compiled for its role.
        let stored = self.check_buffer(Role::Weights, rule, &mut used)?;
        self.check_buffer(Role::Gradients, rule, &mut used)?;
        let stored = stored
            | self.check_buffer(Role::Momentum, rule, &mut used)?
            | self.check_buffer(Role::Variance, rule, &mut used)?
            | self.check_buffer(Role::Master, rule, &mut used)?;
        self.check_buffer(Role::Scales, rule, &mut used).map(|_| stored)
    }

    /// Returns the bit of the buffer's format, if it is used.
    #[inline(always)]
    fn check_buffer(
        &self,
        role: Role,
        rule: sgtula_rule,
        used: &mut impl FnMut(Role, Extent),
    ) -> std::result::Result<u32, Refusal> {
        let (span, name) = (self.span(role), role.name());
        let Some(Formats(allowed, requirement)) = self.formats(role, rule) else {
            return span
                .data
                .is_null()
                .then_some(0)
                .ok_or(Refusal::invalid(name, "null for this call"));
        };
        let start = span.data.addr();
        pointer::check(name, start, span.len, span.element())?;
        let format = 1_u32.unbounded_shl(span.format);
        if format & allowed == 0 {
            return Err(Refusal::invalid(name, requirement));
        }
        let is_written = role != Role::Gradients;
        used(role, Extent { start, end: start + span.size(), is_written, label: 0 });
        Ok(format)
    }

    /// The checks of a list that is just this tensor, with no allocation or sort. Returns whether it
    /// computes in `f64`, or `None` to have the general checks find what is wrong.
    #[inline(always)]
    fn check_alone(&self, rule: sgtula_rule, others: [Extent; 2]) -> Option<bool> {
        let (mut earlier, mut is_apart) = ([Extent::default(); Role::ALL.len()], true);
        let stored = self.check(
            rule,
            #[inline(always)]
            |role, extent| {
                for seen in [&others[..], &earlier[..role as usize]] {
                    is_apart &= !seen.iter().any(|other| other.clashes_with(&extent));
                }
                earlier[role as usize] = extent;
            },
        );
        is_f64(stored.ok()?).filter(|_| is_apart && !others[0].clashes_with(&others[1]))
    }
}

/// Whether weights and state of these formats compute in `f64`. They may not have both full formats.
#[inline(always)]
fn is_f64(stored: u32) -> Option<bool> {
    let full = stored & Formats::FULL.0;
    (full != Formats::FULL.0).then_some(full & !Formats::F32 != 0)
}

#[cfg(any(feature = "cuda", feature = "wgpu"))]
pub fn unknown_rule() -> Error {
    Error::invalid("rule", "one of the SGTULA_RULE values")
}

#[cfg(any(feature = "cuda", feature = "wgpu"))]
pub fn wrong_rule() -> Error {
    Error::invalid("list", "made for this step's SGTULA_RULE")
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
        let others = [list.extent, other];
        let is_f64 = match list.tensors {
            [only] if let Some(is_f64) = only.check_alone(rule, others) => is_f64,
            tensors => Footprint::check(tensors, rule, others)?,
        };
        Ok(Self { tensors: list.tensors, is_f64 })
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

/// The memory that some tensors use.
#[derive(Clone, Default)]
pub struct Footprint {
    extents: Vec<Extent>,
    tensors: usize,
}

impl Footprint {
    /// Returns whether the tensors compute in `f64`.
    #[inline(always)]
    fn check(tensors: &[sgtula_tensor], rule: sgtula_rule, others: [Extent; 2]) -> Result<bool> {
        let mut footprint = Self { extents: Vec::with_capacity(4 * tensors.len() + 2), tensors: 0 };
        let is_f64 = footprint.add(tensors, rule)?;
        footprint.extents.extend(others.map(|other| Extent { label: u32::MAX, ..other }));
        footprint.check_disjoint().map(|()| is_f64)
    }

    /// Checks each buffer by itself, and returns whether the tensors compute in `f64`.
    #[inline(always)]
    pub fn add(&mut self, tensors: &[sgtula_tensor], rule: sgtula_rule) -> Result<bool> {
        let mut stored = 0;
        for tensor in tensors {
            let index = self.tensors;
            let checked = tensor.check(rule, |role, extent| {
                self.extents.push(Extent { label: (index as u32) << 3 | role as u32, ..extent });
            });
            stored |=
                checked.map_err(|why| Error::from(why).within(format_args!("tensor {index}")))?;
            self.tensors += 1;
        }
        is_f64(stored)
            .ok_or_else(|| Error::invalid("a list's weights and state", "F32 or F64, not both"))
    }

    pub fn check_disjoint(&mut self) -> Result {
        // The stable sort is the one that profits from buffers that are nearly in order.
        self.extents.sort_by_key(|extent| extent.start);
        let Some(clash) = Extent::first_clash(&self.extents) else { return Ok(()) };
        let [first, second] =
            clash.map(|Extent { label, .. }| match Role::ALL.get(label as usize & 7) {
                Some(role) => role.of(label as usize >> 3),
                None => "another argument".into(),
            });
        Err(Error::new(SGTULA_ERROR_OVERLAP, format_args!("{first} and {second} overlap")))
    }

    /// Refuses another argument that overlaps a tensor, if the call or a step writes to either.
    pub fn check_apart_from(&self, name: &'static str, other: Extent) -> Result {
        let is_apart = !self.extents.iter().any(|extent| extent.clashes_with(&other));
        Ok(is_apart.ok_or(Refusal(SGTULA_ERROR_OVERLAP, [name, " overlaps ", "a tensor"]))?)
    }
}
