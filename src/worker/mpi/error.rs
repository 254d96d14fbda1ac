//! MPI's errors, as values.

use std::ffi::CStr;

use h5repro::worker::FailedStep;
use mpi::ffi;

/// Makes an MPI call on `object`, which is worked out only for a failure.
macro_rules! call {
    ($object:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::mpi::checked(stringify!($function), || $object, ::mpi::ffi::$function($($argument),*))
    };
}
pub(super) use call;

macro_rules! classes {
    ($($class:ident)*) => { &[$((ffi::$class as i32, stringify!($class))),*] };
}

/// The names of MPI's error classes. Exported C has the same, in `scenario/c/mpi.c.jinja`.
const CLASSES: &[(i32, &str)] = classes!(
    MPI_ERR_BUFFER MPI_ERR_COUNT MPI_ERR_TYPE MPI_ERR_TAG MPI_ERR_COMM MPI_ERR_RANK MPI_ERR_REQUEST
    MPI_ERR_ROOT MPI_ERR_OP MPI_ERR_ARG MPI_ERR_TRUNCATE MPI_ERR_OTHER MPI_ERR_INTERN
    MPI_ERR_IN_STATUS MPI_ERR_PENDING MPI_ERR_NO_MEM MPI_ERR_WIN MPI_ERR_SIZE MPI_ERR_DISP
    MPI_ERR_RMA_CONFLICT MPI_ERR_RMA_SYNC MPI_ERR_RMA_RANGE MPI_ERR_FILE MPI_ERR_AMODE MPI_ERR_ACCESS
    MPI_ERR_BAD_FILE MPI_ERR_NO_SUCH_FILE MPI_ERR_NO_SPACE MPI_ERR_QUOTA MPI_ERR_READ_ONLY
    MPI_ERR_UNSUPPORTED_OPERATION MPI_ERR_IO
);

pub fn class(code: i32) -> i32 {
    let mut class = -1;
    // SAFETY: a place for the result.
    unsafe { ffi::MPI_Error_class(code, &mut class) };
    class
}

pub fn checked(call: &str, object: impl FnOnce() -> String, code: i32) -> Result<(), FailedStep> {
    if code == 0 {
        return Ok(());
    }
    let mut text = [0u8; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    // SAFETY: room for any text, and a place for its length.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut 0) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    let class = class(code);
    let name = CLASSES.iter().find(|(known, _)| *known == class).map(|(_, name)| *name);
    Err(FailedStep::of_mpi(call, &object(), name.unwrap_or("MPI_ERR_UNKNOWN"), &text))
}
