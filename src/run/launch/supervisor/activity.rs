//! Whether a rank is getting anywhere, as its supervisor sees it.
//!
//! A rank is all the processes below its supervisor, since users launch scripts. Its progress is a
//! completed call other than a poll, I/O moving, memory being filled, or CPU time spent outside MPI
//! and outside a poll loop.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nix::unistd::{Pid, getpid};
use procfs::process::{Process, Stat, Task};
use serde::{Deserialize, Serialize};

use crate::inspect::recorder::Counters;
use crate::util::os;

/// CPU time outside MPI counts once there is more of it than the kernel's rounding could make.
const WORK: Duration = Duration::from_millis(50);
/// What a poll loop may spend between two polls, and on each sleep.
const PER_POLL: Duration = Duration::from_micros(2);
const PER_SLEEP: Duration = Duration::from_micros(100);
/// Work is looked for in spells of this much CPU time, so that old polls don't hide new work.
const SPELL: Duration = Duration::from_millis(500);
/// So many page faults in one spell are a large message arriving.
const FAULTS: u64 = 1024;

/// What the kernel says that a thread is doing. Of a rank's threads, the greatest speaks for all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum State {
    Asleep,
    #[default]
    Running,
    /// Inside the kernel, waiting for a device or a file server.
    InIo,
    /// By a signal or a debugger.
    Stopped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    /// Changes with each piece of progress.
    pub progress: u64,
    pub state: State,
    /// For how long the rank has been free to make progress, and has made none.
    pub quiet: Duration,
    /// The CPU time, and the number of turns on a CPU, that it has had in that time.
    pub quiet_cpu: Duration,
    pub quiet_turns: u64,
}

/// What one thread has been given, and has done with it, since it began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Effort {
    pub state: State,
    pub cpu: Duration,
    /// The part of `cpu` spent outside the kernel.
    pub user: Duration,
    /// How often it has yielded or lost a CPU, and how often it has gone to sleep.
    pub turns: u64,
    pub sleeps: u64,
    pub bytes: u64,
    /// Whether it sleeps as an MPI does while it waits for a message: on a lock, or on descriptors.
    pub awaits_event: bool,
}

impl Effort {
    pub fn of(process: Pid, thread: i32) -> Option<Self> {
        let effort = Self::read(&Process::new(process.as_raw()).ok()?.task_from_tid(thread).ok()?)?;
        let awaits_event = effort.state == State::Asleep
            && os::sleep_of(process, thread).is_some_and(|sleep| sleep != os::Sleep::Other);
        Some(Self { awaits_event, ..effort })
    }

    fn read(task: &Task) -> Option<Self> {
        let (stat, status) = (task.stat().ok()?, task.status().ok()?);
        Some(Self {
            state: match stat.state {
                'R' => State::Running,
                'D' | 'I' => State::InIo,
                'T' | 't' => State::Stopped,
                _ => State::Asleep,
            },
            cpu: duration(stat.utime + stat.stime),
            user: duration(stat.utime),
            turns: status.nonvoluntary_ctxt_switches.unwrap_or(0),
            sleeps: status.voluntary_ctxt_switches.unwrap_or(0),
            bytes: task.io().map_or(0, bytes),
            awaits_event: false,
        })
    }
}

fn duration(clock_ticks: u64) -> Duration {
    Duration::from_millis(clock_ticks * 1000 / procfs::ticks_per_second())
}

/// `write_bytes` grows during a long write, the others only when a call returns.
fn bytes(io: procfs::process::Io) -> u64 {
    io.rchar + io.wchar + io.write_bytes
}

/// The totals for a whole rank at one moment.
#[derive(Clone)]
struct Reading {
    at: Instant,
    counters: Counters,
    /// These include threads and children that have ended.
    cpu: Duration,
    bytes: u64,
    faults: u64,
    threads: HashMap<i32, Effort>,
}

