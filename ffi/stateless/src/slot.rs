//! Rust state in a struct that the caller owns.

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicUsize, Ordering};

use crate::boundary::Refusal;
use crate::pointer::Array;
use crate::status::SGTULA_ERROR_BUSY;

/// What the opaque words of a C struct hold.
#[repr(C)]
struct Contents<T> {
    /// Made from the struct's address, so that one which was never initialised, or has been copied,
    /// is all but sure to be noticed.
    mark: AtomicUsize,
    value: MaybeUninit<T>,
}

const READY: usize = 0x5347_5455;
const BUSY: usize = !READY;

/// A caller's struct, which has room for a `T`.
pub struct Slot<T> {
    name: &'static str,
    contents: *mut Contents<T>,
}

impl<T> Slot<T> {
    /// `room` must follow the header's rules, and only ever be used for a `T`.
    #[inline(always)]
    pub unsafe fn new<Room>(name: &'static str, room: *const Room) -> Result<Self, Refusal> {
        const { assert!(size_of::<Contents<T>>() <= size_of::<Room>()) };
        const { assert!(align_of::<Contents<T>>() <= align_of::<Room>()) };
        Array::new(name, room, 1).map(|_| Self { name, contents: room.cast_mut().cast() })
    }

    /// Stores what `make` gives. Until it has, the struct counts as uninitialised.
    #[inline(always)]
    pub fn fill(&self, make: impl FnOnce() -> Result<T, Refusal>) -> Result<(), Refusal> {
        // SAFETY: the pointer has passed the checks, and there is room.
        unsafe { (&raw mut (*self.contents).mark).write(AtomicUsize::new(0)) };
        let value = make()?;
        // SAFETY: as above. The mark has kept other calls out.
        unsafe { (*self.contents).value.write(value) };
        self.mark().store(self.contents.addr() ^ READY, Ordering::Release);
        Ok(())
    }

    /// Lends the value. Meanwhile a callback or an interrupt handler that wants it is refused.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R, Refusal>) -> Result<R, Refusal> {
        let (mark, address) = (self.mark(), self.contents.addr());
        match mark.load(Ordering::Acquire) ^ address {
            READY => mark.store(address ^ BUSY, Ordering::Relaxed),
            BUSY => return Err(Refusal(SGTULA_ERROR_BUSY, [self.name, " is in use", ""])),
            _ => return Err(Refusal::invalid(self.name, "initialised, and not copied or moved")),
        }
        core::sync::atomic::compiler_fence(Ordering::SeqCst);
        // SAFETY: the mark says that `fill` has stored a value, and that nobody else has it.
        let outcome = work(unsafe { (*self.contents).value.assume_init_mut() });
        mark.store(address ^ READY, Ordering::Release);
        outcome
    }

    #[inline(always)]
    fn mark(&self) -> &AtomicUsize {
        // SAFETY: the pointer has passed the checks, and any bits are a mark.
        unsafe { &(*self.contents).mark }
    }
}
