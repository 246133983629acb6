//! Sampling and minimising a potential that is a callback.

pub mod config;
pub mod potential;
pub mod results;

use std::ffi::{c_char, c_int, c_void};
use std::ops::ControlFlow;
use std::sync::MutexGuard;

use ::sgtula_sampler::{Draws, Potential, Sampler, Settings, Summary};
use sgtula_stateless::config::Growable;
use sgtula_stateless::pointer::{Array, Output, reference};
use sgtula_stateless::status::sgtula_status;

use crate::error::{Error, Result, boundary};
use crate::handle::{Exclusive, create, free, path};
use config::{sgtula_minimize_config, sgtula_sampler_config};
use potential::{Callbacks, sgtula_potential};
use results::{sgtula_statistics, sgtula_summary, verdict};

/// Self-tuning chains on one potential.
pub struct sgtula_sampler(Exclusive<Run>);

struct Run {
    sampler: Sampler<'static>,
    chains: usize,
    draws: u64,
    /// Of the last run, if it finished.
    summary: Option<Summary>,
}

/// Is called on the calling thread about every 50 ms, with the share of the work that is done. For
/// the sampler that is 0 during each warm-up. It returns 0, or anything else to stop.
pub type sgtula_progress_callback =
    Option<unsafe extern "C" fn(userdata: *mut c_void, done: f64) -> c_int>;

/// Finds a start for each chain. If `directory` is not null, the draws stream to it, with a
/// checkpoint every 30 seconds and at the end of each run; one that holds a run is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_sampler_new(
    potential: *const sgtula_potential,
    config: *const sgtula_sampler_config,
    directory: *const c_char,
    sampler: *mut *mut sgtula_sampler,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    unsafe {
        open(potential, config, sampler, |potential, settings| match directory.is_null() {
            true => Ok(Sampler::new(potential, settings)?),
            false => Ok(Sampler::in_directory(potential, settings, path("directory", directory)?)?),
        })
    }
}

/// Continues the run in `directory`, as if it had never stopped. The potential and the settings
/// must be the same, except for the draws and the threads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_sampler_resume(
    potential: *const sgtula_potential,
    config: *const sgtula_sampler_config,
    directory: *const c_char,
    sampler: *mut *mut sgtula_sampler,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    unsafe {
        open(potential, config, sampler, |potential, settings| {
            Ok(Sampler::resume(potential, settings, path("directory", directory)?)?)
        })
    }
}

/// Frees the chains, and the draws that are in memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_sampler_free(sampler: *mut sgtula_sampler) {
    // SAFETY: by the header's rules.
    unsafe { free(sampler) }
}

/// Warms up, samples and judges the draws. `progress` may be null; a run that it stops can be
/// taken up again. After SGTULA_ERROR_NOT_CONVERGED the results can still be read, and
/// sgtula_last_error() says what is wrong and what to do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_sampler_run(
    sampler: *mut sgtula_sampler,
    progress: sgtula_progress_callback,
    userdata: *mut c_void,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let run = &mut *take(sampler)?;
        let wanted = run.chains as f64 * run.draws as f64;
        run.summary = None;
        let summary = run.summary.insert(run.sampler.run_watched(|so_far| {
            report(progress, userdata, so_far.draws.unwrap_or(0) as f64 / wanted)
        })?);
        verdict(summary)
    })
}

/// Makes the next run go on until each chain has at least this many draws.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_sampler_extend(
    sampler: *mut sgtula_sampler,
    draws: u64,
) -> sgtula_status {
    boundary(|| {
        // SAFETY: by the header's rules.
        let mut run = unsafe { take(sampler) }?;
        run.sampler.extend_to(draws)?;
        run.draws = run.draws.max(draws);
        Ok(())
    })
}

/// Gives how the last run went, if it finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_sampler_summary(
    sampler: *const sgtula_sampler,
    summary: *mut sgtula_summary,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let output = Output::required("summary", summary)?;
        take(sampler)?.summary().map(|summary| output.set(summary.into()))
    })
}

