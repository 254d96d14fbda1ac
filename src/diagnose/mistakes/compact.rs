//! Compares what the ranks leave in a file's compact datasets.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;

use super::overlaps::Dataset;
use super::tally::{Tally, deviants};
use crate::diagnose::groups::by_key;
use crate::evidence::call_log::Site;
use crate::evidence::mistake::Rule;
use crate::util::text;

/// How many ranks' copies are held, over all datasets.
const MAX_COPIES: usize = 1 << 20;

pub struct CompactData {
    ranks: usize,
    /// The datasets on which the ranks don't agree, or not yet.
    datasets: IndexMap<Dataset, Copies>,
}

struct Copies {
    /// The first write, after its rank.
    first: (u32, Site),
    /// For each rank: the hash of its copy, and how often it has written to that.
    by_rank: BTreeMap<u32, (u32, u64)>,
}

impl CompactData {
    pub fn new(ranks: u32) -> Self {
        Self { ranks: ranks as usize, datasets: IndexMap::new() }
    }

    /// Returns whether there was room.
    pub fn add(&mut self, rank: u32, dataset: Dataset, site: Site, content: u32) -> bool {
        // A dataset that only some ranks had room for would seem to differ.
        if self.datasets.len() * self.ranks.max(16) > MAX_COPIES || self.ranks == 0 {
            (self.datasets, self.ranks) = Default::default();
            return false;
        }
        let copies = self
            .datasets
            .entry(dataset)
            .or_insert_with(|| Copies { first: (rank, site), by_rank: BTreeMap::new() });
        let copy = copies.by_rank.entry(rank).or_default();
        *copy = (content, copy.1 + 1);
        if copies.by_rank.len() == self.ranks && copies.by_rank.values().all_equal() {
            self.datasets.swap_remove(&dataset);
        }
        true
    }

    /// Compares the ranks that are done with the file.
    pub fn report(self, file: &str, ranks: &[u32], tally: &mut Tally) {
        for Copies { first: (first, site), by_rank } in self.datasets.into_values() {
            let classes = by_key(
                ranks.iter().map(|&rank| (rank, by_rank.get(&rank).map(|&(content, _)| content))),
            );
            if classes.len() < 2 {
                continue;
            }
            let deviants = deviants(classes.iter().map(|(_, ranks)| ranks));
            tally.add(Rule::CompactData, (first, &site), &deviants, |_, mistake| {
                let (name, call) = (site.name, format!("{}{}", site.function(), mistake.origin));
                mistake.summary = match classes.iter().find(|(content, _)| content.is_none()) {
                    Some((_, idle)) => format!("in {file}, {call} writes to the compact dataset {name}, but not on {}", text::ranks(idle)),
                    None => {
                        let classes = text::and(classes.iter().map(|(_, ranks)| text::ranks(ranks)));
                        format!("in {file}, {call} leaves different data in the compact dataset {name} on {classes}")
                    }
                };
                mistake.file = Some(file.into());
            });
        }
    }
}
