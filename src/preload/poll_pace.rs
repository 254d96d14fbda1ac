//! How fast a thread polls, and so whether its polls may go unrecorded; see `mpi/polls.rs`.

use std::cell::Cell;

use crate::protocol::shared_state::{self, Counters, doubt};

/// Polls are timed in batches of this size, and at least one of each is recorded.
const BATCH: u16 = 1024;

pub struct PollPace {
    /// How many it has made without recording them, if it may do so.
    unrecorded: Cell<Option<u16>>,
    /// How many the present batch has, and when that began.
    batch: Cell<(u64, u64)>,
    /// Whether the last batch was so fast that a supervisor takes all of its time for waiting. In a slower loop, the
    /// time inside MPI must be measured, or it would pass for work.
    is_tight: Cell<bool>,
}

impl PollPace {
    pub const fn new() -> Self {
        Self { unrecorded: Cell::new(None), batch: Cell::new((0, 0)), is_tight: Cell::new(false) }
    }

    /// How many polls in a row have gone unrecorded, if the next may too.
    #[inline(always)]
    pub fn unrecorded(&self) -> Option<u16> {
        self.unrecorded.get().filter(|&made| made < BATCH)
    }

    #[inline(always)]
    pub fn set_unrecorded(&self, made: u16) {
        self.unrecorded.set(Some(made));
    }

    /// Counts the unrecorded polls at the end of a recorded call. The next poll is recorded.
    #[inline(always)]
    pub fn catch_up(&self, counters: &mut Counters) {
        self.unrecorded.take().into_iter().for_each(|polls| self.count(counters, polls));
    }

    /// Counts a recorded poll that has found nothing, and lets the next go unrecorded if that is safe.
    #[inline(always)]
    pub fn note_fruitless(&self, counters: &mut Counters, now: u64, is_allowed: bool) {
        self.count(counters, 1);
        if let (polls, began) = self.batch.get()
            && polls >= BATCH.into()
        {
            let each = now.wrapping_sub(began) / polls;
            self.is_tight.set(each < shared_state::ticks_in_a_microsecond() * 3 / 2);
            self.batch.set((0, now));
        }
        // Another thread could be given a completed request's handle before that is looked up.
        let is_alone = counters.doubts & doubt::THREAD_MULTIPLE == 0;
        self.unrecorded.set((self.is_tight.get() && is_alone && is_allowed).then_some(0));
    }

    #[inline(always)]
    fn count(&self, counters: &mut Counters, polls: u16) {
        counters.polls += u64::from(polls);
        self.batch.update(|(earlier, began)| (earlier + u64::from(polls), began));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 100 batches of polls are recorded, if each takes so many microseconds.
    fn recorded(microseconds: f64, doubts: u32) -> u64 {
        let pace = PollPace::new();
        let mut counters = Counters {
            completed_calls: 0,
            polls: 0,
            phase: 0,
            doubts,
            threads_used: 1,
            helpers: [0; _],
        };
        let (polls, mut recorded) = (100 * u64::from(BATCH), 0);
        for poll in 1..=polls {
            let now = poll as f64 * microseconds * shared_state::ticks_in_a_microsecond() as f64;
            match pace.unrecorded() {
                Some(made) => pace.set_unrecorded(made + 1),
                None => {
                    pace.catch_up(&mut counters);
                    pace.note_fruitless(&mut counters, now as u64, true);
                    recorded += 1;
                }
            }
        }
        pace.catch_up(&mut counters);
        assert_eq!(counters.polls, polls);
        recorded / u64::from(BATCH)
    }

    #[test]
    fn all_polls_are_counted_and_only_a_tight_loop_of_one_thread_goes_unrecorded() {
        assert_eq!(recorded(0.1, 0), 1);
        assert_eq!(recorded(3.0, 0), 100);
        assert_eq!(recorded(0.1, doubt::THREAD_MULTIPLE), 100);
    }
}
