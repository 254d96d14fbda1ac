//! Whether a rank is getting anywhere, as its supervisor sees it.
//!
//! A rank is all the processes below its supervisor, since users launch scripts. Its progress is a
//! completed call other than a poll, I/O moving, memory being filled, or CPU time spent outside MPI
//! and outside a poll loop. A thread that has never made a call, and only wakes briefly, makes none.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nix::unistd::{Pid, getpid};

use crate::evidence::{Activity, Effort, ThreadState};
use crate::inspect::recorder::Counters;
use crate::inspect::usage::{self, Usage};
use crate::util::os;

/// CPU time outside MPI counts once there is more of it than the kernel's rounding could make.
const WORK: Duration = Duration::from_millis(50);
/// What a poll loop may spend between two polls, and on each sleep.
const PER_POLL: Duration = Duration::from_micros(2);
const PER_SLEEP: Duration = Duration::from_micros(100);
/// Work is looked for in spells of this much CPU time, so that old polls don't hide new work.
const SPELL: Duration = Duration::from_millis(500);

/// The totals for a whole rank at one moment.
#[derive(Clone)]
struct Reading {
    at: Instant,
    counters: Counters,
    usage: Usage,
    threads: HashMap<i32, Effort>,
    /// The threads of the rank proper that have never made a call, other than its main one.
    bystanders: Vec<i32>,
}

impl Reading {
    fn take(counters: &Counters, root: Pid) -> Self {
        let (at, mut processes) = (Instant::now(), os::descendants_quickly(root));
        processes.extend(Some(root).filter(|&root| root != getpid()));
        let usage = Usage::of(&processes);
        let threads = processes.into_iter().flat_map(usage::efforts).collect();
        let rank = counters.process.into_iter();
        let others = rank
            .flat_map(|rank| os::threads(rank).into_iter().filter(move |&id| id != rank.as_raw()));
        let is_silent = |id: &i32| {
            !counters.helpers.contains(id) && counters.in_mpi.iter().all(|(it, _)| it != id)
        };
        Self {
            at,
            counters: counters.clone(),
            usage,
            threads,
            bystanders: others.filter(is_silent).collect(),
        }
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

    /// What has been spent since `earlier` by threads such as a heartbeat or a progress bar's: they are beside others
    /// that make calls, have never made one, and have done little.
    fn by_bystanders(&self, earlier: &Self) -> (Duration, u64) {
        let wall = self.at - earlier.at;
        let spent = self.bystanders.iter().filter_map(|id| {
            let (now, before) =
                (self.threads.get(id)?, earlier.threads.get(id).copied().unwrap_or_default());
            Some((now.cpu.saturating_sub(before.cpu), now.bytes.saturating_sub(before.bytes)))
        });
        spent
            .filter(|&(cpu, bytes)| usage::is_little(cpu, bytes, wall))
            .fold((Duration::ZERO, 0), |sum, spent| (sum.0 + spent.0, sum.1 + spent.1))
    }

    /// The CPU time since `earlier` that waiting doesn't explain.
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
        let waiting = in_mpi.chain(self.counters.helpers.iter().map(cpu)).chain([
            polling,
            sleeping,
            self.by_bystanders(earlier).0,
        ]);
        self.usage.cpu.saturating_sub(earlier.usage.cpu).saturating_sub(waiting.sum())
    }
}

/// Turns a supervisor's readings of its rank into the rank's [`Activity`].
pub struct Monitor {
    /// The supervisor, or else the rank's own process.
    root: Pid,
    activity: Activity,
    completed_calls: u64,
    /// When the rank was last seen to make a call, or was last read.
    latest: Instant,
    /// The readings at the last progress, and at the start of this spell.
    quiet: Option<(Reading, Reading)>,
}

impl Monitor {
    pub fn new(root: Pid) -> Self {
        Self {
            root,
            activity: Activity::default(),
            completed_calls: 0,
            latest: Instant::now(),
            quiet: None,
        }
    }

    /// The rank's activity now. A rank that is making calls needs no closer look, and a quiet one needs none often.
    pub fn observe(&mut self, counters: &Counters, urgently: bool) -> Activity {
        const INTERVAL: Duration = Duration::from_millis(400);
        if std::mem::replace(&mut self.completed_calls, counters.completed_calls)
            != counters.completed_calls
        {
            self.note_progress();
        } else if urgently || self.latest.elapsed() > INTERVAL {
            self.compare(Reading::take(counters, self.root));
        }
        self.activity
    }

    /// The rank's activity, now that it is known to have got somewhere.
    pub fn note_progress(&mut self) -> Activity {
        (self.quiet, self.latest) = (None, Instant::now());
        self.activity = Activity { progress: self.activity.progress + 1, ..Activity::default() };
        self.activity
    }

    fn compare(&mut self, now: Reading) {
        let (since, spell) = self.quiet.get_or_insert_with(|| (now.clone(), now.clone()));
        let state = now.own().map(|effort| effort.state).max().unwrap_or(ThreadState::Asleep);
        let moved = now.usage.bytes.abs_diff(since.usage.bytes) > now.by_bystanders(since).1
            || now.usage.has_filled_memory_since(&spell.usage)
            || now.work_since(spell) > WORK;
        if moved || state > ThreadState::Running {
            *since = now.clone();
        }
        if moved || now.usage.cpu > spell.usage.cpu + SPELL {
            *spell = now.clone();
        }
        self.latest = now.at;
        self.activity = Activity {
            progress: self.activity.progress + u64::from(moved),
            state,
            quiet: now.at - since.at,
            quiet_cpu: now.usage.cpu.saturating_sub(since.usage.cpu),
            quiet_turns: now.grown(since, |effort| effort.turns + effort.sleeps),
        };
    }
}
