//! The libraries that are known to be parts of an MPI.
//!
//! This file is part of both h5repro and the preloaded library. Code in any other library is taken
//! for the program's, which can only keep a deadlock from being proved.

/// How their file names start. Bindings, such as Fortran's, only pass on the program's calls, and are
/// not among them.
const COMPONENTS: &[&str] = &[
    "libmpi.so",
    "libmpich.so",
    "libmpi_abi.so",
    "libmpi_amd",
    "libmpi_aocc",
    "libmpi_cray",
    "libmpi_gnu",
    "libmpi_intel",
    "libmpi_nvidia",
    "libmpi_gtl_",
    "libopen-pal",
    "libopen-rte",
    "libmca_",
    "mca_",
    "libevent_",
    "libevent-",
    "libpmix",
    "libpmi.so",
    "libpmi2.so",
    "libpals",
    "libhcoll",
    "libucc",
    "libucm",
    "libucp",
    "libucs",
    "libuct",
    "libfabric",
    "libpsm",
    "libinfinipath",
    "libibverbs",
    "librdmacm",
    "libmlx4",
    "libmlx5",
    "libefa",
    "libcxi",
    "libugni",
    "libxpmem",
];

/// Whether a library with this file name is a part of an MPI.
pub fn is_component(name: &str) -> bool {
    // Providers of libfabric are named like `libtcp-fi.so`.
    COMPONENTS.iter().any(|start| name.starts_with(start)) || name.ends_with("-fi.so")
}
