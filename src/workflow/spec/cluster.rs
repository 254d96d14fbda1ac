//! Where ranks are to run, as the user has put it.

use std::path::PathBuf;

use crate::system::cluster::{Hosts, Placement, Via};
use crate::util::{Error, os};

/// Where ranks are to run, and what is to start them.
#[derive(Clone, Default)]
pub struct ClusterSpec {
    pub hosts: HostsSpec,
    pub ranks_per_host: Option<u32>,
    pub launcher: Option<Via>,
    pub launcher_args: Vec<String>,
}

/// Hosts, in lists or in a file that has yet to be read.
#[derive(Clone, Default)]
pub struct HostsSpec {
    pub lists: Vec<String>,
    pub file: Option<PathBuf>,
}

/// Room for a line for each of a million ranks.
const MAX_HOSTFILE_MEBIBYTES: u64 = 32;

impl HostsSpec {
    pub fn read(&self) -> Result<Hosts, Error> {
        let mut hosts = Hosts::default();
        for list in &self.lists {
            hosts
                .add_list(list)
                .map_err(|problem| Error::Usage(format!("--hosts {list}: {problem}")))?;
        }
        if let Some(path) = &self.file {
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

impl ClusterSpec {
    pub fn placement(&self, ranks: u32) -> Result<Placement, Error> {
        let placement = Placement {
            via: self.launcher.clone().unwrap_or_default(),
            hosts: self.hosts.read()?,
            ranks_per_host: self.ranks_per_host,
            arguments: self.launcher_args.clone(),
        };
        placement.check(ranks).map_err(Error::Usage)?;
        Ok(placement)
    }
}
