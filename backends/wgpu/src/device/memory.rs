//! Buffers, parts of them, and copies to and from the host.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::mpsc;

use half::bf16;
use sgtula_core::Error as Invalid;
use wgpu::{BufferUsages as Usages, COPY_BUFFER_ALIGNMENT as WORD};

use crate::{Error, Gpu};

/// How values are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// `f32`.
    F32,
    /// bfloat16, packed two to a word with the first in the lower half. It is rounded stochastically.
    Bf16,
}

impl Format {
    /// The bytes of one value.
    pub fn size(self) -> u64 {
        match self {
            Self::F32 => 4,
            Self::Bf16 => 2,
        }
    }
}

mod sealed {
    pub trait Sealed: bytemuck::Pod {}
    impl Sealed for f32 {}
    impl Sealed for half::bf16 {}
}

/// `f32` or [`bf16`].
pub trait Element: sealed::Sealed {
    /// Its format.
    const FORMAT: Format;
}

impl Element for f32 {
    const FORMAT: Format = Format::F32;
}

impl Element for bf16 {
    const FORMAT: Format = Format::Bf16;
}

/// Values on the device, from [`Gpu::upload`] or [`Gpu::zeros`].
#[derive(Debug)]
pub struct Buffer<E> {
    whole: Slice,
    element: PhantomData<E>,
}

impl<E: Element> Buffer<E> {
    /// Some of its values.
    pub fn slice(&self, range: Range<usize>) -> Result<Slice, Error> {
        let inside = range.start <= range.end && range.end <= self.whole.len;
        Error::check_buffer(inside, "a slice", "is not inside its buffer")?;
        Slice::new(self.raw(), E::FORMAT, range.start as u64 * E::FORMAT.size(), range.len())
    }

    /// For your own passes. It has the usages `STORAGE`, `COPY_SRC` and `COPY_DST`.
    pub fn raw(&self) -> &wgpu::Buffer {
        &self.whole.buffer
    }
}

/// Some values in any buffer, which it keeps alive.
#[derive(Clone, Debug)]
pub struct Slice {
    pub(crate) buffer: wgpu::Buffer,
    pub(crate) format: Format,
    pub(crate) byte_offset: u64,
    pub(crate) len: usize,
}

impl Slice {
    /// `len` values of your buffer. The offset needs only the alignment of one value.
    pub fn new(
        buffer: &wgpu::Buffer,
        format: Format,
        byte_offset: u64,
        len: usize,
    ) -> Result<Self, Error> {
        let aligned = byte_offset.is_multiple_of(format.size());
        Error::check_buffer(aligned, "a slice", "begins in the middle of a value")?;
        let end = u128::from(byte_offset) + len as u128 * u128::from(format.size());
        let inside = end.next_multiple_of(WORD.into()) <= buffer.size().into();
        Error::check_buffer(inside, "a slice", "is not inside its buffer's whole words")?;
        Ok(Self { buffer: buffer.clone(), format, byte_offset, len })
    }

    /// How many values it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn bytes(&self) -> Range<u64> {
        self.byte_offset..self.byte_offset + self.len as u64 * self.format.size()
    }

    pub(crate) fn check_usage(&self, name: &'static str, usage: Usages) -> Result<(), Error> {
        let problem = match usage {
            Usages::COPY_SRC => "must have the usage COPY_SRC",
            Usages::COPY_DST => "must have the usage COPY_DST",
            _ => "must have the usage STORAGE",
        };
        Error::check_buffer(self.buffer.usage().contains(usage), name, problem)
    }

    pub(crate) fn check_format(&self, name: &'static str, format: Format) -> Result<(), Error> {
        let problem = match format {
            Format::F32 => "must be f32 here",
            Format::Bf16 => "must be bf16 here",
        };
        Error::check_buffer(self.format == format, name, problem)
    }
}

impl<E> From<&Buffer<E>> for Slice {
    fn from(buffer: &Buffer<E>) -> Self {
        buffer.whole.clone()
    }
}

impl From<&Slice> for Slice {
    fn from(slice: &Slice) -> Self {
        slice.clone()
    }
}

