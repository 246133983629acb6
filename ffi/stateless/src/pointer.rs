//! Checking a caller's pointers, and making references of them.
//!
//! Every unsafe function here needs the header's rules: a pointer that passes the checks points
//! at that many live, initialised elements, which no other thread writes during the call.

use core::alloc::Layout;
use core::marker::PhantomData;
use core::ptr::NonNull;

use sgtula_core::Extent;

use crate::boundary::Refusal;
use crate::status::{SGTULA_ERROR_MISALIGNED, SGTULA_ERROR_NULL, SGTULA_ERROR_OVERLAP};

/// Refuses a pointer to `len` elements that is null or misaligned, or that runs past the end of
/// memory. With no elements, any pointer will do.
#[inline(always)]
pub fn check(
    name: &'static str,
    address: usize,
    len: usize,
    element: Layout,
) -> Result<(), Refusal> {
    let bytes = len.checked_mul(element.size()).filter(|&bytes| bytes <= isize::MAX as usize);
    if len == 0 {
        Ok(())
    } else if address == 0 {
        Err(null(name))
    } else if address & (element.align() - 1) != 0 {
        Err(Refusal(SGTULA_ERROR_MISALIGNED, [name, " is misaligned", ""]))
    } else if bytes.and_then(|bytes| address.checked_add(bytes)).is_none() {
        Err(Refusal::invalid(name, "short enough to fit in memory"))
    } else {
        Ok(())
    }
}

/// The refusal of a null pointer.
pub fn null(name: &'static str) -> Refusal {
    Refusal(SGTULA_ERROR_NULL, [name, " is null", ""])
}

/// A checked pointer and length, which may yet overlap another.
#[derive(Clone, Copy)]
pub struct Array<T> {
    first: NonNull<T>,
    len: usize,
    name: &'static str,
}

impl<T> Array<T> {
    /// Checks the pointer.
    #[inline(always)]
    pub fn new(name: &'static str, pointer: *const T, len: usize) -> Result<Self, Refusal> {
        check(name, pointer.addr(), len, Layout::new::<T>())?;
        let first = NonNull::new(pointer.cast_mut()).filter(|_| len > 0);
        Ok(Self { first: first.unwrap_or(NonNull::dangling()), len, name })
    }

    /// Its bytes.
    #[inline(always)]
    pub fn extent(&self, is_written: bool) -> Extent<usize> {
        let start = self.first.addr().get();
        Extent { start, end: start + self.len * size_of::<T>(), is_written, label: 0 }
    }

    /// Refuses an overlap with `other`, as is needed if the call writes to either.
    #[inline(always)]
    pub fn check_apart<U>(&self, other: &Array<U>) -> Result<(), Refusal> {
        let is_apart = !self.extent(true).clashes_with(&other.extent(true));
        is_apart.ok_or(Refusal(SGTULA_ERROR_OVERLAP, [self.name, " overlaps ", other.name]))
    }

    /// The elements. Nothing may write to them while the result lives.
    #[inline(always)]
    pub unsafe fn as_slice<'a>(&self) -> &'a [T] {
        // SAFETY: the pointer has passed the checks, and the caller vouches for the rest.
        unsafe { core::slice::from_raw_parts(self.first.as_ptr(), self.len) }
    }

    /// The elements. Nothing else may use them while the result lives.
    #[inline(always)]
    pub unsafe fn as_mut_slice<'a>(&self) -> &'a mut [T] {
        // SAFETY: as for `as_slice`.
        unsafe { core::slice::from_raw_parts_mut(self.first.as_ptr(), self.len) }
    }

    /// Writes `values` from element `start` on, as far as they fit. The elements need not be
    /// initialised. Nothing else may use them meanwhile.
    #[inline(always)]
    pub unsafe fn write_from(&self, start: usize, values: impl IntoIterator<Item = T>) {
        for (index, value) in (start..self.len).zip(values) {
            // SAFETY: the element is in the array, and the caller vouches for the rest.
            unsafe { self.first.add(index).write(value) }
        }
    }
}

/// What `pointer` points at.
#[inline(always)]
pub unsafe fn reference<'a, T>(name: &'static str, pointer: *const T) -> Result<&'a T, Refusal> {
    // SAFETY: the pointer has passed the checks, and the caller vouches for the rest.
    Array::new(name, pointer, 1).map(|array| unsafe { array.first.as_ref() })
}

/// The same, for a pointer that may be null.
#[inline(always)]
pub unsafe fn optional<'a, T>(
    name: &'static str,
    pointer: *const T,
) -> Result<Option<&'a T>, Refusal> {
    // SAFETY: as the caller vouches.
    if pointer.is_null() { Ok(None) } else { unsafe { reference(name, pointer) }.map(Some) }
}

/// Where a result goes, which need not be initialised. It is checked before the call changes
/// anything, and written last, when no reference to the caller's memory is in use.
pub struct Output<'a, T>(Array<T>, PhantomData<&'a mut T>);

impl<T> Output<'_, T> {
    /// One that may not be null.
    #[inline(always)]
    pub unsafe fn required(name: &'static str, pointer: *mut T) -> Result<Self, Refusal> {
        Ok(Self(Array::new(name, pointer, 1)?, PhantomData))
    }

    /// One that is null if the caller does not want the result.
    #[inline(always)]
    pub unsafe fn optional(name: &'static str, pointer: *mut T) -> Result<Self, Refusal> {
        Ok(Self(Array::new(name, pointer, usize::from(!pointer.is_null()))?, PhantomData))
    }

    /// Its memory, to be checked against the call's other arguments.
    #[inline(always)]
    pub fn place(&self) -> &Array<T> {
        &self.0
    }

    /// Writes the result.
    #[inline(always)]
    pub fn set(self, value: T) {
        if self.0.len > 0 {
            // SAFETY: the pointer has passed the checks, and whoever made this vouched for it.
            unsafe { self.0.first.write(value) }
        }
    }
}
