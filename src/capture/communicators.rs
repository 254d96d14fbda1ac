//! Names the sets of ranks that have made calls together.

use foldhash::HashMap;

use indexmap::IndexSet;

use super::fit::Variable;
use super::tables::Tables;
use crate::util::text;

/// The step that stands for a collective MPI call; `None` if there is none.
pub fn mpi_verb(function: &str) -> Option<&'static str> {
    const VERBS: [&str; 7] =
        ["bcast", "gather", "scatter", "allgather", "alltoall", "reduce", "allreduce"];
    let name = function.trim_start_matches("MPI_").to_lowercase();
    let own =
        VERBS.into_iter().find(|verb| name.strip_prefix(verb).is_some_and(|rest| rest.len() < 2));
    // A call that returns at once mustn't be made to wait.
    let waits = !(name.starts_with('i') || name.contains("idup") || name.contains("neighbor"));
    own.or(waits.then_some("barrier"))
}

#[derive(Default)]
pub struct Communicators {
    ranks: u32,
    /// By channel: the ranks that have been seen on it.
    members: HashMap<u64, Vec<u32>>,
    /// Each has, for each rank, the lowest rank of its part.
    splits: Vec<Vec<Option<i64>>>,
    /// The sets of ranks that are parts of those, and the split of each.
    parts: HashMap<Vec<u32>, usize>,
    /// The definitions of the Cartesian ones.
    grids: IndexSet<String>,
}

impl Communicators {
    pub fn new(ranks: u32) -> Self {
        Self { ranks, ..Self::default() }
    }

    /// Notes a member of a channel that has so many. The ranks must come in order.
    pub fn note(&mut self, channel: u64, size: u32, rank: u32) {
        if size > 1 && size < self.ranks {
            let members = self.members.entry(channel).or_default();
            members.extend((members.last() != Some(&rank)).then_some(rank));
        }
    }

    /// The name of a channel whose members have all been noted; `None` for the world.
    pub fn name(&mut self, channel: u64, size: u32) -> Option<String> {
        let Some(members) = self.members.get(&channel) else {
            return (size < self.ranks).then(|| "self".into());
        };
        let split = self.parts.entry(members.clone()).or_insert_with(|| {
            let has_room =
                |split: &Vec<Option<_>>| members.iter().all(|&it| split[it as usize].is_none());
            let split = self.splits.iter().position(has_room).unwrap_or_else(|| {
                self.splits.push(vec![None; self.ranks as usize]);
                self.splits.len() - 1
            });
            members
                .iter()
                .for_each(|&it| self.splits[split][it as usize] = Some(members[0].into()));
            split
        });
        Some(format!("part{}", *split + 1))
    }

    /// The name of a Cartesian communicator of all ranks.
    pub fn name_grid(&mut self, grid: &[(u32, bool)]) -> String {
        let mut settings = vec![format!("cartesian: {}", text::list(grid.iter().map(|it| it.0)))];
        settings.extend(
            grid.iter()
                .any(|it| it.1)
                .then(|| format!("periodic: {}", text::list(grid.iter().map(|it| it.1)))),
        );
        format!("grid{}", self.grids.insert_full(format!("{{ {} }}", settings.join(", "))).0 + 1)
    }

    /// The name and the definition of each.
    pub fn definitions(&self, tables: &mut Tables) -> Vec<(String, String)> {
        let splits = (1..)
            .zip(&self.splits)
            .map(|(number, split)| (format!("part{number}"), self.colour(split, tables)));
        splits
            .chain(
                (1..)
                    .zip(&self.grids)
                    .map(|(number, grid)| (format!("grid{number}"), grid.clone())),
            )
            .collect()
    }

    /// An expression that is equal on the ranks of each part.
    fn colour(&self, split: &[Option<i64>], tables: &mut Tables) -> String {
        let known = || (0..).zip(split).filter_map(|(rank, lowest)| Some((rank, (*lowest)?)));
        let (size, parts) = (
            known().filter(|it| it.1 == 0).count() as i64,
            known().filter(|it| it.0 == it.1).count() as i64,
        );
        // A rank that is alone in its part has used `self`.
        let is_all = |lowest: &dyn Fn(i64) -> i64| {
            (0..).zip(split).all(|(rank, own)| own.unwrap_or(rank) == lowest(rank))
        };
        if size > 0 && is_all(&|rank| rank / size * size) {
            return format!("rank / {size}");
        } else if is_all(&|rank| rank % parts) {
            return format!("rank % {parts}");
        }
        let colours: Vec<_> = split.iter().map(|colour| colour.or(Some(-1))).collect();
        let colour = tables.formula("part", &[Variable::rank(self.ranks)], &colours);
        colour.expect("a table by rank always has room").to_string()
    }
}
