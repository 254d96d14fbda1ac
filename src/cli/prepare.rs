//! From the command line's SUBJECT, or its command, to something that can be launched.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::TempDir;

use super::subject::Named;
use crate::run::RunDirectory;
use crate::run::subject::{PLACEHOLDER, Program, Subject, has_placeholder};
use crate::scenario::{Scenario, Source};
use crate::stack::{Choice, Lack, Launcher, Worker, program};
use crate::{Error, os, report};

#[derive(clap::Args)]
pub struct SubjectArgs {
    #[command(flatten)]
    pub named: Named,

    /// system, system:openmpi or system:mpich
    #[arg(long, default_value = "system")]
    stack: Choice,

    /// A shell command to run before each trial of a C file or a command
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,

    /// A shell command to run after each such trial that succeeds; its failure is `corrupt`
    #[arg(long, value_name = "CMD")]
    verify: Option<String>,

    /// A C file's arguments or, with no SUBJECT, a whole command; {trial_dir} is a fresh directory
    #[arg(last = true, value_name = "COMMAND", required_unless_present = "path")]
    words: Vec<OsString>,
}

/// What was asked for, checked as far as can be done without a stack.
pub enum Request {
    Scenario(Source, Box<Scenario>),
    CFile(PathBuf),
    Command,
}

/// A subject with its launcher, before it has a run directory.
pub struct Prepared {
    pub subject: Subject,
    pub launcher: Launcher,
    /// Where a C file was built.
    build: Option<TempDir>,
}

impl SubjectArgs {
    pub fn request(&self, jobs: u32) -> Result<Request, Error> {
        let usage = |message: &str| Err(Error::Usage(message.into()));
        let request = match self.named.path.as_deref() {
            None => Request::Command,
            Some(path) if self.named.is_c_file() => {
                match fs::File::open(path).and_then(|_| std::path::absolute(path)) {
                    Ok(path) => Request::CFile(path),
                    Err(error) => return usage(&format!("can't read {}: {error}", path.display())),
                }
            }
            Some(_) if !self.words.is_empty() => {
                return usage(
                    "a scenario takes no arguments; to run a command, put all of it after --",
                );
            }
            Some(_) if self.setup.is_some() || self.verify.is_some() => {
                return usage(
                    "--setup and --verify are for a C file or a command; a scenario verifies its own data",
                );
            }
            Some(_) => {
                return self
                    .named
                    .load()
                    .map(|(source, scenario)| Request::Scenario(source, scenario.into()));
            }
        };
        if !self.named.set.is_empty() {
            return usage("--set changes a scenario; give a program its arguments after --");
        }
        if matches!(request, Request::Command)
            && jobs > 1
            && !self.words.iter().any(|word| has_placeholder(word))
        {
            return usage(&format!(
                "with --jobs, trials would share their files; put {PLACEHOLDER} in the command's arguments"
            ));
        }
        Ok(request)
    }

    pub fn describe(&self, request: &Request) -> report::Subject {
        let plain = |path: &Path, file: Option<&str>| report::Subject {
            name: os::lossy(path.file_name().unwrap_or(path.as_os_str())),
            description: None,
            source: None,
            file: file.map(String::from),
        };
        match request {
            Request::Scenario(_, scenario) => report::Subject::of(scenario),
            Request::CFile(path) => plain(path, Some(C_FILE)),
            Request::Command => plain(self.words[0].as_ref(), None),
        }
    }

    pub fn prepare(&self, request: &Request, env: &[(String, String)]) -> Result<Prepared, Error> {
        let program = |words, directory| {
            Subject::Program(Program {
                words,
                directory,
                setup: self.setup.clone(),
                verify: self.verify.clone(),
            })
        };
        match request {
            Request::Scenario(_, scenario) => {
                let worker = Worker::find(env)?;
                let launcher = Launcher::for_libraries(&worker.identity.libraries)?;
                self.stack.admit(
                    launcher.family,
                    "h5repro-worker",
                    "Build h5repro against that MPI to run scenarios on it.",
                )?;
                Ok(Prepared {
                    subject: Subject::Scenario { plan: scenario.plan.clone(), worker },
                    launcher,
                    build: None,
                })
            }
            Request::CFile(source) => {
                let build = tempfile::Builder::new()
                    .prefix("h5repro-")
                    .tempdir()
                    .context("can't make a directory to compile in")?;
                let executable = build.path().join(EXECUTABLE);
                program::compile(source, &executable, self.stack)?;
                let launcher = program::launcher(&executable, &[], self.stack)?;
                let words = [executable.into()].into_iter().chain(self.words.clone()).collect();
                Ok(Prepared { subject: program(words, None), launcher, build: Some(build) })
            }
            Request::Command => {
                let name = &self.words[0];
                let found = match which::which(name) {
                    Ok(found) => found,
                    // The set-up may be what makes it.
                    Err(_) if self.setup.is_some() => name.into(),
                    Err(_) => {
                        let remedy = "Name a program on PATH, or give its path, as in ./app".into();
                        return Err(Lack {
                            problem: format!("{} is not a program that can be run", name.display()),
                            remedy,
                        }
                        .into());
                    }
                };
                let directory =
                    std::env::current_dir().context("can't tell the current directory")?;
                let launcher = program::launcher(&found, &self.words[1..], self.stack)?;
                Ok(Prepared {
                    subject: program(self.words.clone(), Some(directory)),
                    launcher,
                    build: None,
                })
            }
        }
    }
}

const C_FILE: &str = "program.c";
const EXECUTABLE: &str = "program";

impl Prepared {
    /// Copies the subject into the run directory, which every host can see.
    pub fn install(&mut self, request: &Request, directory: &RunDirectory) -> anyhow::Result<()> {
        match (request, &mut self.subject, self.build.take()) {
            (Request::Scenario(source, _), ..) => {
                directory.write(report::SCENARIO_FILE, &source.text)
            }
            (Request::CFile(source), Subject::Program(program), Some(build)) => {
                directory.copy(source, C_FILE)?;
                program.words[0] =
                    directory.copy(&build.path().join(EXECUTABLE), EXECUTABLE)?.into();
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
