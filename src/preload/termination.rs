//! Takes backtraces: on the supervisor's request, at a crash, and at an exit or abort. They need no ptrace.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::protocol::shared_state::{BACKTRACE_SIGNAL, ControlBlock, release, termination};
use crate::state::control;
use crate::sys::{self, SignalAction, SignalInfo, SignalStack, Word};
use crate::{hdf5, observer, python, symbol_lookup};

/// Libraries whose handlers only print a trace and die. Any other handler may be one that recovers,
/// as Java's does, and is left in place.
const CRASH_REPORTERS: &[&str] = &[
    "libopen-pal",
    "libmpi",
    "libucs",
    "libpsm",
    "libinfinipath",
    "libfabric",
    "libgfortran",
    "libifcore",
];

/// The action that each of the fatal signals had before the recorder's.
static REPLACED: [OnceLock<SignalAction>; sys::FATAL_SIGNALS.len()] =
    [const { OnceLock::new() }; _];

fn replaced(signal: c_int) -> Option<&'static OnceLock<SignalAction>> {
    Some(&REPLACED[sys::FATAL_SIGNALS.iter().position(|&fatal| fatal == signal)?])
}

/// Prepares to take backtraces. Call this before `MPI_Init`.
pub fn prepare(control: &ControlBlock) {
    const STACK_BYTES: usize = 64 << 10;
    let mut stack = SignalStack::default();
    // SAFETY: the pointers are to live values of the right types; the new stack is never freed.
    unsafe {
        // Set by the tracee, and lost on fork; so a wrapper script's leave doesn't reach the rank.
        sys::prctl(sys::PR_SET_PTRACER, control.tracer.load(Relaxed) as isize);
        // The first call loads the unwinder, which a signal handler must not do.
        sys::backtrace([0].as_mut_ptr(), 1);
        // A stack overflow can be handled only on another stack.
        sys::sigaltstack(None, Some(&mut stack));
        if stack.flags & sys::SS_DISABLE != 0 {
            let start = vec![0u8; STACK_BYTES].leak().as_mut_ptr() as Word;
            sys::sigaltstack(Some(&SignalStack { start, flags: 0, size: STACK_BYTES }), None);
        }
    }
    sys::on_exit(on_exit, 0);
    // Open MPI installs no handler of its own over another, and a watched job must print what it would have.
    if !observer::is_used() {
        take_signals();
    }
}

/// Installs the signal handlers. Call this again after `MPI_Init`, which installs handlers of its own.
pub fn take_signals() {
    let handler = on_signal as *const () as Word;
    let reports = |name: String| CRASH_REPORTERS.iter().any(|start| name.starts_with(start));
    for signal in sys::FATAL_SIGNALS.into_iter().chain([BACKTRACE_SIGNAL]) {
        // Asking HDF5 about a crash may bring about another.
        let again = if signal == BACKTRACE_SIGNAL { 0 } else { sys::SA_NODEFER };
        let flags = sys::SA_ONSTACK_RESTART | sys::SA_SIGINFO | again;
        let ours = SignalAction { handler, flags, ..Default::default() };
        let mut old = SignalAction::default();
        // SAFETY: valid actions, and a handler that is async-signal-safe.
        unsafe {
            sys::sigaction(signal, None, Some(&mut old));
            if old.handler == sys::SIG_DFL
                || symbol_lookup::library_at(old.handler).is_some_and(reports)
            {
                if let Some(slot) = replaced(signal) {
                    slot.get_or_init(|| old);
                }
                sys::sigaction(signal, Some(&ours), None);
            }
        }
    }
}

/// The control block, unless this is a child that shares the rank's memory, as after `vfork`.
fn own_control() -> Option<&'static ControlBlock> {
    control().filter(|control| control.owner.load(Relaxed) == std::process::id() as i32)
}

#[inline(always)]
fn unwind(control: &ControlBlock, skip: usize) {
    let mut frames = [0; 256];
    // SAFETY: the buffer has the stated size, and `prepare` has loaded the unwinder.
    let depth = unsafe { sys::backtrace(frames.as_mut_ptr(), frames.len() as c_int) } as usize;
    let frames = frames.get(skip..depth).unwrap_or_default();
    for (slot, &frame) in control.frames.iter().zip(frames) {
        slot.store(frame as u64, Relaxed);
    }
    control.python.clear();
    python::write_state(&mut |bytes| control.python.append(bytes));
    control.depth.store(frames.len() as u32, Release);
}

/// Lets a signal take the course that it would have taken without the recorder.
fn pass_on(signal: c_int, info: &SignalInfo) {
    let action = replaced(signal).and_then(OnceLock::get).copied().unwrap_or_default();
    // SAFETY: the default action, or one that this signal has had.
    unsafe { sys::sigaction(signal, Some(&action), None) };
    // An instruction that has faulted does so again, which leaves the same core.
    if info.code <= 0 {
        sys::raise(signal);
    }
}

extern "C" fn on_signal(signal: c_int, info: &SignalInfo) {
    /// This handler, and the kernel's trampoline.
    const OWN_FRAMES: usize = 2;
    let Some(control) = own_control() else { return pass_on(signal, info) };
    let errno = sys::__errno_location();
    // SAFETY: this thread's own `errno`.
    let saved = unsafe { *errno };
    if control.termination.load(Acquire) != termination::CRASH {
        unwind(control, OWN_FRAMES);
        if signal != BACKTRACE_SIGNAL {
            control.status.store(signal, Relaxed);
            control.termination.store(termination::CRASH, Release);
            if !observer::is_used() {
                hdf5::note_sizes_of_transfer(control);
            }
        }
    }
    if signal != BACKTRACE_SIGNAL && observer::is_used() {
        observer::await_release(control);
        return pass_on(signal, info);
    }
    // The trial is over. The thread stays as it is for gdb.
    while signal != BACKTRACE_SIGNAL || control.park.load(Acquire) != 0 {
        std::thread::sleep(Duration::from_millis(50));
    }
    // SAFETY: as above.
    unsafe { *errno = saved };
}

/// Says that the rank is leaving. If that is a failure, the launcher is about to kill the job, so
/// this waits a little for the supervisors to look at it first. Returns the status to leave with.
pub fn announce(how: u32, status: c_int) -> c_int {
    const PATIENCE_MILLIS: u32 = 5000;
    let Some(control) = own_control().filter(|control| control.termination.load(Acquire) == 0)
    else {
        return status;
    };
    let failing = how == termination::ABORT || status != 0;
    if failing {
        unwind(control, 0);
    }
    control.status.store(status, Relaxed);
    control.termination.store(how, Release);
    if observer::is_used() {
        return if observer::await_release(control) == release::AS_FAILED && !failing {
            1
        } else {
            status
        };
    }
    for _ in (0..PATIENCE_MILLIS).take_while(|_| failing && control.released.load(Acquire) == 0) {
        std::thread::sleep(Duration::from_millis(1));
    }
    status
}

extern "C" fn on_exit(status: c_int, _: Word) {
    let announced = announce(termination::EXIT, status & 0xff);
    if announced != status & 0xff {
        // The C library then goes on with the other handlers.
        sys::exit(announced);
    }
}
