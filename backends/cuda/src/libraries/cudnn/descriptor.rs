//! cuDNN's descriptors: typed lists of attributes, which are fixed once they are finalised.

use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use cudarc::cudnn::sys::cudnnBackendAttributeType_t::{self, *};
use cudarc::cudnn::sys::{
    cudnnBackendDescriptor_t, cudnnBackendHeurMode_t, cudnnDataType_t, cudnnHandle_t,
    cudnnPointwiseMode_t, cudnnReduceTensorOp_t,
};

use super::{Functions, Kind, Name, call};
use crate::Error;

/// A type that is laid out as cuDNN expects of `TYPE`.
pub trait Element {
    const TYPE: cudnnBackendAttributeType_t;
}

macro_rules! impl_element {
    ($($type:ty => $name:ident,)*) => {$(
        impl Element for $type {
            const TYPE: cudnnBackendAttributeType_t = $name;
        }
    )*};
}
impl_element! {
    bool => CUDNN_TYPE_BOOLEAN,
    u8 => CUDNN_TYPE_CHAR,
    i64 => CUDNN_TYPE_INT64,
    *mut c_void => CUDNN_TYPE_VOID_PTR,
    cudnnHandle_t => CUDNN_TYPE_HANDLE,
    cudnnDataType_t => CUDNN_TYPE_DATA_TYPE,
    cudnnBackendHeurMode_t => CUDNN_TYPE_HEUR_MODE,
    cudnnPointwiseMode_t => CUDNN_TYPE_POINTWISE_MODE,
    cudnnReduceTensorOp_t => CUDNN_TYPE_REDUCTION_OPERATOR_TYPE,
}

/// A descriptor that is still being filled in.
#[derive(Debug)]
pub struct Draft {
    functions: &'static Functions,
    raw: cudnnBackendDescriptor_t,
    /// cuDNN does not promise to copy the descriptors that this one names.
    parts: Vec<Descriptor>,
}

impl Draft {
    pub fn new(kind: Kind) -> Result<Self, Error> {
        let (functions, mut raw) = (Functions::get()?, ptr::null_mut());
        // SAFETY: `raw` is writable.
        unsafe { call!(functions, cudnnBackendCreateDescriptor(kind, &mut raw)) }?;
        Ok(Self { functions, raw, parts: Vec::new() })
    }

    pub fn set<E: Element>(self, name: Name, values: &[E]) -> Result<Self, Error> {
        // SAFETY: `Element` gives the matching type.
        unsafe { self.set_as(name, E::TYPE, values) }
    }

    pub fn link(self, name: Name, part: &Descriptor) -> Result<Self, Error> {
        self.link_all(name, std::slice::from_ref(part))
    }

    pub fn link_all(mut self, name: Name, parts: &[Descriptor]) -> Result<Self, Error> {
        self.parts.extend_from_slice(parts);
        let raw: Vec<_> = parts.iter().map(Descriptor::as_ptr).collect();
        // SAFETY: they are descriptors, and now live as long as this one.
        unsafe { self.set_as(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &raw) }
    }

    /// # Safety
    /// `values` must be of the type `of`.
    unsafe fn set_as<E>(
        self,
        name: Name,
        of: cudnnBackendAttributeType_t,
        values: &[E],
    ) -> Result<Self, Error> {
        let (len, values) = (values.len() as i64, values.as_ptr().cast());
        // SAFETY: cuDNN copies `len` values of that type.
        unsafe {
            call!(self.functions, cudnnBackendSetAttribute(self.raw, name, of, len, values))
        }?;
        Ok(self)
    }

    /// Here cuDNN checks the attributes against each other.
    pub fn finish(self) -> Result<Descriptor, Error> {
        // SAFETY: the descriptor and its parts are alive.
        unsafe { call!(self.functions, cudnnBackendFinalize(self.raw)) }?;
        Ok(Descriptor(Rc::new(self)))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // SAFETY: we own it, and whatever named it has gone.
        _ = unsafe { call!(self.functions, cudnnBackendDestroyDescriptor(self.raw)) };
    }
}

/// A finalised descriptor. Clones share it.
#[derive(Clone, Debug)]
pub struct Descriptor(Rc<Draft>);

impl Descriptor {
    pub fn as_ptr(&self) -> cudnnBackendDescriptor_t {
        self.0.raw
    }

    pub fn integer(&self, name: Name) -> Result<i64, Error> {
        let mut value = [0];
        // SAFETY: the type matches.
        unsafe { self.get(name, CUDNN_TYPE_INT64, &mut value) }.map(|_| value[0])
    }

    /// The descriptors of one `kind` that an attribute lists.
    pub fn list(&self, name: Name, kind: Kind) -> Result<Vec<Self>, Error> {
        let of = CUDNN_TYPE_BACKEND_DESCRIPTOR;
        // SAFETY: with no room, it only counts.
        let most = unsafe { self.get::<cudnnBackendDescriptor_t>(name, of, &mut []) }?;
        let blanks = (0..most).map(|_| Draft::new(kind)).collect::<Result<Vec<_>, _>>()?;
        let mut raw: Vec<_> = blanks.iter().map(|blank| blank.raw).collect();
        // SAFETY: they are descriptors, which cuDNN fills in.
        let found = unsafe { self.get(name, of, &mut raw) }?;
        let filled = blanks.into_iter().take(found).map(|mut draft| {
            draft.parts.push(self.clone());
            Self(Rc::new(draft))
        });
        Ok(filled.collect())
    }

    /// Reads into `values`, and returns how many there are.
    ///
    /// # Safety
    /// `values` must be of the type `of`.
    pub unsafe fn get<E>(
        &self,
        name: Name,
        of: cudnnBackendAttributeType_t,
        values: &mut [E],
    ) -> Result<usize, Error> {
        let (raw, room, mut count) = (self.0.raw, values.len() as i64, 0);
        let values = if room == 0 { ptr::null_mut() } else { values.as_mut_ptr().cast() };
        // SAFETY: cuDNN writes at most `room` values of that type.
        unsafe {
            call!(
                self.0.functions,
                cudnnBackendGetAttribute(raw, name, of, room, &mut count, values)
            )
        }?;
        Ok(count as usize)
    }
}
