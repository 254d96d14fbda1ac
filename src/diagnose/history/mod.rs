//! Finds the first collective HDF5 call on a file at which ranks differ.
//!
//! Different mistakes end in the same pair of stuck calls, often long after they were made.

mod compare;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::evidence::calls::{self, Kind};
use crate::evidence::record::{CollectiveEntry, HighLevelCall, HistoryRequest};
use crate::evidence::{Evidence, Origin};
use crate::util::text;
use compare::{History, compare, histories};

/// The most ranks that are asked for more of their histories.
const MAX_ASKED: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub file: String,
    #[serde(skip)]
    pub channel: u64,
    /// Which of the collective calls on the file it is, from 1. If it has been lost: the earliest
    /// and the latest that it can be.
    pub number: u64,
    pub lost_until: Option<u64>,
    /// `call`, `order`, or those of the arguments that differ.
    pub differs_in: Vec<String>,
    pub sides: Vec<Side>,
    /// One rank's sequence number for the last call that all agreed on.
    #[serde(skip)]
    agreed_at: u64,
    /// How the sides seem to be related, if one made a call that the other lacks.
    #[serde(skip)]
    pub extra: Option<Extra>,
}

/// What some of the ranks did there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub ranks: Vec<u32>,
    /// `None` if they made no further collective call on the file.
    pub call: Option<String>,
    pub object: Option<String>,
    pub shape: Option<String>,
    #[serde(flatten)]
    pub origin: Origin,
    #[serde(skip)]
    pub high_level: Option<HighLevelCall>,
    #[serde(skip)]
    pub is_metadata_read: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Extra {
    /// The side that made it.
    pub side: usize,
    /// How often all ranks had made the same call before, if the history reaches back that far.
    pub earlier: Option<u64>,
    /// Whether the other ranks transferred the same data independently.
    pub others_independent: bool,
}

pub fn is_transfer(call: &str) -> bool {
    calls::kind(call) == Some(Kind::Transfer)
}

/// The files that `ranks` are stuck on.
fn files(evidence: &Evidence, ranks: &[u32]) -> Vec<u64> {
    let records = || ranks.iter().filter_map(|&rank| evidence.rank(rank).record());
    let calls =
        records().flat_map(|record| &record.threads).filter_map(|thread| thread.hdf5.as_ref());
    let mut files: Vec<u64> = calls.map(|call| call.entry.file).filter(|&file| file != 0).collect();
    if files.is_empty() && ranks.iter().any(|&rank| evidence.rank(rank).is_in_hdf5()) {
        // HDF5 is closing, unasked, whatever was left open.
        let channels = records().flat_map(|record| &record.channels);
        files.extend(
            channels
                .filter(|channel| channel.entries > 0 && channel.is_open)
                .map(|channel| channel.id),
        );
    }
    files.into_iter().sorted().dedup().collect()
}

/// Compares `ranks`, which are in order, on each file that one of them is stuck on.
pub fn first_difference(evidence: &Evidence, ranks: &[u32]) -> Option<Difference> {
    let difference = |all: Vec<History>| match compare(evidence, &all)? {
        // Only those have been asked for more.
        lost if lost.lost_until.is_some() && all.len() > MAX_ASKED => {
            compare(evidence, &all[..MAX_ASKED]).or(Some(lost))
        }
        found => Some(found),
    };
    histories(evidence, ranks, &files(evidence, ranks))
        .filter_map(difference)
        .min_by_key(|it| it.agreed_at)
}

/// What more it takes to find the first difference, and to tell what it is. Ranks whose calls have the same hash need
/// only one history between them.
pub fn missing(evidence: &Evidence, ranks: &[u32]) -> Option<HistoryRequest> {
    /// What comes later shows whether a call is missing, or is only made at another time.
    const LATER: u64 = 1024;
    let Difference { channel: file, number, lost_until, .. } = first_difference(evidence, ranks)?;
    let numbers = number.saturating_sub(2)..lost_until.unwrap_or(number) + LATER;
    let asked =
        histories(evidence, ranks, &[file]).next()?.into_iter().take(MAX_ASKED).collect_vec();
    let ranks = asked.iter().map(|history| history.rank).sorted().collect();
    (!asked.iter().all(|history| history.has_all(&numbers))).then_some(HistoryRequest {
        ranks,
        file,
        numbers,
    })
}

