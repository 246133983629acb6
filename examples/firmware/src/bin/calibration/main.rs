//! Calibrates a temperature sensor against a reference, from 24 readings of which 3 are glitches.
//!
//! A reading is `gain · temperature + offset` plus noise from Student's t, whose heavy tails let
//! the fit ignore the glitches. The chain starts far off, and is told nothing about the units.

#![no_std]
#![no_main]

mod problem;

use core::convert::Infallible;

use problem::{KNOWN, READINGS};
use sgtula_core::{Interval, Potential, Real};
use sgtula_firmware::{check, entry, exit};

/// The noise's degrees of freedom. With many it is nearly Gaussian, and the glitches spoil the fit.
const FREEDOM: f32 = if cfg!(feature = "wrong-model") { 30.0 } else { 4.0 };

/// Gain and offset have flat priors, and the noise's scale σ has the prior 1/σ.
struct Calibration<'a> {
    /// Temperatures in °C, each with the converter's counts.
    readings: &'a [[f32; 2]],
}

impl Potential<f32> for Calibration<'_> {
    type Error = Infallible;

    fn dimension(&self) -> usize {
        3
    }

    fn evaluate(&mut self, position: &[f32], subgradient: &mut [f32]) -> Result<f32, Infallible> {
        let (&[gain, offset, sigma], [by_gain, by_offset, by_sigma]) = (position, subgradient)
        else {
            return Ok(f32::NAN);
        };
        let (per_sigma, powers) = (1.0 / sigma, (self.readings.len() + 1) as f32);
        let mut value = powers * Real::ln(sigma);
        (*by_gain, *by_offset, *by_sigma) = (0.0, 0.0, powers * per_sigma);
        for &[temperature, counts] in self.readings {
            let residual = (gain * temperature + (offset - counts)) * per_sigma;
            let spread = 1.0 + residual * residual * (1.0 / FREEDOM);
            let pull = (1.0 + 1.0 / FREEDOM) * residual * per_sigma / spread;
            value += 0.5 * (FREEDOM + 1.0) * Real::ln(spread);
            *by_gain += pull * temperature;
            *by_offset += pull;
            *by_sigma -= pull * residual;
        }
        Ok(value)
    }

    fn support(&self, coordinate: usize) -> Interval<f32> {
        if coordinate == 2 { Interval::POSITIVE } else { Interval::UNBOUNDED }
    }
}

#[entry]
fn main() -> ! {
    // Hidden from the optimiser, as readings that were taken at run time would be.
    let readings = core::hint::black_box(&READINGS[..]);
    exit(check::sample_and_compare(&mut Calibration { readings }, &[0.0, 0.0, 1.0], &KNOWN))
}
