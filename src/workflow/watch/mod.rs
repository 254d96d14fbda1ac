//! Watches the MPI jobs of a command that runs under the user's own launcher.
//!
//! h5repro replaces itself by the command, with the recorder preloaded. So the command's input, output, signals and exit
//! status are its own. Each process below it that starts MPI also starts an observer, and rank 0's watches the whole job.
//!
//! ```text
//! command ── launcher ─┬─ rank 0 ┄ observer ── the job's watch
//!                      └─ rank 1 ┄ observer
//! ```

mod job;
mod observe;
mod publish;
mod test_name;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::evidence::mistake::Strictness;
use crate::inspect::backtrace::gdb;
use crate::inspect::recorder::{Wrappers, library};
use crate::protocol::shared_state::OBSERVER_VARIABLE;
use crate::run::RunDirectory;
use crate::system::cluster::{self, Placement, Via};
use crate::system::stack::{Family, Stack, cache};
use crate::util::{os, text};
pub use observe::observe;

/// Has the [`Errand`], as JSON. Open MPI passes a variable of such a name on to other hosts.
const ERRAND_VARIABLE: &str = "OMPI_H5REPRO_WATCH";
/// These list the files that a container is to see.
const BIND_VARIABLES: [&str; 2] = ["APPTAINER_BIND", "SINGULARITY_BIND"];

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub out: Option<PathBuf>,
    pub kills: bool,
    pub on_hang: Option<String>,
    pub fails_on_misuse: bool,
    pub junit: Option<PathBuf>,
    /// The silence that is reported.
    pub stall: Duration,
    pub strictness: Strictness,
    pub gdb: gdb::Extras,
}

/// What each observer is told.
#[derive(Serialize, Deserialize)]
struct Errand {
    request: Request,
    /// Tells this watch's run directory from an earlier one's.
    id: String,
    command_line: Vec<String>,
    /// Where h5repro was started, and the run directory from there.
    directory: PathBuf,
    out: PathBuf,
    /// A directory that all hosts are taken to share.
    shared: PathBuf,
}

/// Becomes the command, and returns only if that can't be started. One that can't be watched runs all the same.
pub fn watch(request: Request, words: &[OsString]) -> io::Error {
    let mut command = Command::new(&words[0]);
    if let Err(error) = equip(request, words, command.args(&words[1..]))
        && cluster::own_rank().is_none_or(|rank| rank == 0)
    {
        say(&format!("the job runs unwatched: {error:#}"));
    }
    os::inheritance::become_command(&mut command)
}

fn equip(request: Request, words: &[OsString], command: &mut Command) -> anyhow::Result<()> {
    let directory = std::env::current_dir().context("the current directory is gone")?;
    let name = os::lossy(Path::new(&words[0]).file_name().unwrap_or_default());
    let above = request.out.as_ref().and_then(|out| {
        directory.join(out).ancestors().skip(1).find(|it| it.is_dir()).map(PathBuf::from)
    });
    let errand = Errand {
        id: format!("{:016x}", fastrand::u64(..)),
        command_line: os::command_line(),
        out: request.out.clone().unwrap_or_else(|| RunDirectory::default_for(&name)),
        shared: above.unwrap_or(directory.clone()),
        directory,
        request,
    };
    if cluster::own_rank().is_none() {
        publish::clear_junit(&errand, &name);
    }
    let (errand, own) = (serde_json::to_string(&errand)?, std::env::current_exe()?);
    let recorder = install(&wrappers(words))?;
    library::preload(&recorder, command);
    if cluster::enters_container(words) {
        let users = BIND_VARIABLES.into_iter().find_map(|name| std::env::var(name).ok());
        let binds = text::join(users.into_iter().chain([&recorder, &own].map(os::lossy)), ",");
        command.envs(BIND_VARIABLES.map(|name| (name, &binds)));
    }
    command.env(OBSERVER_VARIABLE, own).env(ERRAND_VARIABLE, errand);
    if cluster::own_rank().is_none() {
        reach_open_mpis_hosts(&recorder, command);
    }
    Ok(())
}

