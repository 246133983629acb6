//! An optimiser that owns its state.

mod group;
mod saved;

use std::ffi::{c_char, c_int, c_void};
use std::sync::MutexGuard;

use sgtula_stateless::config::{Growable, sgtula_adamw_config, sgtula_theopoula_config};
use sgtula_stateless::pointer::{Array, Output, null, reference};
use sgtula_stateless::status::{SGTULA_ERROR_CALLBACK, sgtula_status};

use crate::check::List;
use crate::context::{cpu, sgtula_context};
use crate::error::{Error, Result, boundary};
use crate::handle::{self, Exclusive, create, free};
use crate::tensor::sgtula_tensor;
use group::{Config, Optimizer};

/// Groups of your tensors in host memory, each with its own settings, and the state that steps them.
/// It counts the steps, follows a changing beta1, and gives no two tensors the same random numbers.
pub struct sgtula_optimizer(Exclusive<Optimizer>);

/// Takes `size` more bytes. It returns 0, or anything else to fail the call.
pub type sgtula_write_callback =
    Option<unsafe extern "C" fn(userdata: *mut c_void, bytes: *const c_void, size: usize) -> c_int>;

/// Makes an optimiser with no groups.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_new(
    optimizer: *mut *mut sgtula_optimizer,
) -> sgtula_status {
    let make = || Ok(sgtula_optimizer(Exclusive::new(Optimizer::default())));
    // SAFETY: by the header's rules.
    unsafe { create("optimizer", optimizer, make) }
}

/// Frees the state. Your tensors are left alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_free(optimizer: *mut sgtula_optimizer) {
    // SAFETY: by the header's rules.
    unsafe { free(optimizer) }
}

/// Adds a group that SG-TheoPouLA steps. Groups are numbered from 0, and there may be 1024.
///
/// The optimiser keeps the tensors' weights, gradients and master pointers until it is freed. Leave
/// the state's pointers null, and its formats 0 unless you want narrow ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_add_theopoula(
    optimizer: *mut sgtula_optimizer,
    config: *const sgtula_theopoula_config,
    tensors: *const sgtula_tensor,
    count: usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let config = Config::TheoPouLa(Growable::read("config", config)?);
        take(optimizer)?.add(config, List::new(tensors, count)?.tensors)
    })
}

/// The same for AdamW.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_add_adamw(
    optimizer: *mut sgtula_optimizer,
    config: *const sgtula_adamw_config,
    tensors: *const sgtula_tensor,
    count: usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let config = Config::AdamW(Growable::read("config", config)?);
        take(optimizer)?.add(config, List::new(tensors, count)?.tensors)
    })
}

/// Gives the settings of an SG-TheoPouLA group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_get_theopoula(
    optimizer: *const sgtula_optimizer,
    group: usize,
    config: *mut sgtula_theopoula_config,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let Config::TheoPouLa(current) = take(optimizer)?.config(group)? else {
            return Err(Config::other_kind());
        };
        Ok(Output::required("config", config).map(|config| config.set(current))?)
    })
}

/// Replaces the settings of an SG-TheoPouLA group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_set_theopoula(
    optimizer: *mut sgtula_optimizer,
    group: usize,
    config: *const sgtula_theopoula_config,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        take(optimizer)?.configure(group, Config::TheoPouLa(Growable::read("config", config)?))
    })
}

/// Gives the settings of an AdamW group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_get_adamw(
    optimizer: *const sgtula_optimizer,
    group: usize,
    config: *mut sgtula_adamw_config,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let Config::AdamW(current) = take(optimizer)?.config(group)? else {
            return Err(Config::other_kind());
        };
        Ok(Output::required("config", config).map(|config| config.set(current))?)
    })
}

/// Replaces the settings of an AdamW group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_set_adamw(
    optimizer: *mut sgtula_optimizer,
    group: usize,
    config: *const sgtula_adamw_config,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        take(optimizer)?.configure(group, Config::AdamW(Growable::read("config", config)?))
    })
}

/// Steps every group. `context` and `skipped` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_step(
    optimizer: *mut sgtula_optimizer,
    context: *const sgtula_context,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules, which hold for the tensors until the optimiser is freed.
    boundary(|| unsafe {
        let (mut optimizer, skipped) = (take(optimizer)?, Output::optional("skipped", skipped)?);
        optimizer.footprint.check_apart_from("skipped", skipped.place().extent(true))?;
        optimizer.step(cpu(context)?).map(|count| skipped.set(count))
    })
}

/// Gives how many steps have been taken, which is the number of the next.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_steps(
    optimizer: *const sgtula_optimizer,
    steps: *mut u64,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let taken = take(optimizer)?.steps();
        Ok(Output::required("steps", steps).map(|steps| steps.set(taken))?)
    })
}

/// Hands `write` the state, settings, step counts and any master weights, as safetensors, in one
/// or more pieces. The weights themselves are yours to save.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_save(
    optimizer: *const sgtula_optimizer,
    write: sgtula_write_callback,
    userdata: *mut c_void,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let write = write.ok_or(null("write"))?;
        take(optimizer)?.save(|bytes| match write(userdata, bytes.as_ptr().cast(), bytes.len()) {
            0 => Ok(()),
            code => Err(Error::new(SGTULA_ERROR_CALLBACK, format_args!("write returned {code}"))),
        })
    })
}

/// Takes back what was saved, whole or not at all, so that later steps repeat bit for bit. First
/// add the same groups, with the same lengths and formats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_restore(
    optimizer: *mut sgtula_optimizer,
    bytes: *const c_void,
    size: usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        take(optimizer)?.restore(Array::new("bytes", bytes.cast::<u8>(), size)?.as_slice())
    })
}

/// sgtula_optimizer_save() to a file. It replaces an earlier one only once it is safely written,
/// and keeps that one's permissions and any symbolic link to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_save_file(
    optimizer: *const sgtula_optimizer,
    path: *const c_char,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe { take(optimizer)?.save_file(handle::path("path", path)?) })
}

/// sgtula_optimizer_restore() from a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_optimizer_restore_file(
    optimizer: *mut sgtula_optimizer,
    path: *const c_char,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe { take(optimizer)?.restore_file(handle::path("path", path)?) })
}

/// `optimizer` must follow the header's rules.
unsafe fn take<'a>(optimizer: *const sgtula_optimizer) -> Result<MutexGuard<'a, Optimizer>> {
    // SAFETY: as the caller vouches.
    unsafe { reference("optimizer", optimizer) }?.0.take()
}
