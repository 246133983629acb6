//! The steps. Each is one compute pass, with a dispatch for each piece of its list.

mod list;
mod pieces;
mod plan;
mod programs;
mod tensor;

use sgtula_core::{AdamW, Error as Invalid, Fold, Langevin, Scheme, StepKey, TheoPouLa};
use wgpu::{BufferUsages as Usages, ComputePipeline};

pub use list::{AdamWList, FoldedList, LangevinList, TensorList, TheoPouLaList};
pub(crate) use programs::Cache;
pub use tensor::Tensor;

use crate::shaders::{KernelWords, ToWords, langevin_kernel, padded};
use crate::{Error, Format, Gpu, Slice};
use plan::{NORM_BYTES, Slot};
use programs::{Access, NORM_ROUNDS, Program};

/// Records steps into an encoder, without waiting or reading anything back. A call that is refused
/// has recorded nothing.
#[derive(Debug)]
pub struct Recorder<'a> {
    gpu: &'a Gpu,
    encoder: &'a mut wgpu::CommandEncoder,
    /// Steps share a pass until something else needs the encoder.
    pass: Option<wgpu::ComputePass<'static>>,
    passes: u32,
}

/// Metal loses the device at 4096 unsubmitted command buffers. A pass takes two, and whatever comes
/// between passes more.
const MOST_PASSES: u32 = 1000;

impl Drop for Recorder<'_> {
    /// Only with this does the encoder stay borrowed until the pass has ended.
    fn drop(&mut self) {
        self.pass = None;
    }
}

impl Gpu {
    /// Submits the steps that `record` makes, all at once, and does not wait for them. If it fails,
    /// none is taken.
    pub fn submit<T>(
        &self,
        record: impl FnOnce(&mut Recorder<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.submit_encoded(|encoder| record(&mut self.record(encoder)))
    }

    /// Records into your encoder, which you submit when and in what order you like, once the recorder
    /// has been dropped.
    pub fn record<'a>(&'a self, encoder: &'a mut wgpu::CommandEncoder) -> Recorder<'a> {
        Recorder { gpu: self, encoder, pass: None, passes: 0 }
    }
}

impl Recorder<'_> {
    /// For your own commands between steps, such as the pass that makes the next gradients.
    pub fn encoder(&mut self) -> &mut wgpu::CommandEncoder {
        self.pass = None;
        self.encoder
    }

    /// One step of SG-TheoPouLA.
    pub fn theopoula(
        &mut self,
        settings: &TheoPouLa,
        key: StepKey,
        list: &TheoPouLaList,
    ) -> Result<(), Error> {
        let kernel = settings.kernel::<f32>(key.step)?.to_words();
        self.step(Program::TheoPouLa, padded(&kernel), key, list, |_, _| Ok(()))
    }

    /// One folded step of SG-TheoPouLA.
    pub fn theopoula_folded(
        &mut self,
        settings: &TheoPouLa,
        key: StepKey,
        fold: Fold,
        list: &FoldedList,
    ) -> Result<(), Error> {
        let kernel = settings.folded_kernel::<f32>(key.step, fold)?.to_words();
        self.step(Program::Folded, padded(&kernel), key, list, |_, _| Ok(()))
    }

    /// One step of AdamW.
    pub fn adamw(&mut self, settings: &AdamW, key: StepKey, list: &AdamWList) -> Result<(), Error> {
        let kernel = settings.kernel::<f32>(key.step)?.to_words();
        self.step(Program::AdamW, padded(&kernel), key, list, |_, _| Ok(()))
    }

    /// One Langevin step. SG-TULAu takes one norm over the whole list.
    pub fn langevin(
        &mut self,
        settings: &Langevin,
        scheme: Scheme,
        key: StepKey,
        list: &LangevinList,
    ) -> Result<(), Error> {
        let kernel = langevin_kernel(settings)?;
        self.step(Program::Langevin(scheme), kernel, key, list, |recorder, slot| match scheme {
            Scheme::Uniform => recorder.sum_norm(slot, list, &slot.page, slot.norm_offset()),
            Scheme::Coordinatewise | Scheme::Untamed => Ok(()),
        })
    }

    /// The first half of SG-TULAu, which writes this shard's part of the norm to the four `f32` of
    /// `norm`. Sum those over all shards, element by element, for [`Self::uniform_apply`]. They are
    /// scaled by the settings, so all of these calls must have the same.
    pub fn uniform_norm(
        &mut self,
        settings: &Langevin,
        norm: impl Into<Slice>,
        list: &LangevinList,
    ) -> Result<(), Error> {
        self.check_room(list)?;
        let norm = checked_norm(norm.into(), Usages::COPY_DST)?;
        let slot = self.gpu.plan(langevin_kernel(settings)?, StepKey::default())?;
        self.sum_norm(&slot, list, &norm.buffer, norm.byte_offset)
    }

