//! What matching has found, and its words.

use std::fmt;

use serde::Serialize;

use crate::evidence::outcome::Outcome;
use crate::trace::{Format, Op, Trace};
use crate::util::ranks::Ranks;
use crate::util::text;

#[derive(Debug, Default)]
pub struct Verdict {
    pub defect: Option<Defect>,
    /// The most bytes that MPI must buffer for the ranks to get this far, and where.
    pub buffering: Option<(u64, Spot)>,
    /// Calls that returned, and that no other rank ever matched.
    pub unmatched: Vec<Spot>,
    /// Calls that hung in the recording, and should have returned.
    pub released: Vec<Spot>,
    /// Whether one of those may have waited for a lock on a window, which matching doesn't follow.
    pub(super) hung_at_a_lock: bool,
    /// Collective calls that two ranks make in the same turn, and that differ.
    pub disorder: Option<[Spot; 2]>,
    /// Whether the problem could come from mistaking calls on different communicators for each
    /// other, or from which message a wildcard was given.
    pub(super) hinges_on_communicators: bool,
    pub(super) hinges_on_wildcards: bool,
}

#[derive(Debug)]
pub enum Defect {
    /// A deadlock, with its waits in the order of their ranks.
    Deadlock(Vec<Wait>),
    Truncation(Truncation),
}

#[derive(Debug, Serialize)]
pub struct Spot {
    pub rank: u32,
    pub file: String,
    pub line: u64,
}

/// A rank that has finished waits for none.
#[derive(Debug, Serialize)]
pub struct Wait {
    #[serde(flatten)]
    pub spot: Spot,
    pub operation: String,
    #[serde(serialize_with = "as_list")]
    pub waits_for: Ranks,
}

/// Serializes the first 256 ranks as a list, since each of many ranks may wait for most others.
fn as_list<S: serde::Serializer>(ranks: &Ranks, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(ranks.iter().take(256))
}

#[derive(Debug, Serialize)]
pub struct Truncation {
    pub sender: Spot,
    pub sent: u64,
    pub receiver: Spot,
    pub room: u64,
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl fmt::Display for Truncation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (sent, room) = (text::count(self.sent, "byte"), self.room);
        let (from, to) = (self.sender.rank, self.receiver.rank);
        write!(f, "rank {from} sends {sent}, and rank {to} has room for {room}")
    }
}

impl Verdict {
    /// The trace's outcome. Where calls are missing, a problem may be unreal, or may be among the
    /// missing calls.
    pub fn outcome(&self, trace: &Trace) -> Outcome {
        match self.defect {
            _ if !trace.unreplayable.is_empty() => Outcome::Unusable,
            None if self.hung_in_disorder() => Outcome::Hang,
            None if self.hung_at_a_lock => Outcome::Unusable,
            None => Outcome::Pass,
            Some(Defect::Deadlock(_)) => Outcome::Hang,
            Some(Defect::Truncation(_)) => Outcome::Error,
        }
    }

    fn hung_in_disorder(&self) -> bool {
        self.disorder.is_some() && !self.released.is_empty()
    }

    /// The verdict in words, to follow the trace's name.
    pub fn summary(&self, trace: &Trace) -> String {
        let is_whole = (0..trace.ranks()).all(|rank| !trace.ending(rank).is_open());
        let lead =
            if trace.unreplayable.is_empty() { "" } else { "without its unreplayable calls " };
        match &self.defect {
            None if self.hung_in_disorder() => {
                "hung with its ranks' collective calls out of step".into()
            }
            None if self.hung_at_a_lock => {
                "hung in a call on a window, whose locks can't be matched".into()
            }
            None if is_whole => format!("{lead}runs to its end"),
            None => format!("{lead}has no deadlock or truncation as far as it goes"),
            Some(Defect::Truncation(truncation)) => {
                format!("{lead}truncates a message: {truncation}")
            }
            Some(Defect::Deadlock(waits)) => {
                let waiting =
                    waits.iter().filter(|wait| !matches!(wait.operation.parse(), Ok(Op::End(_))));
                let ranks: Vec<_> = waiting.map(|wait| wait.spot.rank).collect();
                format!("{lead}deadlocks: {} can't go on", text::ranks(&ranks))
            }
        }
    }

    /// How a correct program could have left a trace with this problem.
    pub fn possible_causes(&self, trace: &Trace) -> Vec<String> {
        let is_send = |wait: &Wait| wait.operation.starts_with("send ");
        let causes = [
            (
                self.hinges_on_communicators && trace.format == Format::Simgrid,
                "a missing communicator. SimGrid's format has none, so a call on a split communicator counts as one on MPI_COMM_WORLD. `h5repro run --trace` keeps them.",
            ),
            (
                self.hinges_on_wildcards,
                "a receive from any source, which may have taken another message in the real run.",
            ),
            (
                matches!(&self.defect, Some(Defect::Deadlock(waits)) if waits.iter().any(is_send)),
                "a send that MPI doesn't buffer. That is assumed from 64 KiB, and where the recording hung.",
            ),
        ];
        let causes = causes.into_iter().filter(|(applies, _)| *applies && self.defect.is_some());
        causes.map(|(_, words)| words.into()).collect()
    }

    pub fn warnings(&self, trace: &Trace) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some([one, other]) = &self.disorder {
            warnings.push(format!(
                "the collective calls of ranks {} and {} differ first at {one} and {other}, which MPI doesn't allow",
                one.rank, other.rank
            ));
        }
        if self.outcome(trace) == Outcome::Pass && !self.released.is_empty() {
            warnings.push(format!(
                "the recording hung in calls that have their match, or that wait for nobody, which points to the MPI library or the network: {}",
                text::few(&self.released)
            ));
        }
        if let (None, Some((bytes, spot))) = (&self.defect, &self.buffering) {
            warnings.push(format!(
                "the ranks get on only if MPI lets calls return before they are matched; that takes buffering {} at {spot}",
                text::count(*bytes, "byte")
            ));
        }
        if !self.unmatched.is_empty() {
            warnings.push(format!("no other rank matches {}", text::few(&self.unmatched)));
        }
        warnings.extend(
            trace.unreplayable.described().map(|call| format!("can't match or replay {call}")),
        );
        warnings.extend(trace.guesses.described());
        warnings
    }
}
