//! What a command found. Each report's type is its `report.json`, field for field, and all other
//! formats are made from that; so a stored report can be rendered again anywhere.

pub mod account;
pub mod bisection;
pub mod exploration;
mod files;
pub mod fixes;
mod html;
pub mod inquiry;
mod junit;
pub mod matrix;
pub mod prose;
pub mod reduction;
mod run;
mod shortfall;
mod stored;
pub mod suite;
mod terminal;
#[cfg(test)]
pub mod tests;
mod time;

use serde::Serialize;

pub use files::{FileSource, Files, is_inside};
use prose::Prose;
pub use run::{
    Attachment, BacktraceFile, BundleComparison, Finding, Held, HeldRank, Recorded, Run, Setting,
    Stack, State, Subject, Trial,
};
pub use stored::Stored;

/// The version of every JSON document's layout. Fields may be added without changing it.
const SCHEMA: u32 = 1;

/// A scenario's name in the run directory.
pub const SCENARIO_FILE: &str = "scenario.yaml";
/// The same for a C file, or a scenario's C.
pub const C_FILE: &str = "program.c";
/// And for a trace, whose replayer is then the C file.
pub const TRACE_FILE: &str = "trace.txt";

pub trait Report: Serialize {
    const COMMAND: &str;

    fn command(&self) -> &'static str {
        Self::COMMAND
    }

    /// All of it, in words.
    fn prose(&self) -> Prose;

    /// What ends the command in a terminal.
    fn summary(&self) -> String {
        self.prose().text()
    }

    fn picture(&self, files: &dyn FileSource) -> html::Picture;

    fn junit(&self) -> Option<quick_junit::TestSuite> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::VariantArray)]
pub enum Format {
    /// The summary for a terminal
    Text,
    #[value(alias = "md")]
    Markdown,
    Html,
    Json,
    /// XML, for `run`, `test` and `matrix`
    Junit,
}

impl Format {
    /// Those that a run directory has.
    pub const SAVED: [Self; 3] = [Self::Json, Self::Markdown, Self::Html];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Text => "txt",
            Self::Markdown => "md",
            Self::Html => "html",
            Self::Json => "json",
            Self::Junit => "xml",
        }
    }

    pub fn file(self) -> String {
        format!("report.{}", self.extension())
    }

    /// `None` if such a report has no such form. The `files` has the files that it refers to.
    pub fn render<R: Report>(self, report: &R, files: &dyn FileSource) -> Option<String> {
        Some(match self {
            Self::Text => report.summary(),
            Self::Markdown => report.prose().markdown(),
            Self::Html => html::page(report.command(), &report.prose(), &report.picture(files)),
            Self::Json => json(report.command(), report),
            Self::Junit => junit::xml(report.junit()?),
        })
    }

    /// Whether a file that starts like this is one of h5repro's reports in this format.
    pub fn has_made(self, start: &str) -> bool {
        match self {
            Self::Html => start.contains(r#"<meta name="generator" content="h5repro">"#),
            Self::Junit => start.contains(r#"<testsuites name="h5repro""#),
            Self::Text | Self::Markdown | Self::Json => false,
        }
    }
}

/// The JSON document for any command's result.
pub fn json(command: &str, body: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Document<'a, T> {
        schema: u32,
        command: &'a str,
        h5repro: &'a str,
        #[serde(flatten)]
        body: T,
    }
    let document = Document { schema: SCHEMA, command, h5repro: env!("CARGO_PKG_VERSION"), body };
    serde_json::to_string_pretty(&document).expect("reports have only text for keys") + "\n"
}
