//! Backtraces of every thread, by attaching gdb.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::parse::Output;
use super::quick::Namer;
use super::{Backtrace, Frame, Mapping, Source, listing};
use crate::evidence::ThreadState;
use crate::inspect::usage;
use crate::util::MissingRequirement;
use crate::util::os::{self, CommandExt};

const INIT: (&str, &str) = ("init.gdb", include_str!("../../../gdb/init.gdb"));
const BACKTRACE: (&str, &str) = ("backtrace.gdb", include_str!("../../../gdb/backtrace.gdb"));
const SAMPLE: (&str, &str) = ("sample.gdb", include_str!("../../../gdb/sample.gdb"));

pub const SERVERS_VARIABLE: &str = "DEBUGINFOD_URLS";
pub const MAX_RANKS: u32 = 16;

/// What gdb does only when it is asked to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extras {
    /// The debuginfod servers to ask for debug information.
    pub servers: Option<String>,
    pub locals: bool,
    /// The most ranks of a job that it attaches to.
    pub max_ranks: u32,
}

impl Default for Extras {
    fn default() -> Self {
        Self { servers: None, locals: false, max_ranks: MAX_RANKS }
    }
}

impl Extras {
    /// How long gdb gets for each of this many ranks, which may all share one core.
    pub fn limit(&self, ranks: usize) -> Duration {
        let downloads = if self.servers.is_some() { 300 } else { 0 };
        Duration::from_secs(15 + 2 * ranks as u64 + downloads)
    }
}

pub fn find() -> Result<PathBuf, MissingRequirement> {
    which::which("gdb").map_err(|_| MissingRequirement {
        problem: "gdb is not on PATH, so backtraces show one thread, and less of it".into(),
        remedy: "Install it: sudo apt-get install gdb".into(),
    })
}

/// Writes the scripts that [`attach`] needs.
pub fn write_scripts(directory: &Path) -> io::Result<()> {
    [INIT, BACKTRACE, SAMPLE]
        .iter()
        .try_for_each(|(name, text)| fs::write(directory.join(name), text))
}

/// Writes the backtraces of `process` to `output`, or what went wrong.
pub fn attach(
    process: Pid,
    extras: &Extras,
    scripts: &Path,
    output: &Path,
    limit: Duration,
) -> io::Result<()> {
    run(command(process, extras, scripts).die_with_parent(), output, limit).map(drop)
}

/// The same for a process that must go on. This gdb outlives h5repro, so that it always detaches.
pub fn visit(
    process: Pid,
    extras: &Extras,
    scripts: &Path,
    output: &Path,
    limit: Duration,
) -> io::Result<()> {
    harmlessly(process, &mut command(process, extras, scripts), output, limit)
}

/// A [`visit`] that adds the lines of `sample.gdb`.
pub fn sample(process: Pid, extras: &Extras, scripts: &Path, output: &Path) -> io::Result<()> {
    harmlessly(
        process,
        command(process, extras, scripts).args(["-x", SAMPLE.0]),
        output,
        extras.limit(32),
    )
}

fn harmlessly(process: Pid, gdb: &mut Command, output: &Path, limit: Duration) -> io::Result<()> {
    let was_stopped = usage::efforts(process).any(|(_, it)| it.state == ThreadState::Stopped);
    // A gdb that is killed as it attaches leaves its own SIGSTOP behind, which may not have struck yet.
    if !run(gdb, output, limit)? && !was_stopped {
        let _ = kill(process, Signal::SIGCONT);
    }
    Ok(())
}

fn command(process: Pid, extras: &Extras, scripts: &Path) -> Command {
    let mut gdb = Command::new("gdb");
    // An older gdb lacks these settings, which would end a script but not a command line.
    gdb.args(["-nx", "-batch", "-iex", "set print frame-info location-and-address"]);
    match &extras.servers {
        Some(urls) => gdb.env(SERVERS_VARIABLE, urls).args(["-iex", "set debuginfod enabled on"]),
        // Without a server's address debuginfod is off, also in a gdb that has no setting for it.
        None => gdb.env_remove(SERVERS_VARIABLE),
    };
    gdb.args(["-iex", &format!("set $locals = {}", u8::from(extras.locals))]);
    // gdb expands `~` and `$` in a script's path, so it gets the bare names.
    gdb.current_dir(scripts)
        .args(["-ix", INIT.0, "-p", &process.to_string(), "-x", BACKTRACE.0])
        .env("LC_MESSAGES", "C")
        .stdin(Stdio::null());
    gdb
}

fn run(gdb: &mut Command, output: &Path, limit: Duration) -> io::Result<bool> {
    use std::io::Write;

    let mut output = File::create(output)?;
    gdb.stdout(output.try_clone()?).stderr(output.try_clone()?);
    match gdb.process_group(0).spawn().and_then(|gdb| os::wait_or_kill(gdb, limit)) {
        Ok(exit) => Ok(matches!(exit, os::Exit::Code(_))),
        Err(error) => writeln!(output, "\ngdb: {error}").map(|()| false),
    }
}

/// Reads what [`attach`] wrote, and puts modules and offsets in place of its addresses, which mean
/// nothing once the process is gone. The error is gdb's own account of why there is no backtrace.
pub fn read(
    file: &Path,
    thread: Option<i32>,
    python: &[Frame],
    namer: &Namer,
    maps: &[Mapping],
) -> Result<Backtrace, String> {
    let printed = fs::read(file).unwrap_or_default();
    let output =
        Output::read(&String::from_utf8_lossy(&printed), |at| namer.modules.frame(at, maps));
    let frames = output.frames(thread);
    if frames.is_empty() {
        let tail = os::tail(file);
        let refusal = tail.lines().find(|line| line.contains("ptrace:"));
        return Err(refusal.or(tail.lines().last()).unwrap_or("it printed nothing").into());
    }
    let text =
        [output.text.clone(), listing::in_python(python), listing::footer(output.all_frames())]
            .concat();
    os::write_atomically(file, text.as_bytes()).map_err(|error| error.to_string())?;
    Ok(Backtrace { source: Source::Gdb, frames: frames.into() }.with_python(python))
}
