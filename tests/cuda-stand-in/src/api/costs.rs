//! Counts of the calls that a training step must not make. Each thread has its own, since tests run
//! side by side.

use std::cell::Cell;

use super::answer;

#[derive(Clone, Copy)]
pub enum Cost {
    /// Of device memory, or of page-locked memory.
    Allocation,
    /// A call that may block the host until the device has caught up.
    Wait,
}

thread_local! {
    static COUNTS: [Cell<u64>; 2] = const { [Cell::new(0), Cell::new(0)] };
}

impl Cost {
    pub fn count(self) {
        COUNTS.with(|counts| counts[self as usize].update(|count| count + 1));
    }
}

export! {
    fn sgtula_stand_in_costs(allocations: Option<&mut u64>, waits: Option<&mut u64>) {
        let count = |cost: Cost| COUNTS.with(|counts| counts[cost as usize].get());
        answer(allocations, count(Cost::Allocation)).and(answer(waits, count(Cost::Wait)))
    }
}
