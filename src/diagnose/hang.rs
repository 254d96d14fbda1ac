//! The verdict on a job that has hung.

use itertools::Itertools;

use super::diagnosis::Verdict;
use super::end_causes::first_failures;
use super::outcome_rules::liveness;
use super::{Cause, Diagnosis, Group, graph, groups, hang_causes};
use crate::evidence::outcome::{HangKind, Outcome};
use crate::evidence::{Ending, Evidence, Liveness};

pub fn hang(evidence: &Evidence) -> Option<Verdict> {
    let (kind, deadlock, lead) = match (&evidence.ending, liveness(evidence)) {
        (Ending::Deadlocked(waits_for), _) => (HangKind::Deadlock, Some(waits_for), String::new()),
        (_, Some(stalled @ Liveness::Stalled(_))) => {
            (HangKind::Stall, None, format!("{stalled}: "))
        }
        _ => return None,
    };
    let groups = groups::by_backtrace(evidence);
    // Ranks outside a deadlock may be anywhere, and differently so in each trial.
    let core = deadlock.map(graph::core);
    let among = |ranks: &dyn Fn(&u32) -> bool| {
        groups.iter().filter(|group| group.ranks.iter().any(ranks)).cloned().collect::<Vec<_>>()
    };
    let is_core = |rank: &u32| core.as_ref().is_none_or(|core| core.binary_search(rank).is_ok());
    let involved = among(&|rank| {
        is_core(rank) || deadlock.is_some_and(|deadlock| deadlock.contains_key(rank))
    });

    let likely = deadlock.is_none().then(|| graph::likely(&evidence.records())).flatten();
    let mut explanation = hang_causes::explain(evidence, deadlock.or(likely.as_ref()));
    explanation
        .observed
        .extend(deadlock.map_or_else(|| hang_causes::doubts(evidence), |_| Vec::new()));
    let diagnosis = Diagnosis {
        signature: signature(kind, &among(&is_core), explanation.cause.as_ref()),
        kind: Some(kind),
        observed: explanation.observed,
        first_difference: explanation.difference,
        groups,
        ..Diagnosis::new(Outcome::Hang, [""], lead + &hang_causes::waits(&involved))
    };
    Some(diagnosis.because(explanation.cause.or_else(|| first_failures(evidence))))
}

/// The signature of a hang with these groups at its core. Version 2 is for one that comes through a library. It has the
/// program's call, since the library's own may differ from trial to trial; as may all that follows once ranks have diverged.
fn signature(kind: HangKind, core: &[Group], cause: Option<&Cause>) -> String {
    let (version, places) = match cause {
        Some(Cause::DivergedInLibrary { origin, same_call, .. }) => {
            (2, Vec::from_iter(same_call.clone().or(origin.library_call.clone())))
        }
        _ if core.iter().all(|group| group.library_call().is_none()) => {
            (1, core.iter().map(Group::plain_place).collect())
        }
        _ => (
            2,
            core.iter().map(|it| it.library_call().map_or(it.plain_place(), Into::into)).collect(),
        ),
    };
    let class = cause.and_then(Cause::class).map(|class| format!("; {class}")).unwrap_or_default();
    format!("v{version}:hang:{} [{kind}{class}]", places.iter().sorted().dedup().join(" | "))
}