impl Reading {
    fn take(counters: &Counters) -> Self {
        let (at, counters, threads) = (Instant::now(), counters.clone(), HashMap::new());
        let mut reading = Self { at, counters, cpu: Duration::ZERO, bytes: 0, faults: 0, threads };
        for process in
            os::descendants_quickly(getpid()).into_iter().flat_map(|pid| Process::new(pid.as_raw()))
        {
            let Ok(Stat { utime, stime, cutime, cstime, minflt, .. }) = process.stat() else {
                continue;
            };
            reading.cpu += duration(utime + stime + (cutime + cstime).unsigned_abs());
            reading.faults += minflt;
            reading.bytes += process.io().map_or(0, bytes);
            let tasks = process.tasks().into_iter().flatten().flatten();
            reading.threads.extend(tasks.filter_map(|task| Some((task.tid, Effort::read(&task)?))));
        }
        reading
    }

    /// The program's own threads.
    fn own(&self) -> impl Iterator<Item = &Effort> {
        self.threads
            .iter()
            .filter(|(id, _)| !self.counters.helpers.contains(id))
            .map(|(_, effort)| effort)
    }

    fn grown(&self, earlier: &Self, count: fn(&Effort) -> u64) -> u64 {
        self.own().map(count).sum::<u64>().saturating_sub(earlier.own().map(count).sum())
    }

    /// The CPU time since `earlier` that can't be put down to waiting.
    fn work_since(&self, earlier: &Self) -> Duration {
        let wall = self.at - earlier.at;
        let cpu = |id: &i32| {
            let of = |reading: &Self| {
                reading.threads.get(id).map_or(Duration::ZERO, |effort| effort.cpu)
            };
            of(self).saturating_sub(of(earlier))
        };
        let in_mpi = self.counters.in_mpi.iter().map(|(id, total)| {
            let before = earlier.counters.in_mpi.iter().find(|(earlier, _)| earlier == id);
            let inside = total.saturating_sub(before.map_or(Duration::ZERO, |&(_, total)| total));
            cpu(id).saturating_sub(wall.saturating_sub(inside))
        });
        let times = |each: Duration, n: u64| each.saturating_mul(n.try_into().unwrap_or(u32::MAX));
        let polling = times(PER_POLL, self.counters.polls.saturating_sub(earlier.counters.polls));
        let sleeping = times(PER_SLEEP, self.grown(earlier, |effort| effort.sleeps)).min(wall / 10);
        let waiting =
            in_mpi.chain(self.counters.helpers.iter().map(cpu)).chain([polling, sleeping]);
        self.cpu.saturating_sub(earlier.cpu).saturating_sub(waiting.sum())
    }
}

pub struct Monitor {
    activity: Activity,
    completed_calls: u64,
    /// When the rank was last seen to make a call, or was last read.
    latest: Instant,
    /// The readings at the last progress, and at the start of this spell.
    quiet: Option<(Reading, Reading)>,
}

impl Monitor {
    pub fn new() -> Self {
        Self {
            activity: Activity::default(),
            completed_calls: 0,
            latest: Instant::now(),
            quiet: None,
        }
    }

    /// A rank that is making calls needs no closer look, and a quiet one needs none often.
    pub fn observe(&mut self, counters: &Counters, urgently: bool) -> Activity {
        const INTERVAL: Duration = Duration::from_millis(400);
        if std::mem::replace(&mut self.completed_calls, counters.completed_calls)
            != counters.completed_calls
        {
            (self.quiet, self.latest) = (None, Instant::now());
            self.activity =
                Activity { progress: self.activity.progress + 1, ..Activity::default() };
        } else if urgently || self.latest.elapsed() > INTERVAL {
            self.compare(Reading::take(counters));
        }
        self.activity
    }

    fn compare(&mut self, now: Reading) {
        let (since, spell) = self.quiet.get_or_insert_with(|| (now.clone(), now.clone()));
        let state = now.own().map(|effort| effort.state).max().unwrap_or(State::Asleep);
        let moved = now.bytes != since.bytes
            || now.faults > spell.faults + FAULTS
            || now.work_since(spell) > WORK;
        if moved || state > State::Running {
            *since = now.clone();
        }
        if moved || now.cpu > spell.cpu + SPELL {
            *spell = now.clone();
        }
        self.latest = now.at;
        self.activity = Activity {
            progress: self.activity.progress + u64::from(moved),
            state,
            quiet: now.at - since.at,
            quiet_cpu: now.cpu.saturating_sub(since.cpu),
            quiet_turns: now.grown(since, |effort| effort.turns + effort.sleeps),
        };
    }
}
