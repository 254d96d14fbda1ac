//! Finds the failed calls that a program has gone on from.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::tally::Tally;
use crate::evidence::call_log::Site;
use crate::evidence::mistake::Rule;

/// How many failures are held back, in case they turn out not to matter; and so many more for each rank.
const HELD: usize = 4096;

pub struct Failures {
    /// For each rank: whether it has exited with 0.
    has_ended_well: Vec<bool>,
    held: VecDeque<Failure>,
    /// By a file's channel: the time from which failures only echo another mistake.
    echoes: HashMap<u64, u64>,
}

struct Failure {
    time: u64,
    rank: u32,
    site: Site,
    reason: String,
}

impl Failures {
    pub fn new(has_ended_well: Vec<bool>) -> Self {
        Self { has_ended_well, held: VecDeque::new(), echoes: HashMap::default() }
    }

    pub fn add(&mut self, time: u64, rank: u32, site: Site, reason: String, tally: &mut Tally) {
        // Programs make sure of a group by creating it.
        let is_probe = site.family() == "H5Gcreate" && reason.contains("already exists");
        // Deleting what isn't there loses nothing, and nor does a read or a setting.
        let loses = !["delete", "unlink", "read", "H5Fset"]
            .iter()
            .any(|verb| site.function().contains(verb));
        if self.has_ended_well[rank as usize] && loses && !is_probe {
            self.held.push_back(Failure { time, rank, site, reason });
        }
        self.release(HELD + self.has_ended_well.len(), tally);
    }

    /// Drops a rank's failure to create the object whose name has this hash.
    pub fn forgive(&mut self, rank: u32, path: u32) {
        if let Some(at) = self.held.iter().rposition(|it| (it.rank, it.site.path) == (rank, path)) {
            self.held.remove(at);
        }
    }

    pub fn silence(&mut self, channel: u64, from: u64) {
        if self.echoes.len() < HELD {
            self.echoes.insert(channel, from);
        }
    }

    pub fn finish(mut self, tally: &mut Tally) {
        self.release(0, tally);
    }

    /// Reports all but the last so many.
    fn release(&mut self, kept: usize, tally: &mut Tally) {
        for Failure { time, rank, site, reason } in
            self.held.drain(..self.held.len().saturating_sub(kept))
        {
            if self.echoes.get(&site.channel).is_none_or(|&from| time < from) {
                let reason = if reason.is_empty() { reason } else { format!(" ({reason})") };
                tally.add_own(
                    Rule::IgnoredFailure,
                    rank,
                    &site,
                    &format!("failed{reason}, and the program went on and exited with 0"),
                );
            }
        }
    }
}
