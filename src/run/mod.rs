//! Repeats a subject on a stack, and keeps the run directory up to date.

mod confirm;
mod directory;
mod echo;
mod execute;
mod files;
mod gather;
mod input;
pub mod launch;
mod linkage;
mod matched;
mod prepared;
mod private;
mod reachability;
mod recording;
mod simulate;
mod simulated_ranks;
pub mod subject;
mod trial;
mod watch;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use itertools::Itertools;

use crate::diagnose::{Diagnosis, Evidence};
use crate::evidence::fault::Fault;
use crate::evidence::outcome::Outcome;
use crate::inspect::backtrace::gdb;
use crate::inspect::backtrace::quick::Namer;
use crate::report::{self, Run, Setting, State, Trial};
use crate::run::launch::{Halt, guard, sweep};
use crate::scenario::Engine;
use crate::scenario::Scenario;
use crate::search::fix::work::Files;
use crate::system::cluster::Placement;
use crate::system::platform::{Platform, Scene};
use crate::system::privacy::Private;
use crate::util::os::{self, lock};
pub use directory::{RUNS, RunDirectory};
pub use echo::Echo;
pub use prepared::Prepared;
pub use recording::Recording;
use trial::{Finished, Seen};
pub use watch::Limits;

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

/// Whether trials have their calls delayed, and by which seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Perturbation {
    None,
    /// Each trial draws its own.
    Fresh,
    Seed(u32),
}

impl Perturbation {
    fn seed(self) -> Option<u32> {
        match self {
            Self::None => None,
            Self::Fresh => Some(fastrand::u32(..)),
            Self::Seed(seed) => Some(seed),
        }
    }
}

pub struct Options {
    pub ranks: u32,
    pub repeat: u32,
    pub limits: Limits,
    /// What a program gets between SIGTERM and SIGKILL.
    pub grace: Duration,
    pub jobs: u32,
    /// The outcomes that end the run at once.
    pub stop_at: Vec<Outcome>,
    pub gdb: When,
    pub gdb_extras: gdb::Extras,
    pub keep_data: When,
    pub workdir: Option<PathBuf>,
    pub env: Vec<(String, String)>,
    pub faults: Vec<Fault>,
    /// Whether a run is `unusable` if one of those fires in no trial. A search judges that for itself.
    pub requires_faults: bool,
    pub perturbation: Perturbation,
    /// Whether ranks announce each distinct MPI-IO call.
    pub census: bool,
    /// Whether a program's writes and its files are measured, for the listener.
    pub measures_files: bool,
    /// Whether a run that fails asks the libraries how they were built, which takes a moment.
    pub queries_stack: bool,
    pub echo: Option<Echo>,
    /// Whether the first job that hangs is left running.
    pub hold: bool,
    pub placement: Placement,
    pub recording: Option<Recording>,
    /// Set when the scheduler warns that time is short, which ends a trial with what it has shown so far.
    /// Without it, a warning is an interrupt, and a trial that is cut short is never counted.
    pub warned: Option<Arc<AtomicBool>>,
}

impl Options {
    /// One quiet trial, with no time limit and no gdb.
    pub fn new(ranks: u32) -> Self {
        Self {
            ranks,
            repeat: 1,
            limits: Limits::default(),
            grace: Duration::from_secs(10),
            jobs: 1,
            stop_at: Vec::new(),
            gdb: When::Never,
            gdb_extras: gdb::Extras::default(),
            keep_data: When::First,
            workdir: None,
            env: Vec::new(),
            faults: Vec::new(),
            requires_faults: true,
            perturbation: Perturbation::None,
            census: false,
            measures_files: false,
            queries_stack: false,
            echo: None,
            hold: false,
            placement: Placement::default(),
            recording: None,
            warned: None,
        }
    }

    /// The same, but for what the scenario says.
    pub fn for_scenario(scenario: &Scenario) -> Self {
        Self {
            repeat: scenario.repeat,
            limits: Limits { timeout: Some(scenario.timeout), ..Limits::default() },
            env: scenario.env.clone(),
            faults: scenario.faults.clone(),
            ..Self::new(scenario.plan.ranks)
        }
    }

    /// The report of a run that has yet to start.
    pub fn blank_report(&self, subject: report::Subject) -> Run {
        let setting = Setting {
            subject,
            command_line: os::command_line(),
            ranks: self.ranks,
            repeat: self.repeat,
            timeout_seconds: self.limits.timeout.map(|timeout| timeout.as_secs_f64()),
            stall_seconds: self.limits.stall.map(|stall| stall.as_secs_f64()),
            env: self.env.clone(),
            ..Setting::default()
        };
        Run::new(setting, &self.faults)
    }
}

/// Hears of a run as it goes.
pub trait Listener: Sync {
    /// All that a trial has shown, of which the run keeps only a part.
    fn examined(&self, _: &Trial, _: Option<&Diagnosis>, _: Option<&Evidence>, _: &Files) {}
    fn trial_ended(&self, _run: &Run, _trial: &Trial) {}
    fn notice(&self, _words: &str) {}
}

impl Listener for () {}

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

        let shared = Mutex::new(&mut *report);
        let record = |finished: Finished| {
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
        record: &dyn Fn(Finished) -> anyhow::Result<()>,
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

    /// That one of many trials was cut short says nothing about the subject, and nothing to a search.
    fn counts(&self, Finished { trial, seen, .. }: &Finished) -> bool {
        let is_telling = trial.number == 1 || trial.outcome == Outcome::Hang;
        !seen.was_cut_short || (self.options.warned.is_some() && is_telling)
    }

    fn record(&self, report: &mut Run, Finished { trial, finding, seen }: Finished) {
        let Seen { evidence, notes, held, files, .. } = seen;
        let diagnosis = finding.as_ref().map(|finding| &finding.diagnosis);
        self.listener.examined(&trial, diagnosis, evidence.as_ref(), &files);
        for record in evidence.iter().flat_map(|evidence| evidence.records()).flatten() {
            report.hdf5_time.add(&record.past);
            report.setting.stack.iter_mut().for_each(|stack| stack.learn(&record.libraries));
        }
        let statuses =
            evidence.iter().flat_map(|evidence| &evidence.ranks).flat_map(|rank| &rank.status);
        let hosts = statuses.map(|status| &status.host).filter(|host| !host.is_empty());
        report.setting.hosts.extend(hosts.cloned());
        evidence.iter().for_each(|evidence| report.count_strikes(&evidence.strikes()));
        notes.into_iter().for_each(|note| report.note(note));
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
