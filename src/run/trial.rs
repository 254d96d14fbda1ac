//! One trial: a fresh directory, a launch, its evidence, and its diagnosis.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use super::files::Watched;
use super::recording::Take;
use super::subject::{self, HOOK_VARIABLE, Planned, Program, Subject};
use super::watch::{Owner, Statuses, watch};
use super::{Echo, Runner, echo, gather, matched, roll};
use crate::backtrace::quick::Namer;
use crate::cluster::slurm;
use crate::diagnose::stall::Liveness;
use crate::diagnose::{self, Absence, Diagnosis, Ending, Evidence, Intent, Rank, diagnose};
use crate::engine::Engine;
use crate::launch::{Charge, Guarded, Halt, Invocation, Job, Mailbox, Ticket};
use crate::os::{self, Exit, Scratch};
use crate::outcome::Outcome;
use crate::recorder::Meddling;
use crate::report::{Finding, Held, HeldRank, Trial};
use crate::search::fix::work::Files;
use crate::text;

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
    diagnosis: Option<Diagnosis>,
    /// `None` if there was no launch.
    pub evidence: Option<Evidence>,
    took: Duration,
    pub notes: Vec<String>,
    pub held: Option<Held>,
    pub files: Files,
}

/// What is a trial's own: where its files go, and its seed.
struct Place<'a> {
    mailbox: &'a Mailbox,
    /// The fresh directory for the subject's own files.
    data: &'a Path,
    seed: Option<u32>,
}

