//! Causes that lie inside a library's call, which the program has made on all ranks.

use itertools::Itertools;

use super::histories::mistake;
use crate::diagnose::Cause;
use crate::diagnose::cause::Failure;
use crate::diagnose::history::{Difference, Side};
use crate::evidence::record::{CollectiveEntry, FailedCall, Record};
use crate::evidence::{Evidence, Origin};

/// How many sides of a difference are held against each other.
const MAX_SIDES: usize = 8;

/// The first difference, if all ranks came to it inside one call of a library's: from one line of the program, or
/// with the same arguments.
pub fn inside_library(difference: &Difference) -> Option<Cause> {
    let sides = difference.sides.iter();
    let origin = &difference.sides.first()?.origin;
    let outer = origin.library_call.as_ref()?;
    let high_level = sides.clone().map(|side| side.high_level.as_ref()).all_equal_value();
    let same_call = high_level.ok().flatten().filter(|it| it.argument_hash.is_some());
    // The high-level library passes on the names and sizes that the program gives it.
    let may_be_at_fault = !outer.starts_with("H5") && sides.map(|side| &side.origin).all_equal();
    (same_call.is_some() || may_be_at_fault).then_some(())?;
    Some(Cause::DivergedInLibrary {
        origin: origin.clone(),
        same_call: same_call.map(|it| it.call.clone()),
        mistake: mistake(difference)?.into(),
    })
}

/// A failure on some ranks inside a call of the high-level library, which others have got through with the same arguments.
pub fn failed_inside_library(evidence: &Evidence, difference: &Difference) -> Option<Cause> {
    let sides = difference.sides.iter().take(MAX_SIDES);
    let sides = sides.filter_map(|side| Some((side, Approach::of(evidence, difference, side)?)));
    sides.collect_vec().iter().permutations(2).find_map(|pair| {
        let [(side, harmed), (_, unharmed)] = pair[..] else { return None };
        let (call, entry) = harmed.failure_unlike(evidence, unharmed)?;
        let has_failed = |&rank: &u32| {
            let record = evidence.rank(rank).record();
            record.is_some_and(|it| it.past.failures.iter().any(|own| is_same(own, call)))
        };
        let ranks = side.ranks.iter().copied().filter(has_failed).collect();
        let failure = Failure { ranks, call: call.clone(), origin: Origin::default() };
        Some(Cause::DivergedInLibrary {
            origin: Side::of(evidence, unharmed.rank, Vec::new(), Some(entry)).origin,
            same_call: Some(call.high_level.as_ref()?.call.clone()),
            mistake: Cause::LastFailure(failure).into(),
        })
    })
}

/// One rank's way to the first difference.
struct Approach<'a> {
    rank: u32,
    record: &'a Record,
    /// Its collective calls before the difference, the latest first; and the one at the difference.
    agreed: Vec<&'a CollectiveEntry>,
    differing: Option<&'a CollectiveEntry>,
}

impl<'a> Approach<'a> {
    /// Takes the first of the side's ranks that has told of that part of its history.
    fn of(evidence: &'a Evidence, difference: &Difference, side: &Side) -> Option<Self> {
        side.ranks.iter().find_map(|&rank| {
            let record = evidence.rank(rank).record()?;
            let by_number = record.entries_on(difference.channel).map(|it| (it.number + 1, it));
            let by_number: foldhash::HashMap<_, _> = by_number.collect();
            let entry = |number| by_number.get(&number).copied();
            let agreed = (1..difference.number).rev().map_while(entry).collect_vec();
            let differing = entry(difference.number);
            (!agreed.is_empty()).then_some(Self { rank, record, agreed, differing })
        })
    }

    /// Its failures from the agreed call at `start` until the difference.
    fn failures(&self, start: usize) -> impl Iterator<Item = &'a FailedCall> + use<'a> {
        let range =
            self.agreed[start].sequence..=self.differing.map_or(u64::MAX, |entry| entry.sequence);
        self.record.past.failures.iter().filter(move |it| range.contains(&it.sequence))
    }

    /// Its first failure in a high-level call that `other` has made without it, and a collective call of `other`'s in there.
    fn failure_unlike(
        &self,
        evidence: &Evidence,
        other: &Self,
    ) -> Option<(&'a FailedCall, &'a CollectiveEntry)> {
        // A rank that tries the failed call again can agree for a while with ranks that are in their next one.
        let mut pairs = self.agreed.iter().zip(&other.agreed);
        let start = pairs.position(|(own, theirs)| own.high_level == theirs.high_level)?;
        let is_lone = |own: &&FailedCall| !other.failures(start).any(|theirs| is_same(own, theirs));
        // The program has made the same call once more, which the others haven't.
        let is_extra = |own: &FailedCall| {
            let (first, rank) = (self.agreed[start], evidence.rank(self.rank));
            first.high_level == own.high_level
                && rank.origin_of(first.caller) != rank.origin_of(own.caller)
        };
        self.failures(start).filter(is_lone).filter(|own| !is_extra(own)).find_map(|own| {
            let outer = own.high_level.as_ref().filter(|it| it.argument_hash.is_some())?;
            let mut theirs = other.agreed[..=start].iter().copied().chain(other.differing);
            Some((own, theirs.find(|entry| entry.high_level.as_ref() == Some(outer))?))
        })
    }
}

fn is_same(one: &FailedCall, other: &FailedCall) -> bool {
    (&one.call, &one.object, &one.high_level) == (&other.call, &other.object, &other.high_level)
}
