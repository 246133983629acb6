//! The optimiser's groups, their state and their steps.

use std::ffi::c_void;
use std::mem::discriminant;

use sgtula_cpu::{Cpu, StepKey, TheoPouLa};
use sgtula_stateless::config::{sgtula_adamw_config, sgtula_theopoula_config};
use sgtula_stateless::status::SGTULA_ERROR_RESOURCES;

use crate::borrow::Step;
use crate::check::{Checked, Footprint, Role, Span};
use crate::error::{Error, Result};
use crate::tensor::*;

const MOST_GROUPS: usize = 1024;

#[derive(Default)]
pub struct Optimizer {
    pub(super) groups: Vec<Group>,
    /// Of the caller's buffers in all groups.
    pub(super) footprint: Footprint,
}

pub struct Group {
    pub progress: Progress,
    /// Checked, and pointing into `state`.
    pub tensors: Vec<sgtula_tensor>,
    is_f64: bool,
    length: u64,
    state: Vec<Vec<CacheLine>>,
}

/// All that a group saves but its buffers.
#[derive(Clone, Copy)]
pub struct Progress {
    pub config: Config,
    pub steps: u64,
    /// Over the steps so far.
    pub beta1_product: f64,
}

#[derive(Clone, Copy)]
pub enum Config {
    TheoPouLa(sgtula_theopoula_config),
    AdamW(sgtula_adamw_config),
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

impl Config {
    pub fn other_kind() -> Error {
        Error::invalid("group", "of this kind of optimiser")
    }
}

impl Progress {
    fn next_step(&self) -> (Step, StepKey) {
        match self.config {
            Config::TheoPouLa(config) => {
                let settings = config.settings();
                let earlier_beta1_product =
                    settings.earlier_beta1_product.or(Some(self.beta1_product));
                let settings = TheoPouLa { earlier_beta1_product, ..settings };
                (Step::TheoPouLa(settings), config.key(self.steps))
            }
            Config::AdamW(config) => (Step::AdamW(config.settings()), config.key(self.steps)),
        }
    }

    /// Settings are refused when they are given, so that no step fails between two groups.
    pub fn checked(self) -> Result<Self> {
        let is_product = (0.0..=1.0).contains(&self.beta1_product);
        sgtula_core::Error::check_setting(is_product, "the product of beta1", "from 0 to 1")?;
        match self.config {
            Config::TheoPouLa(config) => config.settings().kernel::<f64>(self.steps).map(drop)?,
            Config::AdamW(config) => config.settings().kernel::<f64>(self.steps).map(drop)?,
        }
        Ok(self)
    }

    fn advance(&mut self) {
        self.steps = self.steps.wrapping_add(1);
        if let Config::TheoPouLa(config) = self.config {
            // Left alone, the product would stick at a subnormal, which is slow to compute with.
            let product = self.beta1_product * config.beta1;
            self.beta1_product = if product.is_normal() { product } else { 0.0 };
        }
    }
}

impl Optimizer {
    pub fn add(&mut self, config: Config, tensors: &[sgtula_tensor]) -> Result {
        let has_room = self.groups.len() < MOST_GROUPS;
        sgtula_core::Error::check_setting(has_room, "an optimiser's groups", "at most 1024")?;
        let progress = Progress { config, steps: 0, beta1_product: 1.0 }.checked()?;
        // The caller gives just the buffers of a Langevin step. They are checked before their
        // lengths are trusted to size the state.
        let mut footprint = self.footprint.clone();
        let is_f64 = footprint.add(tensors, SGTULA_RULE_LANGEVIN)?;
        footprint.check_disjoint()?;

        let mut group =
            Group { progress, tensors: Vec::new(), is_f64, length: 0, state: Vec::new() };
        tensors.iter().try_for_each(|&tensor| group.push(tensor))?;
        let rule = progress.next_step().0.rule();
        group.is_f64 = self.footprint.clone().add(&group.tensors, rule)?;
        self.groups.push(group);
        self.footprint = footprint;
        Ok(())
    }

    pub fn config(&self, group: usize) -> Result<Config> {
        let found = self.groups.get(group).map(|group| group.progress.config);
        found.ok_or_else(|| Error::invalid("group", "one that has been added"))
    }

    pub fn configure(&mut self, group: usize, config: Config) -> Result {
        if discriminant(&self.config(group)?) != discriminant(&config) {
            return Err(Config::other_kind());
        }
        let progress = &mut self.groups[group].progress;
        *progress = Progress { config, ..*progress }.checked()?;
        Ok(())
    }

    /// Those of the first group, which has had them all.
    pub fn steps(&self) -> u64 {
        self.groups.first().map_or(0, |group| group.progress.steps)
    }

    /// The caller's buffers must still follow the header's rules.
    pub unsafe fn step(&mut self, cpu: &Cpu) -> Result<usize> {
        let (mut skipped, mut offset) = (0, 0);
        for group in &mut self.groups {
            let (step, mut key) = group.progress.next_step();
            key.offset = key.offset.wrapping_add(offset);
            // SAFETY: `add` checked the tensors for this kind of step, and the state is ours.
            skipped +=
                unsafe { step.take(cpu, key, Checked::again(&group.tensors, group.is_f64)) }?;
            group.progress.advance();
            offset += group.length;
        }
        Ok(skipped)
    }
}

impl Group {
    /// Adds a tensor, with zeroed state.
    fn push(&mut self, mut tensor: sgtula_tensor) -> Result {
        let full = if self.is_f64 { SGTULA_FORMAT_F64 } else { SGTULA_FORMAT_F32 };
        for state in [&mut tensor.momentum, &mut tensor.variance] {
            state.format = if state.format == 0 { full } else { state.format };
        }
        tensor.momentum.data = self.allocate(tensor.span(Role::Momentum))?;
        if matches!(self.progress.config, Config::AdamW(_)) {
            tensor.variance.data = self.allocate(tensor.span(Role::Variance))?;
        } else if tensor.momentum.format == SGTULA_FORMAT_BLOCKWISE_8 {
            tensor.scales = self.allocate(tensor.span(Role::Scales))?.cast();
        }
        self.length += tensor.length as u64;
        self.tensors.push(tensor);
        Ok(())
    }

    fn allocate(&mut self, span: Span) -> Result<*mut c_void> {
        let count = span.len.div_ceil(size_of::<CacheLine>() / span.element().size());
        let mut lines = Vec::new();
        lines.try_reserve_exact(count).map_err(|_| {
            Error::new(SGTULA_ERROR_RESOURCES, "the optimiser's state does not fit in memory")
        })?;
        lines.resize(count, CacheLine([0; _]));
        Ok(self.state.push_mut(lines).as_mut_ptr().cast())
    }
}
