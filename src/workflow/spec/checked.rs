//! A request whose subject has been loaded.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::RunSpec;
use crate::evidence::Language;
use crate::report::{self, Run};
use crate::run::subject::Program;
use crate::run::{Options, Prepared};
use crate::scenario::{Scenario, Source};
use crate::system::stack::Stack;
use crate::trace::Trace;
use crate::util::{Error, os};

/// What was asked for, checked as far as can be done without a stack.
pub struct CheckedRun {
    pub spec: RunSpec,
    pub subject: LoadedSubject,
    pub options: Options,
}

pub enum LoadedSubject {
    Scenario(Source, Box<Scenario>),
    /// With its arguments.
    SourceFile(PathBuf, Language, Vec<OsString>),
    Command(Vec<OsString>),
    Trace(PathBuf, Arc<Trace>),
}

impl LoadedSubject {
    /// Whether it is the user's own code that runs.
    pub fn is_program(&self) -> bool {
        matches!(self, Self::SourceFile(..) | Self::Command(_))
    }
}

impl CheckedRun {
    /// Builds the subject on a stack, and finds its launcher.
    pub fn prepare(&self, stack: &Stack) -> Result<Prepared, Error> {
        let program = |words: &[OsString], directory| Program {
            words: words.into(),
            directory,
            setup: self.spec.setup.clone(),
            verify: self.spec.verify.clone(),
        };
        let placement = &self.options.placement;
        match &self.subject {
            LoadedSubject::Scenario(source, scenario) => Prepared::scenario(
                source,
                scenario,
                stack,
                self.spec.engine,
                &self.options.env,
                placement,
            ),
            LoadedSubject::SourceFile(source, language, words) => {
                Prepared::source_file(source, *language, program(words, None), stack, placement)
            }
            LoadedSubject::Trace(_, trace) => Prepared::replay(trace, stack, placement),
            LoadedSubject::Command(words) => Ok(Prepared::command(
                program(words, Some(self.spec.directory()?)),
                stack,
                placement,
            )?),
        }
    }

    /// The report of this run before its first trial.
    pub fn blank_report(&self) -> Run {
        self.options.blank_report(self.describe())
    }

    pub fn describe(&self) -> report::Subject {
        let plain = |path: &Path, file: Option<&str>, words: &[OsString]| report::Subject {
            name: os::lossy(path.file_name().unwrap_or(path.as_os_str())),
            file: file.map(String::from),
            arguments: words.iter().map(os::lossy).collect(),
            ..Default::default()
        };
        match &self.subject {
            LoadedSubject::Scenario(_, scenario) => report::Subject::of(scenario, &self.spec.set),
            LoadedSubject::SourceFile(path, _, words) => {
                plain(path, Some(&report::program_file(path)), words)
            }
            LoadedSubject::Trace(path, _) => plain(path, Some(report::TRACE_FILE), &[]),
            LoadedSubject::Command(words) => plain(words[0].as_ref(), None, words),
        }
    }
}
