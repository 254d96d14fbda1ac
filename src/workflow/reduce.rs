//! `h5repro reduce`

use std::collections::HashMap;

use super::bench::{Bench, Patience, SearchArgs};
use super::lab::Point;
use crate::evidence::outcome::Outcome;
use crate::report::reduction::{Reduced, Size};
use crate::scenario::c::{self, Recipe};
use crate::scenario::edit::{Cut, Edit, Editable};
use crate::search::Failure;
use crate::search::reduce::{Reducible, Reduction};
use crate::search::trials::{self, Pace, Seen, Tally, enough};
use crate::util::{Error, ExitStatus, os, text};

const STEM: &str = "reduced";
/// How sure the `repeat` of the result makes it that a run shows the failure.
const CONFIDENCE: f64 = 0.99;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro reduce split-meta.yaml
  h5repro reduce mine.yaml --stack system:mpich --budget 30m")]
pub struct Args {
    #[command(flatten)]
    search: SearchArgs,

    #[command(flatten)]
    patience: Patience,
}

/// A scenario, and the cut that made it.
struct Smaller {
    editable: Editable,
    cut: String,
}

impl Reducible for Smaller {
    type Cut = Cut;

    fn identity(&self) -> &str {
        &self.editable.source.text
    }

    fn cuts(&self, is_careful: bool) -> Vec<Cut> {
        self.editable.cuts().into_iter().filter(|cut| !(is_careful && cut.is_bold)).collect()
    }

    fn thins_a_race(cut: &Cut) -> bool {
        cut.thins_a_race
    }

    /// Wrong data looks the same whatever its cause, and without a barrier a race could be that.
    fn cut(&self, cut: &Cut, failure: &Failure) -> Option<Self> {
        let editable = self.editable.cut(cut, failure.outcome == Outcome::Corrupt)?;
        Some(Self { editable, cut: cut.words.clone() })
    }
}

struct Cutter<'a, 'b> {
    args: &'a SearchArgs,
    bench: &'a mut Bench<'b>,
    /// By the scenario's text.
    points: HashMap<String, Point>,
}

impl trials::Bench<Smaller> for Cutter<'_, '_> {
    type Stop = Error;

    fn trials(
        &mut self,
        Smaller { editable, cut }: &Smaller,
        pace: Pace,
    ) -> Result<Vec<Seen>, Error> {
        let label = format!("{} {cut}", self.points.len());
        let point = self.points.entry(editable.source.text.clone());
        let trials = self
            .bench
            .trials(point.or_insert_with(|| self.args.point(label, Some(editable))), pace)?;
        let exactly = |seen: Seen| Seen { failure: seen.failure.map(Failure::exactly), ..seen };
        Ok(trials.into_iter().map(exactly).collect())
    }
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let request = args.search.request()?;
    let Some(editable) = args.search.editable(&request)? else {
        return Err(Error::Usage(
            "reduce takes a scenario; for a program, bisect a --param".into(),
        ));
    };
    let point = args.search.point("original".into(), Some(&editable));
    args.search.search("reduce", &request, &point, |bench| {
        let points = HashMap::from([(editable.source.text.clone(), point.clone())]);
        let mut cutter = Cutter { args: &args.search, bench, points };
        let (original, mut tally) = (Smaller { editable, cut: String::new() }, Tally::default());
        let measured = tally.measure(&mut cutter, &original, args.patience.repeat as usize);
        let mut reduction = Reduction::new(original, &tally);
        let ended =
            measured.and_then(|()| reduction.iter_mut().try_for_each(|r| r.run(&mut cutter)));

        let (inquiry, ended) = cutter.bench.inquiry(ended);
        let mut report = Reduced::new(inquiry, &tally);
        let saved = reduction
            .iter()
            .try_for_each(|reduction| save(&args, cutter.bench, reduction, &mut report));
        cutter.bench.publish(&report)?;
        ended.and(saved).map(|()| report.inquiry.status(report.scenario.is_some()))
    })
}

/// Writes the smallest scenario and its C, and describes them in the report.
fn save(
    args: &Args,
    bench: &Bench,
    reduction: &Reduction<Smaller>,
    report: &mut Reduced,
) -> Result<(), Error> {
    let Reduction { failure, kept, .. } = reduction;
    let (subject, trials) = (&report.inquiry.subject, reduction.trials());
    let others = trials.counts();
    let others = others
        .seen()
        .filter(|outcome| ![failure.outcome, Outcome::Pass, Outcome::Unusable].contains(outcome));
    let allow =
        Some(text::list(others)).filter(|list| list != "[]").map(|list| format!(", allow: {list}"));
    let rate = trials.hits(failure) as f64 / (trials.0.len() + 1) as f64;
    let foot = [
        format!("repeat={}", enough(rate.max(0.01), CONFIDENCE)),
        format!("expect={{ outcome: {}{} }}", failure.outcome, allow.unwrap_or_default()),
    ];
    let head = [
        Some(Edit::new("name", format!("{}-{STEM}", subject.name))),
        Some(Edit::new(
            "description",
            format!("{}, made smaller by h5repro reduce.", subject.name),
        )),
        subject.source.as_ref().map(|link| Edit::new("source", link)),
    ];
    let smallest = &reduction.best().editable;
    let titled = smallest.titled(&head.into_iter().flatten().collect::<Vec<_>>(), &foot)?;

    let (launcher, names) = (bench.stack.launcher().ok(), [format!("{STEM}.c"), STEM.into()]);
    let recipe =
        Recipe::new(names, bench.stack.wrapper(), launcher.as_ref(), titled.scenario.plan.ranks);
    let write = |extension, content: &str| {
        let name = format!("{STEM}.{extension}");
        bench.directory.write(&name, content).map(|()| os::lossy(bench.directory.root.join(name)))
    };
    let files =
        [write("yaml", &titled.source.text)?, write("c", &c::export(&titled.scenario, &recipe))?];
    let conditions = &args.search.experiment.conditions;
    report.perturbed =
        reduction.pace == Pace::Perturbed || conditions.perturb || conditions.seed.is_some();
    report.cuts = kept[1..].iter().map(|smaller| smaller.cut.clone()).collect();
    report.candidates = reduction.candidates();
    report.conclude(
        failure,
        trials,
        [&kept[0].editable, smallest].map(|editable| Size::of(&editable.scenario)),
        files,
        &smallest.source.text,
    );
    Ok(())
}
