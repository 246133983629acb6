//! Table 5, with the corrections that `docs/bounds.md` lists.

use std::f64::consts::{LN_2, PI};

use sgtula_core::Error;

use super::{Assumptions, Row, Run, Taming, Tower, row};

/// The constants of the proofs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Constants {
    /// b: ⟨x, h(x)⟩ ≥ μ‖x‖²/2 − b.
    pub dissipativity: Tower,
    /// C₁, in the bound on what taming changes.
    pub taming_error: Tower,
    /// C₂, the growth rate of the diffusion's Lyapunov function.
    pub lyapunov_growth: Tower,
    /// A(2), from which the diffusion's moments of order 2 are bounded.
    pub diffusion_scale_2: Tower,
    /// A(p).
    pub diffusion_scale_p: Tower,
    /// A(2p).
    pub diffusion_scale_2p: Tower,
    /// C₄/C₃, a bound on the target's moment of order p.
    pub target_moment_p: Tower,
    /// Λ(p), which collects the Gaussian moments of one step.
    pub noise_factor: Tower,
    /// M(p), the factor in the chain's moment of order 2p.
    pub moment_factor: Tower,
    /// `C_B1`, a bound on the chain's second moment at every step.
    pub chain_moment_2: Tower,
    /// `C_B2`, the same for order 2p.
    pub chain_moment_2p: Tower,
    /// `C_B3`, the same for the diffusion started from the chain.
    pub diffusion_moment_2p: Tower,
    /// `C_B4`: within a step the chain moves by at most this times λ, in mean square.
    pub step_displacement: Tower,
    /// `C_B5`, a bound on the chain's moment of order 4p. It is not in the paper.
    pub chain_moment_4p: Tower,
    /// `C_D`, which by Lemma 15 bounds the W₂ distance at every step.
    pub trivial_distance: Tower,
    /// ρ.
    pub log_sobolev: Tower,
    /// `C_r`, the rate at which the diffusion contracts in W₂.
    pub contraction_rate: Tower,
    /// `C_w`, the factor in front of that contraction.
    pub contraction_factor: Tower,
    /// T₀, the time in which it contracts by a factor of e.
    pub contraction_time: Tower,
    /// `C_E`: over a time T₀, chain and diffusion part by at most this times λ^¼.
    pub discretisation_error: Tower,
    /// `C_E` as the paper prints it, for comparison only. None when L is zero.
    pub printed_discretisation_error: Option<Tower>,
    /// `C_T1`, the excess risk per unit of W₂ distance.
    pub risk_per_distance: Tower,
    /// J, a Lipschitz constant near the minimiser.
    pub local_lipschitz: Tower,
    /// max(4/μ, 1/J), the least β for Theorem 2.
    pub least_inverse_temperature: Tower,
    /// `C_T2`, the excess risk of the target itself. None when β is too small for Theorem 2.
    pub target_risk: Option<Tower>,
}

impl Constants {
    /// The locals have the paper's names, so that each line can be read against it.
    pub(super) fn new(assumptions: &Assumptions, run: &Run) -> Result<Self, Error> {
        assumptions.check()?;
        run.check(assumptions.mu)?;
        let Assumptions {
            semi_convexity: l,
            mu,
            radius: r,
            growth_offset: m,
            growth_coefficient: k,
            growth_order: p,
            ..
        } = *assumptions;
        let (d, beta) = (assumptions.dimension as f64, run.inverse_temperature);

        let b = (m.squared() / (2.0 * mu)).max(m * r + (l + mu / 2.0) * r.squared());
        let c_1 = 2.0 * mu.squared() + 4.0 * m.max(k).squared();
        let drift = |order: f64| b + (d + (order - 2.0).max(0.0)) / beta;
        let a = |order: f64| 1.0 + 2.0 * drift(order) / mu;

        let (tamed_parts, scale) = match run.taming {
            Taming::Uniform => (1.0, (1.0 + b + d / beta) / mu),
            Taming::Coordinatewise { dissipativity: b_c } => (d, d * (1.0 + b_c + 1.0 / beta) / mu),
        };
        let c_b1 = run.start.second + 4.0 * scale;
        let c_b2 = run.start.order_2p + moment_factor(p) * scale.powf(p);
        let c_b3 = two_to_the(p - 1.0) * (1.0 + c_b2) + a(2.0 * p).powf(p);
        let c_b4 = mu * c_b1 + 4.0 * tamed_parts + 4.0 * d / beta;
        let c_b5 = run.start.order_4p + moment_factor(2.0 * p) * scale.powf(2.0 * p);

        let barrier = (beta * (4.0 * r * (m + k * r.powf(p)) + mu * r.squared() / 2.0)).exp();
        let c_r = mu / barrier;
        let ln_c_w = ln_contraction_factor(l / c_r);
        let t_0 = (1.0 + ln_c_w) / c_r + run.step_limit(mu);

        let growth = (2.0 * m.squared()).max(k.squared());
        let from_steps =
            2.0 * l * c_b4 / mu.sqrt() + 4.0 * (growth * (1.0 + c_b2 + c_b3) * c_b4).sqrt();
        let from_taming = (1.0 / l).min(t_0) * c_1.squared() * (1.0 + c_b5) / mu.sqrt();
        let c_e = |exponent: Tower, from_taming: Tower| {
            (exponent.exp() * t_0 * (from_steps + from_taming)).sqrt()
        };

        let k_averaged = k * two_to_the(p - 1.0) / (p + 1.0);
        let j =
            m + k * two_to_the(2.0 * p - 2.0) * (1.0 + (2.0 * b / mu).powf(p / 2.0)) + k_averaged;
        let least_beta = (4.0 / mu).max(1.0 / j);
        // C_T2's three terms under one logarithm, since the first may be negative.
        let spread = (2.0 * (b + d / beta) * (beta * j).squared() / mu).powf(d);
        let c_t2 = (spread * PI * d * Tower::from_ln(13.0 / 3.0)).positive_ln() / (2.0 * beta);
        let target_risk = (!least_beta.exceeds(beta)).then_some(c_t2);
        Error::check_setting(
            !target_risk.is_some_and(Tower::is_zero),
            "C_T2",
            "above 0, so no potential has these constants: m and K are too small for mu",
        )?;

        Ok(Self {
            dissipativity: b,
            taming_error: c_1,
            lyapunov_growth: p * drift(p),
            diffusion_scale_2: a(2.0),
            diffusion_scale_p: a(p),
            diffusion_scale_2p: a(2.0 * p),
            target_moment_p: a(p).powf((p / 2.0).max(1.0)),
            noise_factor: noise_factor(p),
            moment_factor: moment_factor(p),
            chain_moment_2: c_b1,
            chain_moment_2p: c_b2,
            diffusion_moment_2p: c_b3,
            step_displacement: c_b4,
            chain_moment_4p: c_b5,
            trivial_distance: (2.0 * (c_b1 + a(2.0))).sqrt(),
            log_sobolev: 2.0 * barrier / (beta * mu),
            contraction_rate: c_r,
            contraction_factor: ln_c_w.exp(),
            contraction_time: t_0,
            discretisation_error: c_e(4.0 * l * t_0 + (l * t_0).max(1.0), from_taming),
            printed_discretisation_error: (!l.is_zero())
                .then(|| c_e(5.0 * l * t_0, c_1 * (1.0 + c_b2) / l)),
            risk_per_distance: m + k_averaged * (c_b2.sqrt() + a(2.0 * p).powf(p / 2.0)),
            local_lipschitz: j,
            least_inverse_temperature: least_beta,
            target_risk,
        })
    }

