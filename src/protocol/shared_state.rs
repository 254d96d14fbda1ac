//! The memory that the recorder writes and the rank's supervisor reads. Its size is fixed.
//!
//! This file is part of both h5repro and the preloaded library. Every type in the [`SharedState`] is made
//! of integers, so that any bits are a valid value and all zeros is the empty one. Times are in
//! [`ticks`].

use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

use super::call_log;
use super::containers::{AtomicBytes, Ring, Text};
use super::history::{CollectiveEntry, History};
use super::wrapped_calls::{COLLECTIVES, NAMES};

/// The variable that tells a rank where its memory is: a [`ControlBlock`], then a [`SharedState`].
pub const VARIABLE: &str = "H5REPRO_SHARED_STATE";
/// Without that, the variable that names h5repro's program. The rank then makes the memory itself, under
/// [`MEMORY_NAME`], and starts that program as its observer.
pub const OBSERVER_VARIABLE: &str = "H5REPRO_OBSERVER";
pub const MEMORY_NAME: &str = "h5repro-state";
/// An observer's descriptor of the memory.
pub const OBSERVERS_MEMORY: i32 = 3;
/// Wakes an observer. It is `SIGURG`, which no process dies of.
pub const WAKE_SIGNAL: i32 = 23;
/// What the memory starts with: the release, and a hash of this folder.
pub const HEADER: &str =
    concat!("h5repro ", env!("CARGO_PKG_VERSION"), " (", env!("H5REPRO_PROTOCOL"), ")\0");
/// The variable that names the file to which a rank appends its events, one JSON line each.
pub const EVENTS_VARIABLE: &str = "H5REPRO_EVENTS";
/// Names the file for the rank's lines of a trace, if one is wanted.
pub const TRACE_VARIABLE: &str = "H5REPRO_TRACE";
pub const STATE_OFFSET: usize = 20 << 10;
pub const SIZE: usize = STATE_OFFSET + size_of::<SharedState>();
const _: () = assert!(size_of::<ControlBlock>() <= STATE_OFFSET);

/// Asks a thread for its backtrace. It is `SIGRTMAX - 3`.
pub const BACKTRACE_SIGNAL: i32 = 61;

/// What signal handlers and the supervisor write, and so has no lock.
#[repr(C)]
pub struct ControlBlock {
    /// The [`HEADER`]. Every release keeps it here.
    pub header: [AtomicU64; 8],
    /// The descriptor, in an observed rank and in its observer, of the nameless file that has its log of calls.
    pub call_log: AtomicI32,
    /// The shared state's lock: odd while it is being written.
    pub sequence: AtomicU64,
    /// The process that called `MPI_Init`.
    pub owner: AtomicI32,
    /// The supervisor or the observer, which may attach a debugger; or -1 for any process.
    pub tracer: AtomicI32,
    /// While set, keeps a thread in the backtrace signal's handler, since returning would cut a sleep short.
    pub park: AtomicU32,
    /// One of [`termination`], set after `status` and the backtrace.
    pub termination: AtomicU32,
    /// The signal, exit status or abort code.
    pub status: AtomicI32,
    /// One of [`release`]: lets a rank that is ending go on.
    pub released: AtomicU32,
    pub depth: AtomicU32,
    /// Bits of [`injections`]; for delays, the trial's seed and the rank.
    pub injections: AtomicU32,
    pub seed: AtomicU32,
    pub rank: AtomicU32,
    /// How many of `traps` are set.
    pub armed: AtomicU32,
    pub frames: [AtomicU64; 256],
    pub traps: [Trap; MAX_FAULTS],
    /// After a crash in a transfer: how many elements it selects, and how many its memory space has.
    pub selected: AtomicU64,
    pub in_memory: AtomicU64,
    /// What Python was doing in the thread whose `frames` these are; see [`super::python`].
    pub python: AtomicBytes<{ 16 << 10 }>,
}

