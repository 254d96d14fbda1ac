//! Each rank's last calls, with the one at which it parted from the others.
//!
//! That is the first collective HDF5 call on which the ranks differ. If they agree on all of those,
//! it is the first collective MPI call that some other member of its communicator or file hasn't made.

use std::collections::HashMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Diagnosis;
use super::groups::by_key;
use super::history::Difference;
use crate::evidence::Evidence;
use crate::evidence::calls::counted_as;
use crate::evidence::record::{CollectiveEntry, Record};

/// With more ranks than this, one stands for each group.
const MAX_RANKS: usize = 16;
const MAX_LANES: usize = 5;
/// The calls that are kept before the difference, after it, and at the end.
const BEFORE: usize = 5;
const AFTER: usize = 2;
const LAST: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lane {
    pub ranks: Vec<u32>,
    /// Whether the calls are only known to be those of the first of the ranks.
    pub is_sample: bool,
    /// In the order in which they began.
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Call {
    /// Empty where `object` is a remark, in place of a call that is unknown or was never made.
    pub call: String,
    pub object: String,
    /// Whether the HDF5 call above it made it.
    pub nested: bool,
    pub failed: bool,
    pub under_way: bool,
    /// How often it was made again at once.
    pub repeats: u32,
    /// Whether it is the first difference, and whether calls just before it are left out.
    pub differs: bool,
    pub after_gap: bool,
}

impl Call {
    fn new(call: &str, object: &str) -> Self {
        Self { call: call.into(), object: object.into(), ..Self::default() }
    }
}

pub fn lanes(evidence: &Evidence, diagnosis: &Diagnosis) -> Vec<Lane> {
    let difference = diagnosis.first_difference.as_ref().filter(|found| !found.sides.is_empty());
    let sides = difference.iter().flat_map(|difference| difference.sides.iter().enumerate());
    let sides: HashMap<_, _> =
        sides.flat_map(|(index, side)| side.ranks.iter().map(move |&rank| (rank, index))).collect();
    // Only in a hang have the others had the time to make a call too.
    let laggards = diagnosis.kind.filter(|_| diagnosis.first_difference.is_none());
    let laggards = laggards.map(|_| Laggards::of(evidence)).unwrap_or_default();
    let calls = |rank| {
        let record = evidence.rank(rank).record()?;
        Some(shortened(match difference.filter(|_| sides.contains_key(&rank)) {
            Some(difference) => around(difference, record),
            None => last_calls(record, &laggards),
        }))
    };

    let is_sample = evidence.ranks.len() > MAX_RANKS;
    let groups = diagnosis.groups.iter().enumerate();
    let members = groups.flat_map(|(index, group)| group.ranks.iter().map(move |&r| (r, index)));
    let members = members.filter(|&(rank, _)| evidence.rank(rank).record().is_some());
    let keyed = members
        .map(|(rank, group)| (rank, (group, sides.get(&rank), (!is_sample).then(|| calls(rank)))));
    let classes = by_key(keyed);
    // Each group gets a lane before any gets a second.
    let mut turns = HashMap::new();
    let mut turn = |group, side| *turns.entry((group, side)).and_modify(|n| *n += 1).or_insert(0);
    let order =
        classes.iter().enumerate().map(|(at, ((group, side, _), _))| (turn(*group, *side), at));
    let chosen = order.sorted().take(MAX_LANES).map(|(_, at)| at).sorted();
    let lane = |ranks: &Vec<u32>| {
        let is_sample = is_sample && ranks.len() > 1;
        Some(Lane { calls: calls(ranks[0])?, ranks: ranks.clone(), is_sample })
    };
    chosen.filter_map(|at| lane(&classes[at].1)).collect()
}

/// For each channel and collective call on it: the least number of times that a member has made it.
#[derive(Default)]
struct Laggards<'a>(HashMap<(u64, &'a str), u32>);

impl<'a> Laggards<'a> {
    fn of(evidence: &'a Evidence) -> Self {
        let channels =
            || evidence.ranks.iter().filter_map(|r| r.record()).flat_map(|r| &r.channels);
        let members = channels().counts_by(|channel| channel.id);
        let mut counts = HashMap::new();
        for channel in channels() {
            for (call, &times) in &channel.entered {
                let (makers, least) = counts.entry((channel.id, &**call)).or_insert((0, times));
                (*makers, *least) = (*makers + 1, times.min(*least));
            }
        }
        let least = |(key @ (id, _), (makers, least))| {
            (key, if makers == members[&id] { least } else { 0 })
        };
        Self(counts.into_iter().map(least).collect())
    }

