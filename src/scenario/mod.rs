//! From YAML to a checked scenario with its plan. Nothing here touches a file or a process.
//!
//! The text becomes a `tree`, which is decoded into `syntax`. The short form is `expand`ed to steps,
//! steps are `lower`ed to a plan, and a `dry_run` tries the plan out.

pub mod c;
pub mod catalogue;
mod datatypes;
mod decode;
mod dry_run;
pub mod edit;
mod engine;
mod expand;
pub mod expect;
pub mod location;
mod lower;
mod overrides;
pub mod plan;
mod problem;
mod syntax;
#[cfg(test)]
pub mod tests;
mod tree;
mod values;

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

pub use engine::Engine;

use crate::evidence::fault::Fault;
use crate::evidence::outcome::REPEATS;
use crate::protocol::shared_state::MAX_FAULTS;
use crate::scenario::plan::{Plan, Scope, expr};
use crate::util::{Error, text};
use datatypes::Datatypes;
use decode::WordOr;
pub use dry_run::{DryRun, MemoryNeed};
use expect::Case;
pub use problem::Warning;
use problem::{Problem, Sources};
pub use syntax::schema;
use tree::Node;
pub use values::RANKS;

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

/// A scenario that has been checked, with its plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    pub name: String,
    pub description: Option<String>,
    /// A link to the report that the scenario reproduces.
    pub source: Option<String>,
    pub tags: Vec<String>,
    pub plan: Plan,
    pub dry_run: DryRun,
    pub warnings: Vec<Warning>,
    pub env: Vec<(String, String)>,
    pub faults: Vec<Fault>,
    pub repeat: u32,
    pub timeout: Duration,
    /// The first that suits the stack counts.
    pub expect: Vec<Case>,
}

/// What can be told of a scenario before it is checked.
pub struct Outline {
    pub tags: Vec<String>,
    pub params: Vec<String>,
}

/// Why a scenario was refused, with the place, ready to print.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

impl From<Invalid> for Error {
    fn from(Invalid(message): Invalid) -> Self {
        Self::Scenario(message)
    }
}

impl Scenario {
    pub fn load(source: &Source, overrides: &Overrides) -> Result<Self, Invalid> {
        let mut sources = Sources::default();
        Self::read(source, overrides, &mut sources)
            .map_err(|problem| Invalid(sources.error(&problem)))
    }

    pub fn outline(source: &Source) -> Result<Outline, Invalid> {
        let mut sources = Sources::default();
        let root = parse(source, &Overrides::default(), &mut sources)
            .map_err(|problem| Invalid(sources.error(&problem)))?;
        let tags = root.get("tags").into_iter().flat_map(|tags| tags.items().iter().chain([tags]));
        let params = root.get("params").map_or(&[][..], Node::entries);
        Ok(Outline {
            tags: tags.filter_map(Node::text).map(String::from).collect(),
            params: params.iter().map(|entry| entry.key.clone()).collect(),
        })
    }

