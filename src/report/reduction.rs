//! What `reduce` found.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::prose::Prose;
use super::search_summary::{Original, SearchSummary};
use crate::evidence::outcome::Counts;
use crate::scenario::{Scenario, plan};
use crate::search::trials::Tally;
use crate::search::{Failure, Rate};
use crate::util::text;

#[derive(Serialize, Deserialize)]
pub struct Reduced {
    pub summary: String,
    #[serde(flatten)]
    pub search_summary: SearchSummary,
    pub original: Original,
    /// The files; `None` if there was no failure to follow.
    pub scenario: Option<String>,
    pub c: Option<String>,
    signature: Option<String>,
    pub before: Option<Size>,
    pub after: Option<Size>,
    /// The result's trials, and how often they had the same failure.
    pub counts: Counts,
    rate: Option<Rate>,
    pub perturbed: bool,
    pub cuts: Vec<String>,
    pub candidates: usize,
    /// The scenario itself.
    text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Size {
    ranks: u32,
    datasets: u64,
    /// As they are written: a loop's count once.
    steps: usize,
}

impl Size {
    pub fn of(scenario: &Scenario) -> Self {
        let steps = plan::actions(&scenario.plan.steps).len();
        Self { ranks: scenario.plan.ranks, datasets: scenario.dry_run.datasets, steps }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [ranks, datasets] =
            [text::count(self.ranks, "rank"), text::count(self.datasets, "dataset")];
        write!(f, "{ranks}, {datasets} and {}", text::count(self.steps, "step"))
    }
}

impl Reduced {
    pub fn new(search_summary: SearchSummary, trials: &Tally) -> Self {
        let original = Original::of(trials);
        let (
            scenario,
            c,
            signature,
            before,
            after,
            counts,
            rate,
            perturbed,
            cuts,
            candidates,
            text,
        ) = Default::default();
        let summary = original.obstacle(&search_summary.subject.name).unwrap_or_default();
        Self {
            summary,
            search_summary,
            original,
            scenario,
            c,
            signature,
            before,
            after,
            counts,
            rate,
            perturbed,
            cuts,
            candidates,
            text,
        }
    }

    pub fn conclude(
        &mut self,
        failure: &Failure,
        trials: &Tally,
        [before, after]: [Size; 2],
        [scenario, c]: [String; 2],
        text: &str,
    ) {
        let (name, outcome) = (&self.search_summary.subject.name, failure.outcome);
        self.summary = match self.cuts.len() {
            0 => format!(
                "No smaller form of {name} was seen to have the same {outcome}; it has {after}."
            ),
            _ if after == before => format!(
                "{name} has the same {outcome} with smaller sizes or fewer settings; it still has {after}."
            ),
            _ => format!("{name} has the same {outcome} with {after}, down from {before}."),
        };
        (self.scenario, self.c, self.signature) =
            (Some(scenario), Some(c), Some(failure.signature.clone()));
        (self.before, self.after, self.counts) = (Some(before), Some(after), trials.counts());
        self.rate = (!trials.0.is_empty())
            .then(|| Rate::new(trials.hits(failure) as u64, trials.0.len() as u64));
        self.text = text.into();
    }
}

impl Reduced {
    pub(super) fn in_words(&self) -> Prose {
        let mut prose = Prose::titled(&self.summary);
        let (Some(scenario), Some(c)) = (&self.scenario, &self.c) else {
            prose.append(self.search_summary.footer());
            return prose;
        };
        prose.code("yaml", &self.text).paragraphs(self.rate.map(|rate| {
            let noun = if self.perturbed { "perturbed trial" } else { "trial" };
            let (trials, on) = (text::count(rate.trials, noun), self.search_summary.libraries());
            format!("It showed in {} of {trials} on {on}: {rate}.", rate.failures)
        }));
        prose.paragraphs(self.perturbed.then_some(
            "It needs delays to show often, and the C has none: run that with --perturb too.",
        ));
        let mut cuts = Prose::default();
        cuts.list(self.cuts.iter().cloned());
        prose.fold(format!("The cuts that were kept, of {}", self.candidates), cuts);
        prose.append(self.search_summary.footer());
        prose
            .field("YAML", self.search_summary.shown(scenario))
            .field("C", self.search_summary.shown(c));
        let flags = if self.perturbed { &["--perturb"][..] } else { &[] };
        prose.field("Next", self.search_summary.suggestion(scenario, flags));
        prose
    }
}
