//! `h5repro reduce`

use super::flags::{Patience, SearchFlags};
use super::print::print_report;
use super::progress::Terminal;
use crate::util::{Error, ExitStatus};
use crate::workflow::reduce::{Request, reduce};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro reduce split-meta.yaml
  h5repro reduce mine.yaml --stack system:mpich --budget 30m
  h5repro reduce -n 4 -- python3 sim.py out.h5")]
pub struct Args {
    #[command(flatten)]
    search: SearchFlags,

    #[command(flatten)]
    patience: Patience,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let request =
        Request { search: args.search.request(&Terminal::new()), patience: args.patience.repeat };
    let stopped = reduce(&request, &Terminal::for_search())?;
    let report = print_report(stopped, args.search.runs.json)?;
    Ok(report.search_summary.status(report.scenario.is_some()))
}
