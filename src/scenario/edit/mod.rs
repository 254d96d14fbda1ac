//! A scenario that can be changed and written out again, for `fix` and `reduce`.
//!
//! Changes are made to the YAML tree, so the result keeps its author's form and expressions. Each
//! result is printed and loaded afresh: what is tested is the very text that the user gets.

mod additions;
mod cuts;
mod drops;
mod lines;
mod names;
mod print;
mod races;
mod repairs;
mod steps;
mod tables;
#[cfg(test)]
pub mod tests;
mod workload;

use std::collections::BTreeSet;

use super::problem::Sources;
use super::tree::{Node, Value};
use super::{Invalid, Overrides, Scenario, Source};
use crate::scenario::location::{Located, Place};
use crate::scenario::plan::{self, Action, Hdf5Call, Open, Step, Steps};
pub use cuts::Cut;
pub use lines::ProgramLines;
use races::Races;
pub use repairs::Repair;
use steps::Path;
use workload::Work;

/// A scenario together with its YAML tree, from which changed copies are made.
#[derive(Clone)]
pub struct Editable {
    pub source: Source,
    pub scenario: Scenario,
    root: Node,
}

/// A value to put at a dotted path.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub path: String,
    pub value: String,
}

impl Edit {
    pub fn new(path: impl ToString, value: impl ToString) -> Self {
        Self { path: path.to_string(), value: value.to_string() }
    }
}

/// An HDF5 step, with the place of its settings in the scenario.
pub struct Hdf5Step<'a> {
    pub call: Hdf5Call<'a>,
    /// The dotted path of its settings.
    pub path: String,
    /// How its file was last opened above it.
    pub open: &'a Open,
    /// Whether it stands under an `if`.
    pub is_conditional: bool,
}

impl Editable {
    /// Loads a scenario for editing. The overrides become part of its text, and what describes the
    /// original's failure is left out.
    pub fn open(source: &Source, overrides: &Overrides) -> Result<Self, Invalid> {
        let mut root = parse(source, overrides)?;
        for key in ["name", "description", "source", "tags", "expect"] {
            root.remove(key);
        }
        if let Some(ranks) = overrides.ranks {
            root.put_first("ranks", Node::plain(ranks));
        }
        steps::lower_case(&mut root);
        Self::print(&source.name, &root)
    }

    fn print(name: &str, root: &Node) -> Result<Self, Invalid> {
        let source = Source { name: name.into(), text: print::yaml(root) };
        let scenario = Scenario::load(&source, &Overrides::default())?;
        let root = Node::parse(&source.text, 0).expect("it has just been loaded");
        Ok(Self { source, scenario, root })
    }

    fn changed(&self, change: impl FnOnce(&mut Node)) -> Result<Self, Invalid> {
        let mut root = self.root.clone();
        change(&mut root);
        Self::print(&self.source.name, &root)
    }

    pub fn edited(&self, edits: &[Edit]) -> Result<Self, Invalid> {
        self.changed(|root| {
            for Edit { path, value } in edits {
                *steps::node_at(root, path.split('.')) = Node::plain(value);
            }
        })
    }

    /// The scenario with more faults, as `--fault` takes them.
    pub fn with_faults(&self, faults: &[impl ToString]) -> Result<Self, Invalid> {
        self.changed(|root| {
            let own = root.remove("faults").map_or(Vec::new(), |own| match own.value {
                Value::Nothing => Vec::new(),
                Value::List(items) => items,
                _ => vec![own],
            });
            let more = faults.iter().map(|fault| Node::plain(fault.to_string()));
            let all: Vec<_> = own.into_iter().chain(more).collect();
            if !all.is_empty() {
                *root.entry("faults") = Node::list(all);
            }
        })
    }

    /// The scenario with these keys at its head, and these `--set`s made.
    pub fn titled(&self, head: &[Edit], set: &[String]) -> Result<Self, Invalid> {
        let mut root = parse(&self.source, &Overrides { ranks: None, set: set.into() })?;
        head.iter().rev().for_each(|edit| root.put_first(&edit.path, Node::plain(&edit.value)));
        Self::print(&self.source.name, &root)
    }

    /// The scenario with the name, the description and the source of `other`.
    pub fn titled_as(&self, other: &Scenario) -> Result<Self, Invalid> {
        let head = [
            ("name", Some(&other.name)),
            ("description", other.description.as_ref()),
            ("source", other.source.as_ref()),
        ];
        let head = head.into_iter().filter_map(|(key, value)| Some(Edit::new(key, value?)));
        self.titled(&head.collect::<Vec<_>>(), &[])
    }

