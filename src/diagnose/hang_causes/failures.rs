//! Causes that lie in a call that failed on some ranks alone.

use std::ops::RangeInclusive;

use itertools::Itertools;

use crate::diagnose::cause::Failure;
use crate::diagnose::history::Difference;
use crate::diagnose::{Cause, relevance};
use crate::evidence::record::{FailedCall, Record};
use crate::evidence::{Evidence, Origin};

/// A failed call this many calls before a hang may be why a rank is where it is.
const RECENT_CALLS: u64 = 20;
/// How many of the different calls that ranks are in a failure is held against.
const MAX_AWAITED: usize = 16;

/// An error inside the HDF5 call that some ranks are still in.
pub fn inner_errors(evidence: &Evidence, ranks: &[u32]) -> Option<Cause> {
    let error = |&rank: &u32| {
        let call = evidence.rank(rank).record()?.hdf5_call()?;
        Some((&call.entry.call, call.error.as_ref()?))
    };
    let first = ranks
        .iter()
        .find_map(error)
        .filter(|first| ranks.iter().any(|rank| error(rank) != Some(*first)))?;
    let (call, reason) = first;
    Some(Cause::FailedInside { call: call.clone(), reason: reason.clone() })
}

/// Where HDF5's error can't be had: only a failed `H5Fopen` closes the file that it has opened.
pub fn abandoned_open(evidence: &Evidence, ranks: &[u32]) -> Option<Cause> {
    let is_closing =
        |&rank: &u32| evidence.rank(rank).calls() == (Some("H5Fopen"), Some("MPI_File_close"));
    ranks.iter().any(is_closing).then_some(Cause::AbandonedOpen)
}

/// The first call that failed, and returned, on some ranks alone since all last agreed. Later ones
/// tend to fail only for being handed its result.
pub fn lone_failure(
    evidence: &Evidence,
    ranks: &[u32],
    difference: Option<&Difference>,
) -> Option<Failure> {
    let current = ranks.iter().filter_map(|&rank| evidence.rank(rank).record()?.hdf5_call());
    let current = current.map(|call| (&*call.entry.call, &*call.entry.object));
    let sides = difference.iter().flat_map(|difference| &difference.sides);
    let sides = sides.filter_map(|side| {
        Some((side.call.as_deref()?, side.object.as_deref().unwrap_or_default()))
    });
    let awaited = &current.chain(sides).unique().take(MAX_AWAITED).collect_vec();
    // The call of a library that other ranks are still working through.
    let is_shared = |origin: Origin| {
        let mut sides = difference.iter().flat_map(|difference| &difference.sides);
        origin.library_call.is_some() && sides.any(|side| side.origin == origin)
    };
    let candidates = |rank: u32| {
        evidence.rank(rank).record().into_iter().flat_map(move |record| {
            let range = divergence_range(record, difference);
            let failures = record.past.failures.iter();
            failures.filter(move |it| {
                range.contains(&it.sequence)
                    && (may_divert(record, it, *range.end(), awaited)
                        || is_shared(evidence.rank(rank).origin_of(it.caller)))
            })
        })
    };
    // The ranks that made a call which the others lack are not the ones that were put off.
    let went_on = difference.and_then(|d| Some(&d.sides[d.extra.as_ref()?.side].ranks));
    let suspects = ranks
        .iter()
        .filter(|rank| went_on.is_none_or(|went_on| went_on.binary_search(rank).is_err()));
    // Libraries try many things that fail. What all ranks have met at one place hasn't parted them.
    let is_common = |&(rank, failure): &(u32, &FailedCall)| {
        let origin = evidence.rank(rank).origin_of(failure.caller);
        ranks.iter().map(|&other| evidence.rank(other)).all(|other| {
            other.record().into_iter().flat_map(|record| &record.past.failures).any(|it| {
                (&it.call, &it.object, &it.reason)
                    == (&failure.call, &failure.object, &failure.reason)
                    && other.origin_of(it.caller) == origin
            })
        })
    };
    suspects
        .flat_map(|&rank| candidates(rank).map(move |failure| (rank, failure)))
        .unique_by(|(_, failure)| (&failure.call, &failure.reason))
        .filter(|candidate| !is_common(candidate))
        .find_map(|(_, failure)| {
            let shares = |&rank: &u32| {
                candidates(rank)
                    .any(|other| other.call == failure.call && other.reason == failure.reason)
            };
            let failed: Vec<_> = ranks.iter().copied().filter(shares).collect();
            let own = candidates(failed[0])
                .find(|other| other.call == failure.call && other.reason == failure.reason)?;
            (failed.len() < ranks.len()).then(|| Failure::of(evidence, failed, own))
        })
}

/// Whether a failure may be what took the rank off the common path, where it was by the call with the sequence number
/// `parted`: the failure concerns a call or an object that is `awaited`, or the rank did no more work in between.
fn may_divert(
    record: &Record,
    failure: &FailedCall,
    parted: u64,
    awaited: &[(&str, &str)],
) -> bool {
    let concerns = |&(call, object): &(&str, &str)| {
        call == failure.call || (!object.is_empty() && object == failure.object)
    };
    let between = || {
        let since = record.calls_since(failure.sequence)?;
        since.get(..since.len() - record.calls_since(parted)?.len().min(since.len()))
    };
    awaited.iter().any(concerns)
        || between().is_some_and(|calls| !calls.iter().any(relevance::is_work))
}

/// The sequence numbers of the calls in which a rank may have left the common path: from the last call that all agreed on to
/// the first that they didn't; or else its last few, since its last completed collective HDF5 call.
fn divergence_range(record: &Record, difference: Option<&Difference>) -> RangeInclusive<u64> {
    let mut entries = record.past.entries.iter();
    let numbered =
        |number| record.entries_on(difference?.channel).find(|entry| entry.number + 1 == number);
    if let Some(&Difference { number, .. }) = difference
        && let Some(agreed) = numbered(number - 1)
    {
        return agreed.sequence..=numbered(number).map_or(u64::MAX, |parted| parted.sequence);
    }
    let calls = || record.threads.iter().filter_map(|thread| thread.hdf5.as_ref());
    let completed =
        entries.rfind(|entry| calls().all(|call| call.entry.sequence != entry.sequence));
    let start = completed.map_or(0, |entry| entry.sequence);
    // If that call has itself failed, the MPI calls that it made on its way don't make it less recent.
    let has_failed = record.past.failures.iter().any(|failure| failure.sequence == start);
    (if has_failed {
        start
    } else {
        start.max(record.completed_calls.saturating_sub(RECENT_CALLS))
    })..=u64::MAX
}
