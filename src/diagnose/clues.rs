//! The parts of HDF5 and MPI that a failure points to, by which `fix` orders its candidates.

use std::collections::BTreeSet;

use super::{Cause, Diagnosis};
use crate::evidence::Evidence;
use crate::evidence::event::{Event, Stage};
use crate::evidence::outcome::Outcome;

/// Where a failure points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clue {
    /// The ranks have made different collective calls.
    Mismatch,
    Opening,
    Transfer,
    /// Any other HDF5 call.
    Metadata,
    Locking,
    /// HDF5 takes the file system to need a sync after each write.
    Syncing,
    MpiIo,
    /// Any other MPI call.
    Messages,
    WrongData,
    WrongRead,
}

impl Clue {
    /// The clue in the name of a function.
    fn of_call(name: &str) -> Option<Self> {
        match name {
            "H5Fopen" | "H5Fcreate" => Some(Self::Opening),
            _ if super::history::is_transfer(name) => Some(Self::Transfer),
            _ if name.starts_with("H5") => Some(Self::Metadata),
            _ if name.starts_with("MPI_File_") => Some(Self::MpiIo),
            _ if name.starts_with("MPI_") => Some(Self::Messages),
            _ => None,
        }
    }

    /// The clues in an error that a library or a program has given: the functions that it names, and locks.
    fn in_error(error: &str) -> impl Iterator<Item = Self> {
        let words = error.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.filter_map(
            |word| if word == "lock" { Some(Self::Locking) } else { Self::of_call(word) },
        )
    }
}

pub fn clues(evidence: &Evidence, diagnosis: &Diagnosis, cause: Option<&Cause>) -> BTreeSet<Clue> {
    let (mut calls, mut errors) = cause.map(Cause::calls_and_errors).unwrap_or_default();
    for group in &diagnosis.groups {
        calls.extend([&group.hdf5_call, &group.mpi_call].into_iter().flat_map(Option::as_deref));
        errors.extend(group.error.as_deref());
    }
    let unreadable = evidence.events().filter_map(|event| match event {
        Event::Unreadable(failure) => Some(failure),
        _ => None,
    });
    for failure in evidence.ranks.iter().filter_map(|rank| rank.first_failure()).chain(unreadable) {
        calls.push(&failure.call);
        errors.push(&failure.reason);
    }
    // An MPI step's damage is named after its call.
    calls.extend(diagnosis.damage.iter().map(|damage| &*damage.dataset));
    errors.extend(diagnosis.last_output.as_deref());
    let needs_sync = errors.iter().any(|error| error.contains("MPI_File_sync is required"));
    let mut clues: BTreeSet<_> = calls.into_iter().filter_map(Clue::of_call).collect();
    clues.extend(errors.into_iter().flat_map(Clue::in_error));
    clues.extend(needs_sync.then_some(Clue::Syncing));
    // Where the ranks are stuck is then only a consequence.
    if diagnosis.first_difference.is_some() {
        clues.retain(|&clue| clue == Clue::Transfer);
        clues.insert(Clue::Mismatch);
    }
    if diagnosis.groups.iter().any(|group| group.error.is_some()) {
        clues.retain(|clue| !matches!(clue, Clue::MpiIo | Clue::Messages));
    }
    if diagnosis.damage.iter().any(|damage| damage.stage == Stage::Received) {
        clues.insert(Clue::Messages);
    } else if diagnosis.outcome == Outcome::Corrupt {
        let stages = || diagnosis.damage.iter().map(|damage| damage.stage);
        // A verifying command doesn't say which.
        clues.extend((!stages().any(|stage| stage == Stage::Read)).then_some(Clue::WrongData));
        clues.extend((!stages().any(|stage| stage == Stage::Final)).then_some(Clue::WrongRead));
        clues.extend(stages().next().map(|_| Clue::Transfer));
    }
    clues
}
