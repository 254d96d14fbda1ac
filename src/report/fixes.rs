//! What `fix` found.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::State;
use super::prose::Prose;
use super::search_summary::{Original, SearchSummary};
use crate::evidence::outcome::{Counts, Outcome};
use crate::scenario::edit::Edit;
use crate::search::fix::work_done::Measure;
use crate::search::fix::{Evasion, Standard, Verdict};
use crate::search::remedy::Change;
use crate::search::trials::{Pace, Quota, Tally};
use crate::util::text;

/// The rejected candidates that the summary lists; `report.md` has all.
const MAX_SHOWN: usize = 12;

#[derive(Serialize, Deserialize)]
pub struct Fixes {
    pub summary: String,
    #[serde(flatten)]
    pub search_summary: SearchSummary,
    pub original: Original,
    /// The cause, if a program fails by its own mistake. No variable is tried then.
    pub mistake: Option<String>,
    /// Why no change to a program's code could be tried.
    pub capture_problem: Option<String>,
    /// The failure rate that a fix has been shown to stay under, and how surely.
    max_rate: Option<f64>,
    confidence: f64,
    /// Whether that is its rate with delays; it isn't if they hide the original's failure.
    rate_is_perturbed: bool,
    /// The clean trials that this takes.
    needed: Option<usize>,
    pub fixes: Vec<Fix>,
    pub rejected: Vec<Rejection>,
    /// Those that hadn't failed when their trials ended.
    pub unproved: Vec<Trialled>,
    #[serde(skip)]
    standard: Option<Standard>,
    /// Whether the candidates that are added are changes to a program's capture.
    #[serde(skip)]
    is_of_capture: bool,
}

