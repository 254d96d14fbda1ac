//! A failure, as far as a search needs to tell it from others and to be steered by it.

use std::collections::BTreeSet;

use crate::diagnose::Diagnosis;
use crate::evidence::event::Stage;
use crate::evidence::outcome::Outcome;
use crate::util::text;

#[derive(Clone, Debug)]
pub struct Failure {
    pub outcome: Outcome,
    pub signature: String,
    /// The errors within the calls that ranks are stuck in, or else the signature. Two races can end
    /// in the same calls, and one race in different calls.
    pub key: String,
    pub summary: String,
    /// The same in fewer words.
    pub gist: String,
    pub clues: BTreeSet<Clue>,
}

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
    MpiIo,
    /// Any other MPI call.
    Messages,
    WrongData,
    WrongRead,
}

impl Failure {
    pub fn of(diagnosis: &Diagnosis) -> Self {
        let Diagnosis { outcome, signature, summary, groups, .. } = diagnosis;
        let errors: BTreeSet<_> =
            groups.iter().filter_map(|group| group.error.as_deref()).collect();
        let places: BTreeSet<_> = groups.iter().filter_map(|group| group.calls()).collect();
        let numberless = text::join(&errors, "; ").replace(|c: char| c.is_ascii_digit(), "");
        let gist = match (outcome, errors.first(), &diagnosis.cause) {
            (Outcome::Hang, Some(error), _) => (*error).into(),
            (Outcome::Hang, ..) if !places.is_empty() => text::join(places, " against "),
            (Outcome::Error, _, Some(cause)) if let Some(call) = places.first() => {
                format!("{call}: {cause}")
            }
            (Outcome::Corrupt, ..) if let Some(first) = diagnosis.damage.first() => {
                let verb = if first.stage == Stage::Received { "arrives" } else { "reads back" };
                format!("{} {verb} wrong", first.dataset)
            }
            _ => summary.clone(),
        };
        Self {
            outcome: *outcome,
            signature: signature.clone(),
            key: if errors.is_empty() {
                signature.clone()
            } else {
                format!("{outcome}: {numberless}")
            },
            summary: summary.clone(),
            gist,
            clues: clues(diagnosis),
        }
    }

    /// The same as another only if the signature is too.
    pub fn exactly(self) -> Self {
        Self { key: format!("{} {}", self.signature, self.key), ..self }
    }

    pub fn unusable(reason: String) -> Self {
        Self::of(&Diagnosis::unusable("no launch", reason))
    }
}

fn clues(diagnosis: &Diagnosis) -> BTreeSet<Clue> {
    let words = format!("{} {}", diagnosis.summary, diagnosis.cause.as_deref().unwrap_or_default());
    let words: Vec<_> = words.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let calls = diagnosis.groups.iter().flat_map(|group| [&group.hdf5_call, &group.mpi_call]);
    let calls = calls.flatten().map(String::as_str).chain(words.iter().copied());
    let clue = |word: &str| match word {
        "H5Fopen" | "H5Fcreate" => Some(Clue::Opening),
        "H5Dwrite" | "H5Dread" => Some(Clue::Transfer),
        "lock" => Some(Clue::Locking),
        _ if word.starts_with("H5") => Some(Clue::Metadata),
        _ if word.starts_with("MPI_File_") => Some(Clue::MpiIo),
        _ if word.starts_with("MPI_") => Some(Clue::Messages),
        _ => None,
    };
    let mut clues: BTreeSet<_> = calls.filter_map(clue).collect();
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
