//! Which waits the threads of a rank could end, where any thread may call MPI.
//!
//! Two things keep a thread from it. MPI allows one collective call at a time on a communicator. And HDF5 admits one thread
//! at a time, so no other can make the MPI call that matches one of HDF5's.

use std::cell::RefCell;
use std::collections::HashMap;

use super::needs::Need;
use super::{Ranks, identity, is_done};
use crate::evidence::calls::{self, Kind};
use crate::evidence::record::{MpiCall, Operation, Record, Thread};

/// What a wait is for, as far as threads matter: the channel of a collective, and whether HDF5 has made the call.
type Subject = (Option<u64>, bool);

pub struct Threads<'a> {
    records: &'a [Option<&'a Record>],
    /// Whether any rank has a thread that matters.
    matter: bool,
    /// Those of a set that can't help with a subject. The set is kept, so that no other can get its address.
    helpless: RefCell<HashMap<(usize, Subject), [Ranks; 2]>>,
}

impl<'a> Threads<'a> {
    pub fn of(records: &'a [Option<&'a Record>]) -> Self {
        Self {
            matter: records.iter().flatten().any(|record| is_threaded(record)),
            ..Self::ignored(records)
        }
    }

    pub fn ignored(records: &'a [Option<&'a Record>]) -> Self {
        Self { records, matter: false, helpless: RefCell::default() }
    }

    /// The rank's record, if it has a thread that may call MPI.
    fn threaded(&self, rank: u32) -> Option<&'a Record> {
        self.records[rank as usize].filter(|record| self.matter && is_threaded(record))
    }

    /// Whether a rank may be getting on with its work, while only a helper of its own waits for ever.
    pub fn may_go_on(&self, rank: u32) -> bool {
        self.threaded(rank)
            .is_some_and(|record| record.is_main_thread_free && record.has_live_thread)
    }

    /// What is left of a need once the ranks' threads are allowed for; `None` if one of those could meet it.
    pub fn restrict(
        &self,
        rank: u32,
        wait: (&Thread, &MpiCall),
        op: &Operation,
        need: Need,
    ) -> Option<Need> {
        if !self.matter {
            return Some(need);
        }
        let (thread, call) = wait;
        let subject = (op.kind.is_collective().then_some(op.channel), holds_hdf5(thread));
        let is_helpless = |set: &Ranks| self.helpless(set, subject).len() == set.len();
        let holds = match (subject, &need.could_help) {
            ((Some(_), _), None) => {
                let awaited = self.helpless(&need.awaited, subject);
                return (!awaited.is_empty()).then_some(Need { awaited, ..need });
            }
            ((Some(_), _), Some(_)) => is_helpless(&need.awaited),
            // One of the rank's own could cancel a request.
            ((None, false), _) if op.call != call.call && self.threaded(rank).is_some() => false,
            ((None, _), others) => others.iter().flatten().chain([&need.awaited]).all(is_helpless),
        };
        holds.then_some(need)
    }

    fn helpless(&self, set: &Ranks, subject @ (channel, in_hdf5): Subject) -> Ranks {
        let keeps_others_out = |(thread, call): (&Thread, &MpiCall)| {
            let is_blocking_there = |op: &Operation| {
                op.kind.is_collective() && Some(op.channel) == channel && op.call == call.call
            };
            (in_hdf5 && holds_hdf5(thread)) || call.operations.iter().any(is_blocking_there)
        };
        let is_helpless =
            |&rank: &u32| self.threaded(rank).is_none_or(|it| it.waits().any(keeps_others_out));
        let find = || [set.clone(), set.iter().copied().filter(is_helpless).collect()];
        self.helpless.borrow_mut().entry((identity(set), subject)).or_insert_with(find)[1].clone()
    }
}

fn is_threaded(record: &Record) -> bool {
    record.has_thread_that_may_call() && !is_done(record)
}

/// Whether a thread is in HDF5, and not in a callback from there.
fn holds_hdf5(thread: &Thread) -> bool {
    thread.hdf5.as_ref().is_some_and(|hdf5| calls::kind(&hdf5.entry.call) != Some(Kind::Iteration))
}
