//! `h5repro test`

use std::path::PathBuf;

use super::flags::{Changes, Conditions, Debugger, Junit, OneStack, RankCount, count};
use super::print::{complain, print, rendered};
use super::progress::Terminal;
use crate::evidence::outcome::{Outcome, REPEATS};
use crate::run::When;
use crate::util::{Error, ExitStatus};
use crate::workflow::test::{Request, test};
use crate::workflow::{RunSpec, Stopped};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro test --stack system:mpich
  h5repro test --tag preflight --hosts node1,node2
  h5repro test my-scenarios/ h5py-965")]
pub struct Args {
    /// Scenario files, directories of them, or names from `h5repro list` [default: all of those but the
    /// ones tagged `large`]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Only the scenarios that have this tag; may be repeated, for any of several
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,

    #[command(flatten)]
    stack: OneStack,

    #[command(flatten)]
    ranks: RankCount,

    #[command(flatten)]
    changes: Changes,

    #[command(flatten)]
    conditions: Conditions,

    /// The number of trials [default: each scenario's]
    #[arg(long, value_name = "N", value_parser = count(REPEATS))]
    repeat: Option<u32>,

    /// The number of a scenario's trials to run at a time
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = count(1..=1024))]
    jobs: u32,

    /// Where the scenarios' run directories go, new or empty [default: h5repro-runs/test-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// When to attach gdb to the ranks of a failing trial
    #[arg(long, value_name = "WHEN", default_value = "never")]
    gdb: When,

    #[command(flatten)]
    debugger: Debugger,

    #[command(flatten)]
    junit: Junit,

    /// Print report.json in place of the table
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    args.junit.check()?;
    let spec = RunSpec { ranks: args.ranks.given, stack: args.stack.choice, ..args.changes.spec() };
    let request = Request {
        paths: args.paths,
        tags: args.tags,
        spec: args.conditions.apply(spec),
        repeat: args.repeat,
        jobs: args.jobs,
        out: args.out,
        gdb: args.gdb,
        gdb_extras: args.debugger.extras()?,
    };
    let show_row = |row: String| {
        if !args.json {
            return print(&(row + "\n"));
        }
        complain(&row);
        Ok(())
    };
    let Stopped { report: suite, ended } = test(&request, &Terminal::new(), &show_row)?;
    print(&if args.json { rendered(&suite, true) } else { suite.ending() })?;
    args.junit.write(&suite)?;

    ended?;
    if suite.has_skipped_all() {
        return Ok(ExitStatus::Unusable);
    }
    let failed = suite.scenarios.iter().filter(|verdict| !verdict.ok);
    Ok(ExitStatus::of_failures(failed.map(|verdict| verdict.outcome == Outcome::Unusable)))
}
