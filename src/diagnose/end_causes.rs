//! Why ranks have crashed, or ended with an error.

use itertools::Itertools;

use super::cause::Failure;
use super::history::Side;
use super::{Cause, groups, hang_causes, relevance};
use crate::evidence::calls::{self, Kind};
use crate::evidence::record::{Completed, FailedCall, Record};
use crate::evidence::{Evidence, Origin, Rank};
use crate::util::os::Exit;

/// With fewer communicators than this from one place, MPI can't have run out for a leak there.
const MANY: u32 = 256;

/// The cause of the end of `ranks`, which have ended badly; and facts that may or may not have to do with it.
pub fn explain(evidence: &Evidence, ranks: &[u32]) -> (Option<Cause>, Vec<String>) {
    let (number, rank) = (ranks[0], evidence.rank(ranks[0]));
    // The surest and earliest first.
    let cause = first_failures(evidence)
        .or_else(|| leak(evidence))
        .or_else(|| outside_mpi(evidence, ranks))
        .or_else(|| rank.fatal_error().and_then(|_| hang_causes::different_sizes(evidence, number)))
        .or_else(|| fatal_error(evidence, ranks))
        .or_else(|| {
            relevance::exception(evidence, ranks)
                .filter(|_| !rank.has_crashed())
                .map(Cause::Exception)
        })
        .or_else(|| large_memory_space(evidence, number))
        .or_else(|| {
            last_failure(rank)
                .map(|call| Cause::LastFailure(Failure::of(evidence, vec![number], call)))
        });
    // Libraries try many things that fail.
    let is_own = |call: &&FailedCall| rank.origin_of(call.caller).library_call.is_none();
    let earlier = rank.record().and_then(|record| record.past.failures.last()).filter(is_own);
    let earlier =
        earlier.map(|call| format!("earlier, {}", Failure::of(evidence, vec![number], call)));
    let sizes = rank.record().and_then(|record| record.past.crashed_transfer);
    let sizes = sizes.map(|it| {
        format!("on rank {number}, the transfer takes its buffer to hold {} elements", it.in_memory)
    });
    let observed = earlier.into_iter().chain(sizes).filter(|_| cause.is_none()).collect();
    (cause, observed)
}

/// The failed call that a rank has ended for. A fault in the program's own code follows from none.
fn last_failure(rank: &Rank) -> Option<&FailedCall> {
    let is_unrelated = rank.has_crashed()
        && rank.exit() != Some(Exit::Signal(libc::SIGABRT))
        && !rank.is_in_hdf5();
    relevance::unhandled(rank.record().filter(|_| !is_unrelated)?)
}

/// The first failed step of each rank.
pub fn first_failures(evidence: &Evidence) -> Option<Cause> {
    let failures = evidence.numbered().filter_map(|(n, rank)| Some((n, rank.first_failure()?)));
    let classes =
        groups::by_key(failures.map(|(rank, failure)| (rank, (&failure.call, &failure.class))));
    let failures = classes.into_iter().filter_map(|(_, ranks)| {
        let failure = evidence.rank(ranks[0]).first_failure()?.clone();
        Some((ranks, failure))
    });
    Some(failures.collect_vec()).filter(|all| !all.is_empty()).map(Cause::FailedSteps)
}

fn fatal_error(evidence: &Evidence, ranks: &[u32]) -> Option<Cause> {
    let met = |rank: u32| {
        let rank = evidence.rank(rank);
        Some((&rank.fatal_error()?.class, rank.calls().1, rank.origin()))
    };
    let ((_, call, origin), ranks) =
        groups::by_key(ranks.iter().filter_map(|&rank| Some((rank, met(rank)?))))
            .into_iter()
            .next()?;
    let error = evidence.rank(ranks[0]).fatal_error()?.clone();
    Some(Cause::FatalMpiError {
        ranks,
        call: call.unwrap_or("a call of MPI").into(),
        origin,
        error,
    })
}

