//! Whether a rank is getting anywhere, as its supervisor sees it.

use std::time::{Duration, Instant};

use nix::unistd::Pid;
use procfs::process::Process;
use serde::{Deserialize, Serialize};

/// What the kernel says that a rank's main thread is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    #[default]
    Running,
    Asleep,
    /// Inside the kernel, waiting for a device or a file server.
    InIo,
    /// By a signal or a debugger.
    Stopped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    /// Grows with each completed step, and each byte read or written.
    pub progress: u64,
    pub state: State,
    /// For how long the rank has been free to make progress, and has made none.
    pub quiet: Duration,
    /// The CPU time, and the number of turns on a CPU, that it has had in that time.
    pub quiet_cpu: Duration,
    pub quiet_turns: u64,
}

pub struct Monitor {
    process: Process,
    activity: Activity,
    quiet_since: Reading,
}

#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    cpu: Duration,
    turns: u64,
}

impl Monitor {
    pub fn new(rank: Pid) -> procfs::ProcResult<Self> {
        let quiet_since = Reading { at: Instant::now(), cpu: Duration::ZERO, turns: 0 };
        Ok(Self {
            process: Process::new(rank.as_raw())?,
            activity: Activity::default(),
            quiet_since,
        })
    }

    /// Takes a reading, given the number of steps that the rank has completed.
    pub fn observe(&mut self, steps: u64) -> Activity {
        let (Ok(stat), Ok(status)) = (self.process.stat(), self.process.status()) else {
            return self.activity;
        };
        // `write_bytes` grows during a long write, the others only when a call returns.
        let bytes = self.process.io().map_or(0, |io| io.rchar + io.wchar + io.write_bytes);
        let progress = steps + bytes;
        let state = match stat.state {
            'S' => State::Asleep,
            'D' | 'I' => State::InIo,
            'T' | 't' => State::Stopped,
            _ => State::Running,
        };
        let switches = [status.voluntary_ctxt_switches, status.nonvoluntary_ctxt_switches];
        let now = Reading {
            at: Instant::now(),
            cpu: Duration::from_millis(
                (stat.utime + stat.stime) * 1000 / procfs::ticks_per_second(),
            ),
            turns: switches.into_iter().flatten().sum(),
        };
        if progress != self.activity.progress || matches!(state, State::InIo | State::Stopped) {
            self.quiet_since = now;
        }
        self.activity = Activity {
            progress,
            state,
            quiet: now.at - self.quiet_since.at,
            quiet_cpu: now.cpu.saturating_sub(self.quiet_since.cpu),
            quiet_turns: now.turns.saturating_sub(self.quiet_since.turns),
        };
        self.activity
    }
}
