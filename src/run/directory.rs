//! The run directory. Everything in it is made by the run, so nothing of the user's is at risk.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context;

use crate::diagnose::Diagnosis;
use crate::evidence::Evidence;
use crate::report::{BacktraceFile, Finding, Format, Report, Run, Trial};
use crate::run::launch::Mailbox;
use crate::system::privacy::Private;
use crate::util::{Error, os};

const DEFAULT_PARENT: &str = "h5repro-runs";
const TRIALS: &str = "trials";
pub const RUNS: &str = "runs";

#[derive(Clone)]
pub struct RunDirectory {
    /// As the user would type it.
    pub shown: PathBuf,
    pub root: PathBuf,
}

impl RunDirectory {
    /// Takes `out`, which must be new or empty; or else makes a directory named after the subject.
    pub fn create(out: Option<&Path>, name: &str) -> Result<Self, Error> {
        Self::make(out, name, TRIALS)
    }

    /// The directory that a subject would get now, which is not made.
    pub fn default_for(name: &str) -> PathBuf {
        Path::new(DEFAULT_PARENT).join(dated(name))
    }

    /// Makes the directory of a command that has several runs, as [`Self::create`] does for one.
    pub fn create_for_runs(out: Option<&Path>, name: &str) -> Result<Self, Error> {
        Self::make(out, name, RUNS)
    }

    /// One of those runs' own directories.
    pub fn create_run(&self, name: &str) -> Result<Self, Error> {
        let parent = self.shown.join(RUNS);
        let made = fresh(&parent, &plain(name))
            .with_context(|| format!("can't write in {}", parent.display()))?;
        Self::create(Some(&made), name)
    }

    /// The default directories of earlier commands of this name, the latest first.
    pub fn earlier(name: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(DEFAULT_PARENT).into_iter().flatten().flatten();
        let mut found: Vec<_> = entries
            .filter(|entry| os::lossy(entry.file_name()).starts_with(&format!("{name}-")))
            .map(|entry| entry.path())
            .collect();
        found.sort_by(|a, b| b.cmp(a));
        found
    }

    /// Opens a directory that an earlier command made, to go on in it.
    pub fn reopen(shown: PathBuf) -> anyhow::Result<Self> {
        Ok(Self {
            root: shown.canonicalize().with_context(|| format!("can't use {}", shown.display()))?,
            shown,
        })
    }

    pub fn is_one(directory: &Path) -> bool {
        directory.join(Format::Json.file()).exists()
            && [TRIALS, RUNS].iter().any(|part| directory.join(part).is_dir())
    }

    fn make(out: Option<&Path>, name: &str, part: &str) -> Result<Self, Error> {
        let refuse = |path: &Path, error: io::Error| {
            Error::Usage(format!(
                "can't use {} for the run: {error}; choose another --out",
                path.display()
            ))
        };
        let parent = Path::new(DEFAULT_PARENT);
        let shown = match out {
            Some(out) => out.into(),
            None => fresh(parent, &dated(name)).map_err(|error| refuse(parent, error))?,
        };
        let root = claim(&shown, part).and_then(|()| shown.canonicalize());
        Ok(Self { root: root.map_err(|error| refuse(&shown, error))?, shown })
    }

    pub fn create_trial(&self, number: u32, of: u32) -> io::Result<PathBuf> {
        let digits = of.to_string().len();
        let trial = self.root.join(format!("{TRIALS}/{number:0digits$}"));
        fs::create_dir(&trial).map(|()| trial)
    }

    /// Makes the first trial that isn't there, and returns its number too.
    pub fn create_next_trial(&self) -> io::Result<(u32, PathBuf)> {
        fs::create_dir_all(self.root.join(TRIALS))?;
        let mut made =
            (1..).map(|number| self.create_trial(number, 1).map(|trial| (number, trial)));
        let is_taken = |made: &io::Result<_>| {
            made.as_ref().is_err_and(|it| it.kind() == ErrorKind::AlreadyExists)
        };
        made.find(|made| !is_taken(made)).expect("some number is free")
    }

