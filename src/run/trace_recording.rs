//! `run --trace`: keeps the trace of the trial that went worst.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::lock;
use crate::evidence::outcome::Outcome;
use crate::evidence::{Evidence, Rank, Termination};
use crate::protocol::shared_state::doubt;
use crate::report::Recorded;
use crate::run::launch::Mailbox;
use crate::trace::{Ending, Merger};
use crate::util::os::{self, Exit};
use crate::util::text;

/// Stands in a trace for what a rank's threads did at once.
const OVERLAP: &str = "concurrent_calls";

pub struct Recording {
    path: PathBuf,
    kept: Mutex<Option<(Outcome, Recorded)>>,
}

/// What is known of a trial. One that was interrupted has no evidence.
pub struct Take<'a> {
    pub trial: u32,
    pub ranks: u32,
    pub mailbox: &'a Mailbox,
    pub outcome: Outcome,
    pub evidence: Option<&'a Evidence>,
}

impl Recording {
    pub fn new(path: PathBuf) -> Self {
        Self { path, kept: Mutex::new(None) }
    }

    pub fn result(&self) -> Option<Recorded> {
        lock(&self.kept).as_ref().map(|(_, recorded)| recorded.clone())
    }

    /// Writes the trial's trace, unless one is kept of a trial that was no better.
    pub fn offer(&self, take: &Take) -> io::Result<()> {
        let worth = |outcome| (outcome == Outcome::Unusable, outcome);
        let mut kept = lock(&self.kept);
        if kept.as_ref().is_none_or(|(outcome, _)| worth(take.outcome) < worth(*outcome))
            && (0..take.ranks).any(|rank| take.mailbox.trace(rank).exists())
        {
            let written = os::replace(&self.path, |file| take.write(&self.path, file));
            let failure =
                |error| io::Error::other(format!("can't write {}: {error}", self.path.display()));
            *kept = Some((take.outcome, written.map_err(failure)?));
        }
        Ok(())
    }
}

impl Take<'_> {
    fn write(&self, path: &Path, file: &mut File) -> io::Result<Recorded> {
        let path = os::lossy(path);
        let mut merger = Merger::new(&path, file, self.ranks)?;
        let mut silent = Vec::new();
        for number in 0..self.ranks {
            let log: Box<dyn Read> = match File::open(self.mailbox.trace(number)) {
                Ok(log) => Box::new(log),
                Err(_) => {
                    silent.push(number);
                    Box::new(io::empty())
                }
            };
            let rank = self.evidence.map(|evidence| evidence.rank(number));
            let gap = rank.filter(|rank| has(rank, doubt::OVERLAPS_IN_TRACE)).map(|_| OVERLAP);
            merger.add(BufReader::new(log), gap, self.ending(number))?;
        }
        merger.finish()?;
        let having = |test: &dyn Fn(&Rank) -> bool| self.evidence.map(|all| all.ranks_where(test));
        let is_polling = |rank: &Rank| {
            self.outcome == Outcome::Hang && rank.record().is_some_and(|it| it.last_poll.is_some())
        };
        let shortfalls = [
            (Some(silent), "The trace has nothing of", "the recorder saw no MPI_Init end there"),
            (
                having(&|rank| has(rank, doubt::CUT_TRACE)),
                "The trace ends early on",
                "the disk was full",
            ),
            (
                having(&is_polling),
                "The trace leaves out the polls that never succeeded on",
                "a replay won't hang there",
            ),
        ];
        let warnings = shortfalls.into_iter().filter_map(|(ranks, what, why)| {
            Some(format!("{what} {}: {why}.", text::ranks(&ranks.filter(|all| !all.is_empty())?)))
        });
        let (operations, unreplayable) = (merger.operations, merger.unreplayable);
        Ok(Recorded {
            path,
            trial: self.trial,
            operations,
            unreplayable,
            warnings: warnings.collect(),
        })
    }

    /// How the trace ends for a rank that didn't finalize.
    fn ending(&self, number: u32) -> Ending {
        let Some(evidence) = self.evidence else { return Ending::Stopped };
        let rank = evidence.rank(number);
        let is_stuck = match &evidence.ending {
            crate::evidence::Ending::Deadlocked(stuck) => stuck.contains_key(&number),
            _ => self.outcome == Outcome::Hang,
        };
        match (rank.termination(), rank.exit()) {
            _ if has(rank, doubt::CUT_TRACE) => Ending::Stopped,
            (Some(Termination::Abort(code)), _) => Ending::Abort { code },
            (Some(Termination::Exit(code)), _) | (_, Some(Exit::Code(code))) => {
                Ending::Exit { code }
            }
            (_, Some(Exit::Signal(signal))) => Ending::Exit { code: 128 + signal },
            _ if is_stuck => Ending::Stuck,
            _ => Ending::Stopped,
        }
    }
}

fn has(rank: &Rank, doubt: u32) -> bool {
    rank.record().is_some_and(|record| record.has(doubt))
}
