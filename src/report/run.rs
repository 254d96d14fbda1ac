//! What a run found.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::time::Hdf5Time;
use super::{Attachment, Finding, Setting, Stack};
use crate::diagnose::Diagnosis;
use crate::evidence::fault::Fault;
use crate::evidence::mistake::Mistake;
use crate::evidence::outcome::{Counts, HangKind, Outcome};
use crate::search::Rate;
use crate::trace::Tallies;
use crate::util::text;

/// The report of `run`, `watch` or `attach`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// The version that made it, which heads the document.
    #[serde(skip_serializing)]
    pub h5repro: String,
    pub outcome: Outcome,
    pub summary: String,
    pub counts: Counts,
    pub failure_rate: Option<Rate>,
    pub state: State,
    #[serde(flatten)]
    pub setting: Setting,
    /// What limited the run, such as a missing gdb.
    pub notes: Vec<String>,
    /// Those of the notes that are about faults which didn't fire, and that more trials may outdate.
    #[serde(skip)]
    fault_notes: Vec<String>,
    pub faults: Vec<Injection>,
    pub findings: Vec<Finding>,
    /// Those of all trials, the gravest first; each as the first trial that made it tells it.
    #[serde(default)]
    pub mistakes: Vec<Mistake>,
    pub hdf5_time: Hdf5Time,
    pub held: Option<Held>,
    /// For a bundle that is run again.
    pub bundle: Option<BundleComparison>,
    #[serde(default)]
    pub trace: Option<Recorded>,
    pub trials: Vec<Trial>,
    /// The command that triages the subject.
    #[serde(skip)]
    pub triage: Option<String>,
    /// The MPI-IO reads of all ranks and trials.
    #[serde(skip)]
    pub mpi_reads: u64,
}

/// What `--trace` has written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recorded {
    pub path: String,
    pub trial: u32,
    pub operations: u64,
    pub unreplayable: Tallies,
    pub warnings: Vec<String>,
}

/// How a bundle's failure compares with what was seen here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BundleComparison {
    /// That of its worst finding; `None` if it passed.
    pub signature: Option<String>,
    /// `None` if that can't be told.
    pub matches: Option<bool>,
    pub summary: String,
}

/// A fault, and where it has fired.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Injection {
    #[serde(serialize_with = "as_text", deserialize_with = "from_text")]
    pub fault: Fault,
    pub trials: u64,
    pub ranks: BTreeSet<u32>,
}

fn as_text<S: serde::Serializer>(fault: &Fault, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(fault)
}

fn from_text<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Fault, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

/// A hung job that has been left running.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Held {
    /// The process to kill, to end the job and clear up.
    pub guard: u32,
    pub ranks: Vec<HeldRank>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldRank {
    pub rank: u32,
    pub host: String,
    pub pid: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Also what a killed run leaves.
    Running,
    Finished,
    Interrupted,
    /// A search has used up its budget.
    OutOfTime,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    /// Counted from 1, in the order of starting.
    pub number: u32,
    /// Under `watch`, where a trial is a job: the test that it belongs to, or else its program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    pub outcome: Outcome,
    pub seconds: f64,
    pub signature: Option<String>,
    /// What its delays followed from, if it was perturbed.
    pub seed: Option<u32>,
    /// The size of the world that the ranks saw.
    pub world_size: Option<u32>,
    pub verified_elements: Option<u64>,
    pub directory: String,
    /// The directory of the HDF5 files, if they were kept.
    pub data: Option<String>,
}

impl Run {
    pub fn new(setting: Setting, faults: &[Fault]) -> Self {
        let injection =
            |fault: &Fault| Injection { fault: fault.clone(), trials: 0, ranks: BTreeSet::new() };
        let mut run = Self {
            h5repro: env!("CARGO_PKG_VERSION").into(),
            outcome: Outcome::Unusable,
            summary: String::new(),
            counts: Counts::from_iter([]),
            failure_rate: None,
            state: State::Running,
            setting,
            notes: Vec::new(),
            fault_notes: Vec::new(),
            faults: faults.iter().map(injection).collect(),
            findings: Vec::new(),
            mistakes: Vec::new(),
            hdf5_time: Hdf5Time::default(),
            held: None,
            bundle: None,
            trace: None,
            trials: Vec::new(),
            triage: None,
            mpi_reads: 0,
        };
        run.tally();
        run
    }

    /// Adds a trial, with a finding of its own if it failed.
    pub fn add(&mut self, trial: Trial, finding: Option<Finding>) {
        let at = self.trials.partition_point(|earlier| earlier.number < trial.number);
        self.trials.insert(at, trial);
        if let Some(finding) = finding {
            let signature = &finding.diagnosis.signature;
            match self.findings.iter_mut().find(|known| known.diagnosis.signature == *signature) {
                Some(known) if finding.has_gdb() && !known.has_gdb() => {
                    *known = Finding { count: known.count + 1, ..finding };
                }
                Some(known) => known.count += 1,
                None => self.findings.push(finding),
            }
        }
        self.findings.sort_by_key(|f| (f.diagnosis.outcome, std::cmp::Reverse(f.count), f.trial));
        self.tally();
    }

