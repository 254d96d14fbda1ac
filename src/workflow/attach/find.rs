//! Tells a job's ranks from its launcher, its scripts and its helpers.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use itertools::Itertools;
use nix::unistd::{Pid, geteuid, getpid};
use procfs::net::TcpState;
use procfs::process::{FDTarget, MMapPath, Process, all_processes};
use serde::{Deserialize, Serialize};

use crate::system::cluster::{self, RANK_VARIABLES, slurm};
use crate::util::os;

const SIZE_VARIABLES: [&str; 5] = [
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "JSM_NAMESPACE_SIZE",
    "FLUX_JOB_SIZE",
];

/// Which of a host's processes belong to the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Selection {
    /// These, and all below them.
    Trees(Vec<i32>),
    /// All below the daemons of the launcher that listens on these ports.
    Daemons(Vec<u16>),
    Slurm {
        job: String,
        step: Option<String>,
    },
}

pub struct Candidate {
    pub pid: Pid,
    parent: Pid,
    pub command: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// The files that it has mapped.
    pub files: Vec<PathBuf>,
}

impl Candidate {
    pub fn read(pid: Pid) -> Option<Self> {
        let process = Process::new(pid.as_raw()).ok().filter(|_| os::is_alive(pid))?;
        let variables = process
            .environ()
            .ok()?
            .into_iter()
            .map(|(name, value)| (os::lossy(name), os::lossy(value)));
        let files = process.maps().ok()?.into_iter().filter_map(|map| match map.pathname {
            MMapPath::Path(path) => Some(path),
            _ => None,
        });
        let command = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        Some(Self {
            pid,
            parent: Pid::from_raw(process.stat().ok()?.ppid),
            command: String::from_utf8_lossy(&command)
                .split_terminator('\0')
                .map(String::from)
                .collect(),
            variables: variables.collect(),
            files: files.dedup().collect(),
        })
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub fn name(&self) -> &str {
        self.command.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default()
    }

    /// The first library that it has mapped with one of these names, before any version or flavour.
    pub fn library(&self, names: &[&str]) -> Option<&PathBuf> {
        self.files.iter().find(|file| {
            let name = os::lossy(file.file_name().unwrap_or_default());
            let stem = name.split_once(".so").and_then(|(stem, _)| stem.split('-').next());
            // Cray's end in the compiler's version, as `libmpi_gnu_123` does.
            let numbered = stem.and_then(|stem| stem.rsplit_once('_'));
            let bare = numbered.filter(|(_, end)| end.parse::<u32>().is_ok()).map(|(bare, _)| bare);
            bare.or(stem).is_some_and(|stem| names.contains(&stem))
        })
    }

    pub fn mpi(&self) -> Option<&PathBuf> {
        self.library(&[
            "libmpi",
            "libmpich",
            "libmpi_abi",
            "libmpi_amd",
            "libmpi_aocc",
            "libmpi_cray",
            "libmpi_gnu",
            "libmpi_intel",
            "libmpi_nvidia",
            "libmpi_ibm",
        ])
    }

    fn number(&self) -> Option<u32> {
        RANK_VARIABLES.iter().find_map(|name| self.variable(name)?.parse().ok())
    }

    pub fn world_size(&self) -> Option<u32> {
        let by_slurm = self.variable(slurm::STEP_VARIABLE).map(|_| "SLURM_STEP_NUM_TASKS");
        SIZE_VARIABLES
            .into_iter()
            .chain(by_slurm)
            .find_map(|name| self.variable(name)?.parse().ok())
    }

    /// Whether a launcher has started the process as a rank.
    fn is_launched(&self) -> bool {
        cluster::rank_among(|name| self.variables.get(name).cloned()).is_some()
            && !self.is_launcher()
    }

    /// Launchers and their daemons can have a rank's variables from the step that they are in.
    fn is_launcher(&self) -> bool {
        cluster::is_launcher(self.name()) || cluster::is_daemon(self.name())
    }

    /// The ports on which a launcher waits for its daemons.
    pub fn ports(&self) -> Vec<u16> {
        let Some(process) = Process::new(self.pid.as_raw()).ok().filter(|_| self.is_launcher())
        else {
            return Vec::new();
        };
        let open = process
            .fd()
            .into_iter()
            .flatten()
            .flatten()
            .map(|descriptor| descriptor.target)
            .collect_vec();
        let sockets = [process.tcp(), process.tcp6()].into_iter().flatten().flatten();
        let own = sockets.filter(|socket| {
            socket.state == TcpState::Listen
                && open.iter().any(
                    |target| matches!(target, FDTarget::Socket(inode) if *inode == socket.inode),
                )
        });
        own.map(|socket| socket.local_address.port()).collect()
    }

    /// Whether it is a daemon that was told to call back on one of these.
    fn calls(&self, ports: &[u16]) -> bool {
        let addresses = self
            .command
            .iter()
            .tuple_windows()
            .filter(|(flag, _)| flag.ends_with("hnp_uri") || *flag == "--control-port");
        let mut parts = addresses.flat_map(|(_, address)| address.split([':', ';', '"']).skip(1));
        self.is_launcher() && parts.any(|part| part.parse().is_ok_and(|port| ports.contains(&port)))
    }
}

impl Selection {
    /// Parents first.
    pub fn processes(&self) -> Vec<Candidate> {
        let trees = |roots: Vec<Pid>| {
            let all =
                roots.into_iter().flat_map(|root| [root].into_iter().chain(os::descendants(root)));
            all.unique().filter(|&pid| pid != getpid()).filter_map(Candidate::read).collect_vec()
        };
        let everyone = || {
            let is_open = |process: &Process| {
                geteuid().is_root() || process.uid().ok() == Some(geteuid().as_raw())
            };
            let all = all_processes().into_iter().flatten().flatten().filter(is_open);
            all.filter_map(|process| Candidate::read(Pid::from_raw(process.pid)))
        };
        match self {
            Self::Trees(roots) => trees(roots.iter().copied().map(Pid::from_raw).collect()),
            Self::Daemons(ports) => {
                let daemons = everyone().filter(|process| process.calls(ports));
                trees(daemons.map(|daemon| daemon.pid).collect())
            }
            Self::Slurm { job, step } => {
                let own = std::env::var(slurm::STEP_VARIABLE).ok();
                let is_wanted = |process: &Candidate| {
                    let theirs = process.variable(slurm::STEP_VARIABLE);
                    process.variable(slurm::JOB_VARIABLE) == Some(job)
                        && theirs != own.as_deref()
                        && step.as_deref().is_none_or(|step| theirs == Some(step))
                };
                everyone().filter(is_wanted).collect()
            }
        }
    }

