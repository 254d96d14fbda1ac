//! The wait-for graph: which ranks can never go on, by what their recorders hold.
//!
//! Every rank that is waiting in MPI is first taken to be stuck. One is struck off whenever a rank
//! that isn't stuck could end its wait, or anything about that wait is unknown. Those that remain
//! wait only on each other, or on ranks that have finished.

mod needs;
mod rank_marks;
mod threads;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use itertools::Itertools;

use crate::evidence::WaitsFor;
use crate::evidence::record::{MpiCall, Operation, Record, Thread, doubt};
use needs::Need;
pub use needs::World;
use rank_marks::Marks;
use threads::Threads;

type Ranks = Rc<[u32]>;

/// A thread's call, with what each of its operations needs, where that is known.
type Wait<'a> = (&'a MpiCall, Vec<Option<Need>>);

pub struct Graph<'a> {
    records: &'a [Option<&'a Record>],
    /// For each rank that does nothing but wait.
    waits: BTreeMap<u32, Vec<Wait<'a>>>,
}

impl<'a> Graph<'a> {
    pub fn new(records: &'a [Option<&'a Record>]) -> Self {
        Self::with(records, &Threads::of(records))
    }

    /// The graph as it would be if the threads that aren't in MPI never called it.
    pub fn ignoring_threads(records: &'a [Option<&'a Record>]) -> Self {
        Self::with(records, &Threads::ignored(records))
    }

    fn with(records: &'a [Option<&'a Record>], threads: &Threads) -> Self {
        let world = World::new(records);
        let waiting = (0..).zip(records).filter_map(|(rank, record)| Some((rank, (*record)?)));
        let waiting =
            waiting.filter(|&(rank, record)| waits_in_sight(record) && !threads.may_go_on(rank));
        let waits = waiting.map(|(rank, record)| {
            let wait = |(thread, call): (&Thread, &'a MpiCall)| {
                let need = |op: &'a Operation| {
                    threads.restrict(rank, (thread, call), op, world.need(rank, op)?)
                };
                (call, call.operations.iter().map(need).collect())
            };
            (rank, record.waits().map(wait).collect())
        });
        Self { records, waits: waits.collect() }
    }

    /// The stuck ranks among those `eligible`. Without `patience`, only those whose waits MPI can't
    /// merely be slow to end.
    pub fn stuck(&self, eligible: impl Fn(u32) -> bool, patience: bool) -> WaitsFor {
        let suspects = self.waits.keys().copied().filter(|&rank| eligible(rank)).collect_vec();
        let mut inert = self.records.iter().map(|record| record.is_some_and(is_done)).collect_vec();
        suspects.iter().for_each(|&rank| inert[rank as usize] = true);
        let mut inert = Marks::new(inert);
        for &rank in &suspects {
            let sets = self
                .needs(rank)
                .flat_map(|need| need.could_help.iter().flatten().chain([&need.awaited]));
            sets.for_each(|set| inert.watch(set, rank));
        }
        let mut doubtful = suspects.clone();
        while let Some(rank) = doubtful.pop() {
            if inert.has(rank)
                && !self.waits[&rank]
                    .iter()
                    .all(|(call, needs)| is_stuck(call, needs, &inert, patience))
            {
                inert.remove(rank, &mut doubtful);
            }
        }
        let mut known = HashMap::new();
        let mut awaited = |rank| {
            let sets = self.needs(rank).map(|need| &need.awaited).collect_vec();
            let find =
                || union(sets.iter().copied()).filter(|&other| inert.has(other)).collect::<Ranks>();
            known
                .entry(sets.iter().copied().map(identity).collect_vec())
                .or_insert_with(find)
                .clone()
        };
        suspects
            .into_iter()
            .filter(|&rank| inert.has(rank))
            .map(|rank| (rank, awaited(rank)))
            .collect()
    }

    fn needs(&self, rank: u32) -> impl Iterator<Item = &Need> {
        self.waits[&rank].iter().flat_map(|(_, needs)| needs.iter().flatten())
    }
}

