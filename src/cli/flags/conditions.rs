//! The flags that say how a subject is run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::Subject;
use super::placement::Cluster;
use crate::evidence::mistake::{Rule, Strictness};
use crate::scenario::Engine;
use crate::util::text;
use crate::workflow::RunSpec;

/// How ranks are run, whatever the subject.
#[derive(Clone, clap::Args)]
pub struct Conditions {
    /// What carries a scenario out [default: native if the worker is on this stack, or else c]
    #[arg(long, ignore_case = true)]
    engine: Option<Engine>,

    /// Set a variable for the ranks, and not for the launcher; may be repeated. In a matrix, NAME alone
    /// stands for its default
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_variable)]
    env: Vec<(String, Option<String>)>,

    /// The time limit of a trial, such as 10, 10s or 2m [default: the scenario's, or 30s; none for
    /// a command or a trace]
    #[arg(long, value_name = "DURATION", value_parser = text::parse_duration)]
    timeout: Option<Duration>,

    /// End a trial as a hang when it has made no progress for this long [default: 30s for a trace]
    #[arg(long, value_name = "DURATION", value_parser = text::parse_duration)]
    stall: Option<Duration>,

    /// How long a program gets after SIGTERM, to write a checkpoint, when it is ended without a proof
    /// that it hangs [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = text::parse_duration)]
    grace: Option<Duration>,

    /// Put each trial's HDF5 files under this directory, on the file system to be tested
    #[arg(long, value_name = "DIR")]
    workdir: Option<PathBuf>,

    /// Delay the ranks' HDF5 and MPI calls at random, to make a rare race common
    #[arg(long)]
    perturb: bool,

    /// Perturb every trial with the delays of the trial that had this seed
    #[arg(long, value_name = "SEED")]
    seed: Option<u32>,

    #[command(flatten)]
    rules: Rules,

    #[command(flatten)]
    cluster: Cluster,
}

/// Which mistakes count.
#[derive(Clone, clap::Args)]
pub struct Rules {
    /// Count a mistake that is only a warning as `misuse` too
    #[arg(long)]
    strict: bool,

    /// Drop the mistakes that break this rule; may be repeated
    #[arg(
        long,
        value_name = "RULE",
        value_delimiter = ',',
        ignore_case = true,
        hide_possible_values = true
    )]
    ignore: Vec<Rule>,
}

impl Rules {
    pub fn strictness(self) -> Strictness {
        Strictness { is_strict: self.strict, ignored: self.ignore }
    }
}

fn parse_variable(assignment: &str) -> Result<(String, Option<String>), &'static str> {
    match assignment.split_once('=').map_or((assignment, None), |(name, value)| (name, Some(value)))
    {
        ("", _) => Err("expected NAME=VALUE"),
        (name, value) => Ok((name.into(), value.map(Into::into))),
    }
}

impl Conditions {
    /// The request, under these conditions.
    pub fn apply(&self, spec: RunSpec) -> RunSpec {
        let Self { engine, env, timeout, stall, grace, workdir, perturb, seed, rules, cluster } =
            self.clone();
        RunSpec {
            engine,
            env,
            timeout,
            stall,
            grace,
            workdir,
            perturb,
            seed,
            strictness: rules.strictness(),
            cluster: cluster.spec(),
            ..spec
        }
    }
}

/// A subject, and all about running it except its ranks and its stack.
#[derive(clap::Args)]
pub struct RunFlags {
    #[command(flatten)]
    pub subject: Subject,

    #[command(flatten)]
    conditions: Conditions,

    /// A shell command to run before each trial of a source file or a command
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,

    /// A shell command to run after each such trial that succeeds; its failure is `corrupt`
    #[arg(long, value_name = "CMD")]
    verify: Option<String>,

    /// Your program and its arguments, or only the arguments of a source file; {trial_dir} is a fresh directory
    #[arg(last = true, value_name = "COMMAND", required_unless_present = "path")]
    words: Vec<OsString>,
}

impl RunFlags {
    pub fn spec(&self) -> RunSpec {
        let (setup, verify, words) = (self.setup.clone(), self.verify.clone(), self.words.clone());
        self.conditions.apply(RunSpec { setup, verify, words, ..self.subject.spec() })
    }
}
