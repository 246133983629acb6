//! The core's self-tuning chain, in the caller's memory.

use core::ffi::{c_int, c_void};
use core::ptr;

use sgtula_core::{
    CHAIN_BUFFERS, Chain, ChainSettings, Error, Estimate, Health, Interval, Potential, RngNoise,
    StepError,
};

use crate::boundary::{Refusal, boundary};
use crate::config::Growable;
use crate::pointer::{Array, Output, null};
use crate::slot::Slot;
use crate::status::{SGTULA_ERROR_CALLBACK, sgtula_status};

/// The floats of memory that an sgtula_chain needs for each coordinate. Some are spare, for later
/// versions.
pub const SGTULA_CHAIN_FLOATS: usize = 20;

const _: () = assert!(CHAIN_BUFFERS <= SGTULA_CHAIN_FLOATS);

/// One self-tuning Metropolis chain on exp(-u), in float and in your memory, for a control loop. It
/// has no bias, and advances one bounded step at a time.
///
/// The struct is yours to place. Do not copy or move it, or use it on two threads at once.
#[repr(C)]
pub struct sgtula_chain {
    /// Private.
    pub opaque: [u64; 40],
    /// Private.
    pub opaque_pointers: [*mut c_void; 56],
}

/// Writes u at `position` to `value`, and all of a subgradient there. An infinite value rules the
/// point out. It returns 0, or anything else to fail the call.
pub type sgtula_chain_callback = Option<
    unsafe extern "C" fn(
        userdata: *mut c_void,
        position: *const f32,
        dimension: usize,
        value: *mut f32,
        subgradient: *mut f32,
    ) -> c_int,
>;

/// A chain's potential and settings. The chain keeps its pointers.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_chain_config {
    /// The seed of the noise.
    pub seed: u64,
    /// Give each chain its own.
    pub stream: u64,
    /// The number of coordinates. It must be set.
    pub dimension: usize,
    /// It must be set, and stay the same function of the position.
    pub evaluate: sgtula_chain_callback,
    /// For `evaluate`.
    pub userdata: *mut c_void,
    /// Null, or each coordinate's lower bound, which may be -INFINITY.
    pub lower: *const f32,
    /// Null, or each coordinate's upper bound, which may be INFINITY.
    pub upper: *const f32,
    /// About how many steps tune the chain, from 100 to 1e6; by default 1000.
    pub warm_up: u32,
    /// A step calls `evaluate` at most 2 * 3^retries - 1 times, and usually once. More let the chain
    /// into narrower places. By default 1.
    pub retries: u32,
    /// Room for later versions.
    pub reserved: [u32; 8],
}
crate::growable!(sgtula_chain_config);

/// What a chain has found out about one coordinate. Whatever it has too few draws for is NaN.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_chain_estimate {
    /// The mean.
    pub mean: f32,
    /// The standard deviation under the target.
    pub sd: f32,
    /// The standard error of the mean, which more steps reduce.
    pub monte_carlo_error: f32,
    /// How many independent draws would give that error.
    pub effective_draws: f32,
    /// Room for later versions.
    pub reserved: [u32; 4],
}

/// Whether a chain's estimates can be relied on. Everything is counted from the end of warm-up.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct sgtula_chain_health {
    /// The steps taken.
    pub draws: u64,
    /// Those that met a NaN or a value of -INFINITY.
    pub undefined: u64,
    /// The share of them that moved.
    pub acceptance: f32,
    /// The least of any coordinate.
    pub effective_draws: f32,
    /// 1 or 0. One chain cannot tell that it has missed a separate mode.
    pub is_trustworthy: u32,
    /// 0 if float is too coarse for the target, which is then not trusted: for a coordinate's spread
    /// at its distance from zero or from its bounds, or for mass that lies against a bound.
    pub is_resolved: u32,
    /// Room for later versions.
    pub reserved: [u32; 4],
}

/// A chain's default settings.
#[unsafe(no_mangle)]
pub extern "C" fn sgtula_chain_default_config() -> sgtula_chain_config {
    let defaults = ChainSettings::default();
    sgtula_chain_config {
        seed: 0,
        stream: 0,
        dimension: 0,
        evaluate: None,
        userdata: ptr::null_mut(),
        lower: ptr::null(),
        upper: ptr::null(),
        warm_up: defaults.warm_up,
        retries: defaults.retries.into(),
        reserved: [0; _],
    }
}

