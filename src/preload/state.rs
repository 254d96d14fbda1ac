//! The recorder's state, and the lock that guards it.

use std::cell::Cell;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, fence};

use crate::call_log::CallLog;
use crate::handle_table::Table;
use crate::known_stacks::Known;
use crate::libhdf5::Library;
use crate::observer;
use crate::poll_pace::PollPace;
use crate::protocol::call_log::Event;
use crate::protocol::containers::Text;
use crate::protocol::shared_state::{
    self, Channel, Completed, ControlBlock, HEADER, Operation, SharedState, doubt,
};
use crate::protocol::wrapped_calls::{self, Call, Kind};
use crate::sys::{self, Word};

/// All that the recorder knows: what it shares with the supervisor, and what the program's handles stand for.
pub struct Recorder {
    pub shared: &'static mut SharedState,
    /// By handle: the slot of each communicator, file and window; each request; each HDF5 object.
    pub channels: Table<u16, 1024>,
    pub requests: Table<Operation, 8192>,
    pub objects: Table<Hdf5Object, 16384>,
    /// By handle: which of the shared state's holders has made a communicator, file or window.
    pub held: Table<u8, 4096>,
    /// By what its members agree on: how often a communicator has been made from a group.
    pub subgroups: Table<u32, 1024>,
    pub call_stacks: Known,
    pub call_log: CallLog,
    /// Some requests, each with the `caller` that made it; and how many there have been.
    pub posters: [(Word, u64); 256],
    pub posts: u64,
}

/// What an open identifier of HDF5's stands for.
#[derive(Clone, Copy)]
pub struct Hdf5Object {
    /// Its file's channel; 0 if that isn't shared with other ranks.
    pub file: u64,
    /// The hash of its whole path.
    pub path: u32,
    pub slot: u16,
    pub references: u16,
    /// Bits of [`traits`].
    pub traits: u8,
    pub name: Text<44>,
}

pub mod traits {
    /// Those of an object's file.
    pub const WRITABLE: u8 = 1;
    pub const COLLECTIVE_READS: u8 = 2;
    pub const THROUGH_MPI: u8 = 4;
    pub const OF_FILE: u8 = WRITABLE | COLLECTIVE_READS | THROUGH_MPI;
    /// It is a file's identifier, and has been logged as a writer.
    pub const WRITER: u8 = 8;
    /// It is a dataset that is known to be compact, or not to be.
    pub const COMPACT: u8 = 16;
    pub const NOT_COMPACT: u8 = 32;
    /// It has been written to.
    pub const WRITTEN: u8 = 64;
}

/// Null until this process has claimed the shared state, and again in a child that it forks.
static RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(null_mut());
static CONTROL: AtomicPtr<ControlBlock> = AtomicPtr::new(null_mut());

pub fn control() -> Option<&'static ControlBlock> {
    // SAFETY: null, or a mapping that is never unmapped.
    unsafe { CONTROL.load(Acquire).as_ref() }
}

/// Makes this process the rank, unless there is no shared state or another process has been that.
pub fn claim() -> Option<&'static ControlBlock> {
    extern "C" fn disown() {
        CONTROL.store(null_mut(), Release);
    }
    let given = std::env::var_os(shared_state::VARIABLE);
    let file = match &given {
        Some(path) => std::fs::File::options().read(true).write(true).open(path).ok()?,
        None if observer::is_used() => return None,
        None => observer::new_memory()?,
    };
    let mut header = [0; HEADER.len()];
    file.read_exact_at(&mut header, 0).ok().filter(|()| header == HEADER.as_bytes())?;
    // SAFETY: a fresh mapping of the whole file, which has this layout. Only the process that wins
    // the claim refers to the shared state, and only under the lock.
    let (log, memory, shared) = unsafe {
        let memory = sys::mmap(
            0,
            shared_state::SIZE,
            sys::PROT_READ_WRITE,
            sys::MAP_SHARED,
            file.as_raw_fd(),
            0,
        );
        let control = memory.cast::<ControlBlock>().as_ref().filter(|_| memory as isize != -1)?;
        control.owner.compare_exchange(0, std::process::id() as i32, Relaxed, Relaxed).ok()?;
        if given.is_none() {
            observer::start(file, control);
        }
        (
            control.call_log.load(Relaxed),
            memory,
            &mut *memory.add(shared_state::STATE_OFFSET).cast(),
        )
    };
    let recorder = Recorder::new(shared, CallLog::new(log));
    RECORDER.store(Box::into_raw(Box::new(recorder)), Release);
    CONTROL.store(memory.cast(), Release);
    sys::pthread_atfork(0, 0, disown);
    control()
}

/// What a thread knows about the HDF5 call that it is in.
#[derive(Clone, Copy)]
pub struct Current {
    pub call: Call,
    /// The library, if that can be asked for errors.
    pub library: Option<&'static Library>,
    /// The address that the call returns to, until the way to it has been noted.
    pub unlocated: Option<Word>,
}

impl Current {
    /// Whether the thread may be running a callback of the program's.
    #[inline]
    pub fn calls_back(self) -> bool {
        wrapped_calls::kind(self.call as u16) == Some(Kind::Iteration)
    }
}

