//! One look at a rank, and whether it has moved between two.

use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use procfs::process::{MMPermissions, MMapPath, Process};

use crate::evidence::backtrace::{Backtrace, Frame};
use crate::evidence::{Effort, ThreadState};
use crate::inspect::backtrace::quick::Namer;
use crate::inspect::backtrace::{self, Mapping, gdb, python};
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
    /// Where the rank is in a call: stands for the registers and the stack of the callers of MPI; and for the program's globals.
    locals: Option<String>,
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

    let locals = locals(process, &backtrace, &kept, &maps, namer);
    // An MPI that is linked into the program counts its polls among the globals.
    let program = fs::read_link(format!("/proc/{process}/exe")).ok();
    let is_of_program =
        |frame: &Frame| frame.module.as_deref().map(Path::new) == program.as_deref();
    let has_own_mpi = backtrace.steady_frames().first().is_some_and(is_of_program);
    Ok(Sample {
        globals: locals.as_ref().filter(|_| !has_own_mpi).and_then(|_| globals(process)),
        locals,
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

/// A digest of the registers and the stack of MPI's callers. A loop of MPI calls has the same backtrace at every look. But its
/// counter is in a register that a call keeps, on the stack, or among the program's globals.
fn locals(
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

    let maps = Process::new(process.as_raw()).ok()?.maps().ok()?;
    let (_, end) = maps
        .into_iter()
        .map(|map| map.address)
        .find(|&(start, end)| (start..end).contains(&top))?;
    Some(text::digest([outer.concat().into_bytes(), read(process, top..end)?].concat()))
}

/// A digest of the program's globals.
fn globals(process: Pid) -> Option<String> {
    let own = Process::new(process.as_raw()).ok()?;
    let (program, mut content, mut program_end) = (MMapPath::Path(own.exe().ok()?), Vec::new(), 0);
    for map in own.maps().ok()?.into_iter().filter(|map| map.perms.contains(MMPermissions::WRITE)) {
        let (start, end) = map.address;
        if map.pathname == program || (map.pathname == MMapPath::Anonymous && start == program_end)
        {
            content.extend(read(process, start..end)?);
            program_end = if map.pathname == program { end } else { 0 };
        }
    }
    Some(text::digest(content))
}

fn read(process: Pid, Range { start, end }: Range<u64>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; (end - start).min(MAX_MEMORY) as usize];
    File::open(format!("/proc/{process}/mem")).ok()?.read_exact_at(&mut bytes, start).ok()?;
    Some(bytes)
}

/// Whether it may be the main thread that changes the globals. It isn't, if they change only when others wake.
fn does_main_thread_change_globals(process: Pid) -> bool {
    const SPELLS: usize = 20;
    const SPELL: Duration = Duration::from_millis(100);
    let wakes = || {
        let others = usage::efforts(process).filter(|&(id, _)| id != process.as_raw());
        others.map(|(_, it)| (it.state, it.sleeps, it.turns)).collect::<Vec<_>>()
    };
    let quiet_spell = |_| {
        let (woken, before) = (wakes(), globals(process));
        std::thread::sleep(SPELL);
        let has_changed = globals(process) != before;
        (wakes() == woken && woken.iter().all(|it| it.0 == ThreadState::Asleep))
            .then_some(has_changed)
    };
    let changes: Vec<bool> = (0..SPELLS).filter_map(quiet_spell).collect();
    changes.len() < SPELLS / 4 || changes.contains(&true)
}

impl Sample {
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
            || self.locals != earlier.locals
            || self.usage.bytes.abs_diff(earlier.usage.bytes) > chatter
            || self.usage.has_filled_memory_since(&earlier.usage)
            || self.usage.cpu > earlier.usage.cpu + spun + WORK
            || (self.globals != earlier.globals
                && (!has_bystander || does_main_thread_change_globals(self.process)))
    }
}
