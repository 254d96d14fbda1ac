//! What `fix`, `reduce` and `explore` share: their trials, within a time budget.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use super::frontend::requester;
use super::run_set::{Obstacle, RunId, RunSet, TrialRunner};
use super::spec::{CheckedRun, LoadedSubject};
use super::{Frontend, RunSetRequest, RunSpec, Stopped, signals};
use crate::evidence::Evidence;
use crate::evidence::fault::Effect;
use crate::evidence::outcome::Outcome;
use crate::report::search_summary::SearchSummary;
use crate::report::{self, Report, Run, State, Trial};
use crate::run::{Examined, Listener, Options, Perturbation, RunDirectory};
use crate::scenario::edit::{Edit, Editable};
use crate::search::Failure;
use crate::search::fix::work_done::Work;
use crate::search::trials::{Pace, TrialSummary};
use crate::system::stack::{Family, Stack};
use crate::util::Error;
use crate::util::os::{self, lock};

/// The label of the run of the subject as it was given.
pub const ORIGINAL: &str = "original";
/// For a command with no limit of its own, which one trial could otherwise use the budget up on.
const STALL: Duration = Duration::from_secs(60);

/// What every search with a budget is asked.
pub struct SearchRequest {
    pub spec: RunSpec,
    pub budget: Duration,
    /// How many of a candidate's trials run at a time.
    pub jobs: u32,
    pub runs: RunSetRequest,
}

impl SearchRequest {
    /// The scenario with all that the request adds to it; `None` for a program.
    pub(super) fn editable(&self, checked: &CheckedRun) -> Result<Option<Editable>, Error> {
        let LoadedSubject::Scenario(source, _) = &checked.subject else { return Ok(None) };
        let variable = |(name, value)| Edit::new(format!("env.{name}"), value);
        let env = self.spec.variables()?.into_iter().map(variable);
        let timeout =
            self.spec.timeout.map(|limit| Edit::new("timeout", humantime::format_duration(limit)));
        let editable =
            Editable::open(source, &self.spec.overrides())?.with_faults(&self.spec.faults)?;
        Ok(Some(editable.edited(&env.chain(timeout).collect::<Vec<_>>())?))
    }

    /// The run as it was asked for, or with this scenario in place of its subject.
    pub(super) fn spec_for(&self, editable: Option<&Editable>) -> RunSpec {
        let Some(editable) = editable else { return self.spec.clone() };
        let (ranks, env, set, faults) = Default::default();
        RunSpec {
            source: Some(editable.source.clone()),
            ranks,
            env,
            set,
            faults,
            ..self.spec.clone()
        }
    }

    /// Prepares the `original`, starts the clock, lets `work` search, and saves its report.
    pub(super) fn carry_out<R: Report>(
        &self,
        checked: &CheckedRun,
        original: &RunSpec,
        frontend: &dyn Frontend,
        work: impl FnOnce(&mut BudgetedRuns) -> Result<Stopped<R>, Error>,
    ) -> Result<Stopped<R>, Error> {
        self.spec.stack.check()?;
        let (stopped, is_out_of_time) = (signals::catch_interrupts()?, AtomicBool::new(false));
        let requester = requester(frontend, &stopped);
        let directory = RunDirectory::create_for_runs(self.runs.out.as_deref(), R::COMMAND)?;
        let mut runner = RunSet::new(&self.runs, &directory, &requester);
        let (stack, run) =
            (runner.stack(&original.stack)?, runner.prepare(ORIGINAL, original, self.jobs)?);
        let (family, run) = (run.prepared.launcher.family, runner.add(run));
        let surroundings = Surroundings {
            directory: &directory,
            stack: &stack,
            family,
            frontend,
            stopped: &stopped,
            is_out_of_time: &is_out_of_time,
        };
        let mut runs = BudgetedRuns::new(surroundings, &mut runner, run, checked.describe());
        let Stopped { report, ended } = std::thread::scope(|scope| {
            let (_searching, ended) = mpsc::channel::<()>();
            let (stopped, is_out_of_time, budget) = (&stopped, &is_out_of_time, self.budget);
            scope.spawn(move || {
                if ended.recv_timeout(budget) == Err(mpsc::RecvTimeoutError::Timeout) {
                    is_out_of_time.store(!stopped.load(Relaxed), Relaxed);
                    stopped.store(true, Relaxed);
                }
            });
            work(&mut runs)
        })?;
        let saved = directory.publish(&report).map_err(Error::from);
        Ok(Stopped { report, ended: saved.and(ended) })
    }
}

