//! A fork-join pool in which the caller works too.
//!
//! Rayon would park the caller, wake the workers and allocate in its queue, and an update of a
//! small model is over in the time that takes.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, TryLockError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, hint, io, mem, process};

/// How long a worker stays awake after a job has ended. It covers the gaps between a training
/// step's operations.
const STAY_AWAKE: Duration = Duration::from_micros(200);

thread_local!(static THREAD_NUMBER: Cell<usize> = const { Cell::new(0) });

/// From 1 on a pool's workers, and 0 on any other thread.
#[cfg(feature = "gpt")]
pub(crate) fn thread_number() -> usize {
    THREAD_NUMBER.get()
}

/// Work that several threads may call at once. It returns when nothing is left to take.
pub type Job<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
pub(crate) struct Pool(Threads);

#[derive(Default)]
enum Threads {
    #[default]
    Caller,
    Own(Workers),
    /// How many there are, and what runs a job on them.
    Lent(usize, Box<dyn Fn(Job) + Send + Sync>),
}

struct Workers {
    shared: Arc<Shared>,
    handles: Vec<JoinHandle<()>>,
    /// Held by the one caller whose job the workers may take.
    in_use: Mutex<()>,
    /// The threads exist only in the process that started them.
    process: u32,
}

#[derive(Default)]
struct Shared {
    /// Workers hold a read lock for as long as they run the job.
    job: RwLock<Option<Job<'static>>>,
    jobs_posted: AtomicUsize,
    /// Whether the job is still running. A worker that slept through its end would be late for
    /// the next.
    running: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    closing: AtomicBool,
}

impl Pool {
    pub fn new(workers: usize) -> io::Result<Self> {
        if workers == 0 {
            return Ok(Self::default());
        }
        let mut started = Workers {
            shared: Arc::default(),
            handles: Vec::with_capacity(workers),
            in_use: Mutex::new(()),
            process: process::id(),
        };
        for number in 1..=workers {
            let shared = Arc::clone(&started.shared);
            let builder = thread::Builder::new().name("sgtula".into());
            started.handles.push(builder.spawn(move || {
                THREAD_NUMBER.set(number);
                shared.serve()
            })?);
        }
        Ok(Self(Threads::Own(started)))
    }

    pub fn lent(threads: usize, run: impl Fn(Job) + Send + Sync + 'static) -> Self {
        if threads > 1 { Self(Threads::Lent(threads, Box::new(run))) } else { Self::default() }
    }

    pub fn threads(&self) -> usize {
        match &self.0 {
            Threads::Caller => 1,
            Threads::Own(workers) => 1 + workers.handles.len(),
            Threads::Lent(threads, _) => *threads,
        }
    }

    /// Calls `work` on every item, in any order and on any thread. The upper size hint of `items`
    /// limits how many threads are woken.
    pub fn for_each<I: Iterator + Send>(&self, items: I, work: impl Fn(I::Item) + Sync) {
        let helpers = items.size_hint().1.map_or(usize::MAX, |items| items.saturating_sub(1));
        match &self.0 {
            Threads::Own(workers) if helpers > 0 && workers.process == process::id() => {
                workers.share(helpers, &taking_turns(items, work));
            }
            Threads::Lent(_, run) if helpers > 0 => run_on_lent(run, &taking_turns(items, work)),
            _ => items.for_each(work),
        }
    }
}

fn taking_turns<I: Iterator + Send>(items: I, work: impl Fn(I::Item) + Sync) -> impl Fn() + Sync {
    let items = Mutex::new(items);
    move || {
        let next = || lock(&items).next();
        while let Some(item) = next() {
            work(item);
        }
    }
}

/// The threads may be C's, so a panic is carried past them.
fn run_on_lent(run: &dyn Fn(Job), job: Job) {
    let first_panic = Mutex::new(None);
    run(&|| {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(job)) {
            lock(&first_panic).get_or_insert(payload);
        }
    });
    if let Some(payload) = lock(&first_panic).take() {
        panic::resume_unwind(payload);
    }
}

