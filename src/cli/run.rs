//! `h5repro run`

use std::path::{Path, PathBuf};
use std::time::Duration;

use strum::VariantArray;

use super::progress::Progress;
use super::subject::{Subject, count};
use super::{catch_interrupts, complain, print};
use crate::backtrace::gdb;
use crate::outcome::{Expectation, Outcome};
use crate::report::{self, Run, State};
use crate::run::{Options, RunDirectory, Runner, When};
use crate::scenario::{self, Scenario};
use crate::stack::Stack;
use crate::{Error, ExitStatus, text};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro run split-meta.yaml -n 4 --repeat 20
  h5repro run split-meta --set file.libver=v18 --set fill.transfer=independent
  h5repro run mine.yaml --workdir /scratch/me --repeat 100 --fail-fast")]
pub struct Args {
    #[command(flatten)]
    subject: Subject,

    /// The number of trials [default: the scenario's, or 1]
    #[arg(long, value_name = "N", value_parser = count(scenario::REPEATS))]
    repeat: Option<u32>,

    /// The time limit of a trial, such as 10, 10s or 2m [default: the scenario's, or 30s]
    #[arg(long, value_name = "DURATION", value_parser = text::parse_duration)]
    timeout: Option<Duration>,

    /// Stop at the first trial that fails, unless --allow names its outcome
    #[arg(long)]
    fail_fast: bool,

    /// The number of trials to run at a time
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = count(1..=1024))]
    jobs: u32,

    /// Set a variable for the ranks, and not for the launcher; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_variable)]
    env: Vec<(String, String)>,

    /// Put each trial's HDF5 files under this directory, on the file system to be tested
    #[arg(long, value_name = "DIR")]
    workdir: Option<PathBuf>,

    /// The run directory, new or empty [default: h5repro-runs/NAME-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Succeed only if some trial has this outcome
    #[arg(long, value_name = "OUTCOME", ignore_case = true)]
    expect: Option<Outcome>,

    /// Succeed even if some trials have this outcome; may be repeated
    #[arg(long, value_name = "OUTCOME", ignore_case = true)]
    allow: Vec<Outcome>,

    /// When to attach gdb to the ranks of a failing trial
    #[arg(long, value_name = "WHEN", default_value = "first")]
    gdb: When,

    /// When to keep a trial's HDF5 files
    #[arg(long, value_name = "WHEN", default_value = "first")]
    keep_data: When,

    /// Print report.json in place of the summary
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let (source, scenario) = args.subject.load()?;
    let mut options = args.options(&scenario)?;
    let mut report = options.blank_report(&scenario);
    let stack = match Stack::native(&options.env) {
        Ok(stack) => stack,
        Err(lack) if args.json => {
            report.state = State::Finished;
            report.note(lack.to_string());
            print(&report::json("run", &report))?;
            return Err(lack.into());
        }
        Err(lack) => return Err(lack.into()),
    };
    if options.gdb != When::Never
        && let Err(lack) = gdb::find()
    {
        options.gdb = When::Never;
        let note = format!("{}. {}", lack.problem, lack.remedy);
        complain(&format!("note: {note}"));
        report.note(note);
    }

    let interrupted = catch_interrupts()?;
    let directory = RunDirectory::create(args.out.as_deref(), &scenario.name)?;
    directory.write("scenario.yaml", &source.text)?;
    let progress = Progress::new(options.repeat);
    let runner = Runner::new(&scenario.plan, &stack, &options, &directory, &interrupted);
    let result = runner.run(&mut report, &|run, trial| progress.update(run, trial));
    drop(progress);

    print(&if args.json {
        report::json("run", &report)
    } else {
        report::terminal::render(&report)
    })?;
    result?;
    Ok(args.status(&report))
}

impl Args {
    fn options(&self, scenario: &Scenario) -> Result<Options, Error> {
        let repeat = self.repeat.unwrap_or(scenario.repeat);
        let ends_run = |outcome: &&Outcome| {
            self.fail_fast && **outcome != Outcome::Pass && !self.allow.contains(outcome)
        };
        Ok(Options {
            repeat,
            timeout: self.timeout.unwrap_or(scenario.timeout),
            jobs: self.jobs.min(repeat),
            stop_at: Outcome::VARIANTS.iter().filter(ends_run).copied().collect(),
            gdb: self.gdb,
            keep_data: self.keep_data,
            workdir: self.workdir.as_deref().map(usable_workdir).transpose()?,
            env: self.env.clone(),
        })
    }

    fn status(&self, report: &Run) -> ExitStatus {
        let expectation = Expectation { outcome: self.expect, allow: self.allow.clone() };
        if report.state == State::Interrupted {
            return ExitStatus::Interrupted;
        } else if expectation.is_met_by(&report.counts) {
            return ExitStatus::Success;
        }
        if let Some(expected) = self.expect {
            complain(&format!("expected {expected}, and saw {}", report.outcomes()));
        }
        match report.outcome {
            Outcome::Unusable => ExitStatus::Unusable,
            _ => ExitStatus::Failure,
        }
    }
}

fn usable_workdir(workdir: &Path) -> Result<PathBuf, Error> {
    use nix::unistd::{AccessFlags, access};
    // The `.` makes a plain file fail as "not a directory".
    let usable = access(&workdir.join("."), AccessFlags::W_OK | AccessFlags::X_OK);
    (usable.map_err(Into::into).and_then(|()| workdir.canonicalize())).map_err(|error| {
        Error::Usage(format!("can't use --workdir {}: {error}", workdir.display()))
    })
}

fn parse_variable(assignment: &str) -> Result<(String, String), &'static str> {
    match assignment.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("expected NAME=VALUE"),
    }
}
