//! Which runs a comparison has. Its directory keeps this, for the runs that are yet to start.

use std::collections::HashSet;
use std::path::{self, Path};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use sgtula_tokenizer::Tokenizer;
use sgtula_trainer::MatrixOptimiser;

use super::Arguments;
use crate::text_file::{MOST_SETTINGS_MIB, read_text};
use crate::train::device::Machine;
use crate::train::directory::{Directory, refuse_existing};
use crate::train::job::Job;
use crate::train::options::{Existing, Options};
use crate::train::plan;

const FILE: &str = "comparison.json";
const FORMAT_VERSION: u32 = 1;
pub const MOST_SEEDS: u16 = 100;

#[derive(Serialize, Deserialize)]
pub struct Design {
    format_version: u32,
    pub common: Options,
    /// Each one's name, and the options that are its own.
    entries: Vec<(String, Options)>,
    pub seeds: u16,
}

/// Each entry's name, and its job for each seed.
pub type Jobs = Vec<(String, Vec<Job>)>;

impl Design {
    pub fn of(arguments: &Arguments) -> Result<Self> {
        let (common, existing) = (arguments.request.options()?, arguments.request.existing());
        let Options { preset, optimizer, rate, beta1, final_beta1, .. } = &common;
        ensure!(
            preset.is_none() && optimizer.is_none() && rate.or(*beta1).or(*final_beta1).is_none(),
            "a preset, an optimizer, a rate or a beta1 belongs to one entry of --of: name it there, \
             or put it in that entry's TOML file"
        );
        let stored = common.out.as_ref().map(|out| out.join(FILE));
        let base = match stored.filter(|path| existing == Existing::Resume && path.exists()) {
            Some(path) => Self::read(&path).with_context(|| format!("cannot use {path:?}"))?,
            None => {
                if existing == Existing::Resume {
                    common.check_can_start_anew()?;
                }
                if let Some(out) = common.out.as_ref().filter(|_| existing != Existing::Overwrite) {
                    refuse_existing(out, &[FILE])?;
                }
                let entries = entries(&["muon", "adamw", "theopoula"].map(String::from))?;
                Self {
                    format_version: FORMAT_VERSION,
                    common: Options::default(),
                    entries,
                    seeds: 3,
                }
            }
        };
        Ok(Self {
            common: common.or(base.common),
            entries: if arguments.of.is_empty() { base.entries } else { entries(&arguments.of)? },
            seeds: arguments.seeds.unwrap_or(base.seeds),
            ..base
        })
    }

    fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
        }
        let text = read_text(path, MOST_SETTINGS_MIB)?;
        let Version { format_version } = serde_json::from_str(&text)?;
        ensure!(
            format_version == FORMAT_VERSION,
            "it has format {format_version}, and this sgtula reads {FORMAT_VERSION}"
        );
        let design: Self = serde_json::from_str(&text)?;
        ensure!((1..=MOST_SEEDS).contains(&design.seeds), "seeds must be from 1 to {MOST_SEEDS}");
        check_names(&design.entries)?;
        Ok(design)
    }

    pub fn save(self, directory: &Directory) -> Result<()> {
        let stored = Self { common: self.common.for_storing()?, ..self };
        directory.write(FILE, &serde_json::to_string_pretty(&stored)?)
    }

    pub fn jobs(
        &self,
        tokenizer: Option<&Tokenizer>,
        existing: Existing,
        machine: &mut Machine,
    ) -> Result<Jobs> {
        let common = &self.common;
        let jobs = |(name, own): &(String, Options)| {
            let jobs = (0..self.seeds).map(|count| {
                let seed = common.seed.unwrap_or(0).wrapping_add(count.into());
                let out = common.out.as_ref().map(|out| out.join(format!("{name}-seed-{seed}")));
                let options = Options { seed: Some(seed), out, ..own.clone() }.or(common.clone());
                Job::new(options, tokenizer.cloned(), existing, machine)
                    .with_context(|| format!("for {name}"))
            });
            Ok((name.clone(), jobs.collect::<Result<_>>()?))
        };
        self.entries.iter().map(jobs).collect()
    }
}

fn entries(names: &[String]) -> Result<Vec<(String, Options)>> {
    let entry = |name: &String| {
        if let Ok(optimizer) = MatrixOptimiser::from_str(name, false) {
            return Ok((
                name.clone(),
                Options { optimizer: Some(optimizer), ..Options::default() },
            ));
        }
        let path = Path::new(name);
        if path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("toml")) {
            plan::preset(name)
                .context("--of takes theopoula, adamw, muon, presets and .toml files")?;
            return Ok((
                name.clone(),
                Options { preset: Some(name.clone()), ..Options::default() },
            ));
        }
        let own = Options::read(path)?;
        let Options { tokenizer, out, core, seed, core_items, validation_tokens, .. } = &own;
        let sets_paths = [tokenizer, out, core].iter().any(|path| path.is_some());
        let sets_numbers = seed.or(*validation_tokens).is_some() || core_items.is_some();
        ensure!(
            own.sources() == Default::default() && !sets_paths && !sets_numbers,
            "{path:?} sets data, a tokenizer, a seed, out, or what is measured, which all entries must share"
        );
        Ok((path.file_stem().unwrap_or_default().to_string_lossy().into(), own))
    };
    let entries = names.iter().map(entry).collect::<Result<Vec<_>>>()?;
    check_names(&entries).context("in --of")?;
    Ok(entries)
}

/// Each names directories of its own, inside the comparison's.
fn check_names(entries: &[(String, Options)]) -> Result<()> {
    ensure!(!entries.is_empty(), "there are no entries");
    let mut seen = HashSet::new();
    for (name, _) in entries {
        ensure!(!name.contains(path::is_separator), "the name {name:?} is a path");
        ensure!(seen.insert(name.to_lowercase()), "two entries have the same name, {name:?}");
    }
    Ok(())
}
