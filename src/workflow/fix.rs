//! `fix`: finds the smallest change that makes a subject pass.

use std::collections::{BTreeMap, HashSet};

use super::budget::{BudgetedRuns, ORIGINAL, Surroundings};
use super::capture;
use super::spec::{CheckedRun, LoadedSubject};
use super::{Frontend, RunSpec, SearchRequest, Stopped};
use crate::report::fixes::{Fixes, Trialled};
use crate::scenario::edit::{Edit, Editable, ProgramLines};
use crate::search::fix::{Attempt, Candidate, CandidateFilter, Search, Standard, Verdict};
use crate::search::remedy::{self, Change, Changeable, Keep, Variant};
use crate::search::trials::{Pace, RunsTrials, Tally, TrialSummary};
use crate::util::{Error, os, text};

/// The label of the run of a program's capture, unchanged.
const CAPTURE: &str = "capture";

pub struct Request {
    pub search: SearchRequest,
    /// The knobs that must not be changed.
    pub keep: Vec<String>,
    /// How many fixes to find, if not the default.
    pub fixes: Option<u32>,
    /// The failure rate that a fix must be shown to stay under, and how sure that is to be.
    pub max_rate: f64,
    pub confidence: f64,
    /// How often to try the subject before saying that it doesn't fail.
    pub patience: u32,
}

pub fn fix(request: &Request, frontend: &dyn Frontend) -> Result<Stopped<Fixes>, Error> {
    let checked = request.search.spec.check(request.search.jobs)?;
    let editable = request.search.editable(&checked)?;
    let keep = Keep::new(&request.keep, editable.as_ref()).map_err(Error::Usage)?;
    let original = request.search.spec_for(editable.as_ref());
    request.search.carry_out(&checked, &original, frontend, |runs| {
        search(request, &checked, editable, keep, runs)
    })
}

fn search(
    request: &Request,
    checked: &CheckedRun,
    editable: Option<Editable>,
    keep: Keep,
    runs: &mut BudgetedRuns,
) -> Result<Stopped<Fixes>, Error> {
    let changes = changes(runs, checked, editable.as_ref())?;
    let lines = match &checked.subject {
        LoadedSubject::Scenario(source, _) => ProgramLines::of(source),
        _ => ProgramLines::default(),
    };
    let mut runner = FixRunner::new(request, runs, &changes, keep, (editable, ORIGINAL));
    let (mut tally, mut attempts) = (Tally::default(), Vec::new());
    let ended = runner.search(&mut tally, &mut attempts);
    let (search_summary, _) = runner.runs.search_summary(Ok(()));
    let mut report =
        Fixes::new(search_summary, &tally, runner.standard(&tally), request.confidence);
    report.mistake = runner.mistake(&tally);
    let saved =
        attempts.iter().try_for_each(|attempt| runner.describe(attempt, &lines, &mut report));
    let wants_more = report.fixes.len() < request.fixes.unwrap_or(1) as usize;
    let goes_on =
        checked.subject.is_program() && wants_more && tally.0.iter().any(TrialSummary::has_failed);
    let ended =
        ended.and_then(|()| if goes_on { change_code(request, runs, &mut report) } else { Ok(()) });
    let (search_summary, ended) = runs.search_summary(ended);
    report.search_summary = search_summary;
    report.conclude();
    Ok(Stopped { report, ended: ended.and(saved) })
}

/// Tries the changes that need code on a program's capture, and adds them to the report.
fn change_code(
    request: &Request,
    runs: &mut BudgetedRuns,
    report: &mut Fixes,
) -> Result<(), Error> {
    report
        .mistake
        .iter()
        .for_each(|cause| runs.say(&format!("The mistake is in the program: {cause}")));
    let mut attempt = capture::Attempt::default();
    attempt.make(&request.search.spec, request.patience, runs)?;
    let Some(search) = attempt.search(&request.search) else {
        report.capture_problem = Some(attempt.obstacle(&report.search_summary.subject.name));
        return Ok(());
    };
    let checked = search.spec.check(search.jobs)?;
    let lines = search.spec.source.as_ref().map(ProgramLines::of).unwrap_or_default();
    let captured = search.editable(&checked)?.expect("it is a scenario");
    let editable = captured.with_verification().unwrap_or(captured);
    let fixes = request
        .fixes
        .or(report.mistake.as_ref().map(|_| 1))
        .map(|wanted| wanted - report.fixes.len() as u32);
    let request = Request { search, keep: request.keep.clone(), fixes, ..*request };
    let keep = Keep::new(&request.keep, Some(&editable)).map_err(Error::Usage)?;
    let mut changes = changes(runs, &checked, Some(&editable))?;
    // A setting could only hide the program's mistake.
    changes.retain(if report.mistake.is_some() {
        Change::repairs_steps
    } else {
        Change::needs_code
    });

    let mut runner = FixRunner::new(&request, runs, &changes, keep, (Some(editable), CAPTURE));
    let (mut tally, mut attempts) = (Tally::default(), Vec::new());
    let ended = runner.search(&mut tally, &mut attempts);
    report.go_on_with_capture(runner.standard(&tally));
    attempts.iter().try_for_each(|attempt| runner.describe(attempt, &lines, report)).and(ended)
}

