//! The curvature of the paper's transformer (Theorem 3), and its assumptions (Proposition 8).

use std::f64::consts::SQRT_2;
use std::ops::Add;

use sgtula_core::Error;

use super::assumptions::radius_from_hessian;
use super::constants::two_to_the;
use super::{Assumptions, RadiusBasis, Row, Tower, row};

/// The transformer of the paper's Appendix I, with squared ReLU and the regulariser (128).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transformer {
    /// The number of layers.
    pub depth: u32,
    /// `d_m`, the width of the residual stream.
    pub width: u32,
    /// `d_h`, the width of one head.
    pub head_dim: u32,
    /// V, the number of distinct tokens.
    pub vocabulary: u32,
    /// ε, the floor under the mean square in each normalisation.
    pub norm_floor: Tower,
    /// τ, the cap on the logits.
    pub softcap: Tower,
    /// `c_qk`, the factor on the attention scores.
    pub attention_scale: Tower,
    /// η, the regulariser's strength.
    pub regulariser: Tower,
}

/// Bounds on a transformer's derivatives. With q = 12 · depth + 2:
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Curvature {
    /// Γ₁, the constant in the bound on the logits' Jacobian.
    pub logit_jacobian: Tower,
    /// Γ₂, the same for their Hessian.
    pub logit_hessian: Tower,
    /// c⋆: the loss's Hessian is at least −c⋆(1 + ‖θ‖)^q.
    pub constant: Tower,
    /// c̄⋆: it is also at least −c̄⋆(1 + ‖θ‖^q).
    pub split_constant: Tower,
    /// ϱ(2μ): outside this ball the regularised loss's Hessian is at least 2μ.
    pub convex_beyond: Tower,
    /// What the regularised loss satisfies.
    pub assumptions: Assumptions,
}

impl Transformer {
    /// The constants for any choice of μ. They do not depend on the context length.
    pub fn curvature(&self, mu: Tower) -> Result<Curvature, Error> {
        self.check()?;
        mu.check_positive("mu")?;
        let Derivatives { jacobian, hessian, .. } = self.logits();
        let constant = 4.0 * jacobian.squared() / (27_f64.sqrt() * self.softcap) + 2.0 * hessian;

        let q = f64::from(12 * self.depth + 2);
        let kappa = self.regulariser * (q + 3.0);
        let split = two_to_the(q - 1.0) * constant;
        let semi_convexity = split * (1.0 + (q * split / ((q + 1.0) * kappa)).powf(q) / (q + 1.0));
        // Lemma 1 delivers half of the Hessian's lower bound, so that bound is 2μ.
        let convex_beyond =
            (2.0 * split / kappa).max((2.0 * (split + 2.0 * mu) / kappa).powf(1.0 / (q + 1.0)));
        // The softmax's residual has a norm of at most √2.
        let growth_offset = SQRT_2 * two_to_the(q / 2.0) * jacobian;
        let [depth, width, vocabulary] = [self.depth, self.width, self.vocabulary].map(u64::from);
        Ok(Curvature {
            logit_jacobian: jacobian,
            logit_hessian: hessian,
            constant,
            split_constant: split,
            convex_beyond,
            assumptions: Assumptions {
                semi_convexity,
                mu,
                radius: radius_from_hessian(semi_convexity, mu, convex_beyond),
                radius_basis: RadiusBasis::Hessian,
                growth_offset,
                growth_coefficient: growth_offset + kappa,
                growth_order: q + 2.0,
                dimension: 2 * vocabulary * width + 12 * depth * width * width,
            },
        })
    }

    /// The limits keep the number of parameters within `u64`.
    fn check(&self) -> Result<(), Error> {
        let check = Error::check_setting;
        check((1..=10_000).contains(&self.depth), "depth", "from 1 to 10000")?;
        check((1..=1 << 21).contains(&self.width), "width", "from 1 to 2097152")?;
        check(self.width.is_multiple_of(self.head_dim), "head_dim", "a divisor of the width")?;
        check(self.vocabulary > 0, "vocabulary", "at least 1")?;
        self.norm_floor.check_positive("norm_floor (eps)")?;
        self.softcap.check_positive("softcap (tau)")?;
        self.attention_scale.check_positive("attention_scale (c_qk)")?;
        self.regulariser.check_positive("regulariser (eta)")
    }

    fn logits(&self) -> Derivatives {
        let project = |x: Derivatives| x.normalised(self.width, self.norm_floor).times_weights();
        let score_scale = self.attention_scale / f64::from(self.head_dim).sqrt();
        let mut stream =
            Derivatives { size: 1.0.into(), jacobian: 1.0.into(), hessian: 0.0.into() };
        for _ in 0..self.depth {
            // Queries, keys and values share one bound. The heads partition the value matrix, so
            // joining them adds no factor.
            let values = project(stream);
            let scores = values.normalised(self.head_dim, self.norm_floor).squared();
            stream = stream + values.attended(scores, score_scale).times_weights();
            stream = stream + project(stream).squared().times_weights();
        }
        project(stream)
    }
}

impl Curvature {
    /// The constants by their symbols, without the assumptions.
    pub fn rows(&self) -> Vec<Row> {
        vec![
            row("Gamma_1", self.logit_jacobian, "bounds the logits' Jacobian"),
            row("Gamma_2", self.logit_hessian, "bounds the logits' Hessian"),
            row("c_star", self.constant, "Theorem 3's curvature constant"),
            row("c_bar", self.split_constant, "c_star times 2^(12 depth + 1)"),
            row("varrho", self.convex_beyond, "the Hessian is at least 2 mu beyond this norm"),
        ]
    }
}

/// The constants in the bounds on a map of the weights and on its derivatives.
#[derive(Clone, Copy)]
struct Derivatives {
    size: Tower,
    jacobian: Tower,
    hessian: Tower,
}

impl Derivatives {
    fn normalised(self, width: u32, floor: Tower) -> Self {
        let size = Tower::from(f64::from(width)).sqrt();
        let jacobian = self.jacobian / floor.sqrt();
        let hessian = self.hessian / floor.sqrt() + 6.0 * jacobian.squared() / size;
        Self { size, jacobian, hessian }
    }

    fn times_weights(self) -> Self {
        let Self { size, jacobian, hessian } = self;
        Self { size, jacobian: size + jacobian, hessian: 2.0 * jacobian + hessian }
    }

    /// Serves squared ReLU, and the product of two maps with the same bounds.
    fn squared(self) -> Self {
        let Self { size, jacobian, hessian } = self;
        Self {
            size: size.squared(),
            jacobian: 2.0 * size * jacobian,
            hessian: 2.0 * (jacobian.squared() + size * hessian),
        }
    }

    /// Averaged with the softmax of `scale` times `scores`.
    fn attended(self, scores: Self, scale: Tower) -> Self {
        let Self { size, jacobian, hessian } = self;
        let (slope, bend) = (scale * scores.jacobian, scale * scores.hessian);
        Self {
            size,
            jacobian: slope * size + jacobian,
            hessian: (bend + 2.0 * slope.squared()) * size + 2.0 * slope * jacobian + hessian,
        }
    }
}

impl Add for Derivatives {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            size: self.size + other.size,
            jacobian: self.jacobian + other.jacobian,
            hessian: self.hessian + other.hessian,
        }
    }
}
