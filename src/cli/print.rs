//! Standard output, which has a command's result, and standard error, which has all else.

use std::io::{self, Write};

use anyhow::Context;

use crate::report::{self, Report};
use crate::util::{Error, text};
use crate::workflow::Stopped;

/// Writes a command's result. A reader that has had enough, such as `head`, is no failure.
pub fn print(output: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout();
    match stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("can't write to standard output"),
    }
}

/// Writes a line to standard error, if that can be done.
pub fn complain(line: &str) {
    let _ = writeln!(io::stderr(), "{}", text::printable(line));
}

/// Prints a command's report, as JSON or as its summary; and returns it, unless the command was cut short.
pub fn print_report<R: Report>(
    Stopped { report, ended }: Stopped<R>,
    json: bool,
) -> Result<R, Error> {
    print(&rendered(&report, json))?;
    ended.map(|()| report)
}

pub fn rendered(report: &impl Report, json: bool) -> String {
    if json { report::json(report.command(), report) } else { report.summary() }
}
