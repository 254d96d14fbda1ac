//! Causes that lie in the ranks' histories of collective HDF5 calls.

use crate::diagnose::Cause;
use crate::diagnose::history::{Difference, Extra, Side, is_transfer};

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
