//! One trial: a fresh directory, a launch, its evidence, and its diagnosis.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use super::files::Watched;
use super::recording::Take;
use super::subject::{self, HOOK_VARIABLE, Program, Subject};
use super::{Runner, When, echo, gather, matched};
use crate::diagnose::{Diagnosis, Evidence, diagnose};
use crate::evidence::outcome::Outcome;
use crate::inspect::backtrace::quick::Namer;
use crate::report::{Finding, Held, Trial};
use crate::run::launch::{GuardSpec, Guarded, Halt, Invocation, Mailbox};
use crate::search::fix::work::Files;
use crate::util::os::{self, Exit};
use crate::util::text;

/// The least time that a hook gets, where trials have a limit.
const MIN_HOOK_LIMIT: Duration = Duration::from_secs(60);

pub struct Finished {
    pub trial: Trial,
    pub finding: Option<Finding>,
    pub seen: Seen,
}

/// What a trial showed.
#[derive(Default)]
pub struct Seen {
    pub diagnosis: Option<Diagnosis>,
    /// `None` if there was no launch.
    pub evidence: Option<Evidence>,
    pub took: Duration,
    /// Whether the user or the scheduler ended it.
    pub was_cut_short: bool,
    pub notes: Vec<String>,
    pub held: Option<Held>,
    pub files: Files,
}

/// What is a trial's own: where its files go, and its seed.
pub struct Place<'a> {
    pub mailbox: &'a Mailbox,
    /// The fresh directory for the subject's own files.
    pub data: &'a Path,
    pub seed: Option<u32>,
}

