//! The flags of `sgtula sample`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use sgtula_sampler::{self as library, Interval, Potential};

use crate::table::DecimalMark;

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub model: Option<Model>,
    #[command(flatten)]
    pub run: Run,
}

#[derive(Subcommand)]
pub enum Model {
    /// A sparse signal z from the magnitudes y = |Az| of its measurements (the default)
    ///
    /// The file is A with y as one more column. Give magnitudes, not their squares. If A is real,
    /// so is z. The default penalty for a file is weak: raise it if the signal is sparse.
    PhaseRetrieval(PhaseRetrieval),
    /// The Bayesian lasso: linear regression with Laplace priors
    Lasso(Lasso),
    /// Sparse logistic regression, whose penalty is 1 by default
    Logistic(Logistic),
    /// An image from a blurred and noisy one, under a total-variation prior
    Deblur(Deblur),
    /// |x|^4/4 - |x|^2/2
    DoubleWell(DoubleWell),
    /// A field on a periodic cubic lattice: the sum of A x^2/2 + B x^4/4 + C |grad x|^2/2
    #[command(allow_negative_numbers = true)]
    GinzburgLandau(GinzburgLandau),
}

#[derive(Args, Default)]
pub struct Data {
    /// A CSV or .npy file [default: a built-in example]
    pub file: Option<PathBuf>,
    /// The decimal mark, if the file leaves it open
    #[arg(long, value_enum, requires = "file")]
    pub decimal: Option<DecimalMark>,
}

#[derive(Args, Default)]
pub struct Sparsity {
    /// The weight of the l1 penalty
    #[arg(long, value_name = "TAU")]
    pub penalty: Option<f64>,
    /// Make the penalty SCAD, whose slope falls from this size to zero at 3.7 times it
    #[arg(long, value_name = "KNEE")]
    pub scad: Option<f64>,
}

#[derive(Args, Default)]
pub struct PhaseRetrieval {
    #[command(flatten)]
    pub data: Data,
    /// The noise of the squared magnitudes, as a share of their mean [default: 0.1]
    #[arg(long, value_name = "SHARE")]
    pub noise: Option<f64>,
    #[command(flatten)]
    pub sparsity: Sparsity,
    /// Penalise real and imaginary parts apart, as the paper and the built-in example do, and not
    /// the moduli. Chains may then stick at different global phases
    #[arg(long, requires = "file")]
    pub split_penalty: bool,
}

#[derive(Args)]
pub struct Regression {
    #[command(flatten)]
    pub data: Data,
    /// The column to explain, by name or by number from 1 [default: the last]
    #[arg(long, value_name = "COLUMN", requires = "file")]
    pub response: Option<String>,
}

#[derive(Args)]
pub struct Lasso {
    #[command(flatten)]
    pub regression: Regression,
    /// A standardised coefficient's prior has the scale sigma / TAU
    #[arg(long, value_name = "TAU", default_value_t = 1.0)]
    pub penalty: f64,
}

#[derive(Args)]
pub struct Logistic {
    #[command(flatten)]
    pub regression: Regression,
    #[command(flatten)]
    pub sparsity: Sparsity,
}

#[derive(Args)]
#[command(mut_arg("file", |file| file.requires("blur").requires("noise")))]
pub struct Deblur {
    #[command(flatten)]
    pub data: Data,
    /// The side of the built-in image
    #[arg(long, value_name = "PIXELS", default_value_t = 256, conflicts_with = "file")]
    #[arg(value_parser = clap::value_parser!(u16).range(4..=4096))]
    pub size: u16,
    /// The standard deviation of the Gaussian blur [built-in image: 1.5]
    #[arg(long, value_name = "PIXELS")]
    pub blur: Option<f64>,
    /// The standard deviation of each pixel's noise [built-in image: 0.05]
    #[arg(long, value_name = "SD")]
    pub noise: Option<f64>,
    /// The weight of the total variation [default: 0.5 / noise]
    #[arg(long, value_name = "TAU")]
    pub penalty: Option<f64>,
}

#[derive(Args)]
pub struct DoubleWell {
    /// Coordinates
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub dimension: usize,
    #[command(flatten)]
    pub sparsity: Sparsity,
}

#[derive(Args)]
pub struct GinzburgLandau {
    /// Sites along each of the three axes
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=512))]
    pub side: u16,
    /// Below zero, each site has two wells
    #[arg(long, value_name = "A", default_value_t = -1.0)]
    pub quadratic: f64,
    /// Above zero
    #[arg(long, value_name = "B", default_value_t = 1.0)]
    pub quartic: f64,
    /// The pull between neighbours
    #[arg(long, value_name = "C", default_value_t = 0.2)]
    pub coupling: f64,
    #[command(flatten)]
    pub sparsity: Sparsity,
}

