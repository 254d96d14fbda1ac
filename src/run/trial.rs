//! One trial: a fresh directory, a launch, its evidence, and its diagnosis.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use super::data_files::Watched;
use super::launch::{GuardSpec, Guarded, Halt, Invocation, Mailbox};
use super::subject::{self, HOOK_VARIABLE, Program, Subject};
use super::trace_recording::Take;
use super::{Runner, When, echo, save};
use crate::capture::Capture;
use crate::diagnose::Assessment;
use crate::evidence::outcome::Outcome;
use crate::evidence::{Evidence, FailedHook, Hook};
use crate::inspect::backtrace::quick::Namer;
use crate::report::{Finding, Held, Trial};
use crate::search::fix::work_done::Files;
use crate::util::os::{self, Exit};
use crate::util::{logging, text};

/// The least time that a hook gets, where trials have a limit.
const MIN_HOOK_LIMIT: Duration = Duration::from_secs(60);

/// A trial that is ready for the report.
pub struct FinishedTrial {
    pub trial: Trial,
    pub finding: Option<Finding>,
    pub result: TrialResult,
}

/// What a trial showed.
#[derive(Default)]
pub struct TrialResult {
    pub assessment: Assessment,
    /// `None` if there was no launch.
    pub evidence: Option<Evidence>,
    pub captures: Vec<Capture>,
    pub took: Duration,
    /// Whether the user or the scheduler ended it.
    pub was_cut_short: bool,
    pub notes: Vec<String>,
    pub held: Option<Held>,
    pub files: Files,
}

/// What is a trial's own: where its files go, and its seed.
pub struct TrialSetup<'a> {
    pub mailbox: &'a Mailbox,
    /// The fresh directory for the subject's own files.
    pub data: &'a Path,
    pub seed: Option<u32>,
}