/// Where a search takes place, and what stops it.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub directory: &'a RunDirectory,
    pub stack: &'a Stack,
    /// The launcher's family of MPI.
    pub family: &'static Family,
    pub frontend: &'a dyn Frontend,
    /// Set by an interrupt, or when the time is up; and then the second is set too.
    pub stopped: &'a AtomicBool,
    pub is_out_of_time: &'a AtomicBool,
}

/// The runs of one search, by their labels.
pub struct BudgetedRuns<'a> {
    pub surroundings: Surroundings<'a>,
    runner: &'a mut dyn TrialRunner,
    subject: report::Subject,
    runs: HashMap<String, RunId>,
    jobs: u32,
    started: Instant,
    is_cut_short: bool,
}

/// Some trials of one run.
pub struct Batch<'a> {
    pub label: &'a str,
    pub spec: &'a RunSpec,
    pub pace: Pace,
    pub trials: u32,
    /// Whether a program's writes and its files are measured.
    pub measures_files: bool,
}

type Examine<'e, T> = &'e (dyn Fn(&Examined) -> T + Sync);

/// Keeps what a search makes of each trial, and shows the progress.
struct Examiner<'e, T> {
    examine: Examine<'e, T>,
    results: Mutex<Vec<T>>,
    frontend: &'e dyn Frontend,
    label: &'e str,
}

impl<T: Send> Listener for Examiner<'_, T> {
    fn examined(&self, examined: &Examined) {
        let result = (self.examine)(examined);
        lock(&self.results).push(result);
    }

    fn trial_ended(&self, run: &Run, trial: &Trial) {
        self.frontend.tick(self.label, &run.counts, trial.outcome);
    }

    fn notice(&self, words: &str) {
        self.frontend.notice(words);
    }
}

impl<'a> BudgetedRuns<'a> {
    /// The runner has the `original` ready.
    pub fn new(
        surroundings: Surroundings<'a>,
        runner: &'a mut dyn TrialRunner,
        original: RunId,
        subject: report::Subject,
    ) -> Self {
        let (jobs, runs) = (runner.options(original).jobs, [(ORIGINAL.into(), original)].into());
        Self {
            surroundings,
            runner,
            subject,
            runs,
            jobs,
            started: Instant::now(),
            is_cut_short: false,
        }
    }

    /// The options of the original's next trials.
    pub fn original_options(&mut self) -> &mut Options {
        self.runner.options(self.runs[ORIGINAL])
    }

    pub fn report_of(&self, label: &str) -> Option<&Run> {
        self.runs.get(label).map(|&run| self.runner.report(run))
    }

    pub fn say(&self, line: &str) {
        self.surroundings.frontend.say(line);
    }