    /// With their numbers. A rank is a launched process that has loaded MPI, unless its parent is one; or,
    /// where none has, the last of a rank's chain of scripts.
    pub fn ranks(&self) -> Vec<(u32, Candidate)> {
        let all = self.processes();
        let named = match self {
            Self::Trees(roots) => &roots[..],
            _ => &[],
        };
        let is_named = |process: &Candidate| named.contains(&process.pid.as_raw());
        let has_mpi = |process: &Candidate| {
            process.mpi().is_some()
                && !process.is_launcher()
                && (process.is_launched() || is_named(process))
        };
        let with_mpi: HashSet<_> =
            all.iter().filter(|process| has_mpi(process)).map(|process| process.pid).collect();
        let parents: HashSet<_> = all.iter().map(|process| process.parent).collect();
        let ranks = match with_mpi.is_empty() {
            false => all
                .into_iter()
                .filter(|process| {
                    with_mpi.contains(&process.pid) && !with_mpi.contains(&process.parent)
                })
                .collect_vec(),
            true => {
                let last = all
                    .into_iter()
                    .filter(|process| process.is_launched() && !parents.contains(&process.pid));
                last.unique_by(|process| {
                    (process.number(), process.variable(slurm::STEP_VARIABLE).map(String::from))
                })
                .collect()
            }
        };
        (0..).zip(ranks).map(|(index, rank)| (rank.number().unwrap_or(index), rank)).collect()
    }
}
