//! `bisect`: finds the release, value or commit at which a subject's outcome changes.

mod axis;
mod journal;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::fs;
use std::path::Path;

use anyhow::Context;

use super::frontend::requester;
use super::run_set::{RunId, RunSet, TrialRunner};
use super::{Frontend, RunSetRequest, RunSpec, Stopped, signals};
use crate::evidence::outcome::Outcome;
use crate::report::bisection::{Bisection, Boundary, Facts, Point};
use crate::report::{self, State};
use crate::run::{RunDirectory, launch};
use crate::search::bisect::{self, Answer, History, Search, Try};
use crate::util::os::{self, Scratch};
use crate::util::{Error, ExitStatus, text};
use axis::Axis;
pub use axis::AxisSpec;
use journal::{Entry, Journal};

const MAX_POINTS_FOR_ALL: u64 = 1000;

pub struct Request {
    pub spec: RunSpec,
    pub axis: AxisSpec,
    /// How sure the whole answer is to be.
    pub confidence: f64,
    /// How often to try each end before saying that neither fails.
    pub patience: Option<u32>,
    /// Whether to try every point, and find every boundary.
    pub all: bool,
    pub runs: RunSetRequest,
}

/// What the trials so far have shown.
#[derive(Default)]
struct Knowledge {
    history: History,
    facts: BTreeMap<u64, Facts>,
    /// The trials that this command has run itself.
    fresh: Vec<Entry>,
    /// Why the search has started again, if it has.
    restart: Option<String>,
}

impl Knowledge {
    fn add_earlier(&mut self, Entry { point, outcome, facts }: Entry) {
        self.history.add_earlier(point, outcome);
        self.note(point, facts);
    }

    fn add_fresh(&mut self, entry: Entry) {
        self.history.add_fresh(entry.point, entry.outcome);
        self.note(entry.point, entry.facts.clone());
        self.fresh.push(entry);
    }

    fn forget_earlier(&mut self, why: String) {
        let Self { fresh, .. } = std::mem::take(self);
        fresh.into_iter().for_each(|entry| self.add_fresh(entry));
        self.restart = Some(why);
    }

    fn note(&mut self, point: u64, mut facts: Facts) {
        // After a break, a point's new trials may not have failed yet.
        if let Some(earlier) = self.facts.remove(&point).filter(|_| facts.summary.is_none()) {
            (facts.summary, facts.signature) = (earlier.summary, earlier.signature);
        }
        self.facts.insert(point, facts);
    }
}

/// Searches, and returns the report with the exit status that its answer comes to.
pub fn bisect(
    request: &Request,
    frontend: &dyn Frontend,
) -> Result<(Stopped<Bisection>, ExitStatus), Error> {
    let axis = request.axis.axis(&request.spec)?;
    axis.check(request.runs.build.is_some())?;
    if request.all && axis.last() >= MAX_POINTS_FOR_ALL {
        return Err(Error::Usage(format!("--all tries at most {MAX_POINTS_FOR_ALL} points")));
    }
    let interrupted = signals::catch_interrupts()?;
    let (journal, directory, earlier) =
        Journal::open(request.runs.out.as_deref(), &request.fingerprint(&axis))?;
    let requester = requester(frontend, &interrupted);
    let mut runner = RunSet::new(&request.runs, &directory, &requester);
    search(request, &axis, (journal, &directory, earlier), &mut runner, frontend)
}

