//! Matrix products through cuBLAS, on row-major matrices and with `f32` sums.

use std::ffi::{c_char, c_int, c_longlong, c_void};
use std::{fmt, ptr};

use cudarc::cublas::sys::{
    self, cublasComputeType_t, cublasGemmAlgo_t, cublasHandle_t, cublasOperation_t, cudaDataType,
    cudaStream_t,
};
use sgtula_core::{Accumulation, Error as Invalid};

use super::{call, failure, library};
use crate::{Buffer, Cuda, Error, Format, Slice, Stream};

library! {
    Functions("cuBLAS", ["libcublas.so.13", "libcublas.so.12", "libcublas.so.11"]) from sys;
    checked {
        fn cublasCreate_v2(*mut cublasHandle_t);
        fn cublasDestroy_v2(cublasHandle_t);
        fn cublasSetStream_v2(cublasHandle_t, cudaStream_t);
        fn cublasSetWorkspace_v2(cublasHandle_t, *mut c_void, usize);
        fn cublasSetMathMode(cublasHandle_t, sys::cublasMath_t);
        fn cublasGemmEx(
            cublasHandle_t, cublasOperation_t, cublasOperation_t, c_int, c_int, c_int,
            *const c_void,
            *const c_void, cudaDataType, c_int,
            *const c_void, cudaDataType, c_int,
            *const c_void,
            *mut c_void, cudaDataType, c_int,
            cublasComputeType_t, cublasGemmAlgo_t,
        );
        fn cublasGemmStridedBatchedEx(
            cublasHandle_t, cublasOperation_t, cublasOperation_t, c_int, c_int, c_int,
            *const c_void,
            *const c_void, cudaDataType, c_int, c_longlong,
            *const c_void, cudaDataType, c_int, c_longlong,
            *const c_void,
            *mut c_void, cudaDataType, c_int, c_longlong,
            c_int, cublasComputeType_t, cublasGemmAlgo_t,
        );
    }
    text {
        fn cublasGetStatusString(u32) -> *const c_char;
    }
}

impl Functions {
    fn check(&self, call: &'static str, code: u32) -> Result<(), Error> {
        // SAFETY: a status's name is a static string.
        (code == 0)
            .ok_or_else(|| unsafe { failure(call, code, (self.cublasGetStatusString)(code)) })
    }
}

/// What NVIDIA recommends for Hopper, and more than it does for earlier GPUs.
pub const WORKSPACE_BYTES: usize = 32 << 20;

/// A row-major matrix in device memory, or a batch of them.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    values: Slice<'a>,
    first: usize,
    /// As stored.
    size: [usize; 2],
    row_stride: usize,
    batch_stride: usize,
    transposed: bool,
}

impl<'a> Matrix<'a> {
    /// At the start of `values`, with no gap between its rows.
    pub fn new(values: impl Into<Slice<'a>>, rows: usize, columns: usize) -> Self {
        let (values, size) = (values.into(), [rows, columns]);
        Self { values, first: 0, size, row_stride: columns, batch_stride: 0, transposed: false }
    }

    /// Moved `first` values into its buffer.
    pub fn at(self, first: usize) -> Self {
        Self { first, ..self }
    }

    /// With so many values from one row to the next, and from one matrix of a batch to the next.
    pub fn strided(self, row_stride: usize, batch_stride: usize) -> Self {
        Self { row_stride, batch_stride, ..self }
    }

    pub fn transposed(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    fn rows_and_columns(&self) -> [usize; 2] {
        let [rows, columns] = self.size;
        if self.transposed { [columns, rows] } else { self.size }
    }

    /// Refuses a batch that leaves its buffer.
    fn operand(&self, batch: usize) -> Result<Operand, Error> {
        let &Self { values, first, size: [rows, columns], row_stride, batch_stride, .. } = self;
        let len = (batch - 1) * batch_stride + (rows - 1) * row_stride + columns;
        values.check_format("a matrix", &[Format::F32, Format::Bf16])?;
        Ok(Operand {
            pointer: values.part(first, len)?.as_ptr(),
            data_type: match values.format() {
                Format::Bf16 => cudaDataType::CUDA_R_16BF,
                _ => cudaDataType::CUDA_R_32F,
            },
            operation: match self.transposed {
                true => cublasOperation_t::CUBLAS_OP_T,
                false => cublasOperation_t::CUBLAS_OP_N,
            },
            leading: dimension(row_stride)?,
            stride: batch_stride as c_longlong,
        })
    }
}

impl fmt::Display for Matrix<'_> {
    /// Its size as it is stored.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let ([rows, columns], mark) = (self.size, if self.transposed { "ᵀ" } else { "" });
        write!(formatter, "({rows} × {columns}){mark}")
    }
}

