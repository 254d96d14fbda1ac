//! Names a full disk as the cause of whatever followed from it.

use super::diagnosis::Verdict;
use super::{Cause, groups};
use crate::evidence::outcome::Outcome;
use crate::evidence::{Evidence, Rank};

/// How the C library and MPI put it.
const SYMPTOMS: [&str; 4] =
    ["No space left on device", "Disk quota exceeded", "MPI_ERR_NO_SPACE", "MPI_ERR_QUOTA"];

pub fn blame(evidence: &Evidence, Verdict { diagnosis, cause }: &mut Verdict) {
    // A disk that is merely seen to be full can't be why ranks wait for each other's messages.
    let is_in_io = |rank: &Rank| {
        rank.is_in_hdf5() || rank.calls().1.is_some_and(|call| call.starts_with("MPI_File_"))
    };
    let may_be_io = diagnosis.outcome != Outcome::Hang || evidence.ranks.iter().any(is_in_io);
    let told = |sign: fn(&Rank) -> Option<String>| {
        let seen =
            groups::by_key(evidence.numbered().filter_map(|(n, rank)| Some((n, sign(rank)?))));
        (!seen.is_empty()).then(|| seen.into_iter().map(|(sign, ranks)| (ranks, sign)).collect())
    };
    let found = told(no_room).filter(|_| may_be_io).or_else(|| told(complaint));
    let Some(signs) = found.filter(|_| diagnosis.outcome != Outcome::Unusable) else { return };
    let earlier = cause.replace(Cause::DiskFull(signs)).map(|earlier| earlier.to_string());
    diagnosis.observed.extend(earlier.filter(|earlier| !diagnosis.summary.contains(earlier)));
    diagnosis.summary = format!("the disk is full; {}", diagnosis.summary);
    diagnosis.signature += " [disk full]";
}

fn no_room(rank: &Rank) -> Option<String> {
    Some(format!("{} has no free space", rank.state.as_ref()?.full_directory.as_ref()?))
}

fn complaint(rank: &Rank) -> Option<String> {
    let reported = rank.first_failure().map(|failure| &failure.reason);
    let recorded = rank.record().into_iter().flat_map(|record| {
        let inner = record.threads.iter().filter_map(|thread| thread.hdf5.as_ref()?.error.as_ref());
        record.past.failures.iter().map(|failure| &failure.reason).chain(inner)
    });
    let mut texts = reported.into_iter().chain(recorded).chain([&rank.output]);
    let symptom =
        texts.find_map(|text| SYMPTOMS.into_iter().find(|symptom| text.contains(symptom)))?;
    Some(format!("an error says \"{symptom}\""))
}
