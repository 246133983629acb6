//! Launches of the transformer's kernels, and its matrix products.

use std::cell::RefCell;

use sgtula_core::{Accumulation, Error as Invalid};

use super::Precision;
use super::profile::Profile;
use crate::abi::training::{AddUp, Job, Launch, Rows, WIDE};
use crate::abi::{WARP_LEN, WARPS};
use crate::driver::TrainingKernels;
use crate::libraries::cublas::{Cublas, Matrix};
use crate::{Cuda, Error, Format, Slice, Stream};

/// A launch's rows, and which variant of the kernel takes them.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    count: usize,
    len: usize,
    wide: bool,
    format: Option<Format>,
}

impl Grid {
    /// Rows that stand one after another, from the start of aligned buffers.
    pub fn new(count: usize, len: usize) -> Self {
        Self { count, len, wide: len.is_multiple_of(WIDE), format: None }
    }

    /// For a kernel that takes one value at a time, or for rows that may not be aligned.
    pub fn narrow_if(self, narrow: bool) -> Self {
        Self { wide: self.wide && !narrow, ..self }
    }

    pub fn narrow(self) -> Self {
        self.narrow_if(true)
    }

    /// With this type in place of the activations'.
    pub fn of(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    pub fn size(self) -> usize {
        self.count * self.len
    }
}

#[derive(Debug)]
pub struct Queue {
    // These two are dropped before the stream.
    cublas: Cublas,
    kernels: TrainingKernels,
    pub stream: Stream,
    pub precision: Precision,
    pub profile: RefCell<Option<Profile>>,
}

impl Queue {
    pub fn new(cuda: &Cuda, precision: Precision) -> Result<Self, Error> {
        let stream = cuda.stream()?;
        let (cublas, kernels) = (Cublas::new(&stream)?, TrainingKernels::load(cuda)?);
        Ok(Self { cublas, kernels, stream, precision, profile: RefCell::new(None) })
    }

    /// The activations' type.
    pub fn format(&self) -> Format {
        self.precision.format()
    }

    /// The address of a buffer that is on this device and has `len` values of `format`.
    pub fn address<'a>(
        &self,
        buffer: impl Into<Slice<'a>>,
        format: Format,
        len: usize,
    ) -> Result<u64, Error> {
        let buffer = buffer.into();
        buffer.check_device(self.stream.cuda())?;
        buffer.check_format("a buffer of the model", &[format])?;
        Ok(buffer.part(0, len)?.operand().address)
    }

    pub fn floats<'a>(&self, buffer: impl Into<Slice<'a>>, len: usize) -> Result<u64, Error> {
        self.address(buffer, Format::F32, len)
    }

    /// The address of activations that fill `grid`.
    pub fn rows<'a>(&self, buffer: impl Into<Slice<'a>>, grid: Grid) -> Result<u64, Error> {
        self.address(buffer, self.format(), grid.size())
    }

    /// Within this module's parent, every address in `job` lies in what came from [`Self::address`] or
    /// [`super::Tokens::address`], with the length that the kernel will touch.
    #[allow(unsafe_code)]
    pub fn launch<J: Job>(&self, grid: Grid, job: J) -> Result<(), Error> {
        let Grid { count, len, wide, format } = grid;
        let fits = (1..=1 << 30).contains(&count) && len <= 1 << 30;
        Invalid::check_setting(fits, "a kernel's rows", "from 1 to 2^30, of at most 2^30 values")?;
        let runs = if wide { len / WIDE } else { len };
        let team_bits = runs.next_power_of_two().ilog2().min(WARP_LEN.ilog2());
        let rows = Rows { count: count as u32, len: len as u32, team_bits };
        let kernel = self.kernels.get::<J>(format.unwrap_or(self.format()) == Format::Bf16, wide);
        let blocks = rows.count.div_ceil((WARPS * WARP_LEN) >> team_bits);
        // SAFETY: as above. Freeing a buffer waits for the kernels that use it.
        unsafe { self.stream.launch(kernel, blocks, Launch { job, rows }) }?;
        self.queued(|| J::NAME.into())
    }

    /// A batch of one.
    pub fn multiply(
        &self,
        target: (Matrix, Accumulation),
        left: Matrix,
        right: Matrix,
    ) -> Result<(), Error> {
        self.multiply_batch(1, target, left, right)
    }

    /// [`Cublas::multiply_batch`].
    pub fn multiply_batch(
        &self,
        batch: usize,
        target: (Matrix, Accumulation),
        left: Matrix,
        right: Matrix,
    ) -> Result<(), Error> {
        self.cublas.multiply_batch(batch, target, left, right)?;
        self.queued(|| format!("cuBLAS {left} by {right}"))
    }

    /// Copies `len` values to index `start` on.
    pub fn copy(
        &self,
        len: usize,
        source: Slice,
        target: Slice,
        start: usize,
    ) -> Result<(), Error> {
        self.stream.copy(source.part(0, len)?, target.part(start, len)?)?;
        self.queued(|| "copy".into())
    }

    /// Adds each of `rows` rows of `values` to its element of `target`. The rows have `len` values,
    /// or as many as are left.
    pub fn add_up(
        &self,
        [rows, len]: [usize; 2],
        values: Slice,
        (target, how): (Slice, Accumulation),
    ) -> Result<(), Error> {
        Invalid::check_setting((rows - 1) * len <= values.len(), "the rows", "inside the values")?;
        let job = AddUp {
            values: self.floats(values, values.len())?,
            total_len: values.len() as u64,
            target: self.floats(target, rows)?,
            keep: how.keep as f32,
            gain: how.gain as f32,
        };
        self.launch(Grid::new(rows, len).narrow_if(!values.len().is_multiple_of(WIDE)), job)
    }

    /// Tells the profile, if there is one, what has been queued since the last such call.
    pub fn queued(&self, name: impl FnOnce() -> String) -> Result<(), Error> {
        self.profile
            .borrow_mut()
            .as_mut()
            .map_or(Ok(()), |profile| profile.add(name(), &self.stream))
    }
}