    /// The constants by their symbols.
    pub fn rows(&self) -> Vec<Row> {
        vec![
            row("b", self.dissipativity, "dissipativity"),
            row("C_1", self.taming_error, "taming error"),
            row("C_2", self.lyapunov_growth, "growth of the Lyapunov function"),
            row("A_2", self.diffusion_scale_2, "the diffusion's scale, order 2"),
            row("A_p", self.diffusion_scale_p, "the diffusion's scale, order p"),
            row("A_2p", self.diffusion_scale_2p, "the diffusion's scale, order 2p"),
            row("C_4_over_C_3", self.target_moment_p, "the target's moment, order p"),
            row("Lambda_p", self.noise_factor, "Gaussian moments of one step"),
            row("M_p", self.moment_factor, "factor in C_B2"),
            row("C_B1", self.chain_moment_2, "the chain's moment, order 2"),
            row("C_B2", self.chain_moment_2p, "the chain's moment, order 2p"),
            row("C_B3", self.diffusion_moment_2p, "the diffusion's moment, order 2p"),
            row("C_B4", self.step_displacement, "squared movement within a step, over lambda"),
            row("C_B5", self.chain_moment_4p, "the chain's moment, order 4p"),
            row("C_D", self.trivial_distance, "bounds the W2 distance at every step"),
            row("rho", self.log_sobolev, "log-Sobolev constant"),
            row("C_r", self.contraction_rate, "contraction rate"),
            row("C_w", self.contraction_factor, "contraction factor"),
            row("T_0", self.contraction_time, "time to contract by a factor of e"),
            row("C_E", self.discretisation_error, "discretisation error"),
            row("C_E_printed", self.printed_discretisation_error, "as in the paper; not used"),
            row("C_T1", self.risk_per_distance, "excess risk per unit of distance"),
            row("J", self.local_lipschitz, "Lipschitz constant near the minimiser"),
            row("beta_min", self.least_inverse_temperature, "least beta for Theorem 2"),
            row("C_T2", self.target_risk, "the target's own excess risk"),
        ]
    }
}

pub(super) fn two_to_the(exponent: f64) -> Tower {
    Tower::from_ln(exponent * LN_2)
}

/// Λ(q).
fn noise_factor(order: f64) -> Tower {
    // (2q − 1)!!, for any real q.
    let gaussian_moment = two_to_the(order) * Tower::from_ln(libm::lgamma(order + 0.5)) / PI.sqrt();
    order * (order + 1.0) * two_to_the(3.0 * order - 3.0) * gaussian_moment.sqrt()
}

/// M(q).
fn moment_factor(order: f64) -> Tower {
    two_to_the(3.0 * order + 1.0) * noise_factor(order).powf(order)
}

/// ln `C_w` = (1 + 1/r) ln(1 + r)/2, or its limit where r = L/`C_r` is beyond `f64`.
fn ln_contraction_factor(ratio: Tower) -> Tower {
    match ratio.to_f64() {
        ..1e-300 => 0.5.into(),
        1e300.. => ratio.positive_ln() / 2.0,
        ratio => ((1.0 + 1.0 / ratio) * ratio.ln_1p() / 2.0).into(),
    }
}
