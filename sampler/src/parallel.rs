//! Running jobs on threads, while the calling thread watches.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use sgtula_cpu::Cpu;

use crate::Error;

/// How often the watcher is called.
const WATCH_INTERVAL: Duration = Duration::from_millis(50);
/// A job's turns grow until they take this long.
const TURN: Duration = Duration::from_millis(4);

pub(crate) fn threads_or_cores(threads: Option<usize>) -> usize {
    threads.unwrap_or_else(Cpu::cores)
}

/// Calls `advance(job, budget)` until it returns true for each job, and returns whether they all
/// finished. `carry_on` is called now and then on this thread, and stops them by returning false.
/// With one thread, the jobs run on this one too.
pub(crate) fn advance_all<J: Send>(
    jobs: &mut [J],
    threads: usize,
    advance: &(dyn Fn(&mut J, u64) -> Result<bool, Error> + Sync),
    carry_on: &mut dyn FnMut() -> bool,
) -> Result<bool, Error> {
    let threads = threads.min(jobs.len());
    let queue = Mutex::new(jobs.iter_mut());
    let stop = AtomicBool::new(false);
    let work = |after_turn: &mut dyn FnMut(Instant)| {
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        while let Some(job) = next() {
            let (mut budget, mut began) = (1, Instant::now());
            loop {
                if stop.load(Ordering::Relaxed) {
                    return Ok(false);
                }
                let is_done =
                    advance(job, budget).inspect_err(|_| stop.store(true, Ordering::Relaxed))?;
                let now = Instant::now();
                budget =
                    if now - began < TURN { (2 * budget).min(1 << 30) } else { budget.div_ceil(2) };
                began = now;
                after_turn(now);
                if is_done {
                    break;
                }
            }
        }
        Ok(true)
    };
    let mut watch = || stop.fetch_or(!carry_on(), Ordering::Relaxed);
    watch();

    if threads <= 1 {
        let mut due = Instant::now() + WATCH_INTERVAL;
        return work(&mut |now| {
            if now >= due {
                due = now + WATCH_INTERVAL;
                watch();
            }
        });
    }
    thread::scope(|scope| {
        let (results, finished) = mpsc::channel();
        for _ in 0..threads {
            let (work, results) = (&work, results.clone());
            let spawned = thread::Builder::new()
                .spawn_scoped(scope, move || results.send(work(&mut drop)).ok());
            spawned.inspect_err(|_| stop.store(true, Ordering::Relaxed)).map_err(Error::Thread)?;
        }
        drop(results);
        let mut outcome = Ok(true);
        loop {
            match finished.recv_timeout(WATCH_INTERVAL) {
                Ok(result) => outcome = outcome.and_then(|so_far| Ok(result? && so_far)),
                Err(mpsc::RecvTimeoutError::Timeout) => drop(watch()),
                Err(mpsc::RecvTimeoutError::Disconnected) => return outcome,
            }
        }
    })
}