pub const MAX_FAULTS: usize = 32;
/// Why a call has failed, if a fault made it.
pub const INJECTED: &str = "an injected fault";

/// A fault that is waiting for its call.
#[repr(C)]
pub struct Trap {
    /// Its place among the job's faults.
    pub index: AtomicU32,
    pub call: AtomicU32,
    /// It strikes the call that takes this to 0.
    pub countdown: AtomicU64,
    /// One of [`effect`], and the length of a delay.
    pub effect: AtomicU32,
    pub nanoseconds: AtomicU64,
}

pub mod effect {
    pub const FAIL: u32 = 0;
    pub const DELAY: u32 = 1;
    pub const ABORT: u32 = 2;
    pub const KILL: u32 = 3;
    pub const FAIL_AFTER: u32 = 4;
}

pub mod injections {
    pub const FAULTS: u32 = 1;
    pub const JITTER: u32 = 2;
    pub const CENSUS: u32 = 4;
    /// Counts what is written, which takes further calls of HDF5 and MPI.
    pub const AMOUNTS: u32 = 8;
}

pub mod termination {
    pub const CRASH: u32 = 1;
    pub const EXIT: u32 = 2;
    pub const ABORT: u32 = 3;
}

pub mod release {
    pub const AS_IT_WAS: u32 = 1;
    /// The rank is to exit with status 1, in place of 0.
    pub const AS_FAILED: u32 = 2;
}

pub mod phase {
    pub const RUNNING: u32 = 1;
    /// `MPI_Finalize` has run the program's last callback.
    pub const FINISHED: u32 = 2;
}

/// Bits for what limits a proof or an explanation.
pub mod doubt {
    pub const UNKNOWN_ABI: u32 = 1;
    pub const THREAD_MULTIPLE: u32 = 2;
    pub const UNCOUNTED_MESSAGES: u32 = 4;
    pub const HIDDEN_RECEIVES: u32 = 8;
    pub const OWN_REDUCTIONS: u32 = 16;
    pub const UNRECORDED_THREADS: u32 = 32;
    pub const GAPS_IN_HISTORY: u32 = 64;
    /// The rank's trace ends early: threads were in MPI at once, or the disk was full.
    pub const OVERLAPS_IN_TRACE: u32 = 128;
    pub const CUT_TRACE: u32 = 256;
    /// The rank has communicated in a way that the recorder has no model of.
    pub const UNMODELLED_CALL: u32 = 512;
    /// The program has given MPI an error handler, or a callback of a request or a file.
    pub const OWN_CALLBACKS: u32 = 1024;
    /// The rank has started, or connected to, processes outside its job.
    pub const OTHER_JOBS: u32 = 2048;
    /// It has begun a read or a write that goes on in the background.
    pub const FILE_REQUESTS: u32 = 4096;
    /// HDF5 has made a collective MPI call from a function that the recorder didn't see called.
    pub const UNKNOWN_HDF5_CALL: u32 = 8192;
}

/// The values of [`Operation::kind`]. 0 is an operation about which nothing is known.
pub mod operation {
    pub const SEND: u8 = 1;
    pub const SYNCHRONOUS_SEND: u8 = 2;
    pub const RECEIVE: u8 = 3;
    pub const FULL: u8 = 4;
    pub const HANDSHAKE: u8 = 5;
    pub const LOOSE: u8 = 6;
    /// A buffered send, or a cancelled receive: counted, but no ground for a proof.
    pub const BUFFERED_SEND: u8 = 7;
    pub const CANCELLED: u8 = 8;
    /// A persistent request that isn't under way.
    pub const INACTIVE: u8 = 9;
}

/// A wildcard, or no root.
pub const ANY: i32 = -1;
/// Tags are counted modulo this, so that a fresh tag for each message can't fill the table.
pub const TAG_CLASSES: i32 = 64;

/// How many failed calls the shared state keeps.
pub const MAX_FAILURES: usize = 32;

