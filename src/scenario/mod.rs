//! From YAML to a checked scenario with its plan. Nothing here touches a file or a process.

pub mod catalogue;
mod check;
mod decode;
mod expand;
mod overrides;
mod problem;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use crate::outcome::Expectation;
use crate::plan::{Plan, Scope};
use crate::text;
pub use check::{RANKS, REPEATS};
use decode::WordOr;
use problem::{Problem, Sources};
use tree::Node;

pub const DEFAULT_RANKS: u32 = 2;
const DEFAULT_FILE: &str = "data.h5";
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// A scenario's text, and the name of its file.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn stem(&self) -> &str {
        Path::new(&self.name).file_stem().and_then(|stem| stem.to_str()).unwrap_or("scenario")
    }
}

/// What the command line changes in a scenario.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub ranks: Option<u32>,
    /// Each is `NAME=VALUE`.
    pub set: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    pub name: String,
    pub description: Option<String>,
    /// A link to the report that the scenario reproduces.
    pub source: Option<String>,
    pub plan: Plan,
    pub datasets: u64,
    pub repeat: u32,
    pub timeout: Duration,
    pub expect: Option<Expectation>,
}

/// Why a scenario was refused, with the place, ready to print.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

impl Scenario {
    pub fn load(source: &Source, overrides: &Overrides) -> Result<Self, Invalid> {
        let mut sources = Sources::default();
        Self::read(source, overrides, &mut sources)
            .map_err(|problem| Invalid(sources.render(&problem)))
    }

    fn read(
        source: &Source,
        overrides: &Overrides,
        sources: &mut Sources,
    ) -> Result<Self, Problem> {
        let yaml = source.text.trim_start_matches('\u{feff}');
        let mut root = Node::parse(yaml, sources.add(&source.name, yaml).start)?;
        for assignment in &overrides.set {
            overrides::apply(&mut root, assignment, sources)?;
        }
        let written = syntax::Scenario::deserialize(&root).map_err(|p| p.at(root.place))?;

        let mut scope = Scope::default();
        let count = |range, what, number: &Option<_>, scope: &Scope| {
            let count = number.as_ref().map(|number| check::within(range, what, number, scope));
            count.transpose().map(|count| count.map(|count| count as u32))
        };
        let ranks = count(RANKS, "ranks", &written.ranks, &scope)?;
        let ranks = overrides.ranks.or(ranks).unwrap_or(DEFAULT_RANKS);
        scope.push("ranks", ranks.into());
        let params = check::params(&written.params, &mut scope)?;
        let file = written.file.name.as_ref().map(check::file_name).transpose()?;
        let timeout = (written.timeout.as_ref())
            .map(|limit| text::parse_duration(limit).map_err(|reason| limit.problem(reason)));

        Ok(Self {
            datasets: check::datasets(&written.datasets, &mut scope)?,
            plan: Plan {
                ranks,
                params,
                file: file.unwrap_or_else(|| DEFAULT_FILE.into()),
                on_error: written.on_error,
                steps: expand::steps(&written, &scope)?,
            },
            repeat: count(REPEATS, "repeat", &written.repeat, &scope)?.unwrap_or(1),
            timeout: timeout.transpose()?.unwrap_or(DEFAULT_TIMEOUT),
            name: written.name.unwrap_or_else(|| source.stem().into()),
            description: written.description.map(|text| text.trim().into()),
            source: written.source,
            expect: written.expect.map(|expect| match expect {
                WordOr::Word(outcome) => Expectation { outcome: Some(outcome), allow: Vec::new() },
                WordOr::Long(expectation) => expectation,
            }),
        })
    }
}
