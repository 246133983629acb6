//! The transformer's compiled kernels.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::ptr;

use cust::sys::{CUfunction, CUmodule};

use super::kernels::{Kernel, kernel};
use super::{Cuda, call};
use crate::Error;
use crate::abi::training::{Job, Launch, NAMES, VARIANTS};

/// Made from `kernels/` by `kernels/build`.
const PTX: &str = concat!(include_str!("../training.ptx"), "\0");

#[derive(Debug)]
pub(crate) struct TrainingKernels {
    cuda: Cuda,
    module: CUmodule,
    functions: HashMap<[&'static str; 2], CUfunction>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for TrainingKernels {}

impl TrainingKernels {
    pub fn load(cuda: &Cuda) -> Result<Self, Error> {
        let (mut module, _current) = (ptr::null_mut(), cuda.enter()?);
        // SAFETY: the text ends in a zero.
        unsafe { call!(cuModuleLoadData(&mut module, PTX.as_ptr().cast())) }?;
        let mut kernels = Self { cuda: cuda.clone(), module, functions: HashMap::new() };
        for &name in NAMES {
            for &variant in VARIANTS.as_flattened() {
                kernels.functions.insert([name, variant], kernel::<()>(module, name, variant)?.0);
            }
        }
        Ok(kernels)
    }

    pub fn get<J: Job>(&self, bf16: bool, wide: bool) -> Kernel<Launch<J>> {
        let variant = VARIANTS[usize::from(bf16)][usize::from(wide)];
        Kernel(self.functions[&[J::NAME, variant]], PhantomData)
    }
}

impl Drop for TrainingKernels {
    fn drop(&mut self) {
        if let Ok(current) = self.cuda.enter() {
            // SAFETY: we own the module. Its owner has freed a buffer, which waited for the launches.
            current.despite_captures(|| _ = unsafe { call!(cuModuleUnload(self.module)) });
        }
    }
}
