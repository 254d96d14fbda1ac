//! A set of ranks, as ranges, so that all ranks cost no more than one.

use std::fmt;
use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The ranges are in order, and neither empty nor adjacent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranks(SmallVec<[Range<u32>; 1]>);

impl Ranks {
    pub fn all(ranks: u32) -> Self {
        (0..ranks).into()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|range| range.len() as u64).sum()
    }

    pub fn first(&self) -> Option<u32> {
        self.0.first().map(|range| range.start)
    }

    pub fn last(&self) -> Option<u32> {
        self.0.last().map(|range| range.end - 1)
    }

    pub fn ranges(&self) -> &[Range<u32>] {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }

    pub fn contains(&self, rank: u32) -> bool {
        self.overlapping(&(rank..rank + 1)).next().is_some()
    }

    /// Adds a range that starts no earlier than the last one.
    fn push(&mut self, range: Range<u32>) {
        match self.0.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => self.0.push(range),
        }
    }

    fn overlapping(&self, range: &Range<u32>) -> impl Iterator<Item = &Range<u32>> {
        let first = self.0.partition_point(|own| own.end <= range.start);
        self.0[first..].iter().take_while(|own| own.start < range.end)
    }

    pub fn add(&mut self, other: &Self) {
        let is_after = other.first() > self.last();
        let earlier = if is_after { Self::default() } else { std::mem::take(self) };
        let ranges = earlier.0.iter().merge_by(&other.0, |a, b| a.start <= b.start);
        ranges.for_each(|range| self.push(range.clone()));
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = Self::default();
        for range in &self.0 {
            let mut start = range.start;
            for gap in other.overlapping(range) {
                rest.push(start..gap.start);
                start = gap.end;
            }
            rest.push(start..range.end);
        }
        rest
    }

    pub fn among(&self, other: &Self) -> Self {
        let mut both = Self::default();
        for range in &self.0 {
            for theirs in other.overlapping(range) {
                both.push(range.start.max(theirs.start)..range.end.min(theirs.end));
            }
        }
        both
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self == other || self.without(other).is_empty()
    }

    /// The ranks as text, such as `0,2-5`.
    pub fn numbers(&self) -> String {
        let run = |range: &Range<u32>| match range.len() {
            3.. => format!("{}-{}", range.start, range.end - 1),
            _ => range.clone().join(","),
        };
        self.0.iter().map(run).join(",")
    }
}

impl From<Range<u32>> for Ranks {
    fn from(range: Range<u32>) -> Self {
        let mut ranks = Self::default();
        ranks.push(range);
        ranks
    }
}

impl From<u32> for Ranks {
    fn from(rank: u32) -> Self {
        (rank..rank.saturating_add(1)).into()
    }
}

impl FromIterator<u32> for Ranks {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        let mut all = Self::default();
        ranks.into_iter().for_each(|rank| all.add(&rank.into()));
        all
    }
}

/// `rank 2`, `ranks 1-3,7`.
impl fmt::Display for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", if self.len() == 1 { "rank" } else { "ranks" }, self.numbers())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn agrees_with_a_plain_set(a in btree_set(0u32..12, 0..10), b in btree_set(0u32..12, 0..10)) {
            let [x, y] = [&a, &b].map(|set| set.iter().rev().copied().collect::<Ranks>());
            let mut union = x.clone();
            union.add(&y);
            prop_assert_eq!(union, (&a | &b).into_iter().collect());
            prop_assert_eq!(x.without(&y), (&a - &b).into_iter().collect());
            prop_assert_eq!(x.among(&y), (&a & &b).into_iter().collect());
            prop_assert_eq!(x.is_within(&y), a.is_subset(&b));
            prop_assert!(x.iter().eq(a.iter().copied()));
            prop_assert!((0..12).all(|rank| x.contains(rank) == a.contains(&rank)));
        }
    }
}
