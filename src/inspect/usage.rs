//! What the kernel counts for a rank's processes and threads.

use std::time::Duration;

use nix::unistd::Pid;
use procfs::process::{Io, Process, Stat, Task};

use crate::evidence::{Effort, ThreadState};
use crate::util::os;

/// The totals of some processes, with their threads and children that have ended.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu: Duration,
    pub bytes: u64,
    faults: u64,
}

impl Usage {
    pub fn of(processes: &[Pid]) -> Self {
        let mut usage = Self::default();
        for process in processes.iter().flat_map(|pid| Process::new(pid.as_raw())) {
            let Ok(Stat { utime, stime, cutime, cstime, minflt, .. }) = process.stat() else {
                continue;
            };
            usage.cpu += duration(utime + stime + (cutime + cstime).unsigned_abs());
            usage.faults += minflt;
            usage.bytes += process.io().map_or(0, bytes);
        }
        usage
    }

    /// Whether there have been as many page faults as a large message makes when it arrives.
    pub fn has_filled_memory_since(&self, earlier: &Self) -> bool {
        self.faults > earlier.faults + 1024
    }
}

/// Whether a thread that has spent and moved this much in this time has only woken briefly, as a heartbeat or a progress bar does.
pub fn is_little(cpu: Duration, bytes: u64, wall: Duration) -> bool {
    const BRIEF: Duration = Duration::from_millis(20);
    const BYTES_PER_SECOND: u64 = 4096;
    cpu <= BRIEF + wall / 100 && bytes <= BYTES_PER_SECOND * (wall.as_secs() + 1)
}

/// The effort of one thread.
pub fn effort(process: Pid, thread: i32) -> Option<Effort> {
    let effort = read(&Process::new(process.as_raw()).ok()?.task_from_tid(thread).ok()?)?;
    let awaits_event = effort.state == ThreadState::Asleep
        && os::sleep_of(process, thread).is_some_and(|sleep| sleep != os::Sleep::Other);
    Some(Effort { awaits_event, ..effort })
}

/// The effort of each thread of a process, by its id, without asking what it sleeps on.
pub fn efforts(process: Pid) -> impl Iterator<Item = (i32, Effort)> {
    let tasks = Process::new(process.as_raw()).and_then(|process| process.tasks());
    tasks.into_iter().flatten().flatten().filter_map(|task| Some((task.tid, read(&task)?)))
}

fn read(task: &Task) -> Option<Effort> {
    let (stat, status) = (task.stat().ok()?, task.status().ok()?);
    Some(Effort {
        state: match stat.state {
            'R' => ThreadState::Running,
            'D' | 'I' => ThreadState::InIo,
            'T' | 't' => ThreadState::Stopped,
            _ => ThreadState::Asleep,
        },
        cpu: duration(stat.utime + stat.stime),
        user: duration(stat.utime),
        turns: status.nonvoluntary_ctxt_switches.unwrap_or(0),
        sleeps: status.voluntary_ctxt_switches.unwrap_or(0),
        bytes: task.io().map_or(0, bytes),
        awaits_event: false,
    })
}

fn duration(clock_ticks: u64) -> Duration {
    Duration::from_millis(clock_ticks * 1000 / procfs::ticks_per_second())
}

/// The bytes read and written. `write_bytes` grows during a long write, the others only when a call returns.
fn bytes(io: Io) -> u64 {
    io.rchar + io.wchar + io.write_bytes
}
