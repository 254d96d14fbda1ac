//! What `triage` found: a few questions, each with its answer and its evidence.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::bisection::{Bisection, Boundary};
use super::fixes::{Fix, Fixes};
use super::prose::Prose;
use super::reduction::Reduced;
use super::terminal::shorten;
use super::{Run, State, mistakes};
use crate::diagnose::Diagnosis;
use crate::evidence::mistake::{Mistake, Severity};
use crate::evidence::outcome::{Blame, Outcome};
use crate::util::{os, text};

#[derive(Serialize, Deserialize)]
pub struct Triage {
    pub summary: String,
    pub state: State,
    pub subject: String,
    pub outcome: Outcome,
    pub cause: Option<String>,
    pub blame: Option<Blame>,
    /// The library, if one is to blame.
    pub culprit: Option<String>,
    /// The program's own line.
    pub source: Option<String>,
    pub claims: Vec<Claim>,
    pub mistakes: Vec<Mistake>,
    pub scenario: Option<String>,
    pub c: Option<String>,
    pub boundaries: Vec<Boundary>,
    pub fixes: Vec<Fix>,
    pub bundle: Option<String>,
    /// Each step that wasn't taken or gave nothing, with the reason.
    pub skipped: Vec<String>,
    pub seconds: f64,
    pub directory: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    #[strum(to_string = "What happens")]
    What,
    Why,
    #[strum(to_string = "Whose fault")]
    Whose,
    #[strum(to_string = "Which versions")]
    Versions,
    #[strum(to_string = "What to do now")]
    Remedy,
    #[strum(to_string = "The reproducer")]
    Reproducer,
    #[strum(to_string = "To report it")]
    Report,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Basis {
    Observed,
    Inferred,
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub question: Question,
    /// The answer in a few words, and the rest of it.
    pub answer: String,
    pub details: String,
    /// `None` for what is only advice, or isn't known.
    pub basis: Option<Basis>,
    /// A file in the run directory.
    pub evidence: Option<String>,
}

impl Triage {
    pub fn new(subject: String, directory: &Path) -> Self {
        let (cause, blame, culprit, source, scenario, c, bundle) = Default::default();
        let (summary, claims, mistakes, boundaries, fixes, skipped) = Default::default();
        Self {
            summary,
            state: State::Running,
            subject,
            outcome: Outcome::Unusable,
            cause,
            blame,
            culprit,
            source,
            claims,
            mistakes,
            scenario,
            c,
            boundaries,
            fixes,
            bundle,
            skipped,
            seconds: 0.0,
            directory: os::lossy(directory),
        }
    }

    fn claim(
        &mut self,
        question: Question,
        [answer, details]: [String; 2],
        basis: Option<Basis>,
        evidence: Option<String>,
    ) {
        let answer = shorten(&answer);
        self.claims.push(Claim { question, answer, details, basis, evidence });
        self.claims.sort_by_key(|claim| claim.question);
    }

