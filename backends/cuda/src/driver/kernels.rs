//! The compiled kernels, and the arguments that each takes.

use std::ffi::CString;
use std::marker::PhantomData;
use std::ptr;

use cust::sys::{CUfunction, CUmodule};

use super::call;
use super::context::Current;
use crate::Error;
use crate::abi::{NormArguments, PrepareArguments, StepArguments, TotalArguments, WriteArguments};

/// Made from `kernels/` by `kernels/build`.
const PTX: &str = concat!(include_str!("../kernels.ptx"), "\0");

/// The formats that a kernel takes. The first two are the fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    AllF32,
    AllBf16,
    MixedF32,
    MixedF64,
}

/// A loaded kernel whose argument is an `A`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernel<A>(pub(super) CUfunction, pub(super) PhantomData<A>);

/// One job's kernel in each layout. It takes an `A` if it computes in `f32`, and else a `B`.
#[derive(Debug)]
pub(crate) struct ByLayout<A, B> {
    all_f32: Kernel<A>,
    all_bf16: Kernel<A>,
    mixed_f32: Kernel<A>,
    pub mixed_f64: Kernel<B>,
}

impl<A: Copy, B> ByLayout<A, B> {
    /// `None` for the layout that computes in `f64`.
    pub fn in_f32(&self, layout: Layout) -> Option<Kernel<A>> {
        match layout {
            Layout::AllF32 => Some(self.all_f32),
            Layout::AllBf16 => Some(self.all_bf16),
            Layout::MixedF32 => Some(self.mixed_f32),
            Layout::MixedF64 => None,
        }
    }
}

pub(crate) type StepKernels = ByLayout<StepArguments<f32>, StepArguments<f64>>;

#[derive(Debug)]
pub(crate) struct Kernels {
    module: CUmodule,
    pub theopoula: StepKernels,
    pub folded: StepKernels,
    pub adamw: StepKernels,
    pub langevin: StepKernels,
    pub norm: ByLayout<NormArguments, NormArguments>,
    pub norm_total: Kernel<TotalArguments>,
    pub prepare_f32: Kernel<PrepareArguments>,
    pub prepare_f64: Kernel<PrepareArguments>,
    pub write_entries: Kernel<WriteArguments>,
}

impl Kernels {
    pub(super) fn load(_: &Current<'_>) -> Result<Self, Error> {
        let mut module = ptr::null_mut();
        // SAFETY: the text ends in a zero.
        unsafe { call!(cuModuleLoadData(&mut module, PTX.as_ptr().cast())) }?;
        // SAFETY: nothing else has seen the module.
        Self::find(module).inspect_err(|_| _ = unsafe { call!(cuModuleUnload(module)) })
    }

    /// A driver that loads kernels lazily does so when they are looked up.
    fn find(module: CUmodule) -> Result<Self, Error> {
        Ok(Self {
            module,
            theopoula: by_layout(module, "theopoula", "bf16")?,
            // A folded momentum is never bf16.
            folded: by_layout(module, "folded", "mixed")?,
            adamw: by_layout(module, "adamw", "bf16")?,
            langevin: by_layout(module, "langevin", "bf16")?,
            norm: by_layout(module, "norm", "bf16")?,
            norm_total: kernel(module, "norm", "total")?,
            prepare_f32: kernel(module, "prepare", "f32")?,
            prepare_f64: kernel(module, "prepare", "f64")?,
            write_entries: kernel(module, "write", "entries")?,
        })
    }

    pub(super) fn unload(&mut self, _: &Current<'_>) {
        // SAFETY: the last owner calls this. Each launch was on a list, and freeing that waited for it.
        _ = unsafe { call!(cuModuleUnload(self.module)) };
    }
}

fn by_layout<A, B>(module: CUmodule, job: &str, for_bf16: &str) -> Result<ByLayout<A, B>, Error> {
    Ok(ByLayout {
        all_f32: kernel(module, job, "f32")?,
        all_bf16: kernel(module, job, for_bf16)?,
        mixed_f32: kernel(module, job, "mixed")?,
        mixed_f64: kernel(module, job, "f64")?,
    })
}

pub(super) fn kernel<A>(module: CUmodule, job: &str, variant: &str) -> Result<Kernel<A>, Error> {
    let name = CString::new(format!("{job}_{variant}")).expect("a name without zeros");
    let mut function = ptr::null_mut();
    // SAFETY: the module is loaded, and the name ends in a zero.
    unsafe { call!(cuModuleGetFunction(&mut function, module, name.as_ptr())) }?;
    Ok(Kernel(function, PhantomData))
}
