//! `explore`: injects faults and delays into a subject that passes, and lists the ways in which it fails.

use std::path::Path;

use super::budget::{Batch, BudgetedRuns, ORIGINAL};
use super::{Frontend, RunSpec, SearchRequest, Stopped};
use crate::evidence::event::Site;
use crate::evidence::outcome::{Blame, Outcome};
use crate::report::Finding;
use crate::report::exploration::{Discovery, Exploration, Found, Repeats};
use crate::run::Examined;
use crate::search::explore::{self, FaultToTry};
use crate::search::trials::Pace;
use crate::util::{Error, os, text};

/// The trials in which the subject has to pass first, and those that each grave finding is given.
const TRIALS: u32 = 3;

pub struct Request {
    pub search: SearchRequest,
    /// The number of trials with random delays.
    pub perturbed: u32,
}

pub fn explore(request: &Request, frontend: &dyn Frontend) -> Result<Stopped<Exploration>, Error> {
    let SearchRequest { spec, jobs, .. } = &request.search;
    request.search.carry_out(&spec.check(*jobs)?, spec, frontend, |runs| Ok(search(request, runs)))
}

fn search(request: &Request, runs: &mut BudgetedRuns) -> Stopped<Exploration> {
    let original = &Labelled { label: ORIGINAL.into(), spec: request.search.spec.clone() };
    let mut explorer =
        Explorer { request, runs, original, found: Found::default(), usual: Vec::new() };
    let ended = explorer.explore();
    let (search_summary, ended) = explorer.runs.search_summary(ended);
    Stopped { report: Exploration::new(search_summary, explorer.found), ended }
}

/// A run, with the label under which its trials are kept.
#[derive(Clone)]
struct Labelled {
    label: String,
    spec: RunSpec,
}

/// What is kept of one trial.
struct Observation {
    outcome: Outcome,
    signature: Option<String>,
    seed: Option<u32>,
    blame: Option<Blame>,
    /// Whether the last of its faults fired.
    has_struck: bool,
    sites: Vec<Vec<Site>>,
    errors: explore::Errors,
}

impl Observation {
    fn of(
        &Examined { trial, assessment, evidence, .. }: &Examined,
        usual: &explore::Errors,
    ) -> Self {
        Self {
            outcome: trial.outcome,
            signature: trial.signature.clone(),
            seed: trial.seed,
            blame: (assessment.diagnosis.as_ref())
                .zip(evidence)
                .and_then(|(diagnosis, evidence)| explore::blame(diagnosis, evidence, usual)),
            has_struck: evidence
                .is_some_and(|e| e.strikes().last().is_some_and(|ranks| !ranks.is_empty())),
            errors: evidence.map(explore::errors).unwrap_or_default(),
            sites: evidence.map(explore::sites).unwrap_or_default(),
        }
    }
}

struct Explorer<'a, 'b> {
    request: &'a Request,
    runs: &'a mut BudgetedRuns<'b>,
    original: &'a Labelled,
    found: Found,
    /// The errors of a trial that has passed.
    usual: explore::Errors,
}

impl Explorer<'_, '_> {
    /// Tries failures, random delays, and then single delays. The likeliest to find something
    /// come first, in case the time runs out.
    fn explore(&mut self) -> Result<(), Error> {
        self.runs.original_options().census = true;
        let mut observations = self.launch(self.original, Pace::Plain, TRIALS)?;
        self.runs.original_options().census = false;
        self.found.passes =
            Some(observations.iter().all(|observation| observation.outcome == Outcome::Pass));
        let Some(census) = observations.pop_if(|_| self.found.passes == Some(true)) else {
            return observations
                .iter()
                .try_for_each(|observation| self.note(self.original, None, observation));
        };
        let [failures, delays] = explore::faults_to_try(&census.sites);
        self.usual = census.errors;
        self.found.sites = failures.len();
        self.runs
            .say(&format!("{} to fail and to delay", text::count(failures.len(), "MPI-IO call")));

        failures.iter().try_for_each(|to_try| self.try_fault(to_try))?;
        while let left @ 1.. = self.request.perturbed - self.found.perturbed {
            let batch = left.min(self.request.search.jobs);
            let observations = self.launch(self.original, Pace::Perturbed, batch)?;
            self.found.perturbed += observations.len().max(1) as u32;
            observations
                .iter()
                .try_for_each(|observation| self.note(self.original, None, observation))?;
        }
        delays.iter().try_for_each(|to_try| self.try_fault(to_try))
    }

