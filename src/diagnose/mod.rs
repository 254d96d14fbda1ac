//! From a trial's evidence to its outcome, signature and explanation. Pure.

mod evidence;
mod exhaustion;
mod explain;
mod graph;
pub mod groups;
mod history;
pub mod hosts;
mod proof;
mod rules;
mod space;
pub mod stall;
#[cfg(test)]
pub mod tests;
pub mod timeline;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::evidence::event::Damage;
use crate::evidence::outcome::{HangKind, Outcome};
use crate::protocol::shared_state::doubt;
use crate::util::os::Exit;
use crate::util::text;
pub use evidence::{Absence, Ending, Evidence, Intent, Rank};
pub use exhaustion::{Exhaustion, has_run_out};
pub use explain::waits as places;
pub use graph::WaitsFor;
pub use groups::Group;
pub use proof::{Proof, has_stirred, waits_for};
pub use rules::diagnose;

/// Changes whenever the same failure would get another signature.
const SIGNATURE_VERSION: &str = "v1";

/// Whether two signatures can be compared at all.
pub fn is_of_this_version(signature: &str) -> bool {
    signature.split(':').next() == Some(SIGNATURE_VERSION)
}

/// What went wrong in a trial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub outcome: Outcome,
    pub kind: Option<HangKind>,
    /// Equal for trials that failed in the same way, whichever ranks did what.
    pub signature: String,
    /// What was observed: in a sentence, and then further facts.
    pub summary: String,
    pub observed: Vec<String>,
    /// What is inferred from that.
    pub cause: Option<String>,
    pub first_difference: Option<history::Difference>,
    pub groups: Vec<Group>,
    pub timeline: Vec<timeline::Lane>,
    pub damage: Vec<Damage>,
    pub ends: Vec<End>,
    #[serde(default)]
    pub hosts: Vec<hosts::Host>,
}

/// How some ranks failed at their end, whatever the launcher made of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub ranks: Vec<u32>,
    #[serde(flatten)]
    pub exit: Exit,
}

impl Diagnosis {
    pub fn new(
        outcome: Outcome,
        traits: impl IntoIterator<Item = impl Into<String>>,
        summary: String,
    ) -> Self {
        let traits: BTreeSet<String> = traits.into_iter().map(Into::into).collect();
        Self {
            outcome,
            kind: None,
            signature: format!("{SIGNATURE_VERSION}:{outcome}:{}", text::join(traits, " | ")),
            summary,
            observed: Vec::new(),
            cause: None,
            first_difference: None,
            groups: Vec::new(),
            timeline: Vec::new(),
            damage: Vec::new(),
            ends: Vec::new(),
            hosts: Vec::new(),
        }
    }

    /// The summary, less the errors that a deadlock's cause goes on to quote.
    pub fn brief(&self) -> String {
        let is_quoted =
            |error: &String| self.cause.as_ref().is_some_and(|cause| cause.contains(error));
        let mut errors =
            self.groups.iter().flat_map(|group| &group.error).filter(|error| is_quoted(error));
        errors
            .next()
            .map_or(self.summary.clone(), |error| self.summary.replace(&format!(" ({error})"), ""))
    }

    /// Where these ranks were, if the job had several hosts.
    pub fn hosts_of(&self, ranks: &[u32]) -> Option<String> {
        (self.hosts.len() > 1).then(|| text::few(hosts::having(&self.hosts, ranks)))
    }

    pub fn unusable(class: &str, summary: String) -> Self {
        Self::new(Outcome::Unusable, [class], summary)
    }

    /// Takes the cause from what a process last printed, unless one is known or it printed nothing.
    pub fn citing(self, output: &str) -> Self {
        Self { cause: self.cause.or((!output.is_empty()).then(|| output.into())), ..self }
    }
}

/// What the recorder couldn't see in this trial, if that limits the verdict or the explanation.
pub fn blind_spot(evidence: &Evidence) -> Option<&'static str> {
    let has_run = |rank: &Rank| rank.status.as_ref().is_some_and(|status| status.pid != 0);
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

/// Where the ranks of a running job are, and what stands in the way of a proof.
pub fn whereabouts(evidence: &Evidence) -> String {
    let places = explain::waits(&groups::by_backtrace(evidence));
    text::join([places].into_iter().chain(explain::doubts(evidence)), "; ")
}
