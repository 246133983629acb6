//! What the kernels need from the GPU. `host.rs` has the same functions.
//!
//! Those that take an address are safe only within this crate: every address is derived from a
//! launch's arguments, whose validity is that launch's contract, and the host side checks each one.

use core::arch::{asm, global_asm, nvptx};
use core::intrinsics;
use core::mem::MaybeUninit;
use core::panic::PanicInfo;

use sgtula_cuda::abi::WARP_LEN;

#[panic_handler]
fn panic(_: &PanicInfo<'_>) -> ! {
    intrinsics::abort()
}

/// The thread's number in its block. The assembly is not marked pure, so that what is derived from
/// this is not moved out of loops, where it would hold registers.
#[inline(always)]
pub fn thread() -> u32 {
    let number;
    // SAFETY: it reads a register.
    unsafe { asm!("mov.u32 {}, %tid.x;", out(reg32) number, options(nostack, nomem)) };
    number
}

#[inline(always)]
pub fn block() -> u32 {
    // SAFETY: it reads a register.
    unsafe { nvptx::_block_idx_x() as u32 }
}

/// One access of 1, 2, 4, 8 or 16 bytes, aligned to its size. It is assembly because the compiler
/// neither knows that a pointer from a table is global, nor promises to keep an access whole.
#[inline(always)]
pub fn load(address: u64, bytes: usize) -> [u32; 4] {
    let [mut a, mut b, mut c, mut d] = [0; 4];
    macro_rules! load {
        ($text:literal, $($word:ident),*) => {
            // SAFETY: see the module's documentation.
            unsafe { asm!($text, $(out(reg32) $word,)* in(reg64) address, options(nostack, readonly)) }
        };
    }
    match bytes {
        1 => load!("ld.global.u8 {}, [{}];", a),
        2 => load!("ld.global.u16 {}, [{}];", a),
        4 => load!("ld.global.b32 {}, [{}];", a),
        8 => load!("ld.global.v2.b32 {{{}, {}}}, [{}];", a, b),
        _ => load!("ld.global.v4.b32 {{{}, {}, {}, {}}}, [{}];", a, b, c, d),
    }
    [a, b, c, d]
}

/// The inverse of [`load`].
#[inline(always)]
pub fn store(address: u64, bytes: usize, [a, b, c, d]: [u32; 4]) {
    macro_rules! store {
        ($text:literal, $($word:ident),*) => {
            // SAFETY: see the module's documentation.
            unsafe { asm!($text, in(reg64) address, $(in(reg32) $word,)* options(nostack)) }
        };
    }
    match bytes {
        1 => store!("st.global.u8 [{}], {};", a),
        2 => store!("st.global.u16 [{}], {};", a),
        4 => store!("st.global.b32 [{}], {};", a),
        8 => store!("st.global.v2.b32 [{}], {{{}, {}}};", a, b),
        _ => store!("st.global.v4.b32 [{}], {{{}, {}, {}, {}}};", a, b, c, d),
    }
}

/// Through [`load`], so that the assembler sees that a whole warp gets the same value.
#[inline(always)]
pub fn read<V: Copy>(address: u64) -> V {
    let (mut value, bytes) = (MaybeUninit::<V>::uninit(), align_of::<V>());
    for start in (0..size_of::<V>() / bytes).map(|piece| piece * bytes) {
        let words = load(address + start as u64, bytes);
        // SAFETY: both places have `bytes` bytes.
        unsafe {
            value
                .as_mut_ptr()
                .cast::<u8>()
                .add(start)
                .copy_from_nonoverlapping(words.as_ptr().cast(), bytes)
        };
    }
    // SAFETY: see the module's documentation.
    unsafe { value.assume_init() }
}

#[inline(always)]
pub fn write<V: Copy>(address: u64, value: V) {
    // SAFETY: see the module's documentation.
    unsafe { (address as *mut V).write(value) }
}

#[inline(always)]
pub fn atomic_add(address: u64, value: u64) {
    // SAFETY: see the module's documentation.
    unsafe {
        asm!("red.global.add.u64 [{}], {};", in(reg64) address, in(reg64) value, options(nostack))
    }
}

