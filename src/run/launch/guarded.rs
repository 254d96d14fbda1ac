//! A command that runs under a [`guard`](super::guard), as h5repro sees it.

use std::fs::File;
use std::io::{self, PipeReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use wait_timeout::ChildExt;

use super::{GuardSpec, Mailbox, pause};
use crate::util::os::{CommandExt, Exit};

/// Why a trial has no result.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error("the trial was cancelled")]
    Cancelled,
    #[error(transparent)]
    Failed(#[from] io::Error),
}

/// Dropping it ends the command and all that it started, and clears up.
pub struct Guarded<'a> {
    guard: Child,
    /// The guard's standard output. It winds up when this closes; `None` if it has been dismissed.
    lifeline: Option<PipeReader>,
    cancelled: &'a dyn Fn() -> bool,
    pub started: Instant,
}

impl<'a> Guarded<'a> {
    pub fn start(
        mailbox: &Mailbox,
        guard_spec: &GuardSpec,
        input: Stdio,
        log: &Path,
        cancelled: &'a dyn Fn() -> bool,
    ) -> io::Result<Self> {
        mailbox.post_guard_spec(guard_spec)?;
        let mut guard = Command::new(std::env::current_exe()?);
        guard.arg("guard").arg(mailbox.trial()).stdin(input).stderr(File::create(log)?);
        Self::spawn(guard, cancelled)
    }

    pub(super) fn spawn(mut guard: Command, cancelled: &'a dyn Fn() -> bool) -> io::Result<Self> {
        let (lifeline, end) = io::pipe()?;
        let guard = guard.stdout(end).new_session().spawn()?;
        Ok(Self { guard, lifeline: Some(lifeline), cancelled, started: Instant::now() })
    }

    /// Returns early, with its exit, if the command ends.
    pub fn sleep(&mut self, duration: Duration) -> Result<Option<Exit>, Halt> {
        let exit = self.guard.wait_timeout(duration)?;
        if (self.cancelled)() { Err(Halt::Cancelled) } else { Ok(exit.map(Exit::from)) }
    }

    /// Returns `None` if the command outlasts `limit`.
    pub fn wait(mut self, limit: Option<Duration>) -> Result<Option<Exit>, Halt> {
        while limit.is_none_or(|limit| self.started.elapsed() < limit) {
            if let Some(exit) = self.sleep(pause(self.started).min(Duration::from_millis(100)))? {
                return Ok(Some(exit));
            }
        }
        Ok(None)
    }

    pub(super) fn signal(&self, signal: Signal) -> io::Result<()> {
        Ok(kill(Pid::from_raw(self.guard.id() as i32), signal)?)
    }

    /// Stops listening for a cancellation, in order to clear up after one.
    pub fn disregard_cancellation(&mut self) {
        self.cancelled = &|| false;
    }

    /// Whether the command is still running. One that has been dismissed is no longer h5repro's concern.
    pub fn is_running(&mut self) -> bool {
        self.lifeline.is_some() && matches!(self.guard.try_wait(), Ok(None))
    }

    /// Leaves the command running, and returns the process whose end will end it.
    pub fn dismiss(&mut self) -> io::Result<u32> {
        self.signal(super::guard::DISMISS)?;
        // The guard answers by closing its end.
        if let Some(mut lifeline) = self.lifeline.take() {
            io::copy(&mut lifeline, &mut io::sink())?;
        }
        Ok(self.guard.id())
    }
}

impl Drop for Guarded<'_> {
    fn drop(&mut self) {
        if self.lifeline.take().is_some() {
            let _ = self.guard.wait();
        }
    }
}
