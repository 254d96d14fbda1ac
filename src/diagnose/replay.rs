//! Tells when a replay has come to the end of a trace that stops in mid-job.
//!
//! A rank whose lines have run out only polls. Whoever waits for it is not hung: the program might have
//! gone on to serve it.

use std::ops::Range;
use std::time::Duration;

use itertools::Itertools;

use super::{Diagnosis, Proof, graph};
use crate::evidence::record::Record;
use crate::evidence::{Ending, Evidence, RankState};
use crate::util::text;

/// Watches a replay for the point at which no rank can go on, because the trace is used up.
#[derive(Default)]
pub struct Exhaustion(Proof);

fn has_run_out(record: &Record) -> bool {
    record.last_poll.is_some()
}

impl Exhaustion {
    pub fn is_under_way(&self) -> bool {
        self.0.is_under_way()
    }

    /// Takes in a look, as [`Proof::advance`] does, and returns whether no rank can go on.
    pub fn advance(&mut self, now: &[Option<RankState>], ages: Range<Duration>) -> bool {
        let (mut now, mut has_any, mut done) = (now.to_vec(), false, 0);
        for record in now.iter_mut().flatten().flat_map(|state| &mut state.record) {
            if has_run_out(record) {
                (record.finished, record.finalized, has_any) = (true, true, true);
            }
            done += usize::from(graph::is_done(record));
        }
        let mut stuck = || self.0.advance(&now, ages.clone()).map_or(0, |stuck| stuck.len());
        has_any && done + stuck() == now.len()
    }
}

/// The ranks that have come to the end of their lines, and those of them that were hung in the recorded job.
fn run_out_and_freed(evidence: &Evidence) -> Option<[Vec<u32>; 2]> {
    let stuck = &evidence.replay.as_ref()?.stuck;
    let run_out = evidence.ranks_where(|rank| rank.record().is_some_and(has_run_out));
    let freed =
        run_out.iter().copied().filter(|rank| stuck.binary_search(rank).is_ok()).collect_vec();
    Some([run_out, freed])
}

/// What a stall comes to if it isn't the recorded one, which it is only if all who hung then have hung now.
pub fn short_trace(evidence: &Evidence) -> Option<Diagnosis> {
    let [run_out, freed] = run_out_and_freed(evidence)?;
    let is_another = evidence.replay.as_ref()?.stuck.is_empty() || !freed.is_empty();
    (!run_out.is_empty() && is_another).then(|| {
        let ranks = text::ranks(&run_out);
        let summary =
            format!("the trace has no more of {ranks}, for which the others may be waiting");
        Diagnosis::unusable("short trace", summary)
    })
}

/// A note on a replay that has passed, but only as far as its trace goes.
pub fn note(evidence: &Evidence) -> Option<String> {
    let Ending::Exhausted = evidence.ending else { return None };
    let [run_out, freed] = run_out_and_freed(evidence)?;
    Some(match freed[..] {
        [] => format!(
            "It passed as far as the trace goes, which stops early on {}.",
            text::ranks(&run_out)
        ),
        _ => format!(
            "The calls in which {} hung have returned here; the trace goes no further.",
            text::ranks(&freed)
        ),
    })
}
