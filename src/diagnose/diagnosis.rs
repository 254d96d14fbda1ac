//! What a report says about a failed trial.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::groups::Group;
use super::{Cause, history, hosts, timeline};
use crate::evidence::event::Damage;
use crate::evidence::outcome::{Blame, HangKind, Outcome};
use crate::util::os::Exit;
use crate::util::text;

/// Whether two signatures can be compared at all. The same failure never has two signatures of one version.
pub fn have_one_version(signature: &str, other: &str) -> bool {
    signature.split(':').next() == other.split(':').next()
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
    /// What is inferred from that: the wording of a [`Cause`].
    pub cause: Option<String>,
    /// The same without what a known error means.
    #[serde(skip)]
    pub bare_cause: Option<String>,
    pub cause_kind: Option<String>,
    pub blame: Option<Blame>,
    /// The type and the message of the exception that is the cause.
    pub exception: Option<String>,
    /// What a process last printed, where no cause is known. It may have nothing to do with the failure.
    pub last_output: Option<String>,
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
    /// The user's line at which some ranks are: the first that the cause names, if it names any.
    pub fn source(&self) -> Option<&String> {
        let place = |line: &&String| self.cause.as_ref().and_then(|cause| cause.find(*line));
        let lines = self.groups.iter().flat_map(|group| &group.origin.source);
        lines.min_by_key(|line| place(line).unwrap_or(usize::MAX))
    }

    pub fn new(
        outcome: Outcome,
        traits: impl IntoIterator<Item = impl Into<String>>,
        summary: String,
    ) -> Self {
        let traits: BTreeSet<String> = traits.into_iter().map(Into::into).collect();
        Self {
            outcome,
            kind: None,
            signature: format!("v1:{outcome}:{}", text::join(traits, " | ")),
            summary,
            observed: Vec::new(),
            cause: None,
            bare_cause: None,
            cause_kind: None,
            blame: None,
            exception: None,
            last_output: None,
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

    /// Whether it is a hang that nothing explains but a fault in HDF5 or MPI.
    pub fn is_suspected_of_library(&self) -> bool {
        let has_error = self.groups.iter().any(|group| group.error.is_some());
        self.kind.is_some() && self.blame == Some(Blame::Library) && !has_error
    }

    /// Where these ranks were, if the job had several hosts.
    pub fn hosts_of(&self, ranks: &[u32]) -> Option<String> {
        (self.hosts.len() > 1).then(|| text::few(hosts::having(&self.hosts, ranks)))
    }

    pub fn unusable(class: &str, summary: String) -> Self {
        Self::new(Outcome::Unusable, [class], summary)
    }
}

/// What a rule finds: a diagnosis, with its cause not yet put into words.
pub struct Verdict {
    pub diagnosis: Diagnosis,
    pub cause: Option<Cause>,
}

impl Verdict {
    pub fn into_diagnosis(self) -> Diagnosis {
        let Some(cause) = self.cause else { return self.diagnosis };
        let exception = match &cause {
            Cause::Exception(raised) if !raised.message.is_empty() => {
                Some(format!("{}: {}", raised.kind, raised.message))
            }
            _ => None,
        };
        Diagnosis {
            cause: Some(cause.explained()),
            bare_cause: Some(cause.to_string()),
            cause_kind: Some(<&str>::from(&cause).into()),
            blame: cause.blame(),
            exception,
            // What `--verify` has said is still worth reading.
            last_output: self
                .diagnosis
                .last_output
                .filter(|_| self.diagnosis.outcome == Outcome::Corrupt),
            ..self.diagnosis
        }
    }
}

impl Diagnosis {
    pub(super) fn because(self, cause: Option<Cause>) -> Verdict {
        Verdict { diagnosis: self, cause }
    }

    /// A verdict with no cause, and with what a process last printed.
    pub(super) fn citing(self, output: &str) -> Verdict {
        Self { last_output: (!output.is_empty()).then(|| output.into()), ..self }.because(None)
    }
}
