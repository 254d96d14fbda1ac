//! The flags that say where ranks run, and what starts them.

use std::path::PathBuf;

use super::subject::count;
use crate::scenario;
use crate::system::cluster::{Hosts, Placement, Via};
use crate::util::{Error, os};

#[derive(Clone, clap::Args)]
pub struct Cluster {
    #[command(flatten)]
    hosts: HostList,

    /// Put this many ranks on each host [default: its slots, or an even share]
    #[arg(long, value_name = "N", value_parser = count(scenario::RANKS))]
    ranks_per_host: Option<u32>,

    /// srun, mpiexec, the path of either, or a template such as 'aprun -n {ranks}' [default: srun
    /// inside a Slurm allocation, and else the MPI's own]
    #[arg(long, value_name = "LAUNCHER")]
    launcher: Option<Via>,

    /// Give the launcher this argument too; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    launcher_arg: Vec<String>,
}

#[derive(Clone, clap::Args)]
pub struct HostList {
    /// The ranks' hosts, such as a,b or a:4,b:4 or n[01-08]; may be repeated
    #[arg(long, value_name = "LIST")]
    hosts: Vec<String>,

    /// A file with a host on each line, as Open MPI, Hydra or PBS has it
    #[arg(long, value_name = "FILE", conflicts_with = "hosts")]
    hostfile: Option<PathBuf>,
}

/// Room for a line for each of a million ranks.
const MAX_HOSTFILE_MEBIBYTES: u64 = 32;

impl HostList {
    pub fn read(&self) -> Result<Hosts, Error> {
        let mut hosts = Hosts::default();
        for list in &self.hosts {
            hosts
                .add_list(list)
                .map_err(|problem| Error::Usage(format!("--hosts {list}: {problem}")))?;
        }
        if let Some(path) = &self.hostfile {
            let shown = path.display();
            let text = os::read_text(path, MAX_HOSTFILE_MEBIBYTES)
                .map_err(|error| Error::Usage(format!("can't read {shown}: {error}")))?;
            hosts
                .add_file(&text)
                .map_err(|(line, problem)| Error::Usage(format!("{shown}:{line}: {problem}")))?;
        }
        Ok(hosts)
    }
}

impl Cluster {
    pub fn placement(&self, ranks: u32) -> Result<Placement, Error> {
        let placement = Placement {
            via: self.launcher.clone().unwrap_or_default(),
            hosts: self.hosts.read()?,
            ranks_per_host: self.ranks_per_host,
            arguments: self.launcher_arg.clone(),
        };
        placement.check(ranks).map_err(Error::Usage)?;
        Ok(placement)
    }
}
