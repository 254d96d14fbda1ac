//! Repeats a subject on a stack, and keeps the run directory up to date.

mod call_logs;
mod collect;
mod confirm_deadlock;
mod data_files;
mod directory;
mod echo;
mod execute;
pub mod launch;
pub mod linkage;
mod message_sizes;
pub mod observed;
mod options;
mod prepared;
mod reachability;
mod save;
mod secrets_to_hide;
mod silence;
mod simgrid;
mod simgrid_ranks;
mod stdin;
pub mod subject;
mod trace_recording;
mod trial;
mod watch;

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use anyhow::Context;
use itertools::Itertools;

use crate::capture::Capture;
use crate::diagnose::Assessment;
use crate::evidence::Evidence;
use crate::evidence::outcome::Outcome;
use crate::inspect::backtrace::quick::Namer;
use crate::report::{self, Run, State, Trial};
use crate::run::launch::{Halt, guard, sweep};
use crate::scenario::Engine;
use crate::search::fix::work_done::Files;
use crate::system::platform::{Platform, Scene};
use crate::system::privacy::Private;
use crate::util::os::{self, lock};
pub use directory::{RUNS, RunDirectory};
pub use echo::Echo;
pub use options::{Options, Perturbation, When};
pub use prepared::Prepared;
pub use trace_recording::Recording;
use trial::{FinishedTrial, TrialResult};
pub use watch::Limits;

/// All that a trial has shown, of which the run keeps only a part.
pub struct Examined<'a> {
    pub trial: &'a Trial,
    pub assessment: &'a Assessment,
    /// `None` if there was no launch.
    pub evidence: Option<&'a Evidence>,
    pub files: &'a Files,
    pub captures: &'a [Capture],
}

/// Whoever follows a run as it goes.
pub trait Listener: Sync {
    fn examined(&self, _: &Examined) {}
    fn trial_ended(&self, _run: &Run, _trial: &Trial) {}
    fn notice(&self, _words: &str) {}
}

impl Listener for () {}

/// Adds trials of one prepared subject to its report.
pub struct Runner<'a> {
    prepared: &'a Prepared,
    options: &'a Options,
    directory: &'a RunDirectory,
    listener: &'a dyn Listener,
    interrupted: &'a AtomicBool,
    stopped: AtomicBool,
    /// Whether h5repro has failed, as on a full disk. No more trials start, and those under way go on.
    has_failed: AtomicBool,
    started: AtomicU32,
    /// The signatures for which gdb has been attached, and for which data has been kept.
    debugged: Signatures,
    kept: Signatures,
}

impl<'a> Runner<'a> {
    pub fn new(
        prepared: &'a Prepared,
        options: &'a Options,
        directory: &'a RunDirectory,
        listener: &'a dyn Listener,
        interrupted: &'a AtomicBool,
    ) -> Self {
        let (stopped, has_failed, started, debugged, kept) = Default::default();
        Self {
            prepared,
            options,
            directory,
            listener,
            interrupted,
            stopped,
            has_failed,
            started,
            debugged,
            kept,
        }
    }

