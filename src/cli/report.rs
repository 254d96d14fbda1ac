//! `h5repro report`

use std::path::PathBuf;

use strum::VariantArray;

use super::print::print;
use crate::report::{FileSource, Format, Stored};
use crate::util::{Error, ExitStatus, os};
use crate::workflow::bundle::{self, Bundle};
use crate::workflow::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro report split-meta.tar.gz
  h5repro report split-meta.tar.gz -o report.html
  h5repro report my-run --format markdown >> \"$GITHUB_STEP_SUMMARY\"")]
pub struct Args {
    /// The directory of any command that has made one, or a bundle
    #[arg(value_name = "RUN_DIR|BUNDLE")]
    path: PathBuf,

    /// [default: as the output's name ends, or text]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,

    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,

    /// Write this file, in place of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Replace the file if it is there
    #[arg(long, requires = "output")]
    force: bool,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let ending = args.output.as_ref().and_then(|path| path.extension());
    let by_name = Format::VARIANTS
        .iter()
        .find(|format| ending.is_some_and(|end| end.eq_ignore_ascii_case(format.extension())));
    let format = args
        .format
        .or(args.json.then_some(Format::Json))
        .or(by_name.copied())
        .unwrap_or(Format::Text);

    let (mut stored, json, source_files): (_, _, Box<dyn FileSource>) =
        if bundle::is_one(&args.path) {
            let Bundle { run, json, source_files, .. } = Bundle::open(&args.path)?;
            (Stored::Run(run.into()), json, source_files)
        } else {
            let is_report = args.path.is_file() && args.path.ends_with(Format::Json.file());
            let directory =
                if is_report { args.path.with_file_name(".") } else { args.path.clone() };
            let (stored, json) = bundle::read_report(&directory)?;
            (stored, json, Box::new(directory))
        };
    // It may have been moved since, and an archive has no files to point to.
    if let Stored::Run(run) = &mut stored {
        run.setting.directory = args.path.is_dir().then(|| os::lossy(&args.path));
        run.held = None;
    }
    let rendered =
        if format == Format::Json { Some(json) } else { stored.render(format, &*source_files) };
    let rendered = rendered.ok_or_else(|| {
        Error::Usage(format!(
            "JUnit is for run, test and matrix, and this is from {}",
            stored.command()
        ))
    })?;
    match &args.output {
        Some(path) => {
            output::save(path, rendered.as_bytes(), args.force || output::is_spare(path, format))?
        }
        None => print(&rendered)?,
    }
    Ok(ExitStatus::Success)
}
