//! What `fix` found, as `report.json` and as text.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value};

use super::State;
use super::inquiry::{Inquiry, Original, listing, paragraph};
use crate::outcome::{Counts, Outcome};
use crate::remedy::Change;
use crate::scenario::draft::Edit;
use crate::search::Clue;
use crate::search::fix::{Dodge, Standard, Verdict};
use crate::search::trials::{Pace, Tally};
use crate::text;

/// The rejected candidates that the summary lists; `report.md` has all.
const MAX_SHOWN: usize = 12;

#[derive(Serialize)]
pub struct Fixes {
    pub summary: String,
    #[serde(flatten)]
    pub inquiry: Inquiry,
    original: Original,
    /// The failure rate that a fix has been shown to stay under, and how surely.
    max_rate: Option<f64>,
    confidence: f64,
    pub fixes: Vec<Fix>,
    rejected: Vec<Rejection>,
    /// Those that hadn't failed when their trials ended.
    unproved: Vec<Trialled>,
    #[serde(skip)]
    standard: Option<Standard>,
    /// Whether the original's ranks made different collective calls.
    #[serde(skip)]
    has_mismatch: bool,
}

/// A candidate that has been launched.
#[derive(Serialize)]
pub struct Trialled {
    label: String,
    changes: Map<String, Value>,
    trials: u64,
    counts: Counts,
    directory: Option<String>,
}

#[derive(Serialize)]
pub struct Fix {
    pub number: usize,
    #[serde(flatten)]
    candidate: Trialled,
    perturbed: usize,
    /// The median of the trials without delays.
    seconds: Option<f64>,
    pub data_checked: bool,
    /// `None` for a program.
    pub scenario: Option<String>,
    pub diff: Option<String>,
    in_a_program: Vec<String>,
    pub unsupported: Vec<String>,
    caveats: Vec<&'static str>,
}

#[derive(Serialize)]
struct Rejection {
    #[serde(flatten)]
    candidate: Trialled,
    outcome: Outcome,
    reason: String,
    summary: Option<String>,
    /// Of the trial that is summed up.
    seed: Option<u32>,
    /// Whether it could be taken for a fix, or is on the way to one.
    #[serde(skip)]
    is_notable: bool,
}

impl Trialled {
    pub fn new(label: &str, edits: &[Edit], tally: &Tally, directory: Option<String>) -> Self {
        let mut changes = Map::new();
        for Edit { path, value } in edits {
            let typed = value.parse().ok().filter(|_| !path.starts_with("env."));
            let value = match changes.get(path).and_then(Value::as_str) {
                Some(earlier) => format!("{earlier}; {value}").into(),
                None => typed.unwrap_or_else(|| value.as_str().into()),
            };
            changes.insert(path.clone(), value);
        }
        let counts = tally.counts();
        Self { label: label.into(), changes, trials: counts.total(), counts, directory }
    }
}

impl Fixes {
    pub fn new(
        inquiry: Inquiry,
        original: &Tally,
        standard: Option<Standard>,
        confidence: f64,
    ) -> Self {
        Self {
            summary: String::new(),
            inquiry,
            original: Original::of(original),
            max_rate: standard.map(|standard| standard.bound),
            confidence,
            fixes: Vec::new(),
            rejected: Vec::new(),
            unproved: Vec::new(),
            standard,
            has_mismatch: original.failures().iter().any(|f| f.clues.contains(&Clue::Mismatch)),
        }
    }

    /// What is returned is right for a program, and is left to be filled in for a scenario.
    pub fn add_fix(&mut self, candidate: Trialled, tally: &Tally, changes: &[&Change]) -> &mut Fix {
        let times: Vec<_> =
            tally.at(Pace::Plain).map(|seen| seen.seconds).sorted_by(f64::total_cmp).collect();
        let mismatch = "the ranks make different collective calls, which no variable mends";
        self.fixes.push(Fix {
            number: self.fixes.len() + 1,
            candidate,
            perturbed: tally.at(Pace::Perturbed).count(),
            seconds: times.get(times.len() / 2).copied(),
            data_checked: false,
            scenario: None,
            diff: None,
            in_a_program: changes.iter().flat_map(|change| change.advice.clone()).collect(),
            unsupported: self.has_mismatch.then(|| mismatch.into()).into_iter().collect(),
            caveats: changes.iter().filter_map(|change| change.caveat).unique().collect(),
        });
        self.fixes.last_mut().expect("it has been added")
    }

