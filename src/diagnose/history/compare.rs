//! Compares the ranks' histories of one file.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;

use super::{Difference, Extra, Side, closes, is_transfer};
use crate::diagnose::groups::by_key;
use crate::evidence::record::{ARGUMENTS, Channel, CollectiveEntry, Record, argument};
use crate::evidence::{Evidence, calls};

/// The history of one file that some ranks share.
pub struct History<'a> {
    pub ranks: Vec<u32>,
    /// The one of them that has told the most of it.
    pub rank: u32,
    record: &'a Record,
    pub file: &'a Channel,
    entries: BTreeMap<u64, &'a CollectiveEntry>,
}

/// For each of `files`, which are in order, the different histories that `ranks` have of it; the commonest first.
pub fn histories<'a>(
    evidence: &'a Evidence,
    ranks: &[u32],
    files: &[u64],
) -> impl Iterator<Item = Vec<History<'a>>> + use<'a> {
    let records = ranks.iter().filter_map(|&rank| Some((rank, evidence.rank(rank).record()?)));
    let members = records.flat_map(|(rank, record)| {
        let channels =
            record.channels.iter().filter(|channel| files.binary_search(&channel.id).is_ok());
        channels.map(move |it| {
            (
                it.id,
                (rank, (it.entries, it.rolling, it.independent, current(record, it.id).is_some())),
            )
        })
    });
    let members = members.into_group_map().into_iter().sorted_by_key(|&(id, _)| id);
    members.map(move |(id, keyed)| {
        let classes = by_key(keyed).into_iter().filter_map(|(_, ranks)| {
            let records =
                ranks.iter().filter_map(|&rank| Some((rank, evidence.rank(rank).record()?)));
            let (rank, record) =
                records.min_by_key(|(_, record)| Reverse(record.entries_on(id).count()))?;
            let entries = record.entries_on(id).map(|entry| (entry.number, entry)).collect();
            Some(History { ranks, rank, record, file: record.channel(id)?, entries })
        });
        classes.sorted_by_key(|history| Reverse(history.ranks.len())).collect()
    })
}

/// The last collective call on a file, if the rank is still inside it.
fn current(record: &Record, file: u64) -> Option<&CollectiveEntry> {
    let calls = record.threads.iter().filter_map(|thread| thread.hdf5.as_ref());
    calls.filter(|call| call.in_history).map(|call| &call.entry).find(|entry| entry.file == file)
}

impl<'a> History<'a> {
    /// The hash of all before call `number`, and the last independent transfer, if still known.
    fn before(&self, number: u64) -> Option<(u64, u16)> {
        let at_end =
            (number == self.file.entries).then_some((self.file.rolling, self.file.independent));
        self.entries.get(&number).map(|entry| (entry.rolling, entry.independent)).or(at_end)
    }

    pub fn current(&self) -> Option<&'a CollectiveEntry> {
        current(self.record, self.file.id)
    }

    pub fn has_all(&self, numbers: &Range<u64>) -> bool {
        let made = numbers.end.min(self.file.entries).saturating_sub(numbers.start);
        self.entries.range(numbers.clone()).count() as u64 == made
    }

    /// The latest calls that need all ranks, by their numbers among those.
    pub fn joint_calls(&self) -> BTreeMap<u64, &'a CollectiveEntry> {
        let latest =
            (0..self.file.entries).rev().map_while(|number| self.entries.get(&number).copied());
        (0..self.file.joint_calls)
            .rev()
            .zip(latest.filter(|entry| calls::needs_all_ranks(&entry.call)))
            .collect()
    }
}

fn identity(entry: &CollectiveEntry) -> (&str, [u32; ARGUMENTS.len()]) {
    (&entry.call, entry.argument_hashes)
}

