//! The caller's tensors, and their copies on a GPU.
//!
//! Every unsafe function here needs the caller's buffers to follow the header's rules.

use std::slice;

use sgtula_stateless::config::{
    sgtula_adamw_config, sgtula_langevin_config, sgtula_theopoula_config,
};
use sgtula_wgpu::{
    AdamWList, Buffer, Element, FoldedList, Gpu, LangevinList, Slice, Tensor, TensorList,
    TheoPouLaList, bf16,
};

use super::{SGTULA_PARTS_GRADIENTS, SGTULA_PARTS_STATE, SGTULA_PARTS_WEIGHTS, sgtula_parts};
use crate::check::{Checked, Extent, List, Role, Span, unknown_rule, wrong_rule};
use crate::error::{Error, Result};
use crate::tensor::*;

const ALL_PARTS: sgtula_parts = SGTULA_PARTS_WEIGHTS | SGTULA_PARTS_GRADIENTS | SGTULA_PARTS_STATE;

pub struct MirroredList {
    gpu: Gpu,
    mirrors: Vec<Mirror>,
    kind: Kind,
}

enum Kind {
    TheoPouLa(TheoPouLaList),
    Folded(FoldedList),
    AdamW(AdamWList),
    Langevin(LangevinList),
}

/// One of the caller's buffers, and its copy.
struct Mirror {
    part: sgtula_parts,
    host: Span,
    device: OnDevice,
}

enum OnDevice {
    F32(Buffer<f32>),
    Bf16(Buffer<bf16>),
}

/// Makes the copies of a tensor's buffers.
type Mirrorer<'a> = &'a mut dyn FnMut(Role) -> Result<Slice>;

impl MirroredList {
    pub unsafe fn new(gpu: &Gpu, rule: sgtula_rule, list: &List) -> Result<Self> {
        use Role::{Gradients, Momentum, Variance, Weights};
        let mut mirrors = Vec::new();
        let mut from = Source { gpu, rule, list, mirrors: &mut mirrors };
        let kind = match rule {
            SGTULA_RULE_THEOPOULA => Kind::TheoPouLa(from.list(|copy| {
                Ok(Tensor::theopoula(copy(Weights)?, copy(Gradients)?, copy(Momentum)?)?)
            })?),
            SGTULA_RULE_THEOPOULA_FOLDED => Kind::Folded(
                from.list(|copy| Ok(Tensor::folded(copy(Weights)?, copy(Momentum)?)?))?,
            ),
            SGTULA_RULE_ADAMW => Kind::AdamW(from.list(|copy| {
                Ok(Tensor::adamw(
                    copy(Weights)?,
                    copy(Gradients)?,
                    copy(Momentum)?,
                    copy(Variance)?,
                )?)
            })?),
            SGTULA_RULE_LANGEVIN => Kind::Langevin(
                from.list(|copy| Ok(Tensor::langevin(copy(Weights)?, copy(Gradients)?)?))?,
            ),
            _ => return Err(unknown_rule()),
        };
        let list = Self { gpu: gpu.clone(), mirrors, kind };
        // SAFETY: as the caller vouches.
        unsafe { list.upload(ALL_PARTS) }.map(|()| list)
    }

    pub unsafe fn upload(&self, parts: sgtula_parts) -> Result {
        unsafe fn write<E: Element>(
            gpu: &Gpu,
            Span { data, len, .. }: Span,
            to: &Buffer<E>,
        ) -> Result {
            // SAFETY: the buffer was checked, and has this format.
            Ok(gpu.write(to, unsafe { slice::from_raw_parts(data.cast(), len) })?)
        }
        for mirror in self.chosen(parts, ALL_PARTS, "made of SGTULA_PARTS values")? {
            // SAFETY: as the caller vouches.
            unsafe {
                match &mirror.device {
                    OnDevice::F32(buffer) => write(&self.gpu, mirror.host, buffer),
                    OnDevice::Bf16(buffer) => write(&self.gpu, mirror.host, buffer),
                }
            }?;
            // Without a submission, wgpu would hold a staged copy of every upload until the next step.
            self.gpu.submit(|_| Ok(()))?;
        }
        Ok(())
    }

