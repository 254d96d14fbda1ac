//! Checks the ranks' logs of calls against the rules of `evidence/mistake.rs`.
//!
//! The logs are read once, side by side in the order of time, so that only what is under way is held in memory.

mod collectives;
mod compact;
mod difference;
mod failures;
mod opening;
mod overlaps;
mod sequence;
mod tally;
#[cfg(test)]
mod tests;
pub mod verdict;
mod writers;

use foldhash::HashMap;
use indexmap::IndexMap;
use itertools::Itertools;

use crate::evidence::call_log::{Call, Event, Site, Timed, Write};
use crate::evidence::mistake::Rule;
use crate::evidence::{Check, Origin};
use collectives::Collectives;
use failures::Failures;
use opening::Opening;
use tally::Tally;
use writers::Writers;

/// How many files are followed at once, and so many more for each rank.
const MAX_OPENINGS: usize = 4096;

/// One rank's log.
pub struct Log<'a, I> {
    pub events: I,
    pub host: &'a str,
    /// Whether the rank has exited with 0.
    pub has_ended_well: bool,
}

/// Takes the log of each rank, and a way to find where in the program a rank's `caller` is.
pub fn check(
    logs: Vec<Log<impl Iterator<Item = Timed>>>,
    locate: &dyn Fn(u32, u64) -> Origin,
) -> Check {
    let mut checker = Checker {
        tally: Tally::new(locate),
        failures: Failures::new(logs.iter().map(|log| log.has_ended_well).collect()),
        writers: Writers::new(logs.iter().map(|log| log.host).collect()),
        collectives: Collectives::default(),
        openings: IndexMap::default(),
        unfinished: logs.len(),
        room: MAX_OPENINGS + logs.len(),
    };
    // Each host's clock is counted from a minute before its first rank started, and so before its others did.
    let mut starts = HashMap::default();
    let logs = (0..).zip(logs).map(|(rank, log)| {
        let mut events = log.events.peekable();
        let start = events.peek().map_or(0, |&(time, _)| time.saturating_sub(60_000_000));
        let start = *starts.entry(log.host).or_insert(start);
        events.map(move |(time, event)| (time.saturating_sub(start), rank, Box::new(event)))
    });
    for (time, rank, event) in logs.kmerge_by(|a, b| (a.0, a.1) < (b.0, b.1)) {
        if *event == Event::Cut {
            checker.tally.is_partial = true;
            break;
        }
        checker.take(time, rank, *event);
    }
    checker.finish()
}

struct Checker<'a> {
    tally: Tally<'a>,
    failures: Failures,
    writers: Writers<'a>,
    collectives: Collectives,
    /// By channel.
    openings: IndexMap<u64, Opening, foldhash::fast::RandomState>,
    /// How many ranks have yet to end MPI, and how many openings there is room for.
    unfinished: usize,
    room: usize,
}

