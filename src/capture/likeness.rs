//! Tells whether a scenario has ended as the program did that it was made of.

use std::collections::BTreeSet;

use super::communicators::mpi_verb;
use super::translate::CLOSING_CALLS;
use crate::diagnose::{Assessment, Group};
use crate::evidence::Evidence;
use crate::evidence::call_log::family;
use crate::evidence::mistake::Rule;
use crate::evidence::outcome::Outcome;

/// How a trial has ended, without what depends on the language that it was written in.
#[derive(Clone, Debug)]
pub struct Likeness {
    pub outcome: Outcome,
    /// The HDF5 and the MPI call that ranks are stuck or have failed in. Of a hang, it has those in HDF5 if there are any.
    places: BTreeSet<(Option<String>, Option<String>)>,
    /// See [`Assessment::diverged_in`]. Where the ranks then end up is a matter of chance.
    diverged_in: Option<String>,
    /// The rules that it has broken, the gravest first.
    rules: Vec<Rule>,
}

impl Likeness {
    pub fn of(assessment: &Assessment, evidence: Option<&Evidence>) -> Self {
        let groups = assessment.diagnosis.iter().flat_map(|found| &found.groups);
        // Where the others are when one rank fails is a matter of chance.
        let has_failed = |group: &Group| group.ended.is_some() || group.error.is_some();
        let takes_all = assessment.outcome() == Outcome::Hang || !groups.clone().any(has_failed);
        let groups = groups.filter(|group| takes_all || has_failed(group));
        let is_in_hdf5 = assessment.outcome() == Outcome::Hang
            && groups.clone().any(|group| group.hdf5_call.is_some());
        let place = |Group { hdf5_call, mpi_call, .. }: &Group| match hdf5_call {
            Some(call) => Some((Some(step_of(call).into()), mpi_call.clone())),
            None if is_in_hdf5 => None,
            None => Some((None, Some(mpi_step_of(mpi_call.as_deref()?).into()))),
        };
        let mistakes = evidence.iter().flat_map(|evidence| &evidence.check.mistakes);
        Self {
            outcome: assessment.outcome(),
            places: groups.filter_map(place).collect(),
            diverged_in: assessment.diverged_in.clone(),
            rules: mistakes.map(|it| it.rule).collect(),
        }
    }

    pub fn unusable() -> Self {
        Self {
            outcome: Outcome::Unusable,
            places: BTreeSet::new(),
            diverged_in: None,
            rules: Vec::new(),
        }
    }

    pub fn is_shown_by(&self, scenario: &Self) -> bool {
        match self.outcome {
            Outcome::Unusable | Outcome::Timeout => false,
            // A scenario's mistakes don't change its outcome.
            Outcome::Misuse => self.rules.first().is_some_and(|rule| scenario.rules.contains(rule)),
            outcome if outcome != scenario.outcome => false,
            Outcome::Pass | Outcome::Corrupt => true,
            _ if self.diverged_in.is_some() => self.diverged_in == scenario.diverged_in,
            Outcome::Hang => !self.places.is_empty() && self.places == scenario.places,
            // One rank's failure brings on others' by chance.
            _ => !self.places.is_disjoint(&scenario.places),
        }
    }
}

/// What is the same for the calls that one step can stand for.
fn step_of(call: &str) -> &str {
    match family(call) {
        call if CLOSING_CALLS.contains(&call) => "close",
        "H5Oopen" | "H5Gopen" | "H5Dopen" => "open",
        call => call,
    }
}

fn mpi_step_of(call: &str) -> &str {
    let name = call.to_lowercase();
    if ["send", "recv", "probe", "wait"].iter().any(|part| name.contains(part)) {
        return "message";
    }
    mpi_verb(call).filter(|&verb| verb != "barrier").unwrap_or(call)
}
