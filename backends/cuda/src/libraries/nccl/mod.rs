//! Data parallelism over NCCL, with one process for each GPU.

mod communicator;
mod lifelines;
mod rendezvous;

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use sgtula_core::Error as Invalid;
use sgtula_gpt::Ranks;

use crate::driver::Marker;
use crate::{Buffer, Cuda, CudaOps, Error, Stream};
use communicator::{Communicator, Id, Span};
use lifelines::{Alarm, Lifelines};
use rendezvous::Member;

/// Means wait until there are 16 MiB of them, so that small tensors share one launch.
const GROUP_LEN: usize = 4 << 20;
/// A mean that waits behind this rank's backward pass holds up every other rank.
const URGENT: i32 = -1;
const WATCH_PERIOD: Duration = Duration::from_millis(100);

/// One rank of a job on several GPUs. Its means overlap with the backward pass.
///
/// If a rank dies, the others abort their means, even while they wait for the device. What they
/// have worked out since the last [`Ranks::gather`] is then worthless, and the next one fails.
#[derive(Debug)]
pub struct Nccl {
    rank: usize,
    count: usize,
    communicator: Arc<Communicator>,
    lifelines: Lifelines,
    /// The thread ends when the sender is dropped.
    watcher: Option<(Sender<()>, JoinHandle<()>)>,
    /// Means that have been started, but not yet queued.
    group: Vec<Span>,
    means: Stream,
    marker: Marker,
}

impl Nccl {
    /// Joins the other ranks, and waits up to five minutes for them.
    ///
    /// Rank 0 listens at `address`, which is its `host:port`; a single rank ignores it. It turns
    /// away a process with another `count` or another `job`, a digest of up to 1024 bytes. That
    /// guards against mistakes only: like NCCL itself, this trusts the network.
    pub fn join(
        ops: &CudaOps,
        rank: usize,
        count: usize,
        address: &str,
        job: &[u8],
    ) -> Result<Self, Error> {
        let (cuda, member) = (ops.stream().cuda(), Member::new(rank, count, job)?);
        let (means, marker) = (cuda.stream_with_priority(URGENT)?, Marker::new(cuda)?);
        Communicator::load()?;
        let mut lifelines = Lifelines::new(rank, rendezvous::meet(&member, address)?)?;
        let own_id = if rank == 0 { Communicator::new_id(cuda)? } else { [0; _] };
        let id: Id = *lifelines.gather(&own_id)?.first_chunk().expect("rank 0's bytes come first");
        let communicator = Arc::new(Communicator::start(cuda, id, rank, count)?);
        let watcher = Some(watch(cuda.clone(), communicator.clone(), lifelines.alarm())?);
        let group = Vec::new();
        let nccl = Self { rank, count, communicator, lifelines, watcher, group, means, marker };
        nccl.communicator.settle().map(|()| nccl)
    }

    fn queue_group(&mut self, work: &Stream) -> Result<(), Error> {
        if self.group.is_empty() {
            return Ok(());
        }
        let group = std::mem::take(&mut self.group);
        self.marker.record(work)?;
        self.marker.hold_back(&self.means)?;
        // SAFETY: the spans were checked, and keep their memory. Freeing it later waits for the means.
        unsafe { self.communicator.queue_means(&group, &self.means) }
    }
}

/// Aborts the communicator once it or a lifeline fails, since its kernels would wait for ever.
fn watch(
    cuda: Cuda,
    communicator: Arc<Communicator>,
    alarm: Arc<Alarm>,
) -> Result<(Sender<()>, JoinHandle<()>), Error> {
    let (stop, stopped) = mpsc::channel();
    let watch = move || {
        // Without a context, NCCL would make one on device 0.
        let _current = cuda.enter();
        while stopped.recv_timeout(WATCH_PERIOD) == Err(RecvTimeoutError::Timeout) {
            if let Err(error) = alarm.check().and_then(|()| communicator.is_ready()) {
                alarm.raise_own(&error);
                return communicator.abort(error);
            }
        }
    };
    let thread = thread::Builder::new().name("sgtula-nccl-watch".into()).spawn(watch);
    Ok((stop, thread.map_err(|error| Error::Ranks(format!("no thread to watch NCCL: {error}")))?))
}

impl Ranks<CudaOps> for Nccl {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.count
    }

    fn start_mean(
        &mut self,
        ops: &mut CudaOps,
        buffer: &mut Buffer<f32>,
        len: usize,
    ) -> Result<(), sgtula_gpt::Error> {
        buffer.slice(0..len)?.check_device(self.means.cuda())?;
        Invalid::check_setting(len > 0, "a mean's length", "positive")?;
        self.group.push(Span { memory: buffer.allocation(), len });
        if self.group.iter().map(|span| span.len).sum::<usize>() >= GROUP_LEN {
            self.queue_group(ops.stream())?;
        }
        Ok(())
    }

    fn finish_means(&mut self, ops: &mut CudaOps) -> Result<(), sgtula_gpt::Error> {
        self.queue_group(ops.stream())?;
        self.marker.record(&self.means)?;
        Ok(self.marker.hold_back(ops.stream())?)
    }

    fn gather(&mut self, bytes: &[u8]) -> Result<Vec<u8>, sgtula_gpt::Error> {
        // So a gather that succeeds vouches for every rank's means, and any rank may then leave.
        self.means.synchronise()?;
        self.communicator.settle()?;
        Ok(self.lifelines.gather(bytes)?)
    }
}

impl Drop for Nccl {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.watcher.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
