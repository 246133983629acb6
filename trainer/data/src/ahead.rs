//! Preparing data on another thread while the last lot is in use.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use crate::Error;

/// The items of a producer that stays one item ahead. Dropping this stops it.
pub(crate) struct Ahead<T> {
    items: Receiver<T>,
    producer: Option<JoinHandle<Result<(), Error>>>,
    is_unwanted: Arc<AtomicBool>,
    has_failed: bool,
}

/// The producer's end. Both methods fail once its items are no longer wanted.
pub(crate) struct Outlet<T> {
    items: SyncSender<T>,
    is_unwanted: Arc<AtomicBool>,
}

impl<T> Outlet<T> {
    pub fn send(&self, item: T) -> Result<(), Error> {
        self.items.send(item).map_err(|_| Error::Stopped)
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.is_unwanted.load(Ordering::Relaxed) { Err(Error::Stopped) } else { Ok(()) }
    }
}

impl<T: Send + 'static> Ahead<T> {
    pub fn spawn(
        produce: impl FnOnce(&Outlet<T>) -> Result<(), Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let (sender, items) = sync_channel(0);
        let is_unwanted = Arc::new(AtomicBool::new(false));
        let outlet = Outlet { items: sender, is_unwanted: is_unwanted.clone() };
        let producer =
            thread::Builder::new().spawn(move || produce(&outlet)).map_err(Error::Thread)?;
        Ok(Self { items, producer: Some(producer), is_unwanted, has_failed: false })
    }

    /// The producer's error comes after all of its items.
    pub fn next(&mut self) -> Result<Option<T>, Error> {
        if let Ok(item) = self.items.recv() {
            return Ok(Some(item));
        }
        let outcome = match self.producer.take() {
            Some(producer) => producer.join().unwrap_or_else(|panic| resume_unwind(panic)),
            None if self.has_failed => Err(Error::Stopped),
            None => Ok(()),
        };
        self.has_failed = outcome.is_err();
        outcome.map(|()| None)
    }
}

impl<T> Drop for Ahead<T> {
    fn drop(&mut self) {
        self.is_unwanted.store(true, Ordering::Relaxed);
        // The producer may be waiting to hand over an item.
        while self.items.recv().is_ok() {}
        // Whatever went wrong concerns data that was never asked for.
        drop(self.producer.take().map(JoinHandle::join));
    }
}