/// Goes on from the `earlier` trials of the journal.
fn search(
    request: &Request,
    axis: &Axis,
    (mut journal, directory, earlier): (Journal, &RunDirectory, Vec<Entry>),
    runner: &mut dyn TrialRunner,
    frontend: &dyn Frontend,
) -> Result<(Stopped<Bisection>, ExitStatus), Error> {
    let search = Search {
        last: axis.last(),
        confidence: request.confidence,
        patience: request.patience.map_or(bisect::default_patience(request.confidence), u64::from),
        is_exhaustive: request.all,
    };
    let resumed = earlier.len();
    if resumed > 0 {
        frontend.say(&format!(
            "going on from {} in {}; a new --out starts afresh",
            text::count(resumed, "trial"),
            directory.shown.display()
        ));
    }
    let mut knowledge = Knowledge::default();
    earlier.into_iter().for_each(|entry| knowledge.add_earlier(entry));
    launch::sweep(&directory.shown);
    let checkouts =
        Scratch::within(&directory.shown).context("can't write in the run directory")?;
    let mut runs = BTreeMap::new();
    let mut try_point = |index, knowledge: &mut Knowledge| {
        let entry = trial(runner, &mut runs, axis, index, checkouts.path())?;
        frontend.say(&format!("{}: {}", axis.label(index), entry.outcome));
        journal.add(&entry)?;
        knowledge.add_fresh(entry);
        if let Some(point) = search.contradiction(&knowledge.history) {
            let why = format!(
                "Fresh trials at {} contradicted those from before the interruption, so the search started again without {}.",
                axis.label(point),
                text::count(resumed, "earlier trial")
            );
            frontend.say(&why);
            knowledge.forget_earlier(why);
            journal.restart(&knowledge.fresh)?;
        }
        Ok::<_, Error>(())
    };
    let result = loop {
        let history = &knowledge.history;
        let next = search.recheck(history).and_then(|()| search.advance(&history.all));
        match next.map_err(|Try(index)| try_point(index, &mut knowledge)) {
            Ok(answer) => break Ok(answer),
            Err(Ok(())) => {}
            Err(Err(error)) => break Err(error),
        }
    };

    let report = request.report(&search, axis, &knowledge, result.as_ref().ok(), &directory.shown);
    let status = match &result {
        Ok(Answer { ends: Some(_), boundaries, .. }) if boundaries.is_empty() => {
            ExitStatus::Failure
        }
        Ok(Answer { ends: Some(_), .. }) => ExitStatus::Success,
        Ok(_) | Err(_) => ExitStatus::Unusable,
    };
    let saved = directory.publish(&report).map_err(Error::from);
    let ended = saved.and(result).and_then(|_| Ok(journal.finish()?));
    Ok((Stopped { report, ended }, status))
}

fn trial(
    runner: &mut dyn TrialRunner,
    runs: &mut BTreeMap<u64, RunId>,
    axis: &Axis,
    point: u64,
    checkouts: &Path,
) -> Result<Entry, Error> {
    let blocked = |obstacle| {
        Ok(Entry {
            point,
            outcome: Outcome::Unusable,
            facts: Facts { summary: Some(obstacle), ..Facts::default() },
        })
    };
    let id = match runs.entry(point) {
        Occupied(open) => *open.get(),
        Vacant(place) => {
            match runner.open(&axis.label(point), &axis.realize(point, checkouts)?, 1)? {
                Ok(id) => *place.insert(id),
                Err(obstacle) => return blocked(obstacle),
            }
        }
    };
    if let Err(obstacle) = runner.add_trials(id, 1, &())? {
        return blocked(obstacle);
    }
    let run = runner.report(id);
    let [hdf5, mpi] = run.setting.stack.as_ref().map(report::Stack::known).unwrap_or_default();
    let signature = run.findings.first().map(|finding| finding.diagnosis.signature.clone());
    let facts = Facts {
        hdf5,
        mpi,
        summary: run.gist(),
        signature,
        notes: run.notes.clone(),
        directory: run.setting.directory.clone(),
    };
    Ok(Entry {
        point,
        outcome: run.trials.last().map_or(Outcome::Unusable, |trial| trial.outcome),
        facts,
    })
}

impl Request {
    /// A hash of all that the trials depend on, as far as can be seen from here.
    fn fingerprint(&self, axis: &Axis) -> String {
        let Self { confidence, patience, all, runs: RunSetRequest { build, .. }, .. } = self;
        let words = (self.spec.command("bisect", &[]), confidence, patience, all, build);
        let subject = self.spec.path.as_ref().and_then(|path| fs::read(path).ok());
        let program = self.spec.words.first().filter(|_| subject.is_none() && build.is_none());
        let changed =
            program.and_then(|name| which::which(name).ok()?.metadata().ok()?.modified().ok());
        let here =
            (std::env::current_dir().ok(), ["PATH", "LD_LIBRARY_PATH"].map(std::env::var_os));
        text::digest(format!(
            "{} {words:?} {here:?} {subject:?} {changed:?} {}",
            env!("CARGO_PKG_VERSION"),
            axis.identity()
        ))
    }

