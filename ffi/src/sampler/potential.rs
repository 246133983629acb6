//! A potential that is a C callback.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use sgtula_sampler::{Interval, Oracle, Potential, PotentialError, StepKey};
use sgtula_stateless::chain::bounds_at;
use sgtula_stateless::config::Growable;
use sgtula_stateless::pointer::{Array, null};

use crate::error::{Error, Result};

/// What a potential's callback delivers: one of the SGTULA_ORACLE values.
pub type sgtula_oracle = u32;
/// The value and a subgradient. Metropolis and minimising need this.
pub const SGTULA_ORACLE_EXACT: sgtula_oracle = 0;
/// Only a subgradient.
pub const SGTULA_ORACLE_SUBGRADIENT: sgtula_oracle = 1;
/// An unbiased estimate of a subgradient.
pub const SGTULA_ORACLE_MINIBATCH: sgtula_oracle = 2;

/// Writes u at `position` to `value`, and all of a subgradient there. An infinite value rules the
/// point out. It returns 0, or anything else to stop the run.
pub type sgtula_potential_callback = Option<
    unsafe extern "C" fn(
        userdata: *mut c_void,
        position: *const f64,
        dimension: usize,
        value: *mut f64,
        subgradient: *mut f64,
    ) -> c_int,
>;

/// Is called just before each evaluation of a minibatch, on the same thread. Draw the batch from
/// all three numbers, and a run will repeat and resume exactly.
pub type sgtula_batch_callback =
    Option<unsafe extern "C" fn(userdata: *mut c_void, seed: u64, stream: u64, step: u64)>;

/// The function u of a target exp(-beta u). Start from zeros; only the first two are needed.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_potential {
    /// The number of coordinates, at most 2^27.
    pub dimension: usize,
    /// With more than one thread, it is called from several at once.
    pub evaluate: sgtula_potential_callback,
    /// For the callbacks. It must outlive the sampler.
    pub userdata: *mut c_void,
    /// Each coordinate's lower bound, which may be -INFINITY. They are copied.
    pub lower: *const f64,
    /// Each coordinate's upper bound, which may be INFINITY. They are copied.
    pub upper: *const f64,
    /// For SGTULA_ORACLE_MINIBATCH.
    pub select_batch: sgtula_batch_callback,
    /// What `evaluate` delivers.
    pub oracle: sgtula_oracle,
    /// Room for later versions.
    pub reserved: [u32; 15],
}
sgtula_stateless::growable!(sgtula_potential);

#[derive(Clone)]
pub(super) struct Callbacks {
    given: sgtula_potential,
    evaluate: unsafe extern "C" fn(*mut c_void, *const f64, usize, *mut f64, *mut f64) -> c_int,
    oracle: Oracle,
    /// Empty, or one for each coordinate.
    lower: Arc<[f64]>,
    upper: Arc<[f64]>,
}

// SAFETY: other threads call back only if the caller has asked for threads, and so allowed it.
unsafe impl Send for Callbacks {}

impl Callbacks {
    /// `potential` must follow the header's rules, and its callbacks work while the result lives.
    pub unsafe fn new(potential: *const sgtula_potential) -> Result<Self> {
        // SAFETY: as the caller vouches.
        let given = unsafe { Growable::read("potential", potential) }?;
        let evaluate = given.evaluate.ok_or(null("evaluate"))?;
        sgtula_sampler::check_dimension("dimension", given.dimension)?;
        let oracle = match given.oracle {
            SGTULA_ORACLE_EXACT => Oracle::Exact,
            SGTULA_ORACLE_SUBGRADIENT => Oracle::SubgradientOnly,
            SGTULA_ORACLE_MINIBATCH => Oracle::Minibatch,
            _ => return Err(Error::invalid("oracle", "one of the SGTULA_ORACLE values")),
        };
        // SAFETY: as the caller vouches.
        let bounds = |name, values| unsafe { coordinates(name, values, given.dimension) };
        let (lower, upper) = (bounds("lower", given.lower)?, bounds("upper", given.upper)?);
        let [lower, upper] = [lower, upper].map(|bounds| bounds.unwrap_or_default().into());
        Ok(Self { given, evaluate, oracle, lower, upper })
    }
}

/// A value for each coordinate, unless `values` is null. It must follow the header's rules.
pub(super) unsafe fn coordinates<'a>(
    name: &'static str,
    values: *const f64,
    dimension: usize,
) -> Result<Option<&'a [f64]>> {
    let array = (!values.is_null()).then(|| Array::new(name, values, dimension)).transpose()?;
    // SAFETY: as the caller vouches.
    Ok(array.map(|array| unsafe { array.as_slice() }))
}

impl Potential for Callbacks {
    type Error = PotentialError;

    fn dimension(&self) -> usize {
        self.given.dimension
    }

    #[inline]
    fn evaluate(
        &mut self,
        position: &[f64],
        subgradient: &mut [f64],
    ) -> std::result::Result<f64, PotentialError> {
        let (sgtula_potential { userdata, dimension, .. }, mut value) = (self.given, f64::NAN);
        let (x, h) = (position.as_ptr(), subgradient.as_mut_ptr());
        // SAFETY: both slices have `dimension` elements, and the maker vouched for the callback.
        let code = unsafe { (self.evaluate)(userdata, x, dimension, &raw mut value, h) };
        if code == 0 { Ok(value) } else { Err(format!("its callback returned {code}").into()) }
    }

    fn oracle(&self) -> Oracle {
        self.oracle
    }

    fn select_batch(&mut self, key: StepKey) {
        if let Some(select_batch) = self.given.select_batch {
            // SAFETY: the maker vouched for the callback.
            unsafe { select_batch(self.given.userdata, key.seed, key.stream, key.step) }
        }
    }

    fn support(&self, coordinate: usize) -> Interval {
        bounds_at(&self.lower, &self.upper, coordinate)
    }
}
