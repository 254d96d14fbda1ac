//! The flags of the commands that make many runs.

use std::path::PathBuf;
use std::time::Duration;

use super::{OneStack, RankCount, RunFlags, count};
use crate::evidence::outcome::REPEATS;
use crate::util::text;
use crate::workflow::{Frontend, RunSetRequest, RunSpec, SearchRequest};

#[derive(clap::Args)]
pub struct RunSetFlags {
    /// A shell command that builds the program, to run on each stack or commit before its trials
    #[arg(long, value_name = "CMD")]
    build: Option<String>,

    /// Where the run directories go, new or empty [default: h5repro-runs/COMMAND-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Print report.json in place of the summary
    #[arg(long)]
    pub json: bool,
}

impl RunSetFlags {
    pub fn request(&self) -> RunSetRequest {
        RunSetRequest { build: self.build.clone(), out: self.out.clone() }
    }
}

#[derive(clap::Args)]
pub struct SearchFlags {
    #[command(flatten)]
    run: RunFlags,

    #[command(flatten)]
    ranks: RankCount,

    #[command(flatten)]
    stack: OneStack,

    /// Stop after this long, and report the best so far
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = text::parse_duration)]
    budget: Duration,

    /// The number of a candidate's trials to run at a time
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = count(1..=1024))]
    jobs: u32,

    #[command(flatten)]
    pub runs: RunSetFlags,
}

#[derive(clap::Args)]
pub struct Patience {
    /// How often to try the subject before saying that it doesn't fail
    #[arg(long, value_name = "N", default_value_t = 90, value_parser = count(REPEATS))]
    pub repeat: u32,
}

impl SearchFlags {
    pub fn request(&self, frontend: &dyn Frontend) -> SearchRequest {
        self.run.subject.announce(frontend);
        SearchRequest {
            spec: RunSpec {
                ranks: self.ranks.given,
                stack: self.stack.choice.clone(),
                ..self.run.spec()
            },
            budget: self.budget,
            jobs: self.jobs,
            runs: self.runs.request(),
        }
    }
}
