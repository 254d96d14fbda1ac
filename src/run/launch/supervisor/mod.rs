//! Stands between the launcher and one rank, on that rank's host.
//!
//! The rank stays in the supervisor's process group, and neither handles the launcher's signals.
//! So when the launcher ends a job both die together, and any signal that a supervisor lives to
//! report came from elsewhere. Under a rank wrapper it is asked to end instead, and first says what it knows.
//!
//! The supervisor's child may be a script. The rank proper is the process that calls `MPI_Init`.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid, getppid};
use wait_timeout::ChildExt;

use super::activity::{Effort, Monitor};
use super::console::Console;
use super::mailbox::Flag;
use super::rank_wrapper::RankWrapper;
use super::relay::Relay;
use super::segments::Segments;
use super::{ALERT, Action, Mailbox, RankSpec, Status, Stream, pause, resources, teardown, unwind};
use crate::inspect::backtrace::{self, Source, gdb};
use crate::inspect::recorder::{Counters, Reader, Termination};
use crate::protocol::shared_state::{EVENTS_VARIABLE, TRACE_VARIABLE};
use crate::scenario::c::transcript;
use crate::system::cluster::scheduler;
use crate::util::os::{self, CommandExt, Exit, Identity};

/// h5repro is asked to look after a rank has been in one MPI call, or just quiet, for this long.
const LONG_WAIT: Duration = Duration::from_millis(25);
const LONG_QUIET: Duration = Duration::from_secs(1);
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
    let reader = Reader::new(&spec.hidden, spec.any_tracer)?;
    reader.arm(&spec.injections, number);
    mailbox.reserve_for_status(number);
    let segments = Segments::watch();
    let started =
        resources::check_memory(spec.memory_need, resources::ranks_here()).and_then(|()| {
            start(&spec, &mailbox, number, &reader)
                .map_err(|error| format!("{}: {error}", spec.rank.program.display()))
        });
    let status =
        Status { host: os::hostname(), supervisor: Identity::own().cloned(), ..Status::default() };
    let (child, console) = match started {
        Ok(started) => started,
        Err(reason) => {
            let mut status = Status { unstartable: Some(reason), gone: true, ..status };
            mailbox.post_status(number, &mut status)?;
            return Ok(Exit::Code(127));
        }
    };
    let (monitor, world, now) = (Monitor::new(), (number, spec.ranks), Instant::now());
    let (stepped, rang, abandoned) = ((0, now), now, false);
    Supervisor {
        relay: Relay::new(mailbox.clone(), &spec.job, spec.ranks),
        wrapper,
        segments,
        is_unposted: false,
        mailbox,
        launcher,
        world,
        grace: spec.grace,
        extras: spec.gdb,
        directory: spec.rank.directory.into(),
        child,
        console,
        reader,
        monitor,
        status,
        stepped,
        rang,
        abandoned,
    }
    .watch()
}

fn start(
    spec: &RankSpec,
    mailbox: &Mailbox,
    number: u32,
    reader: &Reader,
) -> io::Result<(Child, Console)> {
    let vital = spec.is_export.then(|| transcript::lead(number));
    let mut console = Console::new(File::create(mailbox.output(number))?, vital);
    let open = |stream| spec.outlet.as_ref().map(|it| it.open(stream, mailbox, number)).transpose();
    let output = console.terminal(open(Stream::Stdout)?)?;
    // Where they needn't be told apart, one stream keeps their order.
    let errors = match open(Stream::Stderr)? {
        None => output.try_clone()?,
        outlet => console.pipe(outlet)?,
    };
    // Other descriptors are inherited as they are: MPICH's ranks talk to their launcher on one.
    let mut command = spec.rank.command();
    reader.equip(&mut command);
    command
        .env(EVENTS_VARIABLE, mailbox.events_file(number))
        .envs(spec.is_traced.then(|| (TRACE_VARIABLE, mailbox.trace(number))))
        .stdout(output)
        .stderr(errors);
    // A warning that is meant for h5repro reaches every process of a job step.
    if spec.is_spread && scheduler::is_in_allocation() {
        command.ignoring(&scheduler::WARNINGS);
    }
    Ok((command.die_with_parent().traceable(spec.any_tracer).spawn()?, console))
}

