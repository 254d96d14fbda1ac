//! MPI calls that are made within another, and so are not counted.
//!
//! That does no harm where MPI makes them itself, or a profiling tool passes the outer call on. Any other
//! comes from a callback or a signal handler, and may end another rank's wait.

use std::cell::Cell;

use crate::protocol::mpi_components;
use crate::protocol::wrapped_calls::{Call, NAMES};
use crate::role::mpi::{Role, UNKNOWN_TRAFFIC};
use crate::state::Local;
use crate::symbol_lookup::{self, Binding};
use crate::sys::{self, Word};

/// Raises a doubt, unless the call is known to be harmless.
#[cold]
pub fn note(local: &Local, call: Call, role: &Role, caller: Word, binding: &Binding) {
    let depth = usize::from(local.mpi[1].get().is_some());
    let Some(outer) = local.mpi[depth].get() else { return };
    let is_passed_on =
        call == outer && binding.is_profiling && !local.by_profiling_name[depth].get();
    // A callback that ends in a jump seems to be called from MPI too, but uses the plain names. Of MPI's
    // own parts, only those for files do that.
    let may_be_mpis = binding.is_profiling || NAMES[outer as usize].starts_with("MPI_File_");
    let is_harmless = matches!(role, Role::Abort { .. } | Role::Free { .. })
        || is_passed_on
        || (may_be_mpis && is_in_mpi(caller));
    if !is_harmless {
        local.lock(|recorder| recorder.doubt(UNKNOWN_TRAFFIC));
    }
}

fn is_in_mpi(address: Word) -> bool {
    thread_local! {
        /// The addresses of the library that was last asked about, and the answer.
        static LAST: Cell<(Word, Word, bool)> = const { Cell::new((0, 0, false)) };
    }
    let (start, end, answer) = LAST.get();
    if (start..end).contains(&address) {
        return answer;
    }
    sys::keeping_errno(|| {
        let Some(library) = symbol_lookup::object_at(address) else { return false };
        let answer = library.name().is_some_and(|name| mpi_components::is_component(&name));
        LAST.set((library.addresses.start, library.addresses.end, answer));
        answer
    })
}
