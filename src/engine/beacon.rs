//! The page through which a supervisor sees into its rank: a step counter, and the main thread's
//! stack on request or at a crash. It needs no ptrace.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use crate::os::{self, Shared, SharedLayout};

/// The variable that tells a rank where its beacon is.
pub const VARIABLE: &str = "H5REPRO_BEACON";

const MAX_FRAMES: usize = 256;
const FATAL_SIGNALS: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];

fn stack_signal() -> c_int {
    libc::SIGRTMAX() - 3
}

#[repr(C)]
pub struct Beacon {
    steps: AtomicU64,
    listening: AtomicBool,
    /// Keeps the rank in the handler, since returning would cut a sleep short.
    park: AtomicBool,
    /// The fatal signal at which the rank is parked, or 0.
    crash: AtomicI32,
    depth: AtomicUsize,
    frames: [AtomicU64; MAX_FRAMES],
}

// SAFETY: `repr(C)` atomics; only 0 and 1 are ever stored in the flags.
unsafe impl SharedLayout for Beacon {}

/// The supervisor's side.
impl Beacon {
    pub fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    pub fn crash(&self) -> Option<i32> {
        Some(self.crash.load(Acquire)).filter(|&signal| signal != 0)
    }

    /// The addresses on the rank's stack, innermost first; none if it doesn't answer.
    pub fn stack(&self, rank: Pid, park: bool) -> Vec<u64> {
        const PATIENCE: Duration = Duration::from_secs(2);
        if self.crash().is_none() && self.listening.load(Acquire) {
            self.park.store(park, Release);
            let _ = os::send_to_main_thread(rank, stack_signal());
            let asked = Instant::now();
            while self.depth.load(Acquire) == 0 && asked.elapsed() < PATIENCE {
                sleep(Duration::from_millis(1));
            }
        }
        let frames = self.frames.iter().take(self.depth.load(Acquire));
        frames.map(|frame| frame.load(Relaxed)).collect()
    }
}

static OWN: OnceLock<Shared<Beacon>> = OnceLock::new();

/// Tells the supervisor that this rank has made progress.
pub fn step() {
    if let Some(beacon) = OWN.get() {
        beacon.steps.fetch_add(1, Relaxed);
    }
}

/// Joins this rank's beacon and takes over the fatal signals. Call it again after `MPI_Init`,
/// which installs handlers of its own.
pub fn listen() -> io::Result<()> {
    let Some(path) = std::env::var_os(VARIABLE) else { return Ok(()) };
    let beacon = Shared::open(path.as_ref())?;
    let beacon = OWN.get_or_init(|| beacon);
    // SAFETY: the buffer has the stated size. The first call loads the unwinder, which a signal
    // handler must not do.
    unsafe { libc::backtrace([std::ptr::null_mut()].as_mut_ptr(), 1) };
    for signal in FATAL_SIGNALS.into_iter().chain([stack_signal()]) {
        // SAFETY: a zeroed sigaction is valid, and the handler is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_signal as *const () as usize;
            action.sa_flags = libc::SA_RESTART | libc::SA_ONSTACK;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    beacon.listening.store(true, Release);
    Ok(())
}

extern "C" fn on_signal(signal: c_int) {
    /// This handler, and the kernel's trampoline.
    const OWN_FRAMES: usize = 2;
    let Some(beacon) = OWN.get() else { return };
    let mut frames = [std::ptr::null_mut::<c_void>(); MAX_FRAMES];
    // SAFETY: the buffer has the stated size, and `listen` has loaded the unwinder.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), MAX_FRAMES as c_int) } as usize;
    let frames = frames.get(OWN_FRAMES..depth).unwrap_or_default();
    for (slot, &frame) in beacon.frames.iter().zip(frames) {
        slot.store(frame as u64, Relaxed);
    }
    beacon.depth.store(frames.len(), Release);
    if signal != stack_signal() {
        beacon.crash.store(signal, Release);
    } else if !beacon.park.load(Acquire) {
        return;
    }
    // The trial is over. The rank stays as it is for gdb, until it is killed.
    loop {
        nix::unistd::pause();
    }
}
