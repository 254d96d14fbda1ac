//! The command line: one file a verb.

mod attach;
mod bisect;
mod bundle;
mod capture;
mod check;
mod doctor;
mod explore;
mod export;
mod fix;
mod flags;
mod habits;
mod help;
mod list;
mod manual;
mod matrix;
mod print;
mod progress;
mod reduce;
mod report;
mod run;
mod stacks;
mod test;
mod triage;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::evidence::TrialFiles;
use crate::run::launch::{Mailbox, guard, rank_wrapper, supervisor};
use crate::util::{Error, ExitStatus, logging, os};
use crate::{scenario, workflow};
use habits::Advice;
use print::{complain, print};

/// Find out why a parallel HDF5 job hangs, fails or writes a wrong file
#[derive(Parser)]
#[command(name = "h5repro", version, max_term_width = 100)]
enum Verb {
    /// Run your program or a scenario, and report how it fails
    Run(Box<run::Args>),
    /// Go on to whose fault it is, a workaround and a bug report
    Triage(Box<triage::Args>),
    /// Run a job under its own launcher, and report if it goes wrong
    Watch(Box<watch::Args>),
    /// Check a scenario or a trace without running it
    Check(check::Args),
    /// Run scenarios against their `expect:`
    Test(Box<test::Args>),
    /// Compare outcomes over stacks, rank counts and settings
    Matrix(Box<matrix::Args>),
    /// Find the release, value or commit at which the outcome changes
    Bisect(Box<bisect::Args>),
    /// Find the smallest change that makes it pass, and test that change
    Fix(Box<fix::Args>),
    /// Write a program's HDF5 calls as a scenario
    Capture(Box<capture::Args>),
    /// Find the smallest scenario that fails in the same way
    Reduce(Box<reduce::Args>),
    /// Inject faults and delays into a job that passes
    Explore(Box<explore::Args>),
    /// Take backtraces of a job that is already hung, and leave it running
    Attach(attach::Args),
    /// Show a stored report again, in any format
    Report(report::Args),
    /// Pack a run for an upstream issue, without private details
    Bundle(bundle::Args),
    /// Print a scenario as one C file, or MPI calls as a trace
    Export(export::Args),
    /// Print the JSON Schema of scenarios, for an editor
    #[command(after_help = "Example:\n  h5repro schema > scenario.schema.json")]
    Schema,
    /// List the built-in scenarios, or print one
    List(list::Args),
    /// List the HDF5 and MPI builds at hand, or remove cached ones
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
    /// What the recorder starts beside a rank of a watched job.
    #[command(hide = true)]
    Observe,
    #[command(flatten)]
    Internal(Internal),
}

/// The processes that h5repro starts for itself. Each takes its trial's directory.
#[derive(clap::Subcommand)]
enum Internal {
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
    let verb = match parse() {
        Ok(verb) => verb,
        Err(status) => return ExitCode::from(code(status)),
    };
    match &verb {
        Verb::Internal(process) => logging::start(Some(&TrialFiles(process.trial()).own_log())),
        _ => logging::start(None),
    }
    log::debug!("version {}, started as {:?}", env!("CARGO_PKG_VERSION"), os::command_line());
    let status = dispatch(verb).unwrap_or_else(|error| {
        match error {
            Error::Scenario(_) => complain(&error.to_string()),
            _ => complain(&format!("error: {error}")),
        }
        error.status()
    });
    ExitCode::from(code(status))
}

/// Reads the command line; or prints the help or the error, and returns the exit status.
fn parse() -> Result<Verb, ExitStatus> {
    let (all, mut line) = (help::grouped(Verb::command()), Vec::from_iter(std::env::args_os()));
    let advice = match habits::review(&all, &mut line) {
        Some(Advice::Instead(advice)) => {
            complain(&format!("error: {advice}"));
            return Err(ExitStatus::Usage);
        }
        Some(Advice::Also(advice)) => Some(advice),
        None => None,
    };
    all.try_get_matches_from(line).and_then(|it| Verb::from_arg_matches(&it)).map_err(|error| {
        let _ = error.print();
        advice.iter().for_each(|advice| complain(advice));
        if error.use_stderr() { ExitStatus::Usage } else { ExitStatus::Success }
    })
}

