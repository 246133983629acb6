//! The steps' settings as C sees them.

use sgtula_core::{AdamW, Fold, Langevin, Scheme, StepKey, TheoPouLa};

use crate::boundary::Refusal;
use crate::pointer::reference;
use crate::status::SGTULA_ERROR_UNSUPPORTED;

/// Leaves a setting to the library, where the setting says that it may be.
pub const SGTULA_AUTO: f64 = -1.0;

/// Who multiplies a folded momentum by beta1: one of the SGTULA_FOLD values.
pub type sgtula_fold = u32;
/// The step does, for backward passes that can only add.
pub const SGTULA_FOLD_UPDATE_DECAYS: sgtula_fold = 1;
/// Each step's first backward pass does. The step is faster, since it only reads the momentum.
pub const SGTULA_FOLD_BACKWARD_DECAYS: sgtula_fold = 2;

/// How a Langevin step tames the subgradient: one of the SGTULA_SCHEME values.
pub type sgtula_scheme = u32;
/// SG-TULAc: each coordinate by its own size.
pub const SGTULA_SCHEME_COORDINATEWISE: sgtula_scheme = 1;
/// SG-TULAu: by one norm over all coordinates.
pub const SGTULA_SCHEME_UNIFORM: sgtula_scheme = 2;
/// ULA: not at all.
pub const SGTULA_SCHEME_UNTAMED: sgtula_scheme = 3;

/// Settings of SG-TheoPouLA. The defaults are the paper's, at depth 12.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_theopoula_config {
    /// lambda, from 0 to 1e6; by default 0.01. Each weight moves by about lambda^1.5 a step.
    pub step_size: f64,
    /// epsilon, above 0; by default 1e-11. Momenta smaller than this get the full boost.
    pub threshold: f64,
    /// The share of the momentum that each step keeps, below 1; by default 0.82.
    pub beta1: f64,
    /// Each step removes the share step_size * weight_decay of every weight. By default 0.1.
    pub weight_decay: f64,
    /// Multiplies each gradient first, as for loss scaling or clipping. By default 1.
    pub gradient_scale: f64,
    /// beta: noise of variance 2 lambda / beta is added. By default infinite, for no noise.
    pub inverse_temperature: f64,
    /// The product of beta1 over all earlier steps. By default SGTULA_AUTO: beta1 is constant.
    pub earlier_beta1_product: f64,
    /// For SGTULA_FOLD_UPDATE_DECAYS, the next step's beta1. By default SGTULA_AUTO: the same.
    pub next_beta1: f64,
    /// The seed of the noise and of stochastic rounding.
    pub seed: u64,
    /// Calls for one step share their random numbers unless their streams or offsets differ.
    pub stream: u64,
    /// The index of the call's first coordinate, in a longer vector.
    pub offset: u64,
    /// For folded steps. By default SGTULA_FOLD_UPDATE_DECAYS.
    pub fold: sgtula_fold,
    /// Room for later versions.
    pub reserved: [u32; 15],
}

/// Settings of AdamW. The defaults are PyTorch's.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_adamw_config {
    /// The learning rate, from 0 to 1e6; by default 0.001.
    pub step_size: f64,
    /// The share of the momentum that each step keeps, below 1; by default 0.9.
    pub beta1: f64,
    /// The share of the variance that each step keeps, below 1; by default 0.999.
    pub beta2: f64,
    /// Added to the root of the corrected variance; at least 1e-16, and by default 1e-8.
    pub epsilon: f64,
    /// Each step removes the share step_size * weight_decay of every weight. By default 0.01.
    pub weight_decay: f64,
    /// Multiplies each gradient first, as for loss scaling or clipping. By default 1.
    pub gradient_scale: f64,
    /// The seed of stochastic rounding.
    pub seed: u64,
    /// Calls for one step share their random numbers unless their streams or offsets differ.
    pub stream: u64,
    /// The index of the call's first coordinate, in a longer vector.
    pub offset: u64,
    /// Room for later versions.
    pub reserved: [u32; 16],
}

/// Settings of an unadjusted Langevin step, whose draws are biased, and more so for a larger step.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_langevin_config {
    /// lambda, below 1 / (4 mu). It has no default, and must be set.
    pub step_size: f64,
    /// The part mu * x of the subgradient is left untamed. It has no default, and must be set.
    pub mu: f64,
    /// beta: the target is exp(-beta u). By default 1; infinity turns the noise off.
    pub inverse_temperature: f64,
    /// Multiplies each subgradient first, as for a minibatch. By default 1.
    pub gradient_scale: f64,
    /// The seed of the noise and of stochastic rounding.
    pub seed: u64,
    /// Give each chain its own.
    pub stream: u64,
    /// The index of the call's first coordinate, in a longer vector.
    pub offset: u64,
    /// By default SGTULA_SCHEME_COORDINATEWISE.
    pub scheme: sgtula_scheme,
    /// Room for later versions.
    pub reserved: [u32; 15],
}

/// The default settings of SG-TheoPouLA.
#[unsafe(no_mangle)]
pub extern "C" fn sgtula_theopoula_default_config() -> sgtula_theopoula_config {
    let TheoPouLa { step_size, threshold, beta1, weight_decay, gradient_scale, .. } =
        TheoPouLa::default();
    sgtula_theopoula_config {
        step_size,
        threshold,
        beta1,
        weight_decay,
        gradient_scale,
        inverse_temperature: f64::INFINITY,
        earlier_beta1_product: SGTULA_AUTO,
        next_beta1: SGTULA_AUTO,
        seed: 0,
        stream: 0,
        offset: 0,
        fold: SGTULA_FOLD_UPDATE_DECAYS,
        reserved: [0; _],
    }
}

