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
use crate::system::cluster::{self, Placement};
use crate::system::stack::{Stack, cache};
use crate::util::{os, text};
pub use observe::observe;

/// Has the [`Errand`], as JSON.
const ERRAND_VARIABLE: &str = "H5REPRO_WATCH";
/// Open MPI passes on the variables that this lists. Unlike `mca_base_env_list`, it may be mixed with `-x`.
const OPEN_MPIS_LIST: &str = "OMPI_MCA_mca_base_env_list_internal";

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
    let passed_on = library::VARIABLES.into_iter().chain([OBSERVER_VARIABLE, ERRAND_VARIABLE]);
    let list = text::join(passed_on.map(String::from).chain(std::env::var(OPEN_MPIS_LIST)), ";");
    command.env(OBSERVER_VARIABLE, own).env(ERRAND_VARIABLE, errand).env(OPEN_MPIS_LIST, list);
    Ok(())
}

/// The recorder's wrappers for a command. A script may choose any MPI, and so gets only those that each has.
fn wrappers(words: &[OsString]) -> Wrappers {
    let stack = Stack::default();
    let is_launch = cluster::own_rank().is_some() || cluster::is_launcher(&os::lossy(&words[0]));
    let programs = words.iter().flat_map(which::which).take(6);
    let linked =
        programs.filter(|_| is_launch).find_map(|program| stack.linked_mpi_library(&program));
    let of_python = || {
        let is_python =
            |word: &OsString| ["python", "pytest"].iter().any(|it| os::lossy(word).contains(it));
        let python = words
            .iter()
            .filter(|word| is_launch && is_python(word))
            .find_map(|word| which::which(word).ok())?;
        stack.launcher_for(&python, &[], &Placement::own()).ok()?.library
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
