//! Turns each command's report into each format.

use serde::Serialize;

use super::bisection::Bisection;
use super::capture::Captured;
use super::exploration::Exploration;
use super::fixes::Fixes;
use super::matrix::Matrix;
use super::prose::Prose;
use super::reduction::Reduced;
use super::suite::Suite;
use super::triage::Triage;
use super::{FileSource, Format, Run, html, junit, run_text, terminal};

/// The version of every JSON document's layout. Fields may be added without changing it.
pub const SCHEMA: u32 = 1;
/// The other commands whose report is a run's.
pub const ATTACH: &str = "attach";
pub const WATCH: &str = "watch";

/// The result of a command that has a run directory.
pub trait Report: Serialize {
    const COMMAND: &str;

    fn command(&self) -> &'static str {
        Self::COMMAND
    }

    /// The whole report, in words.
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

impl Format {
    /// A report in this format, with the `files` that it refers to; `None` if it has no such form.
    pub fn render<R: Report>(self, report: &R, files: &dyn FileSource) -> Option<String> {
        Some(match self {
            Self::Text => report.summary(),
            Self::Markdown => report.prose().markdown(),
            Self::Html => html::page(report.command(), &report.prose(), &report.picture(files)),
            Self::Json => json(report.command(), report),
            Self::Junit => junit::xml(report.junit()?),
        })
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

impl Report for Run {
    const COMMAND: &str = "run";

    fn command(&self) -> &'static str {
        match self.setting.attached {
            Some(_) => ATTACH,
            None if self.is_of_watch() => WATCH,
            None => Self::COMMAND,
        }
    }

    fn prose(&self) -> Prose {
        run_text::of(self)
    }

    fn summary(&self) -> String {
        terminal::render(self)
    }

    fn picture(&self, files: &dyn FileSource) -> html::Picture {
        html::run(self, files)
    }

    fn junit(&self) -> Option<quick_junit::TestSuite> {
        Some(junit::run(self))
    }
}

impl Report for Suite {
    const COMMAND: &str = "test";

    fn prose(&self) -> Prose {
        self.in_words()
    }

    fn summary(&self) -> String {
        self.in_brief()
    }

    fn picture(&self, _: &dyn FileSource) -> html::Picture {
        html::scenarios(self)
    }

    fn junit(&self) -> Option<quick_junit::TestSuite> {
        Some(junit::test(self))
    }
}

impl Report for Matrix {
    const COMMAND: &str = "matrix";

    fn prose(&self) -> Prose {
        self.in_words()
    }

    fn picture(&self, _: &dyn FileSource) -> html::Picture {
        html::grid(self)
    }

    fn junit(&self) -> Option<quick_junit::TestSuite> {
        Some(junit::matrix(self))
    }
}

impl Report for Bisection {
    const COMMAND: &str = "bisect";

    fn prose(&self) -> Prose {
        self.in_words()
    }

    fn picture(&self, _: &dyn FileSource) -> html::Picture {
        html::line(self)
    }
}

impl Report for Fixes {
    const COMMAND: &str = "fix";

    fn prose(&self) -> Prose {
        self.in_words()
    }

    fn summary(&self) -> String {
        self.in_brief()
    }

    fn picture(&self, _: &dyn FileSource) -> html::Picture {
        html::candidates(self)
    }
}

impl Report for Triage {
    const COMMAND: &str = "triage";

    fn prose(&self) -> Prose {
        self.in_words()
    }

    fn picture(&self, _: &dyn FileSource) -> html::Picture {
        html::claims(self)
    }
}

impl Report for Captured {
    const COMMAND: &str = "capture";

    fn prose(&self) -> Prose {
        self.in_words()
    }

    fn picture(&self, _: &dyn FileSource) -> html::Picture {
        html::likeness(self)
    }
}

impl Report for Reduced {
    const COMMAND: &str = "reduce";

    fn prose(&self) -> Prose {
        self.in_words()
    }

    fn picture(&self, _: &dyn FileSource) -> html::Picture {
        html::sizes(self)
    }
}

impl Report for Exploration {
    const COMMAND: &str = "explore";

    fn prose(&self) -> Prose {
        self.in_words()
    }

    fn summary(&self) -> String {
        self.in_brief()
    }

    fn picture(&self, files: &dyn FileSource) -> html::Picture {
        html::discoveries(self, files)
    }
}
