//! The chains' buffers and pipelines, and dispatches that are kept short.

use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use sgtula_core::Scheme;
use wgpu::BufferUsages as Usages;

use super::source::{PREFIX, compose};
use super::{CHAINS_PER_GROUP, Moments};
use crate::device::Binding;
use crate::shaders::KernelWords;
use crate::{Error, Gpu, Target};

/// Dispatches grow up to about this long, which is a hundredth of what Windows allows.
const DISPATCH_TIME: Duration = Duration::from_millis(20);
const MOST_STEPS: u32 = 4096;
const QUAD_BYTES: usize = size_of::<[f32; 4]>();
/// The position, the centre, and each term's means and squares.
const ROWS: usize = 2 + 2 * Moments::TERMS;

/// The entry points.
#[derive(Clone, Copy, Debug)]
pub(super) enum Entry {
    Advance,
    Approach,
    Rewhiten,
    Pool,
}

/// The `Plan` of state.wgsl.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Plan {
    pub kernel: KernelWords,
    pub inverse_temperature: f32,
    pub chains: u32,
    pub steps: u32,
    pub wait: u32,
    pub thin: u32,
    pub draws: u32,
    pub zeros: [u32; 2],
}

/// The `Status` of state.wgsl. Each counts chains.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Status {
    pub undefined: u32,
    pub restless: u32,
    finished: u32,
}

#[derive(Debug)]
pub(super) struct Machine {
    pub gpu: Gpu,
    pub chains: u32,
    pub quads: usize,
    pub whitenings: wgpu::Buffer,
    pub keys: wgpu::Buffer,
    pub state: wgpu::Buffer,
    plan: wgpu::Buffer,
    status: wgpu::Buffer,
    pooled: wgpu::Buffer,
    /// On a software adapter, the state before a dispatch, in case its loops are cut short.
    backup: Option<wgpu::Buffer>,
    group: wgpu::BindGroup,
    pipelines: [wgpu::ComputePipeline; 4],
    steps_per_dispatch: u32,
    most_steps: u32,
}

impl Machine {
    pub fn new(gpu: &Gpu, target: &Target, scheme: Scheme, chains: u32) -> Result<Self, Error> {
        let source = compose(gpu.device(), target, scheme)?;
        let quads = target.dimension.div_ceil(4);
        let storage = |bytes: u128| match gpu.limits().max_storage_buffer_binding_size {
            limit if bytes > limit.into() => Err(Error::TooLarge { wanted: bytes, limit }),
            _ => gpu.allocate(bytes, Usages::STORAGE),
        };
        let state_bytes = (ROWS * quads * QUAD_BYTES) as u128 * u128::from(chains);
        let data = storage(size_of::<f32>() as u128 * target.data.len().max(1) as u128)?;
        gpu.write_bytes(&data, 0, bytemuck::cast_slice(&target.data))?;
        let plan = gpu.allocate(size_of::<Plan>() as u128, Usages::UNIFORM)?;
        let whitenings = gpu.allocate((4 * quads * QUAD_BYTES) as u128, Usages::UNIFORM)?;
        let keys = storage((MOST_STEPS as usize * QUAD_BYTES) as u128)?;
        let (state, status) = (storage(state_bytes)?, storage(size_of::<Status>() as u128)?);
        let pooled = storage((3 * Moments::TERMS * quads * QUAD_BYTES) as u128)?;
        let backup = gpu.info().is_software.then(|| storage(state_bytes)).transpose()?;
        let bindings = [
            (&data, Binding::Read),
            (&plan, Binding::Uniform),
            (&whitenings, Binding::Uniform),
            (&keys, Binding::Read),
            (&state, Binding::ReadWrite),
            (&status, Binding::ReadWrite),
            (&pooled, Binding::ReadWrite),
        ];
        let (group, pipelines) = gpu.guarded(|| {
            let layout = gpu.layout((0..).zip(bindings.map(|(_, kind)| kind)));
            let buffers = bindings.map(|(buffer, _)| buffer.as_entire_buffer_binding());
            let module = gpu.module(&source);
            let pipelines = ["advance", "approach", "rewhiten", "pool"]
                .map(|entry| gpu.pipeline(&module, &format!("{PREFIX}{entry}"), &[Some(&layout)]));
            Ok((gpu.bind(&layout, (0..).zip(buffers)), pipelines))
        })?;
        Ok(Self {
            gpu: gpu.clone(),
            chains,
            quads,
            whitenings,
            keys,
            state,
            plan,
            status,
            pooled,
            backup,
            group,
            pipelines,
            steps_per_dispatch: 1,
            most_steps: MOST_STEPS,
        })
    }

    /// How many of `wanted` steps the next dispatch should take.
    pub fn next_steps(&self, wanted: u64) -> u32 {
        wanted.min(self.steps_per_dispatch.into()) as u32
    }

    /// Runs every chain, and waits. `None` means that nothing was done, and to try
    /// [`Self::next_steps`] again.
    pub fn run(&mut self, entry: Entry, plan: Plan) -> Result<Option<Status>, Error> {
        let began = Instant::now();
        self.dispatch(
            entry,
            plan,
            [self.chains.div_ceil(CHAINS_PER_GROUP), 1],
            self.backup.as_ref(),
        )?;
        let status: Status = self.gpu.read([(&self.status, 0..self.status.size())])?[0];
        if status.finished != self.chains {
            let backup = self.backup.as_ref().ok_or(Error::LoopsCutShort)?;
            self.gpu.submit_encoded(|encoder| {
                encoder.copy_buffer_to_buffer(backup, 0, &self.state, 0, None);
                Ok(())
            })?;
            self.most_steps = (plan.steps / 2).max(1);
            self.steps_per_dispatch = self.most_steps;
            return if plan.steps > 1 { Ok(None) } else { Err(Error::LoopsCutShort) };
        }
        // A few steps at the end of a run are mostly overhead, and say nothing of the pace.
        if plan.steps == self.steps_per_dispatch {
            let factor = DISPATCH_TIME.div_duration_f64(began.elapsed()).clamp(0.5, 2.0);
            let steps = (f64::from(plan.steps) * factor).round() as u32;
            self.steps_per_dispatch = steps.clamp(1, self.most_steps);
        }
        Ok(Some(status))
    }

    /// The mean, the variance of the chains' means and their mean summed squares, for each quad of
    /// each term.
    pub fn pool(&self) -> Result<Vec<[[f32; 4]; 3]>, Error> {
        let workgroups = [self.quads as u32, Moments::TERMS as u32];
        self.dispatch(Entry::Pool, Plan::default(), workgroups, None)?;
        self.gpu.read([(&self.pooled, 0..self.pooled.size())])
    }

    fn dispatch(
        &self,
        entry: Entry,
        plan: Plan,
        [x, y]: [u32; 2],
        backup: Option<&wgpu::Buffer>,
    ) -> Result<(), Error> {
        let plan = Plan { chains: self.chains, ..plan };
        self.gpu.write_bytes(&self.plan, 0, bytemuck::bytes_of(&plan))?;
        self.gpu.submit_encoded(|encoder| {
            encoder.clear_buffer(&self.status, 0, None);
            if let Some(backup) = backup {
                encoder.copy_buffer_to_buffer(&self.state, 0, backup, 0, None);
            }
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&self.pipelines[entry as usize]);
            pass.set_bind_group(0, &self.group, &[]);
            pass.dispatch_workgroups(x, y, 1);
            Ok(())
        })
    }
}