/// The flags that apply to every model.
#[derive(Args)]
#[command(next_help_heading = "Run")]
pub struct Run {
    /// Write the draws, a summary, an HTML report and a checkpoint here
    #[arg(long, global = true, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Continue the run in --out, perhaps with more --draws
    #[arg(long, global = true)]
    pub resume: bool,
    /// Look for the lowest point, in place of sampling
    #[arg(long, global = true, visible_alias = "minimize", conflicts_with_all = SAMPLING_FLAGS)]
    pub minimise: bool,
    /// Where to run
    #[arg(long, global = true, value_enum, default_value = "cpu")]
    pub backend: Backend,
    /// Which GPU, as `sgtula devices` numbers them [default: 0, unless that is software]
    #[arg(long, global = true, value_name = "N")]
    pub device: Option<u32>,
    /// [default: 4, or 8 with --minimise, or 4096 on a GPU, or 16 on a software adapter]
    #[arg(long, global = true, value_name = "N")]
    pub chains: Option<usize>,
    /// Per chain
    #[arg(long, global = true, value_name = "N", default_value_t = 1000)]
    pub draws: u64,
    /// [default: draws, but summaries for an image and on a GPU]
    #[arg(long, global = true, value_enum)]
    pub keep: Option<Keep>,
    /// Multiplies the potential
    #[arg(long, global = true, default_value_t = 1.0)]
    pub beta: f64,
    /// Begin around the point that has this in every unbounded coordinate
    #[arg(long, global = true, value_name = "X", allow_negative_numbers = true)]
    pub start: Option<f64>,
    /// Of the chains' randomness
    #[arg(long, global = true, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// [default: one per core]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<usize>,
    /// End the output with one line of JSON
    #[arg(long, global = true)]
    pub json: bool,

    /// How the chains move [default: metropolis, or sg-tulac on a GPU]
    #[arg(long, global = true, value_enum, help_heading = TUNED)]
    pub method: Option<Method>,
    /// In whitened coordinates
    #[arg(long, global = true, value_name = "LAMBDA", help_heading = TUNED)]
    pub step_size: Option<f64>,
    /// How the coordinates are whitened
    #[arg(long, global = true, value_enum, default_value = "auto", help_heading = TUNED)]
    pub preconditioner: Preconditioner,
    /// Warm up for at least this many steps
    #[arg(long, global = true, value_name = "N", default_value_t = 0, help_heading = TUNED)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=1_000_000_000))]
    pub warmup: u64,
    /// Steps per draw
    #[arg(long, global = true, value_name = "N", help_heading = TUNED)]
    pub thin: Option<u64>,
    /// The most steps per draw that tuning may choose, which bounds the run's length
    #[arg(long, global = true, value_name = "N", help_heading = TUNED, conflicts_with = "thin")]
    pub max_thin: Option<u64>,
}

const TUNED: &str = "Method (the defaults tune themselves)";
const SAMPLING_FLAGS: [&str; 9] = [
    "resume",
    "draws",
    "keep",
    "method",
    "step_size",
    "preconditioner",
    "warmup",
    "thin",
    "max_thin",
];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Backend {
    Cpu,
    /// Thousands of unadjusted chains on any GPU, for phase-retrieval and double-well
    Wgpu,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Method {
    /// SG-TULAc as a Metropolis proposal, which has no bias
    Metropolis,
    /// The paper's coordinate-wise scheme
    #[value(name = "sg-tulac")]
    Coordinatewise,
    /// The paper's uniform scheme
    #[value(name = "sg-tulau")]
    Uniform,
    /// Without taming
    #[value(name = "ula")]
    Untamed,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Preconditioner {
    Auto,
    Diagonal,
    None,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Keep {
    Draws,
    Summaries,
}

impl Run {
    pub fn keep(&self, default: library::Keep) -> library::Keep {
        match self.keep {
            Some(Keep::Draws) => library::Keep::Draws,
            Some(Keep::Summaries) => library::Keep::Summaries,
            None => default,
        }
    }

    /// The flags, over a model's own settings.
    pub fn settings(
        &self,
        model: library::Settings,
        potential: &impl Potential,
    ) -> library::Settings {
        library::Settings {
            method: match self.method {
                None => model.method,
                Some(Method::Metropolis) => library::Method::Metropolis,
                Some(Method::Coordinatewise) => library::Method::Coordinatewise,
                Some(Method::Uniform) => library::Method::Uniform,
                Some(Method::Untamed) => library::Method::Untamed,
            },
            preconditioner: match self.preconditioner {
                Preconditioner::Auto => library::Preconditioner::Auto,
                Preconditioner::Diagonal => library::Preconditioner::Diagonal,
                Preconditioner::None => library::Preconditioner::None,
            },
            keep: self.keep(model.keep),
            inverse_temperature: self.beta * model.inverse_temperature,
            chains: self.chains.unwrap_or(model.chains),
            draws: self.draws,
            seed: self.seed,
            start: self
                .start
                .map_or(model.start, |x| library::Start::around(everywhere(x, potential))),
            step_size: self.step_size,
            min_warmup: self.warmup,
            thin: self.thin,
            max_thin: self.max_thin.unwrap_or(model.max_thin),
            threads: self.threads,
            ..model
        }
    }
}

fn everywhere(x: f64, potential: &impl Potential) -> Vec<f64> {
    let supports = (0..potential.dimension()).map(|coordinate| potential.support(coordinate));
    supports
        .map(
            |support| if support == Interval::UNBOUNDED { x } else { support.constrain(0.0).value },
        )
        .collect()
}
