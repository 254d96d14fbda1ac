//! Keeps a rank's status up to date, posts it, and answers the orders that only ask about the rank.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::unistd::{Pid, getpid};

use super::activity::Monitor;
use super::unwind;
use crate::evidence::RankState;
use crate::inspect::recorder::{Counters, Reader};
use crate::inspect::{backtrace, usage, working_set};
use crate::run::launch::console::Console;
use crate::run::launch::mailbox::Flag;
use crate::run::launch::relay::Relay;
use crate::run::launch::{Action, Mailbox, Status, Stream, resources};
use crate::util::os::{self, Identity};

/// h5repro is asked to look after a rank has been quiet for this long.
const LONG_QUIET: Duration = Duration::from_secs(1);

/// A rank's place in its job.
#[derive(Clone)]
pub struct Seat {
    /// A name that no other job has.
    pub job: String,
    pub number: u32,
    pub ranks: u32,
    /// Whether h5repro may be on another host, which sees files late.
    pub is_spread: bool,
    /// Where the rank runs.
    pub directory: PathBuf,
}

/// One rank's recorder and status, and the way to h5repro.
pub struct Reporter {
    pub status: Status,
    pub reader: Reader,
    pub relay: Relay,
    pub mailbox: Mailbox,
    pub seat: Seat,
    /// The rank's first process, and its output if that is kept.
    root: Pid,
    console: Option<Console>,
    monitor: Monitor,
    /// The last count of completed calls, and when it was first seen.
    last_progress: (u64, Instant),
    rang: Instant,
    /// Whether the status couldn't be written. That never ends the job.
    pub is_unposted: bool,
}

impl Reporter {
    /// The rank is all below `root`, and `root` itself unless it is this process.
    pub fn new(mailbox: &Mailbox, seat: Seat, reader: Reader, root: Pid) -> Self {
        let state = RankState { host: os::hostname(), ..RankState::default() };
        Self {
            status: Status { state, supervisor: Identity::own().cloned(), ..Status::default() },
            reader,
            relay: Relay::new(mailbox.clone(), &seat.job, seat.ranks),
            mailbox: mailbox.clone(),
            seat,
            root,
            console: None,
            monitor: Monitor::new(root),
            last_progress: (0, Instant::now()),
            rang: Instant::now(),
            is_unposted: false,
        }
    }

    /// Notes the supervisor's child.
    pub fn follow(&mut self, child: Pid, console: Console) {
        (self.root, self.console) = (child, Some(console));
    }

    /// Waits for the last of the rank's output.
    pub fn drain_output(&mut self) {
        self.console.iter_mut().for_each(|console| console.drain());
    }

    /// The rank proper while it lives; otherwise the likeliest process.
    pub fn pid(&self) -> Pid {
        let rank = self.reader.rank().filter(|&rank| os::is_alive(rank));
        rank.or_else(|| os::descendants_quickly(self.root).pop()).unwrap_or(self.root)
    }

    /// Whether a rank under a script has ended in mid-job without notice, as a signal makes it do.
    pub fn has_vanished(&mut self) -> bool {
        let rank = self.reader.rank().filter(|&rank| rank != self.root);
        rank.is_some_and(|rank| !os::is_alive(rank))
            && self.reader.termination().is_none()
            && self.reader.record(false).is_some_and(|record| !record.finalized)
    }

    /// Posts that the rank couldn't be started, and why.
    pub fn post_unstartable(mut self, reason: String) -> io::Result<()> {
        (self.status.state.unstartable, self.status.state.gone) = (Some(reason), true);
        self.mailbox.post_status(self.seat.number, &mut self.status)
    }

    pub fn post(&mut self) {
        self.is_unposted = self.mailbox.post_status(self.seat.number, &mut self.status).is_err();
    }

    /// Posts all that is known of the rank, with its past.
    pub fn post_all(&mut self) {
        self.update(true);
        self.post();
    }

    /// Posts that the order with this number has been carried out.
    pub fn acknowledge(&mut self, serial: u64) {
        (self.status.obeyed, self.rang) = (serial, Instant::now());
        self.post();
    }

    /// Posts all, and asks h5repro to look at once. Returns whether h5repro will hear it.
    pub fn sound_alarm(&mut self) -> bool {
        self.post_all();
        log::debug!("alarm: {:?}, {:?}", self.status.state.termination, self.status.state.exit);
        self.mailbox.raise(Flag::Alarm).is_ok() && !self.is_unposted
    }

    /// Reads the recorder's counters, and brings the rank's activity up to date.
    pub fn observe(&mut self, urgently: bool) -> Counters {
        let counters = self.reader.counters();
        self.status.state.activity = self.monitor.observe(&counters, urgently);
        counters
    }