/// Other launchers pass all variables on. Open MPI has a list for that too, but aborts if the user also has one.
fn reach_open_mpis_hosts(recorder: &Path, command: &mut Command) {
    const AGENT_OF_4: &str = "OMPI_MCA_orte_launch_agent";
    const LIST_OF_5: &str = "PMIX_MCA_pmdl_ompi_include_envars";
    let variables = library::variables(recorder).map(|(name, value)| (name, value.to_owned()));
    let own = command.get_envs().find(|(name, _)| *name == OBSERVER_VARIABLE).and_then(|it| it.1);
    let variables = variables.into_iter().chain(own.map(|own| (OBSERVER_VARIABLE, own.into())));
    let (names, settings): (Vec<_>, Vec<_>) =
        variables.map(|(name, value)| (name, format!("{name}={}", value.display()))).unzip();
    let listed = std::env::var(LIST_OF_5).unwrap_or("OMPI_*".into());
    command.env(LIST_OF_5, format!("{listed},{}", names.join(",")));
    // That goes through a remote shell, unquoted.
    let is_plain = |setting: &String| {
        setting.chars().all(|it| it.is_ascii_alphanumeric() || "=/._-+@".contains(it))
    };
    if settings.iter().all(is_plain) && std::env::var_os(AGENT_OF_4).is_none() {
        command.env(AGENT_OF_4, format!("/usr/bin/env {} orted", settings.join(" ")));
    }
}

/// The recorder's wrappers for a command. A script may choose any MPI, and so gets only those that each has.
fn wrappers(words: &[OsString]) -> Wrappers {
    const MAX_PROGRAMS: usize = 6;
    let stack = Stack::default();
    let is_launch = cluster::is_launcher(&words[0]) || cluster::own_rank().is_some();
    let programs = || words.iter().filter(|_| is_launch).flat_map(which::which).take(MAX_PROGRAMS);
    let linked = programs().find_map(|program| stack.linked_mpi_library(&program));
    // Python doesn't show which MPI it will load. That is taken to be the launcher's.
    let of_python = || {
        let is_python = |program: &PathBuf| {
            os::lossy(program.file_name().unwrap_or_default()).starts_with("py")
        };
        let launcher = Some(&words[0]).filter(|it| cluster::is_mpi_launcher(it));
        let via = launcher.map_or(Via::Own, |it| Via::Program(it.into()));
        let found = stack
            .launcher_for(&programs().find(is_python)?, &[], &Placement { via, ..Placement::own() })
            .ok()?;
        let is_at_work = |family: &&Family| std::env::var_os(family.rank_variable).is_some();
        let at_work = Family::ALL.into_iter().find(is_at_work);
        found.library.filter(|_| at_work.is_none_or(|family| family == found.family))
    };
    Wrappers::for_libraries(linked.or_else(of_python).as_deref(), &[])
}

/// Puts the recorder in the cache, which a cluster's hosts mostly share; or failing that, on this host.
fn install(wrappers: &Wrappers) -> anyhow::Result<PathBuf> {
    let own = std::env::temp_dir().join(format!("h5repro-recorders-{}", nix::unistd::geteuid()));
    let cached = cache::root()
        .ok()
        .and_then(|root| library::on_disk(&wrappers.hidden, &root.join("recorders")).ok());
    cached
        .map_or_else(|| library::on_disk(&wrappers.hidden, &own), Ok)
        .with_context(|| format!("can't keep the recorder in the cache, nor in {}", own.display()))
}

/// Writes to the job's standard error, all at once.
fn say(words: &str) {
    let _ = io::stderr()
        .write_all(format!("h5repro: {}\n", text::printable(words.trim_end())).as_bytes());
}
