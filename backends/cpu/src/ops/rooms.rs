//! Scratch space for each thread.

use std::sync::Mutex;

use sgtula_gpt::Error;

use super::Buffer;
use crate::Cpu;
use crate::pool::lock;

/// Buffers that are lent to whichever threads are at work.
#[derive(Debug, Default)]
pub struct Rooms(Mutex<Vec<Buffer>>);

impl Rooms {
    /// Does each job with a room of `len` values. The costliest go first, so that the threads
    /// finish together.
    pub fn for_each<T: Send>(
        &mut self,
        (cpu, len): (&Cpu, usize),
        (mut jobs, cost): (Vec<T>, fn(&T) -> usize),
        work: impl Fn(T, &mut [f32]) + Sync,
    ) -> Result<(), Error> {
        jobs.sort_by_key(cost);
        let mut rooms = lock(&self.0);
        let count = cpu.threads().min(jobs.len()).max(rooms.len());
        rooms.resize_with(count, Buffer::default);
        rooms.iter_mut().try_for_each(|room| room.scratch(len).map(drop))?;
        drop(rooms);
        cpu.pool.for_each(jobs.into_iter().rev(), |job| {
            let mut room = lock(&self.0).pop().expect("a room for each thread at work");
            work(job, &mut room[..len]);
            lock(&self.0).push(room);
        });
        Ok(())
    }
}
