//! Compares the program's own collective MPI calls. The nth of a kind on a communicator is the same on all its ranks.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use itertools::Itertools;

use super::tally::Tally;
use crate::diagnose::history::Side;
use crate::evidence::call_log::{Collective, OPERATORS, Site};
use crate::evidence::mistake::Rule;
use crate::util::text;

/// How many calls may be waiting for other ranks', and how many communicators are remembered as out of step.
const MAX_PENDING: usize = 1 << 18;

/// A channel, a call, its number there, and whether that is a total.
type Key = (u64, u16, u32, bool);

#[derive(Default)]
pub struct Collectives {
    /// The calls that not all ranks have made yet: the first rank's, and those ranks.
    pending: HashMap<Key, (Collective, Vec<u32>)>,
    /// By communicator: the first two ranks' calls that differ.
    differences: IndexMap<u64, [(u32, Collective); 2]>,
    unchecked: HashSet<u64>,
    has_overflowed: bool,
}

impl Collectives {
    pub fn give_up(&mut self, channel: u64) {
        self.unchecked.insert(channel);
    }

    pub fn add(&mut self, rank: u32, call: Collective, tally: &mut Tally) {
        self.has_overflowed |=
            self.pending.len() + self.differences.len() + self.unchecked.len() > MAX_PENDING;
        tally.is_partial |= self.has_overflowed;
        if self.has_overflowed || self.differences.contains_key(&call.site.channel) {
            return;
        }
        match self.pending.entry((call.site.channel, call.site.call, call.nth, call.is_total)) {
            Entry::Vacant(place) => _ = place.insert((call, vec![rank])),
            Entry::Occupied(mut known) => {
                let (first, ranks) = known.get_mut();
                ranks.push(rank);
                if differing(first, &call).is_some() {
                    self.differences
                        .insert(call.site.channel, [(ranks[0], first.clone()), (rank, call)]);
                } else if ranks.len() == first.ranks as usize {
                    known.remove();
                }
            }
        }
    }

    /// A call is missing for good only if all ranks have finished.
    pub fn finish(self, have_finished: bool, tally: &mut Tally) {
        let is_checked = |channel: &u64| !self.unchecked.contains(channel);
        for (_, pair) in self.differences.iter().filter(|(channel, _)| is_checked(channel)) {
            report_difference(pair, tally);
        }
        let is_told = |channel: &u64| {
            have_finished
                && !self.has_overflowed
                && is_checked(channel)
                && !self.differences.contains_key(channel)
        };
        let left = self.pending.into_iter().filter(|((channel, ..), _)| is_told(channel));
        // Of totals, the greatest is the one with a call too many.
        let order = |&(channel, call, nth, is_total): &(u64, u16, u32, bool)| {
            (channel, is_total, if is_total { !nth } else { nth }, call)
        };
        for (_, (call, mut ranks)) in
            left.sorted_by_key(|(key, _)| order(key)).dedup_by(|a, b| a.0.0 == b.0.0)
        {
            let first = ranks[0];
            ranks.sort_unstable();
            tally.add(Rule::UnfinishedCollective, (first, &call.site), &ranks, |_, mistake| {
                let others =
                    text::count((call.ranks as usize).saturating_sub(ranks.len()), "other rank");
                let (function, place) = (call.site.function(), communicator(&call.site));
                mistake.summary = format!(
                    "{} called {function} on {place}{} more often than its {others}",
                    text::ranks(&ranks),
                    mistake.origin
                );
                mistake.channel.1 = Some(call.nth);
            });
        }
    }
}

fn communicator(site: &Site) -> String {
    Some(site.name.to_string()).filter(|name| !name.is_empty()).unwrap_or("a communicator".into())
}

/// What differs between two ranks' calls, and what each gives for it.
fn differing(one: &Collective, other: &Collective) -> Option<(&'static str, [String; 2])> {
    let values = |get: fn(&Collective) -> u32| {
        Some([get(one).checked_sub(1)?, get(other).checked_sub(1)?])
            .filter(|[own, theirs]| own != theirs)
    };
    let operator =
        |at: u32| OPERATORS.get(at as usize).map_or("another".into(), |name| format!("MPI_{name}"));
    (values(|it| it.root).map(|roots| ("root", roots.map(|root| root.to_string()))))
        .or_else(|| values(|it| it.operator.into()).map(|all| ("operation", all.map(operator))))
        .or_else(|| {
            values(|it| it.bytes).map(|sizes| ("size", sizes.map(|size| text::count(size, "byte"))))
        })
}

fn report_difference(pair: &[(u32, Collective); 2], tally: &mut Tally) -> Option<()> {
    let [(one, own), (other, theirs)] =
        if pair[0].0 < pair[1].0 { pair.each_ref() } else { [&pair[1], &pair[0]] };
    let (argument, [its, others]) = differing(own, theirs)?;
    tally.add(Rule::MpiArguments, (*one, &own.site), &[*one, *other], |tally, mistake| {
        let (here, Side { origin: there, .. }) = (&mistake.origin, tally.side(vec![*other], &theirs.site));
        let call = format!("{} on {}", own.site.function(), communicator(&own.site));
        mistake.summary = match *here == there {
            true => format!("{call}{here} needs the same {argument} on all ranks, but rank {one} gives {its} and rank {other} gives {others}"),
            false => format!("{call} needs the same {argument} on all ranks, but rank {one} gives {its}{here}, and rank {other} gives {others}{there}"),
        };
        mistake.channel.1 = Some(own.nth);
    });
    Some(())
}
