//! Steps on the caller's CUDA memory and stream. The functions exist in every build, so that one
//! header and one set of symbols serve them all.

#![cfg_attr(not(feature = "cuda"), allow(unused, reason = "the bodies are left out"))]

#[cfg(feature = "cuda")]
mod list;

use std::ffi::c_void;

use sgtula_stateless::config::{
    Growable, sgtula_adamw_config, sgtula_langevin_config, sgtula_theopoula_config,
};
use sgtula_stateless::pointer::{Output, reference};
use sgtula_stateless::status::sgtula_status;

use crate::check::List;
use crate::error::{Error, boundary, with_feature};
use crate::handle::{Exclusive, create, free};
use crate::lists::read_uniform;
use crate::tensor::{sgtula_const_buffer, sgtula_rule, sgtula_tensor};
#[cfg(feature = "cuda")]
use list::DeviceList;

/// The kernels, loaded into a device's primary context, which is the CUDA runtime's too. Any thread
/// may use it, and its current context is left as it was. CUDA does not survive a fork.
pub struct sgtula_cuda {
    #[cfg(feature = "cuda")]
    device: ::sgtula_cuda::Cuda,
}

/// Your tensors in device memory, made ready for one kind of step.
///
/// A step on it only queues work, and neither allocates nor waits. Each call takes a cudaStream_t:
/// null is the legacy default stream, so pass cudaStreamPerThread if that is yours.
pub struct sgtula_cuda_list {
    #[cfg(feature = "cuda")]
    list: Exclusive<DeviceList>,
}

/// Single values in device memory, which replace a step's settings when it runs. Start from zeros.
/// If one is out of range the step does nothing, and sgtula_cuda_list_take_counts() says why.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_cuda_controls {
    /// The step's number, to which each step adds one. A step cannot be captured without it.
    pub step: *mut u64,
    /// F32 or F64.
    pub step_size: sgtula_const_buffer,
    /// F32 or F64, for SG-TheoPouLA.
    pub threshold: sgtula_const_buffer,
    /// F32 or F64: for loss scaling, the inverse of the scale. Not for folded steps.
    pub gradient_scale: sgtula_const_buffer,
    /// Unless it is zero the step does nothing, and is counted. Not for folded steps.
    pub skip: *const f32,
    /// Room for later versions.
    pub reserved: [u32; 16],
}
sgtula_stateless::growable!(sgtula_cuda_controls);

/// Opens a device, numbered from 0. It needs a library built with CUDA, and compute capability 8.0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_cuda_new(
    device: u32,
    cuda: *mut *mut sgtula_cuda,
) -> sgtula_status {
    with_feature!("cuda", {
        let make = || Ok(sgtula_cuda { device: ::sgtula_cuda::Cuda::open(device)? });
        // SAFETY: by the header's rules.
        unsafe { create("cuda", cuda, make) }
    })
}

/// Frees the handle. Its lists go on working.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_cuda_free(cuda: *mut sgtula_cuda) {
    // SAFETY: by the header's rules.
    unsafe { free(cuda) }
}

/// Checks tensors whose buffers are in device memory, and keeps those pointers. It allocates and
/// waits for `cuda_stream`, so do it once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_cuda_list_new(
    cuda: *const sgtula_cuda,
    rule: sgtula_rule,
    tensors: *const sgtula_tensor,
    count: usize,
    cuda_stream: *mut c_void,
    list: *mut *mut sgtula_cuda_list,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    with_feature!("cuda", unsafe {
        create("list", list, || {
            let device = &reference("cuda", cuda)?.device;
            let list = DeviceList::new(device, rule, &List::new(tensors, count)?, cuda_stream)?;
            Ok(sgtula_cuda_list { list: Exclusive::new(list) })
        })
    })
}

/// Frees the list, once the work that is queued on it has finished. Your buffers are left alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_cuda_list_free(list: *mut sgtula_cuda_list) {
    // SAFETY: by the header's rules.
    unsafe { free(list) }
}

/// Points later steps at other buffers of the same lengths and formats, without waiting.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_cuda_list_rebind(
    list: *mut sgtula_cuda_list,
    tensors: *const sgtula_tensor,
    count: usize,
    cuda_stream: *mut c_void,
) -> sgtula_status {
    with_feature!(
        "cuda",
        // SAFETY: by the header's rules.
        boundary(|| unsafe { take(list)?.rebind(&List::new(tensors, count)?, cuda_stream) })
    )
}

