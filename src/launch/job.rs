//! One launch, as h5repro sees it.

use std::fs::File;
use std::io;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use wait_timeout::ChildExt;

use super::mailbox::Order;
use super::{Action, Mailbox, Status, Ticket, pause};
use crate::os::{CommandExt, Exit};

/// Why a trial has no result.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error("the trial was cancelled")]
    Cancelled,
    #[error(transparent)]
    Failed(#[from] io::Error),
}

pub enum Waited {
    /// The launcher ended, in this way.
    Ended(Exit),
    Crashed,
    StillRunning,
}

/// A running job. Dropping it ends the job and clears up.
pub struct Job<'a> {
    mailbox: &'a Mailbox,
    cancelled: &'a dyn Fn() -> bool,
    guard: Child,
    ranks: u32,
    started: Instant,
    orders: u64,
}

impl<'a> Job<'a> {
    /// The launcher in `ticket` is given the command that starts a supervisor.
    pub fn start(
        mailbox: &'a Mailbox,
        mut ticket: Ticket,
        cancelled: &'a dyn Fn() -> bool,
    ) -> io::Result<Self> {
        let h5repro = std::env::current_exe()?;
        let supervisor = [h5repro.as_os_str(), "supervise".as_ref(), mailbox.trial().as_os_str()];
        ticket.launcher.arguments.extend(supervisor.map(Into::into));
        mailbox.post_ticket(&ticket)?;

        let output = File::create(mailbox.launcher_output())?;
        let guard = Command::new(h5repro)
            .arg("guard")
            .arg(mailbox.trial())
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output)
            .new_session()
            .spawn()?;
        Ok(Self {
            mailbox,
            cancelled,
            guard,
            ranks: ticket.ranks,
            started: Instant::now(),
            orders: 0,
        })
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// Waits until something happens, or the job reaches this age.
    pub fn wait_until(&mut self, age: Duration) -> Result<Waited, Halt> {
        loop {
            let left = age.saturating_sub(self.age());
            if let Some(exit) = self.sleep(pause(self.started).min(left))? {
                return Ok(Waited::Ended(exit));
            } else if self.mailbox.alarm() {
                return Ok(Waited::Crashed);
            } else if left.is_zero() {
                return Ok(Waited::StillRunning);
            }
        }
    }

    /// What each rank's supervisor last said; `None` for one that hasn't started.
    pub fn statuses(&self) -> Vec<Option<Status>> {
        (0..self.ranks).map(|rank| self.mailbox.status(rank)).collect()
    }

    /// Has every supervisor do something, and returns the ranks whose own didn't answer in time.
    pub fn order(&mut self, action: Action) -> Result<Vec<u32>, Halt> {
        const PATIENCE: Duration = Duration::from_secs(5);
        self.orders += 1;
        let serial = self.orders;
        self.mailbox.post_order(Order { serial, action })?;
        let limit = match action {
            Action::Report | Action::Unwind => PATIENCE,
            Action::Gdb(limit) => PATIENCE + limit,
        };
        let asked = Instant::now();
        let mailbox = self.mailbox;
        let owes = |&rank: &u32| mailbox.status(rank).is_some_and(|s| !s.gone && s.obeyed < serial);
        let mut owing: Vec<_> = (0..self.ranks).collect();
        loop {
            owing.retain(owes);
            if owing.is_empty() || asked.elapsed() > limit || self.sleep(pause(asked))?.is_some() {
                return Ok(owing);
            }
        }
    }

    /// Returns early, with its exit, if the launcher ends.
    fn sleep(&mut self, duration: Duration) -> Result<Option<Exit>, Halt> {
        // Waiting closes a child's standard input, which the guard would take as its signal.
        let lifeline = self.guard.stdin.take();
        let exit = self.guard.wait_timeout(duration);
        self.guard.stdin = lifeline;
        if (self.cancelled)() { Err(Halt::Cancelled) } else { Ok(exit?.map(Exit::from)) }
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        drop(self.guard.stdin.take());
        let _ = self.guard.wait();
    }
}
