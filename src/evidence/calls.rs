//! What the table of wrapped calls says about a call, by its name.

use std::collections::HashMap;
use std::sync::LazyLock;

pub use crate::protocol::wrapped_calls::Kind;
use crate::protocol::wrapped_calls::{self, NAMES};

/// The call by which h5py closes all that it closes.
pub const RELEASE: &str = "H5Idec_ref";

fn number(call: &str) -> Option<u16> {
    static NUMBERS: LazyLock<HashMap<&str, u16>> =
        LazyLock::new(|| NAMES.iter().copied().zip(0..).collect());
    NUMBERS.get(call).copied()
}

/// The kind of an HDF5 call that is wrapped.
pub fn kind(call: &str) -> Option<Kind> {
    wrapped_calls::kind(number(call)?)
}

/// Whether this call, once it is in a file's history, needs all of the file's ranks to make it too before they go on.
pub fn needs_all_ranks(call: &str) -> bool {
    number(call).is_some_and(wrapped_calls::needs_all_ranks)
}

/// The calls that a fault can strike. Before `MPI_Init` has returned a process has no rank, and the calls of MPI whose
/// parameters aren't listed have no prototype to export.
pub fn strikable() -> impl Iterator<Item = &'static str> {
    let mpi = wrapped_calls::WITH_PARAMETERS.iter().filter(|name| !name.starts_with("MPI_Init"));
    let is_major =
        |name: &&&str| matches!(kind(name), Some(Kind::Plain | Kind::Transfer | Kind::Close));
    mpi.chain(NAMES.iter().filter(is_major)).copied()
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
