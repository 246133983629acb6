//! cuBLAS's handles and mixed-precision products. What it leaves undefined is refused here.

use std::ffi::c_char;

use super::{answer, current};
use crate::device::{DEFAULT_STREAM, Device, Handle, Object, Work, object};
use crate::product::{DataType, Operand, Product};
use crate::{Failure, Outcome, report};

/// The `cublasStatus_t` codes that are used here.
#[derive(Clone, Copy)]
enum Status {
    NotInitialised = 1,
    InvalidValue = 7,
    ExecutionFailed = 13,
    NotSupported = 15,
}

impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::InvalidValue => Self::InvalidValue,
            Failure::NotInitialised | Failure::InvalidContext | Failure::InvalidHandle => {
                Self::NotInitialised
            }
            _ => Self::ExecutionFailed,
        }
    }
}

impl Status {
    fn unless(self, holds: bool, rule: &str) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(report(self, format_args!("cuBLAS: {rule}"))) }
    }
}

const COMPUTE_32F: u32 = 68;
const DEFAULT_ALGORITHM: i32 = -1;
const DEFAULT_MATH: u32 = 0;
const DISALLOW_REDUCED_PRECISION_REDUCTION: u32 = 16;
const WORKSPACE_ALIGNMENT: u64 = 256;

#[derive(Clone, Copy)]
pub struct Cublas {
    stream: Handle,
    /// Its address and size.
    workspace: Option<(u64, usize)>,
}

/// A matrix's pointer, type, leading dimension, stride and operation, as they were passed.
struct Passed(u64, u32, i32, i64, u32);

impl Passed {
    /// `size` is its rows and columns after the operation.
    fn check(self, name: char, size: [usize; 2]) -> Result<Operand, Status> {
        let Self(address, data_type, leading, stride, operation) = self;
        let invalid = |holds, rule| Status::InvalidValue.unless(holds, &format!("{name}'s {rule}"));
        invalid(operation <= 2, "operation must be N, T or C")?;
        let transposed = operation != 0;
        let [rows, columns] = if transposed { [size[1], size[0]] } else { size };
        invalid(leading >= rows.max(1) as i32, "leading dimension must cover its stored rows")?;
        Status::NotSupported
            .unless(matches!(data_type, 0 | 14), "only f32 and bf16 are emulated")?;
        let data_type = if data_type == 0 { DataType::F32 } else { DataType::Bf16 };
        invalid(address.is_multiple_of(data_type.size() as u64), "pointer is misaligned")?;
        Status::NotSupported.unless(stride >= 0, "negative strides are not emulated")?;
        let (leading, stride) = (leading as usize, stride as usize);
        Ok(Operand { address, data_type, rows, columns, leading, stride, transposed })
    }
}

fn cublas(device: &mut Device, handle: Handle) -> Outcome<&mut Cublas> {
    object!(device, handle, Cublas(cublas));
    Ok(cublas)
}

