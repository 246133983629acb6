//! SG-TULAc at the least cost per step, for microcontrollers.

use sgtula_core::{CoordinatewiseDrift, Langevin, LangevinKernel, RngNoise};

use crate::boundary::boundary;
use crate::pointer::Array;
use crate::slot::Slot;
use crate::status::sgtula_status;

/// Unadjusted SG-TULAc steps in float, on fixed arrays, with fixed settings and a generator of their
/// own. They suit a microcontroller better than sgtula_langevin_step_f32(), and use no double.
///
/// The struct is yours to place. Do not copy or move it, or use it on two threads at once.
#[repr(C)]
pub struct sgtula_stepper {
    /// Private.
    pub opaque: [u64; 19],
    /// The coordinates that steps have left alone, because their subgradients were NaN. It is yours
    /// to read and to reset.
    pub skipped: u64,
}

type Kernel = LangevinKernel<f32, CoordinatewiseDrift<f32>>;

struct State {
    kernel: Kernel,
    noise: RngNoise,
    position: Array<f32>,
    subgradient: Array<f32>,
}

/// Initialises a stepper, which keeps both arrays. The settings mean what they do in
/// sgtula_langevin_config. Never call this during a step, as from an interrupt.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_stepper_init(
    stepper: *mut sgtula_stepper,
    position: *mut f32,
    subgradient: *const f32,
    length: usize,
    step_size: f32,
    mu: f32,
    inverse_temperature: f32,
    seed: u64,
    stream: u64,
) -> sgtula_status {
    boundary(|| {
        let own = Array::new("stepper", stepper, 1)?;
        let position = Array::new("position", position, length)?;
        let subgradient = Array::new("subgradient", subgradient, length)?;
        position.check_apart(&subgradient)?;
        own.check_apart(&position)?;
        own.check_apart(&subgradient)?;
        let settings = Langevin { inverse_temperature, ..Langevin::new(step_size, mu) };
        let (kernel, noise) = (settings.coordinatewise_kernel()?, RngNoise::seeded(seed, stream));
        // SAFETY: by the header's rules, and the pointer has passed the checks.
        unsafe {
            (*stepper).skipped = 0;
            let slot = Slot::new("stepper", &raw const (*stepper).opaque)?;
            slot.fill(|| Ok(State { kernel, noise, position, subgradient }))
        }
    })
}

/// Moves the position one step, given the subgradient that you have written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sgtula_stepper_step(stepper: *mut sgtula_stepper) -> sgtula_status {
    // SAFETY: by the header's rules. `opaque` comes first, and the arrays were checked to be apart.
    boundary(|| unsafe {
        Slot::new("stepper", stepper.cast::<[u64; 19]>())?.with(|state: &mut State| {
            let (position, subgradient) =
                (state.position.as_mut_slice(), state.subgradient.as_slice());
            let skipped = step(&state.kernel, position, subgradient, &mut state.noise);
            (*stepper).skipped = (*stepper).skipped.wrapping_add(skipped as u64);
            Ok(())
        })
    })
}

/// Apart, so that the loop has the registers to itself and keeps the coefficients in them.
#[inline(never)]
fn step(kernel: &Kernel, position: &mut [f32], subgradient: &[f32], noise: &mut RngNoise) -> usize {
    // It refuses only slices of two lengths.
    kernel.step(position, subgradient, noise).unwrap_or_default()
}
