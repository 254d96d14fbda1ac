//! One trial: a fresh directory, a launch, its evidence, and its diagnosis.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Runner;
use super::watch::watch;
use crate::backtrace::quick::{self, Namer};
use crate::backtrace::{Source, gdb};
use crate::diagnose::{Diagnosis, Ending, Evidence, Rank, diagnose};
use crate::engine::Event;
use crate::launch::{Action, Halt, Invocation, Job, Mailbox, Ticket};
use crate::os;
use crate::outcome::Outcome;
use crate::report::{BacktraceFile, Finding, Trial};

pub struct Finished {
    pub trial: Trial,
    pub finding: Option<Finding>,
    pub note: Option<String>,
}

/// What a job showed before it was ended.
struct Observed {
    evidence: Evidence,
    took: Duration,
    note: Option<String>,
}

impl Runner<'_> {
    /// A trial that is cancelled leaves no files.
    pub(super) fn trial(&self, number: u32, namer: &Namer) -> Result<Finished, Halt> {
        let directory = self.directory.create_trial(number, self.options.repeat)?;
        let mailbox = Mailbox::create(&directory)?;
        let data = self.create_data_directory(&directory)?;
        let observed = self.observe(&mailbox, &data, namer);
        let _ = fs::remove_dir_all(mailbox.control());
        let Observed { evidence, took, note } = observed.inspect_err(|_| {
            let _ = [&data, &directory].map(fs::remove_dir_all);
        })?;

        let diagnosis = diagnose(&evidence);
        let signature = diagnosis.as_ref().map(|diagnosis| diagnosis.signature.clone());
        let keep = self.options.keep_data.applies(self.kept.insert(signature.clone()));
        // An empty directory is not worth keeping.
        let kept = fs::remove_dir(&data).is_err() && (keep || fs::remove_dir_all(&data).is_err());
        let trial = Trial {
            number,
            outcome: diagnosis.as_ref().map_or(Outcome::Pass, |diagnosis| diagnosis.outcome),
            seconds: took.as_millis() as f64 / 1000.0,
            signature,
            seed: None,
            world_size: evidence.events().find_map(|event| match *event {
                Event::Started { ranks, .. } => Some(ranks),
                _ => None,
            }),
            verified_elements: evidence.verified().map(|(elements, _)| elements),
            directory: self.directory.relative(&directory),
            data: kept.then(|| self.directory.relative(&data)),
        };
        let finding =
            diagnosis.map(|diagnosis| self.finding(number, diagnosis, &evidence, &mailbox));
        Ok(Finished { trial, finding, note })
    }

    fn create_data_directory(&self, trial: &Path) -> io::Result<PathBuf> {
        match &self.options.workdir {
            Some(workdir) => {
                Ok(tempfile::Builder::new().prefix("h5repro-").tempdir_in(workdir)?.keep())
            }
            None => fs::create_dir(trial.join("data")).map(|()| trial.join("data")),
        }
    }

    fn observe(&self, mailbox: &Mailbox, data: &Path, namer: &Namer) -> Result<Observed, Halt> {
        let cancelled = || self.is_cancelled();
        let mut job = Job::start(mailbox, self.ticket(mailbox, data)?, &cancelled)?;
        let ending = watch(&mut job, self.options.timeout)?;
        let took = job.age();

        let mut ranks = Vec::new();
        for (number, status) in (0..).zip(job.statuses()) {
            let stack = status.as_ref().and_then(|status| status.stack.as_deref());
            let backtrace =
                stack.filter(|sites| !sites.is_empty()).map(|sites| namer.backtrace(sites));
            if let Some(backtrace) = &backtrace {
                fs::write(mailbox.backtrace(number, Source::Quick), quick::render(backtrace))?;
            }
            let (events, output) = (mailbox.events(number), os::tail(&mailbox.output(number)));
            ranks.push(Rank { status, events, backtrace, output });
        }
        let mut evidence = Evidence {
            libraries: self.stack.libraries().clone(),
            ending,
            launcher_output: os::tail(&mailbox.launcher_output()),
            ranks,
        };
        let note = self.attach_gdb(&mut job, mailbox, &mut evidence)?;
        Ok(Observed { evidence, took, note })
    }

    /// Replaces quick backtraces by gdb's, if they are wanted. Returns a note if gdb failed.
    fn attach_gdb(
        &self,
        job: &mut Job,
        mailbox: &Mailbox,
        evidence: &mut Evidence,
    ) -> Result<Option<String>, Halt> {
        let signature =
            |evidence: &Evidence| diagnose(evidence).map(|diagnosis| diagnosis.signature);
        let is_new = || !self.debugged.contains(&signature(evidence));
        if matches!(evidence.ending, Ending::Ended(_)) || !self.options.gdb.applies(is_new()) {
            return Ok(None);
        }
        // They may all share one core.
        let limit = Duration::from_secs(15 + 2 * evidence.ranks.len() as u64);
        job.order(Action::Gdb(limit))?;
        let mut note = None;
        for (number, rank) in (0..).zip(&mut evidence.ranks) {
            let output = mailbox.backtrace(number, Source::Gdb);
            match gdb::read(&output) {
                Ok(backtrace) => rank.backtrace = Some(backtrace),
                Err(_) if !output.exists() => {}
                Err(reason) => {
                    note = Some(format!("gdb gave no backtrace ({reason}); see `h5repro doctor`."))
                }
            }
        }
        self.debugged.insert(signature(evidence));
        Ok(note)
    }

    fn ticket(&self, mailbox: &Mailbox, data: &Path) -> io::Result<Ticket> {
        let (launcher, plan) = (&self.stack.launcher, self.plan);
        Ok(Ticket {
            ranks: plan.ranks,
            launcher: Invocation {
                program: launcher.path.clone().into(),
                arguments: self.launcher_arguments().into_iter().map(Into::into).collect(),
                env: launcher.environment(),
                directory: mailbox.trial().into(),
            },
            session_variables: launcher
                .family
                .session_variables
                .iter()
                .map(|&v| v.into())
                .collect(),
            rank_variable: launcher.family.rank_variable.into(),
            rank: Invocation {
                program: self.stack.worker.path.clone().into(),
                arguments: vec!["run".into(), mailbox.post("plan", plan)?.into()],
                env: self.options.env.clone(),
                directory: data.into(),
            },
        })
    }

    fn finding(
        &self,
        trial: u32,
        diagnosis: Diagnosis,
        evidence: &Evidence,
        mailbox: &Mailbox,
    ) -> Finding {
        let backtraces = evidence.numbered().filter_map(|(rank, evidence)| {
            let source = evidence.backtrace.as_ref()?.source;
            Some(BacktraceFile {
                rank,
                source,
                path: self.directory.relative(&mailbox.backtrace(rank, source)),
            })
        });
        Finding { diagnosis, count: 1, trial, backtraces: backtraces.collect() }
    }
}