pub fn compare(evidence: &Evidence, histories: &[History]) -> Option<Difference> {
    let shortest = histories.iter().min_by_key(|history| history.file.entries)?;
    let end = shortest.file.entries;
    let mut difference = Difference {
        file: shortest
            .entries
            .get(&0)
            .map_or(&shortest.file.name, |opening| &opening.object)
            .clone(),
        channel: shortest.file.id,
        number: 1,
        lost_until: None,
        differs_in: Vec::new(),
        sides: Vec::new(),
        agreed_at: 0,
        extra: None,
    };
    for number in shortest.entries.keys().copied().filter(|&number| number < end).chain([end]) {
        let hashes: Option<Vec<_>> =
            histories.iter().map(|history| Some(history.before(number)?.0)).collect();
        let Some(hashes) = hashes else { continue };
        if !hashes.iter().all_equal() {
            return Some(Difference { lost_until: Some(number), ..difference });
        }
        // A rank that is still inside its last call hasn't had the chance to make another.
        let comparable = (0..)
            .zip(histories)
            .filter(|(_, it)| it.file.entries > number || it.current().is_none());
        let sides = by_key(
            comparable
                .map(|(at, history)| (at, history.entries.get(&number).map(|it| identity(it)))),
        );
        if sides.len() > 1 {
            let side = |(_, places): (_, Vec<u32>)| {
                let ranks = places.iter().flat_map(|&at| &histories[at as usize].ranks);
                (ranks.copied().sorted().collect_vec(), &histories[places[0] as usize])
            };
            let (ranks, firsts): (Vec<_>, Vec<_>) =
                sides.into_iter().map(side).sorted_by_key(|(ranks, _)| ranks[0]).unzip();
            let side = |(ranks, first): (_, &&History)| {
                Side::of(evidence, first.rank, ranks, first.entries.get(&number).copied())
            };
            return Some(Difference {
                number: number + 1,
                differs_in: what_differs(&firsts, number).into_iter().map(Into::into).collect(),
                extra: extra(&firsts, number),
                sides: ranks.into_iter().zip(&firsts).map(side).collect(),
                ..difference
            });
        }
        difference.agreed_at =
            shortest.entries.get(&number).map_or(difference.agreed_at, |it| it.sequence);
        difference.number = number + 2;
    }
    // Some rank is so far ahead that what it did at this point is gone.
    let is_ahead = histories.iter().any(|history| history.before(end).is_none());
    (is_ahead && shortest.current().is_none())
        .then_some(Difference { lost_until: Some(end + 1), ..difference })
}

fn what_differs(sides: &[&History], number: u64) -> Vec<&'static str> {
    let entries: Option<Vec<_>> = sides.iter().map(|side| side.entries.get(&number)).collect();
    let makes = |side: &&History, entry: &CollectiveEntry| {
        side.entries.range(number..).any(|(_, later)| identity(later) == identity(entry))
    };
    if entries.as_ref().is_some_and(|entries| {
        entries.iter().all(|entry| sides.iter().all(|side| makes(side, entry)))
    }) {
        return vec!["order"];
    }
    let Some(entries) =
        entries.filter(|entries| entries.iter().all(|entry| entry.call == entries[0].call))
    else {
        return vec!["call"];
    };
    let differs = |&argument: &usize| {
        entries
            .iter()
            .any(|entry| entry.argument_hashes[argument] != entries[0].argument_hashes[argument])
    };
    (0..ARGUMENTS.len()).filter(differs).map(|argument| ARGUMENTS[argument]).collect()
}

/// One of two sides made an extra call if the other then stopped, closed, or did what this one did
/// next; and not also the other way about, which is the same calls in another order.
fn extra(sides: &[&History], number: u64) -> Option<Extra> {
    let &[a, b] = sides else { return None };
    let went_alone = |entry: &CollectiveEntry, other: &History| {
        let theirs = other.before(number).map(|(_, independent)| independent);
        let name = entry.argument_hashes[argument::NAME] as u16;
        is_transfer(&entry.call) && theirs == Some(name) && entry.independent != name
    };
    let is_extra = |this: &History, other: &History| {
        let Some(entry) = this.entries.get(&number).filter(|entry| !closes(entry)) else {
            return false;
        };
        let next = this.entries.get(&(number + 1)).map(|next| identity(next));
        other.entries.get(&number).is_none_or(|theirs| {
            closes(theirs) || went_alone(entry, other) || Some(identity(theirs)) == next
        })
    };
    let (side, this, other) = match (is_extra(a, b), is_extra(b, a)) {
        (true, false) => (0, a, b),
        (false, true) => (1, b, a),
        _ => return None,
    };
    let entry = this.entries.get(&number)?;
    let earlier = this.entries.range(..number).map(|(_, earlier)| earlier);
    let is_whole = earlier.clone().count() as u64 == number;
    let same = earlier.filter(|earlier| identity(earlier) == identity(entry)).count() as u64;
    Some(Extra {
        side,
        earlier: is_whole.then_some(same),
        others_independent: went_alone(entry, other),
    })
}
