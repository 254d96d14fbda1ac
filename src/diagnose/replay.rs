//! Tells when a replay has come to the end of a trace that stops in mid-job.
//!
//! A rank whose lines have run out only polls. Whoever waits for it is not hung: the program might have
//! gone on to serve it.

use std::ops::Range;
use std::time::Duration;

use super::{Proof, graph};
use crate::evidence::record::Record;
use crate::run::launch::Status;

#[derive(Default)]
pub struct Exhaustion(Proof);

pub fn has_run_out(record: &Record) -> bool {
    record.last_poll.is_some()
}

impl Exhaustion {
    pub fn is_under_way(&self) -> bool {
        self.0.is_under_way()
    }

    /// Takes in a look, as [`Proof::advance`] does, and returns whether no rank can go on.
    pub fn advance(&mut self, now: &[Option<Status>], ages: Range<Duration>) -> bool {
        let (mut now, mut has_any, mut done) = (now.to_vec(), false, 0);
        for record in now.iter_mut().flatten().flat_map(|status| &mut status.record) {
            if has_run_out(record) {
                (record.finished, record.finalized, has_any) = (true, true, true);
            }
            done += usize::from(graph::is_done(record));
        }
        let mut stuck = || self.0.advance(&now, ages.clone()).map_or(0, |stuck| stuck.len());
        has_any && done + stuck() == now.len()
    }
}
