//! What `capture` made of a program.

use serde::{Deserialize, Serialize};

use super::prose::Prose;
use super::search_summary::SearchSummary;
use crate::evidence::outcome::{Counts, Outcome};

#[derive(Serialize, Deserialize)]
pub struct Captured {
    pub summary: String,
    #[serde(flatten)]
    pub search_summary: SearchSummary,
    /// The file; `None` if the program couldn't be written as a scenario.
    pub scenario: Option<String>,
    /// Whether the scenario has been seen to end as the program did.
    pub faithful: bool,
    /// Of the program's trial that was captured.
    pub outcome: Outcome,
    pub left_out: Vec<String>,
    /// The trials of the program, and of the scenario.
    pub original_counts: Counts,
    pub counts: Counts,
    /// The command to go on with.
    pub next: Option<String>,
}

impl Captured {
    pub(super) fn in_words(&self) -> Prose {
        let (title, details) = self.summary.split_once('\n').unwrap_or((&self.summary, ""));
        let mut prose = Prose::titled(title);
        if !details.is_empty() {
            prose.listing(details);
        }
        if !self.left_out.is_empty() {
            prose.paragraph("Left out:").list(self.left_out.iter().cloned());
        }
        prose.append(self.search_summary.footer());
        for (label, value) in [("YAML", &self.scenario), ("Next", &self.next)] {
            value.iter().for_each(|value| _ = prose.field(label, value));
        }
        prose
    }
}
