//! Wraps the functions that end a process. It notes that MPI itself has called one, before the exit handlers of the program and of HDF5 have run.
//!
//! MPI does that for a call before `MPI_Init`. MPICH also does it, past any error handler, for some errors.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::library::LIBRARY;
use super::{fatal_errors, lifecycle};
use crate::protocol::mpi_components;
use crate::protocol::shared_state::termination::EXIT;
use crate::state::control;
use crate::symbol_lookup::{self, Bindings};
use crate::sys::{self, Word, invoke, out};
use crate::termination::announce;

/// The process that has loaded the recorder. A child that it has forked may find the loader locked.
static PROCESS: AtomicU32 = AtomicU32::new(0);
static REAL_EXIT: Bindings = Bindings::new("exit\0");

#[used]
#[cfg_attr(not(test), unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        PROCESS.store(std::process::id(), Relaxed);
        REAL_EXIT.for_caller(0);
    }
    on_load
};

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C-unwind" fn exit(status: c_int) -> ! {
    note_exit(sys::return_address(), status);
    // SAFETY: the C library's function of this name.
    let real: extern "C-unwind" fn(c_int) -> ! =
        unsafe { std::mem::transmute(REAL_EXIT.for_caller(0).function) };
    real(status)
}

/// With this wrapped, a rank that vanishes unannounced has died of a signal.
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn _exit(status: c_int) -> ! {
    exit_at_once(sys::return_address(), status)
}

#[cfg_attr(not(test), unsafe(no_mangle))]
#[allow(non_snake_case)]
extern "C" fn _Exit(status: c_int) -> ! {
    exit_at_once(sys::return_address(), status)
}

fn exit_at_once(caller: Word, status: c_int) -> ! {
    note_exit(caller, status);
    let status = announce(EXIT, status & 0xff);
    loop {
        // SAFETY: ends the process.
        unsafe { sys::syscall(sys::SYS_EXIT_GROUP, status as isize) };
    }
}

/// Announces a failing exit, if it is MPI that the process is leaving from.
fn note_exit(caller: Word, status: c_int) {
    if status == 0 || PROCESS.load(Relaxed) != std::process::id() || !is_in_mpi(caller) {
        return;
    }
    match (control(), LIBRARY.get()) {
        (None, _) if has_started(caller) == Some(false) => lifecycle::before_init(caller),
        (Some(control), Some(mpi)) if control.termination.load(Relaxed) == 0 => {
            fatal_errors::note_exit(mpi, status)
        }
        _ => return,
    }
    announce(EXIT, status & 0xff);
}

fn is_in_mpi(address: Word) -> bool {
    let mut place = [0; 4];
    // SAFETY: a place for the result, whose first word is then null or a C string.
    let path = unsafe {
        sys::dladdr(address, &mut place);
        std::str::from_utf8(sys::bytes(place[0])).unwrap_or_default()
    };
    path.rsplit('/').next().is_some_and(mpi_components::is_component)
}

fn has_started(caller: Word) -> Option<bool> {
    let (ask, mut answer) = (symbol_lookup::find(c"PMPI_Initialized", caller)?, 1);
    // SAFETY: a place for the answer. This call is allowed at any time.
    unsafe { invoke(ask, [out(&mut answer)]) };
    Some(answer != 0)
}
