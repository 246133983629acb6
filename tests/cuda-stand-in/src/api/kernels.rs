//! Modules and launches.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::slice;

use sgtula_kernels::KERNELS;

use super::{answer, current};
use crate::device::{Handle, Object, Work, object};
use crate::machine::Launch;
use crate::signatures::parameter_sizes;
use crate::{Failure, require};

const MOST_BLOCKS: u32 = i32::MAX as u32;
const MOST_THREADS: u32 = 1024;
const MOST_ARGUMENT_BYTES: usize = 4096;

export! {
    fn cuModuleLoadData(module: Option<&mut Handle>, ptx: *const c_char) {
        let mut device = current()?;
        // SAFETY: PTX is a string.
        let ptx = unsafe { CStr::from_ptr(ptx) }.to_string_lossy();
        let sizes = parameter_sizes(&ptx).ok_or_else(|| Failure::InvalidValue.because("a kernel does not take one struct"))?;
        let source_of = |(name, &size): (&String, &usize)| {
            let kernel = KERNELS.iter().copied().flatten().find(|kernel| (kernel.name, kernel.arguments_size) == (name, size));
            kernel.ok_or_else(|| Failure::InvalidValue.because(format!("the PTX is stale: its {name} takes {size} bytes")))
        };
        let kernels: Vec<_> = sizes.iter().map(source_of).collect::<Result<_, _>>()?;
        let functions = kernels.into_iter().map(|kernel| (kernel.name.to_owned(), device.create(Object::Function(kernel))));
        let functions: BTreeMap<_, _> = functions.collect();
        answer(module, device.create(Object::Module(functions)))
    }

    fn cuModuleUnload(module: Handle) {
        let mut device = current()?;
        device.forbid_in_capture(None)?;
        object!(device, module, Module(functions));
        std::mem::take(functions).into_values().chain([module]).try_for_each(|handle| device.destroy(handle))
    }

    fn cuModuleGetFunction(function: Option<&mut Handle>, module: Handle, name: *const c_char) {
        let mut device = current()?;
        object!(device, module, Module(functions));
        // SAFETY: a name is a string.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        answer(function, *functions.get(&*name).ok_or(Failure::NotFound)?)
    }

    fn cuLaunchKernel(
        function: Handle,
        blocks: u32,
        blocks_y: u32,
        blocks_z: u32,
        threads: u32,
        threads_y: u32,
        threads_z: u32,
        shared_bytes: u32,
        stream: Handle,
        parameters: *const usize,
        extra: Option<&[usize; 5]>,
    ) {
        let mut device = current()?;
        object!(device, function, Function(kernel));
        let (kernel, expected) = (*kernel, kernel.arguments_size);
        require((1..=MOST_BLOCKS).contains(&blocks) && (1..=MOST_THREADS).contains(&threads), Failure::InvalidValue)?;
        let flat = [blocks_y, blocks_z, threads_y, threads_z] == [1; 4] && threads.is_multiple_of(32);
        let (Some(&[1, arguments, 2, size, 0]), true) = (extra, flat && shared_bytes == 0 && parameters.is_null()) else {
            return Err(Failure::InvalidValue.because("only flat launches of whole warps with packed arguments are emulated"));
        };
        // SAFETY: the keys say that these point to a size, and to so many bytes.
        let arguments = unsafe { slice::from_raw_parts(arguments as *const u8, *(size as *const usize)) }.to_vec();
        if arguments.len() != expected || expected > MOST_ARGUMENT_BYTES {
            let (name, given) = (kernel.name, arguments.len());
            return Err(Failure::InvalidValue.because(format!("wrong arguments: {name} takes {expected} bytes, not {given}")));
        }
        device.queue(stream, Work::Launch(Launch { kernel, blocks, threads, arguments }))
    }
}
