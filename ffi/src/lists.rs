//! Steps on lists of tensors, in any storage format.

use sgtula_cpu::{Scheme, SquaredNorm, StepKey};
use sgtula_stateless::config::{
    Growable, sgtula_adamw_config, sgtula_langevin_config, sgtula_theopoula_config,
};
use sgtula_stateless::pointer::{Output, reference};
use sgtula_stateless::status::sgtula_status;

use crate::borrow::{Step, uniform_norm};
use crate::check::{Checked, List};
use crate::context::{cpu, sgtula_context};
use crate::error::{Error, Result, boundary};
use crate::tensor::{SGTULA_RULE_LANGEVIN, sgtula_tensor};

/// sgtula_theopoula_step_f32() on a list of tensors in any formats. The list counts as one vector,
/// whose coordinates are numbered on from the config's offset. `context` may be null. With no
/// tensors, it only checks the config.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_theopoula_step(
    context: *const sgtula_context,
    config: *const sgtula_theopoula_config,
    step: u64,
    tensors: *const sgtula_tensor,
    count: usize,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let config = Growable::read("config", config)?;
        let update = Step::TheoPouLa(config.settings());
        take(context, update, config.key(step), List::new(tensors, count)?, skipped)
    })
}

/// sgtula_theopoula_folded_step_f32() on a list of tensors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_theopoula_folded_step(
    context: *const sgtula_context,
    config: *const sgtula_theopoula_config,
    step: u64,
    tensors: *const sgtula_tensor,
    count: usize,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let config = Growable::read("config", config)?;
        let update = Step::Folded(config.settings(), config.fold()?);
        take(context, update, config.key(step), List::new(tensors, count)?, skipped)
    })
}

/// sgtula_adamw_step_f32() on a list of tensors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_adamw_step(
    context: *const sgtula_context,
    config: *const sgtula_adamw_config,
    step: u64,
    tensors: *const sgtula_tensor,
    count: usize,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let config = Growable::read("config", config)?;
        let update = Step::AdamW(config.settings());
        take(context, update, config.key(step), List::new(tensors, count)?, skipped)
    })
}

/// sgtula_langevin_step_f32() on a list of tensors. SG-TULAu takes one norm over them all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_langevin_step(
    context: *const sgtula_context,
    config: *const sgtula_langevin_config,
    step: u64,
    tensors: *const sgtula_tensor,
    count: usize,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let config = Growable::read("config", config)?;
        let update = Step::Langevin(config.settings(), config.scheme()?);
        take(context, update, config.key(step), List::new(tensors, count)?, skipped)
    })
}

/// The first half of a sharded SG-TULAu step, which changes no tensor. It writes three doubles to
/// `norm`: sum each over all shards, for sgtula_langevin_apply().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_langevin_norm(
    context: *const sgtula_context,
    config: *const sgtula_langevin_config,
    tensors: *const sgtula_tensor,
    count: usize,
    norm: *mut f64,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let (config, list) = (read_uniform(config)?, List::new(tensors, count)?);
        let norm = Output::required("norm", norm.cast::<[f64; 3]>())?;
        let list = Checked::new(&list, SGTULA_RULE_LANGEVIN, norm.place().extent(true))?;
        norm.set(uniform_norm(cpu(context)?, &config.settings(), list)?.to_array());
        Ok(())
    })
}

/// The second half, given the three sums. Set the config's offset to the shard's place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_langevin_apply(
    context: *const sgtula_context,
    config: *const sgtula_langevin_config,
    step: u64,
    norm: *const f64,
    tensors: *const sgtula_tensor,
    count: usize,
    skipped: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let config = read_uniform(config)?;
        let norm = SquaredNorm::from_array(*reference("norm", norm.cast())?)?;
        let update = Step::UniformApply(config.settings(), norm);
        take(context, update, config.key(step), List::new(tensors, count)?, skipped)
    })
}

/// A config for half a step of SG-TULAu. `config` must follow the header's rules.
pub(crate) unsafe fn read_uniform(
    config: *const sgtula_langevin_config,
) -> Result<sgtula_langevin_config> {
    // SAFETY: as the caller vouches.
    let config = unsafe { Growable::read("config", config) }?;
    match config.scheme()? {
        Scheme::Uniform => Ok(config),
        _ => Err(Error::invalid("scheme", "SGTULA_SCHEME_UNIFORM for this call")),
    }
}

/// The pointers, and the list's buffers, must follow the header's rules.
#[inline(always)]
unsafe fn take(
    context: *const sgtula_context,
    step: Step,
    key: StepKey,
    list: List,
    skipped: *mut usize,
) -> Result {
    // SAFETY: as the caller vouches, and the list is checked for this step.
    unsafe {
        let skipped = Output::optional("skipped", skipped)?;
        let list = Checked::new(&list, step.rule(), skipped.place().extent(true))?;
        skipped.set(step.take(cpu(context)?, key, list)?);
        Ok(())
    }
}
