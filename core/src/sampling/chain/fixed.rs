//! A chain that owns its memory, and remembers its latest draws.

use core::ops::Deref;

use heapless::Deque;

use super::{CHAIN_BUFFERS, Chain, ChainSettings};
use crate::{Error, Noise, Outcome, Potential, Real, RngNoise, StepError};

/// A [`Chain`] in `D` dimensions, with a trace of up to `TRACE` draws. It dereferences to the chain.
///
/// ```
/// use sgtula_core::{ChainSettings, FixedChain, RngNoise, from_fn};
///
/// // A normal with mean 1000 and standard deviation 0.01.
/// let mut potential = from_fn(1, |x: &[f32], h: &mut [f32]| {
///     let score = (x[0] - 1000.0) / 0.01;
///     h[0] = score / 0.01;
///     0.5 * score * score
/// });
/// let (settings, noise) = (ChainSettings::default(), RngNoise::seeded(1, 0));
/// let mut chain = FixedChain::<f32, 1, 32>::start(&mut potential, &[0.0], &settings, noise)?;
/// while !chain.health().is_trustworthy {
///     chain.step(&mut potential)?;
/// }
/// let estimate = chain.estimate(0).unwrap();
/// assert!((estimate.mean - 1000.0).abs() < 0.002 && (estimate.sd - 0.01).abs() < 0.002);
/// assert!(chain.trace().is_full());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct FixedChain<T, const D: usize, const TRACE: usize, N = RngNoise> {
    chain: Chain<T, [T; D], N>,
    trace: Deque<[T; D], TRACE>,
    thin: u32,
    until_kept: u32,
}

impl<T: Real, const D: usize, const TRACE: usize, N: Noise> FixedChain<T, D, TRACE, N> {
    /// As [`Chain::start`]. The trace keeps every draw.
    pub fn start<P: Potential<T> + ?Sized>(
        potential: &mut P,
        position: &[T; D],
        settings: &ChainSettings,
        noise: N,
    ) -> Result<Self, StepError<P::Error>> {
        let buffers = [[T::ZERO; D]; CHAIN_BUFFERS];
        let chain = Chain::start(potential, position, buffers, settings, noise)?;
        Ok(Self { chain, trace: Deque::new(), thin: 1, until_kept: 0 })
    }

    /// Makes the trace keep one draw in `thin`. The estimates still use them all.
    pub fn thin_trace(&mut self, thin: u32) -> Result<(), Error> {
        Error::check_setting(thin > 0, "thin", "at least 1")?;
        (self.thin, self.until_kept) = (thin, 0);
        Ok(())
    }

    /// As [`Chain::step`]. A full trace drops its oldest draw.
    pub fn step<P: Potential<T> + ?Sized>(
        &mut self,
        potential: &mut P,
    ) -> Result<Option<Outcome<T>>, StepError<P::Error>> {
        let was_warm = self.chain.is_warm();
        let outcome = self.chain.step(potential);
        if was_warm && !matches!(outcome, Err(StepError::Invalid(_))) {
            if self.until_kept == 0 {
                if self.trace.is_full() {
                    self.trace.pop_front();
                }
                // There is room now.
                let _ = self.trace.push_back(self.chain.draw);
                self.until_kept = self.thin;
            }
            self.until_kept -= 1;
        }
        outcome
    }

    /// The latest draws since warm-up, oldest first.
    pub fn trace(&self) -> &Deque<[T; D], TRACE> {
        &self.trace
    }

    /// Takes the oldest draw out of the trace, as when sending draws on.
    pub fn pop_draw(&mut self) -> Option<[T; D]> {
        self.trace.pop_front()
    }
}

impl<T, const D: usize, const TRACE: usize, N> Deref for FixedChain<T, D, TRACE, N> {
    type Target = Chain<T, [T; D], N>;

    fn deref(&self) -> &Self::Target {
        &self.chain
    }
}
