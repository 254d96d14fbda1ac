//! Writes a job's report. All the jobs of one watch share a run directory, in which each is a trial.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::Context;
use nix::unistd::Pid;
use procfs::process::Process;

use super::{Errand, say, test_name};
use crate::evidence::outcome::{Expectation, Outcome};
use crate::report::{self, Files, Format, Report, Run, Setting, Stored};
use crate::run::RunDirectory;
use crate::run::launch::Mailbox;
use crate::run::observed::Judgement;
use crate::system::privacy::Private;
use crate::util::os;
use crate::workflow::RunSpec;
use crate::workflow::attach::note_surroundings;
use crate::workflow::output::is_spare;

/// The file in a run directory that names its watch. Jobs take turns by its lock.
const OWNER: &str = ".watch";

pub struct Publisher<'a> {
    errand: &'a Errand,
    mailbox: &'a Mailbox,
    /// Rank 0's command, and the test that has started it.
    command: Vec<String>,
    test: Option<String>,
}

/// The report of one job.
pub struct Published {
    pub report: Run,
    /// Why it wasn't saved.
    problem: Option<anyhow::Error>,
}

impl<'a> Publisher<'a> {
    pub fn new(errand: &'a Errand, mailbox: &'a Mailbox, rank: Pid) -> Self {
        let command = Process::new(rank.as_raw()).and_then(|it| it.cmdline()).unwrap_or_default();
        Self { errand, mailbox, command, test: test_name::of(rank) }
    }

    pub fn publish(&self, judgement: &Judgement) -> Published {
        match self.save(judgement) {
            Ok(report) => Published { report, problem: None },
            Err(problem) => {
                let nowhere =
                    RunDirectory { shown: PathBuf::new(), root: self.mailbox.trial().into() };
                let mut report = self.report(judgement, &nowhere, (1, self.mailbox.trial()));
                report.setting.directory = None;
                Published { report, problem: Some(problem) }
            }
        }
    }

    fn report(&self, judgement: &Judgement, directory: &RunDirectory, trial: (u32, &Path)) -> Run {
        let program = self.command.first().and_then(|program| program.rsplit('/').next());
        let name = program.unwrap_or("the job").to_owned();
        let running = judgement.evidence.ranks.iter().find_map(|rank| rank.python.test.clone());
        let job = running.or(self.test.clone()).unwrap_or(name.clone());
        let request = &self.errand.request;
        let tolerated = [Outcome::Timeout]
            .into_iter()
            .chain((!request.fails_on_misuse).then_some(Outcome::Misuse));
        let setting = Setting {
            subject: report::Subject {
                name,
                arguments: self.command.clone(),
                ..Default::default()
            },
            command_line: self.errand.command_line.clone(),
            stall_seconds: Some(request.stall.as_secs_f64()),
            expect: Expectation { outcome: None, allow: tolerated.collect() },
            ..Setting::default()
        };
        let (ranks, words) = (
            Some(judgement.evidence.ranks.len() as u32),
            self.command.iter().map(Into::into).collect(),
        );
        let triage = RunSpec { ranks, words, ..RunSpec::default() }.command("triage", &[]);
        let mut report = judgement.report(setting, directory, trial, Some(job));
        report.triage = Some(triage);
        report
    }

    fn save(&self, judgement: &Judgement) -> anyhow::Result<Run> {
        let refusal = || format!("can't write in {}", self.errand.out.display());
        let (directory, _turn) = enter(self.errand).with_context(refusal)?;
        let (number, trial) = directory.create_next_trial().with_context(refusal)?;
        for file in fs::read_dir(self.mailbox.trial())?.flatten().filter(|it| it.path().is_file()) {
            fs::copy(file.path(), trial.join(file.file_name())).with_context(refusal)?;
            fs::remove_file(file.path())?;
        }
        let mut own = self.report(judgement, &directory, (number, &trial));
        if !own.findings.is_empty() {
            note_surroundings(
                &mut own,
                &std::env::current_dir().unwrap_or_default(),
                None,
                &directory,
            )?;
        }
        let earlier = fs::read_to_string(directory.root.join(Format::Json.file())).ok();
        let all = match earlier.and_then(|json| Stored::read(&json).ok()) {
            Some(Stored::Run(mut all)) => {
                all.absorb(own.clone());
                *all
            }
            _ => own.clone(),
        };
        directory.note_private(&all, &[], Private::default())?;
        directory.publish(&all)?;
        write_junit(self.errand, &Format::Junit.render(&all, &Files::new()).unwrap_or_default())?;
        Ok(own)
    }
}

/// Takes this watch's run directory, and its lock. If the one that was asked for has other files, it is one inside that.
fn enter(errand: &Errand) -> io::Result<(RunDirectory, File)> {
    let take = |shown: PathBuf| {
        let root = errand.directory.join(&shown);
        fs::create_dir_all(&root)?;
        let is_new = fs::read_dir(&root)?.flatten().all(|entry| entry.file_name() == OWNER);
        let mut owner =
            File::options().read(true).append(true).create(is_new).open(root.join(OWNER))?;
        // Some parallel file systems have no locks.
        let _ = owner.lock();
        match io::read_to_string(&owner)? {
            id if id.is_empty() => io::Write::write_all(&mut owner, errand.id.as_bytes())?,
            id if id != errand.id => return Err(ErrorKind::NotFound.into()),
            _ => {}
        }
        Ok((RunDirectory { shown, root }, owner))
    };
    take(errand.out.clone()).or_else(|error: io::Error| match error.kind() {
        ErrorKind::NotFound => take(errand.out.join(format!("watch-{}", errand.id))),
        _ => Err(error),
    })
}

/// Replaces an earlier watch's results, in case this one has no job.
pub fn clear_junit(errand: &Errand, name: &str) {
    if let Err(error) = write_junit(errand, &report::empty_junit(name)) {
        say(&format!("{error:#}"));
    }
}

fn write_junit(errand: &Errand, xml: &str) -> anyhow::Result<()> {
    let Some(path) = errand.request.junit.as_ref().map(|path| errand.directory.join(path)) else {
        return Ok(());
    };
    anyhow::ensure!(
        !path.is_file() || is_spare(&path, Format::Junit),
        "{} is not h5repro's",
        path.display()
    );
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| os::write_atomically(&path, xml.as_bytes()))
        .with_context(|| format!("can't write {}", path.display()))
}

impl Published {
    pub fn summary(&self) -> String {
        let problem = self.problem.as_ref().map(|it| format!("The report is not saved: {it:#}.\n"));
        self.report.summary() + &problem.unwrap_or_default()
    }

    /// For a job that tells of its failure itself.
    pub fn tell_briefly(&self) {
        let place = match (&self.problem, &self.report.setting.directory) {
            (Some(problem), _) => format!("The report is not saved: {problem:#}."),
            (_, directory) => {
                format!("The report is in {}.", directory.as_deref().unwrap_or_default())
            }
        };
        say(&format!("{} {place}", self.report.summary));
    }
}
