//! Finds the first collective HDF5 call on a file at which ranks differ.
//!
//! Different mistakes end in the same pair of stuck calls, often long after they were made.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::groups::by_key;
use crate::evidence::Evidence;
use crate::evidence::record::{ARGUMENTS, Channel, CollectiveEntry, Record, argument};
use crate::util::text;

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
    /// For each rank, the sequence number of the last call that all agreed on.
    #[serde(skip)]
    pub agreed_until: BTreeMap<u32, u64>,
    /// How the sides seem to be related, if one made a call that the other lacks.
    #[serde(skip)]
    pub extra: Option<Extra>,
}

/// What some of the ranks did there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub ranks: Vec<u32>,
    /// `None` if they made no further collective call on the file.
    pub call: Option<String>,
    pub object: Option<String>,
    pub shape: Option<String>,
    pub source: Option<String>,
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

/// One rank's history of one file.
struct History<'a> {
    rank: u32,
    record: &'a Record,
    file: &'a Channel,
    entries: BTreeMap<u64, &'a CollectiveEntry>,
}

impl History<'_> {
    /// The hash of all before call `number`, and the last independent transfer, if still known.
    fn before(&self, number: u64) -> Option<(u64, u64)> {
        let at_end =
            (number == self.file.entries).then_some((self.file.rolling, self.file.independent));
        self.entries.get(&number).map(|entry| (entry.rolling, entry.independent)).or(at_end)
    }

    fn is_in_last_entry(&self) -> bool {
        let mut calls = self.record.threads.iter().filter_map(|thread| thread.hdf5.as_ref());
        calls.any(|call| call.in_history && call.entry.file == self.file.id)
    }
}

fn identity(entry: &CollectiveEntry) -> (&str, [u64; ARGUMENTS.len()]) {
    (&entry.call, entry.argument_hashes)
}

pub fn is_transfer(call: &str) -> bool {
    ["H5Dwrite", "H5Dread"].contains(&call)
}

fn closes(entry: &CollectiveEntry) -> bool {
    entry.call.ends_with("close") || entry.call == "H5Idec_ref"
}

/// Compares `ranks`, which are in order, on each file that one of them is stuck on.
pub fn first_difference(evidence: &Evidence, ranks: &[u32]) -> Option<Difference> {
    let records = || ranks.iter().filter_map(|&rank| Some((rank, evidence.rank(rank).record()?)));
    let calls =
        records().flat_map(|(_, record)| &record.threads).filter_map(|thread| thread.hdf5.as_ref());
    let mut files: Vec<u64> = calls.map(|call| call.entry.file).filter(|&file| file != 0).collect();
    if files.is_empty() && ranks.iter().any(|&rank| evidence.rank(rank).is_in_hdf5()) {
        // HDF5 is closing, unasked, whatever was left open.
        let channels = records().flat_map(|(_, record)| &record.channels);
        files.extend(
            channels
                .filter(|channel| channel.entries > 0 && channel.is_open)
                .map(|channel| channel.id),
        );
    }
    files.sort_unstable();
    files.dedup();
    let members =
        records().flat_map(|known| known.1.channels.iter().map(move |channel| (channel.id, known)));
    let members = members.filter(|(id, _)| files.binary_search(id).is_ok()).into_group_map();
    let difference = |&id: &u64| {
        let history = |(rank, record): (u32, _)| {
            let entries =
                Record::entries_on(record, id).map(|entry| (entry.number, entry)).collect();
            Some(History { rank, record, file: record.channel(id)?, entries })
        };
        compare(evidence, &members.get(&id)?.iter().copied().filter_map(history).collect_vec())
    };
    files
        .iter()
        .filter_map(difference)
        .min_by_key(|difference| difference.agreed_until.values().min().copied())
}

