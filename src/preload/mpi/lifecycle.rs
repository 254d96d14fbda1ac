//! What the recorder does when MPI starts, and when it ends.

use std::ffi::c_int;
use std::sync::Mutex;

use super::channels::Origin;
use super::library::{self, LIBRARY, Library};
use super::{fatal_errors, trace};
use crate::protocol::call_log::Event;
use crate::protocol::shared_state::{self, Operation, doubt, phase};
use crate::protocol::wrapped_calls::Call;
use crate::role::mpi::Kind;
use crate::state::{self, LOCAL, Local, Recorder};
use crate::sys::{self, Word, invoke, out};
use crate::{hdf5, python, termination, threads};

/// What keeps MPI running: each session by its handle, and `None` for the world of `MPI_Init`.
static USERS: Mutex<Vec<Option<Word>>> = Mutex::new(Vec::new());

#[cold]
pub fn before_init(caller: Word) {
    sys::keeping_errno(|| {
        let control = state::claim()?;
        termination::prepare(control);
        threads::publish_helpers();
        hdf5::introduce(caller);
        python::introduce(caller);
        let (banner, file) = library::introduce(caller)?;
        LOCAL
            .with(|local| local.lock(|r| library::describe(&mut r.shared.identity, &banner, &file)))
    });
}

fn find_library(caller: Word) -> Option<&'static Library> {
    termination::take_signals();
    let (banner, file) = library::introduce(caller)?;
    Library::find(&banner, &file, caller).map(|found| LIBRARY.get_or_init(|| found))
}

/// # Safety
///
/// `session` is the address of a new session's handle.
#[cold]
pub unsafe fn after_session_init(local: &Local, caller: Word, session: Word) {
    // SAFETY: by the contract; and places for the results.
    let world = find_library(caller).and_then(|mpi| unsafe {
        let (session, mut rank, mut size) = (mpi.read(Kind::Communicator, session, 0), 0, 0);
        USERS.lock().ok()?.push(Some(session));
        let (get_rank, get_size) =
            (mpi.function(c"PMPI_Group_rank")?, mpi.function(c"PMPI_Group_size")?);
        mpi.with_world_of(session, |group| {
            invoke(get_rank, [group, out(&mut rank)]);
            invoke(get_size, [group, out(&mut size)]);
            (rank, size)
        })
    });
    // A session may allow any thread to call, whatever was asked.
    let doubts = if world.is_some() { doubt::THREAD_MULTIPLE } else { doubt::UNKNOWN_ABI };
    local.lock(|recorder| recorder.run(world, doubts));
}

/// A session that is open.
pub fn session() -> Option<Word> {
    USERS.lock().ok()?.iter().rev().find_map(|&session| session)
}

#[cold]
pub fn after_init(local: &Local, caller: Word) {
    let mpi = find_library(caller);
    USERS.lock().into_iter().for_each(|mut users| users.push(None));
    let mut doubts = doubt::UNKNOWN_ABI;
    let mut predefined = Vec::new();
    if let Some(mpi) = mpi {
        mpi.watch_for_the_end(on_last_attribute);
        fatal_errors::watch(mpi);
        trace::start(mpi);
        doubts = if mpi.allows_any_thread() { doubt::THREAD_MULTIPLE } else { 0 };
        for (handle, name) in [(mpi.world, "MPI_COMM_WORLD"), (mpi.alone, "MPI_COMM_SELF")] {
            // SAFETY: predefined communicators.
            predefined.extend(
                unsafe { mpi.membership(handle, mpi.world) }.map(|member| (handle, name, member)),
            );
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
        recorder.run(predefined.first().map(|(.., world)| (world.rank, world.size)), doubts);
    });
}

impl Recorder {
    /// Notes that MPI has started, with this rank and size of the world.
    fn run(&mut self, world: Option<(i32, i32)>, doubts: u32) {
        let identity = &mut self.shared.identity;
        (identity.rank, identity.size) = world.unwrap_or((identity.rank, identity.size));
        if identity.started == 0 {
            identity.started = shared_state::ticks();
        }
        (identity.finished, self.shared.counters.phase) = (0, phase::RUNNING);
        self.call_log.share_room_among(identity.size as u64);
        self.log(&Event::Started);
        self.doubt(doubts);
    }
}

extern "C" fn on_last_attribute() -> c_int {
    end_world();
    0
}

pub fn end_world() {
    trace::finish();
    leave(None);
}

/// # Safety
///
/// `session` is null, or the address of a session's handle.
#[cold]
pub unsafe fn end_session(session: Word) {
    // SAFETY: by the contract.
    LIBRARY.get().and_then(|mpi| leave(Some(unsafe { mpi.read(Kind::Communicator, session, 0) })));
}

/// With the last of its users gone, the rank will never communicate again on any communicator that there is.
fn leave(user: Option<Word>) -> Option<()> {
    let mut users = USERS.lock().ok()?;
    let at = users.iter().position(|&other| other == user)?;
    users.remove(at);
    users.is_empty().then_some(())?;
    LOCAL.with(|local| {
        local.lock(|recorder| {
            sys::keeping_errno(|| recorder.log_end());
            let shared = &mut *recorder.shared;
            (shared.counters.phase, shared.identity.finished) =
                (phase::FINISHED, shared_state::ticks());
            shared.identity.finished_after = shared.counters.completed_calls;
        })
    })
}
