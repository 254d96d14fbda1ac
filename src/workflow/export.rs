//! `export`: writes a scenario as C, or MPI calls as a trace.

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::frontend::requester;
use super::{Frontend, output, signals};
use crate::scenario::Scenario;
use crate::scenario::c::{self, Recipe};
use crate::system::stack::{Choice, Stack};
use crate::trace::{self, Exporter, Format, Trace};
use crate::util::{Error, os};

/// The scenario as one C file, whose first lines say how to build it on this stack as `output`.
pub fn c(
    scenario: &Scenario,
    stack: &Choice,
    output: Option<&Path>,
    frontend: &dyn Frontend,
) -> Result<String, Error> {
    let stack = Stack::provide(stack, &requester(frontend, &*signals::catch_interrupts()?))?;
    let (names, launcher) = (names(output, &scenario.name), stack.launcher().ok());
    Ok(c::export(
        scenario,
        &Recipe::new(names, stack.wrapper(), launcher.as_ref(), scenario.plan.ranks),
    ))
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

/// Writes a trace to a file or to standard output, and returns warnings of what the format has lost.
pub fn trace(
    trace: &Trace,
    format: Format,
    path: Option<&Path>,
    force: bool,
) -> Result<Vec<String>, Error> {
    let mut exporter = Exporter::new(trace);
    let mut whole = |output: &mut dyn Write| match format {
        Format::Trace => trace.write_canonical(output),
        Format::Simgrid => {
            (0..trace.ranks()).try_for_each(|rank| exporter.write(rank, &mut *output))
        }
    };
    match path {
        None => match whole(&mut io::stdout().lock()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                return Err(Error::Usage(format!("can't write the trace: {error}")));
            }
            _ => {}
        },
        Some(path) if format == Format::Trace || path.starts_with("/dev") => {
            output::stream(path, force, whole)?
        }
        Some(index) => {
            let mut folder = index.as_os_str().to_owned();
            folder.push("_files");
            let files = (0..trace.ranks())
                .map(|rank| Path::new(&folder).join(format!("rank-{rank}.txt")))
                .collect_vec();
            files
                .iter()
                .map(PathBuf::as_path)
                .chain([index])
                .try_for_each(|path| output::check_free(path, force))?;
            fs::create_dir_all(&folder).map_err(|error| output::refusal(folder.as_ref(), error))?;
            for (rank, file) in (0..).zip(&files) {
                output::stream(file, force, |output| exporter.write(rank, output))?;
            }
            // As SimGrid writes them, its paths start from the current directory.
            output::stream(index, force, |output| {
                files.iter().try_for_each(|file| writeln!(output, "{}", file.display()))
            })?;
        }
    }
    Ok(exporter.losses.described().chain(trace.guesses.described()).collect())
}

/// Finds out before a run whether its trace can be written. An earlier trace is replaced, unless it is the
/// `subject`.
pub fn check_trace_destination(path: &Path, subject: Option<&Path>) -> Result<(), Error> {
    let is_spare = |found: &fs::Metadata| {
        found.is_file() && (found.len() == 0 || trace::format_of(path) == Some(Format::Trace))
    };
    let directory = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(".".as_ref());
    let problem = match fs::symlink_metadata(path) {
        Ok(_) if subject.is_some_and(|it| it.canonicalize().ok() == path.canonicalize().ok()) => {
            "it is the subject".into()
        }
        Ok(found) if !is_spare(&found) => "it is there, and is not a trace of h5repro's".into(),
        _ => match tempfile::tempfile_in(directory) {
            Ok(_) => return Ok(()),
            Err(error) => format!("can't write in {}: {error}", directory.display()),
        },
    };
    Err(Error::Usage(format!("can't use --trace {}: {problem}", os::lossy(path))))
}
