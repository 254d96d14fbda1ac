//! `h5repro bisect`

mod axis;
mod journal;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::fs;
use std::path::Path;

use anyhow::Context;

use super::experiment::Experiment;
use super::lab::{Lab, LabArgs, Station};
use super::subject::{count, share};
use super::{catch_interrupts, complain, requester};
use crate::evidence::outcome::{Outcome, REPEATS};
use crate::report::bisection::{Bisection, Boundary, Facts, Point};
use crate::report::{self, State};
use crate::run::launch;
use crate::search::bisect::{self, Answer, History, Search, Try};
use crate::util::os::Scratch;
use crate::util::{Error, ExitStatus, flags, os, text};
use axis::{Axis, AxisArgs};
use journal::{Entry, Journal};

const MAX_POINTS_FOR_ALL: u64 = 1000;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro bisect netcdf-1831 --hdf5 1.10.5..2.2.0 --mpi openmpi
  h5repro bisect ompi-10546 --mpi openmpi=4.1.4..5
  h5repro bisect hdf5-265 --param columns=1..32768
  h5repro bisect --git v1.0..main --build make -n 4 -- ./app input.nml")]
pub struct Args {
    #[command(flatten)]
    experiment: Experiment,

    #[command(flatten)]
    axis: AxisArgs,

    /// How sure the whole answer is to be
    #[arg(long, value_name = "P", default_value_t = 0.99, value_parser = share(0.5..=0.999_999))]
    confidence: f64,

    /// How often to try each end before saying that neither fails [default: enough for a failure in
    /// one trial of 20]
    #[arg(long, value_name = "N", value_parser = count(REPEATS))]
    repeat: Option<u32>,

    /// Try every point, and find every boundary
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    lab: LabArgs,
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

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let axis = args.axis.axis(&args.experiment)?;
    axis.check(args.lab.build.is_some())?;
    if args.all && axis.last() >= MAX_POINTS_FOR_ALL {
        return Err(Error::Usage(format!("--all tries at most {MAX_POINTS_FOR_ALL} points")));
    }
    let patience = args.repeat.map_or(bisect::default_patience(args.confidence), u64::from);
    let search = Search {
        last: axis.last(),
        confidence: args.confidence,
        patience,
        is_exhaustive: args.all,
    };

    let interrupted = catch_interrupts()?;
    let fingerprint = args.fingerprint(&axis);
    let (mut journal, directory, earlier) = Journal::open(args.lab.out.as_deref(), &fingerprint)?;
    let resumed = earlier.len();
    if resumed > 0 {
        complain(&format!(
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
    let requester = requester(&interrupted);
    let (mut lab, mut stations) = (Lab::new(&args.lab, &directory, &requester), BTreeMap::new());
    let mut step = |index, knowledge: &mut Knowledge| {
        let entry = trial(&mut lab, &mut stations, &axis, index, checkouts.path())?;
        complain(&format!("{}: {}", axis.label(index), entry.outcome));
        journal.add(&entry)?;
        knowledge.add_fresh(entry);
        if let Some(point) = search.contradiction(&knowledge.history) {
            let why = format!(
                "Fresh trials at {} contradicted those from before the interruption, so the search started again without {}.",
                axis.label(point),
                text::count(resumed, "earlier trial")
            );
            complain(&why);
            knowledge.forget_earlier(why);
            journal.restart(&fingerprint, &knowledge.fresh)?;
        }
        Ok::<_, Error>(())
    };
    let result = loop {
        let history = &knowledge.history;
        let next = search.recheck(history).and_then(|()| search.advance(&history.all));
        match next.map_err(|Try(index)| step(index, &mut knowledge)) {
            Ok(answer) => break Ok(answer),
            Err(Ok(())) => {}
            Err(Err(error)) => break Err(error),
        }
    };

    let bisection = args.report(&search, &axis, &knowledge, result.as_ref().ok(), &directory.shown);
    args.lab.publish(&bisection, &directory)?;
    let answer = result?;
    journal.finish()?;
    Ok(match answer.ends {
        None => ExitStatus::Unusable,
        Some(_) if answer.boundaries.is_empty() => ExitStatus::Failure,
        Some(_) => ExitStatus::Success,
    })
}

fn trial(
    lab: &mut Lab,
    stations: &mut BTreeMap<u64, Station>,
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
    let station = match stations.entry(point) {
        Occupied(open) => open.into_mut(),
        Vacant(place) => match lab.open(&axis.realize(point, checkouts)?, 1)? {
            Ok(station) => place.insert(station),
            Err(obstacle) => return blocked(obstacle),
        },
    };
    if let Err(obstacle) = lab.run(station, 1, &())? {
        return blocked(obstacle);
    }
    let run = &station.report;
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

impl Args {
    /// A hash of all that the trials depend on, as far as can be seen from here.
    fn fingerprint(&self, axis: &Axis) -> String {
        let mut words = flags::without(&os::command_line()[1..], &["--out"]);
        let own = words.len() - self.experiment.words.len();
        words.extract_if(..own, |word| word == "--json").for_each(drop);
        let subject = self.experiment.named.path.as_ref().and_then(|path| fs::read(path).ok());
        let program =
            self.experiment.words.first().filter(|_| subject.is_none() && self.lab.build.is_none());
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
        bisection.conclude(&self.experiment.name(), tallies.len() as u64 <= axis.last());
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
