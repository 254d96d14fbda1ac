//! A bundle as a subject. It may be a stranger's, so its variables and its source file are shown, and are used only
//! when the user says so. A scenario or a trace can do no more than make HDF5 and MPI calls in its own directory.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use itertools::Itertools;

use super::{Frontend, RunSpec};
use crate::diagnose;
use crate::evidence::Language;
use crate::report::{self, Run, TRACE_FILE};
use crate::scenario;
use crate::util::os::Scratch;
use crate::util::{Error, text};
use crate::workflow::bundle::{self, Bundle};

/// What a bundle may bring besides its scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumMessage, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Trust {
    /// The variables that it gives the ranks
    Variables,
    /// Its C file, with that file's arguments
    C,
    /// The same for a C++ file
    Cpp,
    /// The same for a Fortran file
    Fortran,
    /// The same for a Python file
    Python,
}

impl From<Language> for Trust {
    fn from(language: Language) -> Self {
        match language {
            Language::C => Self::C,
            Language::Cpp => Self::Cpp,
            Language::Fortran => Self::Fortran,
            Language::Python => Self::Python,
        }
    }
}

/// A bundle that is being run again.
pub struct BundleRun {
    pub theirs: Run,
    pub note: Option<String>,
    /// Where its source file or its trace is.
    _source: Option<Scratch>,
}

impl BundleRun {
    /// Makes the bundle's subject the request's, with its conditions where none are given.
    pub fn adopt(
        path: &Path,
        trusted: &[Trust],
        spec: &mut RunSpec,
        frontend: &dyn Frontend,
    ) -> Result<Self, Error> {
        let bundle = Bundle::open(path)?;
        let (run, setting) = (&bundle.run, &bundle.run.setting);
        if !scenario::RANKS.contains(&setting.ranks.into()) {
            return Err(Error::Usage(format!(
                "{} is damaged: it has {} ranks",
                path.display(),
                setting.ranks
            )));
        }
        frontend.say(&format!(
            "From {}: {} ({})",
            path.display(),
            run.summary,
            run.stack_and_ranks()
        ));
        let scenario = bundle.scenario()?;
        let variables = scenario.as_ref().map_or(&setting.env, |(_, variables)| variables).clone();
        let is_trusted = trusted.contains(&Trust::Variables);
        show(frontend, "It brings these variables", &variables);
        show(
            frontend,
            "Its reporter's shell also had these, which are never used",
            setting.platform.as_ref().map_or(&[], |p| &p.variables),
        );
        let source = match scenario {
            Some((source, _)) => {
                spec.source = Some(source);
                None
            }
            // Its copy of the replayer is not used.
            None if setting.subject.is(TRACE_FILE)
                && let Some(trace) = bundle.file(TRACE_FILE) =>
            {
                Some(adopt_file(&bundle, TRACE_FILE, &trace, spec)?)
            }
            None => Some(adopt_source(&bundle, trusted, spec, frontend)?),
        };

        let duration = |seconds: Option<f64>| -> Option<Duration> {
            text::parse_duration(&seconds?.to_string()).ok()
        };
        spec.timeout = spec.timeout.or(duration(setting.timeout_seconds));
        spec.stall = spec.stall.or(duration(setting.stall_seconds));
        let mut seeds = run.trials.iter().filter_map(|trial| trial.seed).peekable();
        spec.perturb |= seeds.peek().is_some();
        if run.trials.len() > 1 {
            spec.seed = spec.seed.or(seeds.all_equal_value().ok());
        }
        if is_trusted {
            spec.env.splice(
                ..0,
                variables.iter().map(|(name, value)| (name.clone(), Some(value.clone()))),
            );
        }
        let note = (!is_trusted && !variables.is_empty())
            .then(|| "The bundle's variables are not set; --trust variables sets them.".to_owned());
        note.iter().for_each(|note| frontend.say(note));
        Ok(Self { theirs: bundle.run, note, _source: source })
    }

