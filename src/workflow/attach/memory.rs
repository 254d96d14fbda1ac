//! What a rank's memory shows of a loop of MPI calls, which has the same backtrace at every look.
//!
//! The loop's counter may be in a register that a call keeps, on the stack, or among the program's globals. If it is on
//! the heap, as in Python, the messages still change the memory that ranks share, and the stack changes between calls.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::thread::sleep;
use std::time::Duration;

use itertools::Itertools;
use nix::unistd::Pid;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, MemoryPageFlags, PageInfo, Process};

use crate::evidence::ThreadState;
use crate::evidence::backtrace::Backtrace;
use crate::inspect::backtrace::Mapping;
use crate::inspect::backtrace::quick::Namer;
use crate::inspect::usage;
use crate::protocol::shared_state::MEMORY_NAME;
use crate::util::{os, text};

/// The most that is read of one mapping; and how much of a shared one is searched for pages in use.
const MAX_BYTES: u64 = 16 << 20;
const MAX_SEARCHED_BYTES: u64 = 1 << 30;

/// The frames that have called MPI.
#[derive(PartialEq, Eq)]
pub struct Callers {
    stack: Range<u64>,
    /// Of their registers and their stack.
    digest: String,
}

impl Callers {
    /// `kept` has the lines that `gdb/sample.gdb` has printed.
    pub fn read(
        process: Pid,
        backtrace: &Backtrace,
        kept: &[&str],
        maps: &[Mapping],
        namer: &Namer,
    ) -> Option<Self> {
        backtrace.mpi_call()?;
        let caller = backtrace.steady_frames().get(1)?;
        let word = |line: &str, index| u64::from_str_radix(line.split(' ').nth(index)?, 16).ok();
        let is_callers =
            |line: &&str| word(line, 1).is_some_and(|pc| namer.is_at(caller, pc, maps));
        let outer = &kept[kept.iter().position(is_callers)?..];
        let top = word(outer[0], 2)?;

        let maps = Process::new(process.as_raw()).ok()?.maps().ok()?;
        let stack = top..maps.iter().map(addresses).find(|map| map.contains(&top))?.end;
        let content = read(&open(process)?, stack.clone())?;
        Some(Self { stack, digest: text::digest([outer.concat().into_bytes(), content].concat()) })
    }

    /// Whether they are ever seen to run. Each look is far too short to hold the rank up.
    pub fn are_seen_to_run(&self, process: Pid) -> bool {
        const LOOKS: usize = 2000;
        const INNERMOST_BYTES: u64 = 4096;
        let Some(memory) = open(process) else { return false };
        let Range { start, end } = self.stack;
        let look = |_| {
            sleep(Duration::from_micros(50));
            read(&memory, start..end.min(start + INNERMOST_BYTES))
        };
        !(0..LOOKS).map(look).all_equal()
    }
}

/// A digest of the memory that the rank shares with other processes.
pub fn shared(process: Pid) -> Option<String> {
    // A device's memory isn't safe to read. A semaphore may be a progress bar's.
    let is_plain = |map: &&MemoryMap| match &map.pathname {
        MMapPath::Path(path) => {
            let path = os::lossy(path);
            let is_memory = ["/dev/shm/", "/dev/zero"].iter().any(|it| path.starts_with(it));
            (is_memory || !(path.starts_with("/dev/") || path.starts_with("/sys/")))
                && !path.starts_with("/dev/shm/sem.")
                && !path.contains(MEMORY_NAME)
        }
        other => matches!(other, MMapPath::Vsys(_)),
    };
    let is_present = |page: &PageInfo| matches!(page, PageInfo::MemoryPage(flags) if flags.contains(MemoryPageFlags::PRESENT));
    let own = Process::new(process.as_raw()).ok()?;
    let (maps, mut pages, memory) = (own.maps().ok()?, own.pagemap().ok()?, open(process)?);
    let (size, mut digests) = (procfs::page_size(), String::new());
    let shared =
        maps.iter().filter(|it| it.perms.contains(MMPermissions::SHARED | MMPermissions::WRITE));
    for Range { start, end } in shared.filter(is_plain).map(addresses) {
        // Reading a page that the rank hasn't touched would allocate it.
        let end = end.min(start + MAX_SEARCHED_BYTES);
        let listed = pages.get_range_info((start / size) as usize..(end / size) as usize).ok()?;
        let present =
            (start..end).step_by(size as usize).zip(listed).filter(|it| is_present(&it.1));
        let content = present
            .take((MAX_BYTES / size) as usize)
            .filter_map(|(at, _)| read(&memory, at..at + size));
        digests += &text::digest(content.concat());
    }
    Some(digests)
}

/// A digest of the program's globals.
pub fn globals(process: Pid) -> Option<String> {
    let own = Process::new(process.as_raw()).ok()?;
    let (program, memory) = (MMapPath::Path(own.exe().ok()?), open(process)?);
    let (mut content, mut program_end) = (Vec::new(), 0);
    for map in own.maps().ok()?.into_iter().filter(|map| map.perms.contains(MMPermissions::WRITE)) {
        let (start, end) = map.address;
        if map.pathname == program || (map.pathname == MMapPath::Anonymous && start == program_end)
        {
            content.extend(read(&memory, start..end)?);
            program_end = if map.pathname == program { end } else { 0 };
        }
    }
    Some(text::digest(content))
}

/// Whether it may be the main thread that changes the globals. It isn't, if they change only when others wake.
pub fn does_main_thread_change_globals(process: Pid) -> bool {
    const INTERVALS: usize = 20;
    const INTERVAL: Duration = Duration::from_millis(100);
    let wakes = || {
        let others = usage::efforts(process).filter(|&(id, _)| id != process.as_raw());
        others.map(|(_, it)| (it.state, it.sleeps, it.turns)).collect::<Vec<_>>()
    };
    let quiet_interval = |_| {
        let (woken, before) = (wakes(), globals(process));
        sleep(INTERVAL);
        let has_changed = globals(process) != before;
        (wakes() == woken && woken.iter().all(|it| it.0 == ThreadState::Asleep))
            .then_some(has_changed)
    };
    let changes: Vec<bool> = (0..INTERVALS).filter_map(quiet_interval).collect();
    changes.len() < INTERVALS / 4 || changes.contains(&true)
}

fn addresses(map: &MemoryMap) -> Range<u64> {
    map.address.0..map.address.1
}

fn open(process: Pid) -> Option<File> {
    File::open(format!("/proc/{process}/mem")).ok()
}

fn read(memory: &File, Range { start, end }: Range<u64>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; (end - start).min(MAX_BYTES) as usize];
    memory.read_exact_at(&mut bytes, start).ok()?;
    Some(bytes)
}
