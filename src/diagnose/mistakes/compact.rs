//! Compares what the ranks leave in a file's compact datasets.

use std::collections::BTreeMap;

use foldhash::HashMap;
use indexmap::IndexMap;
use itertools::Itertools;

use super::tally::{Tally, deviants};
use crate::diagnose::groups::by_key;
use crate::evidence::call_log::Site;
use crate::evidence::mistake::Rule;
use crate::util::text;

/// How many ranks' copies are held, over all datasets.
const MAX_COPIES: usize = 1 << 20;

pub struct CompactData {
    ranks: usize,
    /// By the hashes of their names: the datasets on which the ranks don't agree, or not yet; and what was last agreed on.
    datasets: IndexMap<u32, Copies>,
    agreed: HashMap<u32, u32>,
}

struct Copies {
    /// The first write, after its rank.
    first: (u32, Site),
    /// For each rank: the hash of its copy, and how often it has written to that.
    by_rank: BTreeMap<u32, (u32, u64)>,
}

impl CompactData {
    pub fn new(ranks: u32) -> Self {
        Self { ranks: ranks as usize, datasets: IndexMap::new(), agreed: HashMap::default() }
    }

    /// Returns whether there was room.
    pub fn add(&mut self, rank: u32, site: Site, content: u32) -> bool {
        // A dataset that only some ranks had room for would seem to differ.
        if self.datasets.len() * self.ranks.max(16) + self.agreed.len() > MAX_COPIES
            || self.ranks == 0
        {
            *self = Self::new(0);
            return false;
        }
        let dataset = site.path;
        let copies = self
            .datasets
            .entry(dataset)
            .or_insert_with(|| Copies { first: (rank, site), by_rank: BTreeMap::new() });
        let copy = copies.by_rank.entry(rank).or_default();
        *copy = (content, copy.1 + 1);
        if copies.by_rank.len() == self.ranks && copies.by_rank.values().all_equal() {
            self.datasets.swap_remove(&dataset);
            self.agreed.insert(dataset, content);
        }
        true
    }

    /// Compares the ranks that are done with the file.
    pub fn report(self, file: &str, ranks: &[u32], tally: &mut Tally) {
        let unnamed = self.datasets.values().filter(|copies| copies.first.1.is_unnamed());
        let unnamed: HashMap<_, _> = unnamed.flat_map(|copies| &copies.by_rank).collect();
        for (dataset, Copies { first: (first, site), by_rank }) in &self.datasets {
            // A rank that seems idle may have reached the dataset without its name.
            let content =
                |rank| by_rank.get(rank).map(|it| it.0).or(self.agreed.get(dataset).copied());
            let known = ranks
                .iter()
                .filter(|&rank| by_rank.contains_key(rank) || !unnamed.contains_key(rank));
            let classes = by_key(known.map(|rank| (*rank, content(rank))));
            if classes.len() < 2 || site.is_unnamed() {
                continue;
            }
            let deviants = deviants(classes.iter().map(|(_, ranks)| ranks));
            tally.add(Rule::CompactData, (*first, site), &deviants, |_, mistake| {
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
