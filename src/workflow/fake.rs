//! A runner for tests of the searches, whose trials end as a model says and launch nothing.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::budget::{BudgetedRuns, ORIGINAL, Surroundings};
use super::run_set::{Obstacle, RunId, TrialRunner};
use super::spec::CheckedRun;
use super::{Frontend, RunSetRequest, RunSpec, SearchRequest, Stopped};
use crate::diagnose::{Assessment, Diagnosis};
use crate::evidence::outcome::{Counts, Outcome};
use crate::report::{Run, Trial};
use crate::run::{Examined, Listener, Options, Perturbation, RunDirectory};
use crate::system::stack::{Family, Stack};
use crate::util::{Error, os};

/// How a trial of a run fails, if it does.
pub type Model = fn(&CheckedRun) -> Option<Diagnosis>;

pub fn hang() -> Diagnosis {
    Diagnosis::new(Outcome::Hang, ["MPI_File_sync"], "all ranks wait".into())
}

pub fn has_variable(run: &CheckedRun, name: &str) -> bool {
    run.options.env.iter().any(|(own, _)| own == name)
}

pub fn request(spec: RunSpec) -> SearchRequest {
    SearchRequest { spec, budget: Duration::MAX, jobs: 1, runs: RunSetRequest::default() }
}

/// The report of a search whose time is up after so many `launches`.
pub fn search<R>(
    spec: &RunSpec,
    launches: u32,
    model: Model,
    work: impl FnOnce(&CheckedRun, &mut BudgetedRuns) -> Result<Stopped<R>, Error>,
) -> R {
    let mut runner = FakeRunner::new(launches, model);
    let (original, checked) =
        (runner.open(ORIGINAL, spec, 1).unwrap().unwrap(), spec.check(1).unwrap());
    let (directory, stack) = (runner.directory.clone(), Stack::default());
    let surroundings = Surroundings {
        directory: &directory,
        stack: &stack,
        family: Family::OPEN_MPI,
        frontend: &Silent,
        stopped: &AtomicBool::new(false),
        is_out_of_time: &AtomicBool::new(true),
    };
    let mut runs = BudgetedRuns::new(surroundings, &mut runner, original, checked.describe());
    let Stopped { report, ended } = work(&checked, &mut runs).unwrap();
    ended.unwrap();
    report
}

pub struct FakeRunner {
    model: Model,
    /// How many more trials it runs before it is interrupted.
    pub launches: u32,
    runs: Vec<(CheckedRun, Run)>,
    directory: RunDirectory,
    _parent: tempfile::TempDir,
}

impl FakeRunner {
    pub fn new(launches: u32, model: Model) -> Self {
        let _parent = tempfile::tempdir().unwrap();
        let directory = RunDirectory::create_for_runs(Some(_parent.path()), "search").unwrap();
        Self { model, launches, runs: Vec::new(), directory, _parent }
    }
}

impl TrialRunner for FakeRunner {
    fn open(
        &mut self,
        label: &str,
        spec: &RunSpec,
        jobs: u32,
    ) -> Result<Result<RunId, Obstacle>, Error> {
        Ok(spec.check(jobs).map_err(|error| error.to_string()).map(|checked| {
            let mut report = checked.blank_report();
            report.setting.directory = Some(os::lossy(self.directory.shown.join(label)));
            self.runs.push((checked, report));
            RunId(self.runs.len() - 1)
        }))
    }

    fn options(&mut self, run: RunId) -> &mut Options {
        &mut self.runs[run.0].0.options
    }

    fn add_trials(
        &mut self,
        run: RunId,
        trials: u32,
        listener: &dyn Listener,
    ) -> Result<Result<(), Obstacle>, Error> {
        let (checked, report) = &mut self.runs[run.0];
        for _ in 0..trials {
            self.launches = self.launches.checked_sub(1).ok_or(Error::Interrupted)?;
            let assessment =
                Assessment { diagnosis: (self.model)(checked), ..Assessment::default() };
            let number = report.trials.len() as u32 + 1;
            let trial = Trial {
                number,
                job: None,
                outcome: assessment.outcome(),
                seconds: 1.0,
                signature: assessment.signature(),
                seed: match checked.options.perturbation {
                    Perturbation::None => None,
                    Perturbation::Fresh => Some(number),
                    Perturbation::Seed(seed) => Some(seed),
                },
                world_size: None,
                verified_elements: None,
                directory: format!("trials/{number}"),
                data: None,
            };
            let files = &Default::default();
            listener.examined(&Examined {
                trial: &trial,
                assessment: &assessment,
                evidence: None,
                files,
                captures: &[],
            });
            let finding =
                assessment.diagnosis.map(|found| self.directory.finding(found, &trial, None));
            report.add(trial, finding);
        }
        Ok(Ok(()))
    }

    fn report(&self, run: RunId) -> &Run {
        &self.runs[run.0].1
    }
}

pub struct Silent;

impl Frontend for Silent {
    fn say(&self, _: &str) {}

    fn progress(&self, _: u32, _: bool) -> Box<dyn Listener> {
        Box::new(())
    }

    fn tick(&self, _: &str, _: &Counts, _: Outcome) {}
}
