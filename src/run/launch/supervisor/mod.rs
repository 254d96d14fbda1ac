//! Stands between the launcher and one rank, on that rank's host.
//!
//! The rank stays in the supervisor's process group, and neither handles the launcher's signals.
//! So when the launcher ends a job both die together, and any signal that a supervisor lives to
//! report came from elsewhere. Under a rank wrapper it is asked to end instead, and first says what it knows.

mod activity;
mod observer;
mod rank;
mod status;
mod teardown;
mod unwind;

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid, getppid};

use super::mailbox::Flag;
use super::rank_wrapper::RankWrapper;
use super::shared_memory::Segments;
use super::{ALERT, Action, Mailbox, RankSpec, pause, resources};
use crate::evidence::backtrace::Source;
use crate::evidence::{RankState, Termination};
use crate::inspect::backtrace::{self, gdb};
use crate::inspect::recorder::Reader;
use crate::util::os::{self, Exit};
pub use observer::{Observer, Tidings};
use rank::{RankProcess, signal_behind};
use status::Reporter;
pub use status::Seat;

/// h5repro is asked to look after a rank has been in one MPI call for this long.
const LONG_WAIT: Duration = Duration::from_millis(25);
/// The longest nap of a supervisor that may be asked to end.
const SNAPPY: Duration = Duration::from_millis(100);

/// Runs the rank, and returns how it ended.
pub fn supervise(mailbox: Mailbox) -> Result<Exit> {
    let launcher = getppid();
    let spec = mailbox.await_rank_spec()?;
    let variables = &spec.rank_variables;
    let number = variables
        .iter()
        .find_map(|name| std::env::var(name).ok()?.parse().ok())
        .with_context(|| {
            format!("the launcher didn't set {}: it belongs to another MPI", variables.join(" or "))
        })?;
    let wrapper = spec.is_spread.then(RankWrapper::new).transpose()?;
    let reader = Reader::new(spec.any_tracer)?;
    reader.arm(&spec.injections, number);
    mailbox.reserve_for_status(number);
    let RankSpec { ranks, is_spread, .. } = spec;
    let directory = spec.rank.directory.clone().into();
    let seat = Seat { job: spec.job.clone(), number, ranks, is_spread, directory };
    let (mut reporter, segments) =
        (Reporter::new(&mailbox, seat, reader, getpid()), Segments::watch());
    let started =
        resources::check_memory(spec.memory_need, resources::ranks_here()).and_then(|()| {
            RankProcess::start(&spec, &mailbox, number, &reporter.reader)
                .map_err(|error| format!("{}: {error}", spec.rank.program.display()))
        });
    let (rank, console) = match started {
        Ok(started) => started,
        Err(reason) => return Ok(reporter.post_unstartable(reason).map(|()| Exit::Code(127))?),
    };
    reporter.follow(rank.child(), console);
    log::debug!("started rank {number} of {ranks}");
    Supervisor {
        wrapper,
        segments,
        mailbox,
        launcher,
        world: (number, ranks),
        grace: spec.grace,
        extras: spec.gdb,
        rank,
        reporter,
        abandoned: false,
    }
    .watch()
}

/// Watches one rank, and carries out h5repro's orders.
struct Supervisor {
    wrapper: Option<RankWrapper>,
    segments: Segments,
    mailbox: Mailbox,
    launcher: Pid,
    /// The rank's number, and the number of ranks.
    world: (u32, u32),
    grace: Duration,
    extras: gdb::Extras,
    rank: RankProcess,
    reporter: Reporter,
    /// Whether h5repro has left the job to the user.
    abandoned: bool,
}

impl Supervisor {
    fn watch(mut self) -> Result<Exit> {
        let start = Instant::now();
        let mut obeyed = start;
        self.reporter.post();
        while self.is_wanted() {
            // One order is soon followed by another.
            let is_alert =
                obeyed.elapsed() < Duration::from_millis(100) && self.reporter.status.obeyed > 0;
            let pause = if is_alert { ALERT } else { pause(start) };
            match self.rank.wait(if self.wrapper.is_some() { pause.min(SNAPPY) } else { pause })? {
                Some(Exit::Signal(_)) if !self.is_wanted() => break,
                Some(exit) => return Ok(self.finish(exit)),
                None if self.abandoned => continue,
                None => self.pass_on_warning(),
            }
            self.look(false)?;
            if let Some(order) = self
                .reporter
                .relay
                .serve(pause)
                .filter(|order| order.serial > self.reporter.status.obeyed)
            {
                log::debug!("order {}: {:?}", order.serial, order.action);
                self.look(true)?;
                self.obey(order.action);
                self.reporter.acknowledge(order.serial);
                obeyed = Instant::now();
            } else if self.reporter.is_unposted {
                self.reporter.post();
            }
            if self.state().dismissed {
                self.linger();
                break;
            }
        }
        if self.wrapper.is_some() && !self.abandoned && !self.state().dismissed {
            self.state().dismissed = true;
            self.reporter.post_all();
            if !self.grace.is_zero() && getppid() == self.launcher {
                self.terminate(self.grace);
            }
        }
        // The launcher is gone, and there may be no guard on this host.
        teardown::signal_all(Signal::SIGKILL);
        Ok(Exit::Signal(Signal::SIGHUP as i32))
    }

