//! One look at a rank, and whether it has moved between two.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{MMPermissions, MMapPath, Process};

use crate::evidence::ThreadState;
use crate::evidence::backtrace::Backtrace;
use crate::inspect::backtrace::quick::Namer;
use crate::inspect::backtrace::{self, Mapping, gdb};
use crate::inspect::usage::{self, Usage};
use crate::util::{os, text};

/// More CPU time than this outside MPI is work.
const WORK: Duration = Duration::from_millis(200);
const MAX_MEMORY: u64 = 16 << 20;
/// How the lines of `gdb/sample.gdb` start.
const KEPT: &str = "kept ";

pub struct Sample {
    pub backtrace: Backtrace,
    pub state: ThreadState,
    /// Whether the main thread was asleep, whatever the others did.
    pub is_asleep: bool,
    /// Stands for the variables of the callers of MPI, where the rank is in a call.
    variables: Option<String>,
    /// Of the rank and all below it.
    usage: Usage,
    /// The main thread's part of the CPU time.
    main_cpu: Duration,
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
    let has_detached =
        gdb::sample(process, extras, scripts, file).map_err(|error| error.to_string())?;
    // A gdb that is killed as it attaches leaves its own SIGSTOP behind, which may not have struck yet.
    if !has_detached && state != ThreadState::Stopped {
        let _ = kill(process, Signal::SIGCONT);
    }
    let printed = String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    let (kept, rest): (Vec<_>, Vec<_>) = printed.lines().partition(|line| line.starts_with(KEPT));
    fs::write(file, rest.join("\n")).map_err(|error| error.to_string())?;
    let maps = backtrace::maps(process);
    let backtrace = gdb::read(file, None, &[], namer, &maps)?;

    let main_cpu = usage::effort(process, process.as_raw()).unwrap_or_default().cpu;
    let variables = variables(process, &backtrace, &kept, &maps, namer);
    let usage = Usage::of(&[vec![process], os::descendants_quickly(process)].concat());
    Ok(Sample { backtrace, state, is_asleep, variables, usage, main_cpu })
}

/// The most telling state of its threads, once any brief wait for a disk is over.
fn settled_state(process: Pid) -> Option<ThreadState> {
    let state = || usage::efforts(process).map(|(_, effort)| effort.state).max();
    for _ in (0..100).take_while(|_| state() == Some(ThreadState::InIo)) {
        std::thread::sleep(Duration::from_millis(10));
    }
    state()
}

/// A digest of the variables of MPI's callers. A loop of MPI calls has the same backtrace at every look. But its
/// counter is in a register that a call keeps, on the stack, or among the program's globals.
fn variables(
    process: Pid,
    backtrace: &Backtrace,
    kept: &[&str],
    maps: &[Mapping],
    namer: &Namer,
) -> Option<String> {
    backtrace.mpi_call()?;
    let caller = backtrace.steady_frames().get(1)?;
    let word = |line: &str, index| u64::from_str_radix(line.split(' ').nth(index)?, 16).ok();
    let is_callers = |line: &&str| word(line, 1).is_some_and(|pc| namer.is_at(caller, pc, maps));
    let outer = &kept[kept.iter().position(is_callers)?..];
    let top = word(outer[0], 2)?;

    let process = Process::new(process.as_raw()).ok()?;
    let (program, memory) =
        (process.exe().ok()?, File::open(format!("/proc/{}/mem", process.pid)).ok()?);
    // An MPI that is linked into the program counts its polls among the globals.
    let has_own_mpi = backtrace.steady_frames()[0]
        .module
        .as_ref()
        .is_some_and(|module| program == Path::new(module));
    let (mut content, mut program_end) = (outer.concat().into_bytes(), 0);
    for map in
        process.maps().ok()?.into_iter().filter(|map| map.perms.contains(MMPermissions::WRITE))
    {
        let (start, end) = map.address;
        let is_global = map.pathname == MMapPath::Path(program.clone())
            || (map.pathname == MMapPath::Anonymous && start == program_end);
        let start = match is_global {
            _ if (start..end).contains(&top) => top,
            true if !has_own_mpi => start,
            _ => continue,
        };
        let mut part = vec![0; (end - start).min(MAX_MEMORY) as usize];
        memory.read_exact_at(&mut part, start).ok()?;
        content.extend(part);
        program_end = if matches!(map.pathname, MMapPath::Path(_)) { end } else { 0 };
    }
    Some(text::digest(content))
}

impl Sample {
    pub fn has_moved_since(&self, earlier: &Self) -> bool {
        // The first frame of an MPI call may hold its busy loop.
        fn places(sample: &Sample) -> Vec<(&Option<String>, Option<&String>)> {
            let frames = sample.backtrace.steady_frames().iter().enumerate();
            frames
                .map(|(depth, frame)| {
                    (&frame.function, frame.offset.as_ref().filter(|_| depth > 0))
                })
                .collect()
        }
        // A thread that waits in MPI spins, but any other may be at work meanwhile.
        let spun = self
            .backtrace
            .mpi_call()
            .map_or(Duration::ZERO, |_| self.main_cpu.saturating_sub(earlier.main_cpu));
        let has_worked = self.usage.cpu > earlier.usage.cpu + spun + WORK;
        places(self) != places(earlier)
            || self.variables != earlier.variables
            || self.usage.has_done_io_since(&earlier.usage)
            || self.usage.has_filled_memory_since(&earlier.usage)
            || has_worked
    }
}
