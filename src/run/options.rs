//! How a subject's trials are run.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::{Echo, Limits, Recording};
use crate::evidence::fault::Fault;
use crate::evidence::mistake::Strictness;
use crate::evidence::outcome::Outcome;
use crate::inspect::backtrace::gdb;
use crate::report::{self, Run, Setting};
use crate::scenario::Scenario;
use crate::system::cluster::Placement;
use crate::util::os;

/// For which trials something costly is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumMessage, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum When {
    /// For the first trial that ends in each distinct way
    First,
    Always,
    Never,
}

impl When {
    pub(super) fn applies(self, is_first: bool) -> bool {
        self == Self::Always || (self == Self::First && is_first)
    }
}

/// Whether trials have their calls delayed, and by which seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Perturbation {
    None,
    /// Each trial draws its own.
    Fresh,
    Seed(u32),
}

impl Perturbation {
    pub(super) fn seed(self) -> Option<u32> {
        match self {
            Self::None => None,
            Self::Fresh => Some(fastrand::u32(..)),
            Self::Seed(seed) => Some(seed),
        }
    }
}

/// The settings of a run, with every default filled in.
pub struct Options {
    pub ranks: u32,
    pub repeat: u32,
    pub limits: Limits,
    /// What a program gets between SIGTERM and SIGKILL.
    pub grace: Duration,
    pub jobs: u32,
    /// The outcomes that end the run at once.
    pub stop_at: Vec<Outcome>,
    pub gdb: When,
    pub gdb_extras: gdb::Extras,
    pub keep_data: When,
    pub workdir: Option<PathBuf>,
    pub env: Vec<(String, String)>,
    pub faults: Vec<Fault>,
    /// Whether a run is `unusable` if one of those fires in no trial. A search judges that for itself.
    pub requires_faults: bool,
    pub perturbation: Perturbation,
    pub strictness: Strictness,
    /// Whether ranks announce each distinct MPI-IO call.
    pub census: bool,
    /// Whether a program is written as a scenario, for the listener.
    pub captures: bool,
    /// Whether a program's writes and its files are measured, for the listener.
    pub measures_files: bool,
    /// Whether a run that fails asks the libraries how they were built, which takes a moment.
    pub queries_stack: bool,
    pub echo: Option<Echo>,
    /// Whether the first job that hangs is left running.
    pub hold: bool,
    pub placement: Placement,
    pub recording: Option<Recording>,
    /// Set when the scheduler warns that time is short, which ends a trial with what it has shown so far.
    /// Without it, a warning is an interrupt, and a trial that is cut short is never counted.
    pub warned: Option<Arc<AtomicBool>>,
}

impl Options {
    /// One quiet trial, with no time limit and no gdb.
    pub fn new(ranks: u32) -> Self {
        Self {
            ranks,
            repeat: 1,
            limits: Limits::default(),
            grace: Duration::from_secs(10),
            jobs: 1,
            stop_at: Vec::new(),
            gdb: When::Never,
            gdb_extras: gdb::Extras::default(),
            keep_data: When::First,
            workdir: None,
            env: Vec::new(),
            faults: Vec::new(),
            requires_faults: true,
            perturbation: Perturbation::None,
            strictness: Strictness::default(),
            census: false,
            captures: false,
            measures_files: false,
            queries_stack: false,
            echo: None,
            hold: false,
            placement: Placement::default(),
            recording: None,
            warned: None,
        }
    }

    /// The options that a scenario asks for.
    pub fn for_scenario(scenario: &Scenario) -> Self {
        Self {
            repeat: scenario.repeat,
            limits: Limits { timeout: Some(scenario.timeout), ..Limits::default() },
            env: scenario.env.clone(),
            faults: scenario.faults.clone(),
            ..Self::new(scenario.plan.ranks)
        }
    }

    /// The report of a run that has yet to start.
    pub fn blank_report(&self, subject: report::Subject) -> Run {
        let setting = Setting {
            subject,
            command_line: os::command_line(),
            ranks: self.ranks,
            repeat: self.repeat,
            timeout_seconds: self.limits.timeout.map(|timeout| timeout.as_secs_f64()),
            stall_seconds: self.limits.stall.map(|stall| stall.as_secs_f64()),
            env: self.env.clone(),
            ..Setting::default()
        };
        Run::new(setting, &self.faults)
    }
}
