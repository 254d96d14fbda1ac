//! Causes that lie in the ranks' histories of collective HDF5 calls.

use super::{Cause, cause};
use crate::diagnose::history::{Difference, Extra, Side, is_transfer};
use crate::util::text;

/// What the first difference in the history comes to.
pub fn mistake(difference: &Difference) -> Option<Cause> {
    let Difference { sides, differs_in, extra, .. } = difference;
    let each = || {
        text::some_of(
            sides.iter().map(|side| format!("{} made {}", text::ranks(&side.ranks), side.action())),
        )
    };
    let transfers = |side: &Side| side.call.as_deref().is_some_and(is_transfer);
    match (&sides[..], extra) {
        ([], _) => cause("lost history", difference.to_string()),
        ([a, b], Some(extra)) if extra.side == 0 => unshared_call(a, b, extra),
        ([a, b], Some(extra)) => unshared_call(b, a, extra),
        _ if differs_in == &["order"] => cause(
            "order",
            format!(
                "the ranks make the same collective HDF5 calls in different orders: first {}",
                each()
            ),
        ),
        ([Side { call: Some(call), .. }, ..], _) if differs_in != &["call"] => {
            let argument_hashes = text::join(differs_in, " and ");
            let words = format!(
                "{call} is collective, and its {argument_hashes} must be the same on all ranks, but {}",
                each()
            );
            cause(format!("{call} differs in {argument_hashes}"), words)
        }
        // Both are stuck in these very calls, so what either would have done next is unknown.
        ([a, b], _) if transfers(a) != transfers(b) => {
            let (made, other) = if transfers(a) { (a, b) } else { (b, a) };
            let words = format!(
                "{} skipped the collective {} that {} made, or else made an extra {}; {EMPTY_SELECTION}",
                text::ranks(&other.ranks),
                made.action(),
                text::ranks(&made.ranks),
                other.action(),
            );
            cause(format!("skipped {}", made.call.as_ref()?), words)
        }
        _ => cause(
            "different calls",
            format!(
                "all ranks must make the same collective HDF5 calls in one order, but {}",
                each()
            ),
        ),
    }
}

const EMPTY_SELECTION: &str = "a rank with no data must still take part, with an empty selection";

fn unshared_call(made: &Side, lacked: &Side, extra: &Extra) -> Option<Cause> {
    let (call, action) = (made.call.as_deref()?, made.action());
    let (makers, others) = (text::ranks(&made.ranks), text::ranks(&lacked.ranks));
    match extra.earlier {
        _ if extra.others_independent => cause(
            format!("{call} partly independent"),
            format!(
                "{makers} asked for collective transfer in {action}, and {others} for independent; all must ask for the same"
            ),
        ),
        Some(earlier @ 1..) if made.ranks.len() <= lacked.ranks.len() => {
            let (more, remedy) =
                (earlier + 1, if is_transfer(call) { ", or use independent transfer" } else { "" });
            let words = format!(
                "{makers} made one more collective {action} than {others} ({more} against {earlier}); all ranks must make the same number{remedy}"
            );
            cause(format!("extra {call}"), words)
        }
        _ => {
            let remedy = if is_transfer(call) { EMPTY_SELECTION } else { "all ranks must make it" };
            let doubt = if lacked.call.is_none() { ", or never got that far" } else { "" };
            cause(
                format!("skipped {call}"),
                format!(
                    "{others} skipped the collective {action} that {makers} made{doubt}; {remedy}"
                ),
            )
        }
    }
}