    /// Adds the report of another job of one `watch`. The setting is that of the worst.
    pub fn absorb(&mut self, other: Self) {
        let Self { outcome, setting, notes, mistakes, findings, trials, .. } = other;
        if outcome < self.outcome {
            self.setting = setting;
        }
        notes.into_iter().for_each(|note| self.note(note));
        self.add_mistakes(&mistakes);
        let mut findings = findings.into_iter();
        trials.into_iter().for_each(|trial| self.add(trial, findings.next()));
        self.setting.repeat = self.trials.len() as u32;
    }

    pub fn is_of_watch(&self) -> bool {
        self.trials.iter().any(|trial| trial.job.is_some())
    }

    pub fn add_mistakes(&mut self, mistakes: &[Mistake]) {
        const MOST: usize = 1000;
        for mistake in mistakes {
            if !self.mistakes.iter().any(|known| known.is_repeated_by(mistake)) {
                self.mistakes.push(mistake.clone());
            }
        }
        self.mistakes.sort_by_key(|mistake| mistake.rule);
        self.mistakes.truncate(MOST);
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// What a trace lacks comes first, since a summary shows few notes.
    pub fn note_trace(&mut self, recorded: Option<Recorded>) {
        let notes = match &recorded {
            None => vec!["No trace was written: the recorder saw no MPI_Init end.".into()],
            Some(Recorded { unreplayable, warnings, .. }) => {
                let calls = text::join(unreplayable.described(), "; ");
                let gaps = (!calls.is_empty())
                    .then(|| format!("The trace can't be replayed: it has {calls}."));
                gaps.into_iter().chain(warnings.clone()).collect()
            }
        };
        self.notes.splice(..0, notes).for_each(drop);
        self.trace = recorded;
    }

    /// Takes, for each fault, the ranks on which it struck in one trial.
    pub fn count_strikes(&mut self, strikes: &[Vec<u32>]) {
        for (injection, ranks) in self.faults.iter_mut().zip(strikes) {
            injection.trials += u64::from(!ranks.is_empty());
            injection.ranks.extend(ranks);
        }
    }

    /// Notes how the run has ended.
    pub fn end(&mut self, state: State) {
        self.state = state;
        self.note_idle_faults();
        self.tally();
    }

    /// Makes a run that has passed `unusable`, if one of its faults fired in no trial.
    pub fn require_faults(&mut self) {
        let idle = self.faults.iter().find(|injection| injection.trials == 0);
        let Some(Injection { fault, .. }) = idle.filter(|_| self.outcome == Outcome::Pass) else {
            return;
        };
        let diagnosis = Diagnosis::unusable("no fault", format!("the fault {fault} never fired"));
        for trial in &mut self.trials {
            (trial.outcome, trial.signature) =
                (diagnosis.outcome, Some(diagnosis.signature.clone()));
        }
        let (count, Trial { number, directory, .. }) =
            (self.counts.total(), self.trials[0].clone());
        let backtraces = Vec::new();
        self.findings.push(Finding { diagnosis, count, trial: number, directory, backtraces });
        self.tally();
    }

    /// Notes each fault that didn't always fire. A run in which a fault didn't fire hasn't tested what it seems to have.
    fn note_idle_faults(&mut self) {
        let (trials, ranks) = (self.counts.usable(), self.setting.ranks);
        self.notes.retain(|note| !self.fault_notes.contains(note));
        let note = |Injection { fault, trials: struck, ranks: hit }: &Injection| {
            let missed: Vec<_> =
                (0..ranks).filter(|rank| fault.is_on(*rank) && !hit.contains(rank)).collect();
            let how = match *struck {
                0 => "never fired: no such rank got to that call".into(),
                _ if !missed.is_empty() => format!("never fired on {}", text::ranks(&missed)),
                struck if struck < trials => format!("fired in only {struck} of {trials} trials"),
                _ => return None,
            };
            Some(format!("The fault {fault} {how}."))
        };
        self.fault_notes = self.faults.iter().filter(|_| trials > 0).filter_map(note).collect();
        self.notes.splice(..0, self.fault_notes.clone()).for_each(drop);
    }

    /// The worst finding in a sentence or two, unless all passed.
    pub fn gist(&self) -> Option<String> {
        let finding = self.findings.first()?;
        let cause = finding.details().filter(|_| self.outcome == Outcome::Unusable);
        Some(text::join([finding.diagnosis.summary.as_str()].into_iter().chain(cause), "\n"))
    }

    /// The command that looks for the release which has brought or ended a hang, if HDF5 or MPI is suspected of it.
    pub fn bisect_command(&self, finding: &Finding) -> Option<String> {
        const RELEASES: &str = "1.10.5..2.2.0";
        finding.diagnosis.is_suspected_of_library().then_some(())?;
        let Setting { subject, ranks, directory, .. } = &self.setting;
        subject.program().1.is_compiled().then_some(())?;
        let (ranks, copy) = (ranks.to_string(), subject.file.as_ref().zip(directory.as_ref()));
        let copy = copy.map(|(file, directory)| format!("{directory}/{file}"));
        let mut words = vec!["h5repro", "bisect", "-n", &ranks, "--hdf5", RELEASES];
        words.extend(
            copy.as_deref().map_or(vec!["--build", "make -B CC=\"$H5PCC\""], |copy| vec![copy]),
        );
        words.extend(subject.set.iter().flat_map(|set| ["--set", set]));
        words.extend((!subject.arguments.is_empty()).then_some("--"));
        Some(text::shell_line(
            words.into_iter().chain(subject.arguments.iter().map(String::as_str)),
        ))
    }

    pub fn trial(&self, number: u32) -> Option<&Trial> {
        self.trials.iter().find(|trial| trial.number == number)
    }

    /// The time of all trials together.
    pub fn seconds(&self) -> f64 {
        self.trials.iter().map(|trial| trial.seconds * 1000.0).sum::<f64>().round() / 1000.0
    }

    /// The trials that the findings describe; with none, the first.
    pub fn described(&self) -> Vec<&Trial> {
        match &self.findings[..] {
            [] => self.trials.iter().take(1).collect(),
            findings => findings.iter().filter_map(|finding| self.trial(finding.trial)).collect(),
        }
    }

    /// The failure rate, unless it is of a single trial.
    pub fn telling_rate(&self) -> Option<Rate> {
        self.failure_rate.filter(|rate| rate.trials > 1)
    }

    /// What it ran on, such as `HDF5 1.10.8, Open MPI 4.1.4, 4 ranks`.
    pub fn stack_and_ranks(&self) -> String {
        let versions = self.setting.stack.iter().flat_map(Stack::versions);
        let hosts = Some(self.setting.hosts.len()).filter(|&hosts| hosts > 1);
        let hosts = hosts.map(|hosts| format!(" on {hosts} hosts")).unwrap_or_default();
        text::join(versions.chain([text::count(self.setting.ranks, "rank") + &hosts]), ", ")
    }

    fn tally(&mut self) {
        self.counts = self.trials.iter().map(|trial| trial.outcome).collect();
        self.outcome = self.counts.outcome();
        let name = &self.setting.subject.name;
        let deadlocks =
            self.findings.iter().filter(|it| it.diagnosis.kind == Some(HangKind::Deadlock));
        let proved: u64 = deadlocks.map(|finding| finding.count).sum();
        if let Some(Attachment { samples, seconds, moved, .. }) = &self.setting.attached {
            let state = match self.outcome {
                Outcome::Hang if proved > 0 => {
                    return self.summary = format!("{name} is deadlocked.");
                }
                Outcome::Hang => "looks stalled",
                _ if moved.is_empty() => "may or may not be hung",
                _ => "is not shown to be hung",
            };
            let who = if moved.is_empty() { "no rank".into() } else { text::few_ranks(moved) };
            self.summary =
                format!("{name} {state}: {who} moved in {samples} samples over {seconds:.1} s.");
            return;
        }
        self.failure_rate = Rate::of(&self.counts).filter(|_| !self.is_of_watch());
        let verb = |outcome| match outcome {
            Outcome::Hang if proved == 0 => "stalled",
            Outcome::Hang if proved < self.counts.of(Outcome::Hang) => "hung or stalled",
            Outcome::Hang => "hung",
            Outcome::Crash => "crashed",
            Outcome::Corrupt => "corrupted its data",
            Outcome::Error => "failed with an error",
            Outcome::Misuse => "broke the rules",
            Outcome::Timeout if self.state == State::Interrupted => "was cut short",
            Outcome::Timeout if self.is_of_watch() => "may or may not be hung",
            Outcome::Timeout => "ran out of time",
            Outcome::Unusable => "could not be tested",
            Outcome::Pass => "passed",
        };
        self.summary = match (self.counts.of(self.outcome), self.counts.total()) {
            (_, 0) => format!("No trial of {name} finished."),
            _ if self.is_of_watch() => {
                let jobs = |outcome| {
                    let trials = self.trials.iter().filter(|trial| trial.outcome == outcome);
                    format!(
                        "{} {}.",
                        text::few(trials.flat_map(|trial| &trial.job).unique()),
                        verb(outcome)
                    )
                };
                let told = self
                    .counts
                    .seen()
                    .filter(|&seen| seen != Outcome::Pass || seen == self.outcome);
                text::join(told.map(jobs), " ")
            }
            (n, all) => {
                format!("{name} {} in {n} of {}.", verb(self.outcome), text::count(all, "trial"))
            }
        };
        if self.outcome == Outcome::Hang && proved == 0 {
            self.summary += " No deadlock was proved.";
        }
    }
}