/// MPI has failed to make a communicator, and one place in the program holds a great many.
pub fn leak(evidence: &Evidence) -> Option<Cause> {
    let holder =
        |rank: &Rank| rank.record()?.past.holder.clone().filter(|holder| holder.open >= MANY);
    let makes_one = |call: &str| {
        ["MPI_Comm_", "MPI_Cart_", "MPI_Win_create", "MPI_Win_allocate", "MPI_File_open"]
            .iter()
            .any(|it| call.starts_with(it))
    };
    let has_run_out = |rank: &Rank| {
        let Some(Record { past, .. }) = rank.record() else { return false };
        let errors = past
            .failures
            .iter()
            .map(|it| &it.reason)
            .chain(past.fatal_error.iter().map(|it| &it.text));
        past.recent.iter().any(|done| done.failed && makes_one(&done.call))
            || (past.fatal_error.is_some() && rank.calls().1.is_some_and(makes_one))
            || { errors }.any(|error| error.contains("Too many communicators"))
    };
    let ranks = evidence.ranks_where(|rank| holder(rank).is_some() && has_run_out(rank));
    let rank = evidence.rank(*ranks.first()?);
    let holder = holder(rank)?;
    Some(Cause::LeakedCommunicators {
        made: side(ranks, &holder.call, rank.origin_of(holder.caller)),
        open: holder.open,
    })
}

fn side(ranks: Vec<u32>, call: &str, origin: Origin) -> Side {
    Side { ranks, call: Some(call.into()), origin, ..Side::default() }
}

/// The call that a rank has ended in, if it has made that before `MPI_Init`.
pub fn call_before_init(rank: &Rank) -> Option<&str> {
    let (hdf5, mpi) = rank.calls();
    let is_early =
        |call: &&str| !call.contains("_Init") && !call.contains("_init") && rank.record().is_some();
    mpi.filter(|call| is_early(call) && !rank.started()).map(|mpi| hdf5.unwrap_or(mpi))
}

/// The first call that has gone wrong since `MPI_Finalize`, unless the rank has begun other work in HDF5 since.
fn call_after_finalize(rank: &Rank) -> Option<(&str, Origin)> {
    let record = rank.record()?;
    let start = record.past.finalized_after? + 1;
    let is_anew = |done: &Completed| ["H5Fopen", "H5Fcreate"].contains(&&*done.call);
    let failure = record.past.failures.iter().find(|failure| failure.sequence >= start);
    let uses_hdf5_anew = record.calls_since(start)?.iter().any(is_anew);
    match (rank.calls(), failure) {
        (_, Some(failure)) if !uses_hdf5_anew => {
            Some((&failure.call, rank.origin_of(failure.caller)))
        }
        ((hdf5, Some(mpi)), _) if !["MPI_Finalize", "MPI_Abort"].contains(&mpi) => {
            Some((hdf5.unwrap_or(mpi), rank.origin()))
        }
        ((Some(hdf5), None), _) if !uses_hdf5_anew && calls::kind(hdf5) == Some(Kind::Close) => {
            Some((hdf5, rank.origin()))
        }
        _ => None,
    }
}

fn outside_mpi(evidence: &Evidence, ranks: &[u32]) -> Option<Cause> {
    let first = |find: for<'a> fn(&'a Rank) -> Option<(&'a str, Origin)>| {
        let found = ranks.iter().filter_map(|&rank| Some((rank, find(evidence.rank(rank))?)));
        groups::by_key(found)
            .into_iter()
            .next()
            .map(|((call, origin), ranks)| side(ranks, call, origin))
    };
    let before = first(|rank| Some((call_before_init(rank)?, rank.origin())));
    before.map(Cause::BeforeInit).or_else(|| first(call_after_finalize).map(Cause::AfterFinalize))
}

fn large_memory_space(evidence: &Evidence, number: u32) -> Option<Cause> {
    let (rank, record) = (evidence.rank(number), evidence.rank(number).record()?);
    let sizes = record.past.crashed_transfer.filter(|sizes| sizes.in_memory > sizes.selected)?;
    let entry = &record.hdf5_call()?.entry;
    let transfer = Side {
        object: Some(entry.object.clone()),
        ..side(vec![number], &entry.call, rank.origin())
    };
    Some(Cause::LargeMemorySpace { transfer, sizes })
}
