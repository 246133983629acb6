//! The chain that is to be bounded.

use sgtula_core::Error;

use super::{Row, Tower, row};

/// A run of SG-TULA, and the accuracy wanted of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    /// Which variant.
    pub taming: Taming,
    /// β.
    pub inverse_temperature: Tower,
    /// λ, at most λ₀.
    pub step_size: Tower,
    /// λ₀, the largest step for which the constants are to hold. At most 1/(4μ), the default.
    pub max_step_size: Option<Tower>,
    /// n, a whole number.
    pub steps: Tower,
    /// Of the starting point.
    pub start: Moments,
    /// Corollary 1's ε: the W₂ distance to reach.
    pub tolerance: Tower,
}

/// The variants of SG-TULA.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Taming {
    /// SG-TULAu.
    Uniform,
    /// SG-TULAc, which also needs Assumption 5. That does not follow from the others.
    Coordinatewise {
        /// Assumption 5's b: xᵢhᵢ(x) ≥ μxᵢ²/2 − b in every coordinate.
        dissipativity: Tower,
    },
}

/// Moments of the starting point's norm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moments {
    /// E‖θ₀‖².
    pub second: Tower,
    /// E‖θ₀‖²ᵖ.
    pub order_2p: Tower,
    /// E‖θ₀‖⁴ᵖ, which the paper omits but its proof needs.
    pub order_4p: Tower,
}

impl Moments {
    /// Those of a start whose norm is always `norm`.
    pub fn at_norm(norm: Tower, growth_order: f64) -> Self {
        let order_2p = norm.powf(2.0 * growth_order);
        Self { second: norm.squared(), order_2p, order_4p: order_2p.squared() }
    }
}

impl Run {
    pub(super) fn check(&self, mu: Tower) -> Result<(), Error> {
        let check = Error::check_setting;
        if let Taming::Coordinatewise { dissipativity } = self.taming {
            dissipativity.check_positive("the coordinate-wise dissipativity (b_c)")?;
        }
        self.inverse_temperature.check_positive("inverse_temperature (beta)")?;
        self.tolerance.check_positive("tolerance")?;

        let (limit, name) = (self.step_limit(mu), "max_step_size (lambda0)");
        limit.check_positive(name)?;
        check(!limit.exceeds(largest_step(mu)), name, "at most 1/(4 mu)")?;
        let name = "step_size (lambda)";
        self.step_size.check_positive(name)?;
        check(!self.step_size.exceeds(largest_step(mu)), name, "at most 1/(4 mu)")?;
        check(!self.step_size.exceeds(limit), name, "at most max_step_size (lambda0)")?;

        self.steps.check_non_negative("steps (n)")?;
        let is_whole = self.steps.is_zero() || !self.steps.ceil().max(1.0).exceeds(self.steps);
        check(is_whole, "steps (n)", "a whole number")?;

        self.start.second.check_non_negative("the start's second moment (E2)")?;
        self.start.order_2p.check_non_negative("the start's moment of order 2p (E2p)")?;
        self.start.order_4p.check_non_negative("the start's moment of order 4p (E4p)")
    }

    /// λ₀.
    pub(super) fn step_limit(&self, mu: Tower) -> Tower {
        self.max_step_size.unwrap_or(largest_step(mu))
    }

    /// The settings by their symbols. The default λ₀ depends on `mu`.
    pub fn rows(&self, mu: Tower) -> Vec<Row> {
        let mut rows = vec![
            row("beta", self.inverse_temperature, "inverse temperature"),
            row("lambda", self.step_size, "step size"),
            row("lambda0", self.step_limit(mu), "largest step size covered"),
            row("n", self.steps, "steps"),
            row("tol", self.tolerance, "W2 distance to reach"),
            row("E2", self.start.second, "the start's moment of order 2"),
            row("E2p", self.start.order_2p, "the start's moment of order 2p"),
            row("E4p", self.start.order_4p, "the start's moment of order 4p"),
        ];
        if let Taming::Coordinatewise { dissipativity } = self.taming {
            rows.push(row("b_c", dissipativity, "coordinate-wise dissipativity"));
        }
        rows
    }
}

fn largest_step(mu: Tower) -> Tower {
    0.25 / mu
}