impl Gpu {
    /// A new buffer of zeros.
    pub fn zeros<E: Element>(&self, len: usize) -> Result<Buffer<E>, Error> {
        let buffer = self.allocate(len as u128 * size_of::<E>() as u128, Usages::STORAGE)?;
        Ok(Buffer { whole: Slice::new(&buffer, E::FORMAT, 0, len)?, element: PhantomData })
    }

    /// A new buffer with these values.
    pub fn upload<E: Element>(&self, values: &[E]) -> Result<Buffer<E>, Error> {
        let buffer = self.zeros(values.len())?;
        self.write(&buffer, values).map(|()| buffer)
    }

    /// Overwrites a buffer, after what has been submitted and before what has not.
    pub fn write<E: Element>(&self, buffer: &Buffer<E>, values: &[E]) -> Result<(), Error> {
        Invalid::check_length("values", buffer.whole.len, values.len())?;
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let (words, rest) = bytes.split_at(bytes.len() - bytes.len() % WORD as usize);
        self.write_bytes(buffer.raw(), 0, words)?;
        match *rest {
            [low, high] => self.write_bytes(buffer.raw(), words.len() as u64, &[low, high, 0, 0]),
            _ => Ok(()),
        }
    }

    /// Waits for what has been submitted, and returns these values.
    pub fn download<E: Element>(&self, values: impl Into<Slice>) -> Result<Vec<E>, Error> {
        let values = values.into();
        values.check_format("the buffer", E::FORMAT)?;
        values.check_usage("the buffer", Usages::COPY_SRC)?;
        let Range { start, end } = values.bytes();
        let words = start - start % WORD..end.next_multiple_of(WORD);
        let mut all: Vec<E> = self.read([(&values.buffer, words)])?;
        all.drain(..(start % WORD) as usize / size_of::<E>());
        all.truncate(values.len);
        Ok(all)
    }

    /// Whole words of zeros, which can also be copied from and to.
    pub(crate) fn allocate(&self, bytes: u128, usage: Usages) -> Result<wgpu::Buffer, Error> {
        self.allocate_only_for(bytes, usage | Usages::COPY_SRC | Usages::COPY_DST)
    }

    fn allocate_only_for(&self, bytes: u128, usage: Usages) -> Result<wgpu::Buffer, Error> {
        let (wanted, limit) = (bytes.next_multiple_of(WORD.into()), self.limits().max_buffer_size);
        if wanted > limit.into() {
            return Err(Error::TooLarge { wanted, limit });
        }
        let size = wanted as u64;
        let descriptor = wgpu::BufferDescriptor {
            label: Some("sgtula"),
            size,
            usage,
            mapped_at_creation: false,
        };
        self.guarded(|| Ok(self.device().create_buffer(&descriptor)))
    }

    pub(crate) fn write_bytes(
        &self,
        to: &wgpu::Buffer,
        at: u64,
        bytes: &[u8],
    ) -> Result<(), Error> {
        self.guarded(|| {
            self.queue().write_buffer(to, at, bytes);
            Ok(())
        })
    }

    /// Waits, and returns these ranges of whole words, one after another.
    pub(crate) fn read<'a, T: bytemuck::Pod>(
        &self,
        parts: impl IntoIterator<Item = (&'a wgpu::Buffer, Range<u64>), IntoIter: Clone>,
    ) -> Result<Vec<T>, Error> {
        let parts = parts.into_iter().map(|(buffer, at)| (buffer, at.start, at.end - at.start));
        let bytes: u64 = parts.clone().map(|(.., len)| len).sum();
        if bytes == 0 {
            return self.wait().map(|()| Vec::new());
        }
        let staging = self.allocate_only_for(bytes.into(), Usages::MAP_READ | Usages::COPY_DST)?;
        let (sender, receiver) = mpsc::channel();
        self.submit_encoded(|encoder| {
            parts.fold(0, |filled, (buffer, start, len)| {
                encoder.copy_buffer_to_buffer(buffer, start, &staging, filled, len);
                filled + len
            });
            let report = move |outcome| _ = sender.send(outcome);
            encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., report);
            Ok(())
        })?;
        self.wait()?;
        self.guarded(|| {
            // Another thread's wait may have taken the callback, and be about to call it.
            receiver.recv().map_err(Error::device)?.map_err(Error::device)?;
            let view = staging.get_mapped_range(..).map_err(Error::device)?;
            Ok(bytemuck::pod_collect_to_vec(&view))
        })
    }
}
