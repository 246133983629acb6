//! Recovers a real signal of 8 entries, 2 of them not zero, from 32 noisy magnitudes.
//!
//! The potential is the paper's equation (12) with an L1 penalty: quartic, not convex and not smooth.

#![no_std]
#![no_main]

mod problem;

use problem::{KNOWN, MAGNITUDES, SENSING, STRENGTH};
use sgtula_core::potentials::{L1, Measurements, Penalised, PhaseRetrieval};
use sgtula_firmware::{Failure, check, entry, exit};

fn recover() -> Result<(), Failure> {
    // Hidden from the optimiser, as measurements that were taken at run time would be.
    let (sensing, magnitudes) = core::hint::black_box((SENSING.as_flattened(), &MAGNITUDES[..]));
    let measurements = Measurements::new(sensing, None, magnitudes)?;
    let [mut guess, mut scratch] = [[0.0_f32; KNOWN.len()]; 2];
    measurements.spectral_estimate(&mut guess, &mut scratch)?;
    // Magnitudes cannot tell z from −z. By convention, the largest entry is positive.
    let largest = guess.into_iter().fold(0.0_f32, |a, b| if b.abs() > a.abs() { b } else { a });
    let guess = guess.map(|entry| entry * largest.signum());

    let penalty = L1::new(if cfg!(feature = "wrong-model") { 0.5 * STRENGTH } else { STRENGTH })?;
    let mut potential = Penalised::new(PhaseRetrieval::new(measurements, &guess)?, penalty);
    check::sample_and_compare(&mut potential, &guess, &KNOWN)
}

#[entry]
fn main() -> ! {
    exit(recover())
}