    /// The second half of SG-TULAu, for the shard that begins at `key.offset`.
    pub fn uniform_apply(
        &mut self,
        settings: &Langevin,
        norm: impl Into<Slice>,
        key: StepKey,
        list: &LangevinList,
    ) -> Result<(), Error> {
        let Slice { buffer, byte_offset, .. } = checked_norm(norm.into(), Usages::COPY_SRC)?;
        let kernel = langevin_kernel(settings)?;
        self.step(Program::Langevin(Scheme::Uniform), kernel, key, list, |recorder, slot| {
            let (page, at) = (&slot.page, slot.norm_offset());
            recorder.encoder().copy_buffer_to_buffer(&buffer, byte_offset, page, at, NORM_BYTES);
            Ok(())
        })
    }

    /// `complete_plan` records whatever has to be put in the plan on the device.
    fn step<const G: usize, const S: usize>(
        &mut self,
        program: Program,
        kernel: KernelWords,
        key: StepKey,
        list: &TensorList<G, S>,
        complete_plan: impl FnOnce(&mut Self, &Slot) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.check_room(list)?;
        let (gpu, pipelines) = (self.gpu, list.pipelines(program)?);
        let slot = gpu.plan(kernel, key)?;
        gpu.guarded(|| {
            complete_plan(self, &slot)?;
            list.dispatch(self.pass(&slot), &pipelines, 1);
            Ok(())
        })
    }

    fn sum_norm(
        &mut self,
        slot: &Slot,
        list: &LangevinList,
        to: &wgpu::Buffer,
        at: u64,
    ) -> Result<(), Error> {
        let (gpu, partial) = (self.gpu, list.pipelines(Program::PartialNorms)?);
        let total = gpu.program(Program::TotalNorm, Access::default())?;
        let (sums, group) = list.sums.as_ref().expect("a Langevin list has sums");
        gpu.guarded(|| {
            let pass = self.pass(slot);
            pass.set_bind_group(2, group, &[]);
            list.dispatch(pass, &partial, NORM_ROUNDS);
            pass.set_pipeline(&total);
            pass.dispatch_workgroups(1, 1, 1);
            self.encoder().copy_buffer_to_buffer(sums, 0, to, at, NORM_BYTES);
            Ok(())
        })
    }

    fn check_room<const G: usize, const S: usize>(
        &self,
        list: &TensorList<G, S>,
    ) -> Result<(), Error> {
        let requirement =
            "at most 1000 for one recorder, if they are SG-TULAu or have commands between them";
        Invalid::check_setting(self.passes <= MOST_PASSES, "steps", requirement)?;
        list.check_gpu(self.gpu)
    }

    fn pass(&mut self, slot: &Slot) -> &mut wgpu::ComputePass<'static> {
        let pass = self.pass.get_or_insert_with(|| {
            self.passes += 1;
            let descriptor =
                wgpu::ComputePassDescriptor { label: Some("sgtula"), ..Default::default() };
            self.encoder.begin_compute_pass(&descriptor).forget_lifetime()
        });
        pass.set_bind_group(0, &slot.group, &[slot.offset]);
        pass
    }
}

impl<const G: usize, const S: usize> TensorList<G, S> {
    /// One for each piece.
    fn pipelines(&self, program: Program) -> Result<Vec<ComputePipeline>, Error> {
        self.pieces.iter().map(|piece| self.gpu.program(program, piece.access)).collect()
    }

    /// Each thread takes `rounds` quads.
    fn dispatch(
        &self,
        pass: &mut wgpu::ComputePass<'_>,
        pipelines: &[ComputePipeline],
        rounds: u32,
    ) {
        for (piece, pipeline) in self.pieces.iter().zip(pipelines) {
            pass.set_pipeline(pipeline);
            pass.set_bind_group(1, &piece.group, &[]);
            pass.dispatch_workgroups(piece.workgroups.div_ceil(rounds), 1, 1);
        }
    }
}

fn checked_norm(norm: Slice, usage: Usages) -> Result<Slice, Error> {
    norm.check_format("norm", Format::F32)?;
    norm.check_usage("norm", usage)?;
    Invalid::check_length("norm", 4, norm.len())?;
    Ok(norm)
}