/// What each thread knows without the lock.
pub struct Local {
    /// Its place among the shared state's threads, once it has asked for one.
    slot: Cell<Option<Option<usize>>>,
    /// Set while it holds the lock, in case a signal handler makes a call.
    locked: Cell<bool>,
    /// The MPI calls that it is in, outermost first.
    pub mpi: [Cell<Option<Call>>; 2],
    /// Whether each was made by its `PMPI_` name.
    pub by_profiling_name: [Cell<bool>; 2],
    pub polls: PollPace,
    pub hdf5: Cell<Option<Current>>,
    /// If that is a transfer: its dataset, its memory space and its space in the file.
    pub transfer: Cell<Option<[Word; 3]>>,
    /// The outermost call of the high-level library that it is in, with the hash of that call's arguments.
    pub high_level: Cell<Option<(Call, u32)>>,
    /// While a program is captured: the object that the thread iterates over, as a known identifier and a path from that.
    pub iterated: Cell<Option<(Word, Text<256>)>>,
}

thread_local! {
    // With no destructor, so that it lasts through `exit`.
    pub static LOCAL: Local = const {
        Local {
            slot: Cell::new(None),
            locked: Cell::new(false),
            mpi: [Cell::new(None), Cell::new(None)],
            by_profiling_name: [Cell::new(false), Cell::new(false)],
            polls: PollPace::new(),
            hdf5: Cell::new(None),
            transfer: Cell::new(None),
            high_level: Cell::new(None),
            iterated: Cell::new(None),
        }
    };
}

impl Local {
    /// Does `work` under the lock; nothing, if this process isn't recording.
    #[inline(always)]
    pub fn lock<T>(&self, work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
        let sequence = &control()?.sequence;
        if self.locked.replace(true) {
            return None;
        }
        let held = loop {
            let free = sequence.load(Relaxed) & !1;
            match sequence.compare_exchange(free, free + 1, Acquire, Relaxed) {
                Ok(_) => break free + 1,
                Err(_) => std::thread::yield_now(),
            }
        };
        fence(Release);
        // SAFETY: the recorder is set before the control block, and the lock is held.
        let result = work(unsafe { &mut *RECORDER.load(Relaxed) });
        sequence.store(held + 1, Release);
        self.locked.set(false);
        Some(result)
    }

    /// This thread's place in the shared state; `None` if its calls can't be recorded.
    #[inline]
    pub fn slot(&self) -> Option<usize> {
        control().filter(|_| !self.locked.get())?;
        if self.slot.get().is_none() {
            self.slot.set(sys::keeping_errno(|| self.lock(Recorder::admit_thread)));
        }
        self.slot.get().flatten()
    }
}

impl Recorder {
    fn new(shared: &'static mut SharedState, call_log: CallLog) -> Self {
        Self {
            shared,
            channels: Table::new(),
            requests: Table::new(),
            objects: Table::new(),
            held: Table::new(),
            subgroups: Table::new(),
            call_stacks: Known::new(),
            call_log,
            posters: [(0, 0); _],
            posts: 0,
        }
    }

    /// A recorder that shares its state with nobody.
    #[cfg(test)]
    pub fn alone() -> Self {
        // SAFETY: all zeros is the empty state.
        Self::new(Box::leak(unsafe { Box::new_zeroed().assume_init() }), CallLog::new(0))
    }

    #[cold]
    fn admit_thread(&mut self) -> Option<usize> {
        let SharedState { counters, threads, .. } = &mut *self.shared;
        let vacant =
            |thread: &shared_state::Thread| thread.id == 0 || !sys::thread_exists(thread.id);
        let Some(slot) = threads.iter().position(vacant) else {
            counters.doubts |= doubt::UNRECORDED_THREADS;
            return None;
        };
        let thread = &mut threads[slot];
        (thread.id, thread.depth, thread.inside, thread.hdf5.active) = (sys::thread_id(), 0, 0, 0);
        counters.threads_used = counters.threads_used.max(slot as u32 + 1);
        Some(slot)
    }

    /// The channel with this id, unless its slot has since gone to another.
    pub fn channel(&mut self, id: u64, slot: u16) -> Option<&mut Channel> {
        Some(&mut self.shared.channels[slot as usize]).filter(|channel| id != 0 && channel.id == id)
    }

    pub fn log(&mut self, event: &Event) {
        self.call_log.add(&mut self.shared.call_log, event);
    }

    pub fn doubt(&mut self, doubt: u32) {
        self.shared.counters.doubts |= doubt;
    }

    /// Counts a completed call as progress, and returns its entry among the recent ones.
    pub fn complete(&mut self, call: Call, began: u64, ended: u64, failed: bool) -> &mut Completed {
        self.shared.counters.completed_calls += 1;
        let timing = &mut self.shared.timings[call as usize];
        timing.calls += 1;
        timing.ticks += ended.saturating_sub(began);
        let entry = self.shared.recent.push();
        (entry.call, entry.began, entry.ended) = (call as u16, began, ended);
        (entry.failed, entry.nested) = (failed.into(), 0);
        entry.object.clear();
        entry
    }
}
