//! `reduce`: finds the smallest scenario that fails in the same way.

use std::collections::HashMap;

use super::budget::{BudgetedRuns, ORIGINAL, Surroundings};
use super::capture::Attempt;
use super::{Frontend, RunSpec, SearchRequest, Stopped};
use crate::evidence::outcome::Outcome;
use crate::report::reduction::{Reduced, Size};
use crate::scenario::c::{self, Recipe};
use crate::scenario::edit::{Cut, Edit, Editable};
use crate::search::Failure;
use crate::search::reduce::{Reducible, Reduction};
use crate::search::trials::{Pace, RunsTrials, Tally, TrialSummary, enough};
use crate::util::{Error, os, text};

const STEM: &str = "reduced";
/// How sure the `repeat` of the result makes it that a run shows the failure.
const CONFIDENCE: f64 = 0.99;

pub struct Request {
    pub search: SearchRequest,
    /// How often to try the subject before saying that it doesn't fail.
    pub patience: u32,
}

pub fn reduce(request: &Request, frontend: &dyn Frontend) -> Result<Stopped<Reduced>, Error> {
    let checked = request.search.spec.check(request.search.jobs)?;
    if checked.subject.is_program() {
        return request
            .search
            .carry_out(&checked, &request.search.spec, frontend, |runs| by_capture(request, runs));
    }
    let editable = request.search.editable(&checked)?;
    let editable = editable
        .ok_or(Error::Usage("reduce takes a scenario or a program, and no trace".into()))?;
    let original = request.search.spec_for(Some(&editable));
    request.search.carry_out(&checked, &original, frontend, |runs| {
        Ok(search(request, (editable, ORIGINAL), runs))
    })
}

/// Reduces the scenario that a program's failure is captured as.
fn by_capture(
    Request { search: asked, patience }: &Request,
    runs: &mut BudgetedRuns,
) -> Result<Stopped<Reduced>, Error> {
    let mut attempt = Attempt::default();
    let ended = attempt.make(&asked.spec, *patience, runs);
    if let Some(asked) = attempt.search(asked) {
        let editable = asked.editable(&asked.spec.check(asked.jobs)?)?.expect("it is a scenario");
        return Ok(search(
            &Request { search: asked, patience: *patience },
            (editable, &attempt.label()),
            runs,
        ));
    }
    let (search_summary, ended) = runs.search_summary(ended);
    let mut report = Reduced::new(search_summary, &attempt.tally);
    if attempt.outcome() != Outcome::Pass {
        report.summary = attempt.obstacle(&report.search_summary.subject.name);
    }
    Ok(Stopped { report, ended })
}

/// Takes the scenario with the label of its run.
fn search(
    request: &Request,
    (editable, label): (Editable, &str),
    runs: &mut BudgetedRuns,
) -> Stopped<Reduced> {
    let labels = HashMap::from([(editable.source.text.clone(), label.into())]);
    let mut runner = CutRunner { request: &request.search, runs, labels };
    let (original, mut tally) = (Smaller { editable, cut: String::new() }, Tally::default());
    let measured = tally.measure(&mut runner, &original, request.patience as usize);
    let mut reduction = Reduction::new(original, &tally);
    let ended = measured.and_then(|()| reduction.iter_mut().try_for_each(|r| r.run(&mut runner)));

    let (search_summary, ended) = runs.search_summary(ended);
    let mut report = Reduced::new(search_summary, &tally);
    let saved = reduction.iter().try_for_each(|reduction| {
        save(&request.search.spec, runs.surroundings, reduction, &mut report)
    });
    Stopped { report, ended: ended.and(saved) }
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
        self.editable
            .cuts()
            .into_iter()
            .filter(|cut| !(is_careful && cut.has_smaller_variant))
            .collect()
    }

    fn last_cuts(&self) -> Vec<Cut> {
        Cut::renamings().into()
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

/// Turns the search's scenarios into runs.
struct CutRunner<'a, 'b> {
    request: &'a SearchRequest,
    runs: &'a mut BudgetedRuns<'b>,
    /// Each run's label, by its scenario's text.
    labels: HashMap<String, String>,
}

impl RunsTrials<Smaller> for CutRunner<'_, '_> {
    type Stop = Error;

    fn trials(
        &mut self,
        Smaller { editable, cut }: &Smaller,
        pace: Pace,
    ) -> Result<Vec<TrialSummary>, Error> {
        let label = format!("{} {cut}", self.labels.len());
        let label = self.labels.entry(editable.source.text.clone()).or_insert(label);
        let trials = self.runs.trials(label, &self.request.spec_for(Some(editable)), pace)?;
        let exactly = |seen: TrialSummary| TrialSummary {
            failure: seen.failure.map(Failure::exactly),
            ..seen
        };
        Ok(trials.into_iter().map(exactly).collect())
    }
}

/// Writes the smallest scenario and its C, and describes them in the report.
fn save(
    spec: &RunSpec,
    Surroundings { stack, directory, .. }: Surroundings,
    reduction: &Reduction<Smaller>,
    report: &mut Reduced,
) -> Result<(), Error> {
    let Reduction { failure, kept, .. } = reduction;
    let (subject, trials) = (&report.search_summary.subject, reduction.trials());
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

    let (launcher, names) = (stack.launcher().ok(), [format!("{STEM}.c"), STEM.into()]);
    let recipe = Recipe::new(names, stack.wrapper(), launcher.as_ref(), titled.scenario.plan.ranks);
    let write = |extension, content: &str| {
        let name = format!("{STEM}.{extension}");
        directory.write(&name, content).map(|()| os::lossy(directory.root.join(name)))
    };
    let files =
        [write("yaml", &titled.source.text)?, write("c", &c::export(&titled.scenario, &recipe))?];
    report.perturbed = reduction.pace == Pace::Perturbed || spec.perturb || spec.seed.is_some();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workflow::fake::{self, hang};

    #[test]
    fn what_the_failure_needs_stays_and_the_rest_goes() {
        let spec =
            RunSpec { path: Some("split-meta".into()), ranks: Some(8), ..RunSpec::default() };
        let request = Request { search: fake::request(spec), patience: 9 };
        let model: fake::Model = |run| (run.options.ranks >= 3).then(hang);
        let report = fake::search(&request.search.spec, 5000, model, |checked, runs| {
            Ok(search(&request, (request.search.editable(checked)?.unwrap(), ORIGINAL), runs))
        });
        let json = serde_json::to_value(&report).unwrap();
        assert_eq!([&json["before"]["ranks"], &json["after"]["ranks"]], [8, 3]);
        assert_eq!(json["after"]["datasets"], 0);
    }
}
