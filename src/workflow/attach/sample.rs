//! One look at a rank, and whether it has moved between two.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::memory::{self, Callers};
use crate::evidence::backtrace::{Backtrace, Frame};
use crate::evidence::{Effort, ThreadState};
use crate::inspect::backtrace::quick::Namer;
use crate::inspect::backtrace::{self, gdb, python};
use crate::inspect::usage::{self, Usage};
use crate::inspect::working_set;
use crate::util::os;

/// More CPU time than this outside MPI is work.
const WORK: Duration = Duration::from_millis(200);
/// How the lines of `gdb/sample.gdb` start.
const KEPT: &str = "kept ";

pub struct Sample {
    pub backtrace: Backtrace,
    pub state: ThreadState,
    /// Whether the main thread was asleep, whatever the others did.
    pub is_asleep: bool,
    /// Where the rank is in a call: its callers, and digests of its shared memory and of the program's globals.
    callers: Option<Callers>,
    shared: Option<String>,
    globals: Option<String>,
    /// Whether Python has other threads than the main one.
    has_python_threads: bool,
    /// Of the rank and all below it; and of each of its own threads.
    usage: Usage,
    efforts: HashMap<i32, Effort>,
    process: Pid,
    taken: Instant,
}

/// Leaves gdb's text in `file`. The error is why there is no backtrace.
pub fn take(
    process: Pid,
    extras: &gdb::Extras,
    scripts: &Path,
    file: &Path,
    namer: &Namer,
) -> Result<Sample, String> {
    let state = settled_state(process).ok_or("the process has ended")?;
    if state == ThreadState::InIo {
        return Err("it is waiting for a disk or a file server, and can't be stopped".into());
    }
    let is_asleep =
        usage::effort(process, process.as_raw()).is_some_and(|it| it.state == ThreadState::Asleep);
    gdb::sample(process, extras, scripts, file).map_err(|error| error.to_string())?;
    let printed = String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    let (kept, rest): (Vec<_>, Vec<_>) = printed.lines().partition(|line| line.starts_with(KEPT));
    fs::write(file, rest.join("\n")).map_err(|error| error.to_string())?;
    let maps = backtrace::maps(process);
    let python = python::threads(process, &maps);
    let backtrace = gdb::read(file, None, python.first().map_or(&[], Vec::as_slice), namer, &maps)?;

    let callers = Callers::read(process, &backtrace, &kept, &maps, namer);
    // An MPI that is linked into the program counts its polls among the globals.
    let program = fs::read_link(format!("/proc/{process}/exe")).ok();
    let is_of_program =
        |frame: &Frame| frame.module.as_deref().map(Path::new) == program.as_deref();
    let has_own_mpi = backtrace.steady_frames().first().is_some_and(is_of_program);
    Ok(Sample {
        globals: callers.as_ref().filter(|_| !has_own_mpi).and_then(|_| memory::globals(process)),
        shared: callers.as_ref().and_then(|_| memory::shared(process)),
        callers,
        has_python_threads: python.len() > 1,
        usage: Usage::of(&[vec![process], os::descendants_quickly(process)].concat()),
        efforts: usage::efforts(process).collect(),
        taken: Instant::now(),
        backtrace,
        state,
        is_asleep,
        process,
    })
}

/// The most telling state of its threads, once any brief wait for a disk is over.
fn settled_state(process: Pid) -> Option<ThreadState> {
    let state = || usage::efforts(process).map(|(_, effort)| effort.state).max();
    for _ in (0..100).take_while(|_| state() == Some(ThreadState::InIo)) {
        std::thread::sleep(Duration::from_millis(10));
    }
    state()
}

impl Sample {
    /// Whether this rank, or another on its host, has written to memory that they share.
    pub fn has_traffic_since(&self, earlier: &Self) -> bool {
        self.shared != earlier.shared
    }

    pub fn has_moved_since(&self, earlier: &Self) -> bool {
        // The first frame of an MPI call may hold its busy loop.
        fn places(sample: &Sample) -> Vec<(&Option<String>, Option<&String>)> {
            let frames = sample.backtrace.steady_frames().iter().enumerate();
            frames
                .map(|(depth, frame)| {
                    (
                        &frame.function,
                        frame.offset.as_ref().or(frame.line.as_ref()).filter(|_| depth > 0),
                    )
                })
                .collect()
        }
        let spent = |id: &i32| {
            let [now, before] =
                [self, earlier].map(|it| it.efforts.get(id).copied().unwrap_or_default());
            (now.cpu.saturating_sub(before.cpu), now.bytes.saturating_sub(before.bytes))
        };
        let (main, wall) = (self.process.as_raw(), self.taken - earlier.taken);
        let others = self.efforts.keys().filter(|&&id| id != main).map(spent);
        let chatter: u64 =
            others.filter(|&(cpu, bytes)| usage::is_little(cpu, bytes, wall)).map(|it| it.1).sum();
        // A thread that waits in MPI spins, but any other may be at work meanwhile.
        let spun = self.backtrace.mpi_call().map_or(Duration::ZERO, |_| spent(&main).0);
        let has_bystander = self.has_python_threads || chatter > 0;
        places(self) != places(earlier)
            || self.callers != earlier.callers
            || self.usage.bytes.abs_diff(earlier.usage.bytes) > chatter
            || self.usage.has_filled_memory_since(&earlier.usage)
            || self.usage.cpu > earlier.usage.cpu + spun + WORK
            || (self.globals != earlier.globals
                && (!has_bystander || memory::does_main_thread_change_globals(self.process)))
            || self.callers.as_ref().is_some_and(|it| it.are_seen_to_run(self.process))
    }

    /// Whether the rank is moving data in the call that it was found in. It takes up to a second to tell.
    pub fn is_moving_data(&self) -> bool {
        self.callers.is_some() && working_set::keeps_growing(self.process)
    }
}
