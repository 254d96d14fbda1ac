//! `h5repro bisect`

use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::flags::{RunFlags, RunSetFlags, count, share};
use super::print::print_report;
use super::progress::Terminal;
use crate::evidence::outcome::REPEATS;
use crate::scenario;
use crate::scenario::plan::{Expr, Scope};
use crate::system::stack::conda::Mpi;
use crate::system::stack::{Choice, FORMS, Versions};
use crate::util::{Error, ExitStatus};
use crate::workflow::bisect::{AxisSpec, Request, bisect};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro bisect netcdf-1831 --hdf5 1.10.5..2.2.0 --mpi openmpi
  h5repro bisect ompi-10546 --mpi openmpi=4.1.4..5
  h5repro bisect hdf5-265 --param columns=1..32768
  h5repro bisect --git v1.0..main --build make -n 4 -- ./app input.nml")]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,

    #[command(flatten)]
    axis: AxisArgs,

    /// How sure the whole answer is to be
    #[arg(long, value_name = "P", default_value_t = 0.99, value_parser = share(0.5..=0.999_999))]
    confidence: f64,

    /// How often to try each end before saying that neither fails [default: enough for a failure in
    /// one trial of 20]
    #[arg(long, value_name = "N", value_parser = count(REPEATS))]
    repeat: Option<u32>,

    /// Try every point, and find every boundary
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    runs: RunSetFlags,
}

#[derive(clap::Args)]
struct AxisArgs {
    #[arg(long = "stack", value_name = "STACK", conflicts_with_all = ["hdf5", "mpi"])]
    #[arg(help = format!("Repeated, the stacks to search along; each is {FORMS}"))]
    stacks: Vec<Choice>,

    #[command(flatten)]
    releases: Releases,

    /// A scenario's param, or {NAME} among a program's arguments
    #[arg(long, value_name = "NAME=LO..HI", value_parser = parse_param)]
    param: Option<(String, RangeInclusive<i64>)>,

    /// The number of ranks, or a range of them
    #[arg(short = 'n', long, value_name = "N[..N]", value_parser = parse_ranks)]
    ranks: Option<RangeInclusive<i64>>,

    /// The commits of your program or, if the repository is HDF5's, of HDF5
    #[arg(long, value_name = "OLD..NEW")]
    git: Option<String>,

    /// The repository for --git
    #[arg(long, value_name = "DIR", default_value = ".", requires = "git")]
    repo: PathBuf,
}

#[derive(clap::Args)]
pub struct Releases {
    /// A range of conda-forge's HDF5 releases, or one to hold fixed
    #[arg(long, value_name = "V[..V]", value_parser = |text: &str| Versions::try_from(text.to_owned()))]
    pub hdf5: Option<Versions>,

    /// conda-forge's openmpi, mpich, mvapich or impi; a range of its releases, or one to hold fixed
    #[arg(long, value_name = "NAME[=V[..V]]", value_parser = parse_mpi)]
    pub mpi: Option<(Mpi, Versions)>,
}

fn parse_mpi(text: &str) -> Result<(Mpi, Versions), String> {
    match text.split_once('=') {
        Some((name, versions)) => Ok((name.parse()?, versions.to_owned().try_into()?)),
        None => Ok((text.parse()?, Versions::default())),
    }
}

fn parse_range(text: &str) -> Result<RangeInclusive<i64>, String> {
    let (low, high) = text.split_once("..").unwrap_or((text, text));
    let number = |text: &str| {
        text.parse::<Expr>()?.eval(&Scope::default()).map_err(|error| error.to_string())
    };
    Some(number(low)?..=number(high)?)
        .filter(|range| !range.is_empty())
        .ok_or("the range ends before it starts".into())
}

fn parse_param(text: &str) -> Result<(String, RangeInclusive<i64>), String> {
    let (name, range) = text
        .split_once('=')
        .filter(|(_, range)| range.contains(".."))
        .ok_or("expected NAME=LO..HI")?;
    Ok((name.into(), parse_range(range)?))
}

fn parse_ranks(text: &str) -> Result<RangeInclusive<i64>, String> {
    let is_count = |&n: &i64| u64::try_from(n).is_ok_and(|n| scenario::RANKS.contains(&n));
    let ranks =
        Some(parse_range(text)?).filter(|ranks| is_count(ranks.start()) && is_count(ranks.end()));
    ranks.ok_or(format!("there are 1 to {} ranks", scenario::RANKS.end()))
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let (terminal, AxisArgs { stacks, releases: Releases { hdf5, mpi }, param, ranks, git, repo }) =
        (Terminal::new(), args.axis);
    args.run.subject.announce(&terminal);
    let request = Request {
        spec: args.run.spec(),
        axis: AxisSpec { stacks, hdf5, mpi, param, ranks, git, repo },
        confidence: args.confidence,
        patience: args.repeat,
        all: args.all,
        runs: args.runs.request(),
    };
    let (stopped, status) = bisect(&request, &terminal)?;
    print_report(stopped, args.runs.json).map(|_| status)
}