    fn is_wanted(&self) -> bool {
        getppid() == self.launcher && !self.wrapper.as_ref().is_some_and(RankWrapper::is_dismissed)
    }

    /// A program that handles the signal, as to write a checkpoint, is left to do so.
    fn pass_on_warning(&self) {
        let warning = self.wrapper.as_ref().and_then(RankWrapper::take_warning);
        if warning.is_some_and(|signal| !os::handles(self.reporter.pid(), signal)) {
            let _ = self.mailbox.raise(Flag::Warning);
        }
    }

    /// Keeps the rank's end from the launcher, until h5repro ends that.
    fn linger(&self) {
        /// Longer than h5repro takes to look at the other ranks, and to let them end.
        const HOLD: Duration = Duration::from_secs(600);
        let (start, is_terminated) = (Instant::now(), self.reporter.status.state.dismissed);
        while self.is_wanted() && (is_terminated || start.elapsed() < HOLD) {
            std::thread::sleep(SNAPPY.min(pause(start)));
        }
    }

    fn state(&mut self) -> &mut RankState {
        &mut self.reporter.status.state
    }

    fn look(&mut self, urgently: bool) -> io::Result<()> {
        let counters = self.reporter.observe(urgently);
        if self.reporter.reader.rank().is_none() {
            self.reporter.note_programs();
        }
        let is_astray = counters.world.is_some_and(|world| world != self.world)
            && self.state().record.is_none();
        let termination =
            self.reporter.reader.termination().filter(|&new| Some(new) != self.state().termination);
        if let Some(termination) = termination {
            self.on_termination(termination, counters.is_running);
        } else if self.state().exit.is_none() && self.reporter.has_vanished() {
            // A shell gives the signal away in its own status, if it ends now.
            let script = self.rank.wait(Duration::from_millis(200))?;
            self.state().exit = Some(signal_behind(script));
            self.reporter.sound_alarm();
        } else if is_astray {
            self.reporter.sound_alarm();
        } else {
            self.reporter.ring_if_idle(&counters, LONG_WAIT);
        }
        Ok(())
    }

    fn on_termination(&mut self, termination: Termination, others_may_wait: bool) {
        self.state().termination = Some(termination);
        if termination == Termination::Exit(0) {
            return;
        }
        self.reporter.note_last_backtrace();
        if let Termination::Crash(signal) = termination {
            self.state().exit = Some(Exit::Signal(signal));
        } else if !others_may_wait {
            self.reporter.reader.release();
            return self.reporter.post_all();
        }
        // A rank that nobody will come for is not held.
        if !self.reporter.sound_alarm() && matches!(termination, Termination::Crash(_)) {
            let _ = kill(self.reporter.pid(), Signal::SIGKILL);
        }
    }

    fn obey(&mut self, action: Action) {
        match action {
            Action::Report
            | Action::Unwind { .. }
            | Action::Witness(_)
            | Action::WatchMemory
            | Action::Recall(_) => self.reporter.answer(&action),
            Action::Gdb(ranks, limit) => {
                // A waiting rank spins, and would take the CPU from gdb.
                let process = self.reporter.pid();
                let _ = kill(process, Signal::SIGSTOP);
                if ranks.contains(self.world.0) {
                    let output = self.mailbox.files().backtrace(self.world.0, Source::Gdb);
                    self.reporter.status.maps = backtrace::maps(process);
                    let scripts = self.mailbox.control();
                    let attached = gdb::attach(process, &self.extras, &scripts, &output, limit);
                    self.reporter.status.was_short_of_room |= attached.is_err();
                    self.reporter.flush([output]);
                }
            }
            Action::Release => self.reporter.reader.release(),
            Action::Signal(signal) => signal.try_into().into_iter().for_each(teardown::signal_all),
            Action::Terminate(grace) => self.terminate(grace),
            Action::Sweep => teardown::sweep(&mut self.segments),
            Action::Abandon => {
                let _ = kill(self.reporter.pid(), Signal::SIGCONT);
                self.abandoned = true;
            }
        }
    }

    fn terminate(&mut self, grace: Duration) {
        let has_crashed = matches!(self.state().termination, Some(Termination::Crash(_)));
        let grace = if has_crashed { Duration::ZERO } else { grace };
        self.reporter.reader.release();
        teardown::terminate(&mut self.segments, grace, || self.reporter.reader.unpark());
        self.reporter.drain_output();
        self.reporter.flush_output();
        self.state().dismissed = true;
    }

    fn finish(mut self, exit: Exit) -> Exit {
        if self.abandoned {
            self.reporter.drain_output();
            return exit;
        }
        self.reporter.relay.resign();
        self.reporter.drain_output();
        let truth = if self.reporter.has_vanished() { signal_behind(Some(exit)) } else { exit };
        self.state().gone = true;
        self.state().termination = self.reporter.reader.termination();
        log::debug!("the rank {truth}");
        if let Exit::Code(_) = self.state().exit.get_or_insert(truth) {
            self.reporter.post_all();
            // Others may have waited for this rank for so long that they hardly ring any more.
            if self.reporter.status.obeyed > 0 {
                let _ = self.mailbox.raise(Flag::Bell);
            }
        } else if self.reporter.sound_alarm() {
            // Once the launcher hears of this death, it kills the others.
            self.linger();
        }
        if self.reporter.is_unposted {
            self.mailbox.lower(Flag::Writable);
        }
        exit
    }
}
