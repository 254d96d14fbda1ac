//! Reads a rank's recorder. The shared state is nameless memory, so it needs no directory, outlives a killed rank, and
//! can't be left behind.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::mem::offset_of;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use memmap2::{MmapMut, MmapOptions, MmapRaw};
use nix::unistd::{Pid, Whence, lseek};
use serde::{Deserialize, Serialize};

use super::decode;
use super::decode_past::{self, Clock};
use crate::evidence::Termination;
use crate::evidence::fault::{Effect, Fault};
use crate::evidence::python::PythonState;
use crate::evidence::record::{HistoryRequest, Past, Record, TransferSizes};
use crate::protocol::call_log::Buffer;
use crate::protocol::shared_state::{
    self, ControlBlock, HEADER, MEMORY_NAME, SharedState, doubt, effect, injections, phase,
    release, termination,
};
use crate::protocol::wrapped_calls::NAMES;
use crate::util::os::{self, Sleep};
use crate::util::text;

/// What the recorder is to do to a job's calls, besides recording them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Injections {
    pub faults: Vec<Fault>,
    /// For delays.
    pub seed: Option<u32>,
    /// Whether ranks announce each distinct MPI-IO call.
    pub census: bool,
    /// Whether they count how much the program writes.
    pub amounts: bool,
}

/// What is cheap enough to read at every look.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    pub completed_calls: u64,
    pub polls: u64,
    pub doubts: u32,
    pub is_running: bool,
    pub is_finalized: bool,
    /// Whether some thread is in an MPI call that can wait.
    pub is_waiting: bool,
    /// The rank and the size of the world.
    pub world: Option<(u32, u32)>,
    /// The process that has called `MPI_Init`.
    pub process: Option<Pid>,
    pub helpers: Vec<i32>,
    /// Each thread that has made calls, and the time that it has spent in MPI.
    pub in_mpi: Vec<(i32, Duration)>,
}

pub struct Reader {
    memory: File,
    /// For an observed rank: its nameless log of calls, read as far as it has been saved.
    call_log: Option<File>,
    control: MmapRaw,
    /// The shared state is read through a copy, since the rank may write it at any moment.
    copy: MmapMut,
    created: (Instant, u64),
}

impl Reader {
    /// Makes the shared memory for one rank. With `any_tracer`, a debugger needn't descend from this process.
    pub fn new(any_tracer: bool) -> io::Result<Self> {
        let memory = os::nameless(MEMORY_NAME)?;
        memory.set_len(shared_state::SIZE as u64)?;
        memory.write_all_at(HEADER.as_bytes(), 0)?;
        let reader = Self::of(memory)?;
        let tracer = if any_tracer { -1 } else { std::process::id() as i32 };
        reader.control().tracer.store(tracer, Relaxed);
        Ok(reader)
    }

    fn of(memory: File) -> io::Result<Self> {
        let mut header = [0; 64];
        memory.read_exact_at(&mut header, 0)?;
        if !header.starts_with(HEADER.as_bytes()) {
            let [theirs, own] = [&header, HEADER.as_bytes()]
                .map(|text| text::printable(String::from_utf8_lossy(text).trim_end_matches('\0')));
            return Err(io::Error::other(format!(
                "its recorder is of {theirs}, and this is {own}"
            )));
        }
        Ok(Self {
            control: MmapOptions::new().len(shared_state::STATE_OFFSET).map_raw(&memory)?,
            memory,
            call_log: None,
            copy: MmapMut::map_anon(size_of::<SharedState>())?,
            created: (Instant::now(), shared_state::ticks()),
        })
    }

