//! Repeats a plan on a stack, and keeps the run directory up to date.

mod directory;
mod trial;
mod watch;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Context;

use crate::backtrace::quick::Namer;
use crate::launch::Halt;
use crate::os;
use crate::outcome::Outcome;
use crate::plan::Plan;
use crate::report::{self, Run, Setting, State, Subject, Trial};
use crate::scenario::Scenario;
use crate::stack::Stack;
pub use directory::RunDirectory;
use trial::Finished;

/// For which trials something costly is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum When {
    /// For the first trial that ends in each distinct way
    First,
    Always,
    Never,
}

impl When {
    fn applies(self, is_first: bool) -> bool {
        self == Self::Always || (self == Self::First && is_first)
    }
}

pub struct Options {
    pub repeat: u32,
    pub timeout: Duration,
    pub jobs: u32,
    /// The outcomes that end the run at once.
    pub stop_at: Vec<Outcome>,
    pub gdb: When,
    pub keep_data: When,
    pub workdir: Option<PathBuf>,
    pub env: Vec<(String, String)>,
}

impl Options {
    /// The report of a run that has yet to start.
    pub fn blank_report(&self, scenario: &Scenario) -> Run {
        let Scenario { name, description, source, .. } = scenario.clone();
        let arguments = std::env::args_os().skip(1).map(os::lossy);
        Run::new(Setting {
            subject: Subject { name, description, source },
            command_line: ["h5repro".into()].into_iter().chain(arguments).collect(),
            ranks: scenario.plan.ranks,
            repeat: self.repeat,
            timeout_seconds: self.timeout.as_secs_f64(),
            stack: None,
            directory: None,
        })
    }
}

pub struct Runner<'a> {
    plan: &'a Plan,
    stack: &'a Stack,
    options: &'a Options,
    directory: &'a RunDirectory,
    interrupted: &'a AtomicBool,
    stopped: AtomicBool,
    started: AtomicU32,
    /// The signatures for which gdb has been attached, and for which data has been kept.
    debugged: Signatures,
    kept: Signatures,
}

impl<'a> Runner<'a> {
    pub fn new(
        plan: &'a Plan,
        stack: &'a Stack,
        options: &'a Options,
        directory: &'a RunDirectory,
        interrupted: &'a AtomicBool,
    ) -> Self {
        let (stopped, started, debugged, kept) = Default::default();
        Self { plan, stack, options, directory, interrupted, stopped, started, debugged, kept }
    }

    /// Adds each trial to `report` and saves it, so that whatever ends the run loses none.
    pub fn run(
        &self,
        report: &mut Run,
        on_trial: &(dyn Fn(&Run, &Trial) + Sync),
    ) -> anyhow::Result<()> {
        let launcher =
            [os::lossy(&self.stack.launcher.path)].into_iter().chain(self.launcher_arguments());
        let libraries = self.stack.libraries().clone();
        report.setting.stack = Some(report::Stack { libraries, launcher: launcher.collect() });
        report.setting.directory = Some(os::lossy(&self.directory.shown));
        self.directory.write_reports(report)?;

        let shared = Mutex::new(&mut *report);
        let record = |finished: Finished| {
            let report = &mut **lock(&shared);
            self.record(report, &finished);
            on_trial(report, &finished.trial);
            self.directory.write_reports(report)
        };
        let result = std::thread::scope(|scope| {
            let work = || self.work(&record).inspect_err(|_| self.stopped.store(true, Relaxed));
            let workers: Vec<_> = (0..self.options.jobs).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().expect("a panic ends the program"))
        });
        let cut_short = result.is_err() || self.interrupted.load(Relaxed);
        report.state = if cut_short { State::Interrupted } else { State::Finished };
        result.and(self.directory.write_reports(report))
    }

    fn work(&self, record: &dyn Fn(Finished) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let namer = Namer::new();
        loop {
            let number = self.started.fetch_add(1, Relaxed) + 1;
            if number > self.options.repeat || self.is_cancelled() {
                return Ok(());
            }
            match self.trial(number, &namer) {
                Ok(finished) => record(finished)?,
                Err(Halt::Cancelled) => return Ok(()),
                Err(Halt::Failed(error)) => {
                    let directory = self.directory.shown.display();
                    return Err(error)
                        .with_context(|| format!("can't run trial {number} in {directory}"));
                }
            }
        }
    }

    fn record(&self, report: &mut Run, Finished { trial, finding, note }: &Finished) {
        report.add(trial.clone(), finding.clone());
        note.iter().for_each(|note| report.note(note.clone()));
        // What can't be launched once won't be on the twentieth try.
        let hopeless = report.counts.of(Outcome::Unusable) == report.counts.total();
        if hopeless || self.options.stop_at.contains(&trial.outcome) {
            self.stopped.store(true, Relaxed);
        }
    }

    fn launcher_arguments(&self) -> Vec<String> {
        self.stack.launcher.arguments(self.plan.ranks, self.options.jobs > 1)
    }

    fn is_cancelled(&self) -> bool {
        self.interrupted.load(Relaxed) || self.stopped.load(Relaxed)
    }
}

/// A set that trials share. A pass has the signature `None`.
#[derive(Default)]
struct Signatures(Mutex<HashSet<Option<String>>>);

impl Signatures {
    /// Returns whether the signature is new.
    fn insert(&self, signature: Option<String>) -> bool {
        lock(&self.0).insert(signature)
    }

    fn contains(&self, signature: &Option<String>) -> bool {
        lock(&self.0).contains(signature)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
