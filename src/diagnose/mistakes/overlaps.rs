//! Finds ranks that write the same elements, with nothing to order them.

use super::tally::Tally;
use crate::evidence::call_log::{Axis, Write, shared_element};
use crate::evidence::mistake::Rule;
use crate::util::text;

/// How many hyperslabs of a file are held, and with how many of its nearest each is compared.
const MAX_HYPERSLABS: usize = 1 << 16;
const NEIGHBOURS: usize = 64;

/// A dataset: its name's hash, and how many links had been deleted or moved when it was used.
pub type Dataset = (u32, u32);

#[derive(Default)]
pub struct Overlaps {
    writes: Vec<Written>,
    hyperslabs: usize,
}

struct Written {
    time: u64,
    rank: u32,
    dataset: Dataset,
    write: Write,
}

impl Written {
    /// The same for writes to one dataset that nothing orders.
    fn group(&self) -> impl Ord + use<> {
        (self.dataset, self.write.epoch, self.write.is_collective)
    }

    /// Whether another rank's write is a copy of this one, so that their order makes no difference.
    fn is_copied_by(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.write, &other.write);
        own.sample != 0 && (own.sample, &own.hyperslabs) == (theirs.sample, &theirs.hyperslabs)
    }
}

impl Overlaps {
    /// Returns whether it is time to report.
    pub fn add(&mut self, time: u64, rank: u32, dataset: Dataset, write: Write) -> bool {
        self.hyperslabs += write.hyperslabs.len().max(1);
        self.writes.push(Written { time, rank, dataset, write });
        self.hyperslabs >= MAX_HYPERSLABS
    }

    /// Compares the writes from before this time, and forgets all.
    pub fn report(&mut self, file: &str, before: u64, tally: &mut Tally) {
        let mut writes = std::mem::take(self).writes;
        writes.retain(|written| written.time < before);
        writes.sort_by_key(Written::group);
        let mut groups: Vec<_> =
            writes.chunk_by(|one, other| one.group() == other.group()).collect();
        groups.sort_by_key(|group| group[0].time);
        for group in
            groups.into_iter().filter(|group| group.iter().any(|it| it.rank != group[0].rank))
        {
            report_group(file, group, tally);
        }
    }
}

fn report_group(file: &str, group: &[Written], tally: &mut Tally) -> Option<()> {
    let mut parts: Vec<_> = group
        .iter()
        .flat_map(|it| it.write.hyperslabs.iter().map(move |axes| (it, &axes[..])))
        .collect();
    fn starts(axes: &[Axis]) -> impl Iterator<Item = u64> {
        axes.iter().map(|axis| axis.start)
    }
    parts.sort_by(|(one, a), (other, b)| starts(a).cmp(starts(b)).then(one.rank.cmp(&other.rank)));
    let mut pairs = parts.iter().enumerate().filter_map(|(at, &(one, axes))| {
        let is_near = |(_, theirs): &&(_, &[Axis])| {
            axes.iter().zip(*theirs).take(1).all(|(own, theirs)| theirs.start < own.end())
        };
        let others = parts[at + 1..].iter().take(NEIGHBOURS).take_while(is_near);
        let mut others =
            others.filter(|(other, _)| other.rank != one.rank && !one.is_copied_by(other));
        others.find_map(|&(other, theirs)| Some((one, other, shared_element(axes, theirs)?)))
    });
    let (one, other, element) = pairs.next()?;
    let ranks: Vec<_> = pairs
        .flat_map(|(one, other, _)| [one.rank, other.rank])
        .chain([one.rank, other.rank])
        .collect();
    tally.add(Rule::OverlappingWrites, (one.rank, &one.write.site), &ranks, |tally, mistake| {
        let [own, theirs] = [one, other].map(|it| tally.side(vec![it.rank], &it.write.site));
        let calls = match own.origin == theirs.origin {
            true => format!("{}{}", one.write.site.function(), own.origin),
            false => format!("{}{} and{}", one.write.site.function(), own.origin, theirs.origin),
        };
        let how = if one.write.is_collective {
            "in one collective call"
        } else {
            "with no communication in between"
        };
        let element = if element.is_empty() {
            "the element".into()
        } else {
            format!("element {}", text::list(element))
        };
        mistake.summary = format!(
            "in {file}, ranks {} and {} both write {element} of {}, {how}: {calls}",
            one.rank, other.rank, one.write.site.name
        );
        mistake.file = Some(file.into());
    });
    Some(())
}
