//! A parameter group's options, as the core's settings.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use sgtula_core::{Error, Fold, Langevin, Scheme, StepKey, TheoPouLa, ThresholdSchedule};

use super::view::Format;
use crate::arguments::{choose, named};

/// The hook applies β₁, so that between steps the state is the same as without folding.
pub const FOLD: Fold = Fold::BackwardDecays;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    TheoPouLa,
    Folded,
    Langevin,
}

impl Kind {
    pub fn named(name: &str) -> PyResult<Self> {
        let kinds = [
            ("theopoula", Self::TheoPouLa),
            ("folded", Self::Folded),
            ("langevin", Self::Langevin),
        ];
        choose("kind", name, &kinds)
    }
}

#[derive(Clone, Copy)]
pub enum Rule {
    TheoPouLa(TheoPouLa),
    Folded(TheoPouLa),
    Langevin(Langevin, Scheme),
}

impl Rule {
    pub fn check(&self) -> Result<(), Error> {
        match self {
            Self::TheoPouLa(settings) | Self::Folded(settings) => {
                settings.kernel::<f32>(0).map(drop)
            }
            // A limit can fall between a setting and its rounding.
            Self::Langevin(settings, _) => {
                settings.norm_kernel().and(settings.cast::<f32>().norm_kernel()).map(drop)
            }
        }
    }

    /// For parameters whose earlier steps' β₁ have this product.
    pub fn after(mut self, beta1_product: f64) -> Self {
        if let Self::TheoPouLa(settings) | Self::Folded(settings) = &mut self {
            settings.earlier_beta1_product = Some(beta1_product);
        }
        self
    }

    /// The product once this step has been taken.
    pub fn next_beta1_product(&self) -> Option<f64> {
        let (Self::TheoPouLa(settings) | Self::Folded(settings)) = self else { return None };
        let product = settings.earlier_beta1_product? * settings.beta1;
        // Once the correction rounds to none, parameters of any age can share a launch.
        Some(if 1.0 - product == 1.0 { 0.0 } else { product })
    }

    pub fn gradient_scale(&mut self) -> &mut f64 {
        match self {
            Self::TheoPouLa(settings) | Self::Folded(settings) => &mut settings.gradient_scale,
            Self::Langevin(settings, _) => &mut settings.gradient_scale,
        }
    }

    pub fn is_uniform(&self) -> bool {
        matches!(self, Self::Langevin(_, Scheme::Uniform))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Momentum {
    None,
    Full,
    Bf16,
    Blockwise,
}

impl Momentum {
    pub fn format_beside(self, weights: Format) -> Option<Format> {
        match self {
            Self::None => None,
            Self::Full if weights == Format::F64 => Some(Format::F64),
            Self::Full => Some(Format::F32),
            Self::Bf16 => Some(Format::Bf16),
            Self::Blockwise => Some(Format::U8),
        }
    }
}

pub struct Options {
    pub rule: Rule,
    pub key: StepKey,
    pub momentum: Momentum,
    pub master_weights: bool,
    /// A Langevin step of size zero, which schedules start with and the core refuses.
    pub is_idle: bool,
}

macro_rules! get {
    ($group:expr, $name:literal) => {
        option($group, pyo3::intern!($group.py(), $name))?
    };
}

impl Options {
    pub fn read(kind: Kind, group: &Bound<'_, PyDict>) -> PyResult<Self> {
        let key = StepKey { seed: get!(group, "seed"), ..StepKey::at(get!(group, "step")) };
        let step_size: f64 = get!(group, "lr");
        let is_idle = kind == Kind::Langevin && step_size == 0.0;
        let (rule, momentum) = match kind {
            Kind::TheoPouLa => {
                (Rule::TheoPouLa(theopoula(group, step_size, key.step)?), momentum(group)?)
            }
            Kind::Folded => {
                let is_full = momentum(group)? == Momentum::Full;
                let why = "'full' in folded mode, since each gradient is added to it";
                Error::check_setting(is_full, "momentum_format", why).map_err(invalid)?;
                (Rule::Folded(theopoula(group, step_size, key.step)?), Momentum::Full)
            }
            // An idle group's other options are still checked.
            Kind::Langevin => {
                (langevin(group, if is_idle { 1e-20 } else { step_size })?, Momentum::None)
            }
        };
        rule.check().map_err(invalid)?;
        Ok(Self { rule, key, momentum, master_weights: get!(group, "master_weights"), is_idle })
    }
}

fn theopoula(group: &Bound<'_, PyDict>, step_size: f64, step: u64) -> PyResult<TheoPouLa> {
    let (last, warmup) = (get!(group, "eps"), get!(group, "eps_warmup_steps"));
    let schedule =
        ThresholdSchedule::new(get!(group, "first_eps"), last, warmup).map_err(invalid)?;
    Ok(TheoPouLa {
        step_size,
        threshold: if step < warmup { schedule.at(step) } else { last },
        beta1: get!(group, "beta1"),
        weight_decay: get!(group, "weight_decay"),
        inverse_temperature: get!(group, "inverse_temperature"),
        ..TheoPouLa::default()
    })
}

fn momentum(group: &Bound<'_, PyDict>) -> PyResult<Momentum> {
    let name: String = get!(group, "momentum_format");
    let formats =
        [("full", Momentum::Full), ("bfloat16", Momentum::Bf16), ("8bit", Momentum::Blockwise)];
    choose("momentum_format", &name, &formats)
}

fn langevin(group: &Bound<'_, PyDict>, step_size: f64) -> PyResult<Rule> {
    let name: String = get!(group, "scheme");
    let schemes = [("coordinatewise", Scheme::Coordinatewise), ("uniform", Scheme::Uniform)];
    let scheme = choose("scheme", &name, &schemes)?;
    let settings = Langevin {
        step_size,
        mu: get!(group, "mu"),
        inverse_temperature: get!(group, "inverse_temperature"),
        gradient_scale: get!(group, "gradient_scale"),
    };
    Ok(Rule::Langevin(settings, scheme))
}

fn option<'py, T: FromPyObjectOwned<'py>>(
    group: &Bound<'py, PyDict>,
    name: &Bound<'py, PyString>,
) -> PyResult<T> {
    let Some(value) = group.get_item(name)? else {
        return Err(PyValueError::new_err(format!("a parameter group has no {name}")));
    };
    named(name, &value)
}

/// The core's refusal, in the optimisers' names.
pub fn invalid(error: Error) -> PyErr {
    let error = match error {
        Error::InvalidSetting { name: "start", requirement } => {
            Error::InvalidSetting { name: "first_eps", requirement }
        }
        Error::InvalidSetting { name: "end", requirement } => {
            Error::InvalidSetting { name: "eps", requirement }
        }
        other => other,
    };
    PyValueError::new_err(error.to_string().replace("step_size", "lr"))
}
