//! Every call that the recorder wraps, with its parameters and its role.
//!
//! To wrap another call, add a row to `mpi.rs` or `hdf5.rs`. Tests hold both tables against the real headers, and against
//! what real libraries export.

mod hdf5;
mod mpi;

pub(crate) use hdf5::with_hdf5_calls;
pub(crate) use mpi::with_calls;

/// What kind of thing an HDF5 call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// Reads or writes a dataset.
    Transfer,
    Close,
    /// Runs a callback of the program's, which may make further calls.
    Iteration,
    /// Is seldom of interest, and so is listed only if it fails or calls MPI.
    Minor,
    /// Does its work through other calls, which are recorded in its place.
    HighLevel,
}

macro_rules! define_calls {
    (
        collective { $($collective:ident $(+ $_a:ident)? ($($_b:tt)*) => $_c:expr;)* }
        mpi { $($mpi:ident $(+ $_d:ident)? ($($_e:tt)*) => $_f:expr;)* }
        mpi3 { $($mpi3:ident $(+ $_g:ident)? ($($_h:tt)*) => $_i:expr;)* }
        mpi4 { $($mpi4:ident ($($_j:tt)*) => $_k:expr;)* }
        optional { $($optional:ident $(+ $_l:ident)? ($($_m:tt)*) => $_n:expr;)* }
        hdf5 { $($kind:ident { $($hdf5:ident $(+ $_o:ident)? ($($_p:tt)*) -> $_s:ident => $_q:expr;)* })* }
        high_level { $($high_level:ident ($($_r:tt)*);)* }
    ) => {
        define_calls!($($collective)* $($mpi)* $($mpi3)* $($mpi4)* $($optional)* netCDF $($($hdf5)*)* $($high_level)*);

        pub const COLLECTIVES: usize = [$(Call::$collective),*].len();
        /// The calls of MPI that a library may lack.
        pub const OPTIONAL: &[&str] = &[$(stringify!($mpi4),)* $(stringify!($optional),)*];
        /// The calls of MPI 3.1 whose parameters are listed.
        pub const WITH_PARAMETERS: &[&str] = &[$(stringify!($collective),)* $(stringify!($mpi),)*];
        /// The kind of each HDF5 call. Those come last.
        const KINDS: &[Kind] = &[
            $($((Call::$hdf5, Kind::$kind).1,)*)* $((Call::$high_level, Kind::HighLevel).1,)*
        ];
    };
    ($($call:ident)*) => {
        /// A wrapped call. The collective MPI calls come first. `netCDF` stands for any call of that library.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[repr(u16)]
        pub enum Call { $($call),* }

        /// The name of each [`Call`].
        pub const NAMES: &[&str] = &[$(stringify!($call)),*];
    };
}

with_calls!(define_calls);

/// The kind of the call with this number; `None` for one of MPI's.
#[inline]
pub fn kind(call: u16) -> Option<Kind> {
    KINDS.get(usize::from(call).wrapping_sub(NAMES.len() - KINDS.len())).copied()
}

/// Whether this call, once it is in a file's history, needs all of the file's ranks to make it too before they go on.
pub fn needs_all_ranks(call: u16) -> bool {
    kind(call) == Some(Kind::Transfer) || call == Call::H5Fflush as u16
}

/// Collective calls that an MPI lets match each other. All in a row are counted as its first.
pub const INTERCHANGEABLE: &[&[Call]] = {
    use Call::*;
    &[
        &[MPI_Comm_dup, MPI_Comm_dup_with_info],
        &[MPI_Comm_idup, MPI_Comm_idup_with_info],
        &[MPI_File_read_ordered, MPI_File_read_ordered_begin],
        &[MPI_File_write_ordered, MPI_File_write_ordered_begin],
        &[
            MPI_File_read_all,
            MPI_File_read_at_all,
            MPI_File_read_all_begin,
            MPI_File_read_at_all_begin,
            MPI_File_iread_all,
            MPI_File_iread_at_all,
        ],
        &[
            MPI_File_write_all,
            MPI_File_write_at_all,
            MPI_File_write_all_begin,
            MPI_File_write_at_all_begin,
            MPI_File_iwrite_all,
            MPI_File_iwrite_at_all,
        ],
    ]
};

impl Call {
    /// The call under whose name a collective one is counted.
    pub fn counted_as(self) -> Self {
        INTERCHANGEABLE.iter().find(|calls| calls.contains(&self)).map_or(self, |calls| calls[0])
    }
}
