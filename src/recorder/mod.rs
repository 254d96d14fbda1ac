//! The flight recorder, as h5repro sees it. `preload/` is the library that goes into each rank; it
//! writes a [`tape`], from which a supervisor's [`Reader`] makes a [`Record`].

#[cfg(test)]
mod abi;
#[allow(dead_code, clippy::enum_variant_names, reason = "shared with the preloaded library")]
mod calls;
mod components;
mod decode;
pub mod fault;
#[cfg(test)]
mod jitter;
mod reader;
pub mod record;
#[cfg(test)]
#[path = "preload/table.rs"]
mod table;
#[allow(dead_code, reason = "shared with the preloaded library")]
mod tape;
#[cfg(test)]
mod tests;
mod wrappers;

pub use components::is_component;
pub use reader::{Gauges, Meddling, Parting, Reader};
pub use record::Record;
pub use tape::{
    ASPECTS, EVENTS_VARIABLE, INJECTED, MAX_FAULTS, TAG_CLASSES, TRACE_VARIABLE, aspect, doubt,
};
pub use wrappers::{Hidden, Wrappers};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libh5repro_recorder.so"));

/// The name of the memory from which the library is loaded.
const LIBRARY_NAME: &str = "h5repro-recorder";

/// The calls that a fault can strike. Before `MPI_Init` has returned a process has no rank; HDF5
/// alone calls `H5Eclear2`; and the calls whose parameters aren't listed have no prototype to export.
pub fn strikable() -> impl Iterator<Item = &'static str> {
    let sections = calls::SECTIONS.iter().filter(|(section, _)| ["mpi", "hdf5"].contains(section));
    let names =
        calls::NAMES[..calls::COLLECTIVES].iter().chain(sections.flat_map(|(_, names)| *names));
    names.copied().filter(|name| !name.starts_with("MPI_Init") && *name != "H5Eclear2")
}

/// Whether the members of a communicator, file or window all have to make this MPI call.
pub fn is_collective(call: &str) -> bool {
    calls::NAMES[..calls::COLLECTIVES].contains(&call)
}

/// The name under which a collective call is counted, together with those that it can match.
pub fn counted_as(call: &str) -> &str {
    let name = |call: &calls::Call| calls::NAMES[*call as usize];
    let row = calls::INTERCHANGEABLE.iter().find(|row| row.iter().any(|it| name(it) == call));
    row.map_or(call, |row| name(&row[0]))
}

/// Whether a backtrace's library is the recorder, by the kernel's name for it or the loader's.
pub fn is_library(file: &str) -> bool {
    file.contains(LIBRARY_NAME) || (file.starts_with("/proc/") && file.contains("/fd/"))
}