/// The number for an exit status. `--git-bisect` is looked for here, since it also counts when the others can't be parsed.
fn code(status: ExitStatus) -> u8 {
    let mut own = std::env::args_os().take_while(|word| word != "--");
    if own.any(|word| word == "--git-bisect") { status.for_git() } else { status as u8 }
}

fn dispatch(verb: Verb) -> Result<ExitStatus, Error> {
    match verb {
        Verb::Run(args) => run::run(*args),
        Verb::Triage(args) => triage::run(*args),
        Verb::Watch(args) => watch::run(*args),
        Verb::Observe => {
            workflow::watch::observe();
            Ok(ExitStatus::Success)
        }
        Verb::Check(args) => check::run(args),
        Verb::Test(args) => test::run(*args),
        Verb::Matrix(args) => matrix::run(*args),
        Verb::Bisect(args) => bisect::run(*args),
        Verb::Fix(args) => fix::run(*args),
        Verb::Capture(args) => capture::run(*args),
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
        Verb::Completions(args) => manual::completions(&Verb::command(), args),
        Verb::Man => manual::man(&Verb::command()),
        Verb::Internal(process) => process.run(),
    }
}

impl Internal {
    fn trial(&self) -> &PathBuf {
        let (Self::Sample { trial }
        | Self::Guard { trial }
        | Self::Supervise { trial }
        | Self::WrapRank { trial }
        | Self::GuardRank { trial }) = self;
        trial
    }

    fn run(self) -> Result<ExitStatus, Error> {
        let mailbox = Mailbox::open(self.trial());
        os::end_as(match self {
            Self::Sample { .. } => {
                workflow::attach::sampler::serve(&mailbox)?;
                return Ok(ExitStatus::Success);
            }
            Self::Guard { .. } => {
                guard::guard(mailbox.guard_spec().context("can't read the guard's spec")?)?
            }
            Self::Supervise { .. } => supervisor::supervise(mailbox)?,
            Self::WrapRank { .. } => rank_wrapper::wrap_rank(&mailbox)?,
            Self::GuardRank { trial } => guard::guard(rank_wrapper::guard_spec(&trial)?)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_parses(line: &str) {
        let words = shlex::split(line).unwrap().into_iter();
        let words = words.take_while(|word| !["|", ">", ">>"].contains(&&**word));
        assert!(Verb::command().try_get_matches_from(words).is_ok(), "{line}");
    }

    #[test]
    fn every_verb_has_examples_that_parse() {
        for verb in Verb::command().get_subcommands().filter(|verb| !verb.is_hide_set()) {
            let help = verb
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default()
                .replace("\\\n", " ");
            let examples: Vec<_> =
                help.lines().filter(|line| line.starts_with("  h5repro ")).collect();
            assert!(!examples.is_empty(), "{}", verb.get_name());
            examples.into_iter().for_each(assert_parses);
        }
    }

    #[test]
    fn the_commands_of_the_manual_parse() {
        let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
        let pages = pages.flat_map(|page| std::fs::read_to_string(page.unwrap().path()));
        let manual = pages.collect::<String>().replace("\\\n", " ");
        let blocks = manual.split("```sh\n").skip(1).flat_map(|it| it.split("```").next());
        let commands = blocks.flat_map(str::lines).filter(|line| line.starts_with("h5repro "));
        assert!(commands.inspect(|command| assert_parses(command)).count() > 40);
    }

    #[test]
    fn a_run_prints_itself_as_the_flags_that_made_it() {
        let line = "h5repro run app.c -n 3 --stack system:mpich --engine c --set 'a=1' --env 'A=b c' --setup 'rm x' \
            --verify ./check --workdir /tmp --hosts a:2 --ranks-per-host 2 --launcher \"aprun -n '{ranks}'\" \
            --launcher-arg -q --timeout 1.14s --grace 1.5ms --perturb --fault 'MPI_File_open@rank=1,nth=2,do=fail' \
            --seed 7 --stall 60s --strict --ignore left-open -- --out 'a b'";
        let words = |line: &str| shlex::split(line).unwrap();
        let Verb::Run(args) = Verb::parse_from(words(line)) else { panic!() };
        assert_eq!(words(&args.spec().command("run", &[])), words(line));
    }
}
