//! The flags of `sgtula bounds`.

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use sgtula_sampler::bounds::{Assumptions, Moments, RadiusBasis, Run, Taming, Tower, Transformer};

const POTENTIAL: &str = "Your own potential (give all, with --mu) [default: a double well]";
const POTENTIAL_FLAGS: [&str; 7] = [
    "semi_convexity",
    "mu",
    "radius",
    "growth_offset",
    "growth_coefficient",
    "growth_order",
    "dimension",
];

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub example: Option<Example>,
    #[command(flatten)]
    pub shared: Shared,
    /// Of the double well [default: 10], or of your own potential
    #[arg(long, value_name = "d")]
    pub dimension: Option<u64>,
    #[command(flatten)]
    pub potential: Option<Potential>,
}

#[derive(Subcommand)]
pub enum Example {
    /// The paper's regularised transformer, with its curvature constant
    #[command(allow_negative_numbers = true)]
    Transformer(TransformerArguments),
    /// Sparse phase retrieval, with constants from the measurements
    #[command(allow_negative_numbers = true)]
    PhaseRetrieval(PhaseRetrievalArguments),
}

/// The flags that apply to every potential.
#[derive(Args)]
pub struct Shared {
    /// End the output with one line of JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Strong convexity at infinity, which the taming also uses
    #[arg(long, global = true, default_value = "1", help_heading = "Chain")]
    pub mu: Tower,
    /// Inverse temperature
    #[arg(long, global = true, default_value = "4", help_heading = "Chain")]
    beta: Tower,
    /// At most 1/(4 mu)
    #[arg(long, global = true, value_name = "LAMBDA", default_value = "1e-4")]
    #[arg(help_heading = "Chain")]
    step_size: Tower,
    /// The largest step for which the constants hold [default: 1/(4 mu)]
    #[arg(long, global = true, value_name = "LAMBDA0", help_heading = "Chain")]
    max_step_size: Option<Tower>,
    /// A whole number, such as 1000 or 1e30
    #[arg(long, global = true, value_name = "N", default_value = "1e5", help_heading = "Chain")]
    steps: Tower,
    /// The W2 distance for which Corollary 1 gives a step size and a number of steps
    #[arg(long, global = true, value_name = "TOL", default_value = "0.1", help_heading = "Chain")]
    tolerance: Tower,
    /// The norm of a fixed starting point [default: 1]
    #[arg(long, global = true, value_name = "NORM", help_heading = "Chain")]
    start_norm: Option<Tower>,
    /// For a random starting point, its norm's moments of order 2, 2p and 4p
    #[arg(long, global = true, value_name = "E2,E2p,E4p", value_delimiter = ',')]
    #[arg(help_heading = "Chain")]
    start_moments: Vec<Tower>,
    /// Bound SG-TULAc in place of SG-TULAu, given that x_i h_i(x) >= mu x_i^2/2 - B_C
    #[arg(long, global = true, value_name = "B_C", help_heading = "Chain")]
    coordinatewise: Option<Tower>,
}

#[derive(Args)]
#[command(next_help_heading = POTENTIAL)]
#[group(requires_all = POTENTIAL_FLAGS)]
pub struct Potential {
    /// u + L |x|^2/2 is convex
    #[arg(long, value_name = "L", required = false)]
    semi_convexity: Tower,
    /// u is mu-strongly convex between points at least R apart
    #[arg(long, value_name = "R", required = false)]
    radius: Tower,
    /// Every subgradient's norm is at most m + K |x|^p
    #[arg(long, value_name = "m", required = false)]
    growth_offset: Tower,
    /// Above 0
    #[arg(long, value_name = "K", required = false)]
    growth_coefficient: Tower,
    /// At least 1
    #[arg(long, value_name = "p", required = false)]
    growth_order: f64,
}

#[derive(Args)]
pub struct TransformerArguments {
    /// Layers
    #[arg(long, value_name = "N", default_value_t = 12)]
    depth: u32,
    /// [default: 64 per layer, rounded up to a multiple of 128]
    #[arg(long, value_name = "N")]
    width: Option<u32>,
    /// [default: 128, or the width if that is less]
    #[arg(long, value_name = "N")]
    head_dim: Option<u32>,
    /// Distinct tokens
    #[arg(long, value_name = "N", default_value_t = 65536)]
    vocabulary: u32,
    /// Added to the mean square in each normalisation
    #[arg(long, value_name = "EPS", default_value = "1e-6")]
    norm_floor: Tower,
    /// The cap on the logits
    #[arg(long, value_name = "TAU", default_value = "15")]
    softcap: Tower,
    /// The factor on the attention scores
    #[arg(long, value_name = "C_QK", default_value = "1")]
    attention_scale: Tower,
    /// The strength of the regulariser |theta|^(12 depth + 5)
    #[arg(long, value_name = "ETA", default_value = "1e-3")]
    regulariser: Tower,
}

#[derive(Args)]
pub struct PhaseRetrievalArguments {
    /// The weight of the l1 penalty
    #[arg(long, value_name = "TAU", default_value_t = 0.1)]
    pub penalty: f64,
    #[command(flatten)]
    pub data: crate::sample::Data,
}

impl Shared {
    pub fn run(&self, growth_order: f64) -> Result<Run> {
        let start = match (self.start_norm, self.start_moments.as_slice()) {
            (norm, []) => Moments::at_norm(norm.unwrap_or(1.0.into()), growth_order),
            (None, &[second, order_2p, order_4p]) => Moments { second, order_2p, order_4p },
            (None, _) => bail!("--start-moments takes three numbers, separated by commas"),
            (Some(_), _) => bail!("give --start-norm or --start-moments, not both"),
        };
        let coordinatewise = |dissipativity| Taming::Coordinatewise { dissipativity };
        Ok(Run {
            taming: self.coordinatewise.map_or(Taming::Uniform, coordinatewise),
            inverse_temperature: self.beta,
            step_size: self.step_size,
            max_step_size: self.max_step_size,
            steps: self.steps,
            start,
            tolerance: self.tolerance,
        })
    }
}

impl Potential {
    pub fn assumptions(&self, dimension: u64, mu: Tower) -> Assumptions {
        Assumptions {
            semi_convexity: self.semi_convexity,
            mu,
            radius: self.radius,
            radius_basis: RadiusBasis::Assumed,
            growth_offset: self.growth_offset,
            growth_coefficient: self.growth_coefficient,
            growth_order: self.growth_order,
            dimension,
        }
    }
}

impl TransformerArguments {
    pub fn transformer(&self) -> Transformer {
        let width = self.width.unwrap_or(self.depth.div_ceil(2).saturating_mul(128));
        Transformer {
            depth: self.depth,
            width,
            head_dim: self.head_dim.unwrap_or(width.min(128)),
            vocabulary: self.vocabulary,
            norm_floor: self.norm_floor,
            softcap: self.softcap,
            attention_scale: self.attention_scale,
            regulariser: self.regulariser,
        }
    }
}
