//! The flight recorder, as h5repro sees it. `preload/` is the library that goes into each rank; it
//! writes a [`tape`], from which a supervisor's [`Reader`] makes a [`Record`].

#[cfg(test)]
mod abi;
#[allow(dead_code, clippy::enum_variant_names, reason = "shared with the preloaded library")]
mod calls;
mod decode;
mod reader;
pub mod record;
#[cfg(test)]
#[path = "preload/table.rs"]
mod table;
#[allow(dead_code, reason = "shared with the preloaded library")]
mod tape;
#[cfg(test)]
mod tests;

pub use reader::{Gauges, Parting, Reader};
pub use record::Record;
pub use tape::{ASPECTS, TAG_CLASSES, aspect, doubt};

/// The library, and the same with MPI 4's further calls. Programs test for those by their presence,
/// so they can't be offered on an MPI that lacks them.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/mpi3/libh5repro_recorder.so"));
const LIBRARY_FOR_MPI_4: &[u8] =
    include_bytes!(concat!(env!("OUT_DIR"), "/mpi4/libh5repro_recorder.so"));

/// The name of the memory from which the library is loaded.
const LIBRARY_NAME: &str = "h5repro-recorder";

/// Whether a backtrace's library is the recorder, by the kernel's name for it or the loader's.
pub fn is_library(file: &str) -> bool {
    file.contains(LIBRARY_NAME) || (file.starts_with("/proc/") && file.contains("/fd/"))
}