    /// Asks h5repro to look, once the rank has been in one MPI call for `long_wait`. It rings less and less often, so that a
    /// long wait costs the file system next to nothing.
    pub fn ring_if_idle(&mut self, counters: &Counters, long_wait: Duration) {
        if counters.completed_calls != self.last_progress.0 {
            self.last_progress = (counters.completed_calls, Instant::now());
        }
        let idle = match (self.last_progress.1.elapsed(), self.status.state.activity.quiet) {
            (wait, _) if counters.is_running && counters.is_waiting && wait >= long_wait => wait,
            (_, quiet) if quiet >= LONG_QUIET => quiet,
            _ => return,
        };
        if self.rang.elapsed() >= (idle / 4).min(Duration::from_secs(60)) {
            self.rang = Instant::now();
            self.relay.ring();
        }
    }

    /// Takes the backtrace that the rank has left as it failed.
    pub fn note_last_backtrace(&mut self) {
        self.status.state.waits_in_mpi = false;
        self.status.return_addresses = self.reader.return_addresses();
        self.status.python = self.reader.python();
        self.status.maps = backtrace::maps(self.pid());
    }

    /// Carries out an order that only asks about the rank.
    pub fn answer(&mut self, action: &Action) {
        match action {
            Action::Report => self.update(false),
            &Action::Unwind { last } => {
                self.update(true);
                let state = &self.status.state;
                if state.termination.is_none() || (last && state.exit.is_none()) {
                    unwind::unwind(&self.reader, &mut self.status, last);
                }
            }
            Action::Witness(ranks) => {
                self.update(true);
                if ranks.contains(self.seat.number) && self.status.state.termination.is_none() {
                    unwind::witness(&mut self.reader, &mut self.status);
                }
            }
            Action::WatchMemory => {
                self.status.state.is_moving_data = working_set::keeps_growing(self.pid());
                if self.status.state.is_moving_data {
                    self.status.state.activity = self.monitor.note_progress();
                }
            }
            Action::Recall(request) if request.ranks.contains(self.seat.number) => {
                if let Some(record) = &mut self.status.state.record {
                    self.reader.recall(request, &mut record.past);
                }
            }
            _ => {}
        }
    }

    /// Brings the status up to date with the recorder.
    fn update(&mut self, with_past: bool) {
        let (process, state) = (self.pid(), &mut self.status.state);
        // A witness's backtrace is of one wait, and must not be taken for a later place.
        if std::mem::take(&mut state.waits_in_mpi) {
            self.status.return_addresses.clear();
        }
        // Once the rank is on its way out, there may be no later chance to ask for its past.
        let mut record = self.reader.record(with_past || state.termination.is_some());
        if let Some(record) = &mut record {
            record.past.trim(self.seat.ranks);
            record.finished |= state.gone || self.reader.rank() != Some(process);
        }
        let waits = record.iter().flat_map(|record| record.waits());
        state.efforts =
            waits.filter_map(|(t, _)| Some((t.id, usage::effort(process, t.id)?))).collect();
        (state.record, state.pid) = (record, process.as_raw());
        if with_past {
            // A log that ends early is checked as far as it goes.
            let _ = self.reader.save_call_log(&self.mailbox.call_log(self.seat.number));
            self.console.iter_mut().for_each(|console| console.catch_up());
            let directory = &self.seat.directory;
            state.full_directory = resources::is_full(directory).then(|| os::lossy(directory));
            self.flush_output();
        }
    }

    /// Notes the programs that the rank's processes run, since one may have an MPI linked into it.
    pub fn note_programs(&mut self) {
        const MOST: usize = 64;
        let processes = os::descendants_quickly(getpid()).into_iter();
        let programs = processes.flat_map(|process| fs::read_link(format!("/proc/{process}/exe")));
        let room = MOST.saturating_sub(self.status.programs.len());
        self.status.programs.extend(programs.take(room).map(os::lossy));
    }

    pub fn flush_output(&mut self) {
        let (mailbox, rank) = (&self.mailbox, self.seat.number);
        let [output, errors] = Stream::BOTH.map(|stream| mailbox.spool(rank, stream));
        self.flush([
            mailbox.events_file(rank),
            mailbox.files().output(rank),
            mailbox.trace(rank),
            mailbox.call_log(rank),
            output,
            errors,
        ]);
        self.status.was_short_of_room |=
            self.console.as_ref().is_some_and(Console::has_lost_output);
    }

    /// Sends files to the file server, and lets h5repro know how much to wait for.
    pub fn flush<const N: usize>(&mut self, files: [PathBuf; N]) {
        let size = |path: PathBuf| {
            let file = File::open(&path).ok()?;
            let size = file.metadata().ok().map(|file| file.len()).filter(|&size| size > 0)?;
            file.sync_data().ok().map(|()| (path, size))
        };
        if self.seat.is_spread {
            self.status.written = files.into_iter().filter_map(size).collect();
        }
    }
}
