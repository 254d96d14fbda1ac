//! What is wrong with a scenario, and where.

use std::fmt;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::text;

/// A range of bytes, numbered through all the texts of a [`Sources`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub start: usize,
    pub end: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    message: String,
    place: Option<Place>,
    help: Option<String>,
}

impl Problem {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), place: None, help: None }
    }

    /// `word` is not among the `valid` ones of its kind.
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

    /// Adds the circumstances, such as `when i is 3`.
    pub fn when(self, circumstances: impl fmt::Display) -> Self {
        Self { message: format!("{}, when {circumstances}", self.message), ..self }
    }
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
    pub fn render(&self, problem: &Problem) -> String {
        let place = problem.place.unwrap_or_default();
        let source = self.0.iter().rfind(|source| source.start <= place.start);
        let snippet = source.map(|Source { name, text, start }| {
            let within = |offset: usize| text.floor_char_boundary(offset - start);
            let span = within(place.start)..within(place.end.max(place.start));
            Snippet::source(text).path(name).annotation(AnnotationKind::Primary.span(span))
        });
        let report = Level::ERROR
            .primary_title(&problem.message)
            .elements(snippet)
            .elements(problem.help.as_ref().map(|help| Level::HELP.message(help)));
        Renderer::plain().render(&[report])
    }
}
