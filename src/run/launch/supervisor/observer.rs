//! Looks after one rank of a job that h5repro didn't launch. Unlike a supervisor, an observer leaves its rank as it is, and
//! only puts its end off until that has been seen.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::Thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::status::{Reporter, Seat};
use crate::evidence::backtrace::Source;
use crate::evidence::{RankState, Termination};
use crate::inspect::backtrace::{self, gdb};
use crate::inspect::recorder::Reader;
use crate::run::launch::mailbox::Flag;
use crate::run::launch::{ALERT, Action, Mailbox, pause, spacing};
use crate::util::os::{self, Exit, Identity};

/// The job is looked at after a rank has been in one MPI call for this long.
const LONG_WAIT: Duration = Duration::from_secs(1);
/// The least time between two looks while nothing is asked.
const REST: Duration = Duration::from_millis(100);

/// What rank 0's observer shares with the thread that watches the whole job.
pub struct Tidings {
    watcher: Thread,
    /// When the rank left, and whether it had finalized MPI.
    pub left: OnceLock<(Instant, bool)>,
    /// Whether the rank is to exit with a failure.
    pub fails: AtomicBool,
}

impl Tidings {
    /// For this thread to hear.
    pub fn new() -> Self {
        Self {
            watcher: std::thread::current(),
            left: OnceLock::new(),
            fails: AtomicBool::new(false),
        }
    }

    fn leave(&self, is_finalized: bool) {
        let _ = self.left.set((Instant::now(), is_finalized));
        self.watcher.unpark();
    }
}

pub struct Observer {
    reporter: Reporter,
    rank: Pid,
    gdb: gdb::Extras,
    started: Instant,
    obeyed: Option<Instant>,
    /// The order after which no other will come.
    last_order: Option<Action>,
}

impl Observer {
    pub fn new(mailbox: &Mailbox, seat: Seat, reader: Reader, rank: Pid, gdb: gdb::Extras) -> Self {
        let mut reporter = Reporter::new(mailbox, seat, reader, rank);
        reporter.post();
        Self { reporter, rank, gdb, started: Instant::now(), obeyed: None, last_order: None }
    }

    /// Answers orders for `attach`, beside the rank's own observer. It waits for `patience` for the first.
    pub fn visit(mut self, patience: Duration, is_stopped: &dyn Fn() -> bool) {
        let is_forgotten = |it: &Self| match it.obeyed {
            Some(obeyed) => obeyed.elapsed() > patience + it.gdb.limit(32),
            None => it.started.elapsed() > patience,
        };
        while self.last_order.is_none() && !is_stopped() && !is_forgotten(&self) {
            if !os::is_alive(self.rank) {
                return self.post_end();
            }
            std::thread::sleep(self.turn());
        }
    }

    /// Stays until the rank ends, or the watch does. The rank cuts a `nap` short when it is ending. `warning` takes any
    /// signal that a scheduler has sent.
    pub fn reside(
        mut self,
        tidings: &Tidings,
        nap: &dyn Fn(Duration),
        warning: &dyn Fn() -> Option<Signal>,
    ) {
        let mut is_finalized = false;
        while self.last_order.is_none() {
            // A program that handles the signal, as to write a checkpoint, is left to do so.
            if warning().is_some_and(|signal| !os::handles(self.rank, signal)) {
                let _ = self.reporter.mailbox.raise(Flag::Warning);
            }
            // In this order, since the rank does these in the other.
            let (is_alive, termination) =
                (os::is_alive(self.rank), self.reporter.reader.termination());
            if !is_finalized && self.reporter.reader.counters().is_finalized {
                is_finalized = true;
                self.reporter.post_all();
            }
            let is_new =
                termination != std::mem::replace(&mut self.state().termination, termination);
            match termination.filter(|_| is_new) {
                Some(Termination::Exit(code)) if is_finalized => {
                    return self.see_off(code, tidings);
                }
                Some(Termination::Exit(0)) => self.reporter.reader.release(),
                Some(termination) if self.sound_alarm(termination) => self.hold(tidings),
                _ => {}
            }
            if is_new {
                self.reporter.reader.release();
            }
            if !is_alive {
                self.post_end();
                return tidings.leave(is_finalized);
            }
            nap(self.turn());
        }
        // A scheduler kills all observers with the ranks, so the one that clears up goes first.
        if let Some(Action::Terminate(_)) = self.last_order {
            self.hold(tidings);
            let _ = kill(self.rank, Signal::SIGKILL);
        }
    }

