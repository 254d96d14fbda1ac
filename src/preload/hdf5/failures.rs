//! Notes why an HDF5 call has failed, and keeps a rank's failed calls.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use crate::protocol::containers::Text;
use crate::protocol::history::CollectiveEntry;
use crate::protocol::shared_state::{ControlBlock, FailedCall, Hdf5Frame};
use crate::state::{LOCAL, Local, Recorder};
use crate::{symbol_lookup, sys};

/// Keeps the error that the current HDF5 call has met, if any. HDF5 may wipe it at any moment, and
/// a rank that then waits in its clean-up never gets to return it.
#[inline]
pub fn note_error(local: &Local, thread: usize) -> Option<()> {
    let library = local.hdf5.get()?.library?;
    let error = sys::keeping_errno(|| library.error())?;
    local.lock(|recorder| {
        let frame = &mut recorder.shared.threads[thread].hdf5;
        let lost_link_lock = (error.is_behind_link && frame.was_locked_out != 0).into();
        frame.error = FailedCall { lost_link_lock, ..frame.entry.failure(error.reason) };
    })
}

/// After a crash: notes the sizes of the transfer that the thread is in.
pub fn note_sizes_of_transfer(control: &ControlBlock) -> Option<()> {
    let (current, transfer) = LOCAL.with(|local| local.hdf5.get().zip(local.transfer.get()))?;
    let (library, [dataset, memory, space]) = (current.library?, transfer);
    control.in_memory.store(library.in_memory(dataset, memory, space), Relaxed);
    control.selected.store(library.selected(dataset, space), Relaxed);
    Some(())
}

/// HDF5 wipes the error about a lock when it goes on to look for a link's target in other directories.
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn flock(file: c_int, operation: c_int) -> c_int {
    static BINDINGS: symbol_lookup::Bindings = symbol_lookup::Bindings::new("flock\0");
    let real = BINDINGS.for_caller(sys::return_address()).function;
    // SAFETY: the caller's arguments.
    let result = unsafe { sys::invoke(real, [file as sys::Word, operation as sys::Word]) };
    if result != 0 && std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock {
        LOCAL.with(|local| {
            let thread = local.hdf5.get().and_then(|_| local.slot())?;
            local.lock(|recorder| recorder.shared.threads[thread].hdf5.was_locked_out = 1)
        });
    }
    result
}

impl CollectiveEntry {
    pub fn failure(&self, reason: Text<200>) -> FailedCall {
        let &Self { sequence, caller, call, name: object, high_level, high_level_hash, .. } = self;
        FailedCall {
            object,
            high_level,
            high_level_hash,
            ..FailedCall::new(sequence, caller, call, reason)
        }
    }
}

impl Hdf5Frame {
    /// The failure of a call that has returned one.
    pub fn failure(&self) -> FailedCall {
        match self.error.sequence {
            0 => self.entry.failure(Text::EMPTY),
            _ => FailedCall { caller: self.entry.caller, ..self.error },
        }
    }
}

impl Recorder {
    /// Adds a failure. To make room it drops the oldest that has been repeated since, or else the oldest; so
    /// that a call which fails in a loop doesn't push out all the others.
    #[cold]
    pub fn add_failure(&mut self, failure: FailedCall) {
        let ring = &mut self.shared.failures;
        let is_repeated = |(at, old): (usize, &FailedCall)| {
            ring.iter().skip(at + 1).chain([&failure]).any(|later| later.repeats(old))
        };
        let repeated = ring.is_full().then(|| ring.iter().enumerate().position(is_repeated));
        if let Some(Some(dropped @ 1..)) = repeated {
            let mut kept: Vec<_> = ring.iter().copied().collect();
            kept.remove(dropped);
            kept.into_iter().for_each(|old| *ring.push() = old);
        }
        *ring.push() = failure;
    }
}

impl FailedCall {
    /// Whether it is the same call, from the same place, on a name that differs only in its digits.
    fn repeats(&self, other: &Self) -> bool {
        let [own, others] = [self, other]
            .map(|failure| failure.object.as_bytes().iter().filter(|byte| !byte.is_ascii_digit()));
        (self.call, self.caller) == (other.call, other.caller) && own.eq(others)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::shared_state::MAX_FAILURES;

    #[test]
    fn a_call_that_fails_in_a_loop_does_not_push_out_an_earlier_failure() {
        let mut recorder = Recorder::alone();
        let names = ["input.h5".to_owned()].into_iter().chain((0..100).map(|n| format!("step{n}")));
        for name in names {
            let entry =
                CollectiveEntry { name: Text::head(name.as_bytes()), ..CollectiveEntry::EMPTY };
            recorder.add_failure(entry.failure(Text::EMPTY));
        }
        let kept: Vec<_> = recorder.shared.failures.iter().map(|it| it.object.as_bytes()).collect();
        assert_eq!((kept[0], kept[MAX_FAILURES - 1]), (&b"input.h5"[..], &b"step99"[..]));
    }
}