    pub fn add_other(&mut self, candidate: Trialled, tally: &Tally, verdict: Verdict) {
        let Verdict::Rejected { has_helped } = verdict else {
            return self.unproved.extend(
                (verdict == Verdict::Unproved && candidate.trials > 0).then_some(candidate),
            );
        };
        let worst = tally.failures().first().copied();
        let counts = &candidate.counts;
        let reason = match (worst, self.standard.and_then(|standard| standard.dodge(tally))) {
            (Some(worst), _) => format!("{} ({})", self.verb(counts), worst.gist),
            (None, Some(Dodge::NoFault)) => {
                "passes only by never making the call that is to fail".into()
            }
            (None, _) => "passes, but writes and reads less than the original".into(),
        };
        let passes = |counts: &Counts| counts.of(Outcome::Pass) > 0;
        let is_treacherous =
            counts.of(Outcome::Corrupt) > 0 && self.original.counts.of(Outcome::Corrupt) == 0;
        self.rejected.push(Rejection {
            is_notable: has_helped
                || worst.is_none()
                || (passes(counts) && !passes(&self.original.counts) && !is_treacherous),
            outcome: counts.outcome(),
            reason,
            summary: worst.map(|failure| failure.summary.clone()),
            seed: worst.and_then(|worst| tally.0.iter().find(|seen| seen.shows(worst))?.seed),
            candidate,
        });
    }

    /// What a candidate with these outcomes does, beside the original.
    fn verb(&self, counts: &Counts) -> String {
        let (outcome, before) = (counts.outcome(), &self.original.counts);
        let verb = match outcome {
            Outcome::Hang if counts.of(Outcome::Corrupt) > 0 => "hangs or corrupts data",
            Outcome::Hang => "hangs",
            Outcome::Crash => "crashes",
            Outcome::Corrupt => "corrupts data",
            Outcome::Error => "fails with an error",
            Outcome::Timeout => "runs out of time",
            Outcome::Unusable | Outcome::Pass => return "can't be run".into(),
        };
        match before.outcome() {
            _ if before.of(outcome) > 0 => format!("still {verb}"),
            Outcome::Hang => format!("stops the hang but {verb}"),
            _ => verb.into(),
        }
    }

    pub fn conclude(&mut self) {
        let is_treacherous = |rejection: &Rejection| rejection.reason.contains("but corrupts");
        self.rejected.sort_by_key(|rejection| !(rejection.is_notable && is_treacherous(rejection)));
        let (name, tried) = (&self.inquiry.subject.name, self.rejected.len());
        self.summary = self.original.obstacle(name).unwrap_or_else(|| match &self.fixes[..] {
            [] if tried == 0 && self.inquiry.state == State::Finished => {
                format!("No fix was found for {name}: nothing is left to change.")
            }
            [] => format!("No fix was found for {name}, in {}.", text::count(tried, "candidate")),
            [only] => format!("{name} is fixed by: {}.", only.headline()),
            all => format!("{name} has {} fixes. The first: {}.", all.len(), all[0].headline()),
        });
    }