/// Starts a chain at `start`, and evaluates the potential there. `memory` has `floats` floats, at
/// least SGTULA_CHAIN_FLOATS * dimension, and is the chain's from now on. After a failure,
/// initialise the chain again before you use it. Never call this during another call on the chain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_chain_init(
    chain: *mut sgtula_chain,
    config: *const sgtula_chain_config,
    start: *const f32,
    memory: *mut f32,
    floats: usize,
) -> sgtula_status {
    // SAFETY: by the header's rules, and nothing that the chain writes overlaps anything else.
    boundary(|| unsafe {
        let config = Growable::read("config", config)?;
        let (own, dimension) = (Array::new("chain", chain, 1)?, config.dimension);
        let has_room = floats / SGTULA_CHAIN_FLOATS >= dimension;
        Error::check_setting(has_room, "floats", "at least SGTULA_CHAIN_FLOATS * dimension")?;
        let memory = Array::new("memory", memory, CHAIN_BUFFERS * dimension)?;
        own.check_apart(&memory)?;
        let input = |name, values: *const f32, len| {
            let values = Array::new(name, values, len)?;
            own.check_apart(&values).and_then(|()| memory.check_apart(&values))?;
            Ok::<_, Refusal>(values)
        };
        let bounds = |name, values: *const f32| {
            input(name, values, if values.is_null() { 0 } else { dimension })
        };
        let start = input("start", start, dimension)?.as_slice();
        let mut potential = Callback {
            evaluate: config.evaluate.ok_or(null("evaluate"))?,
            userdata: config.userdata,
            dimension,
            lower: bounds("lower", config.lower)?,
            upper: bounds("upper", config.upper)?,
        };
        let retries = u8::try_from(config.retries).unwrap_or(u8::MAX);
        let settings = ChainSettings { warm_up: config.warm_up, retries };
        let noise = RngNoise::seeded(config.seed, config.stream);
        Slot::new("chain", chain)?.fill(|| {
            let chain =
                Chain::start_in(&mut potential, start, memory.as_mut_slice(), &settings, noise)?;
            Ok(State { chain, potential, memory })
        })
    })
}

/// Takes one step, and gives whether that made a draw, which it does not during warm-up. `position`
/// gets where the chain is. Either output may be null. If the callback fails, its point is
/// ruled out, the step is completed and counted, and the call fails; the chain can go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_chain_step(
    chain: *mut sgtula_chain,
    position: *mut f32,
    is_draw: *mut u32,
) -> sgtula_status {
    // SAFETY: by the header's rules, and neither output overlaps what the chain has borrowed.
    boundary(|| unsafe {
        let is_draw = Output::optional("is_draw", is_draw)?;
        let has_drawn = Slot::new("chain", chain)?.with(|state: &mut State| {
            let len = if position.is_null() { 0 } else { state.potential.dimension };
            let position = Array::new("position", position, len)?;
            state.check_apart(chain, &position)?;
            state.check_apart(chain, is_draw.place())?;
            position.check_apart(is_draw.place())?;
            let outcome = state.chain.step(&mut state.potential)?;
            position.write_from(0, state.chain.draw().iter().copied());
            Ok(outcome.is_some())
        });
        has_drawn.map(|has_drawn| is_draw.set(has_drawn.into()))
    })
}

/// Gives a coordinate's estimate from all draws so far. There must have been one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_chain_get_estimate(
    chain: *mut sgtula_chain,
    coordinate: usize,
    estimate: *mut sgtula_chain_estimate,
) -> sgtula_status {
    let find = |state: &State| {
        let is_inside = coordinate < state.potential.dimension;
        Error::check_setting(is_inside, "coordinate", "below the dimension")?;
        let Estimate { mean, sd, monte_carlo_error, effective_draws } = state
            .chain
            .estimate(coordinate)
            .ok_or(Refusal::invalid("chain", "past its warm-up"))?;
        Ok(sgtula_chain_estimate { mean, sd, monte_carlo_error, effective_draws, reserved: [0; _] })
    };
    // SAFETY: by the header's rules.
    boundary(|| unsafe { report(chain, Output::required("estimate", estimate)?, find) })
}