    fn launch(
        &mut self,
        run: &Labelled,
        pace: Pace,
        count: u32,
    ) -> Result<Vec<Observation>, Error> {
        let usual = &self.usual;
        let Labelled { label, spec } = run;
        let batch = Batch { label, spec, pace, trials: count, measures_files: false };
        let observations =
            self.runs.examine(batch, &|examined| Observation::of(examined, usual))?;
        Ok(observations.unwrap_or_else(|obstacle| {
            self.found.notes.push(format!("{}: {obstacle}", run.label));
            Vec::new()
        }))
    }

    fn try_fault(&mut self, to_try: &FaultToTry) -> Result<(), Error> {
        let mut run = Labelled { label: to_try.fault.to_string(), ..self.original.clone() };
        run.spec.faults.push(to_try.fault.clone());
        for observation in self.launch(&run, Pace::Plain, 1)? {
            self.found.add_tried(to_try, observation.outcome, observation.has_struck);
            self.note(&run, Some(to_try).filter(|_| observation.has_struck), &observation)?;
        }
        Ok(())
    }

    fn note(
        &mut self,
        run: &Labelled,
        to_try: Option<&FaultToTry>,
        observation: &Observation,
    ) -> Result<(), Error> {
        let Some(finding) = self.finding(run, observation) else { return Ok(()) };
        let is_same = |known: &&mut Discovery| {
            known.finding.diagnosis.signature == finding.diagnosis.signature
                && known.blame() == observation.blame
        };
        let fault = to_try.map(|to_try| to_try.fault.to_string());
        if let Some(known) = self.found.findings.iter_mut().find(is_same) {
            known.finding.count += 1;
            known.also_with.extend(fault);
            return Ok(());
        }
        let mut spec = RunSpec { seed: observation.seed, ..self.original.spec.clone() };
        spec.faults.extend(to_try.map(|to_try| to_try.fault.clone()));
        // A command may have been given this limit unasked.
        spec.stall = self.runs.original_options().limits.stall;
        let command = spec.command("run", &[]);
        let discovery =
            Discovery::new(finding, observation.blame, to_try, observation.seed, command);
        self.found.findings.push(discovery);
        if observation.outcome == Outcome::Error || self.found.passes == Some(false) {
            return Ok(());
        }
        let mut again = run.clone();
        if let Some(seed) = observation.seed {
            again.label += &format!(", seed {seed}");
            again.spec.seed = Some(seed);
        }
        let repeats = self.launch(&again, Pace::Plain, TRIALS - 1)?;
        let hits =
            repeats.iter().filter(|repeat| repeat.signature == observation.signature).count();
        self.found.findings.last_mut().expect("it has been added").repeated =
            Some(Repeats { same: hits, trials: repeats.len() });
        Ok(())
    }

    /// The trial's finding, with its paths made relative to the exploration's own directory.
    fn finding(&self, run: &Labelled, observation: &Observation) -> Option<Finding> {
        let report =
            self.runs.report_of(&run.label).filter(|_| observation.outcome != Outcome::Unusable)?;
        let is_it = |finding: &&Finding| {
            Some(&finding.diagnosis.signature) == observation.signature.as_ref()
        };
        let mut finding = Finding { count: 1, ..report.findings.iter().find(is_it)?.clone() };
        let directory = Path::new(report.setting.directory.as_ref()?);
        let directory = directory.strip_prefix(&self.runs.surroundings.directory.shown).ok()?;
        let paths = finding.backtraces.iter_mut().map(|file| &mut file.path);
        for path in paths.chain([&mut finding.directory]) {
            *path = os::lossy(directory.join(&*path));
        }
        Some(finding)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::Perturbation;
    use crate::workflow::fake::{self, hang};

    fn explore_with(model: fake::Model) -> serde_json::Value {
        let words = ["./app", "--out", "x"].map(Into::into).into();
        let spec = RunSpec { words, ranks: Some(4), ..RunSpec::default() };
        let request = Request { search: fake::request(spec), perturbed: 5 };
        let report =
            fake::search(&request.search.spec, 100, model, |_, runs| Ok(search(&request, runs)));
        serde_json::to_value(&report).unwrap()
    }

    #[test]
    fn a_race_is_told_once_with_the_command_that_repeats_it() {
        let report =
            explore_with(|run| (run.options.perturbation != Perturbation::None).then(hang));
        let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
        assert_eq!([&finding["count"], &finding["repeated"]["same"]], [5, 2]);
        assert_eq!(
            finding["repeat_with"],
            "h5repro run -n 4 --seed 4 --stall 60s -- ./app --out x"
        );
    }

    #[test]
    fn a_subject_that_fails_by_itself_is_not_explored() {
        assert_eq!(explore_with(|_| Some(hang()))["launches"], TRIALS);
    }
}
