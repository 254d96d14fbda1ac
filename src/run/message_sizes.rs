//! Finds the sizes of a message that was too long for its receive, since MPI itself tells neither.

use itertools::Itertools;

use super::Prepared;
use crate::evidence::Rank;
use crate::trace::Trace;
use crate::trace::matching::{self, Defect};

/// The sizes in words, from the subject's trace or plan; `None` unless a step has failed in that way.
pub fn sizes(prepared: &Prepared, ranks: &[Rank]) -> Option<String> {
    ranks.iter().filter_map(Rank::first_failure).find(|it| it.class == "MPI_ERR_TRUNCATE")?;
    let find = |trace| match matching::check(trace).ok()?.defect? {
        Defect::Truncation(truncation) => Some(truncation),
        Defect::Deadlock(_) => None,
    };
    if let Some(trace) = &prepared.trace {
        return find(trace).map(|it| format!("{it} ({} and {})", it.sender, it.receiver));
    }
    let hosts = ranks.iter().map(Rank::host).collect_vec();
    let host = |rank| hosts.iter().take_while(|&&host| host != hosts[rank as usize]).count() as u32;
    let planned = Trace::of_plan(&prepared.subject.planned()?.plan, "the scenario", &host).ok()?;
    find(&planned).map(|truncation| truncation.to_string())
}
