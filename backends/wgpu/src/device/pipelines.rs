//! Layouts, bind groups and pipelines, without wgpu's descriptors. Call them under `guarded`.

use wgpu::{BindGroup, BindGroupLayout, BufferBinding, BufferBindingType};

use crate::Gpu;

/// How a shader sees a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Binding {
    Uniform,
    /// A uniform at an offset that each dispatch chooses.
    MovingUniform,
    Read,
    ReadWrite,
}

impl Gpu {
    pub(crate) fn layout(
        &self,
        bindings: impl IntoIterator<Item = (u32, Binding)>,
    ) -> BindGroupLayout {
        let entry = |(binding, kind)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: match kind {
                    Binding::Uniform | Binding::MovingUniform => BufferBindingType::Uniform,
                    _ => BufferBindingType::Storage { read_only: kind == Binding::Read },
                },
                has_dynamic_offset: kind == Binding::MovingUniform,
                min_binding_size: None,
            },
            count: None,
        };
        let entries = &bindings.into_iter().map(entry).collect::<Vec<_>>();
        self.device()
            .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries })
    }

    pub(crate) fn bind<'a>(
        &self,
        layout: &BindGroupLayout,
        buffers: impl IntoIterator<Item = (u32, BufferBinding<'a>)>,
    ) -> BindGroup {
        let entry = |(binding, buffer)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(buffer),
        };
        let entries = &buffers.into_iter().map(entry).collect::<Vec<_>>();
        self.device().create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries })
    }

    pub(crate) fn module(&self, source: &str) -> wgpu::ShaderModule {
        let source = wgpu::ShaderSource::Wgsl(source.into());
        self.device()
            .create_shader_module(wgpu::ShaderModuleDescriptor { label: Some("sgtula"), source })
    }

    pub(crate) fn pipeline(
        &self,
        module: &wgpu::ShaderModule,
        entry: &str,
        bind_group_layouts: &[Option<&BindGroupLayout>],
    ) -> wgpu::ComputePipeline {
        let layout = self.device().create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts,
            ..Default::default()
        });
        self.device().create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some("sgtula"),
            layout: Some(&layout),
            module,
            entry_point: Some(entry),
            compilation_options: Default::default(),
            cache: None,
        })
    }
}
