//! Device memory: our own buffers, and slices of anyone's.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use cust::sys::{CUmemorytype, CUpointer_attribute, CUresult};
use half::{bf16, f16};

use super::{Cuda, call, is};
use crate::abi::Operand;
use crate::{Error, Format};

mod sealed {
    pub trait Sealed {}
}

/// A type that a [`Buffer`] can hold. Each has no padding, and takes every bit pattern.
pub trait Element: sealed::Sealed + Copy + Default {
    /// Its format.
    const FORMAT: Format;
}

macro_rules! impl_element {
    ($($type:ty => $format:ident),*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const FORMAT: Format = Format::$format;
        }
    )*};
}
impl_element!(f32 => F32, f64 => F64, bf16 => Bf16, f16 => F16, u8 => U8, u32 => U32, u64 => U64);

/// Memory on a GPU, from [`crate::Stream::zeros`] or [`crate::Stream::upload`].
///
/// The host never holds a reference into it, so a shared borrow is enough to write to it. Dropping
/// it waits for the work that is queued on its device.
#[derive(Debug)]
pub struct Buffer<E> {
    allocation: Arc<Allocation>,
    len: usize,
    element: PhantomData<E>,
}

/// Shared only with work that has been promised, but not yet queued.
#[derive(Debug)]
pub(crate) struct Allocation {
    cuda: Cuda,
    pub address: u64,
}

impl<E: Element> Buffer<E> {
    pub(super) fn uninitialised(cuda: &Cuda, len: usize) -> Result<Self, Error> {
        let (mut address, _current) = (0, cuda.enter()?);
        let out_of_memory = || {
            let free = cuda.free_memory().unwrap_or(0);
            Error::OutOfMemory { wanted: len as u128 * size_of::<E>() as u128, free }
        };
        let bytes = len.checked_mul(size_of::<E>()).filter(|&bytes| bytes <= isize::MAX as usize);
        // The driver refuses to allocate nothing.
        if let bytes @ 1.. = bytes.ok_or_else(out_of_memory)? {
            // SAFETY: `address` is writable.
            unsafe { call!(cuMemAlloc_v2(&mut address, bytes)) }.map_err(|error| {
                if is(&error, CUresult::CUDA_ERROR_OUT_OF_MEMORY) { out_of_memory() } else { error }
            })?;
        }
        let allocation = Arc::new(Allocation { cuda: cuda.clone(), address });
        Ok(Self { allocation, len, element: PhantomData })
    }

    #[cfg(feature = "gpt")]
    pub(crate) fn allocation(&self) -> Arc<Allocation> {
        self.allocation.clone()
    }

    /// Its device.
    pub fn cuda(&self) -> &Cuda {
        &self.allocation.cuda
    }

    /// All of it.
    pub fn as_slice(&self) -> Slice<'_> {
        let (address, len, ordinal) =
            (self.allocation.address, self.len, self.cuda().info().ordinal);
        Slice { address, len, format: E::FORMAT, ordinal, memory: PhantomData }
    }

    /// Part of it.
    pub fn slice(&self, range: Range<usize>) -> Result<Slice<'_>, Error> {
        self.as_slice().part(range.start, range.end.checked_sub(range.start).unwrap_or(usize::MAX))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.address != 0
            && let Ok(current) = self.cuda.enter()
        {
            // SAFETY: we own the allocation, and the driver keeps it until queued work has ended.
            // NVIDIA says only that freeing may wait, so a test checks that it does.
            current.despite_captures(|| _ = unsafe { call!(cuMemFree_v2(self.address)) });
        }
    }
}

/// Consecutive elements in a GPU's memory.
#[derive(Clone, Copy, Debug)]
pub struct Slice<'a> {
    address: u64,
    len: usize,
    format: Format,
    ordinal: u32,
    memory: PhantomData<&'a ()>,
}

impl<'a, E: Element> From<&'a Buffer<E>> for Slice<'a> {
    fn from(buffer: &'a Buffer<E>) -> Self {
        buffer.as_slice()
    }
}

impl Slice<'_> {
    /// The device pointer.
    pub fn as_ptr(&self) -> *mut c_void {
        self.address as *mut c_void
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Their type.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The `len` elements from index `first` on.
    pub(crate) fn part(self, first: usize, len: usize) -> Result<Self, Error> {
        let inside = first.checked_add(len).is_some_and(|end| end <= self.len);
        sgtula_core::Error::check_setting(inside, "a slice's range", "inside its buffer")?;
        Ok(Self { address: self.address + (first * self.format.size()) as u64, len, ..self })
    }

    /// The same memory as another type, to which it must be aligned.
    #[cfg(feature = "gpt")]
    pub(crate) fn cast(self, format: Format) -> Self {
        Self { len: self.bytes() / format.size(), format, ..self }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len * self.format.size()
    }

    pub(crate) fn operand(&self) -> Operand {
        Operand { address: self.address, format: self.format }
    }

    pub(crate) fn check_device(&self, cuda: &Cuda) -> Result<(), Error> {
        match self.ordinal == cuda.info().ordinal {
            true => Ok(()),
            false => Err(Error::Misplaced("is on another device")),
        }
    }

    pub(crate) fn check_format(&self, name: &'static str, allowed: &[Format]) -> Result<(), Error> {
        match allowed.contains(&self.format) {
            true => Ok(()),
            false => Err(Error::Format { name, found: self.format }),
        }
    }
}

impl Cuda {
    /// The bytes of this GPU's memory that no process is using.
    pub fn free_memory(&self) -> Result<usize, Error> {
        let (mut free, mut total, _current) = (0, 0, self.enter()?);
        // SAFETY: both are writable.
        unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }.map(|()| free)
    }

    /// Borrows the caller's device memory. It needs only the alignment of one element. A pointer
    /// that is null, misaligned, or not in this device's memory is refused, unless `len` is zero.
    ///
    /// # Safety
    /// There must be `len` elements at `pointer` for as long as `'a` lasts, and until the work that
    /// is queued on them has finished.
    pub unsafe fn slice_from_raw<'a>(
        &self,
        pointer: *const c_void,
        len: usize,
        format: Format,
    ) -> Result<Slice<'a>, Error> {
        let (address, mut ordinal) = (pointer as u64, self.info().ordinal);
        if len > 0 {
            if address == 0 || !address.is_multiple_of(format.size() as u64) {
                return Err(Error::Misplaced("is null or not aligned to its elements"));
            }
            if len
                .checked_mul(format.size())
                .and_then(|bytes| address.checked_add(bytes as u64))
                .is_none()
            {
                return Err(Error::Misplaced("runs past the end of memory"));
            }
            let mut names = [
                CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            ];
            let (mut kind, _current) = (0_u32, self.enter()?);
            let mut values = [(&raw mut kind).cast(), (&raw mut ordinal).cast()];
            // SAFETY: both attributes have 32 bits.
            unsafe {
                call!(cuPointerGetAttributes(2, names.as_mut_ptr(), values.as_mut_ptr(), address))
            }?;
            // Pinned host memory has a device too, and would be stepped at the speed of the bus.
            if kind != CUmemorytype::CU_MEMORYTYPE_DEVICE as u32 {
                return Err(Error::Misplaced("is not in device memory"));
            }
        }
        let slice = Slice { address, len, format, ordinal, memory: PhantomData };
        slice.check_device(self).map(|()| slice)
    }
}
