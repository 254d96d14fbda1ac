//! Tells when HDF5 is at work in a call that the recorder hasn't seen.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::protocol::wrapped_calls::Call;
use crate::state::Local;
use crate::sys::{self, Word};

/// The addresses of the parallel HDF5.
static CODE: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
static IS_EXITING: AtomicBool = AtomicBool::new(false);

pub fn note_library(addresses: Range<Word>) {
    CODE[0].store(addresses.start, Relaxed);
    CODE[1].store(addresses.end, Relaxed);
}

/// Call this once HDF5 has started. At an exit it closes what is open, which needs no call.
pub fn watch_for_exit() {
    extern "C" fn note(_: i32, _: Word) {
        IS_EXITING.store(true, Relaxed);
    }
    sys::on_exit(note, 0);
}

/// Whether the thread is where HDF5 closes all that is left: in `exit`, or in `MPI_Finalize` and no call of HDF5's.
pub fn is_ending(local: &Local) -> bool {
    IS_EXITING.load(Relaxed)
        || (local.hdf5.get().is_none() && local.mpi[0].get() == Some(Call::MPI_Finalize))
}

/// Whether this is an address in HDF5, while the program is running.
#[inline]
pub fn is_in_hdf5(caller: Word) -> bool {
    is_its_code(caller) && !IS_EXITING.load(Relaxed)
}

#[inline]
pub fn is_its_code(address: Word) -> bool {
    (CODE[0].load(Relaxed)..CODE[1].load(Relaxed)).contains(&address)
}
