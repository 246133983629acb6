//! The steps' pipelines. Each is compiled when it is first needed, and kept.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use sgtula_core::Scheme;
use wgpu::{BindGroupLayout, ComputePipeline};

use super::plan::{DITHERS, Slot};
use super::tensor::BUFFER_NAMES;
use crate::device::Binding;
use crate::{Error, Format, Gpu, shaders};

pub(super) const PIECE_BINDING: u32 = 4;
pub(super) const SKIPPED_BINDING: u32 = 5;
/// The quads that a thread adds to the norm, so that its workgroup's barriers cost little.
pub(super) const NORM_ROUNDS: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Program {
    TheoPouLa,
    Folded,
    AdamW,
    Langevin(Scheme),
    PartialNorms,
    TotalNorm,
}

/// How a piece's buffers are read and written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Access {
    pub formats: [Option<Format>; 4],
    pub is_wide: bool,
}

/// What a device keeps between steps.
#[derive(Debug, Default)]
pub(crate) struct Cache {
    layouts: OnceLock<Layouts>,
    pipelines: Mutex<HashMap<(Program, Access), ComputePipeline>>,
    last_slot: Mutex<Option<Slot>>,
}

impl Cache {
    pub(super) fn last_slot(&self) -> MutexGuard<'_, Option<Slot>> {
        self.last_slot.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug)]
pub(super) struct Layouts {
    pub plan: BindGroupLayout,
    pub sums: BindGroupLayout,
    langevin: BindGroupLayout,
    theopoula: BindGroupLayout,
    folded: BindGroupLayout,
    adamw: BindGroupLayout,
}

impl Layouts {
    fn new(gpu: &Gpu) -> Self {
        // Gradients are bound as writable too, or they could not share a buffer with the weights.
        let piece = |slots: &[u32]| {
            let buffers =
                slots.iter().chain(&[SKIPPED_BINDING]).map(|&slot| (slot, Binding::ReadWrite));
            gpu.layout(buffers.chain([(PIECE_BINDING, Binding::Uniform)]))
        };
        Self {
            plan: gpu.layout([(0, Binding::MovingUniform)]),
            sums: gpu.layout([(0, Binding::ReadWrite)]),
            langevin: piece(&[0, 1]),
            theopoula: piece(&[0, 1, 2]),
            folded: piece(&[0, 2]),
            adamw: piece(&[0, 1, 2, 3]),
        }
    }

    pub fn piece(&self, access: Access) -> &BindGroupLayout {
        match access.formats {
            [_, _, None, _] => &self.langevin,
            [_, None, ..] => &self.folded,
            [.., None] => &self.theopoula,
            _ => &self.adamw,
        }
    }
}

impl Gpu {
    pub(super) fn layouts(&self) -> Result<&Layouts, Error> {
        if let Some(layouts) = self.cache().layouts.get() {
            return Ok(layouts);
        }
        let layouts = self.guarded(|| Ok(Layouts::new(self)))?;
        Ok(self.cache().layouts.get_or_init(|| layouts))
    }

    pub(super) fn program(
        &self,
        program: Program,
        access: Access,
    ) -> Result<ComputePipeline, Error> {
        let known = || self.cache().pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pipeline) = known().get(&(program, access)) {
            return Ok(pipeline.clone());
        }
        let layouts = self.layouts()?;
        let (plan, piece) = (Some(&layouts.plan), Some(layouts.piece(access)));
        let groups: &[_] = match program {
            Program::PartialNorms => &[plan, piece, Some(&layouts.sums)],
            Program::TotalNorm => &[plan, None, Some(&layouts.sums)],
            _ => &[plan, piece],
        };
        let source = source(self.device(), program, access);
        let pipeline = self.guarded(|| Ok(self.pipeline(&self.module(&source), "main", groups)))?;
        Ok(known().entry((program, access)).or_insert(pipeline).clone())
    }
}

fn source(device: &wgpu::Device, program: Program, access: Access) -> String {
    let scheme = match program {
        Program::Langevin(scheme) => scheme,
        _ => Scheme::Coordinatewise,
    };
    let mut source = shaders::formulas(device, scheme);
    source += &format!("const DITHERS = {DITHERS};\nconst NORM_ROUNDS = {NORM_ROUNDS}u;\n");
    source += include_str!("piece.wgsl");
    // WGSL has no generics, and a function cannot be handed a storage buffer.
    for (slot, (name, format)) in BUFFER_NAMES.into_iter().zip(access.formats).enumerate() {
        let ragged = include_str!("access/ragged.wgsl");
        let template = match (format, access.is_wide) {
            (None, _) => continue,
            (Some(Format::F32), true) => [include_str!("access/wide_f32.wgsl"), ""],
            (Some(Format::Bf16), true) => [include_str!("access/wide_bf16.wgsl"), ""],
            (Some(Format::F32), false) => [include_str!("access/single_f32.wgsl"), ragged],
            (Some(Format::Bf16), false) => [include_str!("access/single_bf16.wgsl"), ragged],
        };
        source += &template.concat().replace("NAME", name).replace("SLOT", &slot.to_string());
    }
    let update = match program {
        Program::PartialNorms => return source + include_str!("entries/partial_norms.wgsl"),
        Program::TotalNorm => return source + include_str!("entries/total_norm.wgsl"),
        Program::TheoPouLa => include_str!("entries/theopoula.wgsl"),
        Program::Folded => include_str!("entries/folded.wgsl"),
        Program::AdamW => include_str!("entries/adamw.wgsl"),
        Program::Langevin(_) => include_str!("entries/langevin.wgsl"),
    };
    source + update + include_str!("entries/each_quad.wgsl")
}
