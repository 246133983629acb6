//! The functions of `ptx.rs`, on an emulator that the stand-in driver supplies.

use std::sync::OnceLock;

use sgtula_core::storage::{Bf16, HalfFormat};

/// The GPU as one of its threads sees it. A method that finds a fault does not return.
pub trait Machine: Sync {
    /// The thread's number in its block.
    fn thread(&self) -> u32;
    /// The block's number.
    fn block(&self) -> u32;
    /// Where the `bytes` from `address` on are, which stays valid until the kernel ends.
    fn locate(&self, address: u64, bytes: usize, alignment: usize) -> *mut u8;
    /// The `word` of the lane whose number is this one's xor `distance`.
    fn exchange(&self, word: u32, distance: u32) -> u32;
    /// Waits for the whole block.
    fn barrier(&self);
    /// Returns a slot of shared memory, after storing the value if one is given.
    fn shared(&self, slot: u32, value: Option<f64>) -> f64;
}

/// Must be set before a kernel runs.
pub static MACHINE: OnceLock<&dyn Machine> = OnceLock::new();

/// A kernel, compiled for the host.
pub struct HostKernel {
    /// Its name in the PTX.
    pub name: &'static str,
    /// The size of its one argument.
    pub arguments_size: usize,
    /// Runs one thread. The pointer must be to a valid argument.
    pub run: unsafe fn(*const u8),
}

fn machine() -> &'static dyn Machine {
    *MACHINE.get().expect("a machine to run on")
}

pub fn thread() -> u32 {
    machine().thread()
}

pub fn warp() -> u32 {
    thread() / sgtula_cuda::abi::WARP_LEN
}

pub fn block() -> u32 {
    machine().block()
}

#[inline(always)]
pub fn load(address: u64, bytes: usize) -> [u32; 4] {
    let mut words = [0; 4];
    // SAFETY: `locate` vouches for the source, and no more is copied than `words` holds.
    unsafe {
        machine().locate(address, bytes, bytes).copy_to(words.as_mut_ptr().cast(), bytes.min(16))
    };
    words
}

#[inline(always)]
pub fn store(address: u64, bytes: usize, words: [u32; 4]) {
    // SAFETY: as in `load`.
    unsafe {
        machine().locate(address, bytes, bytes).copy_from(words.as_ptr().cast(), bytes.min(16))
    };
}

fn locate<V>(address: u64) -> *mut V {
    machine().locate(address, size_of::<V>(), align_of::<V>()).cast()
}

pub fn read<V: Copy>(address: u64) -> V {
    // SAFETY: `locate` vouches for the place, and the launch's contract for the value there.
    unsafe { locate::<V>(address).read_unaligned() }
}

pub fn write<V: Copy>(address: u64, value: V) {
    // SAFETY: `locate` vouches for the place.
    unsafe { locate::<V>(address).write_unaligned(value) }
}

/// Threads take turns only at an exchange or a barrier, so this is atomic.
pub fn atomic_add(address: u64, value: u64) {
    write(address, read::<u64>(address) + value);
}

pub fn exchange(word: u32, distance: u32) -> u32 {
    machine().exchange(word, distance)
}

pub fn barrier() {
    machine().barrier();
}

pub fn read_shared(slot: u32) -> f64 {
    machine().shared(slot, None)
}

pub fn write_shared(slot: u32, value: f64) {
    machine().shared(slot, Some(value));
}

pub fn wide_product(a: u32, b: u32) -> [u32; 2] {
    sgtula_core::Words::wide_product(a, b)
}

pub fn rough_reciprocal(value: f32) -> f32 {
    value.recip()
}

pub fn rough_inverse_root(value: f32) -> f32 {
    f64::from(value).sqrt().recip() as f32
}

pub fn rough_root(value: f32) -> f32 {
    value.sqrt()
}

pub fn rough_exp2(value: f32) -> f32 {
    value.exp2()
}

pub fn rough_log2(value: f32) -> f32 {
    value.log2()
}

pub fn nearest_bf16_pair(low: f32, high: f32) -> u32 {
    u32::from(Bf16::nearest(low)) | u32::from(Bf16::nearest(high)) << 16
}

pub fn fma_f32(a: f32, b: f32, c: f32) -> f32 {
    a.mul_add(b, c)
}

pub fn fma_f64(a: f64, b: f64, c: f64) -> f64 {
    a.mul_add(b, c)
}

pub fn sqrt_f32(value: f32) -> f32 {
    value.sqrt()
}

pub fn sqrt_f64(value: f64) -> f64 {
    value.sqrt()
}
