//! What a trial's reader should know, whether it passed or not.

use crate::evidence::record::doubt;
use crate::evidence::{Evidence, Libraries, Rank};

/// What the recorder couldn't see in this trial, if that limits the verdict or the explanation.
pub fn blind_spot(evidence: &Evidence) -> Option<&'static str> {
    let has_run = |rank: &Rank| rank.state.as_ref().is_some_and(|state| state.pid != 0);
    let hides_hdf5 = |rank: &Rank| {
        rank.is_in_hdf5() && rank.record().is_some_and(|r| r.libraries.hdf5_library.is_empty())
    };
    if evidence.ranks.iter().all(|rank| has_run(rank) && rank.record().is_none()) {
        Some(match evidence.has_static_mpi {
            true => {
                "The recorder saw no MPI_Init, since the program links MPI statically. It gets time limits and gdb backtraces, but no proof."
            }
            false => "The recorder saw no MPI_Init: the program didn't get that far.",
        })
    } else if evidence.any_doubt(doubt::UNKNOWN_ABI) {
        Some(
            "The recorder doesn't know this MPI's ABI, so it can tell a stall but not prove a deadlock.",
        )
    } else if evidence.ranks.iter().any(hides_hdf5) {
        Some(
            "The program links HDF5 statically, which hides its HDF5 calls and errors. Relink it, as with `h5pcc -shlib`, for a fuller explanation.",
        )
    } else {
        None
    }
}

/// What to do about a program that has brought another HDF5 than the stack's.
pub fn own_hdf5(evidence: &Evidence) -> Option<String> {
    let wanted =
        Libraries { hdf5_library: evidence.wanted.hdf5_library.clone(), ..Libraries::default() };
    let has_own =
        evidence.ranks.iter().filter_map(Rank::record).any(|record| !record.libraries.are(&wanted));
    (has_own && evidence.intent.is_none()).then(|| {
        "The program loads an HDF5 of its own, as Python does. Build it again with --build, or use `h5repro capture` on its own stack: \
         that writes its calls as a scenario, which runs on any HDF5."
            .into()
    })
}

/// Why a Python program has no lines.
pub fn unread_python(evidence: &Evidence) -> Option<String> {
    let version =
        evidence.ranks.iter().find_map(|rank| rank.record()?.past.unread_python.as_ref())?;
    Some(format!(
        "There are no lines for Python {version}. The recorder reads CPython 3.9 to 3.15, in builds with the GIL."
    ))
}

/// Why some calls weren't checked for mistakes.
pub fn unchecked(evidence: &Evidence) -> Option<String> {
    let note = match evidence.has_static_hdf5 && blind_spot(evidence).is_none() {
        true => {
            "The program links HDF5 statically, so its HDF5 calls weren't checked for mistakes. Relink it, as with `h5pcc -shlib`."
        }
        false if evidence.check.is_partial => {
            "Not all calls were checked for mistakes: there were too many, or some were on objects that the recorder couldn't follow."
        }
        false => return None,
    };
    Some(note.into())
}
