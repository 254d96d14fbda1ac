//! `h5repro watch`

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use super::flags::{Debugger, Junit, Rules};
use super::print::complain;
use crate::util::{Error, ExitStatus, text};
use crate::workflow::watch::{Request, watch};

#[derive(clap::Args)]
#[command(after_help = "It exits as the command does. Examples:
  h5repro watch -- ./job.sh
  h5repro watch --on-hang 'mail -s hung me' -- mpiexec -n 64 ./app input.nml
  h5repro watch --kill --fail-on-misuse --junit h5repro.xml -- ctest

It also goes under any launcher:
  srun h5repro watch -- ./app input.nml")]
pub struct Args {
    /// End a job that is proved to be deadlocked
    #[arg(long)]
    kill: bool,

    /// A shell command to run when a job hangs or falls silent; its input is the finding
    #[arg(long, value_name = "CMD")]
    on_hang: Option<String>,

    /// Report a job that has made no progress for this long, and leave it running
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = text::parse_duration)]
    stall: Duration,

    /// Have a job that ends as `misuse` exit with status 1
    #[arg(long)]
    fail_on_misuse: bool,

    #[command(flatten)]
    rules: Rules,

    #[command(flatten)]
    debugger: Debugger,

    /// The run directory, made only if there is something to report [default: h5repro-runs/NAME-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    #[command(flatten)]
    junit: Junit,

    /// A script, a launcher's command line, a test suite; or, under a launcher, the program
    #[arg(required = true, last = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    args.junit.check()?;
    let request = Request {
        out: args.out,
        kills: args.kill,
        on_hang: args.on_hang,
        fails_on_misuse: args.fail_on_misuse,
        junit: args.junit.path,
        stall: args.stall,
        strictness: args.rules.strictness(),
        gdb: args.debugger.extras()?,
    };
    let error = watch(request, &args.words);
    complain(&format!("error: can't start {}: {error}", args.words[0].display()));
    // As a shell does.
    std::process::exit(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}