/// How much the program has asked to be written: by each `H5Dwrite` that it has begun, and by each
/// of its own MPI-IO calls that has succeeded.
#[repr(C)]
pub struct Written {
    pub dataset_elements: u64,
    pub mpi_bytes: u64,
}

/// All that the recorder tells the supervisor. The parts that are read most often come first.
#[repr(C)]
pub struct SharedState {
    pub counters: Counters,
    pub identity: Identity,
    pub threads: [Thread; 64],
    pub timings: [Timing; NAMES.len()],
    pub channels: [Channel; 512],
    pub messages: [Messages; 8192],
    pub failures: Ring<FailedCall, MAX_FAILURES>,
    pub written: Written,
    pub recent: Ring<Completed, 128>,
    pub fatal_error: FatalError,
    pub holders: [Holder; 32],
    /// The exception that Python has died of; see [`super::python`].
    pub uncaught: Text<8192>,
    pub call_stacks: CallStacks,
    pub history: History,
    pub call_log: call_log::Buffer,
}

/// An error that MPI ends the job for, if `class` isn't empty.
#[repr(C)]
pub struct FatalError {
    /// Where MPI tells it.
    pub function: Text<48>,
    /// MPI's words for the error's class, and for the error itself.
    pub class: Text<96>,
    pub text: Text<256>,
}

/// The communicators, files and windows that calls from one place have made, and that are still open.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Holder {
    pub caller: u64,
    pub call: u16,
    pub open: u32,
}

