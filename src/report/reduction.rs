//! What `reduce` found, as `report.json` and as text.

use std::fmt;

use serde::Serialize;

use super::inquiry::{Inquiry, Original, listing, paragraph};
use crate::outcome::Counts;
use crate::plan;
use crate::scenario::Scenario;
use crate::search::trials::Tally;
use crate::search::{Failure, Rate};
use crate::text;

#[derive(Serialize)]
pub struct Reduced {
    summary: String,
    #[serde(flatten)]
    pub inquiry: Inquiry,
    original: Original,
    /// The files; `None` if there was no failure to follow.
    pub scenario: Option<String>,
    c: Option<String>,
    signature: Option<String>,
    before: Option<Size>,
    after: Option<Size>,
    /// The result's trials, and how often they had the same failure.
    counts: Counts,
    rate: Option<Rate>,
    pub perturbed: bool,
    pub cuts: Vec<String>,
    pub candidates: usize,
    #[serde(skip)]
    text: String,
}

#[derive(Clone, Copy, Serialize)]
pub struct Size {
    ranks: u32,
    datasets: u64,
    /// As they are written: a loop's count once.
    steps: usize,
}

impl Size {
    pub fn of(scenario: &Scenario) -> Self {
        let steps = plan::actions(&scenario.plan.steps).len();
        Self { ranks: scenario.plan.ranks, datasets: scenario.survey.datasets, steps }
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
    pub fn new(inquiry: Inquiry, trials: &Tally) -> Self {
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
        let summary = original.obstacle(&inquiry.subject.name).unwrap_or_default();
        Self {
            summary,
            inquiry,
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
        let (name, outcome) = (&self.inquiry.subject.name, failure.outcome);
        self.summary = match self.cuts.len() {
            0 => format!(
                "No smaller form of {name} was seen to have the same {outcome}; it has {after}."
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

impl fmt::Display for Reduced {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        paragraph(f, &self.summary)?;
        let (Some(scenario), Some(c)) = (&self.scenario, &self.c) else {
            return self.inquiry.footer(f);
        };
        listing(f, &self.text)?;
        if let Some(rate) = self.rate {
            let trials =
                text::count(rate.trials, if self.perturbed { "perturbed trial" } else { "trial" });
            let on = self.inquiry.libraries();
            paragraph(f, &format!("It showed in {} of {trials} on {on}: {rate}.", rate.failures))?;
        }
        if self.perturbed {
            paragraph(
                f,
                "It needs delays to show often, and the C has none: run that with --perturb too.",
            )?;
        }
        if f.alternate() {
            let cuts: String = self.cuts.iter().map(|cut| format!("- {cut}\n")).collect();
            writeln!(f, "Of {}, these were kept:\n\n{cuts}", text::count(self.candidates, "cut"))?;
        }
        self.inquiry.footer(f)?;
        writeln!(
            f,
            "  Scenario  {}\n  C         {}",
            self.inquiry.shown(scenario),
            self.inquiry.shown(c)
        )?;
        self.inquiry.suggest(f, scenario, if self.perturbed { &["--perturb"] } else { &[] })
    }
}
