//! Runs a chain as a control loop would, and compares its answer with known values.

use sgtula_core::{ChainSettings, FixedChain, Potential, RngNoise};

use crate::console::Decimal;
use crate::meter::Meter;
use crate::{Failure, say, stack};

/// This many make the error of a mean 0.05 standard deviations.
const EFFECTIVE_DRAWS: f32 = 400.0;
/// In standard deviations, so four of those errors.
const MEAN_TOLERANCE: f32 = 0.2;
/// As a share of the known value.
const SD_TOLERANCE: f32 = 0.15;
const STEPS_PER_LOOK: u32 = 100;
const MOST_LOOKS: u32 = 300;
const TRACE: usize = 16;

/// A quantity's name, and its posterior mean and standard deviation.
pub type Known = (&'static str, f32, f32);

/// Samples `potential` from `start`, prints the estimates and their cost, and judges them.
pub fn sample_and_compare<const D: usize>(
    potential: &mut impl Potential<f32>,
    start: &[f32; D],
    known: &[Known; D],
) -> Result<(), Failure> {
    let (settings, noise) = (ChainSettings::default(), RngNoise::seeded(1, 0));
    let mut chain = FixedChain::<f32, D, TRACE>::start(potential, start, &settings, noise)?;
    let counting = Meter::new();
    let mut meters = [counting.unwrap_or_default(); 2];
    let (steps, stack) = stack::used_by(|| run_until_precise(&mut chain, potential, &mut meters));
    let (steps, health) = (steps?, chain.health());
    say!(
        "{steps} steps, {} after warm-up, {} accepted, {} effective draws",
        health.draws as u32,
        Decimal(health.acceptance, 2),
        health.effective_draws as u32
    );
    say!("bytes: chain {}, stack of a step {stack}", size_of_val(&chain));
    for (stage, meter) in
        ["warming up", "sampling"].iter().zip(counting.map_or(&[][..], |_| &meters))
    {
        say!("instructions a step, {stage}: mean {}, worst {}", meter.mean() as u32, meter.worst);
    }

    let mut is_right = true;
    for (quantity, &(name, mean, sd)) in known.iter().enumerate() {
        let found = chain.estimate(quantity).ok_or(Failure("no estimate"))?;
        let agrees = (found.mean - mean).abs() < MEAN_TOLERANCE * sd
            && (found.sd - sd).abs() < SD_TOLERANCE * sd;
        let [a, b, c, d] = [found.mean, found.sd, mean, sd].map(|value| Decimal(value, 4));
        say!("{name} = {a} ± {b}, known {c} ± {d}{}", if agrees { "" } else { "  WRONG" });
        is_right &= agrees;
    }
    is_right.then_some(()).ok_or(Failure("the answer is wrong"))
}

/// Returns the number of steps. `meters` counts those of warm-up, and then the others.
fn run_until_precise<const D: usize>(
    chain: &mut FixedChain<f32, D, TRACE>,
    potential: &mut impl Potential<f32>,
    [warming, sampling]: &mut [Meter; 2],
) -> Result<u32, Failure> {
    for looks in 1..=MOST_LOOKS {
        for _ in 0..STEPS_PER_LOOK {
            let meter = if chain.is_warm() { &mut *sampling } else { &mut *warming };
            // A control loop would make this call once a tick.
            meter.measure(|| chain.step(potential))?;
        }
        let health = chain.health();
        if health.is_trustworthy && health.effective_draws >= EFFECTIVE_DRAWS {
            return Ok(looks * STEPS_PER_LOOK);
        }
    }
    Err(Failure("the chain did not settle"))
}
