//! `capture`: writes a program's HDF5 calls as a scenario, and runs that to see whether it ends in the same way.

use std::path::PathBuf;

use itertools::Itertools;

use super::budget::{Batch, BudgetedRuns, ORIGINAL};
use super::spec::CheckedRun;
use super::{Frontend, RunSetRequest, RunSpec, SearchRequest, Stopped, output};
use crate::capture::{Capture, Likeness};
use crate::evidence::outcome::Outcome;
use crate::report::capture::Captured;
use crate::run::Examined;
use crate::scenario::Source;
use crate::search::Failure;
use crate::search::trials::{Pace, Tally, TrialSummary, enough};
use crate::system::stack::Choice;
use crate::util::{Error, os, text};

const FILE: &str = "captured.yaml";
/// How often the scenario is tried, for each trial that the program took to fail.
const TRIES: u32 = 6;

pub struct Request {
    pub search: SearchRequest,
    /// How often to try the program.
    pub repeat: u32,
    /// Where the scenario goes too, and whether it may replace a file.
    pub output: Option<PathBuf>,
    pub replaces: bool,
}

/// One trial, of the program or of its scenario.
#[derive(Clone)]
struct Seen {
    likeness: Likeness,
    failure: Option<Failure>,
    captures: Vec<Capture>,
}

/// How far a capture has come.
#[derive(Default)]
pub(super) struct Attempt {
    program: Option<Seen>,
    /// Which of its captures was last tried; the run of that, and its last trial.
    chosen: usize,
    spec: Option<RunSpec>,
    scenario: Option<Seen>,
    /// How many trials the scenario has had.
    trials: u32,
    /// The program's trials.
    pub tally: Tally,
}

pub fn capture(request: &Request, frontend: &dyn Frontend) -> Result<Stopped<Captured>, Error> {
    let Request { search, repeat, output, replaces } = request;
    let checked = check_program(search)?;
    output.iter().try_for_each(|path| output::check_free(path, *replaces))?;
    search.carry_out(&checked, &search.spec, frontend, |runs| {
        let mut attempt = Attempt::default();
        let ended = attempt.make(&search.spec, *repeat, runs);
        let (search_summary, ended) = runs.search_summary(ended);
        let (name, mut scenario) = (&search_summary.subject.name, None);
        let mut saved = Ok(());
        if let Some(text) = attempt.text(name) {
            let directory = runs.surroundings.directory;
            directory.write(FILE, &text)?;
            saved = output.iter().try_for_each(|path| {
                output::stream(path, *replaces, |file| file.write_all(text.as_bytes()))
            });
            let path = output
                .as_ref()
                .filter(|_| saved.is_ok())
                .and_then(|path| std::path::absolute(path).ok());
            scenario = Some(os::lossy(path.unwrap_or(directory.root.join(FILE))));
        }
        let counts =
            |label| runs.report_of(label).map(|run| run.counts.clone()).unwrap_or_default();
        let shown = output.as_ref().map(os::lossy).unwrap_or(search_summary.shown(FILE));
        let report = Captured {
            summary: attempt.summary(name),
            faithful: attempt.is_faithful(),
            outcome: attempt.outcome(),
            left_out: attempt.capture().map(|it| it.left_out.clone()).unwrap_or_default(),
            original_counts: counts(ORIGINAL),
            counts: counts(&attempt.label()),
            next: attempt.next(&shown),
            scenario,
            search_summary,
        };
        Ok(Stopped { report, ended: ended.and(saved) })
    })
}

fn check_program(search: &SearchRequest) -> Result<CheckedRun, Error> {
    match search.spec.check(search.jobs)? {
        checked if checked.subject.is_program() => Ok(checked),
        _ => Err(Error::Usage("capture takes a source file, or a command after --".into())),
    }
}

/// The run of a program's scenario, under the same conditions and on the same MPI.
fn spec_of(text: &str, program: &RunSpec, runs: &BudgetedRuns) -> RunSpec {
    let stack = match &program.stack {
        Choice::System(None) => Choice::System(Some(runs.surroundings.family)),
        stack => stack.clone(),
    };
    let source = Some(Source { name: FILE.into(), text: text.into() });
    let (words, set, setup, verify) = Default::default();
    RunSpec { path: Some(FILE.into()), source, words, set, setup, verify, stack, ..program.clone() }
}

impl Seen {
    fn of(&Examined { assessment, evidence, captures, .. }: &Examined) -> Self {
        let failure =
            assessment.diagnosis.as_ref().map(|found| Failure::of(found, &assessment.clues));
        Self { likeness: Likeness::of(assessment, evidence), failure, captures: captures.into() }
    }

    fn words(&self) -> String {
        self.failure.as_ref().map_or("pass".into(), |it| format!("{}: {}", it.outcome, it.summary))
    }
}

