//! Many runs of one subject under different conditions, for `matrix` and the searches.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use super::RunSpec;
use super::build::build;
use crate::report::Run;
use crate::run::{Listener, Options, Prepared, RunDirectory, Runner, When};
use crate::system::stack::{Choice, Requester, Stack};
use crate::util::Error;

/// What all runs of a set share.
#[derive(Default)]
pub struct RunSetRequest {
    /// A shell command that builds the program, to run on each stack or commit before its trials.
    pub build: Option<String>,
    /// Where the run directories go.
    pub out: Option<PathBuf>,
}

/// Why one run can't be tried, though others may be.
pub type Obstacle = String;

/// A run's place among those of its [`TrialRunner`].
#[derive(Clone, Copy)]
pub struct RunId(pub usize);

/// What the searches need of whoever launches their trials. Tests have one that launches nothing.
pub trait TrialRunner {
    /// Prepares a run, of which `jobs` trials are to run at a time.
    fn open(
        &mut self,
        label: &str,
        spec: &RunSpec,
        jobs: u32,
    ) -> Result<Result<RunId, Obstacle>, Error>;

    /// The options of the run's next trials.
    fn options(&mut self, run: RunId) -> &mut Options;

    /// Adds so many trials to the run's report.
    fn add_trials(
        &mut self,
        run: RunId,
        trials: u32,
        listener: &dyn Listener,
    ) -> Result<Result<(), Obstacle>, Error>;

    fn report(&self, run: RunId) -> &Run;
}

/// A run that is ready for trials.
pub struct PreparedRun {
    stack: Rc<Stack>,
    /// Where its command is built.
    workplace: PathBuf,
    pub prepared: Prepared,
    pub options: Options,
    directory: RunDirectory,
    pub report: Run,
}

/// The runs of one command, which share their stacks and their builds.
pub struct RunSet<'a> {
    directory: &'a RunDirectory,
    requester: &'a Requester<'a>,
    build: Option<&'a str>,
    stacks: Vec<Rc<Stack>>,
    /// For each directory in which the build has run, the stack that it last ran on.
    built: HashMap<PathBuf, Choice>,
    runs: Vec<PreparedRun>,
}

impl<'a> RunSet<'a> {
    pub fn new(
        request: &'a RunSetRequest,
        directory: &'a RunDirectory,
        requester: &'a Requester<'a>,
    ) -> Self {
        let (stacks, built, runs) = Default::default();
        Self { directory, requester, build: request.build.as_deref(), stacks, built, runs }
    }

    pub fn stack(&mut self, choice: &Choice) -> Result<Rc<Stack>, Error> {
        if let Some(known) = self.stacks.iter().find(|stack| stack.choice == *choice) {
            return Ok(Rc::clone(known));
        }
        let stack = Rc::new(Stack::provide(choice, self.requester)?);
        self.stacks.push(Rc::clone(&stack));
        Ok(stack)
    }

    /// Prepares a run without which nothing can be done, so that any obstacle is an error.
    pub fn prepare(
        &mut self,
        label: &str,
        spec: &RunSpec,
        jobs: u32,
    ) -> Result<PreparedRun, Error> {
        let stack = self.stack(&spec.stack)?;
        let (directory, workplace) = (self.directory.create_run(label)?, spec.directory()?);
        self.build(&stack, &workplace, &directory)?;
        let checked = spec.check(jobs)?;
        let mut prepared = checked.prepare(&stack)?;
        prepared.install(&directory)?;
        let report = checked.blank_report();
        let options = Options { keep_data: When::Never, ..checked.options };
        Ok(PreparedRun { stack, workplace, prepared, options, directory, report })
    }

    /// Takes a prepared run into the set.
    pub fn add(&mut self, run: PreparedRun) -> RunId {
        self.runs.push(run);
        RunId(self.runs.len() - 1)
    }

    /// Takes the run that was added last out of the set, and returns its report.
    pub fn pop(&mut self) -> Option<Run> {
        self.runs.pop().map(|run| run.report)
    }

    /// Builds the program, unless it was last built on this stack.
    fn build(
        &mut self,
        stack: &Stack,
        workplace: &PathBuf,
        directory: &RunDirectory,
    ) -> Result<(), Error> {
        let Some(script) = self.build.filter(|_| self.built.get(workplace) != Some(&stack.choice))
        else {
            return Ok(());
        };
        self.built.remove(workplace);
        build(script, stack, workplace, directory, self.requester)?;
        self.built.insert(workplace.clone(), stack.choice.clone());
        Ok(())
    }
}

impl TrialRunner for RunSet<'_> {
    /// A stack that is misnamed is the user's mistake. All else that stops one run is an obstacle.
    fn open(
        &mut self,
        label: &str,
        spec: &RunSpec,
        jobs: u32,
    ) -> Result<Result<RunId, Obstacle>, Error> {
        match self.stack(&spec.stack) {
            Err(Error::Unusable(missing)) => return Ok(Err(missing.to_string())),
            stack => stack?,
        };
        match self.prepare(label, spec, jobs) {
            Err(obstacle @ (Error::Usage(_) | Error::Scenario(_) | Error::Unusable(_))) => {
                Ok(Err(obstacle.to_string()))
            }
            run => Ok(Ok(self.add(run?))),
        }
    }

    fn options(&mut self, run: RunId) -> &mut Options {
        &mut self.runs[run.0].options
    }

    fn add_trials(
        &mut self,
        run: RunId,
        trials: u32,
        listener: &dyn Listener,
    ) -> Result<Result<(), Obstacle>, Error> {
        let PreparedRun { stack, workplace, directory, .. } = &self.runs[run.0];
        match self.build(&Rc::clone(stack), &workplace.clone(), &directory.clone()) {
            Err(Error::Unusable(missing)) => return Ok(Err(missing.to_string())),
            built => built?,
        }
        let PreparedRun { prepared, options, directory, report, .. } = &mut self.runs[run.0];
        options.repeat = report.trials.len() as u32 + trials;
        report.setting.repeat = options.repeat;
        Runner::new(prepared, options, directory, listener, self.requester.interrupted)
            .run(report)?;
        self.requester.check().map(Ok)
    }

    fn report(&self, run: RunId) -> &Run {
        &self.runs[run.0].report
    }
}