impl Checker<'_> {
    fn take(&mut self, time: u64, rank: u32, event: Event) {
        let tally = &mut self.tally;
        match event {
            Event::Started | Event::Cut | Event::CallStack { .. } | Event::Code { .. } => {}
            Event::Made(_)
            | Event::Shared(_)
            | Event::Returned { .. }
            | Event::Joined(_)
            | Event::Found(_)
            | Event::Sent(_)
            | Event::Received(_)
            | Event::TooLarge => {}
            Event::Finished => {
                self.unfinished = self.unfinished.saturating_sub(1);
                self.writers.release(rank, 0);
            }
            Event::Gap { channel: 0 } => {
                self.openings.values_mut().for_each(|opening| opening.give_up_on(rank));
                tally.is_partial |= !self.openings.is_empty();
            }
            Event::Gap { channel } => match self.openings.get_mut(&channel) {
                Some(opening) => opening.give_up_on(rank),
                None => self.collectives.give_up(channel),
            },
            Event::Opened { call, ranks } => {
                let has_room = self.openings.len() < self.room
                    || self.openings.contains_key(&call.site.channel);
                tally.is_partial |= !has_room;
                if has_room {
                    let opening = self
                        .openings
                        .entry(call.site.channel)
                        .or_insert_with(|| Opening::new(&call, ranks));
                    opening.join(time, rank, call, tally);
                }
            }
            Event::Split(site) => {
                self.openings
                    .get_mut(&site.channel)
                    .into_iter()
                    .for_each(|opening| opening.give_up_on(rank));
                // It has several members.
                tally.add_once(
                    Rule::SplitFile,
                    rank,
                    &site,
                    "opens a split file for writing, with members on the mpio driver",
                );
            }
            Event::Closed { channel } => {
                if self.openings.get_mut(&channel).is_some_and(|opening| opening.leave(rank, tally))
                    && let Some(opening) = self.openings.swap_remove(&channel)
                {
                    self.end(channel, opening);
                }
            }
            Event::Failed { site, reason, was_logged } => {
                let mut opening = self.openings.get_mut(&site.channel);
                opening
                    .iter_mut()
                    .filter(|_| was_logged)
                    .for_each(|opening| opening.note_failure(rank));
                self.failures.add(time, rank, site, reason.to_string(), tally);
            }
            Event::Recovered { path } => self.failures.forgive(rank, path),
            Event::FellBack { site, causes } => {
                if let Some(reasons) = fallback_reasons(causes) {
                    let words = format!(
                        "asks for collective transfer, but HDF5 makes it independent, because {reasons}"
                    );
                    tally.add_own(Rule::CollectiveFallback, rank, &site, &words);
                }
            }
            Event::Writing(writer) => self.writers.add(rank, writer, tally),
            Event::Released { id } => self.writers.release(rank, id),
            Event::LeftOpen(site) => {
                let thing = if ["H5Fcreate", "H5Fopen"].contains(&site.function()) {
                    "opens a file"
                } else {
                    "makes an access list"
                };
                tally.add_once(
                    Rule::LeftOpen,
                    rank,
                    &site,
                    &format!("{thing} that is still open at MPI_Finalize"),
                );
            }
            Event::Entered(collective) => self.collectives.add(rank, collective, tally),
            Event::Pending(site) => {
                // Some libraries leave a short send to itself once they know it has arrived, and no user can change that.
                if !(site.function().contains("send") && tally.may_be_librarys(rank, &site)) {
                    tally.add_own(
                        Rule::UnfinishedRequest,
                        rank,
                        &site,
                        "makes a request that is never completed",
                    );
                }
            }
            Event::Called(Call { site: Site { channel, .. }, .. })
            | Event::Read(Call { site: Site { channel, .. }, .. })
            | Event::Wrote(Write { site: Site { channel, .. }, .. })
            | Event::Compact { site: Site { channel, .. }, .. }
            | Event::Closing { channel } => {
                if let Some(opening) = self.openings.get_mut(&channel) {
                    opening.take(time, rank, event, tally);
                }
            }
        }
    }

    fn end(&mut self, channel: u64, opening: Opening) {
        if let Some(time) = opening.finish(&mut self.tally) {
            self.failures.silence(channel, time);
        }
    }

    fn finish(mut self) -> Check {
        std::mem::take(&mut self.openings)
            .into_iter()
            .for_each(|(channel, opening)| self.end(channel, opening));
        self.collectives.finish(self.unfinished == 0, &mut self.tally);
        self.failures.finish(&mut self.tally);
        self.tally.finish()
    }
}

/// Bits of `H5D_mpio_no_collective_cause_t` in words. A variable that asks for it, or a compact dataset, is no mistake.
fn fallback_reasons(causes: u32) -> Option<String> {
    const REASONS: [(u32, &str); 4] = [
        (0x02, "the datatype has to be converted"),
        (0x04, "the data is transformed"),
        (0x10, "a dataspace is neither simple nor scalar"),
        (0x40, "this HDF5 can't filter in parallel"),
    ];
    let reasons = REASONS
        .into_iter()
        .filter(|(bit, _)| causes & bit != 0)
        .map(|(_, words)| words)
        .join(" and ");
    (!reasons.is_empty() && causes & 0x28 == 0).then_some(reasons)
}