impl Workers {
    /// Runs `job` here, and on every worker that turns up before it ends here.
    fn share(&self, helpers: usize, job: Job<'_>) {
        let _in_use = match self.in_use.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return job(),
        };
        // SAFETY: only the lifetime changes. Workers reach the job under the read lock alone, and
        // `post(None)` below takes the write lock and removes it before this function returns.
        // Nothing in between unwinds, because the job's panics are caught.
        #[allow(unsafe_code)]
        self.shared.post(Some(unsafe { mem::transmute::<Job<'_>, Job<'static>>(job) }));
        self.shared.jobs_posted.fetch_add(1, Ordering::Release);
        self.handles.iter().take(helpers).for_each(|worker| worker.thread().unpark());
        let outcome = panic::catch_unwind(AssertUnwindSafe(job));
        self.shared.post(None);

        let worker_panic = lock(&self.shared.panic).take();
        if let Some(payload) = outcome.err().or(worker_panic) {
            panic::resume_unwind(payload);
        }
    }
}

impl Shared {
    /// Waits by spinning: the workers are about to finish, and a sleep would outlast them.
    fn post(&self, job: Option<Job<'static>>) {
        for attempt in 1.. {
            if let Ok(mut slot) = self.job.try_write() {
                self.running.store(job.is_some(), Ordering::Relaxed);
                return *slot = job;
            }
            relax(attempt);
        }
    }

    fn serve(&self) {
        let mut jobs_seen = 0;
        loop {
            let mut idle_since = Instant::now();
            for attempt in 1.. {
                if self.closing.load(Ordering::Acquire) {
                    return;
                }
                let jobs_posted = self.jobs_posted.load(Ordering::Acquire);
                if mem::replace(&mut jobs_seen, jobs_posted) != jobs_posted {
                    break;
                }
                if !relax(attempt) {
                    continue;
                }
                if self.running.load(Ordering::Relaxed) {
                    idle_since = Instant::now();
                } else if idle_since.elapsed() > STAY_AWAKE {
                    thread::park();
                }
            }
            if let Ok(slot) = self.job.read()
                && let Some(job) = *slot
                && let Err(payload) = panic::catch_unwind(AssertUnwindSafe(job))
            {
                lock(&self.panic).get_or_insert(payload);
            }
        }
    }
}

/// Spins, and now and then (returning true) offers the core to whoever is being waited for.
fn relax(attempt: u64) -> bool {
    let yields = attempt.is_multiple_of(128);
    if yields {
        thread::yield_now()
    } else {
        hint::spin_loop()
    }
    yields
}

/// A panic that poisons one of these locks is passed on to the caller anyway.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Workers {
    fn drop(&mut self) {
        let handles = mem::take(&mut self.handles);
        if self.process != process::id() {
            return mem::forget(handles);
        }
        self.shared.closing.store(true, Ordering::Release);
        for worker in handles {
            worker.thread().unpark();
            // A worker catches its jobs' panics, so it has none to report.
            let _ = worker.join();
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Pool").field("threads", &self.threads()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn sleeping_workers_wake_and_take_part() {
        let pool = Pool::new(2).unwrap();
        thread::sleep(20 * STAY_AWAKE);
        // Passes only if three threads each hold one item at the same moment.
        let everyone = Barrier::new(3);
        let threads = Mutex::new(std::collections::HashSet::new());
        pool.for_each(0..3, |_| {
            everyone.wait();
            lock(&threads).insert(thread::current().id());
        });
        assert_eq!(lock(&threads).len(), 3);
    }

    #[test]
    fn nested_and_concurrent_calls_visit_every_item_once() {
        let pool = Pool::new(3).unwrap();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let mut visits = [[0; 7]; 9];
                    for _ in 0..500 {
                        pool.for_each(visits.iter_mut(), |row| {
                            pool.for_each(row.iter_mut(), |count| *count += 1);
                        });
                    }
                    assert_eq!(visits, [[500; 7]; 9]);
                });
            }
        });
    }

    #[test]
    fn a_workers_panic_reaches_the_caller_and_the_pool_survives() {
        let lent = Pool::lent(2, |job| {
            thread::scope(|scope| {
                scope.spawn(job);
                job();
            });
        });
        [Pool::new(1).unwrap(), lent].iter().for_each(check_a_panic);
    }

    fn check_a_panic(pool: &Pool) {
        let (caller, both) = (thread::current().id(), Barrier::new(2));
        let run = |worker_panics: bool| {
            panic::catch_unwind(AssertUnwindSafe(|| {
                pool.for_each(0..2, |_| {
                    both.wait();
                    assert!(!worker_panics || thread::current().id() == caller);
                });
            }))
        };
        assert!(run(true).is_err());
        assert!(run(false).is_ok());
    }
}