/// Gives whether to trust the estimates. It costs a few divisions for each coordinate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_chain_get_health(
    chain: *mut sgtula_chain,
    health: *mut sgtula_chain_health,
) -> sgtula_status {
    let find = |state: &State| {
        let health = state.chain.health();
        let Health { draws, undefined, acceptance, effective_draws, .. } = health;
        Ok(sgtula_chain_health {
            draws,
            undefined,
            acceptance,
            effective_draws,
            is_trustworthy: health.is_trustworthy.into(),
            is_resolved: health.is_resolved.into(),
            reserved: [0; _],
        })
    };
    // SAFETY: by the header's rules.
    boundary(|| unsafe { report(chain, Output::required("health", health)?, find) })
}

/// `chain` must follow the header's rules.
unsafe fn report<T>(
    chain: *mut sgtula_chain,
    output: Output<T>,
    find: impl FnOnce(&State) -> Result<T, Refusal>,
) -> Result<(), Refusal> {
    // SAFETY: as the caller vouches.
    let slot = unsafe { Slot::new("chain", chain) }?;
    let found = slot.with(|state: &mut State| {
        state.check_apart(chain, output.place()).and_then(|()| find(state))
    });
    found.map(|found| output.set(found))
}

struct State {
    chain: Chain<f32, &'static mut [f32]>,
    potential: Callback,
    memory: Array<f32>,
}

impl State {
    /// Refuses an output that would overwrite the chain or its bounds.
    fn check_apart<T>(&self, chain: *const sgtula_chain, output: &Array<T>) -> Result<(), Refusal> {
        output.check_apart(&Array::new("chain", chain, 1)?)?;
        let kept = [&self.memory, &self.potential.lower, &self.potential.upper];
        kept.into_iter().try_for_each(|array| output.check_apart(array))
    }
}

struct Callback {
    evaluate: unsafe extern "C" fn(*mut c_void, *const f32, usize, *mut f32, *mut f32) -> c_int,
    userdata: *mut c_void,
    dimension: usize,
    /// Empty, or one for each coordinate. They are not borrowed, since they stay the caller's.
    lower: Array<f32>,
    upper: Array<f32>,
}

struct Failed;

impl Potential<f32> for Callback {
    type Error = Failed;

    fn dimension(&self) -> usize {
        self.dimension
    }

    fn evaluate(&mut self, position: &[f32], subgradient: &mut [f32]) -> Result<f32, Failed> {
        let (x, h, mut value) = (position.as_ptr(), subgradient.as_mut_ptr(), f32::NAN);
        // SAFETY: both slices have `dimension` elements, and the caller vouched for the callback.
        let code = unsafe { (self.evaluate)(self.userdata, x, self.dimension, &raw mut value, h) };
        if code == 0 { Ok(value) } else { Err(Failed) }
    }

    fn support(&self, coordinate: usize) -> Interval<f32> {
        // SAFETY: the caller vouched for both, and nothing is written while they are borrowed.
        let (lower, upper) = unsafe { (self.lower.as_slice(), self.upper.as_slice()) };
        bounds_at(lower, upper, coordinate)
    }
}

/// A coordinate's support, from lists of bounds that may be empty.
#[inline]
pub fn bounds_at<T: sgtula_core::Real>(lower: &[T], upper: &[T], coordinate: usize) -> Interval<T> {
    Interval {
        lower: lower.get(coordinate).copied().unwrap_or(T::NEG_INFINITY),
        upper: upper.get(coordinate).copied().unwrap_or(T::INFINITY),
    }
}

impl From<StepError<Failed>> for Refusal {
    fn from(error: StepError<Failed>) -> Self {
        match error {
            StepError::Invalid(error) => error.into(),
            StepError::Potential(Failed) => {
                Self(SGTULA_ERROR_CALLBACK, ["evaluate returned nonzero", "", ""])
            }
        }
    }
}
