//! Decides what goes into a bundle of output, values and variables, and notes what it has met.

use std::cell::RefCell;
use std::collections::BTreeSet;

use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::Value;

use super::{Extra, Request, fields};
use crate::inspect::backtrace::listing;
use crate::report::{SCENARIO_FILE, Subject, TRACE_FILE};
use crate::system::privacy::{Private, Scrubber, WITHHELD};
use crate::util::text;

/// An argument of this length is looked for in the output. A shorter one is found in all sorts of text.
const DISTINCTIVE: usize = 5;

/// Whose program the ranks ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// h5repro's, for a scenario or a trace. It has no arguments, and prints only about HDF5 and MPI.
    Own,
    SourceFile,
    Command,
}

impl Program {
    pub fn of(subject: &Subject) -> Self {
        match subject.file.as_deref() {
            Some(SCENARIO_FILE | TRACE_FILE) => Self::Own,
            _ if subject.source_file().is_some() => Self::SourceFile,
            _ => Self::Command,
        }
    }
}

pub struct Filter<'a> {
    pub request: &'a Request<'a>,
    pub scrubber: Scrubber,
    /// The program's arguments that are withheld, the longest first. Its output may repeat them.
    arguments: Vec<String>,
    /// The names of the ranks' variables that are withheld.
    variables: BTreeSet<String>,
    /// The extras that the run turned out to have, whether they were asked for or not.
    met: RefCell<BTreeSet<Extra>>,
    /// The values that have been given a number.
    numbered: RefCell<IndexSet<String>>,
}

impl<'a> Filter<'a> {
    /// Makes the filter for one bundle. `reports` are all that will go in. The variables of `private` are those to
    /// withhold.
    pub fn new(
        request: &'a Request<'a>,
        mut private: Private,
        reports: &[Value],
        subject: &Subject,
    ) -> Result<Self, regex::Error> {
        let mut vocabulary = fields::Vocabulary::default();
        reports.iter().for_each(|report| vocabulary.add("", report));
        private.directories.extend(vocabulary.directories);
        let words =
            subject.arguments.iter().skip((Program::of(subject) == Program::Command).into());
        let parts = words.flat_map(|word| word.split([' ', '=']).chain([word.as_str()]));
        let parts =
            parts.filter(|part| part.len() >= DISTINCTIVE && !request.has(Extra::Arguments));
        Ok(Self {
            request,
            scrubber: Scrubber::new(&private, request.hidden, vocabulary.kept)?,
            arguments: parts
                .map(String::from)
                .sorted_by_key(|part| usize::MAX - part.len())
                .collect(),
            variables: private.variables.into_iter().map(|(name, _)| name).collect(),
            met: RefCell::default(),
            numbered: RefCell::default(),
        })
    }

    /// Notes that the run has this extra, and returns whether it goes in.
    pub fn admits(&self, extra: Extra) -> bool {
        self.met.borrow_mut().insert(extra);
        self.request.has(extra)
    }

    pub fn has_met(&self, extra: Extra) -> bool {
        self.met.borrow().contains(&extra)
    }

    /// The lines that are known to be safe, and the others if they were asked for. It isn't scrubbed yet.
    pub fn output(&self, lines: &[(&str, bool)]) -> String {
        let part = |lines: &[(&str, bool)]| {
            let text: String = lines.iter().map(|(line, _)| *line).collect();
            if lines[0].1 {
                text
            } else if self.admits(Extra::Output) {
                self.arguments.iter().fold(text, |text, argument| text.replace(argument, WITHHELD))
            } else {
                let end = if text.ends_with('\n') { "\n" } else { "" };
                format!("[h5repro: {} of output left out]{end}", text::count(lines.len(), "line"))
            }
        };
        lines.chunk_by(|one, next| one.1 == next.1).map(part).collect()
    }

    /// What may go in of gdb's backtrace. It isn't scrubbed yet.
    pub fn backtrace(&self, file: String) -> String {
        if self.admits(Extra::Values) { file } else { listing::without_values(&file) }
    }

    /// A variable's value, scrubbed; `None` if it is withheld.
    pub fn variable(&self, name: &str, value: &str) -> Option<String> {
        self.request.shows(name, value).then(|| self.scrubber.text(value))
    }

    /// What may be shown of a value of `--set`, or of one on an axis of a matrix.
    pub fn setting(&self, name: &str, value: &str, program: Program) -> Option<String> {
        let variable = name.strip_prefix("env.").unwrap_or(name);
        if name == "env" || variable != name || self.variables.contains(name) {
            self.variable(variable, value)
        } else if program == Program::Own {
            Some(self.scrubber.code(value))
        } else {
            self.argument(name, value)
        }
    }

    /// What may be shown of an argument, which comes after this flag or name.
    pub fn argument(&self, flag: &str, word: &str) -> Option<String> {
        let is_secret = crate::system::privacy::secrets::is_secrets_name(flag);
        (self.admits(Extra::Arguments) && !is_secret).then(|| self.scrubber.text(word))
    }

    /// A stand-in that tells one withheld value from another.
    pub fn numbered(&self, value: &str) -> String {
        format!("{WITHHELD}-{}", self.numbered.borrow_mut().insert_full(value.into()).0 + 1)
    }

    /// Scrubs a scenario as code, and its comments and description as prose.
    pub fn scenario(&self, yaml: &str, subject: &Subject) -> String {
        let about = subject.description.as_deref().unwrap_or("");
        let line = |line: &str| {
            let comment = format!(" {line}").find(" #").unwrap_or(line.len());
            let (code, comment) = line.split_at(comment);
            // A line of a longer description is known by its words.
            let words = code.trim().trim_matches(['"', '\'']);
            let is_prose = ["description:", "source:"].iter().any(|key| code.starts_with(key))
                || (code.starts_with(' ') && about.contains(words));
            let code = if is_prose { self.scrubber.text(code) } else { code.into() };
            code + &self.scrubber.text(comment)
        };
        // A secret can have several lines, so the whole goes first.
        self.scrubber.code(yaml).split_inclusive('\n').map(line).collect()
    }
}
