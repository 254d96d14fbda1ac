//! Finds ranks that have one file open for writing, without having opened it together.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::tally::Tally;
use crate::evidence::call_log::Writer;
use crate::evidence::mistake::Rule;

/// How many files' last writers are remembered.
const MAX_FILES: usize = 1 << 16;

/// A host, and a device and an inode there.
type File<'a> = (&'a str, (u64, u64));

pub struct Writers<'a> {
    hosts: Vec<&'a str>,
    /// For each file that is open: its writers, by their ranks and identifiers.
    open: HashMap<File<'a>, BTreeMap<(u32, u64), Writer>>,
    files: BTreeMap<(u32, u64), File<'a>>,
    /// For a file that was last opened in a known epoch: by which rank, and how.
    last: HashMap<File<'a>, (u32, Writer)>,
}

impl<'a> Writers<'a> {
    pub fn new(hosts: Vec<&'a str>) -> Self {
        Self { hosts, open: HashMap::default(), files: BTreeMap::new(), last: HashMap::default() }
    }

    pub fn add(&mut self, rank: u32, writer: Writer, tally: &mut Tally) {
        let file = (self.hosts[rank as usize], writer.inode);
        let open = self.open.entry(file).or_default();
        // HDF5 knows a rank's own openings for one file, unless one of them is shared.
        let is_shared = |writer: &Writer| writer.site.channel != 0;
        let mut others = open.iter().map(|(&(rank, _), other)| (rank, other));
        let at_once =
            others.find(|&(other, it)| other != rank || is_shared(it) != is_shared(&writer));
        let last = self.last.get(&file).map(|(rank, other)| (*rank, other));
        let unordered = last.filter(|&(other, it)| {
            other != rank && (it.epoch, it.path) == (writer.epoch, writer.path)
        });
        if let Some((other, earlier)) = at_once.or(unordered) {
            tally.add(Rule::UnsharedWriters, (rank, &writer.site), &[other, rank], |tally, mistake| {
                let [first, second] = [(other, earlier), (rank, &writer)].map(|(rank, it)| tally.side(vec![rank], &it.site).action());
                let how = if at_once.is_some() { "at the same time" } else { "with nothing to order them" };
                let calls = if first == second { format!("each by {first}") } else { format!("by {first}, and by {second}") };
                mistake.summary = match other == rank {
                    true => format!("rank {rank} has one file open for writing both with others and alone: {calls}"),
                    false => format!("ranks {other} and {rank} open one file for writing {how}, and not together: {calls}"),
                };
                mistake.file = mistake.object.clone();
            });
        }
        if self.last.len() == MAX_FILES {
            self.last.clear();
        }
        self.last.extend((writer.epoch != 0).then(|| (file, (rank, writer.clone()))));
        self.files.insert((rank, writer.id), file);
        open.insert((rank, writer.id), writer);
    }

    /// Takes the close of a rank's identifier, or with 0 of all.
    pub fn release(&mut self, rank: u32, id: u64) {
        let last = if id == 0 { u64::MAX } else { id };
        for (key, file) in self.files.extract_if((rank, id)..=(rank, last), |_, _| true) {
            if self
                .open
                .get_mut(&file)
                .is_some_and(|open| open.remove(&key).is_some() && open.is_empty())
            {
                self.open.remove(&file);
            }
        }
    }
}
