//! How a supervisor ends its rank, with all that the rank has started.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};
use procfs::process::Process;

use crate::run::launch::rank_wrapper::MARK;
use crate::run::launch::shared_memory::Segments;
use crate::run::launch::{ALERT, pause};
use crate::util::os;

/// How long killed processes get to die.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// Sends a signal to all of the rank's processes, as a launcher does.
pub fn signal_all(signal: Signal) {
    send(&os::descendants(getpid()), signal);
}

/// Sends SIGTERM, and kills what is left after `grace`. `wake` frees the threads that the recorder holds.
pub fn terminate(segments: &mut Segments, grace: Duration, wake: impl FnOnce()) {
    let mut processes = os::stop_descendants();
    segments.claim(processes.iter().copied());
    if !grace.is_zero() {
        send(&processes, Signal::SIGTERM);
        send(&processes, Signal::SIGCONT);
        wake();
        let mut heeding = processes.clone();
        heeding.retain(|&process| !os::ignores(process, Signal::SIGTERM));
        await_end(&mut heeding, grace);
        processes.retain(|&process| os::is_alive(process));
    }
    processes.extend(os::stop_descendants());
    send(&processes, Signal::SIGKILL);
    await_end(&mut processes, LAST_WAIT);
    segments.remove(|_| false);
}

/// Stops the rank, and removes the shared memory that only the job's processes hold.
pub fn sweep(segments: &mut Segments) {
    let job = std::env::var_os(MARK);
    let is_the_jobs = |process: &Process| {
        let variables = process.environ();
        job.is_some() && variables.is_ok_and(|all| all.get(OsStr::new(MARK)) == job.as_ref())
    };
    segments.claim(os::stop_descendants());
    segments.remove(is_the_jobs);
}

fn send<'a>(processes: impl IntoIterator<Item = &'a Pid>, signal: Signal) {
    processes.into_iter().for_each(|&process| _ = kill(process, signal));
}

/// Leaves those that outlast the limit.
fn await_end(processes: &mut HashSet<Pid>, limit: Duration) {
    let start = Instant::now();
    while !processes.is_empty() && start.elapsed() < limit {
        std::thread::sleep((start.elapsed() / 4).clamp(ALERT / 5, pause(start)));
        processes.retain(|&process| os::is_alive(process));
    }
}
