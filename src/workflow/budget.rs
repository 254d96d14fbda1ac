//! What `fix`, `reduce` and `explore` share: their flags, their time budget, and their trials.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use super::experiment::{Experiment, Request, Requested};
use super::lab::{Lab, LabArgs, Point, Station};
use super::progress::Ticker;
use super::subject::{Changes, OneStack, RankCount, count};
use super::{catch_interrupts, requester};
use crate::diagnose::{Diagnosis, Evidence};
use crate::evidence::fault::Effect;
use crate::evidence::outcome::{Outcome, REPEATS};
use crate::report::inquiry::Inquiry;
use crate::report::{self, Report, Run, State, Trial};
use crate::run::{Listener, Perturbation, RunDirectory};
use crate::scenario::Overrides;
use crate::scenario::edit::{Edit, Editable};
use crate::search::Failure;
use crate::search::fix::work::{Files, Work};
use crate::search::trials::{Pace, Seen};
use crate::system::stack::{Requester, Stack};
use crate::util::os::lock;
use crate::util::{Error, os, text};

/// For a command with no limit of its own, which one trial could otherwise use the budget up on.
const STALL: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct SearchArgs {
    #[command(flatten)]
    pub experiment: Experiment,

    #[command(flatten)]
    ranks: RankCount,

    #[command(flatten)]
    stack: OneStack,

    /// Stop after this long, and report the best so far
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = text::parse_duration)]
    budget: Duration,

    /// The number of a candidate's trials to run at a time
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = count(1..=1024))]
    pub jobs: u32,

    #[command(flatten)]
    lab: LabArgs,
}

#[derive(clap::Args)]
pub struct Patience {
    /// How often to try the subject before saying that it doesn't fail
    #[arg(long, value_name = "N", default_value_t = 90, value_parser = count(REPEATS))]
    pub repeat: u32,
}

impl SearchArgs {
    pub fn request(&self) -> Result<Request, Error> {
        self.experiment.request(self.ranks.given, self.jobs)
    }

    /// The scenario with all that the command line adds to it; `None` for a program.
    pub fn editable(&self, request: &Request) -> Result<Option<Editable>, Error> {
        let Requested::Scenario(source, _) = &request.subject else { return Ok(None) };
        let Experiment { named, conditions, .. } = &self.experiment;
        let overrides = Overrides { ranks: self.ranks.given, set: named.changes.set.clone() };
        let env = conditions
            .variables()?
            .into_iter()
            .map(|(name, value)| Edit::new(format!("env.{name}"), value));
        let timeout =
            conditions.timeout.map(|limit| Edit::new("timeout", humantime::format_duration(limit)));
        let editable = Editable::open(source, &overrides)?.with_faults(&named.changes.faults)?;
        Ok(Some(editable.edited(&env.chain(timeout).collect::<Vec<_>>())?))
    }

    /// The subject as it was given, or this draft in its place.
    pub fn point(&self, label: String, editable: Option<&Editable>) -> Point {
        let (experiment, stack) = (self.experiment.clone(), self.stack.choice.clone());
        let mut point = Point { label, experiment, ranks: self.ranks.given, stack };
        if let Some(editable) = editable {
            point.ranks = None;
            point.experiment.conditions.env.clear();
            point.experiment.named.changes = Changes::default();
            point.experiment.named.source = Some(editable.source.clone());
        }
        point
    }

    /// Gives `search` a bench on which the `original` is ready, and starts the clock.
    pub fn search<T>(
        &self,
        verb: &str,
        request: &Request,
        original: &Point,
        search: impl FnOnce(&mut Bench) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.stack.choice.check()?;
        let (stopped, is_out_of_time) = (catch_interrupts()?, AtomicBool::new(false));
        let requester = requester(&stopped);
        let directory = RunDirectory::create_for_runs(self.lab.out.as_deref(), verb)?;
        let mut lab = Lab::new(&self.lab, &directory, &requester);
        let (stack, station) = (lab.stack(&original.stack)?, lab.insist(original, self.jobs)?);
        let mut bench = Bench {
            args: self,
            directory: &directory,
            requester: &requester,
            is_out_of_time: &is_out_of_time,
            lab,
            stack,
            subject: request.describe(),
            original: original.label.clone(),
            stations: HashMap::from([(original.label.clone(), station)]),
            ticker: Ticker::new(),
            started: Instant::now(),
            is_cut_short: false,
        };
        std::thread::scope(|scope| {
            let (_searching, ended) = mpsc::channel::<()>();
            let (stopped, is_out_of_time, budget) = (&stopped, &is_out_of_time, self.budget);
            scope.spawn(move || {
                if ended.recv_timeout(budget) == Err(mpsc::RecvTimeoutError::Timeout) {
                    is_out_of_time.store(!stopped.load(Relaxed), Relaxed);
                    stopped.store(true, Relaxed);
                }
            });
            search(&mut bench)
        })
    }
}

pub struct Bench<'a> {
    args: &'a SearchArgs,
    pub directory: &'a RunDirectory,
    /// It counts as interrupted when the time is up.
    pub requester: &'a Requester<'a>,
    is_out_of_time: &'a AtomicBool,
    lab: Lab<'a>,
    pub stack: Rc<Stack>,
    subject: report::Subject,
    original: String,
    /// By their labels.
    stations: HashMap<String, Station>,
    ticker: Ticker,
    started: Instant,
    is_cut_short: bool,
}

type Examine<'e, T> = &'e (dyn Fn(&Trial, Option<&Diagnosis>, Option<&Evidence>) -> T + Sync);
type ExamineWithFiles<'e, T> =
    &'e (dyn Fn(&Trial, Option<&Diagnosis>, Option<&Evidence>, &Files) -> T + Sync);

