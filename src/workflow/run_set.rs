//! Runs one subject under many conditions, for `matrix` and the searches.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use super::experiment::Experiment;
use super::print;
use crate::report::{self, Report, Run};
use crate::run::{Listener, Options, Prepared, RunDirectory, Runner, When};
use crate::system::stack::{Choice, Requester, Stack};
use crate::util::os::{self, Exit};
use crate::util::{Error, MissingRequirement};

#[derive(clap::Args)]
pub struct LabArgs {
    /// A shell command that builds the program, to run on each stack or commit before its trials
    #[arg(long, value_name = "CMD")]
    pub build: Option<String>,

    /// Where the run directories go, new or empty [default: h5repro-runs/COMMAND-TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,

    /// Print report.json in place of the summary
    #[arg(long)]
    pub json: bool,
}

impl LabArgs {
    /// Saves the report, and prints it even if that fails.
    pub fn publish<R: Report>(&self, report: &R, directory: &RunDirectory) -> anyhow::Result<()> {
        let saved = directory.publish(report);
        print(&if self.json { report::json(R::COMMAND, report) } else { report.summary() })
            .and(saved)
    }
}

/// One set of conditions.
#[derive(Clone)]
pub struct Point {
    pub label: String,
    pub experiment: Experiment,
    pub ranks: Option<u32>,
    pub stack: Choice,
}

/// A point that is ready for trials.
pub struct Station {
    stack: Rc<Stack>,
    /// Where its command is built.
    workplace: PathBuf,
    pub prepared: Prepared,
    pub options: Options,
    directory: RunDirectory,
    pub report: Run,
}

/// Why a point can't be tried, though others may be.
pub type Obstacle = String;

pub struct Lab<'a> {
    directory: &'a RunDirectory,
    requester: &'a Requester<'a>,
    build: Option<&'a str>,
    stacks: Vec<Rc<Stack>>,
    /// For each directory in which the build has run, the stack that it last ran on.
    built: HashMap<PathBuf, Choice>,
}

impl<'a> Lab<'a> {
    pub fn new(
        args: &'a LabArgs,
        directory: &'a RunDirectory,
        requester: &'a Requester<'a>,
    ) -> Self {
        Self {
            directory,
            requester,
            build: args.build.as_deref(),
            stacks: Vec::new(),
            built: HashMap::new(),
        }
    }

    /// A stack that is misnamed is the user's mistake. All else that stops one point is an obstacle.
    pub fn open(&mut self, point: &Point, jobs: u32) -> Result<Result<Station, Obstacle>, Error> {
        let stack = match self.stack(&point.stack) {
            Err(Error::Unusable(missing)) => return Ok(Err(missing.to_string())),
            stack => stack?,
        };
        match self.open_on(stack, point, jobs) {
            Err(obstacle @ (Error::Usage(_) | Error::Scenario(_) | Error::Unusable(_))) => {
                Ok(Err(obstacle.to_string()))
            }
            station => station.map(Ok),
        }
    }

    /// The same, for a point without which nothing can be done.
    pub fn insist(&mut self, point: &Point, jobs: u32) -> Result<Station, Error> {
        let stack = self.stack(&point.stack)?;
        self.open_on(stack, point, jobs)
    }

    pub fn stack(&mut self, choice: &Choice) -> Result<Rc<Stack>, Error> {
        if let Some(known) = self.stacks.iter().find(|stack| stack.choice == *choice) {
            return Ok(Rc::clone(known));
        }
        let stack = Rc::new(Stack::provide(choice, self.requester)?);
        self.stacks.push(Rc::clone(&stack));
        Ok(stack)
    }

    fn open_on(&mut self, stack: Rc<Stack>, point: &Point, jobs: u32) -> Result<Station, Error> {
        let (directory, workplace) =
            (self.directory.create_run(&point.label)?, point.experiment.directory()?);
        self.build(&stack, &workplace, &directory)?;
        let request = point.experiment.request(point.ranks, jobs)?;
        let mut prepared = point.experiment.prepare(&request, &stack)?;
        prepared.install(&directory)?;
        let report = request.options.blank_report(request.describe());
        let options = Options { keep_data: When::Never, ..request.options };
        Ok(Station { stack, workplace, prepared, options, directory, report })
    }

    /// Builds again whenever the program was last built on another stack.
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
        let log = directory.shown.join("build.log");
        self.built.remove(workplace);
        let ended =
            os::run_logged(stack.build_command(script).current_dir(workplace), &log, &|| {
                self.requester.check().is_err()
            });
        self.requester.check()?;
        let missing = |problem| MissingRequirement {
            problem,
            remedy: format!("The log is {}", log.display()),
        };
        match ended.map_err(|error| {
            missing(format!("--build can't run in {}: {error}", workplace.display()))
        })? {
            Exit::Code(0) => {
                self.built.insert(workplace.clone(), stack.choice.clone());
                Ok(())
            }
            exit => Err(missing(format!("the --build command {exit}:\n{}", os::tail(&log))).into()),
        }
    }

    /// Adds trials to the station's report.
    pub fn run(
        &mut self,
        station: &mut Station,
        trials: u32,
        listener: &dyn Listener,
    ) -> Result<Result<(), Obstacle>, Error> {
        match self.build(&station.stack, &station.workplace, &station.directory) {
            Err(Error::Unusable(missing)) => return Ok(Err(missing.to_string())),
            built => built?,
        }
        let Station { prepared, options, directory, report, .. } = station;
        options.repeat = report.trials.len() as u32 + trials;
        report.setting.repeat = options.repeat;
        Runner::new(prepared, options, directory, listener, self.requester.interrupted)
            .run(report)?;
        self.requester.check().map(Ok)
    }
}