/// Gives the last run's statistics, if it finished. `count` must be the dimension.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_sampler_statistics(
    sampler: *const sgtula_sampler,
    statistics: *mut sgtula_statistics,
    count: usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let run = take(sampler)?;
        let found = &run.summary()?.statistics;
        sgtula_core::Error::check_length("statistics", found.len(), count)?;
        let output = Array::new("statistics", statistics, count)?;
        output.write_from(0, found.iter().map(Into::into));
        Ok(())
    })
}

/// Gives how many draws every chain has so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_sampler_draw_count(
    sampler: *const sgtula_sampler,
    draws: *mut usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let output = Output::required("draws", draws)?;
        take(sampler)?.draws().map(|draws| output.set(draws.shape()[1]))
    })
}

/// Copies the draws out, as values[chain][draw][coordinate]. `count` must be the product of those
/// three. If a directory cannot be read, some of them may have been written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_sampler_draws(
    sampler: *const sgtula_sampler,
    values: *mut f64,
    count: usize,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let run = take(sampler)?;
        let draws = run.draws()?;
        sgtula_core::Error::check_length("values", draws.shape().iter().product(), count)?;
        let (output, mut written) = (Array::new("values", values, count)?, 0);
        draws.for_each(0..draws.shape()[2], |_, draw| {
            output.write_from(written, draw.iter().copied());
            written += draw.len();
            Ok(())
        })
    })
}

/// Looks for the potential's lowest point. `progress` and `value` may be null. If `progress` stops
/// it, the call still succeeds, with the best point so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_minimize(
    potential: *const sgtula_potential,
    config: *const sgtula_minimize_config,
    progress: sgtula_progress_callback,
    userdata: *mut c_void,
    position: *mut f64,
    value: *mut f64,
) -> sgtula_status {
    // SAFETY: by the header's rules.
    boundary(|| unsafe {
        let potential = Callbacks::new(potential)?;
        let dimension = potential.dimension();
        let annealing = Growable::read("config", config)?.settings(dimension)?;
        let position = Array::new("position", position, dimension)?;
        let value = Output::optional("value", value)?;
        position.check_apart(value.place())?;
        let minimum =
            annealing.minimise_watched(&potential, |done| report(progress, userdata, done))?;
        position.write_from(0, minimum.position);
        value.set(minimum.value);
        Ok(())
    })
}

impl Run {
    fn summary(&self) -> Result<&Summary> {
        self.summary.as_ref().ok_or_else(|| Error::invalid("sampler", "one whose run has finished"))
    }

    fn draws(&self) -> Result<Draws<'_>> {
        self.sampler
            .draws()
            .ok_or_else(|| Error::invalid("keep", "SGTULA_KEEP_DRAWS for this call"))
    }
}

/// The pointers must follow the header's rules.
unsafe fn open(
    potential: *const sgtula_potential,
    config: *const sgtula_sampler_config,
    sampler: *mut *mut sgtula_sampler,
    start: impl FnOnce(&Callbacks, Settings) -> Result<Sampler<'static>>,
) -> sgtula_status {
    // SAFETY: as the caller vouches.
    unsafe {
        create("sampler", sampler, || {
            let potential = Callbacks::new(potential)?;
            let settings = Growable::read("config", config)?.settings(potential.dimension())?;
            let Settings { chains, draws, .. } = settings;
            let sampler = start(&potential, settings)?;
            Ok(sgtula_sampler(Exclusive::new(Run { sampler, chains, draws, summary: None })))
        })
    }
}

/// `sampler` must follow the header's rules.
unsafe fn take<'a>(sampler: *const sgtula_sampler) -> Result<MutexGuard<'a, Run>> {
    // SAFETY: as the caller vouches.
    unsafe { reference("sampler", sampler) }?.0.take()
}

/// `progress` must be callable with `userdata`.
pub(crate) unsafe fn report(
    progress: sgtula_progress_callback,
    userdata: *mut c_void,
    done: f64,
) -> ControlFlow<()> {
    // SAFETY: as the caller vouches.
    match progress.map_or(0, |progress| unsafe { progress(userdata, done.min(1.0)) }) {
        0 => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    }
}
