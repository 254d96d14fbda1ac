//! One way in which a run's trials have failed.

use serde::{Deserialize, Serialize};

use crate::diagnose::Diagnosis;
use crate::evidence::backtrace::Source;
use crate::evidence::outcome::Outcome;
use crate::util::text;

/// The failing trials that share a signature, explained through one of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub count: u64,
    /// The number of the trial that is described, and where its files are.
    pub trial: u32,
    pub directory: String,
    pub backtraces: Vec<BacktraceFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BacktraceFile {
    pub rank: u32,
    #[serde(default)]
    pub host: Option<String>,
    pub source: Source,
    pub path: String,
}

impl Finding {
    pub(super) fn has_gdb(&self) -> bool {
        self.backtraces.iter().any(|backtrace| backtrace.source == Source::Gdb)
    }

    /// The finding's heading, such as `hang (stall) in 19 trials`.
    pub fn title(&self) -> String {
        let Diagnosis { outcome, kind, .. } = self.diagnosis;
        let kind = kind.map(|kind| format!(" ({kind})")).unwrap_or_default();
        format!("{outcome}{kind} in {}", text::count(self.count, "trial"))
    }

    /// The cause, unless the summary has said it already.
    pub fn further_cause(&self) -> Option<&str> {
        self.diagnosis.cause.as_deref().filter(|cause| !self.diagnosis.summary.contains(cause))
    }

    /// What the program or the launcher has said itself, each with its label.
    pub fn quotes(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let Diagnosis { exception, last_output, .. } = &self.diagnosis;
        let quotes = [("exception", exception), ("last output", last_output)];
        quotes.into_iter().filter_map(|(label, words)| Some((label, words.as_deref()?)))
    }

    /// The cause, or else the last output.
    pub fn details(&self) -> Option<&str> {
        self.further_cause().or(self.diagnosis.last_output.as_deref())
    }

    /// What to call the cause. A hang's is never more than an inference, and may be unknown.
    pub fn cause_heading(&self) -> Option<&'static str> {
        match (self.diagnosis.outcome, self.further_cause()) {
            (Outcome::Hang, Some(_)) => Some("cause (inferred):"),
            (Outcome::Hang, None) => Some("cause unknown"),
            (_, cause) => cause.map(|_| "cause:"),
        }
    }
}
