//! Puts a hang into words: who waits for whom, which is observed; and why, which is inferred.

mod failures;
mod histories;
mod waits;

use super::Cause;
use super::graph;
use super::groups::{Group, by_key};
use super::history::{self, Difference};
use crate::evidence::record::{Kind, Operation, doubt};
use crate::evidence::{Evidence, WaitsFor};
use crate::util::text;
use failures::{abandoned_open, inner_errors, lone_failure};
use histories::mistake;
use waits::{skipped_fence, unmatched, wrong_tag};

#[derive(Default)]
pub struct Explanation {
    pub observed: Vec<String>,
    pub difference: Option<Difference>,
    pub cause: Option<Cause>,
}

/// Who waits where, in one sentence.
pub fn waits(groups: &[Group]) -> String {
    sentence(groups, |_| &[])
}

/// Who waits where and for whom, in one sentence.
pub fn waits_for_whom(groups: &[Group]) -> String {
    sentence(groups, |group| &group.waits_for)
}

fn sentence(groups: &[Group], awaited: fn(&Group) -> &[u32]) -> String {
    let keyed = groups.iter().flat_map(|group| {
        let Group { hdf5_call, mpi_call, object, error, ended, .. } = group;
        let key = (awaited(group), hdf5_call, mpi_call, object, error, ended);
        group.ranks.iter().map(move |&rank| (rank, key))
    });
    let mut keyed: Vec<_> = keyed.collect();
    // The ranks that went wrong come first.
    keyed.sort_by_key(|&(rank, (.., error, _))| (error.is_none(), rank));
    let clauses =
        by_key(keyed).into_iter().map(|((others, hdf5, mpi, object, error, ended), ranks)| {
            let (who, one) = (text::ranks(&ranks), ranks.len() == 1);
            let on = object.as_ref().map(|object| format!(" on {object}")).unwrap_or_default();
            let (wait, be) = if one { ("waits", "is") } else { ("wait", "are") };
            let wait = match others {
                [] => wait.into(),
                others => format!("{wait} for {}", text::ranks(others)),
            };
            match (ended, hdf5, mpi, error) {
                (Some(ended), ..) => format!("{who} {ended}"),
                (_, Some(hdf5), Some(mpi), Some(error)) => {
                    format!("{who} failed inside {hdf5} ({error}) and {wait} in {mpi}{on}")
                }
                (_, Some(hdf5), Some(mpi), None) => {
                    format!("{who} {wait} in {mpi}{on}, inside {hdf5}")
                }
                (_, None, Some(mpi), _) => format!("{who} {wait} in {mpi}{on}"),
                (_, Some(hdf5), None, _) => format!("{who} {be} inside {hdf5}"),
                (_, None, None, _) => format!("{who} {be} outside HDF5 and MPI"),
            }
        });
    text::some_of(clauses)
}

/// Explains a deadlock, or without one a stall.
pub fn explain(evidence: &Evidence, deadlock: Option<&WaitsFor>) -> Explanation {
    let ranks = deadlock.map_or_else(|| evidence.ranks_where(|_| true), graph::core);
    let has_gaps = evidence.any_doubt(doubt::GAPS_IN_HISTORY);
    // In a stall, a rank that has made fewer calls may just be the one that is stuck.
    let is_sound = |difference: &Difference| {
        (deadlock.is_some() && !has_gaps)
            || (!difference.sides.is_empty()
                && difference.sides.iter().all(|side| side.call.is_some()))
    };
    let difference = history::first_difference(evidence, &ranks).filter(is_sound);
    let failure = lone_failure(evidence, &ranks, difference.as_ref());

    let mut observed: Vec<_> = difference.iter().map(Difference::to_string).collect();
    observed.extend(failure.as_ref().map(|(ranks, failure)| {
        let line = evidence.rank(ranks[0]).lines.get(&failure.caller);
        let at = line.map(|line| format!(", at {line}")).unwrap_or_default();
        format!("on {}{at}, {failure}", text::ranks(ranks))
    }));
    if has_gaps {
        observed.push(
            "some collective HDF5 calls were on objects that the recorder couldn't follow".into(),
        );
    }
    if deadlock.is_none() {
        observed.extend(doubts(evidence));
    }

    let after_failure = || {
        let (ranks, failure) = failure.as_ref()?;
        Some(Cause::AfterFailure { ranks: ranks.clone(), failure: (*failure).clone() })
    };
    let of_history = |difference: &Difference| {
        // A failure explains a call that is missing. Ranks whose arguments differ were apart already.
        let is_missing = difference.differs_in.iter().all(|argument| argument == "call");
        after_failure().filter(|_| is_missing).or_else(|| mistake(difference))
    };
    // What goes wrong after a rank has dropped out of the call that the others are in follows from that.
    let is_awaited =
        |call: &str| ranks.iter().any(|&rank| evidence.rank(rank).calls().0 == Some(call));
    let has_dropped_out = failure.as_ref().is_some_and(|(_, failure)| is_awaited(&failure.call));
    // The surest and earliest first.
    let cause = (deadlock.and_then(|_| wrong_tag(evidence, &ranks)))
        .or_else(|| of_history(difference.as_ref()?))
        .or_else(|| after_failure().filter(|_| has_dropped_out))
        .or_else(|| inner_errors(evidence, &ranks))
        .or_else(|| abandoned_open(evidence, &ranks))
        .or_else(|| deadlock.and_then(|_| skipped_fence(evidence)))
        .or_else(after_failure)
        .or_else(|| unmatched(evidence, deadlock?, &ranks));
    Explanation { observed, difference, cause }
}

/// Why a stall couldn't be proved a deadlock, as far as the records show.
pub fn doubts(evidence: &Evidence) -> Vec<String> {
    let having = |test: &dyn Fn(&crate::evidence::record::Record) -> bool, words: &str| {
        let ranks = evidence.ranks_where(|rank| rank.record().is_some_and(test));
        (!ranks.is_empty())
            .then(|| format!("no deadlock was proved: on {}, {words}", text::ranks(&ranks)))
    };
    let is_unknown = |op: &Operation| op.kind == Kind::Unknown;
    let doubts = [
        having(
            &|r| r.has(doubt::THREAD_MULTIPLE) && r.free_threads > 0 && r.waits().next().is_some(),
            "another thread could still call MPI",
        ),
        having(
            &|r| {
                r.waits()
                    .any(|(_, c)| c.operations.is_empty() || c.operations.iter().any(is_unknown))
            },
            "the recorder can't tell what the call waits for",
        ),
        having(
            &|r| r.has(doubt::UNMODELLED_CALL),
            "the program has made a call that the recorder has no model of, or one from a callback",
        ),
        having(
            &|r| !r.finished && r.waits().next().is_none(),
            "the program is polling, or waiting outside MPI",
        ),
    ];
    doubts.into_iter().flatten().collect()
}
