//! `h5repro triage`

use super::bisect::Releases;
use super::flags::SearchFlags;
use super::print::print_report;
use super::progress::Terminal;
use crate::evidence::outcome::Outcome;
use crate::util::{Error, ExitStatus};
use crate::workflow::triage::{Request, triage};

#[derive(clap::Args)]
#[command(
    after_help = "With --hdf5 or --mpi it bisects too, and may download those releases. Examples:
  h5repro triage -n 4 -- ./app input.nml
  h5repro triage repro.c -n 4 --hdf5 1.12.0..2.2.0 --budget 15m"
)]
#[command(mut_arg("budget", |budget| budget.default_value("5m")))]
pub struct Args {
    #[command(flatten)]
    search: SearchFlags,

    #[command(flatten)]
    releases: Releases,
}

pub fn run(Args { search, releases: Releases { hdf5, mpi } }: Args) -> Result<ExitStatus, Error> {
    let terminal = Terminal::new();
    let request = Request { search: search.request(&terminal), hdf5, mpi };
    Ok(match print_report(triage(&request, &terminal)?, search.runs.json)?.outcome {
        Outcome::Pass => ExitStatus::Success,
        Outcome::Unusable => ExitStatus::Unusable,
        _ => ExitStatus::Failure,
    })
}