struct Supervisor {
    relay: Relay,
    wrapper: Option<RankWrapper>,
    segments: Segments,
    /// Whether the status couldn't be written. That never ends the job.
    is_unposted: bool,
    mailbox: Mailbox,
    launcher: Pid,
    /// The rank's number, and the number of ranks.
    world: (u32, u32),
    grace: Duration,
    extras: gdb::Extras,
    directory: PathBuf,
    child: Child,
    console: Console,
    reader: Reader,
    monitor: Monitor,
    status: Status,
    /// The last count of steps, and when it was first seen.
    stepped: (u64, Instant),
    rang: Instant,
    /// Whether h5repro has left the job to the user.
    abandoned: bool,
}

impl Supervisor {
    fn watch(mut self) -> Result<Exit> {
        let start = Instant::now();
        let mut obeyed = start;
        self.publish();
        while self.is_wanted() {
            // One order is soon followed by another.
            let is_alert = obeyed.elapsed() < Duration::from_millis(100) && self.status.obeyed > 0;
            let pause = if is_alert { ALERT } else { pause(start) };
            match self
                .child
                .wait_timeout(if self.wrapper.is_some() { pause.min(SNAPPY) } else { pause })?
                .map(Exit::from)
            {
                Some(Exit::Signal(_)) if !self.is_wanted() => break,
                Some(exit) => return Ok(self.finish(exit)),
                None if self.abandoned => continue,
                None => self.pass_on_warning(),
            }
            self.look(false)?;
            if let Some(order) =
                self.relay.serve(pause).filter(|order| order.serial > self.status.obeyed)
            {
                self.look(true)?;
                self.obey(order.action);
                (self.status.obeyed, obeyed, self.rang) =
                    (order.serial, Instant::now(), Instant::now());
                self.publish();
            } else if self.is_unposted {
                self.publish();
            }
            if self.status.dismissed {
                self.linger();
                break;
            }
        }
        if self.wrapper.is_some() && !self.abandoned && !self.status.dismissed {
            self.status.dismissed = true;
            self.note_and_publish();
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
        if warning.is_some_and(|signal| !os::handles(self.process(), signal)) {
            let _ = self.mailbox.raise(Flag::Warning);
        }
    }

    /// Keeps the rank's end from the launcher, until h5repro ends that.
    fn linger(&self) {
        /// Longer than h5repro takes to look at the other ranks, and to let them end.
        const HOLD: Duration = Duration::from_secs(600);
        let (start, is_terminated) = (Instant::now(), self.status.dismissed);
        while self.is_wanted() && (is_terminated || start.elapsed() < HOLD) {
            std::thread::sleep(SNAPPY.min(pause(start)));
        }
    }

    fn child(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// The rank proper while it lives; otherwise the likeliest process.
    fn process(&self) -> Pid {
        let rank = self.reader.rank().filter(|&rank| os::is_alive(rank));
        rank.or_else(|| os::descendants_quickly(self.child()).pop()).unwrap_or(self.child())
    }

    fn look(&mut self, urgently: bool) -> io::Result<()> {
        let counters = self.reader.counters();
        self.status.activity = self.monitor.observe(&counters, urgently);
        if self.reader.rank().is_none() {
            self.note_programs();
        }
        let is_astray =
            counters.world.is_some_and(|world| world != self.world) && self.status.record.is_none();
        let termination = self
            .reader
            .termination()
            .filter(|&termination| Some(termination) != self.status.termination);
        if let Some(termination) = termination {
            self.part(termination, counters.is_running);
        } else if self.status.exit.is_none() && self.has_vanished() {
            // A shell gives the signal away in its own status, if it ends now.
            let script = self.child.wait_timeout(Duration::from_millis(200))?;
            self.status.exit = Some(signal_behind(script.map(Exit::from)));
            self.sound_alarm();
        } else if is_astray {
            self.sound_alarm();
        } else {
            self.ring_if_idle(&counters);
        }
        Ok(())
    }

    /// One of them may have an MPI linked into it.
    fn note_programs(&mut self) {
        const MOST: usize = 64;
        let processes = os::descendants_quickly(getpid()).into_iter();
        let programs = processes.flat_map(|process| fs::read_link(format!("/proc/{process}/exe")));
        let room = MOST.saturating_sub(self.status.programs.len());
        self.status.programs.extend(programs.take(room).map(os::lossy));
    }

    fn part(&mut self, termination: Termination, others_may_wait: bool) {
        self.status.termination = Some(termination);
        if termination == Termination::Exit(0) {
            return;
        }
        self.status.waits_in_mpi = false;
        self.status.stack = self.reader.stack();
        self.status.maps = backtrace::maps(self.process());
        if let Termination::Crash(signal) = termination {
            self.status.exit = Some(Exit::Signal(signal));
        } else if !others_may_wait {
            self.reader.release();
            return self.note_and_publish();
        }
        // A rank that nobody will come for is not held.
        if !self.sound_alarm() && matches!(termination, Termination::Crash(_)) {
            let _ = kill(self.process(), Signal::SIGKILL);
        }
    }

    /// Whether a rank under a script has ended in mid-job without a word, as a signal makes it do.
    fn has_vanished(&mut self) -> bool {
        let rank = self.reader.rank().filter(|&rank| rank != self.child());
        rank.is_some_and(|rank| !os::is_alive(rank))
            && self.reader.termination().is_none()
            && self.reader.record(false).is_some_and(|record| !record.finalized)
    }

    /// Rings less and less often, so that a long wait costs the file system next to nothing.
    fn ring_if_idle(&mut self, counters: &Counters) {
        if counters.completed_calls != self.stepped.0 {
            self.stepped = (counters.completed_calls, Instant::now());
        }
        let idle = match (self.stepped.1.elapsed(), self.status.activity.quiet) {
            (wait, _) if counters.is_running && counters.is_waiting && wait >= LONG_WAIT => wait,
            (_, quiet) if quiet >= LONG_QUIET => quiet,
            _ => return,
        };
        if self.rang.elapsed() >= (idle / 4).min(Duration::from_secs(60)) {
            self.rang = Instant::now();
            self.relay.ring();
        }
    }

    fn obey(&mut self, action: Action) {
        match action {
            Action::Report => self.note(false),
            Action::Unwind { last } => {
                self.note(true);
                if self.status.termination.is_none() || (last && self.status.exit.is_none()) {
                    unwind::unwind(&self.reader, &mut self.status, last);
                }
            }
            Action::Witness(ranks) => {
                self.note(true);
                if ranks.contains(self.world.0) && self.status.termination.is_none() {
                    unwind::witness(&self.reader, &mut self.status);
                }
            }
            Action::Gdb(ranks, limit) => {
                // A waiting rank spins, and would take the CPU from gdb.
                let process = self.process();
                let _ = kill(process, Signal::SIGSTOP);
                if ranks.contains(self.world.0) {
                    let output = self.mailbox.backtrace(self.world.0, Source::Gdb);
                    self.status.maps = backtrace::maps(process);
                    let scripts = self.mailbox.control();
                    let attached = gdb::attach(process, &self.extras, &scripts, &output, limit);
                    self.status.was_short_of_room |= attached.is_err();
                    self.flush([output]);
                }
            }
            Action::Release => self.reader.release(),
            Action::Signal(signal) => signal.try_into().into_iter().for_each(teardown::signal_all),
            Action::Terminate(grace) => self.terminate(grace),
            Action::Sweep => teardown::sweep(&mut self.segments),
            Action::Abandon => {
                let _ = kill(self.process(), Signal::SIGCONT);
                self.abandoned = true;
            }
        }
    }

    fn terminate(&mut self, grace: Duration) {
        let has_crashed = matches!(self.status.termination, Some(Termination::Crash(_)));
        let grace = if has_crashed { Duration::ZERO } else { grace };
        self.reader.release();
        teardown::terminate(&mut self.segments, grace, || self.reader.unpark());
        self.console.drain();
        self.flush_output();
        self.status.dismissed = true;
    }

    fn flush_output(&mut self) {
        let (mailbox, rank) = (&self.mailbox, self.world.0);
        let [output, errors] = Stream::BOTH.map(|stream| mailbox.spool(rank, stream));
        self.flush([
            mailbox.events_file(rank),
            mailbox.output(rank),
            mailbox.trace(rank),
            output,
            errors,
        ]);
        self.status.was_short_of_room |= self.console.has_lost_output();
    }

    /// Sends files to the file server, and lets h5repro know how much to wait for.
    fn flush<const N: usize>(&mut self, files: [PathBuf; N]) {
        let size = |path: PathBuf| {
            let file = File::open(&path).ok()?;
            let size = file.metadata().ok().map(|file| file.len()).filter(|&size| size > 0)?;
            file.sync_data().ok().map(|()| (path, size))
        };
        if self.wrapper.is_some() {
            self.status.written = files.into_iter().filter_map(size).collect();
        }
    }

    /// Brings the status up to date with the recorder.
    fn note(&mut self, with_past: bool) {
        let process = self.process();
        // A witness's stack is of one wait, and must not be taken for a later place.
        if std::mem::take(&mut self.status.waits_in_mpi) {
            self.status.stack.clear();
        }
        // Once the rank is on its way out, there may be no later chance to ask for its past.
        let mut record = self.reader.record(with_past || self.status.termination.is_some());
        if let Some(record) = &mut record {
            record.past.trim(self.world.1);
            record.finished |= self.status.gone || self.reader.rank() != Some(process);
        }
        let waits = record.iter().flat_map(|record| record.waits());
        self.status.efforts =
            waits.filter_map(|(t, _)| Some((t.id, Effort::of(process, t.id)?))).collect();
        (self.status.record, self.status.pid) = (record, process.as_raw());
        if with_past {
            self.console.catch_up();
            self.status.full_directory =
                resources::is_full(&self.directory).then(|| os::lossy(&self.directory));
            self.flush_output();
        }
    }

    fn finish(mut self, exit: Exit) -> Exit {
        if self.abandoned {
            self.console.drain();
            return exit;
        }
        self.relay.resign();
        self.console.drain();
        let truth = if self.has_vanished() { signal_behind(Some(exit)) } else { exit };
        (self.status.gone, self.status.termination) = (true, self.reader.termination());
        if let Exit::Code(_) = self.status.exit.get_or_insert(truth) {
            self.note_and_publish();
            // Others may have waited for this rank for so long that they hardly ring any more.
            if self.status.obeyed > 0 {
                let _ = self.mailbox.raise(Flag::Bell);
            }
        } else if self.sound_alarm() {
            // Once the launcher hears of this death, it kills the others.
            self.linger();
        }
        if self.is_unposted {
            self.mailbox.lower(Flag::Writable);
        }
        exit
    }

    /// Returns whether h5repro will hear it.
    fn sound_alarm(&mut self) -> bool {
        self.note_and_publish();
        self.mailbox.raise(Flag::Alarm).is_ok() && !self.is_unposted
    }

    fn note_and_publish(&mut self) {
        self.note(true);
        self.publish();
    }

    fn publish(&mut self) {
        self.is_unposted = self.mailbox.post_status(self.world.0, &mut self.status).is_err();
    }
}

/// The signal that killed a rank, going by how the script around it ended.
fn signal_behind(script: Option<Exit>) -> Exit {
    match script {
        Some(Exit::Code(code @ 129..=192)) => Exit::Signal(code - 128),
        Some(signalled @ Exit::Signal(_)) => signalled,
        _ => Exit::UNKNOWN_SIGNAL,
    }
}
