//! The least program that takes SG-TULAc steps, so its size bounds their flash from above. Settings,
//! seed and buffers are hidden from the optimiser, which keeps every check and guard in.

#![no_std]
#![no_main]

use core::hint::black_box as unknown;

use sgtula_core::{Langevin, RngNoise};
use sgtula_firmware::entry;

#[entry]
fn main() -> ! {
    let mut noise = RngNoise::seeded(unknown(1), unknown(0));
    let [mut position, subgradient] = [[0.0_f32; 4]; 2];
    loop {
        if let Ok(kernel) = unknown(Langevin::new(0.01, 1.0)).coordinatewise_kernel() {
            let _ = unknown(kernel.step(unknown(&mut position), unknown(&subgradient), &mut noise));
        }
    }
}
