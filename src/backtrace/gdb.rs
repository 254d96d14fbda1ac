//! Backtraces of every thread, by attaching gdb.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::unistd::Pid;

use super::{Backtrace, Source, parse};
use crate::os::{self, CommandExt};
use crate::stack::Lack;

const INIT: (&str, &str) = ("init.gdb", include_str!("../../gdb/init.gdb"));
const BACKTRACE: (&str, &str) = ("backtrace.gdb", include_str!("../../gdb/backtrace.gdb"));

pub fn find() -> Result<PathBuf, Lack> {
    which::which("gdb").map_err(|_| Lack {
        problem: "gdb is not on PATH, so backtraces show one thread, and less of it".into(),
        remedy: "Install it: sudo apt-get install gdb".into(),
    })
}

/// Writes the scripts that [`attach`] needs.
pub fn write_scripts(directory: &Path) -> io::Result<()> {
    [INIT, BACKTRACE].iter().try_for_each(|(name, text)| fs::write(directory.join(name), text))
}

/// Writes the backtraces of `process` to `output`, or what went wrong.
pub fn attach(process: Pid, scripts: &Path, output: &Path, limit: Duration) -> io::Result<()> {
    use std::io::Write;

    let mut output = File::create(output)?;
    let mut gdb = Command::new("gdb");
    // gdb expands `~` and `$` in a script's path, so it gets the bare names.
    gdb.current_dir(scripts)
        .args(["-nx", "-batch", "-ix", INIT.0, "-p", &process.to_string(), "-x", BACKTRACE.0])
        // Without a server's address debuginfod is off, also in a gdb that has no setting for it.
        .env_remove("DEBUGINFOD_URLS")
        .env("LC_MESSAGES", "C")
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?);
    match gdb
        .process_group(0)
        .die_with_parent()
        .spawn()
        .and_then(|gdb| os::wait_or_kill(gdb, limit))
    {
        Ok(_) => Ok(()),
        Err(error) => writeln!(output, "\ngdb: {error}"),
    }
}

/// Reads what [`attach`] wrote. The error is gdb's own account of why there is no backtrace.
pub fn read(output: &Path, thread: Option<i32>) -> Result<Backtrace, String> {
    let frames =
        parse::frames(&String::from_utf8_lossy(&fs::read(output).unwrap_or_default()), thread);
    if frames.is_empty() {
        let tail = os::tail(output);
        let refusal = tail.lines().find(|line| line.contains("ptrace:"));
        return Err(refusal.or(tail.lines().last()).unwrap_or("it printed nothing").into());
    }
    Ok(Backtrace::new(Source::Gdb, frames))
}