fn queue_product(
    handle: Handle,
    sides_and_batch: [i32; 4],
    scalars: [Option<&f32>; 2],
    [a, b, c]: [Passed; 3],
    (compute_type, algorithm): (u32, i32),
) -> Result<(), Status> {
    let mut device = current()?;
    let Cublas { stream, workspace } = *cublas(&mut device, handle)?;
    Status::InvalidValue.unless(sides_and_batch.iter().all(|&n| n >= 0), "a size is negative")?;
    Status::NotSupported.unless(!sides_and_batch.contains(&0), "a size of 0 is not emulated")?;
    let [m, n, k, batch] = sides_and_batch.map(|size| size as usize);
    let [Some(&alpha), Some(&beta)] = scalars else { return Err(Status::InvalidValue) };
    let (a, b, c) = (a.check('A', [m, k])?, b.check('B', [k, n])?, c.check('C', [m, n])?);
    Status::NotSupported.unless(
        (compute_type, algorithm) == (COMPUTE_32F, DEFAULT_ALGORITHM),
        "only CUBLAS_COMPUTE_32F with the default algorithm is emulated",
    )?;
    Status::NotSupported.unless(
        a.data_type == b.data_type && [a.data_type, DataType::F32].contains(&c.data_type),
        "the factors must have one type, and the target that or f32",
    )?;
    for operand in [&a, &b, &c] {
        let inside = device.check_range(operand.address, operand.bytes(batch)).is_ok();
        Status::InvalidValue.unless(inside, "a matrix is not inside one allocation")?;
    }
    let product = Product { a, b, c, alpha, beta, batch };
    if let Some(overlap) = product.overlap() {
        return Status::InvalidValue.unless(false, overlap);
    }
    let work = Work::Library(Box::new(move |memory| {
        if workspace.is_some_and(|(address, bytes)| memory.get(address, bytes).is_none()) {
            return Err("cuBLAS's workspace has been freed".into());
        }
        product.run(memory)
    }));
    Ok(device.queue(stream, work)?)
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetStatusString(_status: u32) -> *const c_char {
    super::REFUSED.as_ptr()
}

export! {
    failing with Status;

    fn cublasCreate_v2(handle: Option<&mut Handle>) {
        let cublas = Cublas { stream: DEFAULT_STREAM, workspace: None };
        Ok(answer(handle, current()?.create(Object::Cublas(cublas)))?)
    }

    fn cublasDestroy_v2(handle: Handle) {
        let mut device = current()?;
        cublas(&mut device, handle)?;
        Ok(device.drain_all().and(device.destroy(handle))?)
    }

    fn cublasSetStream_v2(handle: Handle, stream: Handle) {
        let mut device = current()?;
        device.stream(stream)?;
        *cublas(&mut device, handle)? = Cublas { stream, workspace: None };
        Ok(())
    }

    fn cublasSetWorkspace_v2(handle: Handle, address: u64, bytes: usize) {
        let mut device = current()?;
        device.check_range(address, bytes)?;
        Status::InvalidValue.unless(address.is_multiple_of(WORKSPACE_ALIGNMENT), "the workspace is misaligned")?;
        cublas(&mut device, handle)?.workspace = Some((address, bytes));
        Ok(())
    }

    fn cublasSetMathMode(handle: Handle, mode: u32) {
        cublas(&mut *current()?, handle)?;
        let is_exact = mode & !DISALLOW_REDUCED_PRECISION_REDUCTION == DEFAULT_MATH;
        Status::NotSupported.unless(is_exact, "only the default maths is emulated")
    }

    fn cublasGemmEx(
        handle: Handle, transa: u32, transb: u32, m: i32, n: i32, k: i32,
        alpha: Option<&f32>,
        a: u64, a_type: u32, lda: i32,
        b: u64, b_type: u32, ldb: i32,
        beta: Option<&f32>,
        c: u64, c_type: u32, ldc: i32,
        compute_type: u32, algorithm: i32,
    ) {
        let matrices = [Passed(a, a_type, lda, 0, transa), Passed(b, b_type, ldb, 0, transb), Passed(c, c_type, ldc, 0, 0)];
        queue_product(handle, [m, n, k, 1], [alpha, beta], matrices, (compute_type, algorithm))
    }

    fn cublasGemmStridedBatchedEx(
        handle: Handle, transa: u32, transb: u32, m: i32, n: i32, k: i32,
        alpha: Option<&f32>,
        a: u64, a_type: u32, lda: i32, a_stride: i64,
        b: u64, b_type: u32, ldb: i32, b_stride: i64,
        beta: Option<&f32>,
        c: u64, c_type: u32, ldc: i32, c_stride: i64,
        batch: i32, compute_type: u32, algorithm: i32,
    ) {
        let matrices = [
            Passed(a, a_type, lda, a_stride, transa),
            Passed(b, b_type, ldb, b_stride, transb),
            Passed(c, c_type, ldc, c_stride, 0),
        ];
        queue_product(handle, [m, n, k, batch], [alpha, beta], matrices, (compute_type, algorithm))
    }
}