impl Runner<'_> {
    /// Runs one trial. One whose result is no longer wanted leaves no files; one that is interrupted keeps all.
    pub(super) fn trial(&self, number: u32, namer: &Namer) -> Result<FinishedTrial, Halt> {
        let directory = self.directory.create_trial(number, self.options.repeat)?;
        let mailbox = Mailbox::create(&directory)?;
        let data = self.options.workdir.as_deref().map(fresh_data_directory).transpose()?;
        let data = data.unwrap_or(directory.join("data"));
        fs::create_dir_all(&data)?;
        let seed = self.options.perturbation.seed();
        let result = self.carry_out(&TrialSetup { mailbox: &mailbox, data: &data, seed }, namer);
        logging::pass_on(&mailbox.files().own_log());
        let recorded = self.keep_trace(number, &mailbox, result.as_ref().ok());
        let _ = fs::remove_dir_all(mailbox.control());
        let mut result = match result {
            Err(Halt::Cancelled) if !self.is_interrupted() => {
                let _ = [&data, &directory].map(fs::remove_dir_all);
                return Err(Halt::Cancelled);
            }
            result => result.inspect_err(|_| _ = fs::remove_dir(&data))?,
        };
        result.notes.extend(recorded.err().map(|error| text::sentence(&error.to_string())));
        result.notes.extend(result.assessment.notes.clone());
        let guesses = self.prepared.trace.iter().flat_map(|trace| trace.guesses.described());
        result.notes.extend(guesses.map(|guess| text::sentence(&guess)));

        let (diagnosis, evidence) =
            (result.assessment.diagnosis.as_ref(), result.evidence.as_ref());
        let signature = result.assessment.signature();
        log::info!("trial {number}: {}", signature.as_deref().unwrap_or("pass"));
        log::trace!(target: "evidence", "{}", serde_json::to_string(&evidence).unwrap_or_default());
        let is_wanted =
            self.prepared.subject.planned().is_none() || self.options.keep_data != When::Never;
        let keep = self.options.keep_data.applies(self.kept.insert(signature.clone()))
            || (result.was_cut_short && is_wanted);
        if let Some(evidence) = evidence.filter(|_| keep) {
            let groups = diagnosis.map_or(&[][..], |diagnosis| &diagnosis.groups);
            let saved = save::collectives(evidence, groups, &mailbox);
            result.notes.extend(
                saved
                    .err()
                    .map(|error| format!("The lists of collective calls can't be saved: {error}.")),
            );
        }
        // An empty directory is not worth keeping.
        let kept = result.held.is_some()
            || (fs::remove_dir(&data).is_err() && (keep || fs::remove_dir_all(&data).is_err()));
        let world = evidence
            .and_then(|evidence| evidence.ranks.iter().find_map(|rank| rank.record()?.world));
        let trial = Trial {
            number,
            job: None,
            outcome: result.assessment.outcome(),
            seconds: result.took.as_millis() as f64 / 1000.0,
            signature,
            seed,
            world_size: world.map(|(_, size)| size),
            verified_elements: evidence.and_then(Evidence::verified).map(|(elements, _)| elements),
            directory: self.directory.relative(&directory),
            data: kept.then(|| self.directory.relative(&data)),
        };
        let finding =
            diagnosis.map(|found| self.directory.finding(found.clone(), &trial, evidence));
        Ok(FinishedTrial { trial, finding, result })
    }

    fn keep_trace(
        &self,
        trial: u32,
        mailbox: &Mailbox,
        result: Option<&TrialResult>,
    ) -> io::Result<()> {
        let Some(recording) = &self.options.recording else { return Ok(()) };
        recording.offer(&Take {
            trial,
            ranks: self.options.ranks,
            mailbox,
            outcome: result.map_or(Outcome::Unusable, |result| result.assessment.outcome()),
            evidence: result.and_then(|result| result.evidence.as_ref()),
        })
    }

    fn carry_out(&self, setup: &TrialSetup, namer: &Namer) -> Result<TrialResult, Halt> {
        let program = match &self.prepared.subject {
            Subject::Scenario(planned) if self.is_simulated() => {
                let (evidence, took) = self.simulate(planned, setup.mailbox)?;
                let assessment = Assessment::of(&evidence);
                let unperturbed = setup.seed.map(|_| "SimGrid's calls can't be delayed.".into());
                let notes = unperturbed.into_iter().collect();
                return Ok(TrialResult {
                    assessment,
                    evidence: Some(evidence),
                    took,
                    notes,
                    ..TrialResult::default()
                });
            }
            Subject::Scenario(_) => return self.launch(setup, namer, None),
            Subject::Program(program) => program,
        };
        if let Some(failure) = self.hook(Hook::Setup, program, setup)? {
            return Ok(TrialResult {
                assessment: Assessment::without_launch(&failure),
                ..TrialResult::default()
            });
        }
        let working = program.directory.as_deref().unwrap_or(setup.data);
        let watched = self.options.measures_files.then(|| Watched::new(setup.data, working));
        let mut result = match self.options.echo {
            None => self.launch(setup, namer, None)?,
            Some(echo) => {
                let launch = |outlet| self.launch(setup, namer, Some(outlet));
                let (result, error) =
                    echo::during(echo, (setup.mailbox, self.options.ranks), launch)?;
                let mut result = result?;
                result.notes.extend(
                    error.map(|error| format!("Some output couldn't be passed on: {error}.")),
                );
                result
            }
        };
        if let (Some(watched), Some(evidence)) = (watched, &result.evidence) {
            result.files = watched?.files(evidence);
        }
        if matches!(result.assessment.outcome(), Outcome::Pass | Outcome::Misuse)
            && let Some(evidence) = &mut result.evidence
            && let Some(failure) = self.hook(Hook::Verify, program, setup)?
        {
            evidence.failed_hook = Some(failure);
            result.assessment = Assessment::of(evidence);
        }
        Ok(result)
    }

    /// Runs a user's shell command, if there is one, and returns its failure.
    fn hook(
        &self,
        hook: Hook,
        program: &Program,
        setup: &TrialSetup,
    ) -> Result<Option<FailedHook>, Halt> {
        let script = match hook {
            Hook::Setup => &program.setup,
            Hook::Verify => &program.verify,
        };
        let Some(script) = script else { return Ok(None) };
        let command = Invocation {
            program: "/bin/sh".into(),
            arguments: vec!["-c".into(), subject::fill_script(script).into()],
            env: [&self.prepared.env[..], &[(HOOK_VARIABLE.into(), os::lossy(setup.data))]]
                .concat(),
            directory: program.directory.as_deref().unwrap_or(setup.data).into(),
        };
        let (log, cancelled) =
            (setup.mailbox.files().hook_output(&hook.to_string()), || self.is_cancelled());
        let spec = GuardSpec::local(command);
        let shell = Guarded::start(setup.mailbox, &spec, Stdio::null(), &log, &cancelled)?;
        let exit =
            shell.wait(self.options.limits.timeout.map(|limit| limit.max(MIN_HOOK_LIMIT)))?;
        Ok((exit != Some(Exit::Code(0))).then(|| FailedHook { hook, exit, output: os::tail(&log) }))
    }
}

/// A directory under `--workdir`. It holds the user's data, so no later run removes it.
fn fresh_data_directory(workdir: &Path) -> io::Result<PathBuf> {
    let private = Permissions::from_mode(0o700);
    Ok(tempfile::Builder::new().prefix("h5repro-").permissions(private).tempdir_in(workdir)?.keep())
}