    fn report(
        &self,
        search: &Search,
        axis: &Axis,
        knowledge: &Knowledge,
        answer: Option<&Answer>,
        directory: &Path,
    ) -> Bisection {
        let tallies = &knowledge.history.all;
        let point = |index: u64| Point {
            label: axis.label(index),
            outcome: bisect::outcome(&search.sifted(&tallies[&index])),
            counts: tallies[&index].clone(),
            value: axis.value(index),
            commit: axis.commit(index).map(String::from),
            facts: knowledge.facts[&index].clone(),
        };
        let boundaries = answer.map_or(&[][..], |answer| &answer.boundaries);
        let boundary = |&[before, after]: &[u64; 2]| Boundary {
            before: point(before),
            after: point(after),
            skipped: after - before - 1,
            unusable: tallies.range(before + 1..after).count() as u64,
        };
        let mut bisection = Bisection {
            state: if answer.is_some() { State::Finished } else { State::Interrupted },
            summary: String::new(),
            launches: tallies.values().map(|counts| counts.total()).sum(),
            confidence: self.confidence,
            boundaries: boundaries.iter().map(boundary).collect(),
            points: tallies.keys().copied().map(point).collect(),
            notes: Vec::new(),
            directory: os::lossy(directory),
        };
        bisection.conclude(&self.spec.name(), tallies.len() as u64 <= axis.last());
        let culprit = |&[_, after]: &[u64; 2]| {
            Some(format!("{} is \"{}\".", axis.label(after), axis.headline(after)?))
        };
        bisection.notes.splice(..0, boundaries.iter().filter_map(culprit)).for_each(drop);
        bisection.notes.extend(knowledge.restart.clone());
        for (&index, counts) in tallies {
            let note = |fluke| {
                format!(
                    "{} had {fluke} in {} of {} trials, which is too rare to follow, and was passed over.",
                    axis.label(index),
                    counts.of(fluke),
                    counts.usable()
                )
            };
            bisection.notes.extend(search.flukes(counts).map(note));
        }
        bisection
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workflow::fake::{FakeRunner, Silent, hang};

    #[test]
    fn an_interrupted_search_goes_on_from_its_journal_to_the_same_boundary() {
        let out = tempfile::tempdir().unwrap();
        let request = Request {
            spec: RunSpec { words: vec!["./app".into()], ..RunSpec::default() },
            axis: AxisSpec { ranks: Some(1..=64), ..AxisSpec::default() },
            confidence: 0.99,
            patience: None,
            all: false,
            runs: RunSetRequest::default(),
        };
        let axis = request.axis.axis(&request.spec).unwrap();
        let attempt = |launches| {
            let (journal, directory, earlier) = Journal::open(Some(out.path()), "same").unwrap();
            let resumed = earlier.len();
            let mut runner = FakeRunner::new(launches, |run| (run.options.ranks > 20).then(hang));
            let found =
                search(&request, &axis, (journal, &directory, earlier), &mut runner, &Silent);
            (resumed, found.unwrap())
        };
        let (resumed, (Stopped { report, ended }, _)) = attempt(6);
        assert!(matches!(
            (resumed, report.state, ended),
            (0, State::Interrupted, Err(Error::Interrupted))
        ));
        let (resumed, (Stopped { report, .. }, status)) = attempt(1000);
        let [Boundary { before, after, .. }] = &report.boundaries[..] else {
            panic!("{}", report.summary)
        };
        assert_eq!(
            (resumed, before.value, after.value, status),
            (6, Some(20), Some(21), ExitStatus::Success)
        );
    }
}
