//! A plain request for a run, which every command that launches anything starts from.

mod checked;
mod cluster;
mod flags;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;

use super::subject;
use crate::evidence::Language;
use crate::evidence::fault::Fault;
use crate::evidence::mistake::Strictness;
use crate::protocol::shared_state::MAX_FAULTS;
use crate::run::subject::{PLACEHOLDER, has_placeholder, replace};
use crate::run::{Limits, Options, Perturbation};
use crate::scenario::{self, Engine, Overrides, Scenario, Source};
use crate::system::cluster::is_launcher;
use crate::system::stack::Choice;
use crate::trace::{self, Trace};
use crate::util::{Error, os, text};
pub use checked::{CheckedRun, LoadedSubject};
pub use cluster::{ClusterSpec, HostsSpec};

/// What to run, and under which conditions. Whatever is left out has the subject's own default.
#[derive(Clone, Default)]
pub struct RunSpec {
    /// A scenario, a trace, a bundle or a source file; `None` for a command.
    pub path: Option<PathBuf>,
    /// A scenario to take in place of the file's.
    pub source: Option<Source>,
    /// A source file's arguments, or a whole command.
    pub words: Vec<OsString>,
    /// Where a command runs, if not in the current directory.
    pub directory: Option<PathBuf>,
    /// Shell commands to run before each trial, and after each that succeeds.
    pub setup: Option<String>,
    pub verify: Option<String>,
    /// Changes to a scenario, or values for a program's arguments, each as `NAME=VALUE`.
    pub set: Vec<String>,
    pub faults: Vec<Fault>,
    pub ranks: Option<u32>,
    pub stack: Choice,
    pub engine: Option<Engine>,
    /// Variables for the ranks. Only a matrix takes one without a value.
    pub env: Vec<(String, Option<String>)>,
    pub timeout: Option<Duration>,
    pub stall: Option<Duration>,
    pub grace: Option<Duration>,
    pub workdir: Option<PathBuf>,
    pub perturb: bool,
    pub seed: Option<u32>,
    pub strictness: Strictness,
    pub cluster: ClusterSpec,
}

impl RunSpec {
    /// Loads the subject, and checks all that can be checked without a stack. `jobs` trials run at a time.
    pub fn check(&self, jobs: u32) -> Result<CheckedRun, Error> {
        let subject = self.load_subject(jobs)?;
        let own = match &subject {
            LoadedSubject::Scenario(_, scenario) => Options::for_scenario(scenario),
            // A trace may be of any length, and computes nothing between its calls.
            LoadedSubject::Trace(_, trace) => {
                let stall = Some(scenario::DEFAULT_TIMEOUT);
                self.defaults(trace.ranks(), Limits { stall, ..Limits::default() })?
            }
            LoadedSubject::SourceFile(..) | LoadedSubject::Command(_) => {
                let timeout = self.language().map(|_| scenario::DEFAULT_TIMEOUT);
                let ranks = self.ranks.unwrap_or(scenario::DEFAULT_RANKS);
                self.defaults(ranks, Limits { timeout, ..Limits::default() })?
            }
        };
        let options = Options {
            jobs,
            limits: Limits {
                timeout: self.timeout.or(own.limits.timeout),
                stall: self.stall.or(own.limits.stall),
                ..own.limits
            },
            grace: self.grace.unwrap_or(own.grace),
            workdir: self.workdir.as_deref().map(usable_workdir).transpose()?,
            env: [&own.env[..], &self.variables()?].concat(),
            perturbation: self.perturbation(),
            strictness: self.strictness.clone(),
            placement: self.cluster.placement(own.ranks)?,
            ..own
        };
        Ok(CheckedRun { spec: self.clone(), subject, options })
    }

    /// The options of a subject that has none of its own.
    fn defaults(&self, ranks: u32, limits: Limits) -> Result<Options, Error> {
        Ok(Options { limits, faults: self.faults_after(Vec::new(), ranks)?, ..Options::new(ranks) })
    }

    fn load_subject(&self, jobs: u32) -> Result<LoadedSubject, Error> {
        let usage = |message: &str| Err(Error::Usage(message.into()));
        match self.path.as_deref() {
            Some(path) if let Some(language) = self.language() => {
                match fs::File::open(path).and_then(|_| std::path::absolute(path)) {
                    Ok(path) => Ok(LoadedSubject::SourceFile(path, language, self.arguments()?)),
                    Err(error) => usage(&format!("can't read {}: {error}", path.display())),
                }
            }
            Some(_) if !self.words.is_empty() => usage(
                "a scenario or a trace takes no arguments; to run a command, put all of it after --",
            ),
            Some(_) if self.setup.is_some() || self.verify.is_some() => usage(
                "--setup and --verify are for a source file or a command; a scenario verifies its own data",
            ),
            Some(path) if let Some(trace) = self.trace()? => {
                self.arguments().map(|_| LoadedSubject::Trace(path.into(), trace.into()))
            }
            Some(_) => self
                .scenario()
                .map(|(source, scenario)| LoadedSubject::Scenario(source, scenario.into())),
            None if let Some(advice) = advise_on_launcher(&self.words) => usage(&advice),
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
            None => self.arguments().map(LoadedSubject::Command),
        }
    }

