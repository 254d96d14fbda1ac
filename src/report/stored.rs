//! Reads a `report.json` back.

use serde::Deserialize;

use super::bisection::Bisection;
use super::capture::Captured;
use super::exploration::Exploration;
use super::fixes::Fixes;
use super::matrix::Matrix;
use super::prose::Prose;
use super::reduction::Reduced;
use super::render::{ATTACH, SCHEMA, WATCH};
use super::suite::Suite;
use super::triage::Triage;
use super::{FileSource, Format, Report, Run};

pub enum Stored {
    Run(Box<Run>),
    Test(Suite),
    Matrix(Matrix),
    Bisect(Bisection),
    Fix(Box<Fixes>),
    Capture(Box<Captured>),
    Reduce(Box<Reduced>),
    Explore(Box<Exploration>),
    Triage(Box<Triage>),
}

/// Does the same with whichever report it is.
macro_rules! with {
    ($stored:expr, $report:ident => $body:expr) => {
        match $stored {
            Stored::Run(boxed) => {
                let $report = &**boxed;
                $body
            }
            Stored::Test($report) => $body,
            Stored::Matrix($report) => $body,
            Stored::Bisect($report) => $body,
            Stored::Fix(boxed) => {
                let $report = &**boxed;
                $body
            }
            Stored::Capture(boxed) => {
                let $report = &**boxed;
                $body
            }
            Stored::Reduce(boxed) => {
                let $report = &**boxed;
                $body
            }
            Stored::Triage(boxed) => {
                let $report = &**boxed;
                $body
            }
            Stored::Explore(boxed) => {
                let $report = &**boxed;
                $body
            }
        }
    };
}

impl Stored {
    /// Parses a `report.json`. An error completes a sentence about the file.
    pub fn read(json: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            schema: u32,
            command: String,
            h5repro: String,
        }
        let Head { schema, command, h5repro } = serde_json::from_str(json)
            .map_err(|error| format!("is no report of h5repro's: {error}"))?;
        let own = env!("CARGO_PKG_VERSION");
        if schema > SCHEMA {
            return Err(format!(
                "has schema {schema}, from h5repro {h5repro}; this is {own}, which reads up to {SCHEMA}. Upgrade h5repro"
            ));
        }
        let stored = match command.as_str() {
            Run::COMMAND | ATTACH | WATCH => serde_json::from_str(json).map(Self::Run),
            Triage::COMMAND => serde_json::from_str(json).map(Self::Triage),
            Suite::COMMAND => serde_json::from_str(json).map(Self::Test),
            Matrix::COMMAND => serde_json::from_str(json).map(Self::Matrix),
            Bisection::COMMAND => serde_json::from_str(json).map(Self::Bisect),
            Fixes::COMMAND => serde_json::from_str(json).map(Self::Fix),
            Captured::COMMAND => serde_json::from_str(json).map(Self::Capture),
            Reduced::COMMAND => serde_json::from_str(json).map(Self::Reduce),
            Exploration::COMMAND => serde_json::from_str(json).map(Self::Explore),
            _ => {
                return Err(format!(
                    "is from `{command}`, whose report h5repro {own} can't render"
                ));
            }
        };
        stored.map_err(|error| match h5repro == own {
            true => format!("is damaged: {error}"),
            false => format!("is damaged, or needs h5repro {h5repro} and not {own}: {error}"),
        })
    }

    pub fn command(&self) -> &'static str {
        with!(self, report => report.command())
    }

    pub fn prose(&self) -> Prose {
        with!(self, report => report.prose())
    }

    pub fn render(&self, format: Format, files: &dyn FileSource) -> Option<String> {
        with!(self, report => format.render(report, files))
    }
}
