//! Ready-made potentials on borrowed data, penalties that add to any potential, and a checker for
//! your own.

mod checker;
mod deblurring;
mod penalty;
mod phase_retrieval;
mod regression;
mod wells;

pub use checker::{SubgradientCheck, check_subgradient};
pub use deblurring::{Deblurring, Operator};
pub use penalty::{L1, Penalised, Penalty, Scad};
pub use phase_retrieval::{Measurements, PhaseRetrieval};
pub use regression::{BayesianLasso, LogisticRegression, Observations};
pub use wells::{DoubleWell, GinzburgLandau};

use core::{iter, mem};

use crate::{Error, Real};

/// `chunks`, without the division that zipping them costs, and that could panic.
#[inline(always)]
fn rows<T>(mut values: &[T], len: usize) -> impl Iterator<Item = &[T]> {
    iter::from_fn(move || {
        let row;
        (row, values) = values.split_at_checked(len).unwrap_or((values, &[]));
        (!row.is_empty()).then_some(row)
    })
}

/// The same, for whole rows that are written.
#[inline(always)]
fn rows_mut<T>(mut values: &mut [T], len: usize) -> impl Iterator<Item = &mut [T]> {
    iter::from_fn(move || {
        let row;
        (row, values) = mem::take(&mut values).split_at_mut_checked(len)?;
        Some(row)
    })
}

#[inline(always)]
fn check_buffers<T>(dimension: usize, position: &[T], subgradient: &[T]) -> Result<(), Error> {
    Error::check_length("position", dimension, position.len())?;
    Error::check_length("subgradient", dimension, subgradient.len())
}

fn check_finite<T: Real>(name: &'static str, values: &[T]) -> Result<(), Error> {
    Error::check_setting(values.iter().all(|value| value.is_finite()), name, "finite")
}

fn check_positive<T: Real>(name: &'static str, value: T) -> Result<(), Error> {
    Error::check_setting(value > T::ZERO && value.is_finite(), name, "finite and above 0")
}

fn check_not_negative<T: Real>(name: &'static str, value: T) -> Result<(), Error> {
    Error::check_setting(value >= T::ZERO && value.is_finite(), name, "finite and at least 0")
}

/// The subgradient of `|x|` that is zero at the kink.
#[inline(always)]
pub(crate) fn sign<T: Real>(x: T) -> T {
    T::ONE.copysign(x).only_where(x != T::ZERO)
}