    pub fn without(&self, keys: &[&str]) -> Result<Self, Invalid> {
        self.changed(|root| keys.iter().for_each(|key| _ = root.remove(key)))
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.at(path.split('.')).is_some_and(|node| !matches!(node.value, Value::Nothing))
    }

    /// The distinct values of a key, wherever it stands.
    pub fn values_of(&self, key: &str) -> BTreeSet<String> {
        let (mut values, mut rest) = (BTreeSet::new(), vec![&self.root]);
        while let Some(node) = rest.pop() {
            let own = node.entries().iter().filter(|entry| entry.key.eq_ignore_ascii_case(key));
            values.extend(own.map(|entry| print::yaml(&entry.node)));
            rest.extend(node.entries().iter().map(|entry| &entry.node).chain(node.items()));
        }
        values
    }

    fn has_races_beyond(&self, other: &Self) -> bool {
        Races::of(&self.scenario.plan).is_beyond(Races::of(&other.scenario.plan))
    }

    /// The actions on files and on what is in them, in the order of writing.
    pub fn hdf5_steps<'a>(&'a self) -> Vec<Hdf5Step<'a>> {
        let all = &self.scenario.plan.steps;
        let (unconditional, mut opens) = (unconditional(all), Vec::new());
        let entry = |action: Located<&'a Action>| {
            let (place, call) = (action.place(), action.value.hdf5_call()?);
            let file = call.object.file().name.outline();
            opens.extend(call.opening.map(|opening| (file.clone(), opening.open)));
            let open = opens.iter().rfind(|(name, _)| *name == file)?.1;
            let path = self.settings_of(&call, place)?;
            Some(Hdf5Step { call, path, open, is_conditional: !unconditional.contains(&place) })
        };
        plan::actions(all).into_iter().filter_map(entry).collect()
    }

    /// The dotted path of the settings of the step at `place`, in either form of scenario.
    fn settings_of(&self, call: &Hdf5Call, place: Place) -> Option<String> {
        if let Some(path) = self.step_at(place) {
            let verb = steps::verb(self.root.at(&path)?)?;
            return Some(format!("{}.{verb}", path.join(".")));
        }
        match (call.creates, call.opening.is_some()) {
            (true, true) => Some("allocate".into()),
            (true, false) => Some(self.dataset_at(place)?.join(".")),
            (false, opens_file) => (opens_file || call.io.is_some()).then(|| "fill".into()),
        }
    }

    fn step_at(&self, place: Place) -> Option<Path> {
        let is_there = |path: &Path| self.root.at(path).is_some_and(|step| step.place == place);
        steps::all(&self.root).into_iter().find(is_there)
    }

    /// The short form's entry that the action at `place` was made from.
    fn dataset_at(&self, place: Place) -> Option<Path> {
        let is_there = |entry: &Node| entry.get("path").is_some_and(|path| path.place == place);
        let index = self.root.get("datasets")?.items().iter().position(is_there)?;
        Some(vec!["datasets".into(), index.to_string()])
    }

    /// Whether `check` warns of some kind of mistake that it doesn't in `other`.
    pub fn has_warnings_beyond(&self, other: &Self) -> bool {
        let theirs = &other.scenario.warnings;
        self.scenario.warnings.iter().any(|own| theirs.iter().all(|their| their.help != own.help))
    }

    /// What has changed since `before`, in the unified format.
    pub fn diff(&self, before: &Self) -> String {
        let diff = similar::TextDiff::from_lines(&before.source.text, &self.source.text);
        diff.unified_diff().context_radius(2).to_string()
    }
}

fn parse(source: &Source, overrides: &Overrides) -> Result<Node, Invalid> {
    let mut sources = Sources::default();
    super::parse(source, overrides, &mut sources)
        .map_err(|problem| Invalid(sources.error(&problem)))
}

fn unconditional(steps: &Steps<Action>) -> Vec<Place> {
    let places = steps.iter().flat_map(|step| match &step.value {
        Step::For { steps, .. } => unconditional(steps),
        Step::Do(_) => vec![step.place()],
        Step::If { .. } | Step::Let { .. } => Vec::new(),
    });
    places.collect()
}
