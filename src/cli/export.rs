//! `h5repro export`

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::subject::{Named, OneStack, RankCount};
use super::{catch_interrupts, output, print, site};
use crate::engine::c::{self, Recipe};
use crate::stack::Stack;
use crate::{Error, ExitStatus, os, report};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro export split-meta -o split-meta.c
  h5repro export mine.yaml -n 2 --set groups=1 --stack system:mpich")]
pub struct Args {
    #[command(flatten)]
    subject: Named,

    #[command(flatten)]
    ranks: RankCount,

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

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let (_, scenario) = args.subject.load(args.ranks.given)?;
    let stack = Stack::provide(&args.stack.choice, &site(&*catch_interrupts()?))?;
    let launcher = stack.launcher().ok();
    let recipe = Recipe::new(
        names(args.output.as_deref(), &scenario.name),
        stack.wrapper(),
        launcher.as_ref(),
        scenario.plan.ranks,
    );
    let source = c::export(&scenario, &recipe);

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

/// What the build line calls the source and the program. The program must replace no other file.
fn names(output: Option<&Path>, scenario: &str) -> [String; 2] {
    let output = output.filter(|path| !path.starts_with("/dev"));
    let mut program = c::stem(&output.and_then(Path::file_stem).map_or(scenario.into(), os::lossy));
    let source = output.and_then(Path::file_name).map_or(format!("{program}.c"), os::lossy);
    let is_taken = |name: &str| {
        let (path, mut magic) = (output.unwrap_or(Path::new("")).with_file_name(name), [0; 4]);
        let is_program = path.is_file()
            && fs::File::open(&path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
            && magic == *b"\x7fELF";
        name == source || (path.exists() && !is_program)
    };
    while is_taken(&program) {
        program += ".out";
    }
    [source, program]
}
