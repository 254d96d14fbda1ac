//! JUnit XML. A case fails just where the command's exit status would count it as a failure.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::matrix::{Matrix, assignments};
use super::suite::Suite;
use super::{Run, Stack, State, mistakes, run_text};
use crate::evidence::outcome::Outcome;
use crate::util::text;

pub fn xml(suite: TestSuite) -> String {
    let mut report = quick_junit::Report::new("h5repro");
    report.add_test_suite(suite);
    report.to_string().expect("writing to a string succeeds")
}

/// A suite with no case.
pub fn empty(name: &str) -> String {
    xml(suite(name, State::Finished, None, []))
}

/// What can't be tested is an error, and all else a failure.
fn failure(outcome: Outcome, message: &str, details: &str) -> TestCaseStatus {
    let is_error = outcome == Outcome::Unusable;
    let kind = if is_error { NonSuccessKind::Error } else { NonSuccessKind::Failure };
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(outcome.to_string()).set_message(text::printable(message));
    status.set_description(text::printable(details));
    status
}

fn case(name: &str, status: TestCaseStatus, seconds: f64) -> TestCase {
    let mut case = TestCase::new(text::printable(name), status);
    // No test is this long, and sums of such times don't overflow.
    case.time = Duration::try_from_secs_f64(seconds.min(1e9)).ok();
    case
}

fn suite(
    name: &str,
    state: State,
    stack: Option<&Stack>,
    cases: impl IntoIterator<Item = TestCase>,
) -> TestSuite {
    let name = text::printable(name);
    let cut_short = (state != State::Finished)
        .then(|| case("finished", failure(Outcome::Unusable, "it did not finish", ""), 0.0));
    let mut suite = TestSuite::new(&name);
    for mut case in cases.into_iter().chain(cut_short) {
        case.set_classname(format!("h5repro.{name}"));
        suite.add_test_case(case);
    }
    suite.set_time(suite.test_cases.iter().filter_map(|case| case.time).sum());
    let versions = ["hdf5", "mpi"].into_iter().zip(stack.map(Stack::known).unwrap_or_default());
    suite.add_properties(versions.filter_map(|(name, version)| {
        Some(quick_junit::Property::new(name, text::printable(&version?)))
    }));
    suite
}

/// A case for each trial; and one for the run, if that fails though no trial does.
pub fn run(run: &Run) -> TestSuite {
    let expect = &run.setting.expect;
    let trials = run.trials.iter().map(|trial| {
        let mut findings = run.findings.iter();
        let finding = findings.find(|f| Some(&f.diagnosis.signature) == trial.signature.as_ref());
        let status = match finding {
            _ if expect.tolerates(trial.outcome) => TestCaseStatus::success(),
            Some(finding) if finding.trial == trial.number => {
                let mut details = run_text::explanation(run, finding);
                details.append(run_text::backtraces(&finding.diagnosis, run_text::MAX_GROUPS));
                details.append(mistakes::section(&run.mistakes));
                failure(trial.outcome, &finding.diagnosis.summary, &details.text())
            }
            Some(like) => {
                let message = format!("{}, as in trial {}", trial.outcome, like.trial);
                failure(trial.outcome, &message, &like.diagnosis.signature)
            }
            None => failure(trial.outcome, &trial.outcome.to_string(), ""),
        };
        case(&trial.job.clone().unwrap_or(format!("trial {}", trial.number)), status, trial.seconds)
    });
    let is_told = run.counts.seen().any(|seen| !expect.tolerates(seen));
    let unmet = expect.shortfall(&run.counts).filter(|_| !is_told && !run.is_of_watch());
    let whole = unmet
        .map(|unmet| case("outcome", failure(run.outcome, &unmet, &run.notes.join("\n")), 0.0));
    let mut suite = suite(
        &run.setting.subject.name,
        run.state,
        run.setting.stack.as_ref(),
        trials.chain(whole),
    );
    if !run.mistakes.is_empty() {
        suite.set_system_out(mistakes::section(&run.mistakes).text());
    }
    suite
}

pub fn test(tests: &Suite) -> TestSuite {
    let cases = tests.scenarios.iter().map(|verdict| {
        let status = match &verdict.problem {
            Some(problem) => failure(verdict.outcome, problem, &verdict.notes.join("\n")),
            None if verdict.skipped => {
                let mut status = TestCaseStatus::skipped();
                status.set_message(text::printable(&verdict.detail()));
                status
            }
            None => TestCaseStatus::success(),
        };
        case(&verdict.name, status, verdict.seconds)
    });
    suite("test", tests.state, tests.stack(), cases)
}

pub fn matrix(matrix: &Matrix) -> TestSuite {
    let cases = matrix.cells.iter().map(|cell| {
        let details = cell.summary.as_deref().unwrap_or("");
        let unmet = matrix.expect.shortfall(&cell.counts);
        let status =
            unmet.map_or(TestCaseStatus::success(), |unmet| failure(cell.outcome, &unmet, details));
        let name =
            if cell.axes.is_empty() { matrix.subject.clone() } else { assignments(&cell.axes) };
        case(&name, status, cell.seconds)
    });
    suite(&matrix.subject, matrix.state, None, cases)
}