    pub unsafe fn download(&self, parts: sgtula_parts) -> Result {
        unsafe fn read<E: Element>(
            gpu: &Gpu,
            Span { data, len, .. }: Span,
            from: &Buffer<E>,
        ) -> Result {
            let values = gpu.download::<E>(from)?;
            // SAFETY: the buffer was checked, has this format, and overlaps no other.
            unsafe { slice::from_raw_parts_mut(data.cast(), len) }.copy_from_slice(&values);
            Ok(())
        }
        let writable = SGTULA_PARTS_WEIGHTS | SGTULA_PARTS_STATE;
        // SAFETY: as the caller vouches.
        self.chosen(parts, writable, "the weights, the state or both")?.try_for_each(
            |mirror| unsafe {
                match &mirror.device {
                    OnDevice::F32(buffer) => read(&self.gpu, mirror.host, buffer),
                    OnDevice::Bf16(buffer) => read(&self.gpu, mirror.host, buffer),
                }
            },
        )
    }

    fn chosen(
        &self,
        parts: sgtula_parts,
        allowed: sgtula_parts,
        requirement: &'static str,
    ) -> Result<impl Iterator<Item = &Mirror>> {
        sgtula_core::Error::check_setting(
            parts != 0 && parts & !allowed == 0,
            "parts",
            requirement,
        )?;
        Ok(self.mirrors.iter().filter(move |mirror| mirror.part & parts != 0))
    }

    pub fn take_skipped(&mut self) -> Result<u64> {
        Ok(match &mut self.kind {
            Kind::TheoPouLa(list) => self.gpu.take_skipped(list),
            Kind::Folded(list) => self.gpu.take_skipped(list),
            Kind::AdamW(list) => self.gpu.take_skipped(list),
            Kind::Langevin(list) => self.gpu.take_skipped(list),
        }?)
    }

    pub fn theopoula(&self, config: sgtula_theopoula_config, step: u64) -> Result {
        let Kind::TheoPouLa(list) = &self.kind else { return Err(wrong_rule()) };
        Ok(self.gpu.submit(|steps| steps.theopoula(&config.settings(), config.key(step), list))?)
    }

    pub fn folded(&self, config: sgtula_theopoula_config, step: u64) -> Result {
        let Kind::Folded(list) = &self.kind else { return Err(wrong_rule()) };
        let (settings, fold) = (config.settings(), config.fold()?);
        Ok(self
            .gpu
            .submit(|steps| steps.theopoula_folded(&settings, config.key(step), fold, list))?)
    }

    pub fn adamw(&self, config: sgtula_adamw_config, step: u64) -> Result {
        let Kind::AdamW(list) = &self.kind else { return Err(wrong_rule()) };
        Ok(self.gpu.submit(|steps| steps.adamw(&config.settings(), config.key(step), list))?)
    }

    pub fn langevin(&self, config: sgtula_langevin_config, step: u64) -> Result {
        let Kind::Langevin(list) = &self.kind else { return Err(wrong_rule()) };
        let (settings, scheme) = (config.settings(), config.scheme()?);
        Ok(self.gpu.submit(|steps| steps.langevin(&settings, scheme, config.key(step), list))?)
    }
}

/// What a list is made from, and where its mirrors go.
struct Source<'a> {
    gpu: &'a Gpu,
    rule: sgtula_rule,
    list: &'a List<'a>,
    mirrors: &'a mut Vec<Mirror>,
}

impl Source<'_> {
    fn list<const G: usize, const S: usize>(
        &mut self,
        assemble: impl Fn(Mirrorer) -> Result<Tensor<G, S>>,
    ) -> Result<TensorList<G, S>> {
        let mut tensors = Vec::new();
        for (index, tensor) in Checked::new(self.list, self.rule, Extent::default())?.iter() {
            let made = match tensor.master.data.is_null() {
                true => assemble(&mut |role| self.mirror(tensor.span(role), role)),
                false => Err(Error::invalid("master", "null for this call")),
            };
            tensors.push(made.map_err(|error| error.within(format_args!("tensor {index}")))?);
        }
        Ok(self.gpu.list(&tensors)?)
    }

    fn mirror(&mut self, host: Span, role: Role) -> Result<Slice> {
        let device = match host.format {
            SGTULA_FORMAT_F32 => OnDevice::F32(self.gpu.zeros(host.len)?),
            SGTULA_FORMAT_BF16 => OnDevice::Bf16(self.gpu.zeros(host.len)?),
            _ => return Err(Error::invalid(role.name(), "of format F32 or BF16 on this backend")),
        };
        let part = match role {
            Role::Weights => SGTULA_PARTS_WEIGHTS,
            Role::Gradients => SGTULA_PARTS_GRADIENTS,
            _ => SGTULA_PARTS_STATE,
        };
        Ok(match &self.mirrors.push_mut(Mirror { part, host, device }).device {
            OnDevice::F32(buffer) => buffer.into(),
            OnDevice::Bf16(buffer) => buffer.into(),
        })
    }
}
