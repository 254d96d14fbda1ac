//! From the command line's SUBJECT, or its command, to something that can be launched.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use super::placement::Cluster;
use super::subject::{Named, count};
use crate::inspect::backtrace::gdb;
use crate::report;
use crate::run::subject::{PLACEHOLDER, Program, has_placeholder, replace};
use crate::run::{Limits, Options, Perturbation, Prepared};
use crate::scenario::Engine;
use crate::scenario::{self, Scenario, Source};
use crate::system::stack::Stack;
use crate::trace::Trace;
use crate::util::{Error, os, text};

/// How ranks are run, whatever the subject.
#[derive(Clone, clap::Args)]
pub struct Conditions {
    /// What carries a scenario out [default: native if the worker is on this stack, or else c]
    #[arg(long, ignore_case = true)]
    pub engine: Option<Engine>,

    /// Set a variable for the ranks, and not for the launcher; may be repeated. In a matrix, NAME alone
    /// stands for its default
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_variable)]
    pub env: Vec<(String, Option<String>)>,

    /// The time limit of a trial, such as 10, 10s or 2m [default: the scenario's, or 30s; none for
    /// a command or a trace]
    #[arg(long, value_name = "DURATION", value_parser = text::parse_duration)]
    pub timeout: Option<Duration>,

    /// End a trial as a hang when it has made no progress for this long [default: 30s for a trace]
    #[arg(long, value_name = "DURATION", value_parser = text::parse_duration)]
    pub stall: Option<Duration>,

    /// How long a program gets after SIGTERM, to write a checkpoint, when it is ended without a proof
    /// that it hangs [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = text::parse_duration)]
    grace: Option<Duration>,

    /// Put each trial's HDF5 files under this directory, on the file system to be tested
    #[arg(long, value_name = "DIR")]
    workdir: Option<PathBuf>,

    /// Delay the ranks' HDF5 and MPI calls at random, to make a rare race common
    #[arg(long)]
    pub perturb: bool,

    /// Perturb every trial with the delays of the trial that had this seed
    #[arg(long, value_name = "SEED")]
    pub seed: Option<u32>,

    #[command(flatten)]
    cluster: Cluster,
}

/// What gdb does only on request.
#[derive(clap::Args)]
pub struct Details {
    /// Let gdb fetch debug information from the servers in DEBUGINFOD_URLS
    #[arg(long)]
    debuginfod: bool,

    /// Have gdb print local variables too
    #[arg(long)]
    locals: bool,
}

#[derive(clap::Args)]
pub struct Debugger {
    #[command(flatten)]
    details: Details,

    /// Attach gdb to all ranks of a job of up to this many, and beyond that to a few of each group
    #[arg(long, value_name = "N", default_value_t = gdb::MAX_RANKS, value_parser = count(scenario::RANKS))]
    gdb_ranks: u32,
}

impl Debugger {
    pub fn extras(&self) -> Result<gdb::Extras, Error> {
        Ok(gdb::Extras { max_ranks: self.gdb_ranks, ..self.details.extras()? })
    }
}

impl Details {
    pub fn extras(&self) -> Result<gdb::Extras, Error> {
        let servers =
            std::env::var(gdb::SERVERS_VARIABLE).ok().filter(|urls| !urls.trim().is_empty());
        if self.debuginfod && servers.is_none() {
            let variable = gdb::SERVERS_VARIABLE;
            return Err(Error::Usage(format!(
                "--debuginfod needs your server's URL in {variable}"
            )));
        }
        Ok(gdb::Extras {
            servers: servers.filter(|_| self.debuginfod),
            locals: self.locals,
            ..Default::default()
        })
    }
}

fn parse_variable(assignment: &str) -> Result<(String, Option<String>), &'static str> {
    match assignment.split_once('=').map_or((assignment, None), |(name, value)| (name, Some(value)))
    {
        ("", _) => Err("expected NAME=VALUE"),
        (name, value) => Ok((name.into(), value.map(Into::into))),
    }
}

