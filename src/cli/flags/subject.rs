//! The flags that name a subject, its ranks, its stack, and what is expected of it.

use std::path::PathBuf;

use super::count;
use crate::evidence::fault::Fault;
use crate::evidence::outcome::{Expectation, Outcome};
use crate::scenario;
use crate::system::stack::{Choice, FORMS};
use crate::workflow::{self, Frontend, RunSpec};

#[derive(clap::Args)]
pub struct Subject {
    /// A C, C++, Fortran or Python file, a scenario, a trace, a bundle, or a name from `h5repro list`
    #[arg(value_name = "SUBJECT")]
    pub path: Option<PathBuf>,

    #[command(flatten)]
    pub changes: Changes,
}

#[derive(clap::Args)]
pub struct Changes {
    /// Change a scenario's param, a key such as fill.transfer, or {NAME} among a program's arguments;
    /// may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    pub set: Vec<String>,

    /// Inject a fault: CALL@rank=R,nth=K,do=fail|fail-after|delay:50ms|abort|kill; may be repeated
    #[arg(long = "fault", value_name = "FAULT")]
    pub faults: Vec<Fault>,
}

#[derive(clap::Args)]
pub struct RankCount {
    /// The number of ranks; -np works too [default: the scenario's, or 2]
    #[arg(short = 'n', long = "ranks", id = "ranks", value_name = "N", value_parser = count(scenario::RANKS))]
    pub given: Option<u32>,
}

#[derive(clap::Args)]
pub struct OneStack {
    #[arg(long = "stack", value_name = "STACK", default_value = "system", help = format!("One of {FORMS}"))]
    pub choice: Choice,
}

#[derive(clap::Args)]
pub struct Expect {
    /// Succeed only if some trial has this outcome
    #[arg(long, value_name = "OUTCOME", ignore_case = true)]
    pub expect: Option<Outcome>,

    /// Succeed even if some trials have this outcome; may be repeated
    #[arg(long, value_name = "OUTCOME", ignore_case = true)]
    pub allow: Vec<Outcome>,
}

impl Expect {
    pub fn expectation(&self) -> Expectation {
        Expectation { outcome: self.expect, allow: self.allow.clone() }
    }
}

impl Subject {
    /// A request for this subject, with all else left to its defaults.
    pub fn spec(&self) -> RunSpec {
        RunSpec { path: self.path.clone(), ..self.changes.spec() }
    }

    /// If the subject is a bundle, says what of it is not used.
    pub fn announce(&self, frontend: &dyn Frontend) {
        self.path.iter().for_each(|path| workflow::announce_bundle(path, frontend));
    }
}

impl Changes {
    pub fn spec(&self) -> RunSpec {
        RunSpec { set: self.set.clone(), faults: self.faults.clone(), ..RunSpec::default() }
    }
}
