//! `h5repro capture`

use std::path::PathBuf;

use super::flags::{SearchFlags, count};
use super::print::print_report;
use super::progress::Terminal;
use crate::evidence::outcome::REPEATS;
use crate::util::{Error, ExitStatus};
use crate::workflow::capture::{Request, capture};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro capture -n 4 -o hang.yaml -- python3 sim.py out.h5
  h5repro capture app.c -n 4 --repeat 50 -o rare.yaml")]
pub struct Args {
    #[command(flatten)]
    search: SearchFlags,

    /// Where the scenario goes [default: captured.yaml, among the run directories]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Replace that file if it is there
    #[arg(long, requires = "output")]
    force: bool,

    /// How often to try the program. Its first failure is captured, or else its last trial
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count(REPEATS))]
    repeat: u32,
}

pub fn run(Args { search, output, force, repeat }: Args) -> Result<ExitStatus, Error> {
    let request =
        Request { search: search.request(&Terminal::new()), repeat, output, replaces: force };
    let report = print_report(capture(&request, &Terminal::for_search())?, search.runs.json)?;
    Ok(report.search_summary.status(report.faithful))
}
