//! Counts instructions exactly under QEMU's `-icount shift=7`, where each takes 128 ns.

use core::arch::asm;

#[cfg(target_arch = "arm")]
mod clock {
    use cortex_m::peripheral::{SYST, syst::SystClkSource};

    /// The counter wraps after 5 million instructions or more.
    pub const MASK: u32 = (1 << 24) - 1;
    /// The mps2-an386 runs at 25 MHz, and the micro:bit at 16.
    pub const HALF_NANOSECONDS_PER_TICK: u32 = if cfg!(target_abi = "eabihf") { 80 } else { 125 };

    pub fn start() {
        // SAFETY: nothing else in these programs uses SysTick.
        let mut timer = unsafe { cortex_m::Peripherals::steal() }.SYST;
        timer.set_clock_source(SystClkSource::Core);
        timer.set_reload(MASK);
        timer.clear_current();
        timer.enable_counter();
    }

    #[inline(always)]
    pub fn ticks() -> u32 {
        !SYST::get_current()
    }
}

#[cfg(target_arch = "riscv32")]
mod clock {
    pub const MASK: u32 = u32::MAX;
    /// QEMU's instruction counter reads the emulated time.
    pub const HALF_NANOSECONDS_PER_TICK: u32 = 2;

    pub fn start() {}

    #[inline(always)]
    pub fn ticks() -> u32 {
        riscv::register::minstret::read() as u32
    }
}

const HALF_NANOSECONDS_PER_INSTRUCTION: u32 = 256;

/// Takes 200 instructions.
#[inline(never)]
fn idle() {
    // SAFETY: these instructions do nothing.
    unsafe { asm!(".rept 200", "nop", ".endr") }
}

/// The instructions that some calls took.
#[derive(Clone, Copy, Default)]
pub struct Meter {
    calls: u32,
    total: u64,
    /// The longest call.
    pub worst: u32,
}

impl Meter {
    /// An empty meter, or `None` if it miscounts a known sequence, as it does on a real board.
    pub fn new() -> Option<Self> {
        clock::start();
        let mut meter = Self::default();
        for _ in 0..8 {
            meter.measure(idle);
        }
        // The call and reading the clock take the rest.
        (meter.mean() >= 200.0 && meter.worst <= 208).then(Self::default)
    }

    /// Calls `work`, and counts from the reading of the clock before it to the one after it.
    #[inline(always)]
    pub fn measure<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let start = clock::ticks();
        let result = work();
        self.record(clock::ticks().wrapping_sub(start));
        result
    }

    #[inline(never)]
    fn record(&mut self, ticks: u32) {
        let time = (ticks & clock::MASK) * clock::HALF_NANOSECONDS_PER_TICK;
        let instructions =
            (time + HALF_NANOSECONDS_PER_INSTRUCTION / 2) / HALF_NANOSECONDS_PER_INSTRUCTION;
        self.calls += 1;
        self.total += u64::from(instructions);
        self.worst = self.worst.max(instructions);
    }

    /// The average call.
    pub fn mean(&self) -> f32 {
        self.total as f32 / self.calls as f32
    }
}
