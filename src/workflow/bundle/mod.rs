//! One archive for an upstream issue: what is known to be safe of a run directory, and what a
//! maintainer needs to repeat the run without h5repro.

mod archive;
mod command;
mod evidence;
mod fields;
mod filter;
mod issue;
mod pack;
mod reproducer;
mod request;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::report::{FileSource, Files, Format, Run, SCENARIO_FILE, Stored};
use crate::scenario::edit::Editable;
use crate::scenario::{Overrides, Scenario, Source};
use crate::util::{Error, os};
pub use issue::Upstream;
pub use pack::{Packed, pack};
pub use request::{Extra, Request};

/// The version of the layout. Files and fields may be added without changing it.
const FORMAT: u32 = 1;
const MANIFEST: &str = "bundle.json";
pub const ISSUE: &str = "ISSUE.md";

type Variables = Vec<(String, String)>;

#[derive(Serialize)]
pub struct Manifest {
    format: u32,
    h5repro: String,
    /// What was put in on request.
    pub included: Vec<String>,
    /// What was left out as private, and what for its size.
    pub withheld: Vec<String>,
    pub cut: Vec<String>,
}

/// A bundle that has been read. It may have come from anyone, so nothing of it is put on a disk.
pub struct Bundle {
    name: String,
    pub source_files: Box<dyn FileSource>,
    pub run: Run,
    pub json: String,
}

/// Whether this is meant for a bundle, packed or not.
pub fn is_one(path: &Path) -> bool {
    let mut magic = [0; 2];
    // Reading from a pipe would use its content up.
    let is_gzip = path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == [0x1f, 0x8b];
    let is_so_named = [".tar.gz", ".tgz"].iter().any(|end| os::lossy(path).ends_with(end));
    is_gzip || is_so_named || path.join(MANIFEST).is_file()
}

/// The report in a directory, with its text.
pub fn read_report(directory: &Path) -> Result<(Stored, String), Error> {
    let file = directory.join(Format::Json.file());
    let json = fs::read_to_string(&file).map_err(|error| {
        Error::Usage(format!(
            "{} is no run directory: can't read {}: {error}",
            directory.display(),
            file.display()
        ))
    })?;
    let stored = Stored::read(&json)
        .map_err(|problem| Error::Usage(format!("{} {problem}", file.display())))?;
    Ok((stored, json))
}

impl Bundle {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let name = os::lossy(path);
        Self::read(path)
            .map_err(|problem| Error::Usage(format!("can't use the bundle {name}: {problem}")))
    }

    fn read(path: &Path) -> Result<Self, String> {
        let source_files: Box<dyn FileSource> = match path.is_dir() {
            true => Box::new(path.to_path_buf()),
            false => Box::<Files>::new(archive::unpack(
                File::open(path).map_err(|error| error.to_string())?,
            )?),
        };
        let whole = |file: &str| whole(&*source_files, file).ok_or(format!("it has no {file}"));
        #[derive(Deserialize)]
        struct Head {
            format: u32,
            h5repro: String,
        }
        let Head { format, h5repro } = serde_json::from_str(&whole(MANIFEST)?)
            .map_err(|error| format!("its {MANIFEST} is damaged: {error}"))?;
        if format > FORMAT {
            let own = env!("CARGO_PKG_VERSION");
            return Err(format!(
                "it has format {format}, from h5repro {h5repro}; this is {own}, which reads up to {FORMAT}. Upgrade h5repro"
            ));
        }
        let file = Format::Json.file();
        let json = whole(&file)?;
        match Stored::read(&json).map_err(|problem| format!("its {file} {problem}"))? {
            Stored::Run(run) => Ok(Self { name: os::lossy(path), source_files, run: *run, json }),
            other => Err(format!("its {file} is from `{}`, and not from a run", other.command())),
        }
    }

    pub fn file(&self, path: &str) -> Option<String> {
        whole(&*self.source_files, path)
    }

    /// Its scenario with no variables, and those that it had. `None` if its subject is a program.
    pub fn scenario(&self) -> Result<Option<(Source, Variables)>, Error> {
        if !self.run.setting.subject.is(SCENARIO_FILE) {
            return Ok(None);
        }
        let text = self.file(SCENARIO_FILE).ok_or_else(|| {
            Error::Usage(format!("can't use the bundle {}: it has no {SCENARIO_FILE}", self.name))
        })?;
        let source = Source { name: format!("{}/{SCENARIO_FILE}", self.name), text };
        let scenario = Scenario::load(&source, &Overrides::default())?;
        if scenario.env.is_empty() {
            return Ok(Some((source, Vec::new())));
        }
        let bare = Editable::open(&source, &Overrides::default())?
            .without(&["env"])?
            .titled_as(&scenario)?;
        Ok(Some((bare.source, scenario.env)))
    }
}

fn whole(source_files: &dyn FileSource, path: &str) -> Option<String> {
    source_files
        .excerpt(path, archive::MAX_UNPACKED)
        .filter(|file| file.is_whole)
        .map(|file| file.text)
}
