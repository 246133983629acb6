//! Asking for memory ahead of its use. A step does so much arithmetic per cache line that the
//! CPU's own look-ahead keeps too few lines in flight: without this, one core streams at under
//! half of its bandwidth.

const LINE_BYTES: usize = 64;
const AHEAD_BYTES: usize = 4096;

/// Asks for as many bytes as `values` has, some way after it. They need not exist.
#[inline(always)]
pub fn prefetch_after<E>(values: &[E]) {
    let ahead = values.as_ptr().cast::<i8>().wrapping_add(AHEAD_BYTES);
    for line in 0..size_of_val(values) / LINE_BYTES {
        prefetch(ahead.wrapping_add(line * LINE_BYTES));
    }
}

/// Asks for the cache line at `address`, which need not exist.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub fn prefetch<E>(address: *const E) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch of any address neither faults nor changes
    // memory.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
}
