//! Steps and chains on any GPU. C cannot share a device with wgpu, so the library owns the memory
//! there, and copies to and from the caller's on request.

#![cfg_attr(not(feature = "wgpu"), allow(unused, reason = "the bodies are left out"))]

#[cfg(feature = "wgpu")]
mod list;
pub mod sampling;

use std::ffi::{CString, c_char};

use sgtula_stateless::config::{
    Growable, sgtula_adamw_config, sgtula_langevin_config, sgtula_theopoula_config,
};
use sgtula_stateless::pointer::{Output, reference};
use sgtula_stateless::status::sgtula_status;

use crate::check::List;
use crate::error::{Error, boundary, with_feature};
use crate::handle::{Exclusive, create, free};
use crate::tensor::{sgtula_rule, sgtula_tensor};
#[cfg(feature = "wgpu")]
use list::MirroredList;

/// For sgtula_wgpu_new(): the best GPU, and never a software adapter, which is slower than the CPU.
pub const SGTULA_WGPU_BEST: u32 = 0xFFFF_FFFF;

/// Some of a tensor's buffers: SGTULA_PARTS values, joined with |.
pub type sgtula_parts = u32;
/// The weights, or the position.
pub const SGTULA_PARTS_WEIGHTS: sgtula_parts = 1;
/// The gradients or subgradients.
pub const SGTULA_PARTS_GRADIENTS: sgtula_parts = 2;
/// The momentum and the variance.
pub const SGTULA_PARTS_STATE: sgtula_parts = 4;

/// A GPU under Vulkan, Metal or DX12.
pub struct sgtula_wgpu {
    #[cfg(feature = "wgpu")]
    gpu: ::sgtula_wgpu::Gpu,
    description: CString,
}

/// Copies on a GPU of your tensors in host memory, made ready for one kind of step. A step only
/// queues work, and your own buffers change only when you download to them.
pub struct sgtula_wgpu_list {
    #[cfg(feature = "wgpu")]
    list: Exclusive<MirroredList>,
}

/// Opens SGTULA_WGPU_BEST, or an adapter by its number in `sgtula devices`, which may be software.
/// It needs a library built with WGPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_wgpu_new(
    adapter: u32,
    gpu: *mut *mut sgtula_wgpu,
) -> sgtula_status {
    with_feature!("wgpu", {
        use ::sgtula_wgpu::Gpu;
        let make = || {
            let gpu = if adapter == SGTULA_WGPU_BEST {
                Gpu::open_hardware()
            } else {
                Gpu::open(adapter)
            }?;
            Ok(sgtula_wgpu {
                description: CString::new(gpu.info().to_string()).unwrap_or_default(),
                gpu,
            })
        };
        // SAFETY: by the header's rules.
        unsafe { create("gpu", gpu, make) }
    })
}

/// Frees the handle. Its lists go on working.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_wgpu_free(gpu: *mut sgtula_wgpu) {
    // SAFETY: by the header's rules.
    unsafe { free(gpu) }
}

/// Gives the adapter's name and API, which end in "software-rendered" if it is no GPU. The text
/// lasts as long as the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_wgpu_describe(
    gpu: *const sgtula_wgpu,
    description: *mut *const c_char,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let text = reference("gpu", gpu)?.description.as_ptr();
        Ok(Output::required("description", description).map(|output| output.set(text))?)
    })
}

/// Uploads every buffer of the tensors, which are F32 or BF16 and have no master. It keeps their
/// pointers, for later uploads and downloads. Each tensor takes a dispatch, so join small ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_wgpu_list_new(
    gpu: *const sgtula_wgpu,
    rule: sgtula_rule,
    tensors: *const sgtula_tensor,
    count: usize,
    list: *mut *mut sgtula_wgpu_list,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    with_feature!("wgpu", unsafe {
        create("list", list, || {
            let list =
                MirroredList::new(&reference("gpu", gpu)?.gpu, rule, &List::new(tensors, count)?)?;
            Ok(sgtula_wgpu_list { list: Exclusive::new(list) })
        })
    })
}

/// Frees the copies on the GPU, without downloading them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_wgpu_list_free(list: *mut sgtula_wgpu_list) {
    // SAFETY: by the header's rules.
    unsafe { free(list) }
}

/// Copies these parts of your tensors to the GPU, for the steps that are queued after this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_wgpu_list_upload(
    list: *mut sgtula_wgpu_list,
    parts: sgtula_parts,
) -> sgtula_status {
    // SAFETY: by the header's rules, which hold for the tensors until the list is freed.
    with_feature!("wgpu", boundary(|| unsafe { take(list)?.upload(parts) }))
}

/// Waits for the queued steps, and copies the weights, the state or both back to your tensors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_wgpu_list_download(
    list: *mut sgtula_wgpu_list,
    parts: sgtula_parts,
) -> sgtula_status {
    // SAFETY: by the header's rules, which hold for the tensors until the list is freed.
    with_feature!("wgpu", boundary(|| unsafe { take(list)?.download(parts) }))
}

/// Waits for the queued steps, and gives how many coordinates they have skipped since the last such
/// call. `skipped` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_wgpu_list_take_skipped(
    list: *mut sgtula_wgpu_list,
    skipped: *mut u64,
) -> sgtula_status {
    with_feature!(
        "wgpu",
        // SAFETY: by the header's rules.
        boundary(|| unsafe {
            let skipped = Output::optional("skipped", skipped)?;
            take(list)?.take_skipped().map(|count| skipped.set(count))
        })
    )
}

/// Queues sgtula_theopoula_step() on the GPU's copies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_wgpu_theopoula_step(
    list: *mut sgtula_wgpu_list,
    config: *const sgtula_theopoula_config,
    step: u64,
) -> sgtula_status {
    with_feature!(
        "wgpu",
        // SAFETY: by the header's rules.
        boundary(|| unsafe { take(list)?.theopoula(Growable::read("config", config)?, step) })
    )
}

/// Queues sgtula_theopoula_folded_step() on the GPU's copies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_wgpu_theopoula_folded_step(
    list: *mut sgtula_wgpu_list,
    config: *const sgtula_theopoula_config,
    step: u64,
) -> sgtula_status {
    with_feature!(
        "wgpu",
        // SAFETY: by the header's rules.
        boundary(|| unsafe { take(list)?.folded(Growable::read("config", config)?, step) })
    )
}

/// Queues sgtula_adamw_step() on the GPU's copies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_wgpu_adamw_step(
    list: *mut sgtula_wgpu_list,
    config: *const sgtula_adamw_config,
    step: u64,
) -> sgtula_status {
    with_feature!(
        "wgpu",
        // SAFETY: by the header's rules.
        boundary(|| unsafe { take(list)?.adamw(Growable::read("config", config)?, step) })
    )
}

/// Queues sgtula_langevin_step() on the GPU's copies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_wgpu_langevin_step(
    list: *mut sgtula_wgpu_list,
    config: *const sgtula_langevin_config,
    step: u64,
) -> sgtula_status {
    with_feature!(
        "wgpu",
        // SAFETY: by the header's rules.
        boundary(|| unsafe { take(list)?.langevin(Growable::read("config", config)?, step) })
    )
}

/// `list` must follow the header's rules.
#[cfg(feature = "wgpu")]
unsafe fn take<'a>(
    list: *const sgtula_wgpu_list,
) -> Result<std::sync::MutexGuard<'a, MirroredList>, Error> {
    // SAFETY: as the caller vouches.
    unsafe { reference("list", list) }?.list.take()
}
