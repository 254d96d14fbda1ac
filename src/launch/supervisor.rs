//! Stands between the launcher and one rank, on that rank's host.
//!
//! The rank stays in the supervisor's process group, and neither handles the launcher's signals.
//! So when the launcher ends a job both die together, and any signal that a supervisor lives to
//! report came from elsewhere.

use std::fs::File;
use std::io;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getppid};
use wait_timeout::ChildExt;

use super::activity::Monitor;
use super::{Action, Mailbox, State, Status, Ticket, pause};
use crate::backtrace::{Source, gdb, quick};
use crate::engine::EVENTS_VARIABLE;
use crate::engine::beacon::{self, Beacon};
use crate::os::{CommandExt, Exit, Shared};

/// Runs the rank, and returns how it ended.
pub fn supervise(mailbox: Mailbox) -> Result<Exit> {
    let launcher = getppid();
    let ticket = (mailbox.ticket())
        .with_context(|| format!("this host can't read {}", mailbox.trial().display()))?;
    let variable = &ticket.rank_variable;
    let rank =
        (std::env::var(variable).ok().and_then(|rank| rank.parse().ok())).with_context(|| {
            format!("the launcher didn't set {variable}: it belongs to another MPI")
        })?;
    let beacon = Shared::create()?;
    let child = match start(&ticket, &mailbox, rank, &beacon) {
        Ok(child) => child,
        Err(error) => {
            let unstartable = Some(format!("{}: {error}", ticket.rank.program.display()));
            mailbox.post_status(rank, &Status { unstartable, gone: true, ..Status::default() })?;
            return Ok(Exit::Code(127));
        }
    };
    let pid = Pid::from_raw(child.id() as i32);
    let monitor = Monitor::new(pid)?;
    let status = Status::default();
    Supervisor { mailbox, launcher, rank, child, pid, beacon, monitor, status }.watch()
}

fn start(
    ticket: &Ticket,
    mailbox: &Mailbox,
    rank: u32,
    beacon: &Shared<Beacon>,
) -> io::Result<Child> {
    let output = File::create(mailbox.output(rank))?;
    // Other descriptors are inherited as they are: MPICH's ranks talk to their launcher on one.
    (ticket.rank.command())
        .env(beacon::VARIABLE, beacon.path())
        .env(EVENTS_VARIABLE, mailbox.events_file(rank))
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output)
        .die_with_parent()
        .traceable()
        .spawn()
}

struct Supervisor {
    mailbox: Mailbox,
    launcher: Pid,
    rank: u32,
    child: Child,
    pid: Pid,
    beacon: Shared<Beacon>,
    monitor: Monitor,
    status: Status,
}

impl Supervisor {
    fn watch(mut self) -> Result<Exit> {
        let start = Instant::now();
        self.publish()?;
        while getppid() == self.launcher {
            if let Some(exit) = self.child.wait_timeout(pause(start))? {
                return self.finish(exit.into());
            }
            if let (None, Some(signal)) = (self.status.exit, self.beacon.crash()) {
                self.status.exit = Some(Exit::Signal(signal));
                self.publish()?;
                self.mailbox.raise_alarm()?;
            }
            self.observe();
            if let Some(order) = self.mailbox.order().filter(|o| o.serial > self.status.obeyed) {
                self.obey(order.action)?;
                self.status.obeyed = order.serial;
                self.publish()?;
            }
        }
        // The launcher is gone, and the rank goes with this process.
        Ok(Exit::Signal(Signal::SIGHUP as i32))
    }

    fn observe(&mut self) {
        self.status.activity = self.monitor.observe(self.beacon.steps());
    }

    fn obey(&mut self, action: Action) -> io::Result<()> {
        match action {
            Action::Report => {}
            Action::Unwind => {
                let asleep = self.status.activity.state == State::Asleep;
                let addresses = self.beacon.stack(self.pid, asleep);
                self.status.stack = Some(quick::locate(self.pid, &addresses));
                // A rank answers only after the system call that it is in, which may be a write.
                if !asleep {
                    self.observe();
                }
            }
            Action::Gdb(limit) => {
                // A waiting rank spins, and would take the CPU from gdb.
                kill(self.pid, Signal::SIGSTOP)?;
                let output = self.mailbox.backtrace(self.rank, Source::Gdb);
                gdb::attach(self.pid, &self.mailbox.control(), &output, limit)?;
            }
        }
        Ok(())
    }

    fn finish(mut self, exit: Exit) -> Result<Exit> {
        /// Longer than h5repro takes to look at the other ranks, after which it ends the job.
        const HOLD: Duration = Duration::from_secs(600);
        self.status.exit.get_or_insert(exit);
        self.status.gone = true;
        self.publish()?;
        if let Exit::Signal(_) = exit {
            // Once the launcher hears of this death, it kills the others.
            self.mailbox.raise_alarm()?;
            let start = Instant::now();
            while getppid() == self.launcher && start.elapsed() < HOLD {
                std::thread::sleep(pause(start));
            }
        }
        Ok(exit)
    }

    fn publish(&self) -> io::Result<()> {
        self.mailbox.post_status(self.rank, &self.status)
    }
}