struct Operand {
    pointer: *mut c_void,
    data_type: cudaDataType,
    operation: cublasOperation_t,
    leading: c_int,
    stride: c_longlong,
}

fn dimension(value: usize) -> Result<c_int, Invalid> {
    let fits = (1..=c_int::MAX as usize).contains(&value);
    Invalid::check_setting(fits, "a matrix's side", "from 1 to 2^31 - 1").map(|()| value as c_int)
}

/// A cuBLAS handle that queues on one stream, which must outlive it.
#[derive(Debug)]
pub struct Cublas {
    functions: &'static Functions,
    handle: cublasHandle_t,
    cuda: Cuda,
    workspace: Buffer<u8>,
}

// SAFETY: a handle may move between threads.
unsafe impl Send for Cublas {}

impl Cublas {
    pub fn load() -> Result<(), Error> {
        Functions::get().map(drop)
    }

    pub fn new(stream: &Stream) -> Result<Self, Error> {
        let (functions, cuda) = (Functions::get()?, stream.cuda());
        let (workspace, mut handle) = (stream.zeros(WORKSPACE_BYTES)?, ptr::null_mut());
        let _current = cuda.enter()?;
        // SAFETY: `handle` is writable.
        unsafe { call!(functions, cublasCreate_v2(&mut handle)) }?;
        let cublas = Self { functions, handle, cuda: cuda.clone(), workspace };
        let workspace = cublas.workspace.as_slice().as_ptr();
        // By default the parts of a split sum may be added in bfloat16.
        let mode = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the workspace outlives the handle. It comes last, since a new stream resets it.
        unsafe {
            call!(functions, cublasSetMathMode(handle, mode))?;
            call!(functions, cublasSetStream_v2(handle, stream.as_ptr().cast()))?;
            call!(functions, cublasSetWorkspace_v2(handle, workspace, WORKSPACE_BYTES))?;
        }
        Ok(cublas)
    }

    /// Queues `target ← keep · target + gain · left · right` for each of `batch` triples. The
    /// factors have one format, and the target has that or `f32`. It may not overlap them.
    pub fn multiply_batch(
        &self,
        batch: usize,
        (target, how): (Matrix, Accumulation),
        left: Matrix,
        right: Matrix,
    ) -> Result<(), Error> {
        let ([rows, columns], [_, inner]) = (target.size, left.rows_and_columns());
        let agree = left.rows_and_columns() == [rows, inner]
            && right.rows_and_columns() == [inner, columns]
            && !target.transposed;
        Invalid::check_setting(agree, "a product's matrices", "of matching sizes")?;
        // cuBLAS sees the transpose of a row-major matrix, so it works out rightᵀ · leftᵀ.
        let [m, n, k, count] =
            [dimension(columns)?, dimension(rows)?, dimension(inner)?, dimension(batch)?];
        let [a, b, c] = [right.operand(batch)?, left.operand(batch)?, target.operand(batch)?];
        let factors = [how.gain as f32, how.keep as f32];
        let [alpha, beta] = factors.each_ref().map(|factor| ptr::from_ref(factor).cast::<c_void>());
        let sums = cublasComputeType_t::CUBLAS_COMPUTE_32F;
        let algorithm = cublasGemmAlgo_t::CUBLAS_GEMM_DFALT;
        let _current = self.cuda.enter()?;
        // SAFETY: every matrix lies inside its buffer, and the factors are read before this returns.
        unsafe {
            if batch == 1 {
                call!(
                    self.functions,
                    cublasGemmEx(
                        self.handle,
                        a.operation,
                        b.operation,
                        m,
                        n,
                        k,
                        alpha,
                        a.pointer,
                        a.data_type,
                        a.leading,
                        b.pointer,
                        b.data_type,
                        b.leading,
                        beta,
                        c.pointer,
                        c.data_type,
                        c.leading,
                        sums,
                        algorithm,
                    )
                )
            } else {
                call!(
                    self.functions,
                    cublasGemmStridedBatchedEx(
                        self.handle,
                        a.operation,
                        b.operation,
                        m,
                        n,
                        k,
                        alpha,
                        a.pointer,
                        a.data_type,
                        a.leading,
                        a.stride,
                        b.pointer,
                        b.data_type,
                        b.leading,
                        b.stride,
                        beta,
                        c.pointer,
                        c.data_type,
                        c.leading,
                        c.stride,
                        count,
                        sums,
                        algorithm,
                    )
                )
            }
        }
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        if let Ok(_current) = self.cuda.enter() {
            // SAFETY: we own the handle, and cuBLAS waits for the device first.
            _ = unsafe { call!(self.functions, cublasDestroy_v2(self.handle)) };
        }
    }
}