struct Examiner<'e, T> {
    examine: ExamineWithFiles<'e, T>,
    results: Mutex<Vec<T>>,
    ticker: &'e Ticker,
    label: &'e str,
}

impl<T: Send> Listener for Examiner<'_, T> {
    fn examined(
        &self,
        trial: &Trial,
        diagnosis: Option<&Diagnosis>,
        evidence: Option<&Evidence>,
        files: &Files,
    ) {
        let result = (self.examine)(trial, diagnosis, evidence, files);
        lock(&self.results).push(result);
    }

    fn trial_ended(&self, run: &Run, trial: &Trial) {
        self.ticker.tick(self.label, &run.counts, trial.outcome);
    }

    fn notice(&self, words: &str) {
        self.ticker.say(&format!("h5repro: {words}"));
    }
}

impl Bench<'_> {
    pub fn original(&mut self) -> &mut Station {
        self.stations.get_mut(&self.original).expect("it was opened first")
    }

    pub fn report_of(&self, label: &str) -> Option<&Run> {
        self.stations.get(label).map(|station| &station.report)
    }

    /// Runs `count` trials, and returns what `examine` makes of each; or else why there can be none.
    pub fn examine<T: Send>(
        &mut self,
        point: &Point,
        trials: (Pace, u32),
        examine: Examine<T>,
    ) -> Result<Result<Vec<T>, String>, Error> {
        self.run(point, trials, false, &|trial, diagnosis, evidence, _| {
            examine(trial, diagnosis, evidence)
        })
    }

    fn run<T: Send>(
        &mut self,
        point: &Point,
        (pace, count): (Pace, u32),
        measures_files: bool,
        examine: ExamineWithFiles<T>,
    ) -> Result<Result<Vec<T>, String>, Error> {
        self.requester.check()?;
        if !self.stations.contains_key(&point.label) {
            let station = self.lab.open(point, self.args.jobs);
            // Ctrl-C also reaches a compiler.
            self.requester.check()?;
            match station? {
                Ok(station) => self.stations.insert(point.label.clone(), station),
                Err(obstacle) => return Ok(Err(obstacle)),
            };
        }
        let station = self.stations.get_mut(&point.label).expect("it is open");
        let options = &mut station.options;
        if options.limits.timeout.or(options.limits.stall).is_none() {
            (options.limits.stall, options.limits.is_stall_assumed) = (Some(STALL), true);
        }
        options.requires_faults = false;
        options.measures_files = measures_files;
        options.perturbation = match pace {
            Pace::Plain => point.experiment.conditions.perturbation(),
            Pace::Perturbed => Perturbation::Fresh,
        };
        let examiner = Examiner {
            examine,
            results: Mutex::default(),
            ticker: &self.ticker,
            label: &point.label,
        };
        let ran = self.lab.run(station, count, &examiner);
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

    pub fn trials(&mut self, point: &Point, pace: Pace) -> Result<Vec<Seen>, Error> {
        let seen = |failure| Seen {
            pace,
            seconds: 0.0,
            seed: None,
            failure,
            work: Work::default(),
            strikes: 0,
        };
        let examine = |trial: &Trial,
                       diagnosis: Option<&Diagnosis>,
                       evidence: Option<&Evidence>,
                       files: &Files| Seen {
            seconds: trial.seconds,
            seed: trial.seed,
            work: evidence.map(|evidence| Work::of(evidence, files)).unwrap_or_default(),
            strikes: evidence.map_or(0, strikes),
            ..seen(diagnosis.map(Failure::of))
        };
        let trials = self.run(point, (pace, self.args.jobs), true, &examine)?;
        Ok(trials.unwrap_or_else(|obstacle| vec![seen(Some(Failure::unusable(obstacle)))]))
    }

    pub fn say(&self, words: &str) {
        self.ticker.say(words);
    }

    /// How the search has gone, given how it `ended`. Running out of time is no error.
    pub fn inquiry(&mut self, ended: Result<(), Error>) -> (Inquiry, Result<(), Error>) {
        let ended = ended.and(if self.is_cut_short { Err(Error::Interrupted) } else { Ok(()) });
        let (state, ended) = match ended {
            Ok(()) => (State::Finished, Ok(())),
            Err(Error::Interrupted) if self.is_out_of_time.load(Relaxed) => {
                (State::OutOfTime, Ok(()))
            }
            error => (State::Interrupted, error),
        };
        let original = self.original().report.clone();
        let inquiry = Inquiry {
            state,
            subject: report::Subject { file: None, ..self.subject.clone() },
            ranks: original.setting.ranks,
            is_unusable: original.counts.usable() == 0 && original.counts.of(Outcome::Unusable) > 0,
            launches: self.stations.values().map(|station| station.report.counts.total()).sum(),
            seconds: self.started.elapsed().as_millis() as f64 / 1000.0,
            stack: original.setting.stack,
            notes: original.notes,
            directory: os::lossy(&self.directory.shown),
        };
        (inquiry, ended)
    }

    pub fn publish(&self, report: &impl Report) -> Result<(), Error> {
        self.ticker.clear();
        Ok(self.args.lab.publish(report, self.directory)?)
    }
}

/// A delay only provokes a race, and a fix may well do without the call that it is in.
fn strikes(evidence: &Evidence) -> usize {
    let faults = evidence.faults.iter().zip(evidence.strikes());
    faults
        .filter(|(fault, ranks)| !matches!(fault.effect, Effect::Delay(_)) && !ranks.is_empty())
        .count()
}