/// Has later steps read these values on the device, and keeps those pointers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_cuda_list_set_controls(
    list: *mut sgtula_cuda_list,
    controls: *const sgtula_cuda_controls,
) -> sgtula_status {
    with_feature!(
        "cuda",
        // SAFETY: by the header's rules.
        boundary(|| unsafe { take(list)?.set_controls(Growable::read("controls", controls)?) })
    )
}

/// Waits for `cuda_stream`, and gives what the list's steps have skipped since the last such call.
/// Either output may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_cuda_list_take_counts(
    list: *mut sgtula_cuda_list,
    cuda_stream: *mut c_void,
    skipped_coordinates: *mut u64,
    skipped_steps: *mut u64,
) -> sgtula_status {
    with_feature!(
        "cuda",
        // SAFETY: by the header's rules.
        boundary(|| unsafe {
            let coordinates = Output::optional("skipped_coordinates", skipped_coordinates)?;
            let steps = Output::optional("skipped_steps", skipped_steps)?;
            coordinates.place().check_apart(steps.place())?;
            let counts = take(list)?.take_counts(cuda_stream)?;
            coordinates.set(counts.skipped_coordinates);
            steps.set(counts.skipped_steps);
            Ok(())
        })
    )
}

/// Queues sgtula_theopoula_step() on `cuda_stream`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_cuda_theopoula_step(
    list: *mut sgtula_cuda_list,
    config: *const sgtula_theopoula_config,
    step: u64,
    cuda_stream: *mut c_void,
) -> sgtula_status {
    with_feature!(
        "cuda",
        // SAFETY: by the header's rules.
        boundary(|| unsafe {
            take(list)?.theopoula(Growable::read("config", config)?, step, cuda_stream)
        })
    )
}

/// Queues sgtula_theopoula_folded_step() on `cuda_stream`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_cuda_theopoula_folded_step(
    list: *mut sgtula_cuda_list,
    config: *const sgtula_theopoula_config,
    step: u64,
    cuda_stream: *mut c_void,
) -> sgtula_status {
    with_feature!(
        "cuda",
        // SAFETY: by the header's rules.
        boundary(|| unsafe {
            take(list)?.folded(Growable::read("config", config)?, step, cuda_stream)
        })
    )
}

/// Queues sgtula_adamw_step() on `cuda_stream`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_cuda_adamw_step(
    list: *mut sgtula_cuda_list,
    config: *const sgtula_adamw_config,
    step: u64,
    cuda_stream: *mut c_void,
) -> sgtula_status {
    with_feature!(
        "cuda",
        // SAFETY: by the header's rules.
        boundary(|| unsafe {
            take(list)?.adamw(Growable::read("config", config)?, step, cuda_stream)
        })
    )
}

/// Queues sgtula_langevin_step() on `cuda_stream`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_cuda_langevin_step(
    list: *mut sgtula_cuda_list,
    config: *const sgtula_langevin_config,
    step: u64,
    cuda_stream: *mut c_void,
) -> sgtula_status {
    with_feature!(
        "cuda",
        // SAFETY: by the header's rules.
        boundary(|| unsafe {
            take(list)?.langevin(Growable::read("config", config)?, step, cuda_stream)
        })
    )
}

/// Queues sgtula_langevin_norm() on `cuda_stream`. `norm` is in device memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_cuda_langevin_norm(
    list: *mut sgtula_cuda_list,
    config: *const sgtula_langevin_config,
    cuda_stream: *mut c_void,
    norm: *mut f64,
) -> sgtula_status {
    with_feature!(
        "cuda",
        // SAFETY: by the header's rules.
        boundary(|| unsafe { take(list)?.uniform_norm(read_uniform(config)?, norm, cuda_stream) })
    )
}

/// Queues sgtula_langevin_apply() on `cuda_stream`. `norm` is in device memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_cuda_langevin_apply(
    list: *mut sgtula_cuda_list,
    config: *const sgtula_langevin_config,
    step: u64,
    norm: *const f64,
    cuda_stream: *mut c_void,
) -> sgtula_status {
    with_feature!(
        "cuda",
        // SAFETY: by the header's rules.
        boundary(|| unsafe {
            take(list)?.uniform_apply(read_uniform(config)?, step, norm, cuda_stream)
        })
    )
}

/// `list` must follow the header's rules.
#[cfg(feature = "cuda")]
unsafe fn take<'a>(
    list: *const sgtula_cuda_list,
) -> Result<std::sync::MutexGuard<'a, DeviceList>, Error> {
    // SAFETY: as the caller vouches.
    unsafe { reference("list", list) }?.list.take()
}
