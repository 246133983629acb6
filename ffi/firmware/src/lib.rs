//! Links the functions of `sgtula-stateless` into a library that needs no operating system.

#![no_std]

extern crate sgtula_stateless;

unsafe extern "C" {
    safe fn abort() -> !;
}

/// Nothing can panic, so the optimiser drops this. examples/firmware/c/run checks that it has.
#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}
