//! Where the device's time goes.

use std::collections::BTreeMap;
use std::time::Duration;

use super::CudaOps;
use crate::driver::Marker;
use crate::{Error, Stream};

/// The time of one kernel, or of the products of one size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spent {
    /// What ran.
    pub name: String,
    /// How often.
    pub calls: usize,
    /// Of all calls, each from the end of the work before it.
    pub time: Duration,
}

/// An event after each piece of work, so that the device never waits to be timed.
#[derive(Debug, Default)]
pub(super) struct Profile(Vec<(String, Marker)>);

impl Profile {
    pub fn add(&mut self, name: String, stream: &Stream) -> Result<(), Error> {
        let marker = Marker::timed(stream.cuda())?;
        marker.record(stream).map(|()| self.0.push((name, marker)))
    }
}

impl CudaOps {
    /// Times everything that `work` queues, and waits for it. The longest comes first.
    pub fn profile<E: From<Error>>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<Vec<Spent>, E> {
        let mut profile = Profile::default();
        profile.add(String::new(), self.stream())?;
        self.queue.profile.replace(Some(profile));
        let outcome = work(self);
        let Profile(marks) = self.queue.profile.take().unwrap_or_default();
        outcome?;
        self.stream().synchronise()?;
        let mut totals = BTreeMap::<_, (usize, Duration)>::new();
        for [(_, before), (name, after)] in marks.array_windows() {
            let (calls, time) = totals.entry(name).or_default();
            (*calls, *time) = (*calls + 1, *time + after.since(before)?);
        }
        let spent = |(name, (calls, time)): (&String, _)| Spent { name: name.clone(), calls, time };
        let mut all: Vec<_> = totals.into_iter().map(spent).collect();
        all.sort_by_key(|spent| std::cmp::Reverse(spent.time));
        Ok(all)
    }
}