    pub fn compare(&self, ours: &Run) -> report::BundleComparison {
        let signature =
            self.theirs.findings.first().map(|finding| finding.diagnosis.signature.clone());
        let same = ours.trials.iter().filter(|trial| trial.signature == signature).count();
        let (there, trials) =
            (self.theirs.stack_and_ranks(), text::count(ours.counts.usable(), "trial"));
        let is_comparable = |theirs: &str| {
            ours.findings.is_empty()
                || ours
                    .findings
                    .iter()
                    .any(|it| diagnose::have_one_version(&it.diagnosis.signature, theirs))
        };
        let (matches, summary) = match &signature {
            _ if ours.counts.usable() == 0 => {
                (None, "No trial could be compared with the bundle's.".into())
            }
            Some(theirs) if !is_comparable(theirs) => (
                None,
                format!(
                    "The bundle's signature is of another version, so compare by eye: {theirs}"
                ),
            ),
            None if ours.findings.is_empty() => {
                (Some(true), format!("It passed, as it did in the bundle ({there})."))
            }
            None => (
                Some(false),
                format!("That does not match the bundle, in which it passed ({there})."),
            ),
            Some(_) if same > 0 => (
                Some(true),
                format!("The signature matches the bundle's ({there}) in {same} of {trials}."),
            ),
            Some(theirs) => (
                Some(false),
                format!("The signature does not match the bundle's ({there}), which is {theirs}"),
            ),
        };
        report::BundleComparison { signature, matches, summary }
    }
}

fn show(frontend: &dyn Frontend, lead: &str, variables: &[(String, String)]) {
    if !variables.is_empty() {
        let lines = variables.iter().map(|(name, value)| {
            format!("\n    {}", text::shell_line([format!("{name}={value}")]))
        });
        frontend.say(&format!("{lead}:{}", lines.collect::<String>()));
    }
}

fn adopt_source(
    bundle: &Bundle,
    trusted: &[Trust],
    spec: &mut RunSpec,
    frontend: &dyn Frontend,
) -> Result<Scratch, Error> {
    let subject = &bundle.run.setting.subject;
    let Some(((file, language), code)) =
        subject.source_file().and_then(|it| Some((it, bundle.file(it.0)?)))
    else {
        return Err(Error::Usage(format!(
            "the bundle has no program to run, only the evidence of {}; `h5repro report` shows that",
            subject.name
        )));
    };
    let arguments = text::shell_line(&subject.arguments);
    frontend.say(&format!(
        "It brings this {language}, with the arguments [{arguments}]:\n{}",
        textwrap::indent(&code, "    ")
    ));
    if !trusted.contains(&language.into()) {
        return Err(Error::Usage(format!(
            "nothing was run; if you trust the {language} above, add --trust {}",
            language.keyword()
        )));
    }
    if spec.words.is_empty() {
        spec.words = subject.arguments.iter().map(Into::into).collect();
    }
    adopt_file(bundle, file, &code, spec)
}

fn adopt_file(
    bundle: &Bundle,
    name: &str,
    content: &str,
    spec: &mut RunSpec,
) -> Result<Scratch, Error> {
    let directory = Scratch::new().with_context(|| format!("can't make a directory for {name}"))?;
    let file = directory.path().join(name);
    fs::write(&file, content).with_context(|| format!("can't write {}", file.display()))?;
    spec.path = Some(file);
    spec.faults.splice(..0, bundle.run.faults.iter().map(|injection| injection.fault.clone()));
    Ok(directory)
}

/// If the subject is a bundle, says that its variables are not set. `run` has its own way to do so.
pub fn announce_bundle(path: &Path, frontend: &dyn Frontend) {
    if bundle::is_one(path)
        && let Ok(Some((_, variables))) = Bundle::open(path).and_then(|bundle| bundle.scenario())
    {
        show(
            frontend,
            "The bundle's variables are not set, unless you give them with --env",
            &variables,
        );
    }
}