impl Runner<'_> {
    /// A trial whose result is no longer wanted leaves no files. One that is interrupted keeps them all.
    pub(super) fn trial(&self, number: u32, namer: &Namer) -> Result<Finished, Halt> {
        let directory = self.directory.create_trial(number, self.options.repeat)?;
        let mailbox = Mailbox::create(&directory)?;
        let data = self.options.workdir.as_deref().map(fresh_data_directory).transpose()?;
        let data = data.unwrap_or(directory.join("data"));
        fs::create_dir_all(&data)?;
        let seed = self.options.perturbation.seed();
        let seen = self.carry_out(&Place { mailbox: &mailbox, data: &data, seed }, namer);
        let recorded = self.keep_trace(number, &mailbox, seen.as_ref().ok());
        let _ = fs::remove_dir_all(mailbox.control());
        let mut seen = match seen {
            Err(Halt::Cancelled) if !self.is_interrupted() => {
                let _ = [&data, &directory].map(fs::remove_dir_all);
                return Err(Halt::Cancelled);
            }
            seen => seen.inspect_err(|_| _ = fs::remove_dir(&data))?,
        };
        seen.notes.extend(recorded.err().map(|error| text::sentence(&error.to_string())));
        if let Some(evidence) = &seen.evidence {
            seen.notes.extend(matched::amend(self.prepared, evidence, &mut seen.diagnosis));
        }

        let (diagnosis, evidence) = (seen.diagnosis.take(), seen.evidence.as_ref());
        let signature = diagnosis.as_ref().map(|diagnosis| diagnosis.signature.clone());
        let is_wanted =
            self.prepared.subject.planned().is_none() || self.options.keep_data != When::Never;
        let keep = self.options.keep_data.applies(self.kept.insert(signature.clone()))
            || (seen.was_cut_short && is_wanted);
        if let Some(evidence) = evidence.filter(|_| keep) {
            let groups = diagnosis.as_ref().map_or(&[][..], |diagnosis| &diagnosis.groups);
            let saved = gather::save_collectives(evidence, groups, &mailbox);
            seen.notes.extend(
                saved
                    .err()
                    .map(|error| format!("The lists of collective calls can't be saved: {error}.")),
            );
        }
        // An empty directory is not worth keeping.
        let kept = seen.held.is_some()
            || (fs::remove_dir(&data).is_err() && (keep || fs::remove_dir_all(&data).is_err()));
        let world = evidence
            .and_then(|evidence| evidence.ranks.iter().find_map(|rank| rank.record()?.world));
        let trial = Trial {
            number,
            outcome: diagnosis.as_ref().map_or(Outcome::Pass, |diagnosis| diagnosis.outcome),
            seconds: seen.took.as_millis() as f64 / 1000.0,
            signature,
            seed,
            world_size: world.map(|(_, size)| size),
            verified_elements: evidence.and_then(Evidence::verified).map(|(elements, _)| elements),
            directory: self.directory.relative(&directory),
            data: kept.then(|| self.directory.relative(&data)),
        };
        let finding = diagnosis.map(|found| self.directory.finding(found, &trial, evidence));
        Ok(Finished { trial, finding, seen })
    }

    fn keep_trace(&self, trial: u32, mailbox: &Mailbox, seen: Option<&Seen>) -> io::Result<()> {
        let Some(recording) = &self.options.recording else { return Ok(()) };
        let outcome = |seen: &Seen| seen.diagnosis.as_ref().map_or(Outcome::Pass, |it| it.outcome);
        recording.offer(&Take {
            trial,
            ranks: self.options.ranks,
            mailbox,
            outcome: seen.map_or(Outcome::Unusable, outcome),
            evidence: seen.and_then(|seen| seen.evidence.as_ref()),
        })
    }

    fn carry_out(&self, place: &Place, namer: &Namer) -> Result<Seen, Halt> {
        let program = match &self.prepared.subject {
            Subject::Scenario(planned) if self.is_simulated() => {
                let (evidence, took) = self.simulate(planned, place.mailbox)?;
                let diagnosis = diagnose(&evidence);
                let unperturbed = place.seed.map(|_| "SimGrid's calls can't be delayed.".into());
                let notes = unperturbed.into_iter().collect();
                return Ok(Seen {
                    diagnosis,
                    evidence: Some(evidence),
                    took,
                    notes,
                    ..Seen::default()
                });
            }
            Subject::Scenario(_) => return self.launch(place, namer, None),
            Subject::Program(program) => program,
        };
        if let Some(diagnosis) =
            self.hook("setup", &program.setup, Outcome::Unusable, program, place)?
        {
            return Ok(Seen { diagnosis: Some(diagnosis), ..Seen::default() });
        }
        let working = program.directory.as_deref().unwrap_or(place.data);
        let watched = self.options.measures_files.then(|| Watched::new(place.data, working));
        let mut seen = match self.options.echo {
            None => self.launch(place, namer, None)?,
            Some(echo) => {
                let launch = |outlet| self.launch(place, namer, Some(outlet));
                let (seen, error) =
                    echo::during(echo, (place.mailbox, self.options.ranks), launch)?;
                let mut seen = seen?;
                seen.notes.extend(
                    error.map(|error| format!("Some output couldn't be passed on: {error}.")),
                );
                seen
            }
        };
        if let (Some(watched), Some(evidence)) = (watched, &seen.evidence) {
            seen.files = watched?.files(evidence);
        }
        if seen.diagnosis.is_none() {
            seen.diagnosis =
                self.hook("verify", &program.verify, Outcome::Corrupt, program, place)?;
        }
        Ok(seen)
    }

    /// Runs a user's shell command, if there is one. Its failure has the outcome given, unless it
    /// couldn't run at all or to its end.
    fn hook(
        &self,
        name: &str,
        script: &Option<String>,
        failure: Outcome,
        program: &Program,
        place: &Place,
    ) -> Result<Option<Diagnosis>, Halt> {
        let Some(script) = script else { return Ok(None) };
        let command = Invocation {
            program: "/bin/sh".into(),
            arguments: vec!["-c".into(), subject::fill_script(script).into()],
            env: [&self.prepared.env[..], &[(HOOK_VARIABLE.into(), os::lossy(place.data))]]
                .concat(),
            directory: program.directory.as_deref().unwrap_or(place.data).into(),
        };
        let (log, cancelled) = (place.mailbox.hook_output(name), || self.is_cancelled());
        let guard_spec = GuardSpec {
            command,
            session_variables: Vec::new(),
            is_gentle: false,
            grace: Duration::ZERO,
        };
        let hook = Guarded::start(place.mailbox, &guard_spec, Stdio::null(), &log, &cancelled)?;
        let (outcome, how) =
            match hook.wait(self.options.limits.timeout.map(|limit| limit.max(MIN_HOOK_LIMIT)))? {
                Some(Exit::Code(0)) => return Ok(None),
                Some(
                    exit @ (Exit::Code(126 | 127) | Exit::Signal(libc::SIGKILL | libc::SIGTERM)),
                ) => (Outcome::Unusable, exit.to_string()),
                Some(exit) => (failure, exit.to_string()),
                None => (Outcome::Unusable, "ran out of time".into()),
            };
        let diagnosis = Diagnosis::new(outcome, [name], format!("the --{name} command {how}"));
        Ok(Some(diagnosis.citing(&os::tail(&log))))
    }
}

/// A directory under `--workdir`. It holds the user's data, so no later run removes it.
fn fresh_data_directory(workdir: &Path) -> io::Result<PathBuf> {
    let private = Permissions::from_mode(0o700);
    Ok(tempfile::Builder::new().prefix("h5repro-").permissions(private).tempdir_in(workdir)?.keep())
}