    /// Takes the subject's own run, which has this page.
    pub fn note_run(&mut self, run: &Run, page: &Option<String>) {
        (self.outcome, self.mistakes) = (run.outcome, run.mistakes.clone());
        let delays = if run.trials.iter().any(|trial| trial.seed.is_some()) {
            ", with random delays"
        } else {
            ""
        };
        let happening =
            format!("{}{delays}, on {}.", run.summary.trim_end_matches('.'), run.stack_and_ranks());
        let diagnosis = run.findings.first().map(|finding| &finding.diagnosis);
        let details = diagnosis.map(|it| text::sentence(&it.brief())).unwrap_or_default();
        self.claim(Question::What, [happening, details], Some(Basis::Observed), page.clone());
        let Some(Diagnosis { cause, blame, .. }) = diagnosis else { return };

        let error = run.mistakes.iter().find(|mistake| mistake.severity == Severity::Error);
        let is_misuse = run.outcome == Outcome::Misuse;
        let mistake = error.or(run.mistakes.first().filter(|_| is_misuse));
        self.cause = cause.clone().or(mistake.map(|it| it.summary.clone()));
        self.blame = mistake.map(|_| Blame::Application).or(*blame);
        let line = diagnosis.and_then(Diagnosis::source);
        self.source = mistake.and_then(|it| it.origin.source.as_ref()).or(line).cloned();
        let (why, basis) = match &self.cause {
            Some(cause) => (text::sentence(cause), Some(Basis::Inferred)),
            None => ("The cause is unknown.".into(), None),
        };
        self.claim(
            Question::Why,
            [why, String::new()],
            basis,
            page.clone().filter(|_| basis.is_some()),
        );
        let at = self.source.as_ref().map(|line| format!(", at {line}")).unwrap_or_default();
        let whose = match (self.blame, mistake) {
            (_, Some(mistake)) => [
                format!("The program's{at}."),
                format!("It breaks the rule {}. {}", mistake.rule, mistake.consequence),
            ],
            (Some(Blame::Application), _) => [format!("The program's{at}."), String::new()],
            (Some(Blame::Environment), _) => ["The environment's.".into(), String::new()],
            _ => return,
        };
        self.claim(Question::Whose, whose, Some(Basis::Inferred), page.clone());
        let correction = mistake
            .map_or("Correct the cause above, and run it again.".into(), |it| {
                it.correction.clone()
            });
        self.claim(Question::Remedy, [correction, String::new()], None, None);
    }

    /// Why there is nothing to pursue after the subject's own run.
    pub fn why_it_ends(&self) -> Option<&'static str> {
        match (self.outcome, self.blame) {
            (Outcome::Pass, _) => Some("it passes"),
            (Outcome::Unusable, _) => Some("it could not be tested"),
            (Outcome::Timeout, _) => Some(
                "it was not shown to fail; --budget gives it more time, and --stall ends a silent job as a hang",
            ),
            (_, Some(Blame::Application)) => Some("the mistake is the program's own"),
            (_, Some(Blame::Environment)) => Some("the fault is the environment's"),
            _ => None,
        }
    }

    pub fn note_culprit(&mut self, name: Option<&str>, reason: String, page: Option<String>) {
        self.culprit = name.map(String::from);
        let answer = name.map_or("That is not established.".into(), |name| format!("{name}'s."));
        self.claim(Question::Whose, [answer, reason.clone()], name.map(|_| Basis::Inferred), page);
        if let Some(name) = name {
            self.blame = Some(Blame::Library);
            self.cause =
                Some(format!("a fault in {name}: {}", self.cause.as_ref().unwrap_or(&reason)));
        }
    }

    pub fn note_reduction(&mut self, reduced: &Reduced, page: Option<String>) {
        (self.scenario, self.c) = (reduced.scenario.clone(), reduced.c.clone());
        let size = reduced.after.map(|size| format!("It has {size}.")).unwrap_or_default();
        let file =
            reduced.c.as_ref().map(|file| reduced.search_summary.shown(file)).unwrap_or_default();
        self.claim(
            Question::Reproducer,
            [file, format!("{size} Beside it is the same as a scenario.")],
            Some(Basis::Observed),
            page,
        );
    }

    pub fn note_bisection(&mut self, bisection: &Bisection, page: Option<String>) {
        self.boundaries = bisection.boundaries.clone();
        let change =
            |Boundary { before, after, .. }: &Boundary| match (before.outcome, after.outcome) {
                (_, Outcome::Pass) => format!("Fixed in {}; {} has it.", after.label, before.label),
                (Outcome::Pass, _) => format!("New in {}; {} passes.", after.label, before.label),
                (old, new) => {
                    format!("From {old} in {} to {new} in {}.", before.label, after.label)
                }
            };
        let answer = match &self.boundaries[..] {
            [] => bisection.summary.clone(),
            all => text::join(all.iter().map(change), " "),
        };
        let caveats = text::join(self.boundaries.iter().flat_map(Boundary::caveats), " ");
        self.claim(Question::Versions, [answer, caveats], Some(Basis::Observed), page.clone());
        if let Some(Boundary { after, .. }) =
            self.boundaries.last().filter(|it| it.after.outcome == Outcome::Pass)
        {
            let details = format!(
                "It passed {} there.",
                text::count(after.counts.of(Outcome::Pass), "trial")
            );
            self.claim(
                Question::Remedy,
                [format!("Upgrade to {}.", after.label), details],
                Some(Basis::Observed),
                page,
            );
        }
    }

