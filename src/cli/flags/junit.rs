//! `--junit`

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use crate::report::{Files, Format, Report};
use crate::util::Error;
use crate::workflow::output::{is_spare, save};

#[derive(clap::Args)]
pub struct Junit {
    /// Write JUnit XML to this file too
    #[arg(long = "junit", id = "junit", value_name = "FILE")]
    pub path: Option<PathBuf>,
}

impl Junit {
    /// Finds out before a run whether its result can be written. Its directory may not be made yet.
    pub fn check(&self) -> Result<(), Error> {
        let Some(path) = &self.path else { return Ok(()) };
        let problem = match fs::metadata(path) {
            Ok(found) if found.is_dir() => "it is a directory".into(),
            Ok(found) if found.is_file() && !is_spare(path, Format::Junit) => {
                "it is there, and is not h5repro's".into()
            }
            Err(error) if error.kind() != ErrorKind::NotFound => error.to_string(),
            _ => return Ok(()),
        };
        Err(Error::Usage(format!("can't use --junit {}: {problem}", path.display())))
    }

    pub fn write(&self, report: &impl Report) -> Result<(), Error> {
        let Some(path) = &self.path else { return Ok(()) };
        // If this fails, so does the write, which says why.
        let _ = path.parent().map_or(Ok(()), fs::create_dir_all);
        let xml = Format::Junit.render(report, &Files::new()).unwrap_or_default();
        save(path, xml.as_bytes(), is_spare(path, Format::Junit))
    }
}
