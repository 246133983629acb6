//! Measures how much stack a call needs, by painting the free memory first.

use core::arch::asm;

const PAINT: u32 = 0xC5A3_9E71;

unsafe extern "C" {
    /// Where the runtime's statics end. There is no heap, so the stack may grow down to here.
    static mut __sheap: u32;
}

/// Calls `work`, and returns the bytes of stack that it wrote to.
#[inline(never)]
pub fn used_by<R>(work: impl FnOnce() -> R) -> (R, usize) {
    let (bottom, top): (_, *mut u32);
    bottom = &raw mut __sheap;
    // SAFETY: it only reads the stack pointer.
    unsafe {
        cfg_select! {
            target_arch = "arm" => asm!("mov {}, sp", out(reg) top),
            _ => asm!("mv {}, sp", out(reg) top),
        }
    }
    let mut word = bottom;
    while word < top {
        // SAFETY: nothing lives between the statics and the stack pointer, and no interrupt is on.
        unsafe { word.write_volatile(PAINT) };
        word = word.wrapping_add(1);
    }
    let result = in_own_frame(work);
    word = bottom;
    // SAFETY: the same memory, all of which has been written.
    while word < top && unsafe { word.read_volatile() } == PAINT {
        word = word.wrapping_add(1);
    }
    (result, top.addr() - word.addr())
}

#[inline(never)]
fn in_own_frame<R>(work: impl FnOnce() -> R) -> R {
    work()
}
