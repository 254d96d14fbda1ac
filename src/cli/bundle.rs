//! `h5repro bundle`

use std::path::PathBuf;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::json;

use super::print::print;
use crate::report;
use crate::report::prose::Prose;
use crate::util::{Error, ExitStatus, os, text};
use crate::workflow::bundle::{self, Extra, ISSUE, Packed, Request, Upstream};
use crate::workflow::output;

#[derive(clap::Args)]
#[command(after_help = "It posts nothing. Examples:
  h5repro bundle my-run -o split-meta.tar.gz
  h5repro bundle my-run --for openmpi --add my-bisection --include source
  h5repro bundle my-run --include arguments --include output")]
pub struct Args {
    #[arg(value_name = "RUN_DIR")]
    directory: PathBuf,

    /// The archive to write [default: NAME-bundle.tar.gz]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Replace the file if it is there
    #[arg(long)]
    force: bool,

    /// Whose issue form ISSUE.md fills in
    #[arg(long = "for", value_name = "PROJECT", default_value = "hdf5", ignore_case = true)]
    upstream: Upstream,

    /// Add the result of bisect, fix, reduce or another command, by its directory; may be repeated
    #[arg(long, value_name = "DIR")]
    add: Vec<PathBuf>,

    /// Put in this patch for HDF5; --add must name a matrix that has tried it
    #[arg(long, value_name = "FILE", requires = "add")]
    patch: Option<PathBuf>,

    /// Put in what is left out by default; may be repeated
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    include: Vec<Extra>,

    /// Keep a variable of --env or the scenario that isn't HDF5's or MPI's; may be repeated
    #[arg(long, value_name = "NAME")]
    variable: Vec<String>,

    /// Replace this word too, such as a project's name; may be repeated
    #[arg(long, value_name = "WORD")]
    hide: Vec<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let packed = bundle::pack(&Request {
        directory: &args.directory,
        upstream: args.upstream,
        extras: &args.include,
        added: &args.add,
        patch: args.patch.as_ref(),
        variables: &args.variable,
        hidden: &args.hide,
    })?;
    let path = args.output.unwrap_or_else(|| format!("{}.tar.gz", packed.folder).into());
    output::save(&path, &packed.bytes, args.force)?;
    let (Packed { bytes, title, files, manifest, warnings, .. }, path) = (&packed, os::lossy(path));
    print(&if args.json {
        let body = json!({
            "path": path, "bytes": bytes.len(), "title": title, "files": files,
            "included": manifest.included, "withheld": manifest.withheld,
            "cut": manifest.cut, "warnings": warnings,
        });
        report::json("bundle", &body)
    } else {
        receipt(&packed, &path, &args.include).text()
    })?;
    Ok(ExitStatus::Success)
}

fn receipt(packed: &Packed, path: &str, extras: &[Extra]) -> Prose {
    let (files, size) =
        (text::count(packed.files.len(), "file"), packed.bytes.len().div_ceil(1000));
    let mut prose = Prose::titled(format!("{path} has {files}, in {size} kB. Nothing was posted."));
    prose.listing(&contents(&packed.files));
    let spared =
        packed.spared.iter().map(|name| format!(" `{name}` is too common a word, and stays."));
    let unread =
        if extras.contains(&Extra::Data) { " Nothing is replaced inside data files." } else { "" };
    prose.remark(
        "Replaced",
        &format!(
            "user, host and account names, addresses, known secrets, and directories other than the system's.{}{unread}",
            spared.format("")
        ),
    );
    prose.remark(
        "Kept",
        "the names of the program, its functions, files, datasets and variables; and the settings of HDF5 and MPI.",
    );
    for (label, all) in [
        (
            "Included on request, and may hold secrets that h5repro doesn't know:",
            &packed.manifest.included,
        ),
        ("Left out:", &packed.manifest.withheld),
        ("Cut to fit GitHub's limits:", &packed.manifest.cut),
    ] {
        prose.paragraphs((!all.is_empty()).then_some(label)).list(all.iter().cloned());
    }
    prose.notes(&packed.warnings).paragraph(format!(
        "Read it through, paste {ISSUE} into the issue, and attach the archive."
    ));
    prose.field("Title", &packed.title);
    prose.field(
        "Next",
        text::shell_line(["tar", "-xzOf", path, &format!("{}/{ISSUE}", packed.folder)]),
    );
    prose
}

/// Lists the files by directory. The files that every rank has take one name.
fn contents(files: &[String]) -> String {
    let mut directories = IndexMap::<_, Vec<_>>::new();
    for (directory, name) in
        files.iter().map(|path| path.rsplit_once('/').unwrap_or((".", path))).sorted()
    {
        let of_a_rank = name.strip_prefix("rank-").and_then(|rest| rest.split_once('.'));
        directories
            .entry(directory)
            .or_default()
            .push(of_a_rank.map_or(name.into(), |(_, kind)| format!("rank-*.{kind}")));
    }
    let line = |(directory, names): (&&str, &Vec<String>)| {
        let line = format!("{directory}/: {}", names.iter().unique().take(40).join(", "));
        textwrap::fill(
            &line,
            textwrap::Options::new(96)
                .subsequent_indent("    ")
                .word_splitter(textwrap::WordSplitter::NoHyphenation),
        )
    };
    directories.iter().map(line).join("\n")
}
