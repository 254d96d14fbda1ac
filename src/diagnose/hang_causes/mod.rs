//! Puts a hang into words: who waits for whom, which is observed; and why, which is inferred.

mod failures;
mod histories;
mod libraries;
mod waits;

use super::groups::{CLOSING, Group, by_key};
use super::history::{self, Difference};
use super::{Cause, end_causes, graph, relevance};
use crate::evidence::record::{Kind, Operation, doubt};
use crate::evidence::{Evidence, WaitsFor};
use crate::util::text;
use failures::{abandoned_open, inner_errors, lone_failure};
use histories::{mistake, without_difference};
use libraries::{failed_inside_library, inside_library};
pub use waits::different_sizes;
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
        let Group { mpi_call, object, error, ended, .. } = group;
        let key = (
            awaited(group),
            (group.library_call(), group.hdf5_words()),
            mpi_call,
            object,
            error,
            ended,
        );
        group.ranks.iter().map(move |&rank| (rank, key))
    });
    let mut keyed: Vec<_> = keyed.collect();
    // The ranks that went wrong come first.
    keyed.sort_by_key(|&(rank, (.., error, _))| (error.is_none(), rank));
    let clauses = by_key(keyed).into_iter().map(
        |((others, (library, hdf5), mpi, object, error, ended), ranks)| {
            let (who, one) = (text::ranks(&ranks), ranks.len() == 1);
            let on = object.as_ref().map(|object| format!(" on {object}")).unwrap_or_default();
            let (wait, be) = if one { ("waits", "is") } else { ("wait", "are") };
            let wait = match others {
                [] => wait.into(),
                others => format!("{wait} for {}", text::ranks(others)),
            };
            let inside = match (library, hdf5) {
                (None, Some(CLOSING)) => Some(format!("while {CLOSING}")),
                (None, None) => None,
                _ => Some(format!("inside {}", text::join(library.into_iter().chain(hdf5), " > "))),
            };
            match (ended, inside, mpi, error) {
                (Some(ended), ..) => format!("{who} {ended}"),
                (_, Some(inside), Some(mpi), Some(error)) => {
                    format!("{who} failed {inside} ({error}) and {wait} in {mpi}{on}")
                }
                (_, Some(inside), Some(mpi), None) => {
                    format!("{who} {wait} in {mpi}{on}, {inside}")
                }
                (_, None, Some(mpi), _) => format!("{who} {wait} in {mpi}{on}"),
                (_, Some(inside), None, _) => {
                    format!("{who} {be} {}", inside.trim_start_matches("while "))
                }
                (_, None, None, _) => format!("{who} {be} outside HDF5 and MPI"),
            }
        },
    );
    text::some_of(clauses)
}

/// The ranks that a hang is about.
pub fn involved(evidence: &Evidence, deadlock: Option<&WaitsFor>) -> Vec<u32> {
    deadlock.map_or_else(|| evidence.ranks_where(|_| true), graph::core)
}

/// Explains a deadlock, which may be only a likely one; or without one, a stall.
pub fn explain(evidence: &Evidence, deadlock: Option<&WaitsFor>) -> Explanation {
    let (ranks, gaps) = (involved(evidence, deadlock), gaps(evidence));
    // In a stall, a rank that has made fewer calls may just be the one that is stuck.
    let is_sound = |difference: &Difference| {
        let have_calls =
            !difference.sides.is_empty() && difference.sides.iter().all(|side| side.call.is_some());
        (deadlock.is_some() || have_calls)
            && (gaps.is_empty() || (have_calls && difference.differs_in != ["call"]))
    };
    let difference = history::first_difference(evidence, &ranks).filter(is_sound);
    let skip = difference.as_ref().filter(|_| deadlock.is_some() && gaps.is_empty());
    let skip = skip.and_then(|difference| history::later_skip(evidence, &ranks, difference));
    // The first difference, unless the ranks have got over it.
    let live = difference.as_ref().filter(|_| skip.is_none());
    let failure = lone_failure(evidence, &ranks, live);
    let observed =
        difference.iter().map(Difference::to_string).chain(failure.iter().map(|it| it.to_string()));
    let observed = observed.chain(gaps.iter().cloned()).collect();

    // A failure or an exception explains a call that is missing. Ranks whose arguments differ were apart already.
    let is_missing = live.is_none_or(|it| it.differs_in.iter().all(|argument| argument == "call"));
    let after_failure = || failure.clone().map(Cause::AfterFailure);
    let exception = || {
        let mut raised =
            relevance::exception(evidence, &ranks).filter(|it| it.ranks.len() < ranks.len())?;
        raised.sequel = Some(relevance::sequel(evidence.rank(raised.ranks[0]), raised.ranks.len()));
        Some(Cause::Exception(raised))
    };
    // A call of the program's own that has failed first may be why the library's has.
    let of_library = || {
        failure.as_ref().is_none_or(|it| it.call.high_level.is_some()).then_some(())?;
        failed_inside_library(evidence, difference.as_ref()?)
    };
    let of_history = || match skip {
        Some([made, skipped]) => after_failure().or(Some(Cause::SkippedCall { made, skipped })),
        None => {
            let difference = live?;
            let inside = inside_library(difference);
            let is_librarys = inside.as_ref().is_some_and(|cause| cause.blame().is_some());
            after_failure()
                .filter(|_| is_missing && !is_librarys)
                .or(inside)
                .or_else(|| mistake(difference))
        }
    };
    // What goes wrong after a rank has dropped out of the call that the others are in follows from that.
    let is_awaited =
        |call: &str| ranks.iter().any(|&rank| evidence.rank(rank).calls().0 == Some(call));
    let has_dropped_out = failure.as_ref().is_some_and(|failure| is_awaited(&failure.call.call));
    let of_waits = deadlock.and_then(|deadlock| unmatched(evidence, deadlock, &ranks));
    // No earlier failure makes such a thing of right calls.
    let is_plain = |cause: &Cause| {
        matches!(
            cause,
            Cause::AllSend(_) | Cause::DifferentRoots { .. } | Cause::DifferentSizes { .. }
        )
    };
    // The surest and earliest first.
    let cause = (failure.as_ref().and_then(|_| end_causes::leak(evidence)))
        .or_else(|| exception().filter(|_| is_missing))
        .or_else(|| deadlock.and_then(|_| wrong_tag(evidence, &ranks)))
        .or_else(of_library)
        .or_else(of_history)
        .or_else(|| after_failure().filter(|_| has_dropped_out))
        .or_else(|| inner_errors(evidence, &ranks))
        .or_else(|| abandoned_open(evidence, &ranks))
        .or_else(|| deadlock.and_then(|_| skipped_fence(evidence)))
        .or_else(|| of_waits.clone().filter(is_plain))
        .or_else(after_failure)
        .or(of_waits)
        .or_else(|| without_difference(evidence, &ranks).filter(|_| gaps.is_empty()));
    Explanation { observed, difference, cause }
}

/// What is missing from the histories, in words.
fn gaps(evidence: &Evidence) -> Vec<String> {
    let gaps = [
        (
            doubt::GAPS_IN_HISTORY,
            "some collective HDF5 calls were on objects that the recorder couldn't follow",
        ),
        (
            doubt::UNKNOWN_HDF5_CALL,
            "the history has a gap: HDF5 made collective MPI calls inside a call that the recorder didn't see",
        ),
    ];
    gaps.into_iter()
        .filter(|&(doubt, _)| evidence.any_doubt(doubt))
        .map(|(_, words)| words.into())
        .collect()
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
            &|r| r.has_thread_that_may_call() && r.waits().next().is_some(),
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
