//! What only the stand-in for NVIDIA's driver can tell.

#![allow(unsafe_code)]

use libloading::Library;

/// What a training step must not do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Costs {
    /// Of device memory, or of page-locked memory.
    pub allocations: u64,
    /// Calls that may block the host until the device has caught up.
    pub waits: u64,
}

/// Runs `work`, and counts what it did on this thread. There are no counts on a real driver.
pub fn costs_of<T>(work: impl FnOnce() -> T) -> (T, Option<Costs>) {
    let (before, result, after) = (so_far(), work(), so_far());
    let costs = before.zip(after).map(|(before, after)| Costs {
        allocations: after.allocations - before.allocations,
        waits: after.waits - before.waits,
    });
    (result, costs)
}

fn so_far() -> Option<Costs> {
    type Read = unsafe extern "C" fn(&mut u64, &mut u64) -> u32;
    let mut costs = Costs::default();
    // SAFETY: the driver is already loaded, and this is the type of the stand-in's function.
    unsafe {
        let driver = Library::new("libcuda.so.1").ok()?;
        driver.get::<Read>("sgtula_stand_in_costs").ok()?(&mut costs.allocations, &mut costs.waits);
    }
    Some(costs)
}