impl Runner<'_> {
    /// A trial that is cancelled leaves no files.
    pub(super) fn trial(&self, number: u32, namer: &Namer) -> Result<Finished, Halt> {
        let directory = self.directory.create_trial(number, self.options.repeat)?;
        let mailbox = Mailbox::create(&directory)?;
        let scratch = self.options.workdir.as_deref().map(Scratch::within).transpose()?;
        let data = scratch.as_ref().map_or(directory.join("data"), |made| made.path().into());
        fs::create_dir_all(&data)?;
        let seed = self.options.perturbation.seed();
        let seen = self.carry_out(&Place { mailbox: &mailbox, data: &data, seed }, namer);
        let recorded = self.keep_trace(number, &mailbox, seen.as_ref().ok());
        let _ = fs::remove_dir_all(mailbox.control());
        let mut seen = seen.inspect_err(|_| drop([&data, &directory].map(fs::remove_dir_all)))?;
        seen.notes.extend(recorded.err().map(|error| text::sentence(&error.to_string())));
        if let Some(evidence) = &seen.evidence {
            seen.notes.extend(matched::amend(self.prepared, evidence, &mut seen.diagnosis));
        }

        let (diagnosis, evidence) = (seen.diagnosis.take(), seen.evidence.as_ref());
        let signature = diagnosis.as_ref().map(|diagnosis| diagnosis.signature.clone());
        let keep = self.options.keep_data.applies(self.kept.insert(signature.clone()));
        if let Some(evidence) = evidence.filter(|_| keep) {
            gather::save_collectives(
                evidence,
                diagnosis.as_ref().map_or(&[], |diagnosis| &diagnosis.groups),
                &mailbox,
            )?;
        }
        // An empty directory is not worth keeping.
        let kept = seen.held.is_some()
            || (fs::remove_dir(&data).is_err() && (keep || fs::remove_dir_all(&data).is_err()));
        scratch.into_iter().for_each(Scratch::keep);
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
            Subject::Scenario(_) => return self.launch(place, namer),
            Subject::Program(program) => program,
        };
        if let Some(diagnosis) =
            self.hook("setup", &program.setup, Outcome::Unusable, program, place)?
        {
            return Ok(Seen { diagnosis: Some(diagnosis), ..Seen::default() });
        }
        let working = program.directory.as_deref().unwrap_or(place.data);
        let watched = self.options.measures_files.then(|| Watched::new(place.data, working));
        let logs = (0..self.options.ranks).map(|rank| place.mailbox.output(rank)).collect();
        let mut seen = std::thread::scope(|scope| {
            let (_running, ended) = std::sync::mpsc::channel();
            match self.options.echo {
                Some(Echo::Stdout) => {
                    drop(scope.spawn(move || echo::follow(logs, io::stdout(), &ended)))
                }
                Some(Echo::Stderr) => {
                    drop(scope.spawn(move || echo::follow(logs, io::stderr(), &ended)))
                }
                None => {}
            }
            self.launch(place, namer)
        })?;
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
        let charge = Charge { command, session_variables: Vec::new(), is_gentle: false };
        let hook = Guarded::start(place.mailbox, &charge, Stdio::null(), &log, &cancelled)?;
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

    fn launch(&self, place: &Place, namer: &Namer) -> Result<Seen, Halt> {
        let (mailbox, cancelled) = (place.mailbox, || self.is_cancelled());
        let launch = Launch { runner: self, mailbox, namer };
        // As under mpiexec, rank 0 gets what is piped in; but that can be read only once.
        let reads_input = self.options.echo.is_some() && !io::stdin().is_terminal();
        let input = if reads_input { Stdio::inherit() } else { Stdio::null() };
        let charge = Charge::of(
            &self.prepared.launcher,
            self.options.ranks,
            self.options.jobs > 1,
            mailbox,
        )?;
        let warned = self.options.warned.as_deref().unwrap_or(self.interrupted);
        let mut job =
            Job::start(mailbox, charge, &self.ticket(place)?, input, (&cancelled, warned))?;
        let ending = watch(&mut job, self.options.limits, &launch)?;
        let took = job.age();
        mailbox.check_writable()?;

        let mut evidence = launch.evidence(job.statuses(), ending);
        let mut notes = Vec::new();
        let mut diagnosis = diagnose(&evidence);
        if let Some(Diagnosis { signature, outcome, groups, .. }) = &diagnosis {
            gather::save(&evidence, groups, mailbox)?;
            let is_there = match evidence.ending {
                Ending::Ended(_) | Ending::Lingering | Ending::OutOfTime(Liveness::Evicted) => {
                    false
                }
                Ending::Lost(_) => true,
                _ => *outcome != Outcome::Unusable,
            };
            if is_there
                && self.options.gdb.applies(!self.debugged.contains(&Some(signature.clone())))
            {
                let extras = &self.options.gdb_extras;
                notes.extend(gather::attach_gdb(
                    &mut job,
                    mailbox,
                    &mut evidence,
                    groups,
                    extras,
                    namer,
                )?);
                diagnosis = diagnose(&evidence);
                self.debugged
                    .insert(diagnosis.as_ref().map(|diagnosis| diagnosis.signature.clone()));
            }
        }
        let outcome = diagnosis.as_ref().map(|diagnosis| diagnosis.outcome);
        notes.extend(
            diagnose::blind_spot(&evidence)
                .filter(|_| outcome != Some(Outcome::Unusable))
                .map(String::from),
        );
        if matches!(evidence.ending, Ending::Lingering) {
            notes.push("The launcher didn't end when its job had, so h5repro ended it.".into());
        }
        if place.seed.is_some()
            && outcome != Some(Outcome::Unusable)
            && evidence.records().iter().all(Option::is_none)
        {
            notes.push(
                "The recorder saw no call to delay, so no trial was really perturbed.".into(),
            );
        }
        let held = match outcome {
            Some(Outcome::Hang) if self.options.hold => {
                Some(Held { guard: job.abandon()?, ranks: living(&evidence) })
            }
            _ => None,
        };
        Ok(Seen { diagnosis, evidence: Some(evidence), took, notes, held, ..Seen::default() })
    }

    pub(super) fn evidence(
        &self,
        ending: Ending,
        launcher_output: String,
        ranks: Vec<Rank>,
    ) -> Evidence {
        let intent = |planned: &Planned| Intent { reads_back: !planned.plan.audits.is_empty() };
        Evidence {
            family: self.prepared.launcher.family,
            intent: self.prepared.subject.planned().map(intent),
            wanted: self.prepared.wanted.clone(),
            faults: self.options.faults.clone(),
            ending,
            launcher_output,
            ranks,
        }
    }

    fn ticket(&self, place: &Place) -> io::Result<Ticket> {
        let (mut words, directory) = match &self.prepared.subject {
            Subject::Scenario(Planned { engine, program, plan, .. }) => {
                let mut words = vec![program.into()];
                if *engine == Engine::Native {
                    words.extend(["run".into(), place.mailbox.post("plan", plan)?.into()]);
                }
                (words, place.data)
            }
            Subject::Program(Program { words, directory, .. }) => (
                words.iter().map(|word| subject::fill(word, place.data)).collect(),
                directory.as_deref().unwrap_or(place.data),
            ),
        };
        let (arguments, launcher) = (words.split_off(1), &self.prepared.launcher);
        Ok(Ticket {
            ranks: self.options.ranks,
            rank_variables: launcher.rank_variables().iter().map(|&name| name.into()).collect(),
            job: format!("{:016x}", fastrand::u64(..)),
            is_spread: launcher.is_spread(),
            inherited: std::env::vars_os().filter(|_| launcher.is_spread()).collect(),
            rank: Invocation {
                program: words.remove(0),
                arguments,
                env: [&self.prepared.rank_env[..], &self.options.env].concat(),
                directory: directory.into(),
            },
            mpi_4: self.prepared.launcher.has_mpi_4,
            is_export: self.prepared.subject.engine() == Some(Engine::C),
            is_traced: self.options.recording.is_some(),
            any_tracer: self.options.hold,
            gdb: self.options.gdb_extras.clone(),
            meddling: Meddling {
                faults: if self.prepared.subject.engine() == Some(Engine::C) {
                    Vec::new()
                } else {
                    self.options.faults.clone()
                },
                seed: place.seed,
                census: self.options.census,
            },
            appetite: self
                .prepared
                .subject
                .planned()
                .map(|planned| planned.appetite)
                .unwrap_or_default(),
        })
    }
}

