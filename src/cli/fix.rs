//! `h5repro fix`

use super::flags::{Patience, SearchFlags, count, share};
use super::print::print_report;
use super::progress::Terminal;
use crate::util::{Error, ExitStatus};
use crate::workflow::fix::{Request, fix};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro fix split-meta.yaml
  h5repro fix split-meta.yaml --keep driver
  h5repro fix -n 4 --verify './check {trial_dir}/out.h5' -- ./app {trial_dir}/out.h5")]
pub struct Args {
    #[command(flatten)]
    search: SearchFlags,

    /// Don't change this, such as driver, fill.transfer, env or repairs; may be repeated
    #[arg(long, value_name = "KNOB")]
    keep: Vec<String>,

    /// Go on until there are this many fixes [default: up to 3, none larger than the first]
    #[arg(long, value_name = "N", value_parser = count(1..=100))]
    fixes: Option<u32>,

    /// The failure rate that a fix must be shown to stay under; less, if the subject fails rarely
    #[arg(long, value_name = "RATE", default_value_t = 0.05, value_parser = share(0.000_01..=0.5))]
    max_rate: f64,

    /// How sure that is to be
    #[arg(long, value_name = "P", default_value_t = 0.95, value_parser = share(0.5..=0.999_999))]
    confidence: f64,

    #[command(flatten)]
    patience: Patience,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let request = Request {
        search: args.search.request(&Terminal::new()),
        keep: args.keep,
        fixes: args.fixes,
        max_rate: args.max_rate,
        confidence: args.confidence,
        patience: args.patience.repeat,
    };
    let stopped = fix(&request, &Terminal::for_search())?;
    let report = print_report(stopped, args.search.runs.json)?;
    Ok(report.search_summary.status(!report.fixes.is_empty()))
}
