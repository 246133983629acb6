//! Counts the instructions of SG-TULAc steps, holds them to their budget, and checks on the chip
//! itself that they are right.

#![no_std]
#![no_main]

use core::convert::Infallible;
use core::hint::black_box as unknown;

use rand_core::{TryRng, utils};
use sgtula_core::{CoordinatewiseDrift, Error, Langevin, LangevinKernel, RngNoise, Scheme};
use sgtula_firmware::console::Decimal;
use sgtula_firmware::meter::Meter;
use sgtula_firmware::{Failure, entry, exit, say, stack};

/// Mean instructions per coordinate, with the call's own share.
const BUDGET: f32 = cfg_select! {
    target_abi = "eabihf" => 56.0,
    target_arch = "arm" => 1500.0,
    _ => 800.0,
};
/// Below this dimension, a call's fixed cost is shared among too few coordinates for the budget.
const LEAST_BUDGETED: usize = cfg_select! {
    target_abi = "eabihf" => 12,
    target_arch = "arm" => 1,
    _ => 3,
};
const DIMENSIONS: [usize; 8] = [1, 2, 3, 5, 8, 12, 30, 200];
const COORDINATE_STEPS: usize = 40_000;
const STEPS_IN_A_ROW: usize = 100;
const SETTINGS: Langevin<f32> =
    Langevin { step_size: 0.01, mu: 1.0, inverse_temperature: 1.0, gradient_scale: 1.0 };

type Kernel = LangevinKernel<f32, CoordinatewiseDrift<f32>>;

/// A real call, which knows neither the settings nor the dimension.
#[inline(never)]
fn step(kernel: &Kernel, x: &mut [f32], h: &[f32], noise: &mut RngNoise) -> Option<usize> {
    kernel.step(x, h, noise).ok()
}

/// The same, checking the settings and taking their roots each time.
#[inline(never)]
fn step_from_settings(
    settings: &Langevin<f32>,
    x: &mut [f32],
    h: &[f32],
    noise: &mut RngNoise,
) -> Result<usize, Error> {
    settings.step(Scheme::Coordinatewise, x, h, noise)
}

/// The step inlined into a loop whose dimension is a constant, as in a small fixed model.
#[inline(never)]
fn steps_in_a_row<const D: usize>(
    kernel: &Kernel,
    x: &mut [f32; D],
    h: &[f32; D],
    noise: &mut RngNoise,
) {
    for _ in 0..STEPS_IN_A_ROW {
        // SAFETY: it comes from a reference. Reading it afresh keeps work from leaving the loop.
        let h = unsafe { core::ptr::read_volatile(h) };
        let _ = kernel.step(x, &h, noise);
    }
}

fn new_meter() -> Result<Meter, Failure> {
    Meter::new().ok_or(Failure("counting needs QEMU with -icount shift=7"))
}

fn within_budget(mean: f32) -> Result<(), Failure> {
    (mean <= BUDGET).then_some(()).ok_or(Failure("the step is over its budget"))
}

/// Counts the steps of a chain on `u = Σ x⁴/4 − x²/2 + |x|`.
fn run_chain<R>(
    dimension: usize,
    step: impl Fn(&mut [f32], &[f32], &mut RngNoise) -> R,
) -> Result<Meter, Failure> {
    let mut buffers = [[0.5; 200]; 2];
    let [x, h] = buffers.each_mut().map(|buffer| buffer.get_mut(..dimension).unwrap_or_default());
    let (mut meter, mut noise) = (new_meter()?, RngNoise::seeded(1, dimension as u64));
    for _ in 0..COORDINATE_STEPS / dimension.max(1) {
        h.iter_mut().zip(&*x).for_each(|(h, &x)| *h = x * x * x - x + 1.0_f32.copysign(x));
        let (x, h) = unknown((&mut *x, &*h));
        unknown(meter.measure(|| step(x, h, &mut noise)));
    }
    Ok(meter)
}

fn count_calls(kernel: &Kernel) -> Result<(), Failure> {
    for dimension in DIMENSIONS {
        let meter = run_chain(dimension, |x, h, noise| step(kernel, x, h, noise))?;
        let mean = meter.mean() / dimension as f32;
        say!(
            "call, d = {dimension}: mean {} a coordinate, worst call {}",
            Decimal(mean, 1),
            meter.worst
        );
        if dimension >= LEAST_BUDGETED {
            within_budget(mean)?;
        }
    }
    let settings = unknown(&SETTINGS);
    let meter = run_chain(30, |x, h, noise| step_from_settings(settings, x, h, noise))?;
    say!("from the settings, d = 30: mean {} a coordinate", Decimal(meter.mean() / 30.0, 1));
    Ok(())
}