    fn write_fixes(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for fix in &self.fixes {
            writeln!(f, "## Fix {}: {}\n", fix.number, fix.headline())?;
            fix.diff.iter().try_for_each(|diff| listing(f, diff))?;
            writeln!(
                f,
                "{}\n",
                if fix.diff.is_some() { "In a program:" } else { "In the job script:" }
            )?;
            listing(f, &fix.in_a_program.join("\n"))?;
            for what in &fix.unsupported {
                paragraph(
                    f,
                    &format!("It relies on something that HDF5 doesn't support: {what}."),
                )?;
            }
            fix.caveats.iter().try_for_each(|caveat| paragraph(f, caveat))?;
        }
        let row = |fix: &Fix| {
            vec![
                fix.number.to_string(),
                format!("{}, {} perturbed", fix.candidate.trials, fix.perturbed),
                if fix.data_checked { "verified" } else { "not checked" }.into(),
                fix.seconds.map(|seconds| format!("{seconds:.2} s")).unwrap_or_default(),
                fix.scenario.as_ref().map(|path| self.inquiry.shown(path)).unwrap_or_default(),
            ]
        };
        let head = ["fix", "clean trials", "data", "run time", "scenario"].map(String::from);
        writeln!(
            f,
            "## Evidence\n\n{}",
            super::table(head.into(), self.fixes.iter().map(row).collect())
        )?;
        let percent = |share: f64| (share * 1e6).round() / 1e4;
        let unchecked = match self.fixes.iter().find(|fix| !fix.data_checked) {
            Some(Fix { diff: None, .. }) => {
                " A change can stop a failure and corrupt the data: give --verify a command that checks it."
            }
            Some(_) => " The scenario leaves some data unchecked, with `verify: false`.",
            None => "",
        };
        let words = format!(
            "Each fails in under {}% of trials, at {}% confidence. That is evidence for this workload, on {} with {}, \
             and no proof for another.{unchecked}",
            percent(self.max_rate.unwrap_or(1.0)),
            percent(self.confidence),
            self.inquiry.libraries(),
            text::count(self.inquiry.ranks, "rank"),
        );
        paragraph(f, &words)
    }

    fn write_rejected(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "## Rejected\n")?;
        let limit = if f.alternate() { usize::MAX } else { MAX_SHOWN };
        let (mut shown, mut others): (Vec<_>, Vec<_>) =
            self.rejected.iter().partition(|rejection| rejection.is_notable || f.alternate());
        others.extend(shown.drain(limit.min(shown.len())..));
        for Rejection { candidate, reason, .. } in &shown {
            writeln!(f, "- {}\n  {reason}: {}", candidate.label, candidate.counts)?;
        }
        if !others.is_empty() {
            let singles = others
                .iter()
                .map(|rejection| &rejection.candidate.label)
                .filter(|label| !label.contains(", "));
            let singles = Some(text::join(singles, "; "))
                .filter(|all| self.fixes.is_empty() && !all.is_empty());
            let words = format!(
                "- {}{} failed; report.md lists them{}.",
                others.len(),
                if shown.is_empty() { "" } else { " more" },
                singles.map(|all| format!(". Among them: {all}")).unwrap_or_default()
            );
            return paragraph(f, &words);
        }
        writeln!(f)
    }
}

impl Fix {
    fn headline(&self) -> String {
        let unchecked = if self.data_checked { "" } else { " (data not checked)" };
        let unsupported = if self.unsupported.is_empty() { "" } else { " (unsupported by HDF5)" };
        format!("{}{unchecked}{unsupported}", self.candidate.label)
    }
}

impl fmt::Display for Fixes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        paragraph(f, &self.summary)?;
        if let (Some(_), Some(summary)) = (self.standard, &self.original.summary) {
            paragraph(f, &format!("As it is: {}; {summary}.", self.original.counts))?;
        }
        if !self.fixes.is_empty() {
            self.write_fixes(f)?;
        }
        for Trialled { label, trials, .. } in &self.unproved {
            let needed =
                self.standard.map_or(0, |standard| standard.quota.plain + standard.quota.perturbed);
            paragraph(
                f,
                &format!(
                    "Not proved: {label}. It has passed {trials} of the {needed} trials that a fix needs."
                ),
            )?;
        }
        if !self.rejected.is_empty() {
            self.write_rejected(f)?;
        }
        self.inquiry.footer(f)?;
        let mut first = self.fixes.iter().filter_map(|fix| fix.scenario.as_deref()).take(1);
        first.try_for_each(|scenario| {
            self.inquiry.suggest(f, scenario, &["--perturb", "--repeat", "200"])
        })
    }
}
