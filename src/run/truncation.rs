//! What a trace, or the trace that a plan would leave, adds to a trial's diagnosis.

use itertools::Itertools;

use super::Prepared;
use crate::diagnose::{self, Diagnosis, Evidence};
use crate::evidence::outcome::HangKind;
use crate::trace::matching::{self, Defect};
use crate::trace::{Ending, Trace};
use crate::util::text;

/// Amends a diagnosis, and returns notes for the run.
pub fn amend(
    prepared: &Prepared,
    evidence: &Evidence,
    diagnosis: &mut Option<Diagnosis>,
) -> Vec<String> {
    if let Some(diagnosis) =
        diagnosis.as_mut().filter(|it| it.signature.contains("MPI_ERR_TRUNCATE"))
        && let Some(sizes) = truncation(prepared, evidence)
    {
        diagnosis.cause = Some(sizes);
    }
    let Some(trace) = &prepared.trace else { return Vec::new() };
    let ran_out = evidence.ranks_where(|rank| rank.record().is_some_and(diagnose::has_run_out));
    let stuck = trace.ranks_ending(Ending::Stuck);
    let freed =
        ran_out.iter().copied().filter(|rank| stuck.binary_search(rank).is_ok()).collect_vec();
    // A stall is the recorded one only if all who hung then have hung now.
    if diagnosis.as_ref().is_some_and(|it| it.kind == Some(HangKind::Stall))
        && !ran_out.is_empty()
        && (stuck.is_empty() || !freed.is_empty())
    {
        let summary = format!(
            "the trace has no more of {}, for which the others may be waiting",
            text::ranks(&ran_out)
        );
        *diagnosis = Some(Diagnosis::unusable("short trace", summary));
    }
    let short = match &freed[..] {
        _ if !matches!(evidence.ending, diagnose::Ending::Exhausted) => None,
        [] => Some(format!(
            "It passed as far as the trace goes, which stops early on {}.",
            text::ranks(&ran_out)
        )),
        _ => Some(format!(
            "The calls in which {} hung have returned here; the trace goes no further.",
            text::ranks(&freed)
        )),
    };
    short.into_iter().chain(trace.guesses.described().map(|guess| text::sentence(&guess))).collect()
}

/// MPI itself tells neither size.
fn truncation(prepared: &Prepared, evidence: &Evidence) -> Option<String> {
    let find = |trace| match matching::check(trace).ok()?.defect? {
        Defect::Truncation(truncation) => Some(truncation),
        Defect::Deadlock(_) => None,
    };
    if let Some(trace) = &prepared.trace {
        return find(trace).map(|it| format!("{it} ({} and {})", it.sender, it.receiver));
    }
    let hosts = evidence.ranks.iter().map(|rank| rank.host()).collect_vec();
    let host = |rank| hosts.iter().take_while(|&&host| host != hosts[rank as usize]).count() as u32;
    let planned = Trace::of_plan(&prepared.subject.planned()?.plan, "the scenario", &host).ok()?;
    find(&planned).map(|truncation| truncation.to_string())
}
