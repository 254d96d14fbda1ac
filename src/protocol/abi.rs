//! What the recorder must know to read an MPI's arguments, for each family of ABI.
//!
//! This file is part of the preloaded library; a test compares it with each family's `mpi.h`.

/// A predefined handle.
#[derive(Clone, Copy)]
pub enum Handle {
    Value(u32),
    AddressOf(&'static std::ffi::CStr),
}

/// The usual operators for reductions, without their `MPI_`.
pub const OPERATORS: [&str; 10] =
    ["MAX", "MIN", "SUM", "PROD", "LAND", "BAND", "LOR", "BOR", "MINLOC", "MAXLOC"];

pub struct Abi {
    /// The size of a communicator, window, group or request. A file is a pointer everywhere.
    pub handle_bytes: usize,
    pub world: Handle,
    pub alone: Handle,
    pub null_communicator: Handle,
    pub null_request: Handle,
    pub null_datatype: Handle,
    /// A mask, and the bits under it that every datatype's handle has.
    pub datatype_bits: (usize, usize),
    pub errors_are_fatal: Handle,
    /// Those of [`OPERATORS`].
    pub operators: [Handle; OPERATORS.len()],
    pub any_source: i32,
    pub no_process: i32,
    /// `MPI_CART`.
    pub cartesian: i32,
    pub any_tag: i32,
    pub thread_multiple: i32,
    pub in_place: usize,
    pub lock_exclusive: i32,
    /// Whether `MPI_Finalize` runs the callbacks of the world's attributes before it waits.
    pub finalizes_world: bool,
    /// The codes that can be put into words without the risk of a fatal error.
    pub safe_error_codes: std::ops::RangeInclusive<i32>,
    /// `MPI_ERR_IO` and `MPI_ERR_OTHER`.
    pub io_error: i32,
    pub other_error: i32,
    pub status_ignore: usize,
    /// The size of a status, and the places of its source and tag, in `int`s.
    pub status_size: usize,
    pub status_source: usize,
    pub status_tag: usize,
}

const fn values<const N: usize>(base: u32, offsets: [u32; N]) -> [Handle; N] {
    let (mut handles, mut at) = ([Handle::Value(base); N], 0);
    while at < N {
        handles[at] = Handle::Value(base + offsets[at]);
        at += 1;
    }
    handles
}

pub const OPEN_MPI: Abi = Abi {
    handle_bytes: 8,
    world: Handle::AddressOf(c"ompi_mpi_comm_world"),
    alone: Handle::AddressOf(c"ompi_mpi_comm_self"),
    null_communicator: Handle::AddressOf(c"ompi_mpi_comm_null"),
    null_request: Handle::AddressOf(c"ompi_request_null"),
    null_datatype: Handle::AddressOf(c"ompi_mpi_datatype_null"),
    datatype_bits: (0, 0),
    errors_are_fatal: Handle::AddressOf(c"ompi_mpi_errors_are_fatal"),
    operators: [
        Handle::AddressOf(c"ompi_mpi_op_max"),
        Handle::AddressOf(c"ompi_mpi_op_min"),
        Handle::AddressOf(c"ompi_mpi_op_sum"),
        Handle::AddressOf(c"ompi_mpi_op_prod"),
        Handle::AddressOf(c"ompi_mpi_op_land"),
        Handle::AddressOf(c"ompi_mpi_op_band"),
        Handle::AddressOf(c"ompi_mpi_op_lor"),
        Handle::AddressOf(c"ompi_mpi_op_bor"),
        Handle::AddressOf(c"ompi_mpi_op_minloc"),
        Handle::AddressOf(c"ompi_mpi_op_maxloc"),
    ],
    any_source: -1,
    no_process: -2,
    cartesian: 1,
    any_tag: -1,
    thread_multiple: 3,
    in_place: 1,
    lock_exclusive: 1,
    finalizes_world: false,
    safe_error_codes: 1..=53,
    io_error: 35,
    other_error: 16,
    status_ignore: 0,
    status_size: 6,
    status_source: 0,
    status_tag: 1,
};

pub const MPICH: Abi = Abi {
    handle_bytes: 4,
    world: Handle::Value(0x4400_0000),
    alone: Handle::Value(0x4400_0001),
    null_communicator: Handle::Value(0x0400_0000),
    null_request: Handle::Value(0x2c00_0000),
    null_datatype: Handle::Value(0x0c00_0000),
    datatype_bits: (0x3c00_0000, 0x0c00_0000),
    errors_are_fatal: Handle::Value(0x5400_0000),
    operators: values(0x5800_0000, [1, 2, 3, 4, 5, 6, 7, 8, 11, 12]),
    any_source: -2,
    no_process: -1,
    cartesian: 2,
    any_tag: -1,
    thread_multiple: 3,
    in_place: usize::MAX,
    lock_exclusive: 234,
    finalizes_world: true,
    safe_error_codes: 1..=i32::MAX,
    io_error: 32,
    other_error: 15,
    status_ignore: 1,
    status_size: 5,
    status_source: 2,
    status_tag: 3,
};

/// The standard ABI of MPI 5, which either family can be built with.
pub const STANDARD: Abi = Abi {
    handle_bytes: 8,
    world: Handle::Value(0x101),
    alone: Handle::Value(0x102),
    null_communicator: Handle::Value(0x100),
    null_request: Handle::Value(0x180),
    null_datatype: Handle::Value(0x200),
    datatype_bits: (0, 0),
    errors_are_fatal: Handle::Value(0x141),
    operators: values(0x20, [3, 2, 1, 4, 0x10, 8, 0x11, 9, 0x18, 0x19]),
    any_source: -1,
    no_process: -3,
    cartesian: 211,
    any_tag: -2,
    thread_multiple: 4096,
    in_place: 1,
    lock_exclusive: 301,
    finalizes_world: false,
    safe_error_codes: 1..=56,
    io_error: 35,
    other_error: 16,
    status_ignore: 0,
    status_size: 8,
    status_source: 0,
    status_tag: 1,
};

const STANDARD_BY_MPICH: Abi =
    Abi { finalizes_world: true, safe_error_codes: MPICH.safe_error_codes, ..STANDARD };

/// Whether an error code is for a bad buffer, count, datatype, tag, communicator, rank or root. All ABIs
/// number those classes from 1, and MPICH keeps the class in a code's low bits.
pub fn rejects_arguments(code: i32) -> bool {
    (1..=8).contains(&(code & 0x7f))
}

/// The ABI of the library in `file` that introduces itself with `banner`.
pub fn of(banner: &str, file: &str) -> Option<&'static Abi> {
    let is_mpich = ["MPICH", "MVAPICH", "Intel(R) MPI"].iter().any(|name| banner.contains(name));
    match file.contains("libmpi_abi") {
        true if is_mpich => Some(&STANDARD_BY_MPICH),
        true => Some(&STANDARD),
        false if banner.starts_with("Open MPI") => Some(&OPEN_MPI),
        false => is_mpich.then_some(&MPICH),
    }
}
