//! Puts ranks that are in the same place together.

use std::collections::HashMap;
use std::hash::Hash;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::graph;
use crate::evidence::backtrace::Frame;
use crate::evidence::{Ending, Evidence, Liveness, Origin, Rank, WaitsFor, WhyNotStalled, calls};

/// Groups after so many have no backtrace and no long list of whom they wait for; every rank may be its own.
const MAX_WHOLE: usize = 256;
/// What a rank is doing if it waits in [`calls::RELEASE`].
pub const CLOSING: &str = "closing the file";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Group {
    pub ranks: Vec<u32>,
    pub hdf5_call: Option<String>,
    pub mpi_call: Option<String>,
    /// The communicator, file or window that the MPI call is on.
    pub object: Option<String>,
    /// In a deadlock or a timeout: the ranks that these wait for.
    pub waits_for: Vec<u32>,
    /// What has gone wrong within the HDF5 call.
    pub error: Option<String>,
    #[serde(flatten)]
    pub origin: Origin,
    /// The test that pytest is running.
    pub test: Option<String>,
    /// How these ranks ended, if they did.
    pub ended: Option<String>,
    /// The backtrace that they share, innermost frame first.
    pub frames: Vec<Frame>,
}

impl Group {
    /// The group of one rank, less its number and its backtrace.
    fn of(rank: &Rank, evidence: &Evidence) -> Self {
        let record = rank.record();
        let thread = record.and_then(|record| record.foremost());
        let is_done = record.is_some_and(graph::is_done) || rank.exit().is_some();
        let (hdf5_call, mpi_call) =
            if is_done && !rank.has_crashed() && rank.fatal_error().is_none() {
                (None, None)
            } else {
                rank.calls()
            };
        // A poll loop is caught inside or outside its poll by chance.
        let is_still = matches!(
            evidence.ending,
            Ending::OutOfTime(
                Liveness::Stalled(_) | Liveness::Uncertain(WhyNotStalled::Polling, _)
            )
        );
        let poll =
            record.and_then(|record| record.last_poll.as_deref()).filter(|_| is_still && !is_done);
        Self {
            hdf5_call: hdf5_call.map(String::from),
            mpi_call: mpi_call.or(poll).filter(|&call| call != "MPI_Abort").map(String::from),
            object: record
                .zip(thread)
                .and_then(|(r, thread)| {
                    r.object_of(thread.mpi.as_ref().filter(|call| !call.is_poll)?)
                })
                .map(String::from),
            error: thread.and_then(|thread| thread.hdf5.as_ref()?.error.clone()),
            origin: if evidence.intent.is_none() { rank.origin() } else { Origin::default() },
            test: rank.python.test.clone(),
            ended: rank.failed_end().or(is_done.then(|| "finished".into())),
            ..Self::default()
        }
    }

    /// The calls of HDF5 and MPI that the ranks are in, such as `H5Fopen > MPI_File_sync`.
    pub fn calls(&self) -> Option<String> {
        nested([&self.hdf5_call, &self.mpi_call].map(Option::as_deref))
    }

    /// The call into another library that those are in.
    pub fn library_call(&self) -> Option<&str> {
        let is_outer =
            |&call: &&str| self.calls().is_some() && self.hdf5_call.as_deref() != Some(call);
        self.origin.library_call.as_deref().filter(is_outer)
    }

    /// The HDF5 call, by its name unless that means nothing to the user.
    pub fn hdf5_words(&self) -> Option<&str> {
        self.hdf5_call.as_deref().map(|call| if call == calls::RELEASE { CLOSING } else { call })
    }

    /// Where the ranks are, as a signature of version 1 has it.
    pub fn plain_place(&self) -> String {
        self.with_end(self.calls())
    }

    /// Where the ranks are, in a few words.
    pub fn place(&self) -> String {
        self.with_end(nested([self.library_call(), self.hdf5_words(), self.mpi_call.as_deref()]))
    }

    fn with_end(&self, calls: Option<String>) -> String {
        match (&self.ended, calls) {
            (Some(ended), Some(calls)) => format!("{ended} in {calls}"),
            (Some(ended), None) => ended.clone(),
            (None, Some(calls)) => calls,
            (None, None) => "outside HDF5 and MPI".into(),
        }
    }

