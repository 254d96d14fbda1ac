//! Causes that lie in a call that failed on some ranks alone.

use std::ops::RangeInclusive;

use itertools::Itertools;

use crate::diagnose::Cause;
use crate::diagnose::history::Difference;
use crate::evidence::Evidence;
use crate::evidence::record::{FailedCall, Record};

/// A failed call this many calls before a hang may be why a rank is where it is.
const RECENT_CALLS: u64 = 20;

/// An error inside the HDF5 call that some ranks are still in.
pub fn inner_errors(evidence: &Evidence, ranks: &[u32]) -> Option<Cause> {
    let error = |&rank: &u32| {
        let call = evidence.rank(rank).record()?.foremost()?.hdf5.as_ref()?;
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
pub fn lone_failure<'a>(
    evidence: &'a Evidence,
    ranks: &[u32],
    difference: Option<&Difference>,
) -> Option<(Vec<u32>, &'a FailedCall)> {
    let candidates = |rank: u32| {
        evidence.rank(rank).record().into_iter().flat_map(move |record| {
            let range = divergence_range(rank, record, difference);
            record.past.failures.iter().filter(move |failure| range.contains(&failure.sequence))
        })
    };
    // The ranks that made a call which the others lack are not the ones that were put off.
    let went_on = difference.and_then(|d| Some(&d.sides[d.extra.as_ref()?.side].ranks));
    let suspects = ranks
        .iter()
        .filter(|rank| went_on.is_none_or(|went_on| went_on.binary_search(rank).is_err()));
    suspects
        .flat_map(|&rank| candidates(rank))
        .unique_by(|failure| (&failure.call, &failure.reason))
        .find_map(|failure| {
            let shares = |&rank: &u32| {
                candidates(rank)
                    .any(|other| other.call == failure.call && other.reason == failure.reason)
            };
            let failed: Vec<_> = ranks.iter().copied().filter(shares).collect();
            (failed.len() < ranks.len()).then_some((failed, failure))
        })
}

/// The sequence numbers of the calls in which a rank may have left the common path: from the last call that all agreed on to
/// the first that they didn't; or else its last few, since its last completed collective HDF5 call.
fn divergence_range(
    rank: u32,
    record: &Record,
    difference: Option<&Difference>,
) -> RangeInclusive<u64> {
    let mut entries = record.past.entries.iter();
    if let Some((difference, &agreed)) =
        difference.and_then(|d| Some((d, d.agreed_until.get(&rank)?)))
    {
        let parted =
            entries.find(|entry| entry.sequence > agreed && entry.number + 1 == difference.number);
        return agreed..=parted.map_or(u64::MAX, |entry| entry.sequence);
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