    fn state(&mut self) -> &mut RankState {
        &mut self.reporter.status.state
    }

    /// Looks at the rank, and carries out any order. Returns how long to wait for the next turn.
    fn turn(&mut self) -> Duration {
        // One order is soon followed by another.
        let pause = |it: &Self| match it.obeyed {
            Some(obeyed) if obeyed.elapsed() < REST => ALERT,
            _ => pause(it.started).max(REST),
        };
        let (counters, rest) = (self.reporter.observe(false), pause(self));
        self.reporter.ring_if_idle(&counters, LONG_WAIT);
        let obeyed = self.reporter.status.obeyed;
        if let Some(order) = self.reporter.relay.serve(rest).filter(|order| order.serial > obeyed) {
            self.reporter.observe(true);
            self.obey(order.action);
            self.reporter.acknowledge(order.serial);
            self.obeyed = Some(Instant::now());
        }
        pause(self)
    }

    fn obey(&mut self, action: Action) {
        let Reporter { mailbox, seat, .. } = &self.reporter;
        match action {
            Action::Unwind { .. } => self.reporter.answer(&Action::Unwind { last: false }),
            Action::Gdb(ranks, limit) if ranks.contains(seat.number) => {
                let output = mailbox.files().backtrace(seat.number, Source::Gdb);
                let attached = gdb::visit(self.rank, &self.gdb, &mailbox.control(), &output, limit);
                self.reporter.status.maps = backtrace::maps(self.rank);
                self.reporter.status.was_short_of_room |= attached.is_err();
                self.reporter.flush([output]);
            }
            Action::Terminate(_) | Action::Abandon => self.last_order = Some(action),
            action => self.reporter.answer(&action),
        }
    }

    /// Tells of a rank that is failing in mid-job, and returns whether that will be heard. A bare exit status is no failure: it
    /// may ask for the job to be queued again.
    fn sound_alarm(&mut self, termination: Termination) -> bool {
        let past = self.reporter.reader.record(true).unwrap_or_default().past;
        self.state().exit = Some(match termination {
            Termination::Exit(_) if !past.has_failure() => return false,
            Termination::Exit(code) | Termination::Abort(code) => Exit::Code(code),
            Termination::Crash(signal) => Exit::Signal(signal),
        });
        self.reporter.note_last_backtrace();
        self.reporter.sound_alarm()
    }

    /// Posts the end of a rank that is exiting in good order. Rank 0 waits for the job's report, and so does a rank whose status
    /// would make the launcher kill rank 0.
    fn see_off(mut self, code: i32, tidings: &Tidings) {
        self.reporter.note_last_backtrace();
        self.reporter.status.return_addresses.retain(|_| code != 0);
        self.post_end();
        tidings.leave(true);
        if code != 0 || self.reporter.seat.number == 0 {
            self.hold(tidings);
        }
        match tidings.fails.load(Relaxed) {
            true => self.reporter.reader.release_as_failed(),
            false => self.reporter.reader.release(),
        }
    }

    fn post_end(&mut self) {
        let exit = match self.reporter.reader.termination() {
            Some(Termination::Exit(code) | Termination::Abort(code)) => Exit::Code(code),
            Some(Termination::Crash(signal)) => Exit::Signal(signal),
            None => Exit::UNKNOWN_SIGNAL,
        };
        (self.state().exit, self.state().gone) = (Some(exit), true);
        self.reporter.relay.resign();
        self.reporter.post_all();
    }

    /// Answers orders until the watch is over, which the removal of the mailbox shows; or until nobody seems to be watching.
    fn hold(&mut self, tidings: &Tidings) {
        let (mailbox, Seat { number, ranks, is_spread, .. }) =
            (self.reporter.mailbox.clone(), self.reporter.seat.clone());
        let (start, first) =
            (Instant::now(), mailbox.status(0).and_then(|status| status.supervisor));
        let patience = Duration::from_secs(if is_spread { 10 } else { 2 }) + spacing(ranks);
        let is_watched = |it: &Self| match it.obeyed.filter(|&obeyed| obeyed > start) {
            _ if number == 0 => true,
            _ if first.as_ref().is_some_and(Identity::has_ended) => false,
            Some(obeyed) => obeyed.elapsed() < patience * 10,
            None => start.elapsed() < patience,
        };
        while mailbox.is_there() && is_watched(self) {
            self.turn();
            tidings.watcher.unpark();
            std::thread::sleep(
                (start.elapsed() / 10).clamp(ALERT / 5, REST).max(spacing(ranks) / 100),
            );
        }
    }
}