// The intrinsics, unlike assembly, tell the optimiser that threads must reach them together.
unsafe extern "C" {
    #[link_name = "llvm.nvvm.shfl.sync.bfly.i32"]
    fn butterfly(members: u32, word: u32, distance: u32, last_lane: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    fn from_lane(members: u32, word: u32, lane: u32, last_lane: u32) -> u32;
}

/// The warp's number in its block. Taking it from one lane shows the assembler that the warp's
/// branches and addresses are uniform, and it then keeps those in registers that the lanes share.
#[inline(always)]
pub fn warp() -> u32 {
    // SAFETY: it touches no memory.
    unsafe { from_lane(u32::MAX, thread() / WARP_LEN, 0, 31) }
}

/// The `word` of the lane whose number is this one's xor `distance`. The whole warp must call it.
#[inline(always)]
pub fn exchange(word: u32, distance: u32) -> u32 {
    // SAFETY: it touches no memory.
    unsafe { butterfly(u32::MAX, word, distance, 31) }
}

/// Waits for the whole block.
#[inline(always)]
pub fn barrier() {
    // SAFETY: it touches no memory.
    unsafe { nvptx::_syncthreads() }
}

global_asm!(".shared .align 8 .b64 shared_slots[{}];", const crate::SHARED_SLOTS);

#[inline(always)]
fn shared_address(slot: u32) -> u32 {
    let start: u32;
    // SAFETY: it takes an address.
    unsafe { asm!("mov.u32 {}, shared_slots;", out(reg32) start, options(nostack, nomem, pure)) };
    start + 8 * slot
}

#[inline(always)]
pub fn read_shared(slot: u32) -> f64 {
    let bits: u64;
    // SAFETY: see the module's documentation.
    unsafe {
        asm!("ld.shared.b64 {}, [{}];", out(reg64) bits, in(reg32) shared_address(slot), options(nostack));
    }
    f64::from_bits(bits)
}

#[inline(always)]
pub fn write_shared(slot: u32, value: f64) {
    let (address, bits) = (shared_address(slot), value.to_bits());
    // SAFETY: see the module's documentation.
    unsafe { asm!("st.shared.b64 [{}], {};", in(reg32) address, in(reg64) bits, options(nostack)) }
}

/// The upper and lower halves of the product.
#[inline(always)]
pub fn wide_product(a: u32, b: u32) -> [u32; 2] {
    let (high, low);
    // SAFETY: it is arithmetic.
    unsafe {
        asm!(
            "{{ .reg .b64 product; mul.wide.u32 product, {}, {}; mov.b64 {{{}, {}}}, product; }}",
            in(reg32) a, in(reg32) b, out(reg32) low, out(reg32) high, options(nostack, nomem, pure)
        );
    }
    [high, low]
}

macro_rules! approximations {
    ($($(#[$about:meta])* $name:ident = $instruction:literal;)*) => {$(
        $(#[$about])*
        #[inline(always)]
        pub fn $name(value: f32) -> f32 {
            let result;
            // SAFETY: it is arithmetic.
            unsafe {
                asm!(
                    concat!($instruction, ".approx.ftz.f32 {}, {};"),
                    out(reg32) result, in(reg32) value, options(nostack, nomem, pure)
                )
            };
            result
        }
    )*};
}

approximations! {
    /// Within a unit in the last place.
    rough_reciprocal = "rcp";
    /// Within two units in the last place.
    rough_inverse_root = "rsqrt";
    /// Within two units in the last place.
    rough_root = "sqrt";
    /// Within two units in the last place.
    rough_exp2 = "ex2";
    /// Within 2⁻²², of the result if that is above 1.
    rough_log2 = "lg2";
}

/// The nearest bfloat16s, as the halves of a word.
#[inline(always)]
pub fn nearest_bf16_pair(low: f32, high: f32) -> u32 {
    let word;
    // SAFETY: it is arithmetic.
    unsafe {
        asm!(
            "cvt.rn.bf16x2.f32 {}, {}, {};",
            out(reg32) word, in(reg32) high, in(reg32) low, options(nostack, nomem, pure)
        )
    };
    word
}

pub use intrinsics::{
    fmaf32 as fma_f32, fmaf64 as fma_f64, sqrtf32 as sqrt_f32, sqrtf64 as sqrt_f64,
};
