//! Scratch space for each thread.

use std::cmp::Reverse;
use std::sync::Mutex;

use sgtula_gpt::Error;

use super::Buffer;
use super::shares::Shares;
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
        (jobs, cost): (Vec<T>, fn(&T) -> usize),
        work: impl Fn(T, &mut [f32]) + Sync,
    ) -> Result<(), Error> {
        let mut rooms = lock(&self.0);
        let count = cpu.threads().min(jobs.len()).max(rooms.len());
        rooms.resize_with(count, Buffer::default);
        rooms.iter_mut().try_for_each(|room| room.scratch(len).map(drop))?;
        drop(rooms);
        let mut shares = Shares::of(&cpu.pool, [jobs]);
        for share in &mut shares.0 {
            share.make_contiguous().sort_by_key(|job| Reverse(cost(job)));
        }
        shares.run(&cpu.pool, |job| {
            let mut room = lock(&self.0).pop().expect("a room for each thread at work");
            work(job, &mut room[..len]);
            lock(&self.0).push(room);
        });
        Ok(())
    }
}
