//! Watches and judges a job whose ranks have observers.

use std::time::{Duration, Instant};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::launch::{Halt, Job, Mailbox};
use super::watch::{self, Owner, Statuses};
use super::{Limits, RunDirectory, call_logs, collect, save};
use crate::diagnose::{Assessment, Diagnosis, stall};
use crate::evidence::mistake::{Mistake, Strictness};
use crate::evidence::outcome::Outcome;
use crate::evidence::{Ending, Evidence, WaitsFor};
use crate::inspect::backtrace::gdb;
use crate::inspect::backtrace::quick::Namer;
use crate::inspect::recorder::{self, Wrappers};
use crate::report::{self, Run, Setting, State, Trial};
use crate::run::launch::{Action, News};

/// How such a job is judged.
pub struct Judge<'a> {
    pub mailbox: &'a Mailbox,
    pub strictness: &'a Strictness,
    pub gdb: &'a gdb::Extras,
    pub namer: Namer,
}

/// What a job has come to.
#[derive(Serialize, Deserialize)]
pub struct Judgement {
    pub evidence: Evidence,
    pub diagnosis: Option<Diagnosis>,
    pub mistakes: Vec<Mistake>,
    notes: Vec<String>,
    pub seconds: f64,
}

/// Waits for each rank's observer, and returns the ranks that have none after this long.
pub fn absentees(job: &mut Job, limit: Duration) -> Result<Vec<u32>, Halt> {
    loop {
        let absent =
            job.statuses().iter().positions(Option::is_none).map(|rank| rank as u32).collect_vec();
        if absent.is_empty() || job.age() > limit {
            return Ok(absent);
        }
        job.rest((job.age() / 4).max(Duration::from_millis(20)))?;
    }
}

/// Waits until a job that has been reported as still has moved or failed.
pub fn await_change(job: &mut Job) -> Result<(), Halt> {
    const INTERVAL: Duration = Duration::from_secs(60);
    let before = job.states();
    loop {
        let start = Instant::now();
        while start.elapsed() < INTERVAL {
            if let News::Alarm = job.listen(INTERVAL, false)? {
                job.repeat_alarm();
                return Ok(());
            }
        }
        job.order(Action::Report)?;
        if stall::has_moved(&before, &job.states()) {
            return Ok(());
        }
    }
}

impl Judge<'_> {
    /// Watches the job until there is something to tell, and returns that with notes for the report.
    pub fn watch(&self, job: &mut Job, limits: Limits) -> Result<(Ending, Vec<String>), Halt> {
        watch::watch(job, limits, self)
    }

    pub fn judge(
        &self,
        job: &mut Job,
        ending: Ending,
        notes: Vec<String>,
    ) -> Result<Judgement, Halt> {
        let statuses = job.statuses();
        self.judge_by(statuses, job, ending, notes)
    }

    pub fn judge_by(
        &self,
        statuses: Statuses,
        job: &mut Job,
        ending: Ending,
        mut notes: Vec<String>,
    ) -> Result<Judgement, Halt> {
        let (seconds, mailbox) = (job.age().as_millis() as f64 / 1000.0, self.mailbox);
        let check = call_logs::check(&statuses, mailbox, Some(&self.namer));
        let mut evidence = Evidence { check, ..self.evidence(statuses, ending) };
        let mut assessment = Assessment::of(&evidence);
        if let Some(Diagnosis { groups, outcome, .. }) = &assessment.diagnosis {
            let saved = save::backtraces_and_calls(&evidence, groups, mailbox)
                .and_then(|()| save::collectives(&evidence, groups, mailbox));
            notes.extend(
                saved.err().map(|error| format!("Some backtraces can't be saved: {error}.")),
            );
            if matches!(outcome, Outcome::Hang | Outcome::Timeout) {
                match gdb::find() {
                    Ok(_) => notes.extend(collect::attach_gdb(
                        job,
                        mailbox,
                        &mut evidence,
                        groups,
                        self.gdb,
                        &self.namer,
                    )?),
                    Err(missing) => notes.push(missing.problem + "."),
                }
                assessment = Assessment::of(&evidence);
            }
        }
        let Assessment { diagnosis, mistakes, notes: more, .. } = assessment;
        notes.extend(more);
        Ok(Judgement { evidence, diagnosis, mistakes, notes, seconds })
    }

    fn evidence(&self, mut statuses: Statuses, ending: Ending) -> Evidence {
        collect::discount_exits_after_abort(&mut statuses);
        let rank =
            |(number, status)| collect::rank(number, status, self.mailbox, &self.namer, None);
        let ranks = (0..).zip(statuses).map(rank).collect();
        Evidence { strictness: self.strictness.clone(), ..Evidence::new(ending, ranks) }
    }
}

impl Owner for Judge<'_> {
    fn gap(&self, statuses: &Statuses) -> Option<String> {
        // Each rank has chosen its recorder for itself.
        let files = statuses.iter().flatten().flat_map(|status| &status.maps).map(|map| &*map.file);
        let mut recorders = files.filter(|file| recorder::is_library(file)).unique();
        recorders.find_map(|file| collect::gap(statuses, &Wrappers::of_file(file.as_ref())))
    }

    fn signature(&self, statuses: Statuses, stuck: &WaitsFor) -> String {
        let evidence = self.evidence(statuses, Ending::Deadlocked(stuck.clone()));
        Assessment::of(&evidence).signature().unwrap_or_default()
    }
}

impl Judgement {
    pub fn outcome(&self) -> Outcome {
        self.diagnosis.as_ref().map_or(Outcome::Pass, |diagnosis| diagnosis.outcome)
    }

    /// The report of this job alone, as the trial with this number and this directory.
    pub fn report(
        &self,
        setting: Setting,
        directory: &RunDirectory,
        (number, trial): (u32, &std::path::Path),
        job: Option<String>,
    ) -> Run {
        let Self { evidence, diagnosis, mistakes, notes, seconds } = self;
        let mut stack = report::Stack::new("attached".into(), Vec::new());
        evidence.records().iter().flatten().for_each(|record| stack.learn(&record.libraries));
        let ranks = evidence.ranks.len() as u32;
        let setting = Setting {
            ranks,
            hosts: evidence.ranks.iter().filter_map(|rank| rank.host()).map(String::from).collect(),
            repeat: 1,
            stack: Some(stack),
            directory: Some(crate::util::os::lossy(&directory.shown)),
            ..setting
        };
        let trial = Trial {
            number,
            job,
            outcome: self.outcome(),
            seconds: *seconds,
            signature: diagnosis.as_ref().map(|diagnosis| diagnosis.signature.clone()),
            seed: None,
            world_size: Some(ranks),
            verified_elements: None,
            directory: directory.relative(trial),
            data: None,
        };
        let finding =
            diagnosis.clone().map(|found| directory.finding(found, &trial, Some(evidence)));
        let mut run = Run::new(setting, &[]);
        evidence.records().iter().flatten().for_each(|record| run.hdf5_time.add(&record.past));
        notes.iter().for_each(|note| run.note(note.clone()));
        run.add_mistakes(mistakes);
        run.add(trial, finding);
        run.end(State::Finished);
        run
    }
}
