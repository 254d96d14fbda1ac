//! From a trial's evidence to its outcome, signature and cause. Pure.

mod cause;
mod clues;
mod diagnosis;
mod end_causes;
mod full_disk;
mod graph;
pub mod groups;
mod hang;
mod hang_causes;
mod history;
pub mod hosts;
pub mod mistakes;
mod notes;
mod outcome_rules;
mod proof;
mod relevance;
mod replay;
pub mod stall;
#[cfg(test)]
pub mod tests;
pub mod timeline;

use std::collections::BTreeSet;

use crate::evidence::mistake::Mistake;
use crate::evidence::outcome::Outcome;
use crate::evidence::record::HistoryRequest;
use crate::evidence::{Ending, Evidence, FailedHook, Liveness, Rank, RankState};
use crate::util::text;
pub use cause::Cause;
pub use clues::Clue;
pub use diagnosis::{Diagnosis, End, have_one_version};
pub use groups::Group;
pub use proof::{Proof, has_stirred, may_copy, waits_for};
pub use replay::Exhaustion;

/// What a trial's evidence comes to. Every trial has one.
#[derive(Debug, Default)]
pub struct Assessment {
    /// `None` for a pass.
    pub diagnosis: Option<Diagnosis>,
    pub clues: BTreeSet<Clue>,
    /// The call of HDF5's high-level library in which the ranks have diverged, though all gave it the same arguments.
    pub diverged_in: Option<String>,
    /// The gravest first.
    pub mistakes: Vec<Mistake>,
    /// What limits the verdict, in sentences.
    pub notes: Vec<String>,
}

impl Assessment {
    pub fn of(evidence: &Evidence) -> Self {
        let verdict = outcome_rules::apply(evidence);
        let mut assessment = Self {
            mistakes: mistakes::verdict::all(evidence, verdict.as_ref()),
            ..Self::default()
        };
        if let Some(verdict) = verdict {
            assessment.clues = clues::clues(evidence, &verdict.diagnosis, verdict.cause.as_ref());
            if let Some(Cause::DivergedInLibrary { same_call, .. }) = &verdict.cause {
                assessment.diverged_in = same_call.clone();
            }
            assessment.diagnosis = Some(verdict.into_diagnosis());
        }
        if assessment.outcome() != Outcome::Unusable {
            assessment.notes.extend(notes::blind_spot(evidence).map(String::from));
        } else {
            assessment.notes.extend(notes::own_hdf5(evidence));
        }
        assessment
            .notes
            .extend(notes::unread_python(evidence).filter(|_| assessment.diagnosis.is_some()));
        assessment
            .notes
            .extend(replay::note(evidence).into_iter().chain(notes::unchecked(evidence)));
        assessment
    }

    /// The assessment of a trial that was never launched, since its `--setup` command failed.
    pub fn without_launch(setup: &FailedHook) -> Self {
        Self {
            diagnosis: Some(outcome_rules::failed_hook(setup).into_diagnosis()),
            ..Self::default()
        }
    }

    pub fn outcome(&self) -> Outcome {
        self.diagnosis.as_ref().map_or(Outcome::Pass, |diagnosis| diagnosis.outcome)
    }

    pub fn signature(&self) -> Option<String> {
        self.diagnosis.as_ref().map(|diagnosis| diagnosis.signature.clone())
    }
}

/// What there is to say about a running job that is still: where its ranks are, why that is likely to be, and what stands
/// in the way of a proof.
pub fn silence(evidence: &Evidence) -> String {
    let (groups, likely) = (groups::by_backtrace(evidence), graph::likely(&evidence.records()));
    let lines =
        groups::merge(&groups, Group::line).into_iter().filter(|(line, _)| !line.is_empty());
    let lines = lines.map(|(line, ranks)| format!("{}{line}", text::ranks(&ranks)));
    let lead = if likely.is_some() { "a deadlock is likely: " } else { "" };
    let cause = hang_causes::explain(evidence, likely.as_ref()).cause;
    let cause = cause.map(|cause| format!("its cause would be: {}", cause.explained()));
    let more = [Some(text::some_of(lines)), cause]
        .into_iter()
        .flatten()
        .chain(hang_causes::doubts(evidence));
    let more =
        more.filter(|words| !words.is_empty()).map(|words| format!(" {}", text::sentence(&words)));
    format!("{lead}{}.{}", hang_causes::waits(&groups), text::join(more, ""))
}

/// What the ranks of a job with this ending have yet to tell of their histories, for its cause to be found.
pub fn missing_history(
    ending: &Ending,
    states: impl FnOnce() -> Vec<Option<RankState>>,
) -> Option<HistoryRequest> {
    let deadlock = match ending {
        Ending::Deadlocked(waits_for) => Some(waits_for),
        Ending::OutOfTime(Liveness::Stalled(_) | Liveness::Uncertain(..)) => None,
        _ => return None,
    };
    let ranks = states().into_iter().map(|state| Rank { state, ..Rank::default() }).collect();
    let evidence = Evidence::new(ending.clone(), ranks);
    let likely = deadlock.is_none().then(|| graph::likely(&evidence.records())).flatten();
    history::missing(&evidence, &hang_causes::involved(&evidence, deadlock.or(likely.as_ref())))
}