    /// Opens the memory that an observed rank has made, through a process that has it open; `None` if that has none.
    pub fn open(holder: Pid) -> io::Result<Option<Self>> {
        let descriptors = PathBuf::from(format!("/proc/{holder}/fd"));
        let is_memory = |path: &PathBuf| {
            path.read_link()
                .is_ok_and(|it| os::lossy(it).starts_with(&format!("/memfd:{MEMORY_NAME}")))
        };
        let Some(path) = descriptors
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path())
            .find(is_memory)
        else {
            return Ok(None);
        };
        let reader = Self::of(File::options().read(true).write(true).open(path)?)?;
        let log = Some(reader.control().call_log.load(Relaxed)).filter(|&log| log != 0);
        let call_log = log.and_then(|log| File::open(descriptors.join(log.to_string())).ok());
        Ok(Some(Self { call_log, ..reader }))
    }

    /// Sets up this rank's share of the job's injections.
    pub fn arm(&self, Injections { faults, seed, census, amounts }: &Injections, rank: u32) {
        let own = (0..).zip(faults).filter(|(_, fault)| fault.is_on(rank));
        for ((index, fault), trap) in own.zip(&self.control().traps) {
            let call = NAMES.iter().position(|&name| name == fault.call.name());
            let (effect, delay) = match fault.effect {
                Effect::Fail => (effect::FAIL, Duration::ZERO),
                Effect::FailAfter => (effect::FAIL_AFTER, Duration::ZERO),
                Effect::Delay(delay) => (effect::DELAY, delay),
                Effect::Abort => (effect::ABORT, Duration::ZERO),
                Effect::Kill => (effect::KILL, Duration::ZERO),
            };
            trap.index.store(index, Relaxed);
            trap.call.store(call.map_or(u32::MAX, |call| call as u32), Relaxed);
            trap.countdown.store(fault.nth, Relaxed);
            trap.effect.store(effect, Relaxed);
            trap.nanoseconds.store(delay.as_nanos() as u64, Relaxed);
            self.control().armed.fetch_add(1, Release);
        }
        let asked = [
            (self.control().armed.load(Relaxed) > 0, injections::FAULTS),
            (seed.is_some(), injections::JITTER),
            (*census, injections::CENSUS),
            (*amounts, injections::AMOUNTS),
        ];
        self.control().seed.store(seed.unwrap_or(0), Relaxed);
        self.control().rank.store(rank, Relaxed);
        let bits = asked.into_iter().filter_map(|(is_asked, bit)| is_asked.then_some(bit));
        self.control().injections.store(bits.sum(), Release);
    }

    /// The variable that gives this memory to a rank.
    pub fn variable(&self) -> (&'static str, PathBuf) {
        (shared_state::VARIABLE, os::path_of(&self.memory))
    }

    fn control(&self) -> &ControlBlock {
        // SAFETY: the mapping is page-aligned and large enough, and a control block is all atomics.
        unsafe { &*self.control.as_ptr().cast() }
    }

    /// The process that has called `MPI_Init`.
    pub fn rank(&self) -> Option<Pid> {
        Some(self.control().owner.load(Acquire)).filter(|&pid| pid > 0).map(Pid::from_raw)
    }

    pub fn termination(&self) -> Option<Termination> {
        let how = match self.control().termination.load(Acquire) {
            termination::CRASH => Termination::Crash,
            termination::EXIT => Termination::Exit,
            termination::ABORT => Termination::Abort,
            _ => return None,
        };
        Some(how(self.control().status.load(Relaxed)))
    }

    /// Lets the rank go on with a failing exit or an abort.
    pub fn release(&self) {
        self.control().released.store(release::AS_IT_WAS, Release);
    }

    /// Lets an observed rank go on with its exit, but with a status of 1 in place of 0.
    pub fn release_as_failed(&self) {
        self.control().released.store(release::AS_FAILED, Release);
    }

    /// The addresses of the last backtrace that the rank unwound, innermost first.
    pub fn return_addresses(&self) -> Vec<u64> {
        let frames = self.control().frames.iter().take(self.control().depth.load(Acquire) as usize);
        frames.map(|frame| frame.load(Relaxed)).collect()
    }

    /// What Python was doing in the thread that last unwound its frames.
    pub fn python(&self) -> PythonState {
        decode_past::python_state(&self.control().python.to_vec())
    }

    /// Asks a thread for its backtrace, which is empty if it can't or doesn't answer.
    pub fn unwind(&self, rank: Pid, thread: Pid, park: bool) -> Vec<u64> {
        const PATIENCE: Duration = Duration::from_secs(2);
        let control = self.control();
        control.depth.store(0, Relaxed);
        control.park.store(park.into(), Release);
        let asked = Instant::now();
        if os::send_if_handled(rank, thread, shared_state::BACKTRACE_SIGNAL) {
            while control.depth.load(Acquire) == 0 && asked.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self.return_addresses()
    }

    /// Lets a thread go on that was kept in place after it had given its backtrace.
    pub fn unpark(&self) {
        self.control().park.store(0, Release);
    }

    /// Copies the shared state's first `bytes`. A busy rank can spoil every attempt, but then it is not
    /// waiting, and only its counters matter. Returns whether the copy is of one moment.
    fn read(&mut self, bytes: usize) -> bool {
        self.read_range(0..bytes)
    }

    fn read_range(&mut self, range: Range<usize>) -> bool {
        (0..3).any(|_| {
            let before = self.control().sequence.load(Acquire);
            self.copy_written(range.clone());
            before.is_multiple_of(2) && before == self.control().sequence.load(Acquire)
        })
    }

    /// Copies only the pages that have been written. Most of the shared state is never written, and the copy has
    /// zeros there already.
    fn copy_written(&mut self, Range { start, end: bytes }: Range<usize>) -> Option<()> {
        let seek = |from: usize, whence| {
            lseek(&self.memory, (shared_state::STATE_OFFSET + from) as _, whence).ok()
        };
        let seek = |from, whence| {
            Some((seek(from, whence)? as usize - shared_state::STATE_OFFSET).min(bytes))
        };
        let mut end = start;
        while end < bytes {
            let start = seek(end, Whence::SeekData)?;
            end = seek(start, Whence::SeekHole)?;
            self.memory
                .read_exact_at(
                    &mut self.copy[start..end],
                    (shared_state::STATE_OFFSET + start) as u64,
                )
                .ok()?;
        }
        Some(())
    }

    fn clock(&self) -> Clock {
        let (now, (instant, then)) = (shared_state::ticks(), self.created);
        Clock {
            now,
            seconds_per_tick: instant.elapsed().as_secs_f64()
                / now.saturating_sub(then).max(1) as f64,
        }
    }

    pub fn counters(&mut self) -> Counters {
        self.read(offset_of!(SharedState, threads));
        let SharedState { counters, threads, .. } = as_shared_state(&self.copy);
        let used = threads.len().min(counters.threads_used as usize);
        self.read(offset_of!(SharedState, threads) + used * size_of::<shared_state::Thread>());
        let (clock, SharedState { counters, identity, threads, .. }) =
            (self.clock(), as_shared_state(&self.copy));
        let in_mpi = |thread: &shared_state::Thread| {
            let open = if thread.depth == 0 { 0 } else { clock.now.saturating_sub(thread.entered) };
            let seconds = clock.seconds(thread.inside.saturating_add(open));
            (thread.id, Duration::try_from_secs_f64(seconds).unwrap_or_default())
        };
        Counters {
            completed_calls: counters.completed_calls,
            polls: counters.polls,
            doubts: counters.doubts,
            is_running: counters.phase == phase::RUNNING,
            is_finalized: counters.phase == phase::FINISHED,
            is_waiting: threads[..used]
                .iter()
                .any(|thread| thread.depth > 0 && thread.mpi[0].is_poll == 0),
            world: (identity.size > 0).then_some((identity.rank as u32, identity.size as u32)),
            process: self.rank(),
            helpers: counters.helpers.iter().copied().filter(|&id| id != 0).collect(),
            in_mpi: threads[..used].iter().map(in_mpi).collect(),
        }
    }

    /// What the recorder holds now; `None` until a process has called `MPI_Init`.
    pub fn record(&mut self, with_past: bool) -> Option<Record> {
        let (rank, clock) = (self.rank()?, self.clock());
        let is_steady = self.read(if with_past {
            size_of::<SharedState>()
        } else {
            offset_of!(SharedState, failures)
        });
        let shared = as_shared_state(&self.copy);
        let mut record = decode::present(shared);
        if with_past {
            record.past = decode_past::past(shared, clock, is_steady);
            let [selected, in_memory] =
                [&self.control().selected, &self.control().in_memory].map(|it| it.load(Relaxed));
            record.past.crashed_transfer =
                (selected > 0).then_some(TransferSizes { selected, in_memory });
        }
        let is_free = |id: &i32| {
            !shared.counters.helpers.contains(id) && record.waits().all(|(t, _)| t.id != *id)
        };
        let free: Vec<_> = os::threads(rank).into_iter().filter(is_free).collect();
        let may_wake = |&id: &i32| os::sleep_of(rank, id) != Some(Sleep::Parked);
        record.has_live_thread = record.has(doubt::THREAD_MULTIPLE) && free.iter().any(may_wake);
        (record.free_threads, record.is_main_thread_free) =
            (free.len(), free.contains(&rank.as_raw()));
        for file in [&mut record.libraries.hdf5_library, &mut record.libraries.mpi_library] {
            if let Ok(real) = std::fs::canonicalize(&file) {
                *file = os::lossy(real);
            }
        }
        Some(record)
    }

    /// Writes what the rank has yet to write of its log of calls. The rank may write the same bytes there later.
    pub fn save_call_log(&mut self, path: &Path) -> io::Result<()> {
        if self.rank().is_none()
            || !self.read_range(offset_of!(SharedState, call_log)..size_of::<SharedState>())
        {
            return Ok(());
        }
        let Buffer { offset, used, bytes } = &as_shared_state(&self.copy).call_log;
        let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
        file.write_all_at(bytes.get(..*used as usize).unwrap_or_default(), *offset)?;
        if let Some(log) = &mut self.call_log {
            file.seek(SeekFrom::Start(log.stream_position()?))?;
            io::copy(log, &mut file)?;
        }
        Ok(())
    }

    /// Adds the part of the history that is asked for to a record's past.
    pub fn recall(&mut self, request: &HistoryRequest, past: &mut Past) {
        if self.read(size_of::<SharedState>()) {
            let shared = as_shared_state(&self.copy);
            past.add_entries(
                decode_past::requested(shared, request),
                decode_past::call_stacks(shared),
            );
        }
    }
}

pub(super) fn as_shared_state(memory: &MmapMut) -> &SharedState {
    assert_eq!(memory.len(), size_of::<SharedState>());
    // SAFETY: a mapping is page-aligned, and the shared state is valid with any bits in it.
    unsafe { &*memory.as_ptr().cast() }
}