    pub fn note_fixes(&mut self, report: Fixes, page: Option<String>) {
        for fix in &report.fixes {
            let tested = if fix.on_capture { "the program's capture" } else { &self.subject };
            let lines = Some(fix.lines.join(", "))
                .filter(|it| !it.is_empty())
                .map(|it| format!(" Change {it}."))
                .unwrap_or_default();
            let details = format!(
                "With that, {tested} passed {}.{lines}",
                text::count(fix.candidate.counts.total(), "trial")
            );
            self.claim(
                Question::Remedy,
                [format!("{}.", fix.headline()), details],
                Some(Basis::Observed),
                page.clone(),
            );
        }
        self.fixes = report.fixes;
    }

    pub fn note_bundle(&mut self, path: String, project: &str) {
        let name = os::lossy(Path::new(&path).file_name().unwrap_or_default());
        let details = format!(
            "Its ISSUE.md fills in the form of {project}. Nothing was posted; read it through first."
        );
        self.claim(
            Question::Report,
            [format!("{}/{name}", self.directory), details],
            None,
            Some(name),
        );
        self.bundle = Some(path);
    }

    pub fn conclude(&mut self) {
        let verb = match self.outcome {
            Outcome::Hang => "hangs",
            Outcome::Crash => "crashes",
            Outcome::Corrupt => "gets wrong data",
            Outcome::Error => "fails with an error",
            Outcome::Misuse => "breaks HDF5's rules",
            Outcome::Timeout => "may or may not be hung",
            Outcome::Unusable => "could not be tested",
            Outcome::Pass => "passes",
        };
        let why = match (self.blame, &self.culprit, &self.source) {
            (_, Some(name), _) => format!(", by a fault in {name}"),
            (Some(Blame::Application), _, Some(line)) => {
                format!(", by its own mistake at {}", line.rsplit('/').next().unwrap_or(line))
            }
            (Some(Blame::Application), ..) => ", by its own mistake".into(),
            (Some(Blame::Environment), ..) => ", by a fault in its environment".into(),
            _ if self.outcome == Outcome::Pass && !self.mistakes.is_empty() => {
                format!(", with {}", mistakes::tally(&self.mistakes))
            }
            _ => String::new(),
        };
        self.summary = format!("{} {verb}{why}.", self.subject);
    }

    pub(super) fn in_words(&self) -> Prose {
        let mut prose = Prose::titled(&self.summary);
        for Claim { question, answer, details, basis, evidence } in &self.claims {
            let basis = basis.map(|basis| format!(" ({basis})")).unwrap_or_default();
            let see = evidence
                .as_ref()
                .filter(|it| !answer.contains(*it))
                .map(|file| format!(" See {file}."))
                .unwrap_or_default();
            let answer = format!("{}.", answer.trim_end_matches('.'));
            prose.remark(
                format!("{question}{basis}"),
                &text::join(format!("{answer} {details}{see}").split_whitespace(), " "),
            );
        }
        prose.append(self.afterword()).field("Page", format!("{}/report.html", self.directory));
        prose
    }

    /// All that follows the claims.
    pub(super) fn afterword(&self) -> Prose {
        let mut prose = Prose::default();
        self.fixes.iter().for_each(|fix| fix.describe(&mut prose));
        prose.append(mistakes::section(&self.mistakes));
        if !self.skipped.is_empty() {
            prose.heading("Skipped").list(self.skipped.iter().cloned());
        }
        prose.paragraphs(
            (self.state != State::Finished).then_some("It was cut short, and this is what it had."),
        );
        prose
    }
}