    /// A program's words, with the value of each `--set` in place of its `{NAME}`.
    fn arguments(&self) -> Result<Vec<OsString>, Error> {
        if self.engine.is_some() {
            return Err(Error::Usage("--engine is for a scenario".into()));
        }
        let mut words = self.words.clone();
        for assignment in self.set.iter().rev() {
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

    /// The subject, as it was named.
    pub fn name(&self) -> String {
        let program = self.words.first().map(os::lossy);
        self.path.as_ref().map(os::lossy).or(program).unwrap_or_default()
    }

    pub fn directory(&self) -> anyhow::Result<PathBuf> {
        self.directory
            .clone()
            .map_or_else(std::env::current_dir, Ok)
            .context("can't tell the current directory")
    }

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

    /// The subject's language, if it is a source file.
    pub fn language(&self) -> Option<Language> {
        Language::of(self.path.as_deref()?)
    }

    /// The subject as a trace; `None` if it is something else.
    pub fn trace(&self) -> Result<Option<Trace>, Error> {
        let is_trace = |path: &&Path| self.source.is_none() && trace::format_of(path).is_some();
        let Some(path) = self.path.as_deref().filter(is_trace) else { return Ok(None) };
        if !self.set.is_empty() {
            return Err(Error::Usage("--set can't change a trace".into()));
        }
        match Trace::open(path)? {
            trace if self.ranks.is_none_or(|ranks| ranks == trace.ranks()) => Ok(Some(trace)),
            trace => Err(Error::Usage(format!(
                "{} is of {}, which -n can't change",
                path.display(),
                text::count(trace.ranks(), "rank")
            ))),
        }
    }

    /// The subject as a scenario, with the changes and the faults that are asked for.
    pub fn scenario(&self) -> Result<(Source, Scenario), Error> {
        let source =
            match (&self.source, self.path.as_deref().filter(|_| self.language().is_none())) {
                (Some(source), _) => source.clone(),
                (None, Some(path)) => subject::read(path)?,
                (None, None) => {
                    return Err(Error::Usage("name a scenario; `h5repro list` shows some".into()));
                }
            };
        let mut scenario = Scenario::load(&source, &self.overrides())?;
        scenario.faults = self.faults_after(scenario.faults, scenario.plan.ranks)?;
        Ok((source, scenario))
    }

    pub fn overrides(&self) -> Overrides {
        Overrides { ranks: self.ranks, set: self.set.clone() }
    }

    /// The subject's own faults, and then those that are asked for.
    fn faults_after(&self, mut faults: Vec<Fault>, ranks: u32) -> Result<Vec<Fault>, Error> {
        for fault in &self.faults {
            fault
                .check(ranks)
                .map_err(|reason| Error::Usage(format!("--fault {fault}: {reason}")))?;
            faults.push(fault.clone());
        }
        if faults.len() > MAX_FAULTS {
            return Err(Error::Usage(format!("a run has at most {MAX_FAULTS} faults")));
        }
        Ok(faults)
    }
}

/// What to type instead, if a command starts with a launcher.
pub fn advise_on_launcher(words: &[OsString]) -> Option<String> {
    let launcher = Path::new(words.first()?);
    let name = launcher.file_prefix()?.display();
    is_launcher(launcher).then(|| {
        format!(
            "h5repro starts the launcher itself, so leave `{name}` out, as in: h5repro run -n 4 -- ./app\n\
             To keep your own launcher, use: h5repro watch -- {}",
            text::shell_line(words.iter().map(os::lossy))
        )
    })
}

fn usable_workdir(workdir: &Path) -> Result<PathBuf, Error> {
    use nix::unistd::{AccessFlags, access};
    // The `.` makes a plain file fail as "not a directory".
    let usable = access(&workdir.join("."), AccessFlags::W_OK | AccessFlags::X_OK);
    (usable.map_err(Into::into).and_then(|()| workdir.canonicalize())).map_err(|error| {
        Error::Usage(format!("can't use --workdir {}: {error}", workdir.display()))
    })
}