/// One launch, for its watch and its evidence.
struct Launch<'a> {
    runner: &'a Runner<'a>,
    mailbox: &'a Mailbox,
    namer: &'a Namer,
}

impl Launch<'_> {
    fn evidence(&self, mut statuses: Statuses, mut ending: Ending) -> Evidence {
        let (prepared, mailbox) = (self.runner.prepared, self.mailbox);
        let launcher_output = gather::launcher_output(mailbox);
        if matches!(ending, Ending::Ended(_) | Ending::Lingering | Ending::Alarm)
            && slurm::has_evicted(&launcher_output)
        {
            ending = Ending::OutOfTime(Liveness::Evicted);
        }
        if prepared.launcher.is_spread() {
            gather::discount_kills(&mut statuses, &ending);
        }
        let rank = |(number, status)| {
            gather::rank(number, status, mailbox, self.namer, prepared.subject.engine())
        };
        self.runner.evidence(ending, launcher_output, (0..).zip(statuses).map(rank).collect())
    }
}

impl Owner for Launch<'_> {
    fn on_silence(&self, statuses: Statuses, silence: Duration) {
        let places =
            diagnose::whereabouts(&self.evidence(statuses, Ending::OutOfTime(Liveness::Moving)));
        self.runner.listener.notice(&format!(
            "no progress for {} s: {places}. Still waiting; --stall sets a limit.",
            silence.as_secs()
        ));
    }

    fn is_replay(&self) -> bool {
        self.runner.prepared.trace.is_some()
    }

    fn call_roll(&self, statuses: &Statuses) -> Result<Vec<Absence>, Halt> {
        roll::call(&self.runner.prepared.launcher, statuses, self.mailbox, &|| {
            self.runner.is_cancelled()
        })
    }
}

fn living(evidence: &Evidence) -> Vec<HeldRank> {
    let statuses =
        evidence.numbered().filter_map(|(rank, evidence)| Some((rank, evidence.status.as_ref()?)));
    let living = statuses.filter(|(_, status)| !status.gone);
    living
        .map(|(rank, status)| HeldRank { rank, host: status.host.clone(), pid: status.pid })
        .collect()
}
