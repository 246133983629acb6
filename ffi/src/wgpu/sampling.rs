//! Many chains on a subgradient in WGSL.

use std::ffi::{c_char, c_void};

use sgtula_stateless::config::Growable;
use sgtula_stateless::pointer::{Array, Output, reference};
use sgtula_stateless::status::sgtula_status;

use super::sgtula_wgpu;
use crate::error::{Error, Result, boundary, with_feature};
use crate::handle::text;
use crate::sampler::config::*;
use crate::sampler::results::{sgtula_statistics, sgtula_summary, verdict};
use crate::sampler::{report, sgtula_progress_callback};

/// A potential whose subgradient is written in WGSL. Start from zeros.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_wgpu_target {
    /// The number of coordinates, at most 512.
    pub dimension: usize,
    /// It defines `fn subgradient(x: Vector) -> Vector`, and may use DIMENSION, Vector, which is
    /// array<f32, DIMENSION>, and data. A fault in it is refused with its line and column.
    pub source: *const c_char,
    /// What the source sees as the read-only `data`.
    pub data: *const f32,
    /// The floats in it.
    pub data_length: usize,
    /// Room for later versions.
    pub reserved: [u32; 16],
}
sgtula_stateless::growable!(sgtula_wgpu_target);

/// The settings that sgtula_wgpu_sample() takes by default: 4096 chains of SG-TULAc, diagonally
/// whitened, that keep summaries. It takes from 16 chains, does not use `threads`, and refuses
/// Metropolis, SGTULA_PRECONDITIONER_NONE and SGTULA_KEEP_DRAWS.
#[unsafe(no_mangle)]
pub extern "C" fn sgtula_wgpu_sampler_default_config() -> sgtula_sampler_config {
    sgtula_sampler_config {
        chains: 4096,
        method: SGTULA_METHOD_COORDINATEWISE,
        preconditioner: SGTULA_PRECONDITIONER_DIAGONAL,
        keep: SGTULA_KEEP_SUMMARIES,
        ..sgtula_sampler_default_config()
    }
}

/// Runs unadjusted chains that tune themselves, without leaving the GPU. It writes `statistics`,
/// one for each coordinate; `positions`, each chain's last, as [chain][coordinate]; and `summary`.
/// The last two and `progress` may be null. They are written after SGTULA_ERROR_NOT_CONVERGED too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_wgpu_sample(
    gpu: *const sgtula_wgpu,
    target: *const sgtula_wgpu_target,
    config: *const sgtula_sampler_config,
    progress: sgtula_progress_callback,
    userdata: *mut c_void,
    statistics: *mut sgtula_statistics,
    positions: *mut f32,
    summary: *mut sgtula_summary,
) -> sgtula_status {
    with_feature!(
        "wgpu",
        // SAFETY: by the header's rules.
        boundary(|| unsafe {
            let (gpu, target) = (&reference("gpu", gpu)?.gpu, read_target(target)?);
            let settings = read_settings(config, target.dimension)?;
            let wanted = if positions.is_null() { 0 } else { settings.chains * target.dimension };
            let statistics = Array::new("statistics", statistics, target.dimension)?;
            let positions = Array::new("positions", positions, wanted)?;
            let summary = Output::optional("summary", summary)?;
            statistics.check_apart(&positions)?;
            statistics.check_apart(summary.place())?;
            positions.check_apart(summary.place())?;

            let run = sgtula_wgpu_sampler::sample_watched(gpu, &target, &settings, |so_far| {
                report(progress, userdata, so_far.share.unwrap_or(0.0))
            })?;
            if wanted > 0 {
                positions.write_from(0, run.chains.positions()?);
            }
            statistics.write_from(0, run.summary.statistics.iter().map(Into::into));
            summary.set((&run.summary).into());
            verdict(&run.summary)
        })
    )
}

/// `target` must follow the header's rules.
#[cfg(feature = "wgpu")]
unsafe fn read_target(target: *const sgtula_wgpu_target) -> Result<::sgtula_wgpu::Target> {
    use ::sgtula_wgpu::Target;
    // SAFETY: as the caller vouches.
    unsafe {
        let given = Growable::read("target", target)?;
        Target::check_dimension(given.dimension)?;
        let data = Array::new("data", given.data, given.data_length)?.as_slice().into();
        Ok(Target { data, ..Target::new(given.dimension, text("source", given.source)?) })
    }
}

/// `config` must follow the header's rules.
#[cfg(feature = "wgpu")]
unsafe fn read_settings(
    config: *const sgtula_sampler_config,
    dimension: usize,
) -> Result<sgtula_wgpu_sampler::Settings> {
    // SAFETY: as the caller vouches.
    let given = unsafe { Growable::read("config", config)?.settings(dimension) }?;
    if given.keep == sgtula_sampler::Keep::Draws {
        return Err(Error::invalid("keep", "SGTULA_KEEP_SUMMARIES on a GPU"));
    }
    Ok(sgtula_wgpu_sampler::Settings::from_host(given)?)
}
