//! Asks a rank's threads for their stacks, by a signal. That would cut most sleeps short.

use nix::unistd::Pid;

use super::{Effort, State, Status};
use crate::inspect::backtrace::{self, witness};
use crate::inspect::recorder::Reader;

/// Notes where the thread that matters is. If this is the `last` that is wanted of a sleeping thread, that
/// is kept in place.
pub fn unwind(reader: &Reader, status: &mut Status, last: bool) {
    let Some(rank) = reader.rank() else { return };
    let foremost = status.record.as_ref().and_then(|record| record.foremost());
    let thread = foremost.map_or(rank.as_raw(), |thread| thread.id);
    let state = Effort::of(rank, thread).map(|effort| effort.state);
    let asleep = state == Some(State::Asleep);
    // MPI's own sleeps take the signal in their stride.
    let in_mpi = foremost.is_some_and(|thread| thread.mpi.is_some());
    if state == Some(State::Running) || (asleep && (last || in_mpi)) {
        status.stack = reader.unwind(rank, Pid::from_raw(thread), asleep && last);
        status.maps = backtrace::maps(rank);
    }
    // A thread answers only after the system call that it is in, which may be a long write.
    if let (Some(before), Some(after)) = (status.efforts.get(&thread), Effort::of(rank, thread)) {
        status.activity.progress += u64::from(!asleep && before.bytes != after.bytes);
    }
}

/// Finds out whether each thread that is in an MPI call waits there by its stack too, and if so notes the
/// first's.
pub fn witness(reader: &Reader, status: &mut Status) {
    /// A callback is on every stack of its thread. A library that MPI uses and h5repro doesn't know is only
    /// on some.
    const SAMPLES: usize = 8;
    let (Some(rank), Some(record)) = (reader.rank(), &status.record) else { return };
    let maps = backtrace::maps(rank);
    let clean_stack = |thread: i32| {
        let may_be_asked = |it: Effort| it.state == State::Running || it.awaits_event;
        (0..SAMPLES)
            .take_while(|_| Effort::of(rank, thread).is_some_and(may_be_asked))
            .map(|_| reader.unwind(rank, Pid::from_raw(thread), false))
            .take_while(|stack| !stack.is_empty())
            .find(|stack| witness::waits_in_mpi(stack, &maps, &record.libraries.mpi_library))
    };
    let unwind: Option<Vec<_>> = record.waits().map(|(thread, _)| clean_stack(thread.id)).collect();
    if let Some(first) = unwind.and_then(|unwind| unwind.into_iter().next()) {
        (status.waits_in_mpi, status.stack, status.maps) = (true, first, maps);
    }
}
