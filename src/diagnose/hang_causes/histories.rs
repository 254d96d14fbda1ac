//! Causes that lie in the ranks' histories of collective HDF5 calls.

use itertools::Itertools;

use crate::diagnose::history::{self, Difference, Extra, Side, is_transfer};
use crate::diagnose::{Cause, groups};
use crate::evidence::Evidence;
use crate::evidence::record::{ARGUMENTS, Hdf5Call};

/// What the first difference in the history comes to.
pub fn mistake(difference: &Difference) -> Option<Cause> {
    let Difference { sides, differs_in, extra, .. } = difference;
    let transfers = |side: &Side| side.call.as_deref().is_some_and(is_transfer);
    Some(match (&sides[..], extra) {
        ([], _) => Cause::LostHistory(difference.clone()),
        ([a, b], Some(extra)) if extra.side == 0 => unshared_call(a, b, extra)?,
        ([a, b], Some(extra)) => unshared_call(b, a, extra)?,
        _ if differs_in == &["order"] => Cause::DifferentOrder(sides.clone()),
        ([Side { call: Some(call), .. }, ..], _) if differs_in != &["call"] => {
            Cause::DifferentArguments {
                call: call.clone(),
                arguments: differs_in.clone(),
                sides: sides.clone(),
            }
        }
        // Both are stuck in these very calls, so what either would have done next is unknown.
        ([a, b], _) if transfers(a) != transfers(b) => {
            let (transfer, other) = if transfers(a) { (a, b) } else { (b, a) };
            Cause::SkippedOrExtra { transfer: transfer.clone(), other: other.clone() }
        }
        _ => Cause::DifferentCalls(sides.clone()),
    })
}

/// The cause of a hang in which the histories don't differ.
pub fn without_difference(evidence: &Evidence, ranks: &[u32]) -> Option<Cause> {
    history::agreed_call(evidence, ranks).map(Cause::SameCalls).or_else(|| before_history(evidence))
}

/// All ranks are inside one call on a file that has no history yet, as when they open it.
fn before_history(evidence: &Evidence) -> Option<Cause> {
    let call = |rank: u32| evidence.rank(rank).record()?.hdf5_call();
    let is_early = |call: &&Hdf5Call| {
        !call.in_history && call.error.is_none() && !call.entry.object.is_empty()
    };
    let entries: Vec<_> = evidence
        .numbered()
        .map(|(n, _)| Some((n, &call(n).filter(is_early)?.entry)))
        .collect::<Option<_>>()?;
    let name = entries
        .iter()
        .map(|(_, entry)| &entry.call)
        .all_equal_value()
        .ok()
        .filter(|_| entries.len() > 1)?;
    let kinds = groups::by_key(entries.iter().map(|&(rank, entry)| (rank, entry.argument_hashes)));
    let differs =
        |&(at, _): &(usize, &str)| !kinds.iter().map(|(hashes, _)| hashes[at]).all_equal();
    let arguments =
        ARGUMENTS.into_iter().enumerate().filter(differs).map(|(_, name)| name.into()).collect();
    let side = |(_, ranks): (_, Vec<u32>)| {
        Side::of(evidence, ranks[0], ranks.clone(), Some(entries[ranks[0] as usize].1))
    };
    Some(match kinds.into_iter().map(side).exactly_one() {
        Ok(all) => Cause::SameCalls(all),
        Err(sides) => {
            Cause::DifferentArguments { call: name.clone(), arguments, sides: sides.collect() }
        }
    })
}

fn unshared_call(made: &Side, lacked: &Side, extra: &Extra) -> Option<Cause> {
    made.call.as_ref()?;
    let (made, others) = (made.clone(), lacked.ranks.clone());
    Some(match extra.earlier {
        _ if extra.others_independent => Cause::PartlyIndependent { made, others },
        Some(earlier @ 1..) if made.ranks.len() <= others.len() => {
            Cause::ExtraCall { made, others, earlier }
        }
        _ => Cause::SkippedCall { made, skipped: lacked.clone() },
    })
}
