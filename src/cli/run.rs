//! `h5repro run`

use std::path::PathBuf;

use strum::VariantArray;

use super::experiment::{Debugger, Experiment, Request};
use super::output::{self, Junit};
use super::progress::Progress;
use super::replay::{Replay, Trust};
use super::subject::{OneStack, RankCount, Wish, count};
use super::{complain, print, requester, signals};
use crate::evidence::outcome::{Outcome, REPEATS};
use crate::inspect::backtrace::gdb;
use crate::report::{self, Report, Run, State};
use crate::run::{Echo, Recording, RunDirectory, Runner, When};
use crate::system::stack::Stack;
use crate::util::{Error, ExitStatus};
use crate::workflow::bundle;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro run split-meta.yaml -n 4 --repeat 20
  h5repro run split-meta --set file.libver=v18 --set fill.transfer=independent
  h5repro run mine.yaml --workdir /scratch/me --repeat 100 --fail-fast
  h5repro run mpio-collective --fault MPI_File_write_at_all@rank=1,nth=2
  h5repro run split-meta.tar.gz --trust variables
  h5repro run repro.c --stack system:mpich -- 1000
  h5repro run split-meta -n 4 --hosts node1,node2
  h5repro run -n 4 --trace app.trace -- ./app
  h5repro run -n 4 --stall 5m -- ./app input.nml")]
pub struct Args {
    #[command(flatten)]
    experiment: Experiment,

    #[command(flatten)]
    ranks: RankCount,

    #[command(flatten)]
    stack: OneStack,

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
    wish: Wish,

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

pub fn run(mut args: Args) -> Result<ExitStatus, Error> {
    args.junit.check()?;
    if let Some(path) = &args.trace {
        super::trace::check_destination(path, args.experiment.named.path.as_deref())?;
        output::check_free(path, args.force)?;
    }
    let replay = args.adopt_bundle()?;
    let mut request = args.experiment.request(args.ranks.given, args.jobs)?;
    args.adjust(&mut request)?;
    let mut report = request.options.blank_report(request.describe());
    report.setting.expect = args.wish.expectation();
    report.notes.extend(replay.as_ref().and_then(|replay| replay.note.clone()));
    let (interrupted, warned) = Default::default();
    signals::catch(&interrupted, &warned, request.subject.is_program())?;
    request.options.warned = Some(warned);
    let stack = Stack::provide(&args.stack.choice, &requester(&interrupted)).and_then(|stack| {
        args.trace.iter().try_for_each(|_| stack.require_real("a recording for --trace"))?;
        Ok(stack)
    });
    let (mut prepared, _stack) =
        match stack.and_then(|stack| Ok((args.experiment.prepare(&request, &stack)?, stack))) {
            Err(Error::Unusable(missing)) => {
                report.state = State::Finished;
                report.note(missing.to_string());
                if args.json {
                    print(&report::json(Run::COMMAND, &report))?;
                }
                args.junit.write(&report)?;
                return Err(missing.into());
            }
            prepared => prepared?,
        };
    let mut options = request.options;
    if options.gdb != When::Never
        && let Err(missing) = gdb::find()
    {
        options.gdb = When::Never;
        let note = format!("{}. {}", missing.problem, missing.remedy);
        complain(&format!("note: {note}"));
        report.note(note);
    }

    let directory = RunDirectory::create(args.out.as_deref(), &report.setting.subject.name)?;
    prepared.install(&directory)?;
    if options.echo.is_some() {
        signals::forward_suspension().map_err(anyhow::Error::from)?;
    }
    let progress = Progress::new(options.repeat, options.echo.is_some());
    let result =
        Runner::new(&prepared, &options, &directory, &progress, &interrupted).run(&mut report);
    drop(progress);

    report.bundle = replay.map(|replay| replay.compare(&report));
    let result =
        result.and_then(|()| report.bundle.iter().try_for_each(|_| directory.publish(&report)));

    match options.echo {
        _ if args.json => print(&report::json(Run::COMMAND, &report))?,
        // Standard output is the program's.
        Some(_) => complain(report.summary().trim_end()),
        None => print(&report.summary())?,
    }
    args.junit.write(&report)?;
    result?;
    Ok(args.status(&report))
}

impl Args {
    /// If the subject is a bundle, it gives the defaults.
    fn adopt_bundle(&mut self) -> Result<Option<Replay>, Error> {
        let Some(path) = self.experiment.named.path.clone().filter(|path| bundle::is_one(path))
        else {
            return if self.trust.is_empty() {
                Ok(None)
            } else {
                Err(Error::Usage("--trust is for a bundle".into()))
            };
        };
        let replay = Replay::adopt(&path, &self.trust, &mut self.experiment)?;
        self.ranks.given.get_or_insert(replay.theirs.setting.ranks);
        self.repeat.get_or_insert(replay.theirs.trials.len().max(1) as u32);
        Ok(Some(replay))
    }

    fn adjust(&self, Request { subject, options, .. }: &mut Request) -> Result<(), Error> {
        options.repeat = self.repeat.unwrap_or(options.repeat);
        let shows_output = options.repeat == 1 && subject.is_program();
        let ends_run = |outcome: &&Outcome| {
            self.fail_fast && **outcome != Outcome::Pass && !self.wish.allow.contains(outcome)
        };
        options.echo = shows_output.then_some(if self.json { Echo::Stderr } else { Echo::Stdout });
        options.recording = self.trace.clone().map(Recording::new);
        options.jobs = options.jobs.min(options.repeat);
        options.stop_at = Outcome::VARIANTS.iter().filter(ends_run).copied().collect();
        (options.hold, options.gdb, options.keep_data) = (self.hold, self.gdb, self.keep_data);
        (options.gdb_extras, options.queries_stack) = (self.debugger.extras()?, true);
        Ok(())
    }

    fn status(&self, report: &Run) -> ExitStatus {
        if report.state == State::Interrupted {
            return ExitStatus::Interrupted;
        }
        let Some(shortfall) = report.setting.expect.shortfall(&report.counts) else {
            return ExitStatus::Success;
        };
        if self.wish.expect.is_some() {
            complain(&shortfall);
        }
        match report.outcome {
            Outcome::Unusable => ExitStatus::Unusable,
            Outcome::Timeout if self.git_bisect => ExitStatus::Unusable,
            _ => ExitStatus::Failure,
        }
    }
}
