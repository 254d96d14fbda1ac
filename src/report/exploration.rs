//! What `explore` found.

use serde::{Deserialize, Serialize};

use super::Finding;
use super::prose::Prose;
use super::search_summary::SearchSummary;
use crate::diagnose::{Group, groups};
use crate::evidence::outcome::{Blame, Outcome};
use crate::search::explore::FaultToTry;
use crate::util::text;

#[derive(Serialize, Deserialize)]
pub struct Exploration {
    summary: String,
    #[serde(flatten)]
    pub search_summary: SearchSummary,
    #[serde(flatten)]
    pub found: Found,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Found {
    /// Whether the subject passes when left alone; `None` until that is known.
    pub passes: Option<bool>,
    /// The distinct MPI-IO calls of the ranks that are probed.
    pub sites: usize,
    /// The trials with random delays.
    pub perturbed: u32,
    pub findings: Vec<Discovery>,
    probes: Vec<TriedFault>,
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct TriedFault {
    fault: String,
    within: Option<String>,
    outcome: Outcome,
    fired: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Discovery {
    #[serde(flatten)]
    pub finding: Finding,
    /// What brought it about, in words and as flags take it.
    pub trigger: String,
    fault: Option<String>,
    seed: Option<u32>,
    repeat_with: String,
    /// How the command did when it was tried. An error is not tried again.
    pub repeated: Option<Repeats>,
    /// Other faults that end in the same way.
    pub also_with: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Repeats {
    pub same: usize,
    pub trials: usize,
}

impl Found {
    pub fn add_tried(&mut self, tried: &FaultToTry, outcome: Outcome, fired: bool) {
        self.probes.push(TriedFault {
            fault: tried.fault.to_string(),
            within: tried.within.clone(),
            outcome,
            fired,
        });
    }
}

impl Discovery {
    pub fn new(
        mut finding: Finding,
        blame: Option<Blame>,
        tried: Option<&FaultToTry>,
        seed: Option<u32>,
        repeat_with: String,
    ) -> Self {
        let trigger = match (tried, seed) {
            (Some(FaultToTry { fault, within }), _) => {
                let (ranks, within) = (
                    text::join(&fault.ranks, ""),
                    within.as_ref().map(|call| format!(" inside {call}")),
                );
                format!("on {ranks}{}, {}", within.unwrap_or_default(), fault.event())
            }
            (None, Some(_)) => "calls are delayed at random".into(),
            (None, None) => "nothing is injected".into(),
        };
        let fault = tried.map(|tried| tried.fault.to_string());
        // What a passing trial does too tells more than one trial can.
        finding.diagnosis.blame = blame;
        Self { finding, trigger, fault, seed, repeat_with, repeated: None, also_with: Vec::new() }
    }

    pub fn blame(&self) -> Option<Blame> {
        self.finding.diagnosis.blame
    }

    fn outcome(&self) -> Outcome {
        self.finding.diagnosis.outcome
    }

    /// The library's deadlocks first. The program's own come after all else but plain errors.
    fn gravity(&self) -> impl Ord + use<> {
        let is = |blame| self.blame() == Some(blame);
        (
            !is(Blame::Library),
            self.outcome() == Outcome::Error,
            is(Blame::Application),
            self.outcome(),
        )
    }

    pub fn title(&self) -> String {
        let diagnosis = &self.finding.diagnosis;
        let call = diagnosis.groups.iter().find_map(|group| group.hdf5_call.as_deref());
        match (self.blame(), diagnosis.kind) {
            (Some(Blame::Library), _) => {
                format!("the library's deadlock, inside {}", call.unwrap_or("HDF5"))
            }
            (Some(Blame::Application), _) => {
                "the application's deadlock, after an error on some ranks".into()
            }
            (_, Some(kind)) => format!("hang ({kind})"),
            (_, None) => diagnosis.outcome.to_string(),
        }
    }

    fn places(&self) -> String {
        let places = groups::merge(&self.finding.diagnosis.groups, Group::place);
        text::some_of(
            places.iter().map(|(place, ranks)| format!("{}: {place}", text::ranks(ranks))),
        )
    }

    fn describe(&self, prose: &mut Prose) {
        let repeats = self
            .repeated
            .as_ref()
            .map(|r| format!(" It came back in {} of {}.", r.same, text::count(r.trials, "trial")));
        let others = (!self.also_with.is_empty()).then(|| {
            format!(" It also follows from {}.", text::count(self.also_with.len(), "other fault"))
        });
        let more: String = repeats.into_iter().chain(others).collect();
        prose
            .paragraph(format!("When {}: {}.{more}", self.trigger, self.finding.diagnosis.summary));
        prose.code("sh", &self.repeat_with);
    }
}

impl Exploration {
    pub fn new(mut search_summary: SearchSummary, mut found: Found) -> Self {
        found.findings.sort_by_key(Discovery::gravity);
        search_summary.notes.append(&mut found.notes);
        let idle = found.probes.iter().filter(|tried| !tried.fired).count();
        search_summary.notes.extend((idle > 0).then(|| {
            format!(
                "{} never fired: the subject's calls vary between trials.",
                text::count(idle, "fault")
            )
        }));
        search_summary.notes.extend(
            (found.passes == Some(true) && found.sites == 0)
                .then(|| "The recorder saw no MPI-IO call, so there was none to fail.".into()),
        );
        let count =
            |blame| found.findings.iter().filter(|finding| finding.blame() == Some(blame)).count();
        let (name, on) = (&search_summary.subject.name, search_summary.libraries());
        let summary = match (found.passes, found.findings.len()) {
            (None, _) => format!("No trial of {name} finished."),
            _ if search_summary.is_unusable => {
                format!("{name} could not be tested; `h5repro run` says why.")
            }
            (Some(false), _) => format!(
                "{name} fails by itself, so nothing was injected. Try `h5repro fix` or `h5repro reduce`."
            ),
            (_, 0) => format!(
                "{name} did not fail on {on}, with {} and in {}.",
                text::count(found.probes.len(), "fault"),
                text::count(found.perturbed, "perturbed trial")
            ),
            (_, all) => format!(
                "{name} can fail in {} on {on}. Deadlocks among them: {} the library's, {} the application's.",
                text::count(all, "way"),
                count(Blame::Library),
                count(Blame::Application),
            ),
        };
        Self { summary, search_summary, found }
    }

    pub fn has_answer(&self) -> bool {
        self.found.passes == Some(true) && !self.found.findings.is_empty()
    }

    fn account(&self, is_whole: bool) -> Prose {
        let mut prose = Prose::titled(&self.summary);
        let is_brief = |discovery: &&Discovery| {
            let is_expected = discovery.blame() == Some(Blame::Application)
                || discovery.outcome() == Outcome::Error;
            is_expected && discovery.fault.is_some() && !is_whole
        };
        let (brief, whole): (Vec<_>, Vec<_>) = self.found.findings.iter().partition(is_brief);
        for (number, discovery) in (1..).zip(&whole) {
            discovery.describe(prose.heading(format!("{number}: {}", discovery.title())));
        }
        let groups = [
            (
                Outcome::Hang,
                "The application's deadlocks",
                "An error was returned to some ranks alone, and the program carried on. Only MPI_Abort is then sure to end the job.",
            ),
            (
                Outcome::Misuse,
                "Mistakes",
                "After the fault, the ranks made different calls, and the job ended well.",
            ),
            (Outcome::Error, "Errors", "The fault was reported, and the job ended."),
        ];
        for (outcome, title, words) in groups {
            let commands = brief
                .iter()
                .filter(|discovery| discovery.outcome() == outcome)
                .map(|discovery| format!("# {}\n{}\n", discovery.places(), discovery.repeat_with));
            let commands: String = commands.collect();
            if !commands.is_empty() {
                prose.heading(title).paragraph(words).code("sh", &commands);
            }
        }
        prose.append(self.search_summary.footer());
        prose
    }
}

impl Exploration {
    pub(super) fn in_words(&self) -> Prose {
        self.account(true)
    }

    pub(super) fn in_brief(&self) -> String {
        self.account(false).text()
    }
}
