//! From a trial's evidence to its outcome, signature and cause. Pure.

mod cause;
mod clues;
mod diagnosis;
mod full_disk;
mod graph;
pub mod groups;
mod hang_causes;
mod history;
pub mod hosts;
mod notes;
mod outcome_rules;
mod proof;
mod replay;
pub mod stall;
#[cfg(test)]
pub mod tests;
pub mod timeline;

use std::collections::BTreeSet;

use crate::evidence::outcome::Outcome;
use crate::evidence::{Evidence, FailedHook};
use crate::util::text;
pub use cause::Cause;
pub use clues::Clue;
pub use diagnosis::{Diagnosis, End, is_of_this_version};
pub use groups::Group;
pub use proof::{Proof, has_stirred, waits_for};
pub use replay::Exhaustion;

/// What a trial's evidence comes to. Every trial has one.
#[derive(Debug, Default)]
pub struct Assessment {
    /// `None` for a pass.
    pub diagnosis: Option<Diagnosis>,
    pub clues: BTreeSet<Clue>,
    /// What limits the verdict, in sentences.
    pub notes: Vec<String>,
}

impl Assessment {
    pub fn of(evidence: &Evidence) -> Self {
        let mut assessment = Self::default();
        if let Some(verdict) = outcome_rules::apply(evidence) {
            assessment.clues = clues::clues(evidence, &verdict.diagnosis, verdict.cause.as_ref());
            assessment.diagnosis = Some(verdict.into_diagnosis());
        }
        if assessment.outcome() != Outcome::Unusable {
            assessment.notes.extend(notes::blind_spot(evidence).map(String::from));
        }
        assessment.notes.extend(replay::note(evidence));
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

/// Where the ranks of a running job are, and what stands in the way of a proof.
pub fn whereabouts(evidence: &Evidence) -> String {
    let places = hang_causes::waits(&groups::by_backtrace(evidence));
    text::join([places].into_iter().chain(hang_causes::doubts(evidence)), "; ")
}