fn count_inlined<const D: usize>(kernel: &Kernel) -> Result<(), Failure> {
    let (mut meter, mut noise) = (new_meter()?, RngNoise::seeded(2, D as u64));
    for _ in 0..COORDINATE_STEPS / (D * STEPS_IN_A_ROW) {
        let [mut x, h] = unknown([[0.5; D], [0.7; D]]);
        meter.measure(|| steps_in_a_row(kernel, &mut x, &h, &mut noise));
        unknown(x);
    }
    let mean = meter.mean() / (D * STEPS_IN_A_ROW) as f32;
    say!("inlined, d = {D}: mean {} a coordinate", Decimal(mean, 1));
    within_budget(mean)
}

/// Hashes steps from every size of input. Chips without an FPU take shortcuts, and must agree.
fn print_fingerprint(kernel: &Kernel) -> Result<(), Failure> {
    let noiseless = Langevin { inverse_temperature: f32::INFINITY, ..SETTINGS };
    let (mut hash, mut noise) = (0_u32, RngNoise::seeded(3, 0));
    let of_size = |exponent: u32| f32::from_bits(exponent << 23 | 0x12_3457);
    for kernel in [kernel, &noiseless.coordinatewise_kernel()?] {
        for exponent in 0..255 {
            let mut x = [of_size(exponent); 86];
            let h: [f32; 86] = core::array::from_fn(|index| -of_size(3 * index as u32));
            step(kernel, &mut x, &h, &mut noise);
            hash = x.iter().fold(hash, |hash, x| {
                (hash.rotate_left(5) ^ x.to_bits()).wrapping_mul(0x9E37_79B9)
            });
        }
    }
    say!("fingerprint {hash}");
    Ok(())
}

/// Without noise, each result is known from the definition.
fn check_special_values() -> Result<(), Failure> {
    let noiseless = Langevin { inverse_temperature: f32::INFINITY, ..Langevin::new(0.0625, 2.0) };
    let kernel = unknown(noiseless).coordinatewise_kernel()?;
    let (mut meter, mut noise) = (new_meter()?, RngNoise::seeded(1, 0));
    let huge = f32::from_bits(254 << 23);
    for (start, h, expected, skipped) in [
        (1.0, 6.0, 0.75, 0),
        (0.0, 0.0, 0.0, 0),
        (0.0, f32::MAX, -0.25, 0),
        (1.0, f32::INFINITY, 0.625, 0),
        (1.0, f32::NEG_INFINITY, 1.125, 0),
        (huge, f32::INFINITY, 0.875 * huge, 0),
        (-huge, f32::MAX, -0.875 * huge, 0),
        (0.0, 1e-39, 0.0, 0),
        (1e-39, 0.0, 1e-39, 0),
        (3.0, f32::NAN, 3.0, 1),
    ] {
        let (mut x, h) = unknown(([start], [h]));
        let outcome = meter.measure(|| step(&kernel, &mut x, &h, &mut noise));
        if outcome != Some(skipped) || x != [expected] {
            return Err(Failure("a special value gave a wrong result"));
        }
    }
    say!("d = 1, huge, tiny and non-finite values: worst call {}", meter.worst);
    Ok(())
}

/// Sends each of the ziggurat's tries far into the tail, and then has it rejected.
struct Unlucky(u32);

impl TryRng for Unlucky {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        let word = self.0;
        self.0 = match word {
            Self::TAIL => 12_345,
            12_345 => 0xE123_4567,
            _ => Self::TAIL,
        };
        Ok(word)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        utils::next_u64_via_u32(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        utils::fill_bytes_via_next_word(bytes, || self.try_next_u32())
    }
}

impl Unlucky {
    const TAIL: u32 = 0x7FFF_FF80;
}

fn count_slowest_path(kernel: &Kernel) -> Result<(), Failure> {
    let (mut meter, mut noise) = (new_meter()?, RngNoise::new(unknown(Unlucky(Unlucky::TAIL))));
    let [mut x, h] = [[1.5], [f32::MAX]];
    meter.measure(|| kernel.step(unknown(&mut x), unknown(&h), &mut noise))?;
    say!("d = 1, every guard and every try of the noise: {}", meter.worst);
    Ok(())
}

fn print_stack(kernel: &Kernel) {
    // So many coordinates that some take the noise's slow path.
    let ([mut x, h], mut noise) = unknown(([[1.0; 500]; 2], RngNoise::seeded(1, 0)));
    let (_, bytes) = stack::used_by(|| step(kernel, &mut x, &h, &mut noise));
    say!("bytes: stack of a step {bytes}");
}

fn run() -> Result<(), Failure> {
    let kernel = &unknown(SETTINGS).coordinatewise_kernel()?;
    check_special_values()?;
    count_slowest_path(kernel)?;
    print_fingerprint(kernel)?;
    print_stack(kernel);
    count_calls(kernel)?;
    count_inlined::<1>(kernel)?;
    count_inlined::<2>(kernel)?;
    count_inlined::<3>(kernel)?;
    count_inlined::<5>(kernel)?;
    count_inlined::<8>(kernel)
}

#[entry]
fn main() -> ! {
    exit(run())
}