    /// Leaves a directory with no result empty, so that it can be named again.
    pub fn discard(&self) {
        let _ = fs::remove_dir_all(self.root.join(TRIALS));
        if self.shown.parent() == Some(DEFAULT_PARENT.as_ref()) {
            let _ = fs::remove_dir(&self.root);
        }
    }

    /// How a report refers to `path`.
    pub fn relative(&self, path: &Path) -> String {
        os::lossy(path.strip_prefix(&self.root).unwrap_or(path))
    }

    /// A trial's diagnosis, with the backtraces that are in its directory.
    pub fn finding(
        &self,
        diagnosis: Diagnosis,
        trial: &Trial,
        evidence: Option<&Evidence>,
    ) -> Finding {
        let mailbox = Mailbox::open(&self.root.join(&trial.directory));
        let backtraces =
            evidence.into_iter().flat_map(Evidence::numbered).filter_map(|(rank, seen)| {
                let (source, host) =
                    (seen.backtrace.as_ref()?.source, seen.host().map(String::from));
                let path =
                    Some(mailbox.files().backtrace(rank, source)).filter(|path| path.exists())?;
                Some(BacktraceFile { rank, host, source, path: self.relative(&path) })
            });
        let (directory, backtraces) = (trial.directory.clone(), backtraces.collect());
        Finding { diagnosis, count: 1, trial: trial.number, directory, backtraces }
    }

    pub fn write(&self, name: &str, content: &str) -> anyhow::Result<()> {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.root))
            .and_then(|()| os::write_atomically(&path, content.as_bytes()))
            .with_context(|| format!("can't write {}", self.shown.join(name).display()))
    }

    /// Returns the path of the copy.
    pub fn copy(&self, from: &Path, name: &str) -> anyhow::Result<PathBuf> {
        let copy = self.root.join(name);
        fs::copy(from, &copy)
            .with_context(|| format!("can't write {}", self.shown.join(name).display()))?;
        Ok(copy)
    }

    /// Keeps the names and secrets that a bundle must take out: these, and the run's. `env` is the stack's.
    pub fn note_private(
        &self,
        run: &Run,
        env: &[(String, String)],
        mut private: Private,
    ) -> anyhow::Result<()> {
        private.merge(Private::read(&self.root).ok().flatten().unwrap_or_default());
        private.learn(run, env, &self.root);
        private
            .write(&self.root)
            .with_context(|| format!("can't write in {}", self.shown.display()))
    }

    /// Keeps what is known so far.
    pub fn save(&self, report: &impl Report) -> anyhow::Result<()> {
        self.write_as(report, &[Format::Json, Format::Markdown])
    }

    /// Writes the final report, with its page.
    pub fn publish(&self, report: &impl Report) -> anyhow::Result<()> {
        self.write_as(report, &Format::SAVED)
    }

    fn write_as(&self, report: &impl Report, formats: &[Format]) -> anyhow::Result<()> {
        formats.iter().try_for_each(|format| {
            self.write(&format.file(), &format.render(report, &self.root).unwrap_or_default())
        })
    }
}

/// Of two runs that are given the same directory at once, only one can make its `part`.
fn claim(directory: &Path, part: &str) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    if fs::read_dir(directory)?.next().is_some() {
        return Err(io::Error::new(ErrorKind::AlreadyExists, "it is not empty"));
    }
    fs::create_dir(directory.join(part))
}

fn dated(name: &str) -> String {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    format!("{}-{}", plain(name), now.replace(['-', ':'], ""))
}

fn plain(name: &str) -> String {
    name.chars()
        .take(40)
        .map(|c| {
            if c.is_alphanumeric() || c == '-' || (c == '.' && !name.starts_with('.')) {
                c
            } else {
                '_'
            }
        })
        .collect()
}

/// Makes a new directory of this name, with a number after it if need be.
fn fresh(parent: &Path, name: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let mut suffix = String::new();
    for attempt in 2.. {
        let directory = parent.join(format!("{name}{suffix}"));
        match fs::create_dir(&directory) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                suffix = format!("-{attempt}")
            }
            made => return made.map(|()| directory),
        }
    }
    unreachable!("some number is free")
}
