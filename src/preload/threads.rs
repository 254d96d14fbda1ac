//! Tells the threads of MPI and of numerical libraries from the program's own.
//!
//! Under `MPI_THREAD_MULTIPLE`, any thread of the program's own might yet end a wait. A helper
//! can't, and its CPU time is no progress. A thread is a helper only by the code that it starts in: one
//! that is started within an MPI call may be a callback's.

use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use crate::protocol::mpi_components;
use crate::state::LOCAL;
use crate::symbol_lookup;
use crate::sys::{self, Word};

/// Like MPI's, their threads run only their own code. OpenMP's run the program's.
const NUMERICAL_LIBRARIES: &[&str] = &["libopenblas", "libscipy_openblas", "libblis"];

/// Some start before there is shared state to note them on.
static HELPERS: [AtomicI32; 255] = [const { AtomicI32::new(0) }; 255];
static HELPER_COUNT: AtomicUsize = AtomicUsize::new(0);

type Routine = unsafe extern "C-unwind" fn(Word) -> Word;

pub fn publish_helpers() {
    LOCAL.with(|local| {
        local.lock(|recorder| {
            recorder.shared.counters.helpers = HELPERS.each_ref().map(|id| id.load(Relaxed))
        })
    });
}

/// The program's own threads start exactly as they would have.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn pthread_create(
    thread: Word,
    attributes: Word,
    routine: Routine,
    data: Word,
) -> c_int {
    static BINDINGS: symbol_lookup::Bindings = symbol_lookup::Bindings::new("pthread_create\0");
    let real = BINDINGS.for_caller(sys::return_address()).function;
    // A child that is forked while another thread is in the loader finds the loader locked.
    static IS_FORKED: AtomicBool = AtomicBool::new(false);
    static WATCH_FOR_FORKS: Once = Once::new();
    extern "C" fn note_fork() {
        IS_FORKED.store(true, Relaxed);
    }
    WATCH_FOR_FORKS.call_once(|| _ = sys::pthread_atfork(0, 0, note_fork));
    let has_helpers = |library: String| {
        mpi_components::is_component(&library)
            || NUMERICAL_LIBRARIES.iter().any(|start| library.starts_with(start))
    };
    let is_helper = !IS_FORKED.load(Relaxed)
        && sys::keeping_errno(|| symbol_lookup::library_at(routine as Word))
            .is_some_and(has_helpers);
    let (routine, data) = if is_helper {
        (run_helper as Routine, Box::into_raw(Box::new((routine, data))) as Word)
    } else {
        (routine, data)
    };
    // SAFETY: the caller's arguments, or a routine with the data that it expects.
    unsafe { sys::invoke(real, [thread, attributes, routine as Word, data]) }
}

unsafe extern "C-unwind" fn run_helper(start: Word) -> Word {
    // SAFETY: `pthread_create` boxed this for this thread.
    let (routine, data) = *unsafe { Box::from_raw(start as *mut (Routine, Word)) };
    HELPERS[HELPER_COUNT.fetch_add(1, Relaxed) % HELPERS.len()].store(sys::thread_id(), Relaxed);
    publish_helpers();
    // SAFETY: as the thread's creator asked.
    unsafe { routine(data) }
}
