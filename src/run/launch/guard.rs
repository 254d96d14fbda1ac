//! Stands between h5repro and the launcher, and clears up after one job.
//!
//! The guard adopts the job's orphans, so the job's processes are exactly its descendants, however
//! they change their groups and sessions. It winds the job up when its standard output loses its
//! reader, which happens when h5repro asks and also when h5repro is killed.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::{Pid, getpid};

use super::console::Console;
use super::shared_memory::Segments;
use super::{GuardSpec, pause};
use crate::system::cluster::scheduler;
use crate::util::os::{self, CommandExt, Exit, Scratch};

/// Tells a guard to outlive h5repro, and keep its job until that ends or the guard is killed.
pub const DISMISS: Signal = Signal::SIGALRM;
/// Tells it to wind up without being gentle.
pub const HANG_UP: Signal = Signal::SIGHUP;

/// How long the launcher gets to end: when its job is dead, and when it has yet to end that.
const FAREWELL: Duration = Duration::from_secs(1);
const GENTLE_FAREWELL: Duration = Duration::from_secs(5);
/// How long killed processes get to die. One that is stuck in the kernel is left to it.
const LAST_WAIT: Duration = Duration::from_secs(10);

enum News {
    WindUp,
    LauncherEnded(Exit),
    NoneLeft,
}

/// Runs the launcher, and returns how it ended.
pub fn guard(
    GuardSpec { command, session_variables, is_gentle, grace }: GuardSpec,
) -> Result<Exit> {
    prctl::set_child_subreaper(true)?;
    let signalled = Arc::new(AtomicBool::new(false));
    for signal in [Signal::SIGTERM, Signal::SIGINT, HANG_UP] {
        signal_hook::flag::register(signal as i32, Arc::clone(&signalled))?;
    }
    let (dismissed, hung_up) = <(Arc<AtomicBool>, Arc<AtomicBool>)>::default();
    signal_hook::flag::register(HANG_UP as i32, Arc::clone(&hung_up))?;
    signal_hook::flag::register(DISMISS as i32, Arc::clone(&dismissed))?;
    scheduler::catch_warnings(&Arc::default())?;
    let parent = session_parent(&session_variables);
    let session = match (session_variables.is_empty(), is_gentle) {
        (true, true) => None,
        // It is wanted only for its notes.
        (true, false) => Scratch::within(&parent).ok(),
        (false, _) => Scratch::within(&parent)
            .map(Some)
            .with_context(|| format!("can't make a session directory in {}", parent.display()))?,
    };
    let mut segments = Segments::watch();

    // Its own standard error is the log.
    let mut console = Console::new(std::io::stderr().as_fd().try_clone_to_owned()?.into(), None);
    let output = console.pipe(None)?;
    let launcher = (command.command())
        .envs(
            session
                .iter()
                .flat_map(|session| session_variables.iter().map(|name| (name, session.path()))),
        )
        .stdout(output.try_clone()?)
        .stderr(output)
        .die_with_parent()
        .spawn()
        .with_context(|| format!("can't start {}", command.program.display()))?;
    let launcher = Pid::from_raw(launcher.id() as i32);
    let news = listen(launcher, dismissed);

    let start = Instant::now();
    let mut exit = loop {
        match news.recv_timeout(pause(start)) {
            Ok(News::LauncherEnded(exit)) => break Some(exit),
            Err(_) if !signalled.load(Ordering::Relaxed) => segments.claim_new(session.as_ref()),
            _ => break None,
        }
    };
    // It is winding up by now, whoever else asks.
    let next = |limit| match news.recv_timeout(limit) {
        Ok(News::WindUp) => news.recv_timeout(limit),
        other => other,
    };
    let is_gentle = is_gentle && !hung_up.load(Ordering::Relaxed);
    // A scheduler's SIGTERM has reached the ranks too, and one more to srun would kill them.
    if exit.is_none()
        && is_gentle
        && signalled.load(Ordering::Relaxed)
        && scheduler::is_in_allocation()
        && let Ok(News::LauncherEnded(ended)) = news.recv_timeout(grace)
    {
        exit = Some(ended);
    }
    if exit.is_none() {
        match is_gentle {
            true => segments.claim(os::descendants(getpid())),
            false => kill_job(Some(launcher), &mut segments),
        }
        let _ = kill(
            launcher,
            if hung_up.load(Ordering::Relaxed) { Signal::SIGKILL } else { Signal::SIGTERM },
        );
        let _ = kill(launcher, Signal::SIGCONT);
        if let Ok(News::LauncherEnded(ended)) =
            next(if is_gentle { GENTLE_FAREWELL + grace } else { FAREWELL })
        {
            exit = Some(ended);
        }
    }
    // A job that has ended in good order has left no process to search for.
    let stragglers = if is_gentle { FAREWELL } else { Duration::from_millis(2) };
    let is_tidy = matches!(next(stragglers), Ok(News::NoneLeft));
    if !is_tidy {
        kill_job(None, &mut segments);
        while let Ok(News::WindUp | News::LauncherEnded(_)) = news.recv_timeout(LAST_WAIT) {}
    }
    console.drain();
    if !is_tidy || exit != Some(Exit::Code(0)) {
        segments.remove(|_| false);
    }
    Ok(exit.unwrap_or(Exit::Signal(Signal::SIGKILL as i32)))
}

/// Where a launcher with these variables would have made its session directory.
pub fn session_parent(variables: &[impl AsRef<OsStr>]) -> PathBuf {
    variables.iter().find_map(std::env::var_os).map_or_else(std::env::temp_dir, PathBuf::from)
}

fn listen(launcher: Pid, dismissed: Arc<AtomicBool>) -> Receiver<News> {
    let (sender, receiver) = mpsc::channel();
    let reaper = sender.clone();
    std::thread::spawn(move || reap(launcher, &reaper));
    std::thread::spawn(move || {
        let lifeline = std::io::stdout();
        while !dismissed.load(Ordering::Relaxed) {
            // With no event asked for, only the loss of the reader is reported.
            if poll(&mut [PollFd::new(lifeline.as_fd(), PollFlags::empty())], 200u8) == Ok(1) {
                return drop(sender.send(News::WindUp));
            }
        }
        let _ = nix::unistd::dup2_stdout(std::io::stderr());
    });
    receiver
}

fn reap(launcher: Pid, news: &Sender<News>) -> Result<(), mpsc::SendError<News>> {
    loop {
        match wait() {
            Ok(WaitStatus::Exited(pid, code)) if pid == launcher => {
                news.send(News::LauncherEnded(Exit::Code(code)))?;
            }
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == launcher => {
                news.send(News::LauncherEnded(Exit::Signal(signal as i32)))?;
            }
            Err(Errno::ECHILD) => return news.send(News::NoneLeft),
            _ => {}
        }
    }
}

/// Stops the whole job first, so that none of it can fork or make a segment unseen.
fn kill_job(spared: Option<Pid>, segments: &mut Segments) {
    let stopped = os::stop_descendants();
    segments.claim(stopped.iter().copied());
    for process in stopped.into_iter().filter(|&process| Some(process) != spared) {
        let _ = kill(process, Signal::SIGKILL);
    }
}
