//! `h5repro matrix`

use super::flags::{Expect, Junit, RunFlags, RunSetFlags, count};
use super::print::{print, rendered};
use super::progress::Terminal;
use crate::evidence::outcome::{Outcome, REPEATS};
use crate::scenario;
use crate::system::stack::{Choice, FORMS};
use crate::util::{Error, ExitStatus};
use crate::workflow::Stopped;
use crate::workflow::matrix::{Request, matrix};

#[derive(clap::Args)]
#[command(
    after_help = "Repeat --stack, -n, or --set or --env with one NAME, for an axis. Examples:
  h5repro matrix split-meta --stack system:openmpi --stack system:mpich -n 2 -n 4
  h5repro matrix mpi-accumulate-fence --env FI_PROVIDER=tcp --env FI_PROVIDER
  h5repro matrix hdf5-118 --stack source:hdf5 --stack source:hdf5,patch=fix.diff"
)]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,

    #[arg(long = "stack", value_name = "STACK", help = format!("Any of {FORMS}"))]
    stacks: Vec<Choice>,

    /// The number of ranks [default: the scenario's, or 2]
    #[arg(short = 'n', long, value_name = "N", value_parser = count(scenario::RANKS))]
    ranks: Vec<u32>,

    /// The number of trials in each cell [default: the scenario's, and at least 5]
    #[arg(long, value_name = "N", value_parser = count(REPEATS))]
    repeat: Option<u32>,

    /// The number of a cell's trials to run at a time
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = count(1..=1024))]
    jobs: u32,

    #[command(flatten)]
    expected: Expect,

    #[command(flatten)]
    junit: Junit,

    #[command(flatten)]
    runs: RunSetFlags,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    args.junit.check()?;
    let terminal = Terminal::new();
    args.run.subject.announce(&terminal);
    let request = Request {
        spec: args.run.spec(),
        stacks: args.stacks,
        ranks: args.ranks,
        repeat: args.repeat,
        jobs: args.jobs,
        expect: args.expected.expectation(),
        runs: args.runs.request(),
    };
    let Stopped { report, ended } = matrix(&request, &terminal)?;
    print(&rendered(&report, args.runs.json))?;
    args.junit.write(&report)?;

    let unmet = report.cells.iter().filter(|cell| !report.expect.is_met_by(&cell.counts));
    ended.map(|()| ExitStatus::of_failures(unmet.map(|cell| cell.outcome == Outcome::Unusable)))
}
