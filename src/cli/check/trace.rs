//! What `check`, `export` and `run` do with traces.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::{complain, output, print};
use crate::diagnose::groups;
use crate::evidence::outcome::Outcome;
use crate::report;
use crate::report::prose::Prose;
use crate::trace::matching::{self, Defect, Wait};
use crate::trace::{self, Exporter, Format, Trace};
use crate::util::{Error, ExitStatus, os, text};

/// The most waiting ranks that get a line each.
const MAX_WAITS: usize = 16;

pub fn check(name: &str, trace: &Trace, json: bool) -> Result<ExitStatus, Error> {
    let verdict = matching::check(trace)?;
    let (outcome, summary) =
        (verdict.outcome(trace), format!("{name} {}.", verdict.summary(trace)));
    let (causes, warnings) = (verdict.possible_causes(trace), verdict.warnings(trace));
    let (waits, truncation) = match &verdict.defect {
        Some(Defect::Deadlock(waits)) => (&waits[..], None),
        Some(Defect::Truncation(truncation)) => (&[][..], Some(truncation)),
        None => (&[][..], None),
    };
    if json {
        let body = json!({
            "name": name, "format": trace.format, "ranks": trace.ranks(), "operations": trace.operations,
            "outcome": outcome, "summary": summary, "waits": waits, "truncation": truncation,
            "possible_causes": causes, "unreplayable": trace.unreplayable, "warnings": warnings,
        });
        print(&report::json("check", &body))?;
    } else {
        let sides = truncation.into_iter().flat_map(|it| {
            [(&it.sender, "sends", it.sent), (&it.receiver, "has room for", it.room)].map(
                |(spot, verb, bytes)| {
                    format!("{spot}: rank {} {verb} {}", spot.rank, text::count(bytes, "byte"))
                },
            )
        });
        let places = sides.chain(waiting(waits)).join("\n");
        let mut prose = Prose::titled(summary);
        let (ranks, size) =
            (text::count(trace.ranks(), "rank"), text::count(trace.operations, "operation"));
        prose.paragraph(format!("It has {ranks} and {size}."));
        if !places.is_empty() {
            prose.listing(&places);
        }
        causes.iter().for_each(|cause| _ = prose.remark("Possible cause", cause));
        print(&text::printable(&prose.text()))?;
        warnings.iter().for_each(|warning| complain(&format!("warning: {warning}")));
    }
    Ok(match outcome {
        Outcome::Pass => ExitStatus::Success,
        Outcome::Unusable => ExitStatus::Unusable,
        _ => ExitStatus::Failure,
    })
}

/// A line for each rank; or among many, for the first with each verb.
fn waiting(waits: &[Wait]) -> Vec<String> {
    let line = |Wait { spot, operation, waits_for }: &Wait| {
        let awaited = waits_for.iter().collect_vec();
        let awaited =
            (!awaited.is_empty()).then(|| format!(", and waits for {}", text::few_ranks(&awaited)));
        format!(
            "{spot}: rank {} is at `{}`{}",
            spot.rank,
            text::clipped(operation, 80),
            awaited.unwrap_or_default()
        )
    };
    if waits.len() <= MAX_WAITS {
        return waits.iter().map(line).collect();
    }
    let verbs = (0..)
        .zip(waits)
        .map(|(at, wait)| (at, wait.operation.split(' ').next().unwrap_or_default()));
    let lines = groups::by_key(verbs).into_iter().flat_map(|(verb, alike)| {
        let others = alike[1..].iter().map(|&at| waits[at as usize].spot.rank).collect_vec();
        let others = (!others.is_empty())
            .then(|| format!("  also at a {verb}: {}", text::few_ranks(&others)));
        [line(&waits[alike[0] as usize])].into_iter().chain(others)
    });
    lines.chain(["--json has the line of every rank.".into()]).collect()
}

/// Writes to a file or to standard output, and returns warnings of what the format has lost.
pub fn export(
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
pub fn check_destination(path: &Path, subject: Option<&Path>) -> Result<(), Error> {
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
