//! Records an HDF5 call: what it acts on, how it fails, and its place in its file's history.

mod active_call;
mod capture;
mod failures;
pub mod high_level;
mod history;
mod logging;
mod objects;
mod unseen;

use std::sync::OnceLock;

use crate::libhdf5::{self, Library};
use crate::protocol::containers::Text;
use crate::protocol::wrapped_calls::Call;
use crate::role::hdf5::{Effect, Role};
use crate::state::{Current, LOCAL, Local};
use crate::symbol_lookup::{self, Binding};
use crate::sys::{Word, or_unwind};
use active_call::ActiveCall;
pub use failures::{note_error, note_sizes_of_transfer};
pub use unseen::{is_ending, is_in_hdf5, is_its_code};

/// The HDF5 that the callers in one library use, once it has been looked for.
pub type PerCaller = OnceLock<Option<&'static Library>>;

/// Notes which HDF5 is loaded, in case the program never calls it. Its version needs a call.
pub fn introduce(caller: Word) -> Option<()> {
    if let Some(parallel) = libhdf5::parallel(caller) {
        unseen::note_library(parallel.addresses);
    }
    let file = symbol_lookup::object_at(symbol_lookup::find(c"H5get_libversion", caller)?)?.file;
    LOCAL.with(|local| local.lock(|r| r.shared.identity.hdf5_library = Text::head(file.to_bytes())))
}

pub fn opens_a_file(call: u16) -> bool {
    call == Call::H5Fopen as u16 || call == Call::H5Fcreate as u16
}

/// # Safety
///
/// `real` makes the call, and `role` holds its arguments.
pub unsafe fn intercept(
    call: Call,
    caller: Word,
    binding: &'static Binding<PerCaller>,
    role: Role,
    real: &dyn Fn() -> Word,
) -> Word {
    LOCAL.with(|local| {
        let Some(thread) = local.slot() else { return real() };
        if role.effect == Effect::Clears {
            note_error(local, thread);
        }
        // Programs count references to many things that aren't objects.
        let is_object =
            || local.lock(|recorder| recorder.objects.get(role.id).is_some()) == Some(true);
        if call == Call::H5Eclear2 || (role.needs_an_object && !is_object()) {
            return real();
        }
        let active = ActiveCall { local, thread, call, caller, role: &role };
        // SAFETY: by this function's contract.
        let record = || unsafe { active.record(binding, real) };
        match local.hdf5.get() {
            None => record(),
            Some(outer) if outer.calls_back() => set_aside(local, thread, &record),
            // HDF5 calls its own API.
            Some(_) => real(),
        }
    })
}

/// Makes a call from a callback as if the thread were in no other.
#[cold]
fn set_aside(local: &Local, thread: usize, call: &dyn Fn() -> Word) -> Word {
    let (current, frame) = (local.hdf5.take(), local.lock(|it| it.shared.threads[thread].hdf5));
    let resume = || {
        frame.and_then(|frame| local.lock(|it| it.shared.threads[thread].hdf5 = frame));
        local.hdf5.set(current);
    };
    let word = or_unwind(call, resume);
    resume();
    word
}

/// Notes by which way the program came to the thread's HDF5 call, and returns that as a `caller`. It takes time, so it is
/// done only for a call that may be part of an explanation.
#[inline]
pub fn locate(local: &Local, thread: usize) -> Option<u64> {
    let current = local.hdf5.get()?;
    local.hdf5.set(Some(Current { unlocated: None, ..current }));
    let found = current.unlocated.map(|caller| crate::call_stack::note(local, caller));
    local.lock(|recorder| {
        let caller = &mut recorder.shared.threads[thread].hdf5.entry.caller;
        *caller = found.unwrap_or(*caller);
        *caller
    })
}

/// Notes an HDF5 that has just been started.
fn introduce_started(library: &Library) {
    if library.is_parallel {
        unseen::note_library(library.addresses.clone());
        unseen::watch_for_exit();
    }
    LOCAL.with(|local| local.lock(|recorder| library.describe(&mut recorder.shared.identity)));
}

/// Makes the call. A trace has only the MPI calls that this makes.
#[inline(always)]
pub fn make<A>(_: Call, _: &str, arguments: A, real: impl Fn(A) -> Word) -> Word {
    real(arguments)
}