/// The ways by which calls have come through libraries. A `caller` is the address that a call returns to; or, if it is
/// small enough, where one of these starts in `bytes`.
///
/// Each has a byte for the number of its return addresses, those addresses, two bytes for the length of its Python
/// frames, and those frames.
#[repr(C)]
pub struct CallStacks {
    pub used: u64,
    pub bytes: [u8; 96 << 10],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Counters {
    /// Completed calls, other than polls that found nothing.
    pub completed_calls: u64,
    /// The other polls. Those of a tight loop are counted in batches.
    pub polls: u64,
    pub phase: u32,
    pub doubts: u32,
    pub threads_used: u32,
    /// The threads of MPI and of numerical libraries, which make no calls of the program's.
    pub helpers: [i32; 255],
}

#[repr(C)]
pub struct Identity {
    pub rank: i32,
    pub size: i32,
    /// When `MPI_Init` returned, and when the rank finished.
    pub started: u64,
    pub finished: u64,
    /// The count of completed calls then.
    pub finished_after: u64,
    pub mpi_banner: Text<128>,
    pub mpi_library: Text<512>,
    pub hdf5_version: [u32; 3],
    pub hdf5_library: Text<512>,
    /// Whether `hdf5_library` is a parallel one. A process can hold a serial one too.
    pub hdf5_parallel: u32,
    /// The version of a Python that the recorder can't read.
    pub unread_python: Text<48>,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Thread {
    pub id: i32,
    /// How many of `mpi` are under way. The second is made by a callback of the first.
    pub depth: u32,
    /// The time spent in MPI, less that since `entered`.
    pub inside: u64,
    pub entered: u64,
    pub mpi: [MpiFrame; 2],
    pub hdf5: Hdf5Frame,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct MpiFrame {
    pub call: u16,
    pub is_poll: u8,
    /// Whether one completed operation is enough to end the call.
    pub for_any: u8,
    /// How many operations the call waits for, which may be more than are listed.
    pub count: u32,
    pub operations: [Operation; 64],
}

/// Something that must happen before a call returns or a request completes.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Operation {
    /// The channel's `id` and place; an `id` of 0 is an unknown channel.
    pub channel: u64,
    pub slot: u16,
    pub call: u16,
    pub kind: u8,
    /// For a persistent request: the `kind` that it has once it is started.
    pub starts_as: u8,
    /// The destination, source or root.
    pub peer: i32,
    pub tag: i32,
    /// For a collective: that this is the nth such call on the channel.
    pub nth: u32,
    /// For a collective whose members must all give the same size: one more than that, in bytes; or 0.
    pub size: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Hdf5Frame {
    pub active: u8,
    /// Whether it acts on an identifier that the recorder doesn't know.
    pub is_lost: u8,
    pub in_history: u8,
    /// Whether it has found a file locked by another process.
    pub was_locked_out: u8,
    /// What is known of its object; see `preload/state.rs`.
    pub traits: u8,
    pub entry: CollectiveEntry,
    /// The last error that HDF5 raised within this call, if its `sequence` isn't 0.
    pub error: FailedCall,
}

/// A communicator, file or window.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Channel {
    /// The same on every member, since it follows from how the channel was made.
    pub id: u64,
    /// The count of completed calls at which it was freed, or 0.
    pub retired: u64,
    pub made_by: u16,
    /// Whether `name` is that of the file whose opening by HDF5 made this communicator.
    pub for_hdf5: u8,
    pub is_file: u8,
    pub rank: i32,
    pub size: i32,
    pub name: Text<80>,
    /// How often this rank has entered each collective call on it.
    pub entered: [u32; COLLECTIVES],
    /// For an HDF5 file: the number of its collective calls and the sum of their digests, which outlive the history.
    pub entries: u64,
    pub rolling: u64,
    /// How many of those need all ranks.
    pub joint_calls: u64,
    /// The object of the last independent transfer since the last collective call, by its name's hash.
    pub independent: u16,
}

/// The traffic with one peer, or [`ANY`], in one class of tags, or [`ANY`].
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Messages {
    pub channel: u64,
    pub slot: u32,
    pub peer: i32,
    pub class: i32,
    pub sent: u32,
    /// Never more than the truth; a wildcard receive without a status is counted as its wildcard.
    pub received: u32,
    /// Receives that are under way.
    pub posted: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FailedCall {
    /// The call's sequence number among the rank's, from 1.
    pub sequence: u64,
    pub caller: u64,
    pub call: u16,
    /// Whether it was following an external link, and found the target locked.
    pub lost_link_lock: u8,
    /// As in a [`CollectiveEntry`].
    pub high_level: u16,
    pub high_level_hash: u32,
    pub object: Text<64>,
    pub reason: Text<200>,
}

impl FailedCall {
    pub fn new(sequence: u64, caller: u64, call: u16, reason: Text<200>) -> Self {
        let (lost_link_lock, high_level, high_level_hash, object) = (0, 0, 0, Text::EMPTY);
        Self { sequence, caller, call, lost_link_lock, high_level, high_level_hash, object, reason }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Completed {
    pub began: u64,
    pub ended: u64,
    pub call: u16,
    pub failed: u8,
    /// Whether an HDF5 call made it.
    pub nested: u8,
    /// What it acted on: a channel, and for an HDF5 call an object.
    pub channel: u64,
    pub object: Text<64>,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Timing {
    pub calls: u64,
    pub ticks: u64,
}

/// The processor's own clock, which is several times cheaper to read than the kernel's.
#[allow(unsafe_code)]
#[inline]
pub fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: reads a counter.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(target_arch = "aarch64")]
    {
        let ticks;
        // SAFETY: reads a counter that Linux lets every process read.
        unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
        ticks
    }
}

/// Roughly how many [`ticks`] a microsecond has.
#[allow(unsafe_code)]
#[inline]
pub fn ticks_in_a_microsecond() -> u64 {
    #[cfg(target_arch = "x86_64")]
    return 2000;
    #[cfg(target_arch = "aarch64")]
    {
        let hertz: u64;
        // SAFETY: reads the frequency of the counter.
        unsafe { std::arch::asm!("mrs {}, cntfrq_el0", out(reg) hertz, options(nomem, nostack)) };
        hertz / 1_000_000
    }
}
