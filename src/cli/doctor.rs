//! `h5repro doctor`

use std::sync::atomic::Ordering;

use serde_json::json;

use super::print::print;
use crate::report;
use crate::util::{Error, ExitStatus, text};
use crate::workflow::doctor::{self, Check};
use crate::workflow::signals::catch_interrupts;

#[derive(clap::Args)]
#[command(after_help = "Example:
  h5repro doctor")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let interrupted = catch_interrupts()?;
    let checks = doctor::examine(&interrupted);
    if interrupted.load(Ordering::Relaxed) {
        return Ok(ExitStatus::Interrupted);
    }
    let status = match checks.iter().filter(|check| !check.ok).map(|check| check.required).max() {
        None => ExitStatus::Success,
        Some(false) => ExitStatus::Failure,
        Some(true) => ExitStatus::Unusable,
    };
    let output = if args.json {
        report::json("doctor", &json!({ "ok": status == ExitStatus::Success, "checks": checks }))
    } else {
        text::printable(&checks.iter().map(paragraph).collect::<String>())
    };
    print(&output)?;
    Ok(status)
}

fn paragraph(check: &Check) -> String {
    let mark = match (check.ok, check.required) {
        (true, _) => "ok",
        (false, false) => "warning",
        (false, true) => "PROBLEM",
    };
    let lines = check.detail.lines().chain(check.remedy.as_deref());
    format!("{mark:9}{:10}{}\n", check.name, text::join(lines, &format!("\n{:19}", "")))
}
