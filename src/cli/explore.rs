//! `h5repro explore`

use super::flags::{SearchFlags, count};
use super::print::print_report;
use super::progress::Terminal;
use crate::evidence::outcome::REPEATS;
use crate::util::{Error, ExitStatus};
use crate::workflow::explore::{Request, explore};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro explore mpio-collective
  h5repro explore -n 4 --budget 1h -- ./app input.nml")]
pub struct Args {
    #[command(flatten)]
    search: SearchFlags,

    /// The number of trials with random delays
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = count(0..=*REPEATS.end()))]
    repeat: u32,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let request = Request { search: args.search.request(&Terminal::new()), perturbed: args.repeat };
    let stopped = explore(&request, &Terminal::for_search())?;
    let report = print_report(stopped, args.search.runs.json)?;
    Ok(report.search_summary.status(report.has_answer()))
}