/// A call that needs all ranks and that some have gone past, as the ranks that made it and those; if it comes after a
/// first `difference` that has nothing to do with it. It would hang the job by itself.
pub fn later_skip(
    evidence: &Evidence,
    ranks: &[u32],
    difference: &Difference,
) -> Option<[Side; 2]> {
    let all = histories(evidence, ranks, &[difference.channel]).next()?;
    let (fewest, most) =
        all.iter().minmax_by_key(|history| history.file.joint_calls).into_option()?;
    let current = fewest.current();
    (fewest.file.joint_calls < most.file.joint_calls && current.is_none_or(closes)).then_some(())?;
    let (theirs, lacking) = (most.joint_calls(), fewest.joint_calls());
    let is_unmatched = |(nth, entry): &(&u64, &&CollectiveEntry)| match lacking.get(nth) {
        Some(other) => (&other.call, &other.object) != (&entry.call, &entry.object),
        None => **nth >= fewest.file.joint_calls,
    };
    let (_, &skipped) = theirs.iter().find(is_unmatched)?;
    let is_related = |side: &Side| {
        let is_around =
            |object: &String| (skipped.object.clone() + "/").starts_with(&format!("{object}/"));
        side.call.as_deref().is_none_or(calls::needs_all_ranks)
            || side.object.as_ref().is_some_and(is_around)
    };
    let like = |history: &History| {
        let same = all.iter().filter(|other| other.file.joint_calls == history.file.joint_calls);
        same.flat_map(|other| other.ranks.iter().copied()).sorted().collect()
    };
    (!difference.sides.iter().any(is_related)).then(|| {
        [
            Side::of(evidence, most.rank, like(most), Some(skipped)),
            Side::of(evidence, fewest.rank, like(fewest), current),
        ]
    })
}

/// A call that some of `ranks` are stuck in, although every rank with its file has made it, after the same calls.
pub fn agreed_call(evidence: &Evidence, ranks: &[u32]) -> Option<Side> {
    let everyone = evidence.ranks_where(|_| true);
    histories(evidence, &everyone, &files(evidence, ranks)).find_map(|all| {
        let shortest = all.iter().min_by_key(|it| (it.file.entries, it.current().is_none()))?;
        let (entry, members) =
            (shortest.current()?, all.iter().map(|it| it.ranks.len()).sum::<usize>());
        let is_agreed = members == shortest.file.size as usize
            && compare(evidence, &all)
                .is_none_or(|difference| difference.number > entry.number + 1);
        let is_stuck = shortest.ranks.iter().any(|rank| ranks.binary_search(rank).is_ok());
        (is_agreed && is_stuck)
            .then(|| Side::of(evidence, shortest.rank, shortest.ranks.clone(), Some(entry)))
    })
}

fn closes(entry: &CollectiveEntry) -> bool {
    calls::kind(&entry.call) == Some(Kind::Close)
}

impl Side {
    /// `ranks` in this call from the record of `rank`.
    pub fn of(
        evidence: &Evidence,
        rank: u32,
        ranks: Vec<u32>,
        entry: Option<&CollectiveEntry>,
    ) -> Self {
        let rank = evidence.rank(rank);
        // A call that has yet to join a history has only the rank's backtrace to go by.
        let is_current = |entry: &&CollectiveEntry| entry.file == 0 && evidence.intent.is_none();
        let origin = entry.filter(is_current).map(|_| rank.origin());
        let mut origin =
            origin.or(entry.map(|entry| rank.origin_of(entry.caller))).unwrap_or_default();
        let high_level = entry.and_then(|entry| entry.high_level.clone());
        origin.library_call = origin.library_call.or(high_level.as_ref().map(|it| it.call.clone()));
        Self {
            ranks,
            call: entry.map(|entry| entry.call.clone()),
            object: entry.map(|entry| entry.object.clone()).filter(|object| !object.is_empty()),
            shape: entry.and_then(|entry| entry.shape.clone()),
            origin,
            high_level,
            is_metadata_read: entry.is_some_and(|entry| entry.is_metadata_read),
        }
    }

    /// The call in words, such as `H5Dcreate2 on /d [10] at app.c:12`.
    pub fn action(&self) -> String {
        let Some(call) = &self.call else { return "no further collective call".into() };
        let parts = [(" on ", &self.object), (" ", &self.shape)].into_iter();
        let parts: String =
            parts.filter_map(|(joint, part)| Some(format!("{joint}{}", part.as_ref()?))).collect();
        match call.as_str() {
            calls::RELEASE => format!(
                "a close of {}{}",
                self.object.as_deref().unwrap_or("the file"),
                self.origin
            ),
            _ => format!("{call}{parts}{}", self.origin),
        }
    }
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { file, number, .. } = self;
        if let Some(last) = self.lost_until {
            return write!(
                f,
                "the ranks' collective HDF5 calls on {file} first differ between number {number} and \
                 number {last}; that part of the history was lost"
            );
        }
        let sides = self
            .sides
            .iter()
            .map(|side| format!("{} made {}", text::ranks(&side.ranks), side.action()));
        write!(
            f,
            "the ranks first differ at collective HDF5 call {number} on {file}: {}",
            text::some_of(sides)
        )
    }
}
