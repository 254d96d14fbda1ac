//! Does to calls what the supervisor has asked for: faults, delays, and a census of MPI-IO.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::protocol::containers::Text;
use crate::protocol::hash::mix;
use crate::protocol::jitter;
use crate::protocol::shared_state::{self, ControlBlock, effect, injections};
use crate::protocol::wrapped_calls::{self, Call, Kind, NAMES};
use crate::state::{Local, control};
use crate::sys;

/// What is to become of a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Made,
    /// It fails without being made.
    Refused,
    /// It is made, and then said to have failed.
    Overruled,
}

pub fn reason() -> Text<200> {
    Text::head(shared_state::INJECTED.as_bytes())
}

/// Counts a call that is about to be made.
#[inline(always)]
pub fn fate(local: &Local, call: Call) -> Fate {
    orders().map_or(Fate::Made, |control| inject(control, local, call))
}

/// Whether each call must be counted.
#[inline(always)]
pub fn is_asked() -> bool {
    orders().is_some()
}

/// The control block, if it asks for anything.
#[inline(always)]
fn orders() -> Option<&'static ControlBlock> {
    control().filter(|control| control.injections.load(Relaxed) != 0)
}

/// Whether what the program writes is to be counted.
#[inline(always)]
pub fn counts_amounts() -> bool {
    control().is_some_and(|control| control.injections.load(Relaxed) & injections::AMOUNTS != 0)
}

static ARE_HELD: AtomicBool = AtomicBool::new(false);

/// Lets the worker keep faults and delays away from the calls with which it checks the data.
#[unsafe(no_mangle)]
extern "C" fn h5repro_hold_faults(hold: bool) {
    ARE_HELD.store(hold, Relaxed);
}

#[cold]
fn inject(control: &ControlBlock, local: &Local, call: Call) -> Fate {
    if ARE_HELD.load(Relaxed) {
        return Fate::Made;
    }
    let is_asked = |what| control.injections.load(Relaxed) & what != 0;
    sys::keeping_errno(|| {
        if is_asked(injections::CENSUS) && NAMES[call as usize].starts_with("MPI_File_") {
            enrol(local, call);
        }
        if is_asked(injections::JITTER) && wrapped_calls::kind(call as u16) != Some(Kind::Minor) {
            perturb(control, local, call);
        }
        spring(control, local, call)
    })
}

/// The HDF5 call that the thread is in.
fn enclosing(local: &Local) -> Option<u16> {
    local.hdf5.get().map(|current| current.call as u16)
}

/// Delays a call, if the seed says so. The same MPI call is of another kind within each HDF5 call, so that a long
/// run of reads doesn't use up the delays of a later open.
fn perturb(control: &ControlBlock, local: &Local, call: Call) {
    static COUNTS: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];
    let kind = u32::from(enclosing(local).unwrap_or(u16::MAX)) << 16 | call as u32;
    let nth = COUNTS[(mix(0, kind.into()) >> 52) as usize].fetch_add(1, Relaxed) + 1;
    let (seed, rank) = (control.seed.load(Relaxed), control.rank.load(Relaxed));
    jitter::delay(seed, rank, kind, nth).into_iter().for_each(std::thread::sleep);
}

/// Announces the first call that is reached by each path through the program.
fn enrol(local: &Local, call: Call) -> Option<()> {
    static COUNTS: [AtomicU64; NAMES.len()] = [const { AtomicU64::new(0) }; NAMES.len()];
    static PATHS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    let nth = COUNTS[call as usize].fetch_add(1, Relaxed) + 1;
    let mut frames = [0; 128];
    // SAFETY: the array has room for this many.
    unsafe { sys::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    let path = frames.into_iter().fold(call as u64, |hash, frame| mix(hash, frame as u64));
    PATHS.lock().ok()?.insert(path).then_some(())?;
    let name = |call: u16| format!("\"{}\"", NAMES[usize::from(call)]);
    let (call, within) = (name(call as u16), enclosing(local).map_or("null".into(), name));
    announce(&format!(r#"{{"reached":{{"call":{call},"nth":{nth},"within":{within}}}}}"#))
}

fn spring(control: &ControlBlock, local: &Local, call: Call) -> Fate {
    const SIGKILL: i32 = 9;
    let traps = control.traps.iter().take(control.armed.load(Relaxed) as usize);
    let mut fate = Fate::Made;
    for trap in traps.filter(|trap| trap.call.load(Relaxed) == call as u32) {
        if trap.countdown.fetch_sub(1, Relaxed) != 1 || fate != Fate::Made {
            continue;
        }
        announce(&format!(r#"{{"struck":{}}}"#, trap.index.load(Relaxed)));
        match trap.effect.load(Relaxed) {
            effect::DELAY => delay(local, Duration::from_nanos(trap.nanoseconds.load(Relaxed))),
            effect::ABORT => std::process::abort(),
            effect::KILL => _ = sys::raise(SIGKILL),
            effect::FAIL_AFTER => fate = Fate::Overruled,
            _ => fate = Fate::Refused,
        }
    }
    fate
}

/// Appends an event to the rank's file of events. It isn't put in the shared state, since the launcher may kill the
/// supervisor before that is next read.
fn announce(event: &str) -> Option<()> {
    let path = std::env::var_os(shared_state::EVENTS_VARIABLE)?;
    let mut events = std::fs::File::options().create(true).append(true).open(path).ok()?;
    events.write_all(format!("{event}\n").as_bytes()).ok()
}

/// A long delay counts as progress, so that it never passes for a stall.
fn delay(local: &Local, mut left: Duration) {
    const SLICE: Duration = Duration::from_millis(250);
    while let Some(rest) = left.checked_sub(SLICE) {
        std::thread::sleep(SLICE);
        local.lock(|recorder| recorder.shared.counters.completed_calls += 1);
        left = rest;
    }
    std::thread::sleep(left);
}
