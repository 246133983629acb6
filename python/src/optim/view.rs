//! Where a tensor's elements are, read through DLPack. That ties the module to no build of PyTorch.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::slice;

use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3::{ffi, intern};
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    F32,
    F64,
    Bf16,
    F16,
    U8,
}

impl Format {
    pub fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::Bf16 | Self::F16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Device {
    Cpu,
    #[cfg(feature = "cuda")]
    Cuda(u32),
}

/// Consecutive elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub address: usize,
    pub len: usize,
    pub format: Format,
}

impl Span {
    pub fn end(&self) -> usize {
        self.address + self.len * self.format.size()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Axis {
    size: i64,
    /// It is 1 where the size is, since it then means nothing.
    stride: i64,
}

/// A tensor as it was when it was read. Its span is all of it only if it is flat.
#[derive(Clone, PartialEq, Eq)]
pub struct View {
    pub span: Span,
    pub device: Device,
    axes: SmallVec<Axis, 4>,
}

impl View {
    pub fn has_shape_of(&self, other: &Self) -> bool {
        self.axes.iter().map(|axis| axis.size).eq(other.axes.iter().map(|axis| axis.size))
    }

    pub fn has_strides(&self, strides: &[i64]) -> bool {
        strides.len() == self.axes.len()
            && self.axes.iter().zip(strides).all(|(axis, &it)| axis.size == 1 || axis.stride == it)
    }

    /// Whether a kernel can walk it beside `flat`.
    pub fn is_laid_out_as(&self, flat: &Self) -> bool {
        self.axes == flat.axes && self.is_aligned()
    }

    /// Whether its elements fill its span, in any order.
    pub fn is_flat(&self) -> bool {
        let mut filled = 1;
        while filled < self.span.len as i64 {
            match self.axes.iter().find(|axis| axis.stride == filled && axis.size > 1) {
                Some(axis) => filled *= axis.size,
                None => return false,
            }
        }
        self.is_aligned()
    }

    pub fn is_expanded(&self) -> bool {
        self.axes.iter().any(|axis| axis.stride == 0)
    }

    fn is_aligned(&self) -> bool {
        self.span.address & (self.span.format.size() - 1) == 0
    }
}

/// DLPack's `DLTensor`, with the structs in it spelt out.
#[repr(C)]
struct Described {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    dimensions: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

impl Described {
    /// Its shape and strides must still be allocated.
    unsafe fn view(&self) -> Option<View> {
        let format = match (self.type_code, self.bits, self.lanes) {
            (1, 8, 1) => Format::U8,
            (2, 16, 1) => Format::F16,
            (2, 32, 1) => Format::F32,
            (2, 64, 1) => Format::F64,
            (4, 16, 1) => Format::Bf16,
            _ => return None,
        };
        let device = match self.device_type {
            1 => Device::Cpu,
            #[cfg(feature = "cuda")]
            2 => Device::Cuda(self.device_id.try_into().ok()?),
            _ => return None,
        };
        let (mut axes, mut len) = (SmallVec::new(), 1);
        if let count @ 1.. = usize::try_from(self.dimensions).ok()? {
            let arrays = [self.shape, self.strides].map(|array| {
                // SAFETY: PyTorch gives both arrays, with an element for each dimension.
                (!array.is_null()).then(|| unsafe { slice::from_raw_parts(array, count) })
            });
            for (&size, &stride) in arrays[0]?.iter().zip(arrays[1]?) {
                axes.push(Axis { size, stride: if size > 1 { stride } else { 1 } });
                len *= size as usize;
            }
        }
        let address = self.data.expose_provenance() + self.byte_offset as usize;
        Some(View { span: Span { address, len, format }, device, axes })
    }
}

type Describe = unsafe extern "C" fn(*mut ffi::PyObject, *mut Described) -> c_int;

/// The start of DLPack's `DLPackExchangeAPI`.
#[repr(C)]
struct Exchange {
    major_version: u32,
    minor_version: u32,
    earlier_api_and_owning_functions: [*const c_void; 4],
    describe: Option<Describe>,
}

/// Reads tensors. It is quick enough to read them all at every step, so nothing can go stale.
pub struct Reader {
    source: Source,
    /// `Tensor` and `Parameter`.
    plain_types: [Py<PyAny>; 2],
    is_wrapper: Py<PyAny>,
}

impl Reader {
    pub fn new(host: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self {
            source: Source::new(host)?,
            plain_types: host.getattr("plain_types")?.extract()?,
            is_wrapper: host.getattr("is_wrapper")?.unbind(),
        })
    }

    /// `None` unless the kernels know its kind, type and device.
    pub fn view(&self, tensor: &Bound<'_, PyAny>) -> Option<View> {
        // A wrapper such as DTensor has a shape and an address, but no memory there.
        let class = tensor.get_type_ptr().cast();
        if !self.plain_types.iter().any(|plain| plain.as_ptr() == class)
            && self.is_wrapper.bind(tensor.py()).call1((tensor,)).ok()?.is_truthy().ok()?
        {
            return None;
        }
        self.source.view(tensor).filter(|view| !is_freed(tensor, view.span))
    }
}

/// Whether its storage has been freed, or it is all zeros and never had any. Its address is then
/// only its offset, so there is no need to ask about a high one.
fn is_freed(tensor: &Bound<'_, PyAny>, Span { address, len, format }: Span) -> bool {
    let offset = || tensor.call_method0(intern!(tensor.py(), "storage_offset"))?.extract::<usize>();
    len > 0
        && (address as u64) < 1 << 40
        && (address == 0 || offset().is_ok_and(|offset| offset * format.size() == address))
}

enum Source {
    /// One C call, which allocates nothing.
    Exchange(Describe),
    /// For a PyTorch that lacks it: a function that makes a capsule.
    Capsules(Py<PyAny>),
}

impl Source {
    fn new(host: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(capsule) = host.getattr("exchange_api")?.cast_into::<PyCapsule>() {
            let table = capsule.pointer_checked(Some(c"dlpack_exchange_api"))?.cast::<Exchange>();
            // SAFETY: a capsule of that name holds a table that lasts as long as the process. Every
            // version starts with its number, and those of major version 1 go on as above.
            let describe = unsafe {
                if table.cast::<u32>().read() == 1 { table.as_ref().describe } else { None }
            };
            if let Some(describe) = describe {
                return Ok(Self::Exchange(describe));
            }
        }
        Ok(Self::Capsules(host.getattr("to_dlpack")?.unbind()))
    }

    fn view(&self, tensor: &Bound<'_, PyAny>) -> Option<View> {
        match self {
            Self::Exchange(describe) => {
                let mut described = MaybeUninit::uninit();
                // SAFETY: the GIL is held, and the function checks the object's type. If it returns
                // zero it has filled the struct, whose arrays last until Python code runs again.
                unsafe {
                    if describe(tensor.as_ptr(), described.as_mut_ptr()) == 0 {
                        return described.assume_init().view();
                    }
                }
                drop(PyErr::take(tensor.py()));
                None
            }
            Self::Capsules(export) => {
                let capsule = export.bind(tensor.py()).call1((tensor,)).ok()?;
                let managed = capsule.cast::<PyCapsule>().ok()?.pointer_checked(Some(c"dltensor"));
                // SAFETY: a capsule of that name owns a struct that starts with a `DLTensor`.
                unsafe { managed.ok()?.cast::<Described>().as_ref().view() }
            }
        }
    }
}

/// DLPack does not show PyTorch's lazy negation, and asking hands the GIL to any waiting thread. Only
/// `z.conj().imag` makes such a tensor, and that has gaps unless it is a single element.
pub fn is_negated(tensor: &Bound<'_, PyAny>, view: &View) -> PyResult<bool> {
    Ok(view.span.len == 1 && tensor.call_method0(intern!(tensor.py(), "is_neg"))?.is_truthy()?)
}
