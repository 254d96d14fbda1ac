//! One launch, as h5repro sees it.

use std::io;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::mailbox::{Flag, Order};
use super::{ALERT, Action, Charge, Guarded, Halt, Mailbox, Status, Ticket, pause};
use crate::os::Exit;

pub enum News {
    /// The launcher ended, in this way.
    Ended(Exit),
    /// A rank has crashed, is about to fail, or is in the wrong job.
    Alarm,
    /// A rank has been waiting for a while.
    Bell,
    None,
}

/// A running job. Dropping it ends the job and clears up.
pub struct Job<'a> {
    mailbox: &'a Mailbox,
    launcher: Guarded<'a>,
    ranks: u32,
    orders: u64,
}

impl<'a> Job<'a> {
    /// The launcher is given the command that starts a supervisor.
    pub fn start(
        mailbox: &'a Mailbox,
        mut launcher: Charge,
        ticket: &Ticket,
        input: Stdio,
        cancelled: &'a dyn Fn() -> bool,
    ) -> io::Result<Self> {
        let supervisor =
            [std::env::current_exe()?.into(), "supervise".into(), mailbox.trial().into()];
        launcher.command.arguments.extend(supervisor);
        mailbox.post_ticket(ticket)?;
        let launcher =
            Guarded::start(mailbox, &launcher, input, &mailbox.launcher_output(), cancelled)?;
        Ok(Self { mailbox, launcher, ranks: ticket.ranks, orders: 0 })
    }

    pub fn age(&self) -> Duration {
        self.launcher.started.elapsed()
    }

    /// Waits a moment, and no longer than `limit`. A bell is left ringing unless it is `wanted`.
    pub fn listen(&mut self, limit: Duration, wanted: bool) -> Result<News, Halt> {
        const SNAPPY: Duration = Duration::from_millis(100);
        let exit = self.launcher.sleep(pause(self.launcher.started).min(limit).min(SNAPPY))?;
        Ok(match exit {
            Some(exit) => News::Ended(exit),
            None if self.mailbox.lower(Flag::Alarm) => News::Alarm,
            None if wanted && self.mailbox.lower(Flag::Bell) => News::Bell,
            None => News::None,
        })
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
            Action::Gdb(limit) => PATIENCE + limit,
            _ => PATIENCE,
        };
        let asked = Instant::now();
        let mut owing: Vec<_> = (0..self.ranks).collect();
        loop {
            let ended =
                self.launcher.sleep(ALERT.max(asked.elapsed() / 10).min(pause(asked)))?.is_some();
            owing.retain(|&rank| {
                self.mailbox.status(rank).is_some_and(|s| !s.gone && s.obeyed < serial)
            });
            if owing.is_empty() || ended || asked.elapsed() > limit {
                return Ok(owing);
            }
        }
    }

    /// Leaves the job running, and returns the process whose end will end it.
    pub fn abandon(mut self) -> Result<u32, Halt> {
        self.order(Action::Abandon)?;
        Ok(self.launcher.dismiss()?)
    }
}
