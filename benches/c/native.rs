//! The Rust calls that overhead.c times the C ones against. Each function makes `calls` of them, as
//! a Rust program would: the `Cpu` is made once, and the tensors are borrowed for each step.

#![allow(unsafe_code, clippy::missing_safety_doc, reason = "overhead.c passes sound arrays")]

use std::hint::black_box;
use std::slice;

use sgtula_cpu::{Cpu, Langevin, Scheme, StepKey, Tensor, TheoPouLa};

/// Steps `count` tensors, whose weights, gradients and momentum are three pointers each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn native_theopoula(
    calls: u64,
    buffers: *const [*mut f32; 3],
    count: usize,
    len: usize,
) {
    let (cpu, settings) = (Cpu::single_threaded(), TheoPouLa::default());
    // SAFETY: the caller's arrays are live, and apart.
    let borrow = |&[weights, gradients, momentum]: &[*mut f32; 3]| unsafe {
        let (weights, momentum) =
            (slice::from_raw_parts_mut(weights, len), slice::from_raw_parts_mut(momentum, len));
        Tensor::theopoula(weights, slice::from_raw_parts(gradients, len), momentum).unwrap()
    };
    // SAFETY: as above.
    let buffers = unsafe { slice::from_raw_parts(buffers, count) };
    for key in (0..calls).map(StepKey::at) {
        let settings = black_box(&settings);
        let skipped = match black_box(buffers) {
            [only] => cpu.theopoula(settings, key, &mut [borrow(only)]),
            many => cpu.theopoula(settings, key, &mut many.iter().map(borrow).collect::<Vec<_>>()),
        };
        assert_eq!(skipped, Ok(0));
    }
}

/// Takes SG-TULAc steps on one vector.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn native_langevin(calls: u64, x: *mut f32, h: *const f32, len: usize) {
    let (cpu, settings) = (Cpu::single_threaded(), Langevin::new(0.01, 1.0));
    // SAFETY: the caller's arrays are live, and apart.
    let (x, h) = unsafe { (slice::from_raw_parts_mut(x, len), slice::from_raw_parts(h, len)) };
    for key in (0..calls).map(StepKey::at) {
        let mut tensors = [Tensor::langevin(black_box(&mut *x), h).unwrap()];
        assert_eq!(
            cpu.langevin(black_box(&settings), Scheme::Coordinatewise, key, &mut tensors),
            Ok(0)
        );
    }
}
