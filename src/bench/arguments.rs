//! The flags of `sgtula bench`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use sgtula_workloads::{Case, Step, Storage};

const SUFFIXES: [(&str, u32); 3] = [("Gi", 30), ("Mi", 20), ("Ki", 10)];

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// Where to run
    #[arg(long, default_value = "cpu")]
    pub backend: Backend,
    /// Which GPU, as `sgtula devices` numbers them [default: 0, unless that is software]
    #[arg(long, value_name = "N")]
    pub device: Option<u32>,
    /// On the CPU [default: one per core]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Steps, separated by commas. With neither this nor --format: theopoula in every format, and
    /// every step in f32
    #[arg(long, value_delimiter = ',')]
    step: Vec<Step>,
    /// Storage formats, separated by commas
    #[arg(long, value_delimiter = ',')]
    pub format: Vec<Storage>,
    /// Parameter counts, such as 1000,64Ki,256Mi [default: four, from cache to main memory]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = parse_size)]
    pub size: Vec<usize>,
    /// Cut the parameters into a list of this many tensors
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=100_000))]
    pub tensors: u32,
    /// About how long to time each row
    #[arg(long, default_value = "0.3", value_parser = parse_seconds)]
    pub seconds: Duration,
    /// Draw the results in this SVG file
    #[arg(long, value_name = "FILE", value_parser = parse_plot_path)]
    pub plot: Option<PathBuf>,
    /// End the output with one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Backend {
    Cpu,
    Cuda,
    Wgpu,
}

impl Arguments {
    pub fn cases(&self) -> Result<Vec<Case>> {
        if self.step.is_empty() && self.format.is_empty() {
            return Ok(Case::usual().collect());
        }
        let cases: Vec<_> =
            Case::all().filter(|case| case.is_among(&self.step, &self.format)).collect();
        // None is left only if both flags were given, and then any pair of them says why.
        if cases.is_empty() {
            Ok(vec![Case::new(self.step[0], self.format[0])?])
        } else {
            Ok(cases)
        }
    }
}

fn parse_size(text: &str) -> Result<usize> {
    let (digits, shift) = SUFFIXES
        .iter()
        .find_map(|&(suffix, shift)| Some((text.strip_suffix(suffix)?, shift)))
        .unwrap_or((text, 0));
    let size = digits.trim().parse::<usize>().ok().and_then(|count| count.checked_mul(1 << shift));
    size.filter(|&size| size > 0).context("expected a positive count such as 1000, 64Ki or 256Mi")
}

/// As `--size` takes it.
pub fn size_label(size: usize) -> String {
    let exact = SUFFIXES.iter().find(|(_, shift)| size.trailing_zeros() >= *shift);
    exact.map_or(size.to_string(), |(suffix, shift)| format!("{}{suffix}", size >> shift))
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).context("expected a number from 0.001 to 600")
}

/// Refuses now what could only fail once the benchmarks had run.
fn parse_plot_path(text: &str) -> Result<PathBuf> {
    let path = Path::new(text);
    let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    ensure!(is_svg, "the plot is an SVG file, so its name must end in .svg");
    ensure!(path.with_file_name(".").is_dir(), "its directory does not exist");
    Ok(path.into())
}
