//! Asks a rank's threads for their backtraces, by a signal. That would cut most sleeps short.

use nix::unistd::Pid;

use crate::evidence::{Effort, ThreadState};
use crate::inspect::backtrace::{self, witness};
use crate::inspect::recorder::Reader;
use crate::inspect::usage;
use crate::run::launch::Status;

/// Notes where the thread that matters is. If this is the `last` that is wanted of a sleeping thread, that
/// is kept in place.
pub fn unwind(reader: &Reader, status: &mut Status, last: bool) {
    let Some(rank) = reader.rank() else { return };
    let foremost = status.state.record.as_ref().and_then(|record| record.foremost());
    let thread = foremost.map_or(rank.as_raw(), |thread| thread.id);
    let state = usage::effort(rank, thread).map(|effort| effort.state);
    let asleep = state == Some(ThreadState::Asleep);
    // MPI's own sleeps take the signal in their stride.
    let in_mpi = foremost.is_some_and(|thread| thread.mpi.is_some());
    if state == Some(ThreadState::Running) || (asleep && (last || in_mpi)) {
        status.return_addresses = reader.unwind(rank, Pid::from_raw(thread), asleep && last);
        (status.python, status.maps) = (reader.python(), backtrace::maps(rank));
    }
    // A thread answers only after the system call that it is in, which may be a long write.
    if let (Some(before), Some(after)) =
        (status.state.efforts.get(&thread), usage::effort(rank, thread))
    {
        status.state.activity.progress += u64::from(!asleep && before.bytes != after.bytes);
    }
}

/// Finds out whether each thread that is in an MPI call waits there by its backtrace too, and if so notes the
/// first's.
pub fn witness(reader: &mut Reader, status: &mut Status) {
    /// A callback is in every backtrace of its thread. A library that MPI uses and h5repro doesn't know is only
    /// in some.
    const SAMPLES: usize = 8;
    let (Some(rank), Some(record)) = (reader.rank(), &status.state.record) else { return };
    let maps = backtrace::maps(rank);
    let in_mpi_alone = |thread: i32| {
        let may_be_asked = |it: Effort| it.state == ThreadState::Running || it.awaits_event;
        (0..SAMPLES)
            .take_while(|_| usage::effort(rank, thread).is_some_and(may_be_asked))
            .map(|_| reader.unwind(rank, Pid::from_raw(thread), false))
            .take_while(|frames| !frames.is_empty())
            .find(|frames| witness::waits_in_mpi(frames, &maps, &record.libraries.mpi_library))
    };
    let all: Option<Vec<_>> = record
        .waits()
        .map(|(thread, _)| Some((in_mpi_alone(thread.id)?, reader.python())))
        .collect();
    // A thread that has left a callback meanwhile is clean, but its call may have ended, or the callback communicated.
    let now = reader.counters();
    let is_same_wait = (now.completed_calls, now.doubts) == (record.completed_calls, record.doubts);
    if let Some((first, python)) =
        all.and_then(|all| all.into_iter().next()).filter(|_| is_same_wait)
    {
        (status.state.waits_in_mpi, status.return_addresses, status.maps) = (true, first, maps);
        status.python = python;
    }
}