    /// Adds trials to `report` until it has as many as asked for, and saves it, so that whatever ends the run loses none.
    pub fn run(&self, report: &mut Run) -> anyhow::Result<()> {
        let launcher =
            [os::lossy(&self.prepared.launcher.path)].into_iter().chain(self.launcher_arguments());
        let stack = report.setting.stack.get_or_insert_with(|| {
            report::Stack::new(self.prepared.stack.clone(), launcher.collect())
        });
        // The worker has said what it loads; of any other program only its ranks can.
        if self.prepared.subject.engine() == Some(Engine::Native) || self.is_simulated() {
            stack.learn(&self.prepared.wanted);
        }
        self.started.store(report.trials.len() as u32, Relaxed);
        report.setting.engine = self.prepared.subject.engine();
        report.setting.directory = Some(os::lossy(&self.directory.shown));
        // A run that is killed can be bundled too.
        if report.trials.is_empty() {
            self.note_private(report)?;
        }
        self.directory.save(report)?;
        self.sweep();
        self.container_advice().iter().for_each(|advice| self.listener.notice(advice));

        let shared = Mutex::new(&mut *report);
        let record = |finished: FinishedTrial| {
            let report = &mut **lock(&shared);
            let trial = finished.trial.clone();
            self.record(report, finished);
            self.listener.trial_ended(report, &trial);
            // A bundle takes this trial's logs, also if the run is killed.
            if report.described().iter().any(|described| described.number == trial.number) {
                self.note_private(report)?;
            }
            self.directory.save(report)
        };
        let note = |note| lock(&shared).note(note);
        let result = std::thread::scope(|scope| {
            let work =
                || self.work(&record, &note).inspect_err(|_| self.has_failed.store(true, Relaxed));
            let workers: Vec<_> = (0..self.options.jobs).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().expect("a panic ends the program"))
        });
        let is_complete = report.trials.len() as u32 == self.options.repeat
            && report.counts.of(Outcome::Timeout) == 0;
        let is_evicted = self.is_warned() && !is_complete;
        if is_evicted {
            report.note(
                "The scheduler's time limit was near, so the run ended with what it had.".into(),
            );
        }
        let cut_short = result.is_err() || is_evicted || self.is_interrupted();
        report.end(if cut_short { State::Interrupted } else { State::Finished });
        if self.options.requires_faults && !cut_short {
            report.require_faults();
        }
        if let Some(recording) = &self.options.recording {
            report.note_trace(recording.result());
        }
        result.and(self.note_surroundings(report)).and(self.directory.publish(report))
    }

    /// Removes the temporary files that killed runs have left.
    fn sweep(&self) {
        let sessions = guard::session_parent(self.prepared.launcher.family.session_variables);
        [sessions, std::env::temp_dir()].iter().dedup().for_each(|place| sweep(place));
    }

    /// What a bundle will need, and could no longer find out.
    fn note_surroundings(&self, report: &mut Run) -> anyhow::Result<()> {
        let Some(stack) = &report.setting.stack else { return Ok(()) };
        let scene = Scene {
            libraries: &stack.libraries,
            family: self.prepared.launcher.family,
            mpiexec: self.prepared.launcher.mpiexec.as_deref(),
            compiler: self.prepared.compiler.as_deref(),
            env: &self.prepared.env,
            data: self.options.workdir.as_ref().unwrap_or(&self.directory.root),
        };
        let platform = report.setting.platform.get_or_insert_with(|| Platform::glance(&scene));
        if self.options.queries_stack && !report.findings.is_empty() {
            platform
                .query(&scene)
                .iter()
                .try_for_each(|(name, text)| self.directory.write(name, text))?;
        }
        self.note_private(report)
    }

    fn note_private(&self, report: &Run) -> anyhow::Result<()> {
        let Options { workdir, placement, .. } = self.options;
        let private = Private { workdir: workdir.clone(), ..Private::of_hosts(&placement.hosts) };
        self.directory.note_private(report, &self.prepared.env, private)
    }

    fn work(
        &self,
        record: &dyn Fn(FinishedTrial) -> anyhow::Result<()>,
        note: &dyn Fn(String),
    ) -> anyhow::Result<()> {
        let namer = Namer::new();
        loop {
            let number = self.started.fetch_add(1, Relaxed) + 1;
            let is_over = self.is_cancelled() || self.is_warned() || self.has_failed.load(Relaxed);
            if number > self.options.repeat || is_over {
                return Ok(());
            }
            match self.trial(number, &namer) {
                Ok(finished) if !self.counts(&finished) => note(uncounted(&finished.trial)),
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

    /// Whether a trial goes into the report. That one of many was cut short says nothing about the subject, and nothing to a search.
    fn counts(&self, FinishedTrial { trial, result, .. }: &FinishedTrial) -> bool {
        let is_telling = trial.number == 1 || trial.outcome == Outcome::Hang;
        !result.was_cut_short || (self.options.warned.is_some() && is_telling)
    }

    fn record(&self, report: &mut Run, FinishedTrial { trial, finding, result }: FinishedTrial) {
        let TrialResult { assessment, evidence, notes, held, files, captures, .. } = result;
        self.listener.examined(&Examined {
            trial: &trial,
            assessment: &assessment,
            evidence: evidence.as_ref(),
            files: &files,
            captures: &captures,
        });
        for record in evidence.iter().flat_map(|evidence| evidence.records()).flatten() {
            report.hdf5_time.add(&record.past);
            report.mpi_reads = report.mpi_reads.saturating_add(record.past.mpi_reads);
            report.setting.stack.iter_mut().for_each(|stack| stack.learn(&record.libraries));
        }
        let states =
            evidence.iter().flat_map(|evidence| &evidence.ranks).flat_map(|rank| &rank.state);
        let hosts = states.map(|state| &state.host).filter(|host| !host.is_empty());
        report.setting.hosts.extend(hosts.cloned());
        evidence.iter().for_each(|evidence| report.count_strikes(&evidence.strikes()));
        notes.into_iter().for_each(|note| report.note(note));
        report.add_mistakes(&assessment.mistakes);
        let must_stop = held.is_some() || self.options.stop_at.contains(&trial.outcome);
        report.held = held;
        report.add(trial, finding);
        // What can't be launched once won't be on the twentieth try.
        if must_stop || report.counts.of(Outcome::Unusable) == report.counts.total() {
            self.stopped.store(true, Relaxed);
        }
    }

    fn launcher_arguments(&self) -> Vec<String> {
        self.prepared.launcher.arguments(self.options.ranks, self.options.jobs > 1)
    }

    fn is_simulated(&self) -> bool {
        self.prepared.launcher.family.is_simulated()
    }

    fn is_warned(&self) -> bool {
        self.options.warned.as_ref().is_some_and(|warned| warned.load(Relaxed))
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Relaxed)
    }

    fn is_cancelled(&self) -> bool {
        self.is_interrupted() || self.stopped.load(Relaxed)
    }
}

fn uncounted(Trial { number, directory, data, .. }: &Trial) -> String {
    let data = data.as_ref().map(|data| format!(", and its data in {data}")).unwrap_or_default();
    format!("Trial {number} was cut short, and isn't counted. Its files are in {directory}{data}.")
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