/// The changes that apply to the subject on its stack.
fn changes(
    runs: &BudgetedRuns,
    checked: &CheckedRun,
    editable: Option<&Editable>,
) -> Result<Vec<Change>, Error> {
    let Surroundings { directory, stack, family, .. } = runs.surroundings;
    if editable.is_none() {
        remedy::hint_files().try_for_each(|(name, text)| directory.write(&name, &text))?;
    }
    let variable = |name: &str| {
        let given = checked.options.env.iter().rfind(|(own, _)| own == name);
        given.map(|(_, value)| value.clone()).or_else(|| stack.variable(name))
    };
    Ok(remedy::changes(&Changeable {
        editable,
        family,
        variable: &variable,
        hints: &directory.root,
        should_stop: &|| runs.check().is_err(),
    }))
}

/// What tells a variant from those that other changes come to.
fn identity(variant: &Variant) -> String {
    variant
        .editable
        .as_ref()
        .map_or_else(|| format!("{:?}", variant.edits), |editable| editable.source.text.clone())
}

/// A candidate that is worth trials.
struct Admitted {
    variant: Variant,
    label: String,
    spec: RunSpec,
}

/// Turns the search's candidates into runs.
struct FixRunner<'a, 'b> {
    request: &'a Request,
    runs: &'a mut BudgetedRuns<'b>,
    changes: &'a [Change],
    keep: Keep,
    identities: HashSet<String>,
    admitted: BTreeMap<Candidate, Admitted>,
}

impl<'a, 'b> FixRunner<'a, 'b> {
    /// Takes the scenario, unless the subject is a program, with the label of its run.
    fn new(
        request: &'a Request,
        runs: &'a mut BudgetedRuns<'b>,
        changes: &'a [Change],
        keep: Keep,
        (editable, label): (Option<Editable>, &str),
    ) -> Self {
        let spec = request.search.spec_for(editable.as_ref());
        let variant = Variant { editable, edits: Vec::new() };
        let identities = HashSet::from([identity(&variant)]);
        let admitted = [(Candidate::new(), Admitted { variant, label: label.into(), spec })].into();
        Self { request, runs, changes, keep, identities, admitted }
    }

    /// Measures the original, and tries candidates. Whatever stops it, its arguments have all that it has learnt.
    fn search(&mut self, original: &mut Tally, attempts: &mut Vec<Attempt>) -> Result<(), Error> {
        original.0.extend(self.trials(&Candidate::new(), Pace::Plain)?);
        if self.mistake(original).is_none() {
            original.measure(self, &Candidate::new(), self.request.patience as usize)?;
        }
        let Some(standard) = self.standard(original) else { return Ok(()) };
        let needed = standard.quota.plain + standard.quota.perturbed;
        let label = &self.admitted[&Candidate::new()].label;
        self.runs
            .say(&format!("{label}: {}; a fix needs {needed} clean trials", original.counts()));
        let levers: Vec<_> = self.changes.iter().map(|change| change.lever).collect();
        let mut search =
            Search::new(&levers, original, standard, self.request.fixes.map(|n| n as usize));
        let ended = search.run(self);
        *attempts = search.attempts;
        ended
    }

    fn standard(&self, original: &Tally) -> Option<Standard> {
        let has_failed = original.0.iter().any(TrialSummary::has_failed);
        (has_failed && self.mistake(original).is_none())
            .then(|| Standard::new(original, self.request.max_rate, self.request.confidence))
    }

    /// The cause of a program's failures, if all are its own mistakes. Only its source could be changed for those.
    fn mistake(&self, original: &Tally) -> Option<String> {
        let failures = original.failures().into_iter().filter(|_| self.original().is_none());
        failures
            .map(|failure| failure.mistake.clone())
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .next()
    }

