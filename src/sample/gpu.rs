//! `--backend wgpu`: many unadjusted chains on a GPU.

use anyhow::{Result, bail, ensure};

use super::arguments::{Backend, Keep, Method, Model, Preconditioner, Run};
use super::{Outcome, Task};

/// Refuses what the chosen backend cannot do, before any file is read.
pub fn check(model: &Model, run: &Run) -> Result<()> {
    if run.backend == Backend::Cpu {
        ensure!(run.device.is_none(), "--device picks a GPU, so it needs --backend wgpu");
        let has_chains = run.chains.is_none_or(|chains| (1..=1024).contains(&chains));
        ensure!(has_chains, "--chains must be from 1 to 1024 on the CPU");
        return Ok(());
    }
    let (sparsity, split_penalty) = match model {
        Model::PhaseRetrieval(arguments) => (&arguments.sparsity, arguments.split_penalty),
        Model::DoubleWell(arguments) => (&arguments.sparsity, false),
        _ => bail!("--backend wgpu has only the models phase-retrieval and double-well"),
    };
    for (is_given, flag) in [
        (sparsity.scad.is_some(), "--scad"),
        // It holds the global phase of most signals too loosely for diagonally whitened chains.
        (split_penalty, "--split-penalty"),
        (run.minimise, "--minimise"),
        (run.resume, "--resume"),
        (run.threads.is_some(), "--threads"),
        (matches!(run.keep, Some(Keep::Draws)), "--keep draws"),
        (matches!(run.method, Some(Method::Metropolis)), "--method metropolis"),
        (matches!(run.preconditioner, Preconditioner::None), "--preconditioner none"),
    ] {
        ensure!(!is_given, "{flag} needs --backend cpu");
    }
    Ok(())
}

#[cfg(not(feature = "wgpu"))]
pub fn run(
    _: Task,
    _: &sgtula_wgpu::Target,
    _: &impl sgtula_sampler::Potential,
    _: &Run,
) -> Result<Outcome> {
    bail!(crate::machine::WGPU_IS_NOT_BUILT)
}

#[cfg(feature = "wgpu")]
pub fn run(
    mut task: Task,
    target: &sgtula_wgpu::Target,
    potential: &impl sgtula_sampler::Potential,
    run: &Run,
) -> Result<Outcome> {
    use sgtula_wgpu_sampler::{Error, Progress, Settings, sample_watched};

    use super::files::Files;
    use super::sampling;
    use super::watch::Watch;

    // It is refused here, because a name for each coordinate could fill the memory.
    sgtula_wgpu::Target::check_dimension(target.dimension)?;
    let (gpu, defaults) = (crate::machine::wgpu(run.device)?, Settings::default());
    task.title += &format!(", on {}", gpu.info());
    // On a software adapter the time grows with the number of chains.
    task.settings.chains =
        if gpu.info().is_software { Settings::MIN_CHAINS } else { defaults.chains };
    task.settings.method = sgtula_sampler::Method::Coordinatewise;
    task.settings = run.settings(task.settings, potential);
    let name = |coordinate| {
        let mut name = String::new();
        potential.name(coordinate, &mut name).map(|()| name)
    };
    let names = (0..target.dimension).map(name).collect::<Result<_, _>>()?;
    let settings = Settings { names, ..Settings::from_host(task.settings.clone())? };
    let files = run.out.as_deref().map(|directory| Files::new(directory, run)).transpose()?;
    let (watch, began) = (Watch::new()?, std::time::Instant::now());
    let outcome =
        sample_watched(&gpu, target, &settings, move |Progress { attempt, steps, share }| {
            let stage = if share.is_some() { "drawing" } else { "warming up" };
            watch.show(share.unwrap_or(0.0), format!("attempt {attempt}, {stage}, {steps} steps"))
        });
    match outcome {
        Err(Error::Cancelled) => Ok(sampling::stopped("")),
        outcome => {
            let finished = sampling::Finished {
                summary: outcome?.summary,
                names: settings.names,
                draws: None,
                began,
            };
            sampling::conclude(finished, &task, files.as_ref(), run.json)
        }
    }
}