    /// Fails if the search has to stop.
    pub fn check(&self) -> Result<(), Error> {
        if self.surroundings.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Runs the trials, and returns what `examine` makes of each; or else why there can be none.
    pub fn examine<T: Send>(
        &mut self,
        Batch { label, spec, pace, trials, measures_files }: Batch,
        examine: Examine<T>,
    ) -> Result<Result<Vec<T>, Obstacle>, Error> {
        self.check()?;
        if !self.runs.contains_key(label) {
            let opened = self.runner.open(label, spec, self.jobs);
            // Ctrl-C also reaches a compiler.
            self.check()?;
            match opened? {
                Ok(run) => self.runs.insert(label.into(), run),
                Err(obstacle) => return Ok(Err(obstacle)),
            };
        }
        let options = self.runner.options(self.runs[label]);
        if options.limits.timeout.or(options.limits.stall).is_none() {
            (options.limits.stall, options.limits.is_stall_assumed) = (Some(STALL), true);
        }
        options.requires_faults = false;
        options.measures_files = measures_files;
        options.perturbation = match pace {
            Pace::Plain => spec.perturbation(),
            Pace::Perturbed => Perturbation::Fresh,
        };
        let frontend = self.surroundings.frontend;
        let examiner = Examiner { examine, results: Mutex::default(), frontend, label };
        let ran = self.runner.add_trials(self.runs[label], trials, &examiner);
        let results = examiner.results.into_inner().expect("a panic ends the program");
        match ran {
            // What has finished counts, and the search stops at its next trial.
            Err(Error::Interrupted) if !results.is_empty() => {
                self.is_cut_short = true;
                Ok(Ok(results))
            }
            ran => Ok(ran?.map(|()| results)),
        }
    }

    /// Runs as many trials as may run at a time, for `fix` or `reduce`.
    pub fn trials(
        &mut self,
        label: &str,
        spec: &RunSpec,
        pace: Pace,
    ) -> Result<Vec<TrialSummary>, Error> {
        let seen = |failure| TrialSummary::new(pace, failure);
        let examine =
            |&Examined { trial, assessment, evidence, files, .. }: &Examined| TrialSummary {
                seconds: trial.seconds,
                seed: trial.seed,
                work: evidence.map(|evidence| Work::of(evidence, files)).unwrap_or_default(),
                strikes: evidence.map_or(0, strikes),
                ..seen(
                    assessment
                        .diagnosis
                        .as_ref()
                        .map(|found| Failure::of(found, &assessment.clues)),
                )
            };
        let batch = Batch { label, spec, pace, trials: self.jobs, measures_files: true };
        let trials = self.examine(batch, &examine)?;
        Ok(trials.unwrap_or_else(|obstacle| vec![seen(Some(Failure::unusable(obstacle)))]))
    }

    /// How the search has gone, given how it `ended`. Running out of time is no error.
    pub fn search_summary(&self, ended: Result<(), Error>) -> (SearchSummary, Result<(), Error>) {
        let ended = ended.and(if self.is_cut_short { Err(Error::Interrupted) } else { Ok(()) });
        let (state, ended) = match ended {
            Ok(()) => (State::Finished, Ok(())),
            Err(Error::Interrupted) if self.surroundings.is_out_of_time.load(Relaxed) => {
                (State::OutOfTime, Ok(()))
            }
            error => (State::Interrupted, error),
        };
        let original = self.runner.report(self.runs[ORIGINAL]).clone();
        let search_summary = SearchSummary {
            state,
            subject: report::Subject { file: None, ..self.subject.clone() },
            ranks: original.setting.ranks,
            is_unusable: original.counts.usable() == 0 && original.counts.of(Outcome::Unusable) > 0,
            launches: self.runs.values().map(|&run| self.runner.report(run).counts.total()).sum(),
            seconds: self.started.elapsed().as_millis() as f64 / 1000.0,
            stack: original.setting.stack,
            notes: original.notes,
            directory: os::lossy(&self.surroundings.directory.shown),
        };
        (search_summary, ended)
    }
}

/// How many faults have fired. A delay only provokes a race, and a fix
/// may well do without the call that it is in.
fn strikes(evidence: &Evidence) -> usize {
    let faults = evidence.faults.iter().zip(evidence.strikes());
    faults
        .filter(|(fault, ranks)| !matches!(fault.effect, Effect::Delay(_)) && !ranks.is_empty())
        .count()
}