    fn changes(&self, candidate: &Candidate) -> Vec<&'a Change> {
        candidate.iter().map(|&index| &self.changes[index]).collect()
    }

    fn original(&self) -> Option<&Editable> {
        self.admitted[&Candidate::new()].variant.editable.as_ref()
    }

    /// Adds the attempt to the report, and writes its scenario if it is a fix.
    fn describe(
        &self,
        attempt: &Attempt,
        lines: &ProgramLines,
        report: &mut Fixes,
    ) -> Result<(), Error> {
        let Admitted { variant: Variant { editable, edits }, label, .. } =
            &self.admitted[&attempt.candidate];
        let directory = self.runs.report_of(label).and_then(|run| run.setting.directory.clone());
        let trialled = Trialled::new(label, edits, &attempt.tally, directory);
        let fix = match attempt.verdict {
            Verdict::Fix => {
                report.add_fix(trialled, &attempt.tally, &self.changes(&attempt.candidate))
            }
            verdict => {
                report.add_other(trialled, &attempt.tally, verdict);
                return Ok(());
            }
        };
        let (Some(fixed), Some(original)) = (editable, self.original()) else {
            fix.data_checked = self.request.search.spec.verify.is_some();
            return Ok(());
        };
        fix.data_checked = remedy::checks_data(&fixed.scenario);
        fix.unsupported = remedy::unsupported(&fixed.scenario);
        fix.diff = Some(fixed.diff(original));
        fix.lines = lines.changed(original, fixed);
        let (name, file) = (original.source.stem(), format!("fix-{}.yaml", fix.number));
        let head = [
            Edit::new("name", format!("{name}-fix-{}", fix.number)),
            Edit::new("description", format!("{name}, changed by h5repro fix: {label}")),
        ];
        self.runs
            .surroundings
            .directory
            .write(&file, &fixed.titled(&head, &["expect=pass".into()])?.source.text)?;
        fix.scenario = Some(os::lossy(self.runs.surroundings.directory.root.join(file)));
        Ok(())
    }
}

impl RunsTrials<Candidate> for FixRunner<'_, '_> {
    type Stop = Error;

    fn trials(&mut self, candidate: &Candidate, pace: Pace) -> Result<Vec<TrialSummary>, Error> {
        let Admitted { label, spec, .. } = &self.admitted[candidate];
        self.runs.trials(label, spec, pace)
    }
}

impl CandidateFilter for FixRunner<'_, '_> {
    fn admits(&mut self, candidate: &Candidate) -> bool {
        let changes = self.changes(candidate);
        let Some(variant) = Variant::of(self.original(), &changes) else { return false };
        if !self.keep.allows(&changes, &variant) || !self.identities.insert(identity(&variant)) {
            return false;
        }
        let label = text::join(changes.iter().map(|change| &change.label), ", ");
        let mut spec = self.request.search.spec_for(variant.editable.as_ref());
        if variant.editable.is_none() {
            spec.env.extend(variant.variables().map(|(name, value)| (name, Some(value))));
        }
        self.admitted.insert(candidate.clone(), Admitted { variant, label, spec });
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::State;
    use crate::workflow::fake::{self, hang, has_variable};

    fn fix_with(keep: &[&str], launches: u32, model: fake::Model) -> Fixes {
        let request = Request {
            search: fake::request(RunSpec { words: vec!["./app".into()], ..RunSpec::default() }),
            keep: keep.iter().map(|&knob| knob.into()).collect(),
            fixes: Some(1),
            max_rate: 0.05,
            confidence: 0.95,
            patience: 9,
        };
        let keep = Keep::new(&request.keep, None).unwrap();
        fake::search(&request.search.spec, launches, model, |checked, runs| {
            search(&request, checked, None, keep, runs)
        })
    }

    #[test]
    fn the_variable_that_makes_a_program_pass_is_its_fix() {
        let model: fake::Model = |run| (!has_variable(run, "OMPI_MCA_io")).then(hang);
        let report = fix_with(&[], 1000, model);
        let [fix] = &report.fixes[..] else { panic!("{} fixes", report.fixes.len()) };
        assert!(fix.candidate.label.contains("OMPI_MCA_io"), "{}", fix.candidate.label);
        assert!(fix.candidate.counts.total() >= 59 && !fix.data_checked);
        assert!(fix_with(&["OMPI_MCA_io"], 1000, model).fixes.is_empty());
    }

    #[test]
    fn a_candidate_is_no_fix_if_the_time_runs_out_before_its_last_trial() {
        let report = fix_with(&[], 40, |run| run.options.env.is_empty().then(hang));
        assert_eq!(
            (report.search_summary.state, report.search_summary.launches),
            (State::OutOfTime, 40)
        );
        assert!(report.fixes.is_empty());
    }

    #[test]
    fn a_subject_that_never_fails_gets_no_candidates() {
        let report = fix_with(&[], 1000, |_| None);
        assert_eq!((report.search_summary.launches, report.fixes.len()), (9, 0));
    }
}
