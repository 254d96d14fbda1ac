//! A launcher, and the words in which it is told what to start where.

mod find;

use std::path::PathBuf;

use itertools::Itertools;

use super::Family;
use crate::system::cluster::{self, Hosts, Placement, scheduler, slurm};

#[derive(Clone, Debug)]
pub struct Launcher {
    pub path: PathBuf,
    dialect: Dialect,
    pub placement: Placement,
    /// That of the MPI that it is to start.
    pub family: &'static Family,
    /// That MPI's own launcher, if it has one.
    pub mpiexec: Option<PathBuf>,
    /// The library that the ranks are expected to load.
    pub library: Option<PathBuf>,
    /// Its stack's.
    env: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
enum Dialect {
    Mpiexec,
    /// The `mpiexec` of Cray's PALS.
    Pals,
    Srun {
        mpi: Option<&'static str>,
    },
    Template(Vec<String>),
}

impl Launcher {
    /// Whether ranks may be started where this host's guard can't see them.
    pub fn is_spread(&self) -> bool {
        let Placement { hosts, ranks_per_host, arguments, .. } = &self.placement;
        let files = [
            "HYDRA_HOST_FILE",
            "I_MPI_HYDRA_HOST_FILE",
            "OMPI_MCA_orte_default_hostfile",
            "PRTE_MCA_prte_default_hostfile",
        ];
        !matches!(self.dialect, Dialect::Mpiexec)
            || (hosts.all().len() > 0 || ranks_per_host.is_some() || !arguments.is_empty())
            || scheduler::is_in_allocation()
            || files.iter().any(|name| std::env::var_os(name).is_some())
            || self.env.iter().any(|(name, _)| files.contains(&name.as_str()))
    }

    /// The same launcher, for one host.
    pub fn on(&self, host: &str) -> Self {
        let placement =
            Placement { hosts: Hosts::one(host), ranks_per_host: None, ..self.placement.clone() };
        Self { placement, ..self.clone() }
    }

    /// The arguments that start `ranks` ranks, whatever the cores and whoever the user. A template's
    /// may still have [`cluster::HOSTFILE`] and [`cluster::COMMAND`].
    pub fn arguments(&self, ranks: u32, shares_cores: bool) -> Vec<String> {
        let (shares, users) = (self.placement.shares(ranks), &self.placement.arguments[..]);
        let mut words = match &self.dialect {
            Dialect::Mpiexec => self.for_mpiexec(&shares, shares_cores),
            Dialect::Pals => self.for_pals(!shares.is_empty(), shares_cores),
            Dialect::Srun { mpi } => self.for_srun(*mpi, ranks, &shares, shares_cores),
            Dialect::Template(words) => words.clone(),
        };
        let each = self.placement.ranks_per_host.or(shares.iter().map(|&(_, share)| share).max());
        let values = [
            (cluster::RANKS, ranks.to_string()),
            (cluster::RANKS_PER_HOST, each.unwrap_or(ranks).to_string()),
            (cluster::HOSTS, shares.iter().map(|(host, _)| host).join(",")),
        ];
        for (hole, value) in &values {
            words.iter_mut().for_each(|word| *word = word.replace(hole, value));
        }
        let end = words
            .iter()
            .position(|word| word == cluster::COMMAND || word == "--")
            .unwrap_or(words.len());
        [&words[..end], users, &words[end..]].concat()
    }

    fn for_pals(&self, has_hosts: bool, shares_cores: bool) -> Vec<String> {
        let flags = [
            (true, ["-n", cluster::RANKS]),
            (has_hosts, ["--hosts", cluster::HOSTS]),
            (
                has_hosts || self.placement.ranks_per_host.is_some(),
                ["--ppn", cluster::RANKS_PER_HOST],
            ),
            (shares_cores, ["--cpu-bind", "none"]),
        ];
        flags
            .into_iter()
            .filter(|(is_wanted, _)| *is_wanted)
            .flat_map(|(_, words)| words.map(Into::into))
            .collect()
    }

    fn for_mpiexec(&self, shares: &[(&str, u32)], shares_cores: bool) -> Vec<String> {
        let family = self.family;
        let hosts = shares.iter().map(|(host, share)| format!("{host}:{share}")).join(",");
        let parts = [
            (true, family.arguments),
            (nix::unistd::geteuid().is_root(), family.as_root),
            (shares_cores, family.unbound),
            (self.is_spread(), family.anywhere),
            (!shares.is_empty(), &[family.hosts_flag, &hosts]),
            (shares.is_empty() && self.placement.ranks_per_host.is_some(), &family.per_host),
            (true, &["-n", cluster::RANKS]),
        ];
        parts
            .iter()
            .filter(|(applies, _)| *applies)
            .flat_map(|(_, words)| *words)
            .map(|&word| word.into())
            .collect()
    }