impl Conditions {
    pub fn variables(&self) -> Result<Vec<(String, String)>, Error> {
        let variable = |(name, value): &(String, Option<String>)| match value {
            Some(value) => Ok((name.clone(), value.clone())),
            None => Err(Error::Usage(format!("--env {name}: expected NAME=VALUE"))),
        };
        self.env.iter().map(variable).collect()
    }

    pub fn perturbation(&self) -> Perturbation {
        match self.seed {
            Some(seed) => Perturbation::Seed(seed),
            None if self.perturb => Perturbation::Fresh,
            None => Perturbation::None,
        }
    }

    /// These, and what they leave open of the subject's `own`.
    pub fn over(&self, own: Options) -> Result<Options, Error> {
        Ok(Options {
            limits: Limits {
                timeout: self.timeout.or(own.limits.timeout),
                stall: self.stall.or(own.limits.stall),
                ..own.limits
            },
            grace: self.grace.unwrap_or(own.grace),
            workdir: self.workdir.as_deref().map(usable_workdir).transpose()?,
            env: [&own.env[..], &self.variables()?].concat(),
            perturbation: self.perturbation(),
            placement: self.cluster.placement(own.ranks)?,
            ..own
        })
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

/// A subject, and all about running it but for its ranks and its stack.
#[derive(Clone, clap::Args)]
pub struct Experiment {
    #[command(flatten)]
    pub named: Named,

    #[command(flatten)]
    pub conditions: Conditions,

    /// A shell command to run before each trial of a C file or a command
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,

    /// A shell command to run after each such trial that succeeds; its failure is `corrupt`
    #[arg(long, value_name = "CMD")]
    pub verify: Option<String>,

    /// A C file's arguments or, with no SUBJECT, a whole command; {trial_dir} is a fresh directory
    #[arg(last = true, value_name = "COMMAND", required_unless_present = "path")]
    pub words: Vec<OsString>,

    /// Where a command runs, if not here.
    #[arg(skip)]
    pub directory: Option<PathBuf>,
}

/// What was asked for, checked as far as can be done without a stack.
pub struct Request {
    pub subject: Requested,
    set: Vec<String>,
    pub options: Options,
}

pub enum Requested {
    Scenario(Source, Box<Scenario>),
    /// With its arguments.
    CFile(PathBuf, Vec<OsString>),
    Command(Vec<OsString>),
    Trace(PathBuf, Arc<Trace>),
}

impl Requested {
    /// Whether it is the user's own code that runs.
    pub fn is_program(&self) -> bool {
        matches!(self, Self::CFile(..) | Self::Command(_))
    }
}

impl Experiment {
    pub fn request(&self, ranks: Option<u32>, jobs: u32) -> Result<Request, Error> {
        let subject = self.subject(ranks, jobs)?;
        let own = match &subject {
            Requested::Scenario(_, scenario) => Options::for_scenario(scenario),
            other => {
                let (asked, limit) =
                    (ranks.unwrap_or(scenario::DEFAULT_RANKS), Some(scenario::DEFAULT_TIMEOUT));
                let (ranks, limits) = match other {
                    // A trace may be of any length, and computes nothing between its calls.
                    Requested::Trace(_, trace) => {
                        (trace.ranks(), Limits { stall: limit, ..Limits::default() })
                    }
                    Requested::CFile(..) => (asked, Limits { timeout: limit, ..Limits::default() }),
                    _ => (asked, Limits::default()),
                };
                let faults = self.named.changes.faults(Vec::new(), ranks)?;
                Options { limits, faults, ..Options::new(ranks) }
            }
        };
        let options = self.conditions.over(Options { jobs, ..own })?;
        Ok(Request { subject, set: self.named.changes.set.clone(), options })
    }

    fn subject(&self, ranks: Option<u32>, jobs: u32) -> Result<Requested, Error> {
        let usage = |message: &str| Err(Error::Usage(message.into()));
        match self.named.path.as_deref() {
            Some(path) if self.named.is_c_file() => {
                match fs::File::open(path).and_then(|_| std::path::absolute(path)) {
                    Ok(path) => Ok(Requested::CFile(path, self.arguments()?)),
                    Err(error) => usage(&format!("can't read {}: {error}", path.display())),
                }
            }
            Some(_) if !self.words.is_empty() => usage(
                "a scenario or a trace takes no arguments; to run a command, put all of it after --",
            ),
            Some(_) if self.setup.is_some() || self.verify.is_some() => usage(
                "--setup and --verify are for a C file or a command; a scenario verifies its own data",
            ),
            Some(path) if let Some(trace) = self.named.trace(ranks)? => {
                self.arguments().map(|_| Requested::Trace(path.into(), trace.into()))
            }
            Some(_) => self
                .named
                .load(ranks)
                .map(|(source, scenario)| Requested::Scenario(source, scenario.into())),
            None if self.words.iter().any(|word| word == ":") => usage(
                "a launcher takes `:` to start several programs in one job (MPMD), and h5repro can't. \
                 Run a script that chooses the program by $OMPI_COMM_WORLD_RANK or $PMI_RANK. If `:` is \
                 just an argument, put the command in a script too",
            ),
            None if jobs > 1 && !self.words.iter().any(|word| has_placeholder(word)) => {
                usage(&format!(
                    "with --jobs, trials would share their files; put {PLACEHOLDER} in the command's arguments"
                ))
            }
            None => self.arguments().map(Requested::Command),
        }
    }

    /// A program's words, with the value of each `--set` in place of its `{NAME}`.
    fn arguments(&self) -> Result<Vec<OsString>, Error> {
        if self.conditions.engine.is_some() {
            return Err(Error::Usage("--engine is for a scenario".into()));
        }
        let mut words = self.words.clone();
        for assignment in self.named.changes.set.iter().rev() {
            let (name, value) = assignment.split_once('=').unwrap_or((assignment, ""));
            let hole = format!("{{{name}}}");
            if !self.words.iter().any(|word| os::lossy(word).contains(&hole)) {
                return Err(Error::Usage(format!(
                    "--set changes a scenario, or fills in {hole} among a program's arguments after --"
                )));
            }
            words.iter_mut().for_each(|word| *word = replace(word, &hole, value.as_ref()));
        }
        Ok(words)
    }

    pub fn prepare(&self, request: &Request, stack: &Stack) -> Result<Prepared, Error> {
        let program = |words: &[OsString], directory| Program {
            words: words.into(),
            directory,
            setup: self.setup.clone(),
            verify: self.verify.clone(),
        };
        let placement = &request.options.placement;
        match &request.subject {
            Requested::Scenario(source, scenario) => Prepared::scenario(
                source,
                scenario,
                stack,
                self.conditions.engine,
                &request.options.env,
                placement,
            ),
            Requested::CFile(source, words) => {
                Prepared::c_file(source, program(words, None), stack, placement)
            }
            Requested::Trace(_, trace) => Prepared::replay(trace, stack, placement),
            Requested::Command(words) => {
                Ok(Prepared::command(program(words, Some(self.directory()?)), stack, placement)?)
            }
        }
    }

    /// The subject, as it was named.
    pub fn name(&self) -> String {
        let program = self.words.first().map(os::lossy);
        self.named.path.as_ref().map(os::lossy).or(program).unwrap_or_default()
    }

    pub fn directory(&self) -> anyhow::Result<PathBuf> {
        self.directory
            .clone()
            .map_or_else(std::env::current_dir, Ok)
            .context("can't tell the current directory")
    }
}

impl Request {
    pub fn describe(&self) -> report::Subject {
        let plain = |path: &Path, file: Option<&str>, words: &[OsString]| report::Subject {
            name: os::lossy(path.file_name().unwrap_or(path.as_os_str())),
            file: file.map(String::from),
            arguments: words.iter().map(os::lossy).collect(),
            ..Default::default()
        };
        match &self.subject {
            Requested::Scenario(_, scenario) => report::Subject::of(scenario, &self.set),
            Requested::CFile(path, words) => plain(path, Some(report::C_FILE), words),
            Requested::Trace(path, _) => plain(path, Some(report::TRACE_FILE), &[]),
            Requested::Command(words) => plain(words[0].as_ref(), None, words),
        }
    }
}