    fn read(
        source: &Source,
        overrides: &Overrides,
        sources: &mut Sources,
    ) -> Result<Self, Problem> {
        let root = parse(source, overrides, sources)?;
        let mut written = syntax::Scenario::deserialize(&root).map_err(|p| p.at(root.place))?;

        let count = |range, what, number: &Option<_>, scope: &Scope| {
            let count = number.as_ref().map(|number| values::within(range, what, number, scope));
            count.transpose().map(|count| count.map(|count| count as u32))
        };
        let mut constants = Scope::default();
        let ranks = count(RANKS, "ranks", &written.ranks, &constants)?;
        let ranks = overrides.ranks.or(ranks).unwrap_or(DEFAULT_RANKS);
        constants.push(expr::RANKS, ranks.into());
        let params = written.params.take().unwrap_or_default();
        let params = values::params(&params, &mut constants)?;
        let tables = values::tables(&written.tables.take().unwrap_or_default(), &constants)?;
        let datatypes = Datatypes::new(&written.datatypes.take().unwrap_or_default(), &constants)?;

        let steps = steps(&mut written, &root, &constants)?;
        let file = written.file.unwrap_or_default();
        // Settings that every step overrides are checked too.
        values::access(file.settings(), &constants)?;
        let (communicators, types) =
            (written.communicators.unwrap_or_default(), written.types.unwrap_or_default());
        let definitions = lower::Definitions { communicators, types, datatypes, tables, file };
        let lowered = lower::lower(&steps, &definitions, &constants)?;
        let tables = definitions.tables;
        let lower::Lowered { communicators, steps, audits, unknown_name } = lowered;
        let on_error = written.on_error.unwrap_or_default();
        let mut plan = Plan {
            ranks,
            params,
            tables,
            communicators,
            on_error,
            steps,
            leaves_open: false,
            audits,
        };
        let dry_run::Findings { dry_run, warnings, audits } = dry_run::dry_run(&plan)?;
        unknown_name.map_or(Ok(()), Err)?;
        plan.leaves_open = dry_run.leaves_open;
        plan.audits = audits;

        let timeout = (written.timeout.as_ref())
            .map(|limit| text::parse_duration(limit).map_err(|reason| limit.problem(reason)));
        let faults = written.faults.iter().flat_map(|faults| faults.iter());
        if let Some(extra) = faults.clone().nth(MAX_FAULTS) {
            return Err(extra.problem(format!("a run has at most {MAX_FAULTS} faults")));
        }
        let case = |case| match case {
            WordOr::Word(outcome) => Case::of(outcome),
            WordOr::Long(case) => case,
        };
        Ok(Self {
            plan,
            dry_run,
            warnings: warnings.into_iter().map(|warning| sources.warning(warning)).collect(),
            env: values::env(written.env.unwrap_or_default())?,
            faults: faults
                .map(|fault| values::fault(fault, ranks, &constants))
                .collect::<Result<_, _>>()?,
            repeat: count(REPEATS, "repeat", &written.repeat, &constants)?.unwrap_or(1),
            timeout: timeout.transpose()?.unwrap_or(DEFAULT_TIMEOUT),
            name: written.name.unwrap_or_else(|| source.stem().into()),
            description: written.description.map(|text| text.trim().into()),
            source: written.source,
            tags: written.tags.map(|tags| tags.0).unwrap_or_default(),
            expect: written.expect.into_iter().flat_map(|cases| cases.0).map(case).collect(),
        })
    }
}

/// The tree, with each `--set` made.
fn parse(source: &Source, overrides: &Overrides, sources: &mut Sources) -> Result<Node, Problem> {
    let yaml = source.text.trim_start_matches('\u{feff}');
    let mut root = Node::parse(yaml, sources.add(&source.name, yaml).start)?;
    for assignment in &overrides.set {
        overrides::apply(&mut root, assignment, sources)?;
    }
    Ok(root)
}

/// Takes the steps out of a scenario of either form.
fn steps(
    written: &mut syntax::Scenario,
    root: &Node,
    constants: &Scope,
) -> Result<syntax::steps::Steps, Problem> {
    let (datasets, allocate, fill) =
        (written.datasets.take(), written.allocate.take(), written.fill.take());
    let short = (root.get("datasets").map(|node| node.place))
        .or(allocate.as_ref().map(|key| key.place()))
        .or(fill.as_ref().map(|key| key.place()));
    match (written.steps.take(), short) {
        (Some(steps), None) => Ok(steps.value),
        (Some(_), Some(place)) => {
            Err(Problem::new("this belongs to the short form, and can't stand beside `steps`")
                .at(place))
        }
        (None, Some(place)) => {
            let short = expand::Short {
                datasets: datasets.unwrap_or(place.with(Vec::new())),
                allocate: allocate.unwrap_or(place.with(Default::default())),
                fill: fill.unwrap_or(place.with(Default::default())),
            };
            expand::steps(&short, constants)
        }
        (None, None) => Err(Problem::new("a scenario needs `steps` or `datasets`").at(root.place)),
    }
}
