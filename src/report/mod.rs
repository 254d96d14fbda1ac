//! What a run found. The types here are `report.json`, field for field; each format renders them.

pub mod bisection;
pub mod exploration;
pub mod fixes;
pub mod inquiry;
pub mod markdown;
pub mod matrix;
pub mod reduction;
pub mod terminal;
#[cfg(test)]
mod tests;
mod time;

use std::collections::BTreeSet;

use serde::Serialize;

use crate::backtrace::Source;
use crate::diagnose::Diagnosis;
use crate::engine::Engine;
use crate::fault::Fault;
use crate::outcome::{Counts, Outcome};
use crate::scenario::Scenario;
use crate::search::Rate;
use crate::stack::Libraries;
use crate::text;

/// The version of every JSON document's layout. Fields may be added without changing it.
const SCHEMA: u32 = 1;

/// A scenario's name in the run directory.
pub const SCENARIO_FILE: &str = "scenario.yaml";
/// The same for a C file, or a scenario's C.
pub const C_FILE: &str = "program.c";
/// Stands for a version or a library that the ranks didn't reveal.
const UNKNOWN: &str = "unknown";

/// The JSON document for any command's result.
pub fn json(command: &str, body: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Document<'a, T> {
        schema: u32,
        command: &'a str,
        h5repro: &'a str,
        #[serde(flatten)]
        body: T,
    }
    let document = Document { schema: SCHEMA, command, h5repro: env!("CARGO_PKG_VERSION"), body };
    serde_json::to_string_pretty(&document).expect("reports have only text for keys") + "\n"
}

/// A table that reads well as it is, and is Markdown too.
pub fn table(head: Vec<String>, rows: Vec<Vec<String>>) -> String {
    let cells = |row: &Vec<String>| {
        row.iter().map(|cell| cell.replace('|', "\\|").replace('\n', " ")).collect::<Vec<_>>()
    };
    let rows: Vec<_> = [head].iter().chain(&rows).map(cells).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
    let line = |row: &Vec<String>| {
        format!(
            "| {} |\n",
            text::join(
                row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")),
                " | "
            )
        )
    };
    rows[..1].iter().chain([&rule]).chain(&rows[1..]).map(line).collect()
}

#[derive(Clone, Debug, Serialize)]
pub struct Run {
    pub outcome: Outcome,
    pub summary: String,
    pub counts: Counts,
    pub failure_rate: Option<Rate>,
    pub state: State,
    #[serde(flatten)]
    pub setting: Setting,
    /// What limited the run, such as a missing gdb.
    pub notes: Vec<String>,
    pub faults: Vec<Injection>,
    pub findings: Vec<Finding>,
    pub hdf5_time: time::Hdf5Time,
    pub held: Option<Held>,
    pub trials: Vec<Trial>,
}

/// A fault, and where it has fired.
#[derive(Clone, Debug, Serialize)]
pub struct Injection {
    #[serde(serialize_with = "as_text")]
    pub fault: Fault,
    pub trials: u64,
    pub ranks: BTreeSet<u32>,
}

fn as_text<S: serde::Serializer>(fault: &Fault, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(fault)
}

/// A hung job that has been left running.
#[derive(Clone, Debug, Serialize)]
pub struct Held {
    /// The process to kill, to end the job and clear up.
    pub guard: u32,
    pub ranks: Vec<HeldRank>,
}

#[derive(Clone, Debug, Serialize)]
pub struct HeldRank {
    pub rank: u32,
    pub host: String,
    pub pid: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Also what a killed run leaves.
    Running,
    Finished,
    Interrupted,
    /// A search has used up its budget.
    OutOfTime,
}

/// What was run, how, and where.
#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    pub subject: Subject,
    pub command_line: Vec<String>,
    pub ranks: u32,
    pub repeat: u32,
    pub timeout_seconds: Option<f64>,
    /// `None` for a user's program.
    pub engine: Option<Engine>,
    pub stack: Option<Stack>,
    /// The run directory. Other paths are relative to it, unless they lie outside.
    pub directory: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Subject {
    pub name: String,
    pub description: Option<String>,
    pub source: Option<String>,
    /// Its copy in the run directory.
    pub file: Option<String>,
}

