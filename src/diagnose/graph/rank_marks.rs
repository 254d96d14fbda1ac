//! A mark on each rank, with a running count for each shared set of ranks. So asking after a set costs
//! the same whatever its size, and taking all marks off costs no more than reading each set once.

use foldhash::HashMap;

use super::{Ranks, identity};

pub struct Marks {
    marked: Vec<bool>,
    /// The sets that each rank is in.
    memberships: Vec<Vec<usize>>,
    tallies: HashMap<usize, Tally>,
}

struct Tally {
    marked: usize,
    size: usize,
    watchers: Vec<u32>,
}

impl Marks {
    pub fn new(marked: Vec<bool>) -> Self {
        Self { memberships: vec![Vec::new(); marked.len()], marked, tallies: HashMap::default() }
    }

    /// Starts to count the marks in a set. A set must be watched before it is asked after.
    pub fn watch(&mut self, set: &Ranks, watcher: u32) {
        let count = || {
            set.iter().for_each(|&rank| self.memberships[rank as usize].push(identity(set)));
            let marked = set.iter().filter(|&&rank| self.marked[rank as usize]).count();
            Tally { marked, size: set.len(), watchers: Vec::new() }
        };
        self.tallies.entry(identity(set)).or_insert_with(count).watchers.push(watcher);
    }

    pub fn has(&self, rank: u32) -> bool {
        self.marked[rank as usize]
    }

    pub fn has_all(&self, set: &Ranks) -> bool {
        self.tallies[&identity(set)].marked == set.len()
    }

    pub fn has_any(&self, set: &Ranks) -> bool {
        self.tallies[&identity(set)].marked > 0
    }

    /// Takes a rank's mark off, and adds to `affected` the watchers for whom an answer has changed.
    pub fn remove(&mut self, rank: u32, affected: &mut Vec<u32>) {
        self.marked[rank as usize] = false;
        for set in std::mem::take(&mut self.memberships[rank as usize]) {
            let tally = self.tallies.get_mut(&set).expect("it was entered with the membership");
            tally.marked -= 1;
            if tally.marked == 0 || tally.marked + 1 == tally.size {
                affected.extend(&tally.watchers);
            }
        }
    }
}
