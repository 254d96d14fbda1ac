//! Signals that take more than a flag: those that are passed on to a user's program, and a second Ctrl-C.

use std::io;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use nix::sys::signal::Signal;

/// How often each signal has arrived since it was caught, by its number.
static ARRIVALS: [AtomicU32; 32] = [const { AtomicU32::new(0) }; 32];

/// From now on this signal only shows in each [`Inbox`].
pub fn catch(signal: Signal) -> io::Result<()> {
    let count = move || _ = ARRIVALS[signal as usize].fetch_add(1, Relaxed);
    // SAFETY: the handler only changes an atomic.
    unsafe { signal_hook::low_level::register(signal as i32, count) }.map(drop)
}

/// Ends this process with `status` when the signal comes for the second time.
pub fn end_at_second(signal: Signal, status: i32) -> io::Result<()> {
    /// A signal that is sent to a process and then to its group, as `timeout` does, arrives twice.
    const ECHO_MILLIS: u64 = 50;
    let (start, first) = (Instant::now(), AtomicU64::new(u64::MAX));
    let handler = move || {
        let now = start.elapsed().as_millis() as u64;
        if now.saturating_sub(first.fetch_min(now, Relaxed)) > ECHO_MILLIS {
            signal_hook::low_level::exit(status);
        }
    };
    // SAFETY: reading the clock and `_exit` are allowed in a handler.
    unsafe { signal_hook::low_level::register(signal as i32, handler) }.map(drop)
}

/// The caught signals that have arrived since it was made. Each job has its own.
pub struct Inbox([u32; 32]);

impl Inbox {
    pub fn new() -> Self {
        Self(ARRIVALS.each_ref().map(|count| count.load(Relaxed)))
    }

    /// Takes one out. Like the kernel, it merges those of a kind.
    pub fn take(&mut self) -> Option<Signal> {
        Signal::iterator().find(|&signal| {
            let arrivals = ARRIVALS[signal as usize].load(Relaxed);
            std::mem::replace(&mut self.0[signal as usize], arrivals) != arrivals
        })
    }
}
