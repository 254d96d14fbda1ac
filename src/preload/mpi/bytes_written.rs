//! Counts the bytes that the program itself writes through MPI-IO.

use super::library::LIBRARY;
use super::trace;
use crate::inject;
use crate::protocol::wrapped_calls::Call::{self, *};
use crate::state::LOCAL;
use crate::sys::{self, Word, invoke, out};

/// Makes the call, and counts what it has written.
///
/// # Safety
///
/// `real` is the function of this `symbol`, and these are the program's arguments for it.
#[inline(always)]
pub unsafe fn make<const N: usize>(
    call: Call,
    symbol: &str,
    arguments: [Word; N],
    real: impl Fn([Word; N]) -> Word,
) -> Word {
    // SAFETY: by this function's contract.
    let result = unsafe { trace::make(call, symbol, arguments, real) };
    if let Some(&[count, datatype]) = place_of_count(call).and_then(|at| arguments.get(at..at + 2))
        && result as i32 == 0
        && inject::counts_amounts()
    {
        let count = if symbol.ends_with("_c") { count as u64 } else { u64::from(count as u32) };
        // SAFETY: the call has accepted the datatype.
        unsafe { add(call, count, datatype) };
    }
    result
}

/// Which argument of a write is its count. The datatype follows it.
#[inline(always)]
fn place_of_count(call: Call) -> Option<usize> {
    match call {
        MPI_File_write
        | MPI_File_write_all
        | MPI_File_write_all_begin
        | MPI_File_write_ordered
        | MPI_File_write_shared
        | MPI_File_iwrite
        | MPI_File_iwrite_all => Some(2),
        MPI_File_write_at
        | MPI_File_write_at_all
        | MPI_File_write_at_all_begin
        | MPI_File_iwrite_at
        | MPI_File_iwrite_at_all => Some(3),
        _ => None,
    }
}

/// # Safety
///
/// `datatype` is valid, unless `count` is 0.
#[inline(never)]
unsafe fn add(call: Call, count: u64, datatype: Word) -> Option<()> {
    LOCAL.with(|local| {
        // What HDF5 or MPI writes on its way depends on its settings.
        let is_own = local.hdf5.get().is_none() && local.mpi[0].get() == Some(call);
        let (mpi, mut size) = (LIBRARY.get().filter(|_| is_own && count > 0)?, 0u64);
        let type_size = mpi.type_size?;
        // SAFETY: a valid datatype, and a place for its size.
        sys::keeping_errno(|| unsafe { invoke(type_size, [datatype, out(&mut size)]) });
        local.lock(|recorder| {
            let bytes = &mut recorder.shared.written.mpi_bytes;
            *bytes = bytes.saturating_add(count.saturating_mul(size));
        })
    })
}
