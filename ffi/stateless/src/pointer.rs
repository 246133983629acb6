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
/// memory. With no elements, any pointer will do. The result counts as only read.
#[inline]
pub fn extent(
    name: &'static str,
    address: usize,
    len: usize,
    element: Layout,
) -> Result<Extent, Refusal> {
    if len == 0 {
        return Ok(Extent::default());
    } else if address == 0 {
        return Err(null(name));
    } else if address & (element.align() - 1) != 0 {
        return Err(Refusal(SGTULA_ERROR_MISALIGNED, [name, " is misaligned", ""]));
    }
    let bytes = len.checked_mul(element.size()).filter(|&bytes| bytes <= isize::MAX as usize);
    let end = bytes.and_then(|bytes| address.checked_add(bytes));
    let end = end.ok_or(Refusal::invalid(name, "short enough to fit in memory"))?;
    Ok(Extent { start: address as u64, end: end as u64, ..Extent::default() })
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
    usage: Usage,
}

/// What a call does with a named piece of memory.
#[derive(Clone, Copy, Default)]
pub struct Usage(&'static str, pub Extent);

impl<T> Array<T> {
    /// One that the call only reads.
    #[inline]
    pub fn read(name: &'static str, pointer: *const T, len: usize) -> Result<Self, Refusal> {
        let extent = extent(name, pointer.addr(), len, Layout::new::<T>())?;
        let first = NonNull::new(pointer.cast_mut()).filter(|_| len > 0);
        Ok(Self { first: first.unwrap_or(NonNull::dangling()), len, usage: Usage(name, extent) })
    }

    /// One that the call writes to.
    #[inline]
    pub fn written(name: &'static str, pointer: *mut T, len: usize) -> Result<Self, Refusal> {
        let mut array = Self::read(name, pointer, len)?;
        array.usage.1.is_written = true;
        Ok(array)
    }

    /// For [`check_disjoint`].
    #[inline]
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The elements. Nothing may write to them while the result lives.
    #[inline]
    pub unsafe fn as_slice<'a>(&self) -> &'a [T] {
        // SAFETY: the pointer has passed the checks, and the caller vouches for the rest.
        unsafe { core::slice::from_raw_parts(self.first.as_ptr(), self.len) }
    }

    /// The elements of a written array. Nothing else may use them while the result lives.
    #[inline]
    pub unsafe fn as_mut_slice<'a>(&self) -> &'a mut [T] {
        // SAFETY: as for `as_slice`.
        unsafe { core::slice::from_raw_parts_mut(self.first.as_ptr(), self.len) }
    }

    /// Writes `values` from element `start` on, as far as they fit. The elements need not be
    /// initialised. Nothing else may use them meanwhile.
    #[inline]
    pub unsafe fn write_from(&self, start: usize, values: impl IntoIterator<Item = T>) {
        for (index, value) in (start..self.len).zip(values) {
            // SAFETY: the element is in the array, and the caller vouches for the rest.
            unsafe { self.first.add(index).write(value) }
        }
    }
}

/// Refuses memory that is written and has another use too. For a handful of buffers.
#[inline]
pub fn check_disjoint(mut usages: &[Usage]) -> Result<(), Refusal> {
    while let [Usage(name, extent), rest @ ..] = usages {
        if let Some(Usage(other, _)) = rest.iter().find(|other| other.1.clashes_with(extent)) {
            return Err(Refusal(SGTULA_ERROR_OVERLAP, [name, " overlaps ", other]));
        }
        usages = rest;
    }
    Ok(())
}

/// What `pointer` points at.
#[inline]
pub unsafe fn reference<'a, T>(name: &'static str, pointer: *const T) -> Result<&'a T, Refusal> {
    // SAFETY: the pointer has passed the checks, and the caller vouches for the rest.
    Array::read(name, pointer, 1).map(|array| unsafe { array.first.as_ref() })
}

/// The same, for a pointer that may be null.
#[inline]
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
    #[inline]
    pub unsafe fn required(name: &'static str, pointer: *mut T) -> Result<Self, Refusal> {
        Ok(Self(Array::written(name, pointer, 1)?, PhantomData))
    }

    /// One that is null if the caller does not want the result.
    #[inline]
    pub unsafe fn optional(name: &'static str, pointer: *mut T) -> Result<Self, Refusal> {
        Ok(Self(Array::written(name, pointer, usize::from(!pointer.is_null()))?, PhantomData))
    }

    /// For [`check_disjoint`].
    #[inline]
    pub fn usage(&self) -> Usage {
        self.0.usage
    }

    /// Writes the result.
    #[inline]
    pub fn set(self, value: T) {
        if self.0.len > 0 {
            // SAFETY: the pointer has passed the checks, and whoever made this vouched for it.
            unsafe { self.0.first.write(value) }
        }
    }
}
