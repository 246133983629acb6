//! Copies to the device that the host does not wait for.

use std::ptr;

use super::{Cuda, Marker, Slice, Stream, call};
use crate::{Error, Format};

const SEGMENTS: usize = 8;
/// 1 MiB.
const SEGMENT_LEN: usize = 1 << 18;

/// A ring of page-locked memory. A copy from ordinary memory may wait for its whole stream.
#[derive(Debug)]
pub(crate) struct Uploads {
    cuda: Cuda,
    ring: *mut u32,
    /// Each is after the last copy from its segment.
    copied: Vec<Marker>,
    segment: usize,
    /// How much of that segment has been handed out.
    filled: usize,
}

// SAFETY: it owns the ring, and the driver's allocations belong to no thread.
unsafe impl Send for Uploads {}

impl Uploads {
    pub fn new(cuda: &Cuda) -> Result<Self, Error> {
        let copied = (0..SEGMENTS).map(|_| Marker::new(cuda)).collect::<Result<_, _>>()?;
        let (mut ring, _current) = (ptr::null_mut(), cuda.enter()?);
        // SAFETY: `ring` is writable.
        unsafe { call!(cuMemAllocHost_v2(&mut ring, SEGMENTS * SEGMENT_LEN * size_of::<u32>())) }?;
        Ok(Self { cuda: cuda.clone(), ring: ring.cast(), copied, segment: 0, filled: 0 })
    }

    /// Queues a copy of `values`. It waits only if the ring is full of copies that have not run.
    pub fn queue(&mut self, stream: &Stream, to: Slice<'_>, values: &[u32]) -> Result<(), Error> {
        to.check_device(&self.cuda)?;
        stream.transfer(to, Format::U32, values.len(), |mut address, _| {
            for piece in values.chunks(SEGMENT_LEN) {
                let (place, bytes) = (self.reserve(piece.len())?, size_of_val(piece));
                let copied = &self.copied[self.segment];
                // So that moving the marker still covers a copy on another stream.
                copied.hold_back(stream)?;
                // SAFETY: no queued copy reads the place, and `to` has room for every piece.
                unsafe {
                    place.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                    call!(cuMemcpyHtoDAsync_v2(address, place.cast(), bytes, stream.handle))?;
                }
                copied.record(stream)?;
                address += bytes as u64;
            }
            Ok(())
        })
    }

    fn reserve(&mut self, len: usize) -> Result<*mut u32, Error> {
        if self.filled + len > SEGMENT_LEN {
            let next = (self.segment + 1) % SEGMENTS;
            self.copied[next].wait()?;
            (self.segment, self.filled) = (next, 0);
        }
        let place = self.ring.wrapping_add(self.segment * SEGMENT_LEN + self.filled);
        self.filled += len;
        Ok(place)
    }
}

impl Drop for Uploads {
    fn drop(&mut self) {
        if self.copied.iter().try_for_each(Marker::wait).is_ok()
            && let Ok(current) = self.cuda.enter()
        {
            // SAFETY: we own the ring, and every copy from it has ended.
            current.despite_captures(|| _ = unsafe { call!(cuMemFreeHost(self.ring.cast())) });
        }
    }
}
