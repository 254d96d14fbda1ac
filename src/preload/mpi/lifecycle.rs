//! What the recorder does when MPI starts, and when it ends.

use std::ffi::c_int;

use super::channels::Origin;
use super::library::{self, LIBRARY, Library};
use super::trace;
use crate::protocol::shared_state::{self, Operation, doubt, phase};
use crate::protocol::wrapped_calls::Call;
use crate::role::mpi::{Kind, UNKNOWN_TRAFFIC};
use crate::state::{self, LOCAL, Local};
use crate::sys::{self, Word};
use crate::{hdf5, termination, threads};

#[cold]
pub fn before_init(caller: Word) {
    sys::keeping_errno(|| {
        let control = state::claim()?;
        termination::prepare(control);
        threads::publish_helpers();
        hdf5::introduce(caller);
        let (banner, file) = library::introduce(caller)?;
        LOCAL
            .with(|local| local.lock(|r| library::describe(&mut r.shared.identity, &banner, &file)))
    });
}

/// A session's communicators are unknown, so its calls are only timed and counted.
#[cold]
pub fn after_session_init(local: &Local) {
    termination::take_signals();
    local.lock(|recorder| {
        recorder.doubt(UNKNOWN_TRAFFIC);
        if recorder.shared.counters.phase < phase::RUNNING {
            (recorder.shared.counters.phase, recorder.shared.identity.started) =
                (phase::RUNNING, shared_state::ticks());
        }
    });
}

#[cold]
pub fn after_init(local: &Local, caller: Word) {
    termination::take_signals();
    let found =
        library::introduce(caller).and_then(|(banner, file)| Library::find(&banner, &file, caller));
    let mpi = found.map(|found| LIBRARY.get_or_init(|| found));
    let mut doubts = doubt::UNKNOWN_ABI;
    let mut predefined = Vec::new();
    if let Some(mpi) = mpi {
        mpi.watch_for_the_end(on_last_attribute);
        trace::start(mpi);
        doubts = if mpi.allows_any_thread() { doubt::THREAD_MULTIPLE } else { 0 };
        for (handle, name) in [(mpi.world, "MPI_COMM_WORLD"), (mpi.alone, "MPI_COMM_SELF")] {
            // SAFETY: predefined communicators.
            predefined
                .extend(unsafe { mpi.membership(handle) }.map(|member| (handle, name, member)));
        }
    }
    local.lock(|recorder| {
        for (nth, &(handle, name, member)) in (0..).zip(&predefined) {
            let by = Operation { call: Call::MPI_Init as u16, nth, ..Operation::default() };
            let name = name.as_bytes();
            recorder.add_channel(
                handle,
                Origin { kind: Kind::Communicator, by, member, name, for_hdf5: false },
            );
        }
        let identity = &mut recorder.shared.identity;
        if let Some((.., world)) = predefined.first() {
            (identity.rank, identity.size) = (world.rank, world.size);
        }
        identity.started = shared_state::ticks();
        recorder.doubt(doubts);
        recorder.shared.counters.phase = phase::RUNNING;
    });
}

extern "C" fn on_last_attribute() -> c_int {
    finish();
    0
}

/// Notes that the rank will never communicate again.
pub fn finish() {
    trace::finish();
    LOCAL.with(|local| {
        local.lock(|recorder| {
            if std::mem::replace(&mut recorder.shared.counters.phase, phase::FINISHED)
                != phase::FINISHED
            {
                recorder.shared.identity.finished = shared_state::ticks();
            }
        })
    });
}
