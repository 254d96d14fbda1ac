//! What the table of wrapped calls says about a call, by its name.

use crate::protocol::wrapped_calls;

/// The calls that a fault can strike. Before `MPI_Init` has returned a process has no rank; HDF5
/// alone calls `H5Eclear2`; and the calls whose parameters aren't listed have no prototype to export.
pub fn strikable() -> impl Iterator<Item = &'static str> {
    let sections =
        wrapped_calls::SECTIONS.iter().filter(|(section, _)| ["mpi", "hdf5"].contains(section));
    let names = wrapped_calls::NAMES[..wrapped_calls::COLLECTIVES]
        .iter()
        .chain(sections.flat_map(|(_, names)| *names));
    names.copied().filter(|name| !name.starts_with("MPI_Init") && *name != "H5Eclear2")
}

/// Whether the members of a communicator, file or window all have to make this MPI call.
pub fn is_collective(call: &str) -> bool {
    wrapped_calls::NAMES[..wrapped_calls::COLLECTIVES].contains(&call)
}

/// The name under which a collective call is counted, together with those that it can match.
pub fn counted_as(call: &str) -> &str {
    let name = |call: &wrapped_calls::Call| wrapped_calls::NAMES[*call as usize];
    let row =
        wrapped_calls::INTERCHANGEABLE.iter().find(|row| row.iter().any(|it| name(it) == call));
    row.map_or(call, |row| name(&row[0]))
}
