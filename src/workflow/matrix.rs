//! `h5repro matrix`

use itertools::Itertools;

use super::experiment::Experiment;
use super::lab::{Lab, LabArgs, Point};
use super::output::Junit;
use super::progress::Progress;
use super::subject::{Wish, count};
use super::{catch_interrupts, complain, requester};
use crate::evidence::outcome::Outcome;
use crate::report::State;
use crate::report::matrix::{Axes, Cell, Matrix, STACK};
use crate::run::RunDirectory;
use crate::scenario;
use crate::system::stack::{Choice, FORMS};
use crate::util::{Error, ExitStatus, text};

/// With fewer, not even all against none is a significant difference.
const LEAST_TRIALS: u32 = 5;
const MAX_CELLS: usize = 10_000;

#[derive(clap::Args)]
#[command(
    after_help = "Repeat --stack, -n, or --set or --env with one NAME, for an axis. Examples:
  h5repro matrix split-meta --stack system:openmpi --stack system:mpich -n 2 -n 4
  h5repro matrix mpi-accumulate-fence --env FI_PROVIDER=tcp --env FI_PROVIDER
  h5repro matrix hdf5-118 --stack source:hdf5 --stack source:hdf5,patch=fix.diff"
)]
pub struct Args {
    #[command(flatten)]
    experiment: Experiment,

    #[arg(long = "stack", value_name = "STACK", help = format!("Any of {FORMS}"))]
    stacks: Vec<Choice>,

    /// The number of ranks [default: the scenario's, or 2]
    #[arg(short = 'n', long, value_name = "N", value_parser = count(scenario::RANKS))]
    ranks: Vec<u32>,

    /// The number of trials in each cell [default: the scenario's, and at least 5]
    #[arg(long, value_name = "N", value_parser = count(crate::evidence::outcome::REPEATS))]
    repeat: Option<u32>,

    /// The number of a cell's trials to run at a time
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = count(1..=1024))]
    jobs: u32,

    #[command(flatten)]
    wish: Wish,

    #[command(flatten)]
    junit: Junit,

    #[command(flatten)]
    lab: LabArgs,
}

/// One value on one axis.
#[derive(Clone)]
enum Setting {
    Stack(Choice),
    Ranks(u32),
    Set(String, String),
    Env(String, Option<String>),
}

impl Setting {
    fn entry(&self) -> (String, String) {
        match self {
            Self::Stack(choice) => (STACK.into(), choice.to_string()),
            Self::Ranks(ranks) => ("ranks".into(), ranks.to_string()),
            Self::Set(name, value) | Self::Env(name, Some(value)) => (name.clone(), value.clone()),
            Self::Env(name, None) => (name.clone(), "(default)".into()),
        }
    }
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let points = args.points()?;
    args.junit.check()?;
    // What a build makes can't be looked at before it.
    let is_made = args.lab.build.is_some() && args.experiment.named.is_c_file();
    args.stacks.iter().try_for_each(Choice::check)?;
    for (point, _) in points.iter().filter(|_| !is_made) {
        point.experiment.request(point.ranks, args.jobs)?;
    }
    let interrupted = catch_interrupts()?;
    let (requester, directory) = (
        requester(&interrupted),
        RunDirectory::create_for_runs(args.lab.out.as_deref(), "matrix")?,
    );
    let mut lab = Lab::new(&args.lab, &directory, &requester);
    let mut matrix = Matrix::new(args.experiment.name(), args.wish.expectation(), &directory.shown);
    let result = (1..).zip(&points).try_for_each(|(number, (point, axes))| {
        complain(&format!("cell {number}/{}: {}", points.len(), point.label));
        matrix.add(args.cell(&mut lab, point, axes.clone())?);
        Ok(directory.save(&matrix)?)
    });
    matrix.state = if result.is_ok() { State::Finished } else { State::Interrupted };
    args.lab.publish(&matrix, &directory)?;
    args.junit.write(&matrix)?;

    let unmet = matrix.cells.iter().filter(|cell| !matrix.expect.is_met_by(&cell.counts));
    result.map(|()| ExitStatus::of_failures(unmet.map(|cell| cell.outcome == Outcome::Unusable)))
}

impl Args {
    /// Every combination, with what it has on each axis. Stacks change most slowly.
    fn points(&self) -> Result<Vec<(Point, Axes)>, Error> {
        let sets = self.experiment.named.changes.set.iter().map(|assignment| {
            let (name, value) = assignment
                .split_once('=')
                .ok_or_else(|| Error::Usage(format!("--set {assignment}: expected NAME=VALUE")))?;
            Ok(Setting::Set(name.into(), value.into()))
        });
        let mut settings: Vec<_> = self.stacks.iter().cloned().map(Setting::Stack).collect();
        settings.extend(self.ranks.iter().copied().map(Setting::Ranks));
        settings.extend(sets.collect::<Result<Vec<_>, Error>>()?);
        settings.extend(
            self.experiment
                .conditions
                .env
                .iter()
                .cloned()
                .map(|(name, value)| Setting::Env(name, value)),
        );

        let names = settings.iter().map(|setting| setting.entry().0).unique();
        let axes: Vec<Vec<_>> = names
            .map(|name| settings.iter().filter(|setting| setting.entry().0 == name).collect())
            .collect();
        if let Some(axis) = axes
            .iter()
            .find(|axis| !axis.iter().map(|&setting| std::mem::discriminant(setting)).all_equal())
        {
            return Err(Error::Usage(format!(
                "two flags give an axis called `{}`",
                axis[0].entry().0
            )));
        }
        if axes
            .iter()
            .try_fold(1usize, |cells, axis| cells.checked_mul(axis.len()))
            .is_none_or(|cells| cells > MAX_CELLS)
        {
            return Err(Error::Usage(format!("a matrix has at most {MAX_CELLS} cells")));
        }
        let point = |settings: Vec<&Setting>| {
            let entries: Axes = settings.iter().map(|setting| setting.entry()).collect();
            let label = text::join(
                entries.iter().map(|(name, value)| {
                    if name == STACK { value.clone() } else { format!("{name}={value}") }
                }),
                ", ",
            );
            let label = if label.is_empty() { Choice::default().to_string() } else { label };
            let mut point = Point {
                label,
                experiment: self.experiment.clone(),
                ranks: None,
                stack: Choice::default(),
            };
            let (set, env) =
                (&mut point.experiment.named.changes.set, &mut point.experiment.conditions.env);
            (*set, *env) = Default::default();
            for setting in settings.into_iter().cloned() {
                match setting {
                    Setting::Stack(choice) => point.stack = choice,
                    Setting::Ranks(ranks) => point.ranks = Some(ranks),
                    Setting::Set(name, value) => set.push(format!("{name}={value}")),
                    Setting::Env(_, None) => {}
                    Setting::Env(name, value) => env.push((name, value)),
                }
            }
            (point, entries)
        };
        Ok(axes.into_iter().multi_cartesian_product().map(point).collect())
    }

    fn cell(&self, lab: &mut Lab, point: &Point, axes: Axes) -> Result<Cell, Error> {
        let mut station = match lab.open(point, self.jobs)? {
            Ok(station) => station,
            Err(obstacle) => return Ok(Cell::blocked(axes, obstacle)),
        };
        station.options.queries_stack = true;
        let trials = self.repeat.unwrap_or(station.options.repeat.max(LEAST_TRIALS));
        Ok(match lab.run(&mut station, trials, &Progress::new(trials, false))? {
            Ok(()) => Cell::of(axes, station.report),
            Err(obstacle) => Cell::blocked(axes, obstacle),
        })
    }
}
