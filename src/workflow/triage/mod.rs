//! `triage`: from a failing subject to one page and one bundle, by way of the other commands.

mod culprit;
mod steps;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::{Frontend, RunSpec, SearchRequest, Stopped, signals};
use crate::evidence::outcome::{Counts, Outcome};
use crate::report::triage::Triage;
use crate::report::{Report, State};
use crate::run::{Listener, RUNS, RunDirectory};
use crate::system::stack::Versions;
use crate::system::stack::conda::Mpi;
use crate::util::{Error, text};

/// A step isn't worth starting with less.
const LEAST_TIME: Duration = Duration::from_secs(2);

pub struct Request {
    pub search: SearchRequest,
    /// The releases to bisect.
    pub hdf5: Option<Versions>,
    pub mpi: Option<(Mpi, Versions)>,
}

pub fn triage(request: &Request, frontend: &dyn Frontend) -> Result<Stopped<Triage>, Error> {
    let SearchRequest { spec, jobs, runs, .. } = &request.search;
    let checked = spec.check(*jobs)?;
    spec.stack.check()?;
    let interrupted = signals::catch_interrupts()?;
    let directory = RunDirectory::create_for_runs(runs.out.as_deref(), Triage::COMMAND)?;
    let mut case = Case {
        request,
        frontend: Quiet(frontend),
        report: Triage::new(checked.describe().name, &directory.shown),
        directory,
        interrupted,
        started: Instant::now(),
        subject: spec.clone(),
        scenario: None,
        to_bundle: Vec::new(),
    };
    let ended = case.pursue(checked.subject.is_program()).and_then(|()| case.check());
    let Case { mut report, directory, started, .. } = case;
    report.seconds = started.elapsed().as_millis() as f64 / 1000.0;
    report.state = if ended.is_ok() { State::Finished } else { State::Interrupted };
    report.conclude();
    let saved = directory.publish(&report).map_err(Error::from);
    Ok(Stopped { report, ended: saved.and(ended) })
}

/// A triage that is under way.
struct Case<'a> {
    request: &'a Request,
    frontend: Quiet<'a>,
    directory: RunDirectory,
    interrupted: Arc<AtomicBool>,
    started: Instant,
    report: Triage,
    /// The subject as it fails; and the smallest scenario that is known to fail alike.
    subject: RunSpec,
    scenario: Option<RunSpec>,
    /// The directories of the steps whose results go into the bundle.
    to_bundle: Vec<PathBuf>,
}

impl Case<'_> {
    fn pursue(&mut self, is_program: bool) -> Result<(), Error> {
        let Some(first) = self.reproduce()? else { return Ok(()) };
        self.report.note_run(&first, &self.page_of(first.setting.directory.as_deref()));
        if let Some(reason) = self.report.why_it_ends() {
            self.report.skipped.push(format!("all later steps: {reason}"));
            return Ok(());
        }
        match is_program {
            true => self.capture(),
            false => self.scenario = Some(self.subject.clone()).filter(|it| it.scenario().is_ok()),
        }
        self.reduce();
        let reproduced = self.run_reproducer();
        let comparison = self.compare(&first);
        let bisection = self.bisect(&first);
        let culprit = culprit::of(&first, comparison.as_ref(), bisection.as_ref());
        self.report.note_culprit(
            culprit.name.as_deref(),
            culprit.reason,
            self.page_of(culprit.directory.as_deref()),
        );
        self.fix();
        self.bundle(reproduced.as_ref().unwrap_or(&first), culprit.upstream);
        Ok(())
    }

    fn check(&self) -> Result<(), Error> {
        if self.interrupted.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Takes one step, with this share of the time that is left, and a directory of its own. A step that fails is named.
    fn step<T>(
        &mut self,
        name: &str,
        share: f64,
        work: impl FnOnce(&Self, PathBuf, Duration) -> Result<T, Error>,
    ) -> Option<T> {
        self.try_step(name, share, work)
            .inspect_err(|error| self.skip(name, &error.to_string()))
            .ok()
    }

    fn try_step<T>(
        &self,
        name: &str,
        share: f64,
        work: impl FnOnce(&Self, PathBuf, Duration) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.check()?;
        let limit =
            self.request.search.budget.saturating_sub(self.started.elapsed()).mul_f64(share);
        if limit < LEAST_TIME {
            return Err(Error::Usage("the time ran out; --budget gives it more".into()));
        }
        self.frontend.0.say(&format!("{name}, for at most {} s", limit.as_secs()));
        // A search keeps its own time, and so can tell that from an interrupt.
        signals::within(limit + LEAST_TIME, || {
            work(self, self.directory.shown.join(RUNS).join(name), limit)
        })
    }

    fn skip(&mut self, name: &str, reason: &str) {
        let line = format!("{name}: {}", text::join(reason.lines(), " "));
        self.frontend.0.say(&format!("skipped {line}"));
        self.report.skipped.push(line);
    }

    /// Shows what a step has come to.
    fn tell(&self, report: &impl Report) {
        self.frontend.0.say(&format!("  {}", text::clipped(report.prose().title(), 200)));
    }

    /// The page of a step's directory, from the triage's own.
    fn page_of(&self, directory: Option<&str>) -> Option<String> {
        let relative = Path::new(directory?).strip_prefix(&self.directory.shown).ok()?;
        Some(format!("{}/report.html", relative.display()))
    }
}

/// Keeps a step's own progress off the screen.
struct Quiet<'a>(&'a dyn Frontend);

impl Frontend for Quiet<'_> {
    fn say(&self, _: &str) {}

    fn notice(&self, words: &str) {
        self.0.notice(words);
    }

    fn progress(&self, _: u32, _: bool) -> Box<dyn Listener> {
        Box::new(())
    }

    fn tick(&self, _: &str, _: &Counts, _: Outcome) {}
}