    /// The first of a rank's calls that another member lacks: its index, unless it is long past.
    fn first_lead(&self, record: &Record, calls: &[(Call, u64)]) -> Option<Option<usize>> {
        let leads = record.channels.iter().flat_map(|channel| {
            channel.entered.iter().filter_map(move |(name, &times)| {
                let lead = times.checked_sub(self.0.get(&(channel.id, &**name))? + 1)?;
                let made = calls
                    .iter()
                    .positions(|(call, on)| *on == channel.id && counted_as(&call.call) == name);
                Some(made.rev().nth(lead as usize))
            })
        });
        leads.min()
    }
}

/// The calls in the recorder's ring, and then those under way.
fn last_calls(record: &Record, laggards: &Laggards) -> Vec<Call> {
    let mut calls: Vec<(Call, u64)> = Vec::new();
    // The ring lists an HDF5 call when it ends, after the MPI calls that it made.
    let mut outer_at = 0;
    let mut add = |call: Call, channel| match call.nested {
        true => calls.push((call, channel)),
        false => {
            let at = if call.call.starts_with("H5") { outer_at } else { calls.len() };
            calls.insert(at, (call, channel));
            outer_at = calls.len();
        }
    };
    for done in &record.past.recent {
        let call = Call::new(&done.call, &done.object);
        add(Call { nested: done.nested, failed: done.failed, ..call }, done.channel);
    }
    if let Some(thread) = record.foremost() {
        if let Some(hdf5) = &thread.hdf5 {
            let call = Call::new(&hdf5.entry.call, &hdf5.entry.object);
            add(Call { under_way: true, failed: hdf5.error.is_some(), ..call }, 0);
        }
        if let Some(mpi) = &thread.mpi {
            let call = Call::new(&mpi.call, record.object_of(mpi).unwrap_or(""));
            let channel = mpi.operations.first().map_or(0, |operation| operation.channel);
            add(Call { under_way: true, nested: thread.hdf5.is_some(), ..call }, channel);
        }
    }
    let termination = laggards.first_lead(record, &calls);
    let mut calls = calls.into_iter().map(|(call, _)| call).collect_vec();
    match termination {
        Some(Some(at)) => calls[at].differs = true,
        Some(None) => {
            calls.first_mut().into_iter().for_each(|first| first.after_gap = true);
            calls.insert(
                0,
                Call { differs: true, ..Call::new("", "further back than the recorder keeps") },
            );
        }
        None => {}
    }
    calls
}

/// The collective HDF5 calls on the file up to the difference and beyond, and then those under way.
fn around(difference: &Difference, record: &Record) -> Vec<Call> {
    let current = record.foremost().and_then(|thread| thread.hdf5.as_ref());
    let is_current = |entry: &CollectiveEntry| {
        current.is_some_and(|call| call.in_history && call.entry.sequence == entry.sequence)
    };
    let (mut calls, mut next) = (Vec::new(), 0);
    for entry in record.entries_on(difference.channel) {
        let object = [&entry.object].into_iter().chain(&entry.shape).join(" ");
        calls.push(Call {
            failed: record.past.failures.iter().any(|failure| failure.sequence == entry.sequence),
            under_way: is_current(entry),
            differs: entry.number + 1 == difference.number,
            after_gap: entry.number != next,
            ..Call::new(&entry.call, &object)
        });
        next = entry.number + 1;
    }
    if next < difference.number {
        calls.push(Call { differs: true, ..Call::new("", "no further collective call") });
    }
    let has_outer = calls.iter().any(|call| call.under_way);
    let present = last_calls(record, &Laggards::default()).into_iter();
    calls.extend(present.filter(|call| call.under_way && (call.nested || !has_outer)));
    calls
}

/// Folds repeats, and keeps the calls about the difference and at the end, with those that made them.
fn shortened(calls: Vec<Call>) -> Vec<Call> {
    let folded = calls.into_iter().dedup_with_count();
    let calls =
        folded.map(|(times, call)| Call { repeats: times as u32 - 1, ..call }).collect_vec();
    let last = calls.len().saturating_sub(1);
    let termination =
        calls.iter().position(|call| call.differs).unwrap_or(last.saturating_sub(LAST));
    let after =
        if calls.get(termination).is_some_and(|call| call.call.is_empty()) { 0 } else { AFTER };
    let is_near =
        |at: usize| (at + BEFORE >= termination && at <= termination + after) || at + LAST > last;
    let caller = |at: usize| calls[..=at].iter().rposition(|call| !call.nested);
    let kept = (0..calls.len()).filter(|&at| is_near(at)).flat_map(|at| [caller(at), Some(at)]);
    let mut next = 0;
    let keep = |at: usize| {
        let is_after_gap = std::mem::replace(&mut next, at + 1) != at;
        Call { after_gap: is_after_gap || calls[at].after_gap, ..calls[at].clone() }
    };
    kept.flatten().sorted().dedup().map(keep).collect()
}