/// The default settings of AdamW.
#[unsafe(no_mangle)]
pub extern "C" fn sgtula_adamw_default_config() -> sgtula_adamw_config {
    let AdamW { step_size, beta1, beta2, epsilon, weight_decay, gradient_scale } = AdamW::default();
    sgtula_adamw_config {
        step_size,
        beta1,
        beta2,
        epsilon,
        weight_decay,
        gradient_scale,
        seed: 0,
        stream: 0,
        offset: 0,
        reserved: [0; _],
    }
}

/// The default settings of a Langevin step. Steps refuse them until step_size and mu are set.
#[unsafe(no_mangle)]
pub extern "C" fn sgtula_langevin_default_config() -> sgtula_langevin_config {
    let Langevin { step_size, mu, inverse_temperature, gradient_scale } =
        Langevin::new(f64::NAN, f64::NAN);
    sgtula_langevin_config {
        step_size,
        mu,
        inverse_temperature,
        gradient_scale,
        seed: 0,
        stream: 0,
        offset: 0,
        scheme: SGTULA_SCHEME_COORDINATEWISE,
        reserved: [0; _],
    }
}

/// A struct that later versions may add fields to, by taking them from its reserved words. Zero
/// must then mean what this version does.
pub trait Growable: Copy {
    /// The words that this version gives no meaning.
    fn reserved(&self) -> &[u32];

    /// Refuses settings that this version would otherwise ignore.
    #[inline]
    fn check_reserved(&self, name: &'static str) -> Result<(), Refusal> {
        let cause = " is uninitialised, or has settings of a later version";
        match self.reserved().iter().fold(0, |bits, word| bits | word) {
            0 => Ok(()),
            _ => Err(Refusal(SGTULA_ERROR_UNSUPPORTED, [name, cause, ""])),
        }
    }

    /// A checked copy of the caller's struct.
    #[inline]
    unsafe fn read(name: &'static str, pointer: *const Self) -> Result<Self, Refusal> {
        // SAFETY: as the caller vouches, by the header's rules.
        let given = unsafe { reference(name, pointer) }?;
        given.check_reserved(name).map(|()| *given)
    }
}

/// Implements [`Growable`] for structs with a field `reserved`.
#[macro_export]
macro_rules! growable {
    ($($type:ty),*) => {$(
        impl $crate::config::Growable for $type {
            #[inline]
            fn reserved(&self) -> &[u32] {
                &self.reserved
            }
        }
    )*};
}

macro_rules! keyed {
    ($($type:ty),*) => {$(
        growable!($type);

        impl $type {
            /// The random numbers of step number `step`.
            #[inline]
            pub fn key(&self, step: u64) -> StepKey {
                StepKey { seed: self.seed, stream: self.stream, step, offset: self.offset }
            }
        }
    )*};
}
keyed!(sgtula_theopoula_config, sgtula_adamw_config, sgtula_langevin_config);

/// `value`, unless it is [`SGTULA_AUTO`].
#[inline]
pub fn given(value: f64) -> Option<f64> {
    (value != SGTULA_AUTO).then_some(value)
}

impl sgtula_theopoula_config {
    /// The core's form, which a step checks.
    #[inline]
    pub fn settings(&self) -> TheoPouLa {
        let Self { step_size, threshold, beta1, weight_decay, gradient_scale, .. } = *self;
        TheoPouLa {
            step_size,
            threshold,
            beta1,
            weight_decay,
            gradient_scale,
            inverse_temperature: Some(self.inverse_temperature).filter(|&b| b != f64::INFINITY),
            earlier_beta1_product: given(self.earlier_beta1_product),
        }
    }

    /// The core's form of `fold`.
    #[inline]
    pub fn fold(&self) -> Result<Fold, Refusal> {
        match self.fold {
            SGTULA_FOLD_UPDATE_DECAYS => {
                Ok(Fold::UpdateDecays { next_beta1: given(self.next_beta1).unwrap_or(self.beta1) })
            }
            SGTULA_FOLD_BACKWARD_DECAYS => Ok(Fold::BackwardDecays),
            _ => Err(Refusal::invalid("fold", "one of the SGTULA_FOLD values")),
        }
    }
}

impl sgtula_adamw_config {
    /// The core's form, which a step checks.
    #[inline]
    pub fn settings(&self) -> AdamW {
        let Self { step_size, beta1, beta2, epsilon, weight_decay, gradient_scale, .. } = *self;
        AdamW { step_size, beta1, beta2, epsilon, weight_decay, gradient_scale }
    }
}

impl sgtula_langevin_config {
    /// The core's form, which a step checks.
    #[inline]
    pub fn settings(&self) -> Langevin {
        let Self { step_size, mu, inverse_temperature, gradient_scale, .. } = *self;
        Langevin { step_size, mu, inverse_temperature, gradient_scale }
    }

    /// The core's form of `scheme`.
    #[inline]
    pub fn scheme(&self) -> Result<Scheme, Refusal> {
        match self.scheme {
            SGTULA_SCHEME_COORDINATEWISE => Ok(Scheme::Coordinatewise),
            SGTULA_SCHEME_UNIFORM => Ok(Scheme::Uniform),
            SGTULA_SCHEME_UNTAMED => Ok(Scheme::Untamed),
            _ => Err(Refusal::invalid("scheme", "one of the SGTULA_SCHEME values")),
        }
    }
}
