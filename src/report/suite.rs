//! What `test` found.

use serde::{Deserialize, Serialize};

use super::prose::Prose;
use super::{Run, Stack, State};
use crate::evidence::outcome::{Counts, Outcome};
use crate::scenario::Scenario;
use crate::scenario::expect::Case;
use crate::util::text;

#[derive(Serialize, Deserialize)]
pub struct Suite {
    pub ok: bool,
    pub state: State,
    planned: usize,
    pub scenarios: Vec<Verdict>,
    /// What limits all of it.
    #[serde(default)]
    notes: Vec<String>,
    directory: String,
}

/// How one scenario did.
#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub name: String,
    pub ok: bool,
    /// Whether it expects nothing of this stack.
    pub skipped: bool,
    pub outcome: Outcome,
    pub counts: Counts,
    pub seconds: f64,
    pub expected: Option<Outcome>,
    pub problem: Option<String>,
    pub notes: Vec<String>,
    /// The commands to try, after a failure.
    #[serde(default)]
    pub next: Vec<String>,
    /// Whether it has MPI steps, and ran on one host.
    #[serde(skip)]
    leaves_network_untested: bool,
    stack: Option<Stack>,
    directory: Option<String>,
}

impl Suite {
    pub fn new(planned: usize, directory: String) -> Self {
        Self {
            ok: false,
            state: State::Running,
            planned,
            scenarios: Vec::new(),
            notes: Vec::new(),
            directory,
        }
    }

    pub fn add(&mut self, verdict: Verdict) {
        if verdict.leaves_network_untested && self.notes.is_empty() {
            self.notes.push("The MPI probes ran on one host, which leaves the network untested; add --hosts A,B.".into());
        }
        self.scenarios.push(verdict);
        self.ok = self.scenarios.len() == self.planned
            && self.scenarios.iter().all(|v| v.ok)
            && !self.has_skipped_all();
    }

    /// Whether no scenario expects anything of the stack, so that nothing has been tested.
    pub fn has_skipped_all(&self) -> bool {
        self.scenarios.len() == self.planned && self.scenarios.iter().all(|v| v.skipped)
    }

    /// The stack, from the scenario that revealed most about it.
    pub fn stack(&self) -> Option<&Stack> {
        let stacks = self.scenarios.iter().filter_map(|verdict| verdict.stack.as_ref());
        stacks.max_by_key(|stack| stack.versions().count())
    }

    fn headline(&self) -> String {
        let passed = self.scenarios.iter().filter(|verdict| verdict.ok && !verdict.skipped).count();
        let versions = text::join(self.stack().into_iter().flat_map(Stack::versions), ", ");
        let on = if versions.is_empty() { versions } else { format!(", on {versions}") };
        if self.has_skipped_all() {
            return format!("Nothing was tested{on}: no scenario has an `expect` for this stack.");
        }
        format!("{passed} of {} did as expected{on}.", text::count(self.planned, "scenario"))
    }

    /// What follows the rows in a terminal.
    pub fn ending(&self) -> String {
        let notes: String = self.notes.iter().map(|note| format!("{note}\n")).collect();
        text::printable(&format!("\n{}\n{notes}Files: {}\n", self.headline(), self.directory))
    }
}

impl Suite {
    pub(super) fn in_words(&self) -> Prose {
        let row = |verdict: &Verdict| {
            let expected = verdict.expected.map(|outcome| outcome.to_string()).unwrap_or_default();
            vec![verdict.mark().into(), verdict.name.clone(), expected, verdict.detail()]
        };
        let mut prose = Prose::titled(self.headline());
        prose.paragraphs((self.state != State::Finished).then_some("The tests were not finished."));
        prose.paragraphs(&self.notes);
        prose.table(["result", "scenario", "expected", "seen"], self.scenarios.iter().map(row));
        for verdict in &self.scenarios {
            verdict.notes.iter().for_each(|note| _ = prose.remark(&verdict.name, note));
            for command in &verdict.next {
                prose.remark(&verdict.name, &format!("Try: {command}"));
            }
        }
        prose.field("Files", &self.directory);
        prose
    }

    pub(super) fn in_brief(&self) -> String {
        let width = self.scenarios.iter().map(|verdict| verdict.name.chars().count()).max();
        let rows = self.scenarios.iter().map(|verdict| verdict.row(width.unwrap_or(0)) + "\n");
        rows.collect::<String>() + &self.ending()
    }
}

impl Verdict {
    pub fn of(scenario: &Scenario, run: Run) -> Self {
        let stack =
            run.setting.stack.as_ref().map(|stack| stack.libraries.clone()).unwrap_or_default();
        let passing = [Case::of(Outcome::Pass)];
        let cases = if scenario.expect.is_empty() { &passing[..] } else { &scenario.expect };
        let case = cases.iter().find(|case| case.suits(&stack));
        let expected = case.map(|case| case.outcome.unwrap_or(Outcome::Pass));
        let findings: Vec<_> = run.findings.iter().map(|finding| &finding.diagnosis).collect();

        let unmet = case.and_then(|case| case.shortfall(&run.counts, &findings));
        let why = findings
            .iter()
            .find(|finding| Some(finding.outcome) != expected)
            .map(|finding| &finding.summary);
        let unstruck = run.faults.iter().find(|fault| fault.trials == 0);
        let problem = match (run.outcome, unmet) {
            (Outcome::Unusable, _) if expected == Some(Outcome::Unusable) => None,
            (Outcome::Unusable, _) => {
                Some(why.or(run.notes.first()).unwrap_or(&run.summary).clone())
            }
            (_, Some(unmet)) => Some(text::join([&unmet].into_iter().chain(why), ": ")),
            (_, None) => case
                .and(unstruck)
                .map(|unstruck| format!("the fault {} never fired", unstruck.fault)),
        };
        Self {
            name: scenario.name.clone(),
            ok: problem.is_none(),
            skipped: problem.is_none() && case.is_none(),
            outcome: run.outcome,
            seconds: run.seconds(),
            counts: run.counts,
            expected,
            problem,
            notes: run.notes,
            next: Vec::new(),
            leaves_network_untested: scenario.plan.mpi_steps().next().is_some()
                && run.setting.hosts.len() == 1,
            stack: run.setting.stack,
            directory: run.setting.directory,
        }
    }

    pub fn mark(&self) -> &'static str {
        match (self.ok, self.skipped) {
            (false, _) => "FAILED",
            (true, true) => "skipped",
            (true, false) => "ok",
        }
    }

    pub fn detail(&self) -> String {
        match &self.problem {
            Some(problem) => problem.replace('\n', " "),
            None if self.skipped => format!("{}; it expects nothing of this stack", self.counts),
            None if self.counts.total() == 0 => self.outcome.to_string(),
            None => self.counts.to_string(),
        }
    }

    /// The scenario's line for a terminal, with its name padded to `width`.
    pub fn row(&self, width: usize) -> String {
        let next = self.next.iter().map(|command| format!("try: {command}"));
        let notes = self
            .notes
            .iter()
            .filter(|_| self.ok)
            .cloned()
            .chain(next)
            .map(|note| format!("\n{:8} {note}", ""));
        let (notes, width) = (notes.collect::<String>(), width.min(80));
        text::printable(&format!(
            "{:8} {:width$}  {}{notes}",
            self.mark(),
            self.name,
            self.detail()
        ))
    }
}