    fn for_srun(
        &self,
        mpi: Option<&str>,
        ranks: u32,
        shares: &[(&str, u32)],
        shares_cores: bool,
    ) -> Vec<String> {
        // As mpiexec does, it gives rank 0 the input, and ends the job when a rank fails.
        let always =
            ["--ntasks={ranks}", "--input=0", "--kill-on-bad-exit=1", "--export=ALL", "--chdir=/"];
        let mut words = always.map(String::from).to_vec();
        words.extend(mpi.map(|mpi| format!("--mpi={mpi}")));
        // Outside an allocation, this would ask for one CPU on each node.
        words.extend(slurm::allocation().map(|_| "--overcommit".into()));
        words.extend(shares_cores.then(|| "--cpu-bind=none".into()));
        let in_blocks = |nodes: usize| {
            [
                format!("--nodes={nodes}"),
                "--ntasks-per-node={ranks_per_host}".into(),
                "--distribution=block".into(),
            ]
        };
        match self.placement.ranks_per_host {
            None if shares.is_empty() => {}
            Some(each) if shares.is_empty() => {
                words.extend(in_blocks(ranks.div_ceil(each) as usize))
            }
            // Slurm puts the nodes in its own order, unless it is told each rank's.
            _ if shares.is_sorted() && shares.iter().map(|(_, share)| share).all_equal() => {
                words.extend(
                    in_blocks(shares.len()).into_iter().chain(["--nodelist={hosts}".into()]),
                );
            }
            _ => {
                let each = self.placement.host_of_each(ranks).join(",");
                words.extend(["--distribution=arbitrary".into(), format!("--nodelist={each}")]);
            }
        }
        words
    }

    /// The variables that may tell a process its rank, the likeliest first.
    pub fn rank_variables(&self) -> &[&'static str] {
        match self.dialect {
            Dialect::Mpiexec => std::slice::from_ref(&self.family.rank_variable),
            Dialect::Pals => &["PALS_RANKID"],
            Dialect::Srun { .. } => &[slurm::RANK_VARIABLE],
            Dialect::Template(_) => &cluster::RANK_VARIABLES,
        }
    }

    /// The variables that the launcher needs, less those that the user has set.
    pub fn environment(&self) -> Vec<(String, String)> {
        let is_set = |name: &str| std::env::var_os(name).is_some();
        let has_ssh = ["ssh", "rsh"].iter().any(|shell| which::which(shell).is_ok());
        let without_ssh = if has_ssh { &[] } else { self.family.without_ssh };
        // As a variable, since Slurm before 20.11 always does so, and would refuse the flag.
        let overlap =
            matches!(self.dialect, Dialect::Srun { .. }).then_some(&("SLURM_OVERLAP", "1"));
        let defaults = self.family.defaults.iter().chain(without_ssh).chain(overlap);
        // An outer job's rank must not pass for this one's.
        let stale =
            self.rank_variables().iter().filter(|name| is_set(name)).map(|&name| (name, ""));
        (defaults.copied().filter(|(name, _)| !is_set(name)).chain(stale))
            .map(|(name, value)| (name.into(), value.into()))
            .chain(self.env.iter().cloned())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(dialect: Dialect, family: usize, list: &str, ranks_per_host: Option<u32>) -> String {
        let mut placement =
            Placement { ranks_per_host, arguments: vec!["-x".into()], ..Placement::default() };
        let _ = placement.hosts.add_list(list);
        let (path, family, env) = (PathBuf::new(), Family::ALL[family], Vec::new());
        Launcher { path, dialect, placement, family, mpiexec: None, library: None, env }
            .arguments(4, false)
            .join(" ")
    }

    #[test]
    fn each_launcher_is_told_the_hosts_in_its_own_words() {
        let srun = || Dialect::Srun { mpi: Some("pmix") };
        let template =
            "-n{ranks} -N {ranks_per_host} -L {hosts} {command} end".split(' ').map(String::from);
        for (line, end) in [
            (line(Dialect::Mpiexec, 0, "a,b", None), "--host a:2,b:2 -n 4 -x"),
            (line(Dialect::Mpiexec, 0, "", Some(3)), "--map-by ppr:3:node -n 4 -x"),
            (line(Dialect::Mpiexec, 1, "a,b", Some(3)), "-hosts a:3,b:1 -n 4 -x"),
            (line(Dialect::Mpiexec, 1, "", Some(1)), "-ppn 1 -n 4 -x"),
            (
                line(srun(), 0, "a,b", None),
                "--nodes=2 --ntasks-per-node=2 --distribution=block --nodelist=a,b -x",
            ),
            (line(srun(), 0, "b:1,a", None), "--distribution=arbitrary --nodelist=b,a,a,a -x"),
            (line(srun(), 0, "", Some(3)), "--nodes=2 --ntasks-per-node=3 --distribution=block -x"),
            (
                line(Dialect::Template(template.collect()), 0, "a,b", None),
                "-n4 -N 2 -L a,b -x {command} end",
            ),
        ] {
            assert!(line.ends_with(end), "{line}");
        }
    }
}
