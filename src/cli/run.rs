//! `h5repro run`

use std::path::PathBuf;

use strum::VariantArray;

use super::flags::{Debugger, Expect, Junit, OneStack, RankCount, RunFlags, count};
use super::print::{complain, print, rendered};
use super::progress::Terminal;
use crate::evidence::outcome::{Outcome, REPEATS};
use crate::report::{Report, Run, State, mistakes};
use crate::run::{Echo, When};
use crate::util::{Error, ExitStatus};
use crate::workflow::run::{Reached, Request};
use crate::workflow::{self, RunSpec, Stopped, Trust};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro run -n 4 -- ./app input.nml
  h5repro run -n 4 --repeat 50 --perturb -- python3 sim.py
  h5repro run checkpoint.f90 -n 4
  h5repro run split-meta.yaml -n 4 --repeat 20
  h5repro run split-meta --set file.libver=v18 --set fill.transfer=independent
  h5repro run mine.yaml --workdir /scratch/me --repeat 100 --fail-fast
  h5repro run mpio-collective --fault MPI_File_write_at_all@rank=1,nth=2
  h5repro run split-meta.tar.gz --trust variables
  h5repro run repro.c --stack system:mpich -- 1000
  h5repro run split-meta -n 4 --hosts node1,node2
  h5repro run -n 4 --trace app.trace -- ./app")]
pub struct Args {
    #[command(flatten)]
    run: RunFlags,

    #[command(flatten)]
    ranks: RankCount,

    #[command(flatten)]
    stack: OneStack,

    /// A shell command that builds the program on the stack, before the first trial
    #[arg(long, value_name = "CMD")]
    build: Option<String>,

    /// The number of trials [default: the scenario's, or 1]
    #[arg(long, value_name = "N", value_parser = count(REPEATS))]
    repeat: Option<u32>,

    /// Stop at the first hang, leave its ranks running, and print the gdb command for each
    #[arg(long, conflicts_with = "jobs")]
    hold: bool,

    /// Record the MPI communication of the worst trial in this file, which is then a subject
    #[arg(long, value_name = "FILE", conflicts_with = "hold")]
    trace: Option<PathBuf>,

    /// Let --trace replace an earlier trace
    #[arg(long, requires = "trace")]
    force: bool,

    /// Stop at the first trial that fails, unless --allow names its outcome
    #[arg(long)]
    fail_fast: bool,

    /// The number of trials to run at a time
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = count(1..=1024))]
    jobs: u32,

    /// The run directory, new or empty [default: h5repro-runs/NAME-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    #[command(flatten)]
    expected: Expect,

    /// Exit as `git bisect run` wants: 125 for a timeout too, and over 127 in place of 2 and 70
    #[arg(long)]
    git_bisect: bool,

    /// When to attach gdb to the ranks of a failing trial
    #[arg(long, value_name = "WHEN", default_value = "first")]
    gdb: When,

    #[command(flatten)]
    debugger: Debugger,

    /// Use what a bundle brings besides its scenario; may be repeated
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    trust: Vec<Trust>,

    #[command(flatten)]
    junit: Junit,

    /// When to keep a trial's HDF5 files
    #[arg(long, value_name = "WHEN", default_value = "first")]
    keep_data: When,

    /// Print report.json in place of the summary
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    args.junit.check()?;
    let (Stopped { report, ended }, reached) =
        workflow::run::run(args.request()?, &Terminal::new())?;
    match reached {
        _ if args.json => print(&rendered(&report, true))?,
        Reached::NoLaunch => {}
        Reached::Trials => print(&report.summary())?,
        // Standard output is the program's.
        Reached::EchoedTrial => complain(report.summary().trim_end()),
    }
    annotate(&report);
    args.junit.write(&report)?;
    ended.map(|()| args.status(&report))
}

/// Marks the lines of the mistakes, if this is a step in GitHub Actions. Its runner reads standard error too.
fn annotate(report: &Run) {
    if std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
        let workspace =
            std::env::var_os("GITHUB_WORKSPACE").and_then(|path| std::fs::canonicalize(path).ok());
        let workspace = workspace.unwrap_or_default();
        report
            .mistakes
            .iter()
            .for_each(|mistake| complain(&mistakes::annotation(mistake, &workspace)));
    }
}

impl Args {
    pub fn spec(&self) -> RunSpec {
        RunSpec { ranks: self.ranks.given, stack: self.stack.choice.clone(), ..self.run.spec() }
    }

    fn request(&self) -> Result<Request, Error> {
        let ends_run = |outcome: &Outcome| {
            self.fail_fast && *outcome != Outcome::Pass && !self.expected.allow.contains(outcome)
        };
        Ok(Request {
            spec: self.spec(),
            build: self.build.clone(),
            repeat: self.repeat,
            jobs: self.jobs,
            expect: self.expected.expectation(),
            stop_at: Outcome::VARIANTS.iter().copied().filter(ends_run).collect(),
            hold: self.hold,
            trace: self.trace.clone(),
            replaces_trace: self.force,
            out: self.out.clone(),
            gdb: self.gdb,
            gdb_extras: self.debugger.extras()?,
            keep_data: self.keep_data,
            trust: self.trust.clone(),
            echo: if self.json { Echo::Stderr } else { Echo::Stdout },
        })
    }

    fn status(&self, report: &Run) -> ExitStatus {
        if report.state == State::Interrupted {
            return ExitStatus::Interrupted;
        }
        let Some(shortfall) = report.setting.expect.shortfall(&report.counts) else {
            return ExitStatus::Success;
        };
        if self.expected.expect.is_some() {
            complain(&shortfall);
        }
        match report.outcome {
            Outcome::Unusable => ExitStatus::Unusable,
            Outcome::Timeout if self.git_bisect => ExitStatus::Unusable,
            _ => ExitStatus::Failure,
        }
    }
}
