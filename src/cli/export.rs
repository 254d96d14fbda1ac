//! `h5repro export`

use std::path::PathBuf;

use serde_json::json;

use super::flags::{OneStack, RankCount, Subject};
use super::print::{complain, print};
use super::progress::Terminal;
use crate::report;
use crate::scenario::Scenario;
use crate::trace::{Format, Trace};
use crate::util::{Error, ExitStatus, os};
use crate::workflow::{RunSpec, export, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro export split-meta -o split-meta.c
  h5repro export mine.yaml -n 2 --set groups=1 --stack system:mpich
  h5repro export app.trace --format simgrid -o app.ti")]
pub struct Args {
    #[command(flatten)]
    subject: Subject,

    #[command(flatten)]
    ranks: RankCount,

    /// What to write [default: c for a scenario, and trace for a trace]
    #[arg(long, ignore_case = true)]
    format: Option<Form>,

    /// Write this file, in place of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Replace the file if it is there
    #[arg(long, requires = "output")]
    force: bool,

    #[command(flatten)]
    stack: OneStack,

    /// Print JSON, with the C in it
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Form {
    /// A program that needs only HDF5 and MPI
    C,
    /// h5repro's trace of MPI calls
    Trace,
    /// SimGrid's time-independent trace; with -o, an index and a file for each rank
    Simgrid,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let usage = |words: &str| Err(Error::Usage(words.into()));
    args.subject.announce(&Terminal::new());
    let spec = RunSpec { ranks: args.ranks.given, ..args.subject.spec() };
    let trace = match (spec.trace()?, args.format) {
        (Some(_), Some(Form::C)) => {
            return usage(
                "a trace is not compiled into C; a bundle of its run has a program that replays it",
            );
        }
        (Some(trace), _) => trace,
        (None, format) => {
            let (_, scenario) = spec.scenario()?;
            if format.is_none_or(|format| format == Form::C) {
                return export_c(&args, &scenario);
            } else if scenario.plan.uses_hdf5() {
                return usage(
                    "only a run can tell which MPI calls HDF5 makes; use `h5repro run --trace`",
                );
            }
            Trace::of_plan(&scenario.plan, &scenario.name, &|_| 0)?
        }
    };
    if args.json && args.output.is_none() {
        return usage("--json needs -o for a trace");
    }
    let format = if args.format == Some(Form::Simgrid) { Format::Simgrid } else { Format::Trace };
    let warnings = export::trace(&trace, format, args.output.as_deref(), args.force)?;
    warnings.iter().for_each(|warning| complain(&format!("warning: {warning}")));
    if args.json {
        let (name, path) = (args.subject.path.map(os::lossy), args.output.map(os::lossy));
        let body = json!({ "name": name, "path": path, "format": format, "warnings": warnings });
        print(&report::json("export", &body))?;
    }
    Ok(ExitStatus::Success)
}

fn export_c(args: &Args, scenario: &Scenario) -> Result<ExitStatus, Error> {
    let source = export::c(scenario, &args.stack.choice, args.output.as_deref(), &Terminal::new())?;
    if let Some(path) = &args.output {
        output::save(path, source.as_bytes(), args.force)?;
    }
    if args.json {
        let path = args.output.as_ref().map(os::lossy);
        print(&report::json(
            "export",
            &json!({ "name": scenario.name, "path": path, "c": source }),
        ))?;
    } else if args.output.is_none() {
        print(&source)?;
    }
    Ok(ExitStatus::Success)
}
