//! Shares the cores between the jobs of tests that run at the same time.
//!
//! Most of a job's time goes on waiting, so several run on each core. But hung ranks spin, so a job
//! whose verdict depends on its share of the CPU takes more of the slots.

use std::sync::{Condvar, Mutex, PoisonError};

/// `ci/test` starts a thread for each slot.
const SLOTS_PER_CORE: usize = 3;

/// How much of the machine a job takes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Share {
    OneSlot,
    MostSlots,
    AllSlots,
}

/// Turns are given in the order that they are asked for, so a large share is not passed over.
struct Queue {
    next_ticket: u64,
    first_ticket: u64,
    slots_taken: usize,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { next_ticket: 0, first_ticket: 0, slots_taken: 0 });
static CHANGED: Condvar = Condvar::new();

/// Slots that are taken until this is dropped.
pub struct Turn {
    slots: usize,
}

impl Turn {
    pub fn wait_for(share: Share) -> Self {
        let all = SLOTS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from);
        let slots = match share {
            Share::OneSlot => 1,
            Share::MostSlots => all * 2 / 3,
            Share::AllSlots => all,
        };
        let mut queue = QUEUE.lock().unwrap();
        let ticket = queue.next_ticket;
        queue.next_ticket += 1;
        let must_wait =
            |queue: &mut Queue| queue.first_ticket != ticket || queue.slots_taken + slots > all;
        let mut queue = CHANGED.wait_while(queue, must_wait).unwrap();
        queue.first_ticket += 1;
        queue.slots_taken += slots;
        CHANGED.notify_all();
        Self { slots }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        QUEUE.lock().unwrap_or_else(PoisonError::into_inner).slots_taken -= self.slots;
        CHANGED.notify_all();
    }
}
