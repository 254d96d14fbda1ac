//! What is wrong with a scenario, and where.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::evidence::mistake::Rule;
use crate::scenario::location::{Located, Place};
use crate::util::text;

/// An error or a warning about a scenario, before it is laid out around its place.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    message: String,
    place: Option<Place>,
    help: Option<String>,
    rule: Option<Rule>,
}

impl Problem {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), place: None, help: None, rule: None }
    }

    /// The error that `word` is not among the `valid` ones of its kind.
    pub fn unknown<'a>(kind: &str, word: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        let valid: Vec<_> = valid.into_iter().collect();
        let help = text::nearest(word, valid.iter().copied())
            .map(|near| format!("did you mean `{near}`? Valid here: {}", valid.join(", ")));
        Self { help, ..Self::new(format!("unknown {kind} `{word}`")) }
    }

    /// Gives the problem a place, unless it has a more exact one already.
    pub fn at(mut self, place: Place) -> Self {
        self.place.get_or_insert(place);
        self
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Names the rule under which a run would report it.
    pub fn breaking(self, rule: Rule) -> Self {
        Self { rule: Some(rule), ..self }
    }

    /// Adds the circumstances, such as `when i is 3`.
    pub fn given(self, circumstances: impl fmt::Display) -> Self {
        Self { message: format!("{}, {circumstances}", self.message), ..self }
    }

    pub fn place(&self) -> Option<Place> {
        self.place
    }
}

impl<T> Located<T> {
    pub fn problem(&self, message: impl fmt::Display) -> Problem {
        Problem::new(message).at(self.place())
    }
}

/// Something that can be run, and is likely to go wrong. Ready to print.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Warning {
    pub rule: Option<Rule>,
    pub message: String,
    pub help: Option<String>,
    /// `FILE:LINE:COLUMN`.
    pub place: String,
    /// All of that, with a picture.
    #[serde(skip)]
    pub shown: String,
}

/// The texts that a scenario is made from: its file, and each `--set`.
#[derive(Default)]
pub struct Sources(Vec<Source>);

struct Source {
    name: String,
    text: String,
    start: usize,
}

impl Sources {
    /// Returns the place of the whole text.
    pub fn add(&mut self, name: &str, text: &str) -> Place {
        let start = (self.0.last()).map_or(0, |last| last.start + last.text.len() + 1);
        self.0.push(Source { name: name.into(), text: text.into(), start });
        Place { start, end: start + text.len() }
    }

    /// The problem as a compiler would put it, with its line, column and a picture.
    pub fn error(&self, problem: &Problem) -> String {
        self.render(Level::ERROR, problem)
    }

    pub fn warning(&self, problem: Problem) -> Warning {
        let place = self.find(&problem).map(|(Source { name, text, .. }, span)| {
            let lines: Vec<_> = text[..span.start].split('\n').collect();
            let column = lines.last().map_or(0, |line| line.chars().count()) + 1;
            format!("{name}:{}:{column}", lines.len())
        });
        let shown = self.render(Level::WARNING, &problem);
        Warning {
            rule: problem.rule,
            message: problem.message,
            help: problem.help,
            place: place.unwrap_or_default(),
            shown,
        }
    }

    fn find(&self, problem: &Problem) -> Option<(&Source, Range<usize>)> {
        let place = problem.place.unwrap_or_default();
        let source = self.0.iter().rfind(|source| source.start <= place.start)?;
        let within = |offset: usize| source.text.floor_char_boundary(offset - source.start);
        Some((source, within(place.start)..within(place.end.max(place.start))))
    }

    fn render(&self, level: Level, problem: &Problem) -> String {
        let snippet = self.find(problem).map(|(Source { name, text, .. }, span)| {
            Snippet::source(text).path(name).annotation(AnnotationKind::Primary.span(span))
        });
        let title = level.primary_title(&problem.message);
        let report = (problem.rule.iter().fold(title, |title, rule| title.id(rule.to_string())))
            .elements(snippet)
            .elements(problem.help.as_ref().map(|help| Level::HELP.message(help)));
        Renderer::plain().render(&[report])
    }
}
