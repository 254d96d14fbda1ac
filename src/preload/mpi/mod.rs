//! Records an MPI call.

mod active_call;
mod bytes_written;
mod capture;
mod channels;
mod creation;
mod exits;
mod fatal_errors;
mod library;
mod lifecycle;
mod logging;
mod messages;
mod nested;
mod polls;
mod trace;

use std::cell::Cell;

use crate::inject::{self, Fate};
use crate::protocol::abi;
use crate::protocol::shared_state::{self, FailedCall, termination};
use crate::protocol::wrapped_calls::{Call, NAMES};
use crate::role::mpi::{Kind, Role};
use crate::state::{LOCAL, Local};
use crate::symbol_lookup::Binding;
use crate::sys::{Word, or_unwind};
use active_call::ActiveCall;
pub use bytes_written::make;
use library::LIBRARY;
use messages::Pending;

/// A process has one MPI, so nothing is kept for each caller.
pub type PerCaller = ();

/// Makes a call, and records it.
///
/// # Safety
///
/// `real` makes the call, and `role` holds its arguments.
#[inline(always)]
pub unsafe fn intercept(
    call: Call,
    caller: Word,
    binding: &Binding,
    role: impl Into<Role> + Copy,
    real: &(impl Fn() -> Word + Copy),
) -> Word {
    // SAFETY: by this function's contract.
    unsafe {
        let afterwards = |role, result| record(call, caller, binding, role, &|| result);
        // Lending out a copy lets a poll's arguments stay in registers.
        polls::make_unrecorded(call, binding, role.into(), real, afterwards)
            .unwrap_or_else(|| record(call, caller, binding, role, &{ *real }))
    }
}

/// This is compiled once for each type of role, with the other types' branches left out.
///
/// # Safety
///
/// As for [`intercept`].
#[inline(never)]
unsafe fn record(
    call: Call,
    caller: Word,
    binding: &Binding,
    role: impl Into<Role>,
    real: &dyn Fn() -> Word,
) -> Word {
    LOCAL.with(|local| {
        let role = &role.into();
        let depth = match local.mpi.each_ref().map(Cell::get) {
            [None, _] => 0,
            // Libraries clear up in the callbacks of these, so what they call there is counted.
            [Some(outer @ (Call::MPI_Finalize | Call::MPI_Comm_free)), None] if outer != call => 1,
            _ => 2,
        };
        let fate = if depth < 2 { inject::fate(local, call) } else { Fate::Made };
        if fate == Fate::Refused {
            return fail(local, call, caller, fate);
        }
        match *role {
            Role::Init | Role::Session { .. } if depth == 0 => lifecycle::before_init(caller),
            // SAFETY: the call reads this handle.
            Role::EndSession { session } if depth == 0 => unsafe {
                lifecycle::end_session(session)
            },
            Role::Abort { code } => {
                _ = crate::termination::announce(termination::ABORT, code as i32)
            }
            // At any depth, and before the call, after which another thread may be given the handle.
            Role::Free { handle } if let Some(mpi) = LIBRARY.get() => {
                // SAFETY: the call reads this handle.
                let handle = unsafe { mpi.read(Kind::Communicator, handle, 0) };
                // What HDF5 clears up unasked, the program has still left open.
                let is_asked = !crate::hdf5::is_ending(local);
                local.lock(|recorder| match is_asked {
                    true => recorder.retire(handle),
                    false => recorder.forget_channel(handle),
                });
            }
            _ => {}
        }
        if depth == 2 && LIBRARY.get().is_some() {
            nested::note(local, call, role, caller, binding);
        }
        let (Some(current), Some(thread)) = (local.mpi.get(depth), local.slot()) else {
            let word = real();
            return if fate == Fate::Made { word } else { fail(local, call, caller, fate) };
        };
        let mut few = [Pending::default(); 2];
        let mut many;
        let pending = match LIBRARY.get().map_or(0, |_| role.requests()) {
            count if count > few.len() => {
                many = vec![Pending::default(); count];
                &mut many[..]
            }
            count => &mut few[..count],
        };
        let mut active_call =
            ActiveCall { call, caller, role, thread, depth, began: 0, listed: 0, pending };

        current.set(Some(call));
        local.by_profiling_name[depth].set(binding.is_profiling);
        // SAFETY: by this function's contract.
        unsafe { active_call.begin(local) };
        let word = or_unwind(real, || {
            local.lock(|recorder| recorder.shared.threads[thread].depth = depth as u32);
            current.set(None);
        });
        // SAFETY: as above.
        unsafe { active_call.end(local, word as i32) };
        current.set(None);
        if fate == Fate::Made { word } else { fail(local, call, caller, fate) }
    })
}

/// Notes an injected failure, and returns its code. Nothing counts a refused call as entered.
#[cold]
fn fail(local: &Local, call: Call, caller: Word, fate: Fate) -> Word {
    let (now, is_nested) = (shared_state::ticks(), local.hdf5.get().is_some());
    local.lock(|recorder| {
        match fate {
            Fate::Overruled => recorder.shared.recent.last_mut().failed = 1,
            _ => recorder.complete(call, now, now, true).nested = is_nested.into(),
        }
        // Within an HDF5 call, the error is HDF5's to report.
        if !is_nested {
            let (sequence, caller, call) =
                (recorder.shared.counters.completed_calls, caller as u64, call as u16);
            recorder.add_failure(FailedCall::new(sequence, caller, call, inject::reason()));
        }
    });
    let abi = LIBRARY.get().map_or(&abi::MPICH, |mpi| mpi.abi);
    (if NAMES[call as usize].starts_with("MPI_File_") { abi.io_error } else { abi.other_error })
        as Word
}