impl Attempt {
    /// Tries the program until it fails, and then its scenario until that ends alike.
    pub fn make(
        &mut self,
        program: &RunSpec,
        repeat: u32,
        runs: &mut BudgetedRuns,
    ) -> Result<(), Error> {
        runs.original_options().captures = true;
        while self.tally.0.len() < repeat as usize
            && self.program.as_ref().is_none_or(|it| it.likeness.outcome == Outcome::Pass)
        {
            // Delays bring a race out sooner.
            let pace =
                if self.tally.0.len().is_multiple_of(2) { Pace::Plain } else { Pace::Perturbed };
            let seen = self.program.insert(Self::trial(ORIGINAL, program, pace, runs)?);
            self.tally.0.push(TrialSummary::new(pace, seen.failure.clone()));
        }
        let captures = self.program.iter().flat_map(|seen| &seen.captures).enumerate();
        let scenario = |(number, it): (_, &Capture)| {
            Some((number, spec_of(it.text.as_ref().ok()?, program, runs)))
        };
        let scenarios = captures.filter_map(scenario).collect_vec();
        let tries = TRIES.saturating_mul(if self.outcome() == Outcome::Pass {
            1
        } else {
            self.tally.0.len() as u32
        });
        let mut likeliest = None;
        for (round, (number, spec)) in (0..tries).cartesian_product(&scenarios) {
            (self.chosen, self.spec, self.scenario) = (*number, Some(spec.clone()), None);
            let pace = if round < tries.div_ceil(2) { Pace::Plain } else { Pace::Perturbed };
            let seen = Self::trial(&self.label(), spec, pace, runs)?;
            let is_unusable = seen.likeness.outcome == Outcome::Unusable;
            (self.scenario, self.trials) = (Some(seen), round + 1);
            if is_unusable || self.is_faithful() {
                return Ok(());
            }
            likeliest
                .get_or_insert_with(|| (self.chosen, self.spec.clone(), self.scenario.clone()));
        }
        (self.chosen, self.spec, self.scenario) = likeliest.unwrap_or_default();
        Ok(())
    }

    fn trial(
        label: &str,
        spec: &RunSpec,
        pace: Pace,
        runs: &mut BudgetedRuns,
    ) -> Result<Seen, Error> {
        let batch = Batch { label, spec, pace, trials: 1, measures_files: false };
        match runs.examine(batch, &Seen::of)? {
            Ok(mut seen) => seen.pop().ok_or(Error::Interrupted),
            Err(reason) => Ok(Seen {
                likeness: Likeness::unusable(),
                failure: Some(Failure::unusable(reason)),
                captures: Vec::new(),
            }),
        }
    }

    /// That of the scenario's run.
    pub fn label(&self) -> String {
        format!("capture {}", self.chosen + 1)
    }

    fn capture(&self) -> Option<&Capture> {
        self.program.as_ref()?.captures.get(self.chosen)
    }

    pub fn outcome(&self) -> Outcome {
        self.program.as_ref().map_or(Outcome::Unusable, |seen| seen.likeness.outcome)
    }

    pub fn is_faithful(&self) -> bool {
        self.program
            .as_ref()
            .zip(self.scenario.as_ref())
            .is_some_and(|(it, other)| it.likeness.is_shown_by(&other.likeness))
    }

    /// The same search with the scenario as its subject, if that is faithful and itself fails.
    pub fn search(&self, asked: &SearchRequest) -> Option<SearchRequest> {
        let fails = self.scenario.as_ref().is_some_and(|seen| seen.failure.is_some());
        let spec = self.spec.clone().filter(|_| fails && self.is_faithful())?;
        Some(SearchRequest { spec, runs: RunSetRequest::default(), ..*asked })
    }

    /// Why a program that fails has no scenario that does.
    pub fn obstacle(&self, name: &str) -> String {
        match self.is_faithful() {
            true => format!(
                "{name} makes a mistake, but its scenario doesn't fail here. `h5repro run` names the mistake."
            ),
            false => self.summary(name),
        }
    }

    fn summary(&self, name: &str) -> String {
        let Some(program) = &self.program else { return format!("No trial of {name} finished.") };
        match (self.capture().map(|it| &it.text), &self.scenario) {
            (Some(Err(problem)), _) => format!("{name} could not be captured, since {problem}"),
            (None, _) => format!("{name} could not be tested; it is {}", program.words()),
            (_, None) => format!("{name} is captured, but the scenario has not been tried."),
            _ if !self.is_faithful() => format!(
                "The capture is not faithful: in {}, the scenario didn't end as {name} did.\nprogram   {}\nscenario  {}",
                text::count(self.trials, "trial"),
                program.words(),
                text::join(self.scenario.iter().map(Seen::words), ""),
            ),
            _ if self.outcome() == Outcome::Pass => {
                format!("{name} is captured, and the scenario passes as it did.")
            }
            _ => format!("{name} is captured, and the scenario has the same {}", program.words()),
        }
    }

    /// The whole scenario.
    fn text(&self, name: &str) -> Option<String> {
        const CONFIDENCE: f64 = 0.99;
        let (spec, quoted) = (self.spec.as_ref()?, |words: String| serde_json::Value::from(words));
        let doubt =
            if self.is_faithful() { "" } else { " It was not seen to end as the program did." };
        let mut text = format!(
            "description: {}\n",
            quoted(format!("The HDF5 calls of {name}, written by h5repro capture.{doubt}"))
        );
        if !spec.env.is_empty() {
            text += &format!("env: {}\n", serde_json::Value::from_iter(spec.variables().ok()?));
        }
        if !spec.faults.is_empty() {
            text += &format!(
                "faults: {}\n",
                text::list(spec.faults.iter().map(|fault| quoted(fault.to_string())))
            );
        }
        text += &spec.source.as_ref()?.text;
        if let Some(seen) = self.scenario.as_ref().filter(|_| self.is_faithful()) {
            if self.trials > 1 {
                text += &format!("repeat: {}\n", enough(1.0 / f64::from(self.trials), CONFIDENCE));
            }
            text += &format!("expect: {}\n", seen.likeness.outcome);
        }
        Some(text)
    }

    fn next(&self, file: &str) -> Option<String> {
        let seen = self.scenario.as_ref().filter(|_| self.is_faithful())?;
        let verb = if seen.likeness.outcome == Outcome::Pass { "explore" } else { "reduce" };
        let stack = self.spec.as_ref()?.stack.to_string();
        Some(text::shell_line(["h5repro", verb, file, "--stack", &stack]))
    }
}