impl Subject {
    pub fn of(scenario: &Scenario) -> Self {
        let Scenario { name, description, source, .. } = scenario.clone();
        Self { name, description, source, file: Some(SCENARIO_FILE.into()) }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Stack {
    /// As `--stack` takes it.
    pub name: String,
    #[serde(flatten)]
    pub libraries: Libraries,
    /// The launcher and its arguments.
    pub launcher: Vec<String>,
}

impl Stack {
    pub fn new(name: String, launcher: Vec<String>) -> Self {
        let [hdf5, hdf5_library, mpi, mpi_library] = [UNKNOWN; 4].map(String::from);
        Self { name, libraries: Libraries { hdf5, hdf5_library, mpi, mpi_library }, launcher }
    }

    /// Fills in what was unknown from what a rank has loaded.
    pub fn learn(&mut self, loaded: &Libraries) {
        let Libraries { hdf5, hdf5_library, mpi, mpi_library } = &mut self.libraries;
        let pairs = [
            (hdf5, &loaded.hdf5),
            (hdf5_library, &loaded.hdf5_library),
            (mpi, &loaded.mpi),
            (mpi_library, &loaded.mpi_library),
        ];
        for (known, found) in
            pairs.into_iter().filter(|(known, found)| *known == UNKNOWN && !found.is_empty())
        {
            known.clone_from(found);
        }
    }

    /// The versions of HDF5 and MPI, as far as they are known.
    pub fn known(&self) -> [Option<String>; 2] {
        [&self.libraries.hdf5, &self.libraries.mpi]
            .map(|version| (version != UNKNOWN).then(|| version.clone()))
    }

    /// Such as `HDF5 1.10.8` and `Open MPI 4.1.4`.
    pub fn versions(&self) -> impl Iterator<Item = String> + use<> {
        let [hdf5, mpi] = self.known();
        hdf5.map(|version| format!("HDF5 {version}")).into_iter().chain(mpi)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    /// Counted from 1, in the order of starting.
    pub number: u32,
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

/// The failing trials that share a signature, explained through one of them.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub count: u64,
    /// The number of the trial that is described.
    pub trial: u32,
    pub backtraces: Vec<BacktraceFile>,
}

#[derive(Clone, Debug, Serialize)]
pub struct BacktraceFile {
    pub rank: u32,
    pub source: Source,
    pub path: String,
}

impl Run {
    pub fn new(setting: Setting, faults: &[Fault]) -> Self {
        let injection =
            |fault: &Fault| Injection { fault: fault.clone(), trials: 0, ranks: BTreeSet::new() };
        let mut run = Self {
            outcome: Outcome::Unusable,
            summary: String::new(),
            counts: Counts::from_iter([]),
            failure_rate: None,
            state: State::Running,
            setting,
            notes: Vec::new(),
            faults: faults.iter().map(injection).collect(),
            findings: Vec::new(),
            hdf5_time: time::Hdf5Time::default(),
            held: None,
            trials: Vec::new(),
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

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Takes, for each fault, the ranks on which it struck in one trial.
    pub fn count_strikes(&mut self, strikes: &[Vec<u32>]) {
        for (injection, ranks) in self.faults.iter_mut().zip(strikes) {
            injection.trials += u64::from(!ranks.is_empty());
            injection.ranks.extend(ranks);
        }
    }

    /// A run in which a fault didn't fire hasn't tested what it seems to have.
    pub fn note_idle_faults(&mut self) {
        let (trials, ranks) = (self.counts.usable(), self.setting.ranks);
        const LEAD: &str = "The fault ";
        self.notes.retain(|note| !note.starts_with(LEAD));
        let note = |Injection { fault, trials: struck, ranks: hit }: &Injection| {
            let missed: Vec<_> =
                (0..ranks).filter(|rank| fault.is_on(*rank) && !hit.contains(rank)).collect();
            let how = match *struck {
                0 => "never fired: no such rank got to that call".into(),
                _ if !missed.is_empty() => format!("never fired on {}", text::ranks(&missed)),
                struck if struck < trials => format!("fired in only {struck} of {trials} trials"),
                _ => return None,
            };
            Some(format!("{LEAD}{fault} {how}."))
        };
        self.notes
            .splice(..0, self.faults.iter().filter(|_| trials > 0).filter_map(note))
            .for_each(drop);
    }

    /// The worst finding in a sentence or two, unless all passed.
    pub fn gist(&self) -> Option<String> {
        let finding = self.findings.first()?;
        let cause = finding.further_cause().filter(|_| self.outcome == Outcome::Unusable);
        Some(text::join([finding.diagnosis.summary.as_str()].into_iter().chain(cause), "\n"))
    }

    pub fn trial(&self, number: u32) -> Option<&Trial> {
        self.trials.iter().find(|trial| trial.number == number)
    }

    fn tally(&mut self) {
        self.counts = self.trials.iter().map(|trial| trial.outcome).collect();
        self.outcome = self.counts.outcome();
        self.failure_rate = Rate::of(&self.counts);
        let name = &self.setting.subject.name;
        let verb = match self.outcome {
            Outcome::Hang => "hung",
            Outcome::Crash => "crashed",
            Outcome::Corrupt => "corrupted its data",
            Outcome::Error => "failed with an error",
            Outcome::Timeout => "ran out of time",
            Outcome::Unusable => "could not be tested",
            Outcome::Pass => "passed",
        };
        self.summary = match (self.counts.of(self.outcome), self.counts.total()) {
            (_, 0) => format!("No trial of {name} finished."),
            (n, all) => format!("{name} {verb} in {n} of {}.", text::count(all, "trial")),
        };
    }
}

impl Finding {
    fn has_gdb(&self) -> bool {
        self.backtraces.iter().any(|backtrace| backtrace.source == Source::Gdb)
    }

    /// Such as `hang (stall) in 19 trials`.
    pub fn title(&self) -> String {
        let Diagnosis { outcome, kind, .. } = self.diagnosis;
        let kind = kind.map(|kind| format!(" ({kind})")).unwrap_or_default();
        format!("{outcome}{kind} in {}", text::count(self.count, "trial"))
    }

    /// The cause, unless the summary has said it already.
    pub fn further_cause(&self) -> Option<&str> {
        self.diagnosis.cause.as_deref().filter(|cause| !self.diagnosis.summary.contains(cause))
    }

    /// What to call the cause. A hang's is never more than an inference, and may be unknown.
    fn cause_heading(&self) -> Option<&'static str> {
        match (self.diagnosis.outcome, self.further_cause()) {
            (Outcome::Hang, Some(_)) => Some("cause (inferred):"),
            (Outcome::Hang, None) => Some("cause unknown"),
            (_, cause) => cause.map(|_| "cause:"),
        }
    }
}
