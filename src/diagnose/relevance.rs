//! Tells the failed calls and the exceptions that a rank is still suffering from, from those that it has handled.

use itertools::Itertools;

use super::cause::{Failure, Raised};
use super::groups::CLOSING;
use crate::evidence::calls::{self, Kind};
use crate::evidence::record::{Completed, FailedCall, Record};
use crate::evidence::{Evidence, Origin, Rank};

/// Whether a call that has ended shows a program getting on with its HDF5 work, and not clearing up.
pub fn is_hdf5_work(done: &Completed) -> bool {
    let is_major =
        matches!(calls::kind(&done.call), Some(Kind::Plain | Kind::Transfer | Kind::Iteration));
    // A binding looks through its identifiers before it closes them.
    !done.failed && is_major && !done.call.starts_with("H5I")
}

/// The same for any work. To tell the other ranks of an error, a program makes a collective call.
pub fn is_work(done: &Completed) -> bool {
    let is_own_mpi_call = !done.failed && !done.nested && done.call.starts_with("MPI_");
    let clears_up = calls::is_collective(&done.call)
        || done.call.contains("_free")
        || done.call == "MPI_Finalize";
    is_hdf5_work(done) || (is_own_mpi_call && !clears_up)
}

/// Whether the rank has done no work since this call failed. No program makes a transfer or a close just to see whether it
/// can, so one of those is never taken for handled.
pub fn is_unhandled(record: &Record, failure: &FailedCall) -> bool {
    let is_no_probe = matches!(calls::kind(&failure.call), Some(Kind::Transfer | Kind::Close));
    record
        .calls_since(failure.sequence)
        .is_some_and(|since| is_no_probe || !since.iter().any(is_work))
}

/// The first failed call that a rank hasn't got over. Later ones tend to fail only for being handed its result.
pub fn unhandled(record: &Record) -> Option<&FailedCall> {
    record.past.failures.iter().find(|failure| is_unhandled(record, failure))
}

impl Failure {
    /// Takes a call from the record of the first of `ranks`.
    pub fn of(evidence: &Evidence, ranks: Vec<u32>, call: &FailedCall) -> Self {
        Self { origin: evidence.rank(ranks[0]).origin_of(call.caller), ranks, call: call.clone() }
    }
}

/// The exception of the first of `ranks` that has one, with all of them that have the same.
pub fn exception(evidence: &Evidence, ranks: &[u32]) -> Option<Raised> {
    let raised =
        |rank: u32| evidence.rank(rank).exception().map(|it| (&it.kind, Origin::of(&it.frames)));
    let first = *ranks.iter().find(|&&rank| raised(rank).is_some())?;
    let (rank, own) = (evidence.rank(first), raised(first));
    let ranks = ranks.iter().copied().filter(|&other| raised(other) == own).collect_vec();
    let (kind, origin) = own?;
    // It tells of a failed call only if that was made from the line that has raised it.
    let is_told = |failure: &&FailedCall| rank.origin_of(failure.caller).source == origin.source;
    let failure = rank.record().and_then(|record| {
        record.past.failures.iter().filter(|failure| is_unhandled(record, failure)).find(is_told)
    });
    let message = rank.exception()?.message.clone();
    Some(Raised {
        ranks,
        kind: kind.clone(),
        message,
        failure: failure.cloned(),
        origin,
        sequel: None,
    })
}

/// What so many ranks like this one are doing about their exception, in words.
pub fn sequel(rank: &Rank, count: usize) -> String {
    let (is, has) = if count == 1 { ("is", "has") } else { ("are", "have") };
    match rank.calls() {
        _ if rank.record().is_some_and(|record| record.finished) => format!("{has} left the job"),
        (Some(call), _) if calls::kind(call) == Some(Kind::Close) => format!("{is} {CLOSING}"),
        (Some(call), _) | (None, Some(call)) => format!("{has} gone on to {call}"),
        (None, None) => format!("{has} left the common path"),
    }
}
