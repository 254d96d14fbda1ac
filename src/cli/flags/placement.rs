//! The flags that say where ranks run, and what starts them.

use std::path::PathBuf;

use super::count;
use crate::scenario;
use crate::system::cluster::Via;
use crate::workflow::{ClusterSpec, HostsSpec};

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

impl HostList {
    pub fn spec(self) -> HostsSpec {
        HostsSpec { lists: self.hosts, file: self.hostfile }
    }
}

impl Cluster {
    pub fn spec(self) -> ClusterSpec {
        let Self { hosts, ranks_per_host, launcher, launcher_arg } = self;
        ClusterSpec { hosts: hosts.spec(), ranks_per_host, launcher, launcher_args: launcher_arg }
    }
}