fn compare(evidence: &Evidence, histories: &[History]) -> Option<Difference> {
    let shortest = histories.iter().min_by_key(|history| history.file.entries)?;
    let end = shortest.file.entries;
    let mut difference = Difference {
        file: shortest
            .entries
            .get(&0)
            .map_or(&shortest.file.name, |opening| &opening.object)
            .clone(),
        channel: shortest.file.id,
        number: 1,
        lost_until: None,
        differs_in: Vec::new(),
        sides: Vec::new(),
        agreed_until: BTreeMap::new(),
        extra: None,
    };
    for number in shortest.entries.keys().copied().filter(|&number| number < end).chain([end]) {
        let hashes: Option<Vec<_>> =
            histories.iter().map(|history| Some(history.before(number)?.0)).collect();
        let Some(hashes) = hashes else { continue };
        if hashes.iter().any(|hash| *hash != hashes[0]) {
            return Some(Difference { lost_until: Some(number), ..difference });
        }
        difference.number = number + 1;
        // A rank that is still inside its last call hasn't had the chance to make another.
        let comparable = histories
            .iter()
            .filter(|history| history.file.entries > number || !history.is_in_last_entry());
        let entries = comparable.map(|history| {
            (history.rank, history.entries.get(&number).map(|entry| identity(entry)))
        });
        let sides = by_key(entries);
        if sides.len() > 1 {
            let history = |ranks: &[u32]| {
                histories.get(histories.partition_point(|history| history.rank < ranks[0]))
            };
            let firsts: Vec<_> = sides.iter().filter_map(|(_, ranks)| history(ranks)).collect();
            difference.differs_in =
                what_differs(&firsts, number).into_iter().map(Into::into).collect();
            difference.extra = extra(&firsts, number);
            difference.sides = (sides.into_iter().zip(&firsts))
                .map(|((_, ranks), first)| {
                    side(evidence, ranks, first.entries.get(&number).copied())
                })
                .collect();
            return Some(difference);
        }
        let agreed =
            histories.iter().filter_map(|h| Some((h.rank, h.entries.get(&number)?.sequence)));
        difference.agreed_until.extend(agreed);
        difference.number = number + 2;
    }
    // Some rank is so far ahead that what it did at this point is gone.
    let is_ahead = histories.iter().any(|history| history.before(end).is_none());
    (is_ahead && !shortest.is_in_last_entry())
        .then_some(Difference { lost_until: Some(end + 1), ..difference })
}

fn side(evidence: &Evidence, ranks: Vec<u32>, entry: Option<&CollectiveEntry>) -> Side {
    Side {
        call: entry.map(|entry| entry.call.clone()),
        object: entry.map(|entry| entry.object.clone()).filter(|object| !object.is_empty()),
        shape: entry.and_then(|entry| entry.shape.clone()),
        source: entry.and_then(|entry| evidence.rank(ranks[0]).lines.get(&entry.caller).cloned()),
        ranks,
    }
}

fn what_differs(sides: &[&History], number: u64) -> Vec<&'static str> {
    let entries: Option<Vec<_>> = sides.iter().map(|side| side.entries.get(&number)).collect();
    let makes = |side: &&History, entry: &CollectiveEntry| {
        side.entries.range(number..).any(|(_, later)| identity(later) == identity(entry))
    };
    if entries.as_ref().is_some_and(|entries| {
        entries.iter().all(|entry| sides.iter().all(|side| makes(side, entry)))
    }) {
        return vec!["order"];
    }
    let Some(entries) =
        entries.filter(|entries| entries.iter().all(|entry| entry.call == entries[0].call))
    else {
        return vec!["call"];
    };
    let differs = |&argument: &usize| {
        entries
            .iter()
            .any(|entry| entry.argument_hashes[argument] != entries[0].argument_hashes[argument])
    };
    (0..ARGUMENTS.len()).filter(differs).map(|argument| ARGUMENTS[argument]).collect()
}

/// One of two sides made an extra call if the other then stopped, closed, or did what this one did
/// next; and not also the other way about, which is the same calls in another order.
fn extra(sides: &[&History], number: u64) -> Option<Extra> {
    let &[a, b] = sides else { return None };
    let went_alone = |entry: &CollectiveEntry, other: &History| {
        let theirs = other.before(number).map(|(_, independent)| independent);
        is_transfer(&entry.call)
            && theirs == Some(entry.argument_hashes[argument::NAME])
            && entry.independent != entry.argument_hashes[argument::NAME]
    };
    let is_extra = |this: &History, other: &History| {
        let Some(entry) = this.entries.get(&number).filter(|entry| !closes(entry)) else {
            return false;
        };
        let next = this.entries.get(&(number + 1)).map(|next| identity(next));
        other.entries.get(&number).is_none_or(|theirs| {
            closes(theirs) || went_alone(entry, other) || Some(identity(theirs)) == next
        })
    };
    let (side, this, other) = match (is_extra(a, b), is_extra(b, a)) {
        (true, false) => (0, a, b),
        (false, true) => (1, b, a),
        _ => return None,
    };
    let entry = this.entries.get(&number)?;
    let earlier = this.entries.range(..number).map(|(_, earlier)| earlier);
    let is_whole = earlier.clone().count() as u64 == number;
    let same = earlier.filter(|earlier| identity(earlier) == identity(entry)).count() as u64;
    Some(Extra {
        side,
        earlier: is_whole.then_some(same),
        others_independent: went_alone(entry, other),
    })
}

impl Side {
    /// The call in words, such as `H5Dcreate2 on /d [10] at app.c:12`.
    pub fn action(&self) -> String {
        let Some(call) = &self.call else { return "no further collective call".into() };
        let parts = [(" on ", &self.object), (" ", &self.shape), (" at ", &self.source)];
        let parts = parts
            .into_iter()
            .filter_map(|(joint, part)| Some(format!("{joint}{}", part.as_ref()?)));
        call.clone() + &parts.collect::<String>()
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