/// The ranks that are stuck unless another thread ends their waits; `None` if there are none.
pub fn likely(records: &[Option<&Record>]) -> Option<WaitsFor> {
    let has_threads = records.iter().flatten().any(|record| record.has_thread_that_may_call());
    has_threads
        .then(|| Graph::ignoring_threads(records).stuck(|_| true, true))
        .filter(|stuck| !stuck.is_empty())
}

/// For each waiting rank, the ranks that have yet to do their part, as far as that is known. They may
/// well be about to.
pub fn awaited(records: &[Option<&Record>]) -> WaitsFor {
    let (world, mut known) = (World::new(records), HashMap::new());
    let mut waits_for = WaitsFor::new();
    for (rank, record) in (0..).zip(records) {
        let operations = record.iter().flat_map(|it| it.waits()).flat_map(|(_, it)| &it.operations);
        let sets = operations.filter_map(|op| Some(world.need(rank, op)?.awaited)).collect_vec();
        if !sets.is_empty() {
            // The sets are kept, so that no other can get their addresses.
            let (_, all): &(_, Ranks) = known
                .entry(sets.iter().map(identity).collect_vec())
                .or_insert_with(|| (sets.clone(), union(sets.iter()).collect()));
            waits_for.insert(rank, all.clone());
        }
    }
    waits_for
}

/// A number that is the same for all who share a set.
fn identity(set: &Ranks) -> usize {
    Rc::as_ptr(set).addr()
}

/// The ranks in any of these sets, in order.
pub fn union<'a>(sets: impl Iterator<Item = &'a Ranks>) -> impl Iterator<Item = u32> {
    sets.unique_by(|set| identity(set)).flat_map(|set| set.iter().copied()).sorted().dedup()
}

/// Whether a rank will never communicate again.
pub fn is_done(record: &Record) -> bool {
    record.finished && record.waits().next().is_none()
}

/// Whether a rank waits, and the recorder sees all that it does.
fn waits_in_sight(record: &Record) -> bool {
    record.waits().next().is_some()
        && !record.has(doubt::UNRECORDED_THREADS | doubt::UNMODELLED_CALL)
}

fn is_stuck(call: &MpiCall, needs: &[Option<Need>], inert: &Marks, patience: bool) -> bool {
    let is_stuck = |need: &Need| match &need.could_help {
        _ if need.needs_patience && !patience => false,
        Some(sets) => sets.iter().all(|set| inert.has_all(set)),
        None => inert.has_any(&need.awaited),
    };
    let all = !needs.is_empty() && needs.iter().all(|need| need.as_ref().is_some_and(is_stuck));
    all || (!call.for_any && needs.iter().flatten().any(|need| need.is_firm && is_stuck(need)))
}

/// The heart of a deadlock: less the ranks that are merely queueing behind it, and with the finished
/// ranks that it waits for.
pub fn core(waits_for: &WaitsFor) -> Vec<u32> {
    // How many ranks still wait for each set, and in how many such sets each rank is.
    let mut waiters = waits_for.values().counts_by(identity);
    let sets = || waits_for.values().unique_by(|set| identity(set));
    let mut awaited = sets().flat_map(|set| set.iter().copied()).counts();
    let has_stuck: HashMap<_, _> = sets()
        .map(|set| (identity(set), set.iter().any(|rank| waits_for.contains_key(rank))))
        .collect();
    let mut core = waits_for.clone();
    let mut unawaited =
        core.keys().copied().filter(|rank| !awaited.contains_key(rank)).collect_vec();
    while let Some(rank) = unawaited.pop() {
        let Some(set) = waits_for.get(&rank).filter(|set| has_stuck[&identity(set)]) else {
            continue;
        };
        core.remove(&rank);
        if is_last(&mut waiters, identity(set)) {
            unawaited.extend(set.iter().filter(|&&other| is_last(&mut awaited, other)));
        }
    }
    union(core.values()).merge(core.keys().copied()).dedup().collect()
}

/// Counts one off.
fn is_last<K: Eq + std::hash::Hash>(counts: &mut HashMap<K, usize>, key: K) -> bool {
    *counts.entry(key).and_modify(|count| *count -= 1).or_default() == 0
}
