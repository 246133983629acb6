//! Giving each thread the same rows in one operation after another. Rows that move between cores
//! can cost a small model a fifth of its speed.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::pool::{Pool, lock, thread_number};

/// Each thread's own jobs. One that has finished its own takes the last of another's.
pub struct Shares<T>(pub Vec<VecDeque<T>>);

impl<T: Send> Shares<T> {
    /// Cuts each list, which runs from the first rows to the last, evenly among the threads.
    pub fn of<L: IntoIterator<Item = T>>(pool: &Pool, lists: impl IntoIterator<Item = L>) -> Self {
        let mut shares = Vec::from_fn(pool.threads(), |_| VecDeque::new());
        for list in lists {
            let jobs = Vec::from_iter(list);
            let (count, threads) = (jobs.len(), pool.threads().min(jobs.len()));
            for (place, job) in jobs.into_iter().enumerate() {
                shares[place * threads / count].push_back(job);
            }
        }
        Self(shares)
    }

    pub fn run(self, pool: &Pool, work: impl Fn(T) + Sync) {
        let count = self.0.iter().map(VecDeque::len).sum();
        let shares = Mutex::new(self.0);
        let next = || {
            let mut shares = lock(&shares);
            let own = shares.get_mut(thread_number()).and_then(VecDeque::pop_front);
            own.or_else(|| shares.iter_mut().max_by_key(|share| share.len())?.pop_back())
        };
        pool.for_each(0..count, |_| work(next().expect("a job for each turn")));
    }
}

impl Pool {
    /// [`Self::for_each`] for jobs that run from the first rows to the last.
    pub(super) fn for_each_by_rows<T: Send>(
        &self,
        jobs: impl Iterator<Item = T>,
        work: impl Fn(T) + Sync,
    ) {
        match jobs.size_hint() {
            (_, Some(0 | 1)) => jobs.for_each(work),
            _ => Shares::of(self, [jobs]).run(self, work),
        }
    }
}
