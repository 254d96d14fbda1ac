//! What the reports of `fix`, `reduce` and `explore` have in common.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::prose::Prose;
use super::{Stack, State, Subject};
use crate::evidence::outcome::{Counts, Outcome};
use crate::search::Rate;
use crate::search::trials::{Pace, Tally};
use crate::util::{ExitStatus, text};

#[derive(Serialize, Deserialize)]
pub struct SearchSummary {
    pub state: State,
    pub subject: Subject,
    pub ranks: u32,
    pub stack: Option<Stack>,
    /// Whether the subject couldn't be run at all.
    #[serde(skip)]
    pub is_unusable: bool,
    pub launches: u64,
    pub seconds: f64,
    pub notes: Vec<String>,
    pub directory: String,
}

impl SearchSummary {
    pub fn status(&self, has_answer: bool) -> ExitStatus {
        match (has_answer, self.is_unusable) {
            (true, _) => ExitStatus::Success,
            (false, true) => ExitStatus::Unusable,
            (false, false) => ExitStatus::Failure,
        }
    }

    /// The libraries in words, such as `HDF5 1.10.8 and Open MPI 4.1.4`.
    pub fn libraries(&self) -> String {
        let versions = text::join(self.stack.iter().flat_map(Stack::versions), " and ");
        if versions.is_empty() { "this stack".into() } else { versions }
    }

    /// A file of the search's, as the user would type it.
    pub fn shown(&self, path: &str) -> String {
        let name = std::path::Path::new(path).file_name().unwrap_or_default();
        crate::util::os::lossy(std::path::Path::new(&self.directory).join(name))
    }

    /// The command that runs a scenario which the search has written.
    pub fn suggestion(&self, scenario: &str, flags: &[&str]) -> String {
        let scenario = self.shown(scenario);
        let mut words = vec!["h5repro", "run", &scenario];
        if let Some(stack) = self.stack.as_ref().filter(|stack| stack.name != "system") {
            words.extend(["--stack", &stack.name]);
        }
        words.extend(flags);
        text::shell_line(words)
    }

    /// The notes, and how the search ended.
    pub fn footer(&self) -> Prose {
        let took = humantime::format_duration(Duration::from_secs(self.seconds.round() as u64));
        let ending = match self.state {
            State::OutOfTime => "The time ran out; --budget gives it more",
            State::Finished => "It finished",
            State::Running | State::Interrupted => "It was interrupted",
        };
        let (trials, mut prose) = (text::count(self.launches, "trial"), Prose::default());
        prose.notes(&self.notes).paragraph(format!("{ending} ({trials}, {took})."));
        prose.field("Files", &self.directory);
        prose
    }
}

/// How the subject did as it was given.
#[derive(Serialize, Deserialize)]
pub struct Original {
    pub outcome: Outcome,
    pub counts: Counts,
    pub failure_rate: Option<Rate>,
    /// How many of the trials had delays.
    pub perturbed: usize,
    /// Of its worst failure.
    pub signature: Option<String>,
    pub summary: Option<String>,
}

impl Original {
    pub fn of(tally: &Tally) -> Self {
        let (counts, worst) = (tally.counts(), tally.failures().first().copied());
        Self {
            outcome: counts.outcome(),
            failure_rate: Rate::of(&counts),
            counts,
            perturbed: tally.at(Pace::Perturbed).count(),
            signature: worst.map(|failure| failure.signature.clone()),
            summary: worst.map(|failure| failure.summary.clone()),
        }
    }

    /// Why there was nothing to search for; `None` if it has failed.
    pub fn obstacle(&self, name: &str) -> Option<String> {
        let trials = text::count(self.counts.usable(), "trial");
        match (self.counts.of(Outcome::Pass), self.counts.usable(), &self.summary) {
            (_, 0, Some(reason)) => Some(format!("{name} could not be tested: {reason}")),
            (_, 0, None) => Some(format!("No trial of {name} finished.")),
            (passes, all, _) if passes == all => Some(format!(
                "{name} did not fail in {trials}, {} of them perturbed. A larger --repeat looks for a rarer failure.",
                self.perturbed
            )),
            _ => None,
        }
    }
}
