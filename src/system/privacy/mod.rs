//! What must not get into a bundle: secrets, paths, addresses, and the names of people and of machines.

mod addresses;
pub mod diagnostics;
mod paths;
mod scrub;
pub mod secrets;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::unistd::{User, gethostname, getuid};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::system::cluster::Hosts;
use crate::util::os;
pub use addresses::lookalikes;
pub use scrub::{Scrubber, WITHHELD};
pub use secrets::{is_public, is_reported, is_secret};

/// In the run directory, and never in a bundle.
pub const FILE: &str = "private.json";
/// The most that a bundle takes of a log.
pub const MAX_LOG: usize = 256 << 10;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Private {
    pub homes: BTreeSet<String>,
    /// The working directory, and any other of which not even the last part may be shown.
    pub directories: BTreeSet<String>,
    pub users: BTreeSet<String>,
    /// What the scheduler charges the job to.
    pub accounts: BTreeSet<String>,
    pub hosts: BTreeSet<String>,
    pub secrets: BTreeSet<String>,
    /// Those that the ranks were given.
    pub variables: BTreeSet<(String, String)>,
    /// Where the run has put data, besides its own directory.
    pub workdir: Option<PathBuf>,
}

/// Where schedulers say which account a job is charged to.
const ACCOUNTS: [&str; 7] = [
    "SLURM_JOB_ACCOUNT",
    "SLURM_ACCOUNT",
    "SBATCH_ACCOUNT",
    "SALLOC_ACCOUNT",
    "PBS_ACCOUNT",
    "LSB_PROJECT_NAME",
    "SGE_ACCOUNT",
];

/// Compiles a regular expression that is a constant.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns are tested")
}

pub fn environment() -> Vec<(String, String)> {
    std::env::vars_os().map(|(name, value)| (os::lossy(name), os::lossy(value))).collect()
}

impl Private {
    /// What is private to this process.
    pub fn here() -> Self {
        let variable = |name| std::env::var(name).ok();
        let account = User::from_uid(getuid()).ok().flatten();
        let homes = variable("HOME")
            .map(PathBuf::from)
            .into_iter()
            .chain(account.iter().map(|a| a.dir.clone()));
        let homes = homes.flat_map(|home| [home.canonicalize().ok(), Some(home)]).flatten();
        let full_name =
            account.iter().filter_map(|a| Some(a.gecos.to_str().ok()?.split(',').next()?.into()));
        let users =
            ["USER", "LOGNAME", "SUDO_USER", "SLURM_JOB_USER"].map(variable).into_iter().flatten();
        let hosts = ["HOSTNAME", "SLURM_SUBMIT_HOST"].map(variable).into_iter().flatten();
        // Through a link, the shell has another name for the working directory.
        let working = std::env::current_dir().map(os::lossy).into_iter().chain(variable("PWD"));
        Self {
            homes: homes.map(os::lossy).collect(),
            directories: working.collect(),
            accounts: ACCOUNTS.into_iter().filter_map(variable).collect(),
            users: users.chain(account.iter().map(|a| a.name.clone())).chain(full_name).collect(),
            hosts: hosts.chain(gethostname().map(os::lossy)).collect(),
            secrets: secrets::among(&environment()).collect(),
            ..Self::default()
        }
    }

    /// Hosts that were asked for, which may have had no rank. One can come with its user.
    pub fn of_hosts(hosts: &Hosts) -> Self {
        let names = hosts.all().map(|host| host.name.rsplit_once('@').unwrap_or(("", &host.name)));
        let (mut users, hosts): (BTreeSet<String>, _) =
            names.map(|(user, host)| (user.into(), host.to_owned())).unzip();
        users.remove("");
        Self { users, hosts, ..Self::default() }
    }

    /// What a run has noted; `None` if it has left no such file.
    pub fn read(directory: &Path) -> Result<Option<Self>, String> {
        let path = directory.join(FILE);
        match fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map_err(|error| format!("can't read {}: {error}", path.display())),
        }
    }

    pub fn write(&self, directory: &Path) -> io::Result<()> {
        os::write_privately(&directory.join(FILE), &serde_json::to_vec_pretty(self)?)
    }

    pub fn merge(&mut self, other: Self) {
        self.homes.extend(other.homes);
        self.directories.extend(other.directories);
        self.users.extend(other.users);
        self.accounts.extend(other.accounts);
        self.hosts.extend(other.hosts);
        self.secrets.extend(other.secrets);
        self.variables.extend(other.variables);
        self.workdir = other.workdir.or(self.workdir.take());
    }
}
