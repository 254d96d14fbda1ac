//! A name for a job, on which all of its ranks agree without a word between them.

use itertools::Itertools;
use nix::unistd::Pid;
use procfs::process::Process;

use super::{RANK_VARIABLES, slurm};
use crate::util::{os, text};

/// For a launcher that isn't known.
pub const VARIABLE: &str = "H5REPRO_JOB";

/// The variables in which an MPI's own launcher names its job, if the first is set.
const BY_LAUNCHER: [&[&str]; 3] = [
    &["OMPI_MCA_orte_precondition_transports", "OMPI_MCA_ess_base_jobid"],
    &["I_MPI_HYDRA_UUID"],
    &["OMPI_COMM_WORLD_RANK", "PMIX_NAMESPACE"],
];
/// The same for schedulers. Under a launcher they name the steps of its daemons, which differ by host.
const BY_SCHEDULER: [&[&str]; 6] = [
    &[VARIABLE],
    &["PALS_APID"],
    &["ALPS_APP_ID"],
    &["FLUX_JOB_ID"],
    &["PMIX_NAMESPACE"],
    &[slurm::STEP_VARIABLE, slurm::JOB_VARIABLE],
];

/// The name of the job of a rank whose variables this process has.
pub fn of(rank: Pid, ranks: u32) -> String {
    let name = match ranks {
        1 => format!("{} {rank}", os::hostname()),
        _ => (by_hydra(rank).or_else(|| by_variables(&BY_LAUNCHER)))
            .or_else(|| by_variables(&BY_SCHEDULER))
            .unwrap_or_else(|| by_ancestor(rank)),
    };
    text::digest(format!("{name} {ranks} {}", nix::unistd::geteuid()))
}

fn by_variables(kinds: &[&[&str]]) -> Option<String> {
    let names = kinds.iter().find(|names| std::env::var_os(names[0]).is_some())?;
    let shared = names.iter().filter(|name| !RANK_VARIABLES.contains(name));
    Some(shared.flat_map(std::env::var).join(" "))
}

/// Hydra sets no such variable, but each host's daemon is told where to call back.
fn by_hydra(rank: Pid) -> Option<String> {
    let name = |daemon: Process| {
        let words = daemon.cmdline().ok()?;
        let value =
            |name| words.iter().tuple_windows().find(|(flag, _)| *flag == name).map(|it| it.1);
        Some(format!("{} {}", value("--control-port")?, value("--pgid")?))
    };
    std::env::var_os("MPI_LOCALNRANKS").and_then(|_| os::ancestors(rank).find_map(name))
}

/// The process that has started the ranks, which holds on one host only.
fn by_ancestor(rank: Pid) -> String {
    let is_of_rank = |process: &Process| {
        let has_number = |name: &std::ffi::OsString| RANK_VARIABLES.iter().any(|it| name == it);
        process.environ().is_ok_and(|variables| variables.keys().any(has_number))
    };
    let launcher = os::ancestors(rank).find(|process| !is_of_rank(process));
    let identity =
        launcher.and_then(|process| process.stat().ok()).map(|it| (it.pid, it.starttime));
    format!("{} {identity:?}", os::hostname())
}