    /// The program's line and pytest's test, to follow the place. It may be empty.
    pub fn line(&self) -> String {
        self.origin.at()
            + &self.test.as_ref().map(|test| format!(", in {test}")).unwrap_or_default()
    }
}

fn nested<const N: usize>(calls: [Option<&str>; N]) -> Option<String> {
    Some(calls.into_iter().flatten().join(" > ")).filter(|calls| !calls.is_empty())
}

/// The ranks with each key, in the order in which the keys first come.
pub fn by_key<K: Clone + Eq + Hash>(
    keyed: impl IntoIterator<Item = (u32, K)>,
) -> Vec<(K, Vec<u32>)> {
    let mut classes: Vec<(K, Vec<u32>)> = Vec::new();
    let mut index = HashMap::new();
    for (rank, key) in keyed {
        let at = *index.entry(key).or_insert_with_key(|key: &K| {
            classes.push((key.clone(), Vec::new()));
            classes.len() - 1
        });
        classes[at].1.push(rank);
    }
    classes
}

/// Groups the ranks that anything is known about.
pub fn by_backtrace(evidence: &Evidence) -> Vec<Group> {
    // Where a rank died matters to the last frame; where it spins doesn't.
    fn frames(rank: &Rank) -> &[Frame] {
        let frames = rank
            .backtrace
            .as_ref()
            .map(|b| if rank.has_crashed() { &*b.frames } else { b.steady_frames() });
        frames.unwrap_or_default()
    }
    let waits_for = match &evidence.ending {
        Ending::Deadlocked(waits_for) => waits_for,
        Ending::OutOfTime(Liveness::Moving | Liveness::Uncertain(..)) => {
            &graph::awaited(&evidence.records())
        }
        _ => &WaitsFor::new(),
    };
    let awaited = |rank: &u32| waits_for.get(rank);
    let is_known = |(_, rank): &(u32, &Rank)| {
        rank.backtrace.is_some() || rank.record().is_some() || rank.exit().is_some()
    };
    let keyed = evidence.numbered().filter(is_known).map(|(number, rank)| {
        let functions: Vec<_> = frames(rank).iter().map(|frame| &frame.function).collect();
        (number, (Group::of(rank, evidence), functions, awaited(&number).is_some()))
    });
    let group = |(index, ((group, ..), ranks)): (usize, ((Group, _, _), Vec<u32>))| {
        let is_whole = index < MAX_WHOLE;
        let sets =
            ranks.iter().filter_map(awaited).filter(|set| is_whole || set.len() <= MAX_WHOLE);
        let frames = if is_whole { frames(evidence.rank(ranks[0])).to_vec() } else { Vec::new() };
        Group { waits_for: graph::union(sets).collect(), ranks, frames, ..group }
    };
    by_key(keyed).into_iter().enumerate().map(group).collect()
}

/// At most `limit` ranks, in order: the first of each group, then the second, and so on up to `each`.
/// Within a group, every host gets a turn before any gets another.
pub fn sample(evidence: &Evidence, groups: &[Group], each: usize, limit: usize) -> Vec<u32> {
    let turns = groups.iter().flat_map(|group| {
        let hosts = by_key(group.ranks.iter().map(|&rank| (rank, evidence.rank(rank).host())));
        let turns = hosts.into_iter().flat_map(|(_, ranks)| ranks.into_iter().enumerate());
        turns.k_smallest(each.min(limit)).map(|(_, rank)| rank).enumerate()
    });
    turns.k_smallest(limit).map(|(_, rank)| rank).sorted().collect()
}

/// The ranks that `describe` puts in the same words, by whatever path they got there.
pub fn merge<'a, K: Clone + Eq + Hash>(
    groups: &'a [Group],
    describe: impl Fn(&'a Group) -> K,
) -> Vec<(K, Vec<u32>)> {
    let described = groups.iter().flat_map(|group| {
        let key = describe(group);
        group.ranks.iter().map(move |&rank| (rank, key.clone()))
    });
    let mut described: Vec<_> = described.collect();
    described.sort_by_key(|&(rank, _)| rank);
    by_key(described)
}
