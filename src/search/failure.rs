//! A failure, as far as a search needs to tell it from others and to be steered by it.

use std::collections::BTreeSet;

use crate::diagnose::{Clue, Diagnosis};
use crate::evidence::event::Stage;
use crate::evidence::outcome::{Blame, Outcome};
use crate::util::text;

#[derive(Clone, Debug)]
pub struct Failure {
    pub outcome: Outcome,
    pub signature: String,
    /// The errors within the calls that ranks are stuck in, or else the signature. Two races can end
    /// in the same calls, and one race in different calls.
    pub key: String,
    pub summary: String,
    /// The same in fewer words.
    pub gist: String,
    pub clues: BTreeSet<Clue>,
    /// Its cause, if that is the program's own mistake.
    pub mistake: Option<String>,
}

impl Failure {
    pub fn of(diagnosis: &Diagnosis, clues: &BTreeSet<Clue>) -> Self {
        let Diagnosis { outcome, signature, summary, groups, .. } = diagnosis;
        let errors: BTreeSet<_> =
            groups.iter().filter_map(|group| group.error.as_deref()).collect();
        let places: BTreeSet<_> = groups.iter().filter_map(|group| group.calls()).collect();
        let numberless = text::join(&errors, "; ").replace(|c: char| c.is_ascii_digit(), "");
        let gist = match (outcome, errors.first(), &diagnosis.bare_cause) {
            (Outcome::Hang, Some(error), _) => (*error).into(),
            (Outcome::Hang, ..) if !places.is_empty() => text::join(places, " against "),
            (Outcome::Error, _, Some(cause)) if let Some(call) = places.first() => {
                format!("{call}: {cause}")
            }
            (Outcome::Corrupt, ..) if let Some(first) = diagnosis.damage.first() => {
                let verb = if first.stage == Stage::Received { "arrives" } else { "reads back" };
                format!("{} {verb} wrong", first.dataset)
            }
            _ => summary.clone(),
        };
        Self {
            outcome: *outcome,
            signature: signature.clone(),
            key: if errors.is_empty() {
                signature.clone()
            } else {
                format!("{outcome}: {numberless}")
            },
            summary: summary.clone(),
            gist,
            clues: clues.clone(),
            mistake: diagnosis
                .cause
                .clone()
                .filter(|_| diagnosis.blame == Some(Blame::Application)),
        }
    }

    /// The failure with a stricter key, so that it equals another only if the signature does too.
    pub fn exactly(self) -> Self {
        Self { key: format!("{} {}", self.signature, self.key), ..self }
    }

    pub fn unusable(reason: String) -> Self {
        Self::of(&Diagnosis::unusable("no launch", reason), &BTreeSet::new())
    }
}
