//! The command line: one file a verb.

mod attach;
mod bench;
mod bisect;
mod bundle;
mod check;
mod doctor;
mod experiment;
mod explore;
mod export;
mod fix;
mod lab;
mod list;
mod manual;
mod matrix;
mod output;
mod placement;
mod progress;
mod reduce;
mod replay;
mod report;
mod run;
mod signals;
mod stacks;
mod subject;
mod test;
mod trace;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;

use anyhow::Context;
use clap::Parser;

use crate::run::launch::{Mailbox, guard, rank_wrapper, supervisor};
use crate::scenario;
use crate::system::stack::Requester;
use crate::util::{Error, ExitStatus, os, text};
use signals::catch_interrupts;

/// Reproduce and diagnose hangs in parallel HDF5 jobs
#[derive(Parser)]
#[command(name = "h5repro", version, max_term_width = 100)]
#[command(
    after_help = "Start with:\n  h5repro doctor\n  h5repro run split-meta.yaml -n 4 --repeat 20"
)]
enum Verb {
    /// Run a scenario, a C file, a trace, a bundle or any command, and report how it fails
    Run(Box<run::Args>),
    /// Without launching it, validate a scenario and show its steps, or match a trace's operations
    Check(check::Args),
    /// Run scenarios against their `expect:`
    Test(Box<test::Args>),
    /// Run a subject on every combination of stacks, rank counts, --set and --env values
    Matrix(Box<matrix::Args>),
    /// Find the release, value or commit at which a subject's outcome changes
    Bisect(Box<bisect::Args>),
    /// Find the smallest change that makes a subject pass, and prove it by trials
    Fix(Box<fix::Args>),
    /// Find the smallest scenario that fails in the same way
    Reduce(Box<reduce::Args>),
    /// Inject faults and delays into a subject that passes, and list the ways in which it fails
    Explore(Box<explore::Args>),
    /// Take backtraces of a job that is already hung, and leave it running
    Attach(attach::Args),
    /// Render the report of a run directory or a bundle again, in any format
    Report(report::Args),
    /// Pack a run for an upstream issue, without its arguments and output
    Bundle(bundle::Args),
    /// Print a scenario as one C file, or MPI calls as a trace
    Export(export::Args),
    /// Print the JSON Schema of scenarios, for an editor
    #[command(after_help = "Example:\n  h5repro schema > scenario.schema.json")]
    Schema,
    /// List the built-in scenarios, or print one
    List(list::Args),
    /// List the stacks that are here or can be had, or remove cached ones
    Stacks(stacks::Args),
    /// Check that this machine can run scenarios and take backtraces
    Doctor(doctor::Args),
    /// Print the completions for a shell
    Completions(manual::Args),
    /// Print the man page
    #[command(
        after_help = "Examples:\n  h5repro man | man -l -\n  h5repro man > ~/.local/share/man/man1/h5repro.1"
    )]
    Man,
    #[command(hide = true)]
    Sample { trial: PathBuf },
    #[command(hide = true)]
    Guard { trial: PathBuf },
    #[command(hide = true)]
    Supervise { trial: PathBuf },
    #[command(hide = true)]
    WrapRank { trial: PathBuf },
    #[command(hide = true)]
    GuardRank { trial: PathBuf },
}

/// Runs `h5repro` with this process's arguments, and returns its exit status.
pub fn main() -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        complain(&format!("error: h5repro has a bug: {panic}"));
        std::process::exit(code(ExitStatus::Internal).into());
    }));
    let verb = Verb::try_parse().unwrap_or_else(|error| {
        let _ = error.print();
        std::process::exit(if error.use_stderr() { code(ExitStatus::Usage).into() } else { 0 })
    });
    let status = dispatch(verb).unwrap_or_else(|error| {
        match error {
            Error::Scenario(_) => complain(&error.to_string()),
            _ => complain(&format!("error: {error}")),
        }
        error.status()
    });
    ExitCode::from(code(status))
}

/// The flag is looked for here, since it also counts when the others can't be parsed.
fn code(status: ExitStatus) -> u8 {
    let mut own = std::env::args_os().take_while(|word| word != "--");
    if own.any(|word| word == "--git-bisect") { status.for_git() } else { status as u8 }
}

fn dispatch(verb: Verb) -> Result<ExitStatus, Error> {
    match verb {
        Verb::Run(args) => run::run(*args),
        Verb::Check(args) => check::run(args),
        Verb::Test(args) => test::run(*args),
        Verb::Matrix(args) => matrix::run(*args),
        Verb::Bisect(args) => bisect::run(*args),
        Verb::Fix(args) => fix::run(*args),
        Verb::Reduce(args) => reduce::run(*args),
        Verb::Explore(args) => explore::run(*args),
        Verb::Attach(args) => attach::run(args),
        Verb::Report(args) => report::run(args),
        Verb::Bundle(args) => bundle::run(args),
        Verb::Stacks(args) => stacks::run(args),
        Verb::Export(args) => export::run(args),
        Verb::Schema => {
            print(&format!("{:#}\n", scenario::schema().as_value()))?;
            Ok(ExitStatus::Success)
        }
        Verb::List(args) => list::run(args),
        Verb::Doctor(args) => doctor::run(args),
        Verb::Completions(args) => manual::completions(args),
        Verb::Man => manual::man(),
        Verb::Sample { trial } => {
            crate::workflow::attach::sampler::serve(&Mailbox::open(&trial))?;
            Ok(ExitStatus::Success)
        }
        Verb::Guard { trial } => os::end_as(guard::guard(
            Mailbox::open(&trial).guard_spec().context("can't read the guard's spec")?,
        )?),
        Verb::WrapRank { trial } => os::end_as(rank_wrapper::wrap_rank(&Mailbox::open(&trial))?),
        Verb::GuardRank { trial } => os::end_as(guard::guard(rank_wrapper::guard_spec(&trial)?)?),
        Verb::Supervise { trial } => os::end_as(supervisor::supervise(Mailbox::open(&trial))?),
    }
}

/// Writes a command's result. A reader that has had enough, such as `head`, is no failure.
fn print(output: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout();
    match stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("can't write to standard output"),
    }
}

/// Writes a line to standard error, if that can be done.
fn complain(line: &str) {
    let _ = writeln!(io::stderr(), "{}", text::printable(line));
}

fn requester(interrupted: &AtomicBool) -> Requester<'_> {
    Requester { interrupted, notice: &|words| complain(&format!("h5repro: {words}")) }
}