/// A candidate that has been launched.
#[derive(Serialize, Deserialize)]
pub struct Trialled {
    pub label: String,
    changes: Map<String, Value>,
    trials: u64,
    pub counts: Counts,
    directory: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Fix {
    pub number: usize,
    #[serde(flatten)]
    pub candidate: Trialled,
    perturbed: usize,
    /// The median of the trials without delays.
    seconds: Option<f64>,
    pub data_checked: bool,
    /// `None` for a program.
    pub scenario: Option<String>,
    pub diff: Option<String>,
    /// Whether it was tested on a program's capture, and not on the program.
    #[serde(default)]
    pub on_capture: bool,
    pub in_a_program: Vec<String>,
    /// The program's lines that it changes, if the scenario is a capture.
    #[serde(default)]
    pub lines: Vec<String>,
    pub unsupported: Vec<String>,
    caveats: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Rejection {
    #[serde(flatten)]
    pub candidate: Trialled,
    outcome: Outcome,
    pub reason: String,
    summary: Option<String>,
    /// Of the trial that is summed up.
    seed: Option<u32>,
    /// Whether it could be taken for a fix, or is on the way to one.
    pub notable: bool,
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
        search_summary: SearchSummary,
        original: &Tally,
        standard: Option<Standard>,
        confidence: f64,
    ) -> Self {
        let mut fixes = Self {
            summary: String::new(),
            search_summary,
            original: Original::of(original),
            mistake: None,
            capture_problem: None,
            max_rate: None,
            confidence,
            rate_is_perturbed: true,
            needed: None,
            fixes: Vec::new(),
            rejected: Vec::new(),
            unproved: Vec::new(),
            standard: None,
            is_of_capture: false,
        };
        standard.into_iter().for_each(|standard| fixes.hold_to(standard));
        fixes
    }

    /// Sets what the next candidates must show. With fixes of two standards, the report claims the lower.
    fn hold_to(&mut self, standard: Standard) {
        let (Quota { plain, perturbed }, has_fixes) = (standard.quota, !self.fixes.is_empty());
        self.max_rate = Some(
            self.max_rate
                .filter(|_| has_fixes)
                .map_or(standard.bound, |own| own.max(standard.bound)),
        );
        self.rate_is_perturbed = perturbed > plain && (self.rate_is_perturbed || !has_fixes);
        (self.needed, self.standard) = (Some(plain + perturbed), Some(standard));
    }

    /// Takes the standard of a program's capture; `None` if that hasn't failed.
    pub fn go_on_with_capture(&mut self, standard: Option<Standard>) {
        self.is_of_capture = true;
        match standard {
            Some(standard) => self.hold_to(standard),
            None => self.capture_problem = Some("Its capture didn't fail again.".into()),
        }
    }

    /// What is returned is right for a program, and is left to be filled in for a scenario.
    pub fn add_fix(&mut self, candidate: Trialled, tally: &Tally, changes: &[&Change]) -> &mut Fix {
        let times: Vec<_> =
            tally.at(Pace::Plain).map(|seen| seen.seconds).sorted_by(f64::total_cmp).collect();
        let has_mismatch = tally.0.iter().any(|seen| seen.work.has_mismatch);
        let mismatch = "the ranks still make different collective calls";
        let caveats = changes.iter().filter_map(|change| change.caveat).unique().map_into();
        self.fixes.push(Fix {
            number: self.fixes.len() + 1,
            candidate,
            perturbed: tally.at(Pace::Perturbed).count(),
            seconds: times.get(times.len() / 2).copied(),
            data_checked: false,
            scenario: None,
            diff: None,
            on_capture: self.is_of_capture,
            lines: Vec::new(),
            in_a_program: changes.iter().flat_map(|change| change.advice.clone()).collect(),
            unsupported: has_mismatch.then(|| mismatch.into()).into_iter().collect(),
            caveats: caveats.chain(failed_calls(tally)).collect(),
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
        let reason = match worst {
            Some(worst) => format!("{} ({})", self.verb(counts), worst.gist),
            None => self
                .standard
                .as_ref()
                .and_then(|standard| standard.dodge(tally))
                .map(compiler_error)
                .unwrap_or_default(),
        };
        let passes = |counts: &Counts| counts.of(Outcome::Pass) > 0;
        let is_treacherous =
            counts.of(Outcome::Corrupt) > 0 && self.original.counts.of(Outcome::Corrupt) == 0;
        self.rejected.push(Rejection {
            notable: has_helped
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
            Outcome::Misuse => "misuses HDF5",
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
        let before = &self.original.counts;
        let only_hung = before.outcome() == Outcome::Hang && before.of(Outcome::Corrupt) == 0;
        let is_treacherous =
            |rejection: &Rejection| only_hung && rejection.outcome == Outcome::Corrupt;
        self.rejected.sort_by_key(|rejection| !(rejection.notable && is_treacherous(rejection)));
        let (name, tried) = (&self.search_summary.subject.name, self.rejected.len());
        self.summary = self.original.obstacle(name).unwrap_or_else(|| match &self.fixes[..] {
            [] if let Some(mistake) = &self.mistake => {
                format!(
                    "No setting can fix {name}, since the mistake is in the program: {}.",
                    mistake.trim_end_matches('.')
                )
            }
            [] if tried == 0 && self.search_summary.state == State::Finished => {
                format!("No fix was found for {name}: nothing is left to change.")
            }
            [] => format!("No fix was found for {name}, in {}.", text::count(tried, "candidate")),
            [first, ..] if first.on_capture => format!(
                "{name} needs a change to its code. Its capture is fixed by: {}.",
                first.headline()
            ),
            [only] => format!("{name} is fixed by: {}.", only.headline()),
            all => format!("{name} has {} fixes. The first: {}.", all.len(), all[0].headline()),
        });
    }

    fn account(&self, is_whole: bool) -> Prose {
        let mut prose = Prose::titled(&self.summary);
        let failure = self
            .original
            .summary
            .as_ref()
            .filter(|_| self.needed.is_some() || self.mistake.is_some());
        prose
            .paragraphs(failure.map(|what| format!("As it is: {}; {what}.", self.original.counts)));
        let mistake = self.mistake.iter().filter(|_| !self.fixes.is_empty());
        prose.paragraphs(mistake.map(|cause| {
            format!("The mistake is in the program: {}.", cause.trim_end_matches('.'))
        }));
        if let Some(problem) = &self.capture_problem {
            prose.paragraph("No change to its code could be tried.").listing(problem);
        }
        if !self.fixes.is_empty() {
            self.fixes.iter().for_each(|fix| fix.describe(&mut prose));
            self.weigh(&mut prose);
        }
        prose.paragraphs(self.unproved.iter().map(|Trialled { label, trials, .. }| {
            let needed = self.needed.unwrap_or(0);
            format!("Not proved: {label}. It has passed {trials} of the {needed} trials that a fix needs.")
        }));
        if !self.rejected.is_empty() {
            self.list_rejected(prose.heading("Rejected"), is_whole);
        }
        prose.append(self.search_summary.footer());
        if let Some(scenario) = self.fixes.iter().find_map(|fix| fix.scenario.as_deref()) {
            prose.field(
                "Next",
                self.search_summary.suggestion(scenario, &["--perturb", "--repeat", "200"]),
            );
        }
        prose
    }

    fn weigh(&self, prose: &mut Prose) {
        let row = |fix: &Fix| {
            vec![
                fix.number.to_string(),
                format!("{}, {} perturbed", fix.candidate.trials, fix.perturbed),
                if fix.data_checked { "verified" } else { "not checked" }.into(),
                fix.seconds.map(|seconds| format!("{seconds:.2} s")).unwrap_or_default(),
                fix.scenario
                    .as_ref()
                    .map(|path| self.search_summary.shown(path))
                    .unwrap_or_default(),
            ]
        };
        let head = ["fix", "clean trials", "data", "run time", "scenario"];
        prose.heading("Evidence").table(head, self.fixes.iter().map(row));
        let percent = |share: f64| (share * 1e6).round() / 1e4;
        let unchecked = match self.fixes.iter().find(|fix| !fix.data_checked) {
            Some(Fix { diff: None, .. }) => {
                " A change can stop a failure and corrupt the data: give --verify a command that checks it."
            }
            Some(_) => " The scenario leaves some data unchecked, with `verify: false`.",
            None => "",
        };
        let words = format!(
            "Each fails in under {}% of trials {} delays, at {}% confidence. That is evidence for this workload, on {} with {}, \
             and no proof for another.{unchecked}",
            percent(self.max_rate.unwrap_or(1.0)),
            if self.rate_is_perturbed { "with" } else { "without" },
            percent(self.confidence),
            self.search_summary.libraries(),
            text::count(self.search_summary.ranks, "rank"),
        );
        prose.paragraph(words);
    }

    fn list_rejected(&self, prose: &mut Prose, is_whole: bool) {
        let limit = if is_whole { usize::MAX } else { MAX_SHOWN };
        let (mut shown, mut others): (Vec<_>, Vec<_>) =
            self.rejected.iter().partition(|rejection| rejection.notable || is_whole);
        others.extend(shown.drain(limit.min(shown.len())..));
        prose.list(shown.iter().map(|Rejection { candidate, reason, .. }| {
            format!("{}\n{reason}: {}", candidate.label, candidate.counts)
        }));
        if !others.is_empty() {
            let labels = others.iter().map(|rejection| &rejection.candidate.label);
            let singles = Some(text::join(labels.filter(|label| !label.contains(", ")), "; "))
                .filter(|all| self.fixes.is_empty() && !all.is_empty());
            prose.paragraph(format!(
                "{}{} failed; report.md lists them{}.",
                others.len(),
                if shown.is_empty() { "" } else { " more" },
                singles.map(|all| format!(". Among them: {all}")).unwrap_or_default()
            ));
        }
    }
}

/// Why a candidate is rejected though it passes.
fn compiler_error(dodge: Evasion) -> String {
    match dodge {
        Evasion::FailedCall(call) => {
            format!("passes, but with a failure that the original wasn't seen to have ({call})")
        }
        Evasion::LessWork { measure, done, original } => {
            let (verb, unit) = match measure {
                Measure::DatasetWrites => ("writes", "calls of H5Dwrite"),
                Measure::AttributeWrites => ("writes", "calls of H5Awrite"),
                Measure::MpiWrites => ("writes", "MPI-IO writes"),
                Measure::FileBytes => ("writes", "bytes in its files"),
                Measure::DatasetElements => ("writes", "elements of datasets"),
                Measure::MpiBytes => ("writes", "bytes through MPI-IO"),
                Measure::Creations => ("creates", "calls that create an HDF5 file or object"),
                Measure::DatasetReads => ("reads", "calls of H5Dread"),
                Measure::MpiReads => ("reads", "MPI-IO reads"),
            };
            format!("passes, but {verb} less than the original ({unit}: {done} against {original})")
        }
        Evasion::NoFault => "passes only by never making the call that is to fail".into(),
        Evasion::LostFailures => {
            "passes, but too many of its calls fail to tell whether any failure is new".into()
        }
    }
}

/// The caveats about calls that fail in a fix's own trials.
fn failed_calls(tally: &Tally) -> impl Iterator<Item = String> {
    let calls = tally.0.iter().flat_map(|seen| &seen.work.failed).unique_by(|(site, _)| *site);
    let (probes, others): (Vec<_>, Vec<_>) =
        calls.map(|(_, call)| call).partition(|call| call.is_existence_check);
    let kinds = [
        (others, "Calls still fail under it, as in the original"),
        (probes, "Calls fail under it that look for something which isn't there"),
    ];
    kinds.into_iter().filter(|(calls, _)| !calls.is_empty()).map(|(calls, lead)| {
        format!("{lead}: {}.", text::some_of(calls.iter().map(|call| call.words.clone())))
    })
}

impl Fix {
    pub fn describe(&self, prose: &mut Prose) {
        prose.heading(format!("Fix {}: {}", self.number, self.headline()));
        match &self.diff {
            Some(diff) if self.lines.is_empty() => {
                prose.code("diff", diff).paragraph("In a program:")
            }
            Some(diff) => prose
                .code("diff", diff)
                .paragraph(format!("In the program, at {}:", self.lines.join(", "))),
            None => prose.paragraph("In the job script:"),
        };
        let unsupported = |what| format!("It is unsafe: {what}.");
        prose.listing(&self.in_a_program.join("\n"));
        prose.paragraphs(self.unsupported.iter().map(unsupported)).paragraphs(&self.caveats);
        if self.on_capture {
            prose.paragraph("This was tested on the calls that the program made before it failed. Run the program again once you have changed it.");
        }
    }

    pub fn headline(&self) -> String {
        let unchecked = if self.data_checked { "" } else { " (data not checked)" };
        let unsupported = if self.unsupported.is_empty() { "" } else { " (unsafe)" };
        format!("{}{unchecked}{unsupported}", self.candidate.label)
    }
}

impl Fixes {
    pub(super) fn in_words(&self) -> Prose {
        self.account(true)
    }

    pub(super) fn in_brief(&self) -> String {
        self.account(false).text()
    }
}
