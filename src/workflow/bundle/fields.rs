//! The fields of a report that go into a bundle, and what is kept of each. A field that isn't listed
//! here is left out, unless it has only numbers.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::command;
use super::filter::{Filter, Program};
use crate::evidence::outcome::Outcome;
use crate::report::matrix::STACK;
use crate::system::platform;
use crate::system::privacy::{self, diagnostics};
use crate::util::text;

/// How the recorder names the communicator that HDF5 has made for a file.
const COMMUNICATOR: &str = "the communicator of ";

/// What a field holds. In a list, each item does.
#[derive(Clone, Copy, PartialEq)]
enum Field {
    /// More fields.
    Fields,
    /// A name, a word that h5repro defines, or code.
    Name,
    /// What a scenario's author or the system says.
    Text,
    /// The same, with version numbers in it.
    Version,
    /// A sentence of h5repro's. Any further lines are quoted output.
    Sentence,
    /// Part of a finding's explanation: h5repro's words, or quoted output.
    Explanation,
    /// What the program or the launcher has said.
    Output,
    /// Why `fix` rejected a change. For an error, what is in parentheses may be quoted output.
    Reason,
    Path,
    /// A path in the run directory, of which the bundle has only the trials and the stack's files.
    Place,
    /// What a call is on: a file, a communicator, or an object in an HDF5 file.
    Object,
    Dataset,
    Stack,
    CommandLine,
    /// A command of h5repro's, quoted for a shell.
    ShellLine,
    Launcher,
    Arguments,
    Assignment,
    Variables,
    Axes,
    /// A map from settings to the values that `fix` tried.
    Changes,
}

fn field(parent: &str, name: &str, value: &Value) -> Option<Field> {
    use Field::*;
    let has_fields = value.is_object() || value.get(0).is_some_and(Value::is_object);
    Some(match (parent, name) {
        (_, "axes") => Axes,
        (_, "changes") => Changes,
        (
            _,
            "subject" | "counts" | "failure_rate" | "rate" | "expect" | "stack" | "platform"
            | "hdf5" | "mpi" | "attached" | "faults" | "bundle" | "trace" | "hdf5_time" | "trials"
            | "findings" | "first_difference" | "sides" | "groups" | "frames" | "timeline"
            | "calls" | "damage" | "ends" | "hosts" | "backtraces" | "unreplayable" | "original"
            | "boundaries" | "before" | "after" | "points" | "fixes" | "rejected" | "unproved"
            | "cells" | "comparisons" | "scenarios" | "probes" | "repeated" | "mistakes",
        )
        | ("unreplayable", _)
            if has_fields =>
        {
            Fields
        }
        ("subject", "description" | "source") => Text,
        ("trials", "job") => Path,
        ("subject", "arguments") => Arguments,
        ("subject", "set") => Assignment,
        ("stack", "name") | (_, "stacks") => Stack,
        ("stack", "launcher") => Launcher,
        ("rejected", "reason") => Reason,
        ("findings", "cause" | "observed") => Explanation,
        ("findings", "exception" | "last_output") => Output,
        ("damage", "dataset") => Dataset,
        ("damage", "expected" | "found") => Name,
        ("backtraces", "path") | (_, "directory" | "data" | "files") => Place,
        (
            _,
            "command" | "h5repro" | "outcome" | "expected" | "allow" | "state" | "engine" | "kind"
            | "signature" | "name" | "host" | "hosts" | "fault" | "also_with" | "blame" | "call"
            | "cause_kind" | "library_call" | "hdf5_call" | "mpi_call" | "within" | "function"
            | "build_id" | "offset" | "shape" | "differs_in" | "stage" | "unit" | "commit" | "diff"
            | "text" | "in_a_program" | "rule" | "severity",
        ) => Name,
        (_, "hardware" | "network" | "file_system" | "error" | "ended" | "first") => Text,
        (_, "hdf5" | "mpi" | "os" | "compiler" | "package") => Version,
        (
            _,
            "summary" | "notes" | "warnings" | "problem" | "label" | "trigger" | "cuts" | "caveats"
            | "unsupported" | "capture_problem" | "mistake" | "consequence" | "correction",
        ) => Sentence,
        (
            _,
            "subject" | "file" | "source" | "line" | "lines" | "module" | "hdf5_library"
            | "mpi_library" | "path" | "scenario" | "c",
        ) => Path,
        (_, "object") => Object,
        (_, "command_line") => CommandLine,
        (_, "repeat_with" | "next") => ShellLine,
        (_, "env" | "variables") => Variables,
        _ => return None,
    })
}

fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn has_only_numbers(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(has_only_numbers),
        other => !other.is_string() && !other.is_object(),
    }
}

/// Whether these fields are about a call on a dataset or the like, whose name is no file's.
fn is_inside_hdf5(fields: &Map<String, Value>) -> bool {
    call(fields)
        .strip_prefix("H5")
        .is_some_and(|rest| rest.starts_with(['A', 'D', 'G', 'L', 'O', 'T']))
}

/// Whether they are about a call that takes any object of HDF5's, such as `H5Fflush`.
fn is_ambiguous(fields: &Map<String, Value>) -> bool {
    call(fields).starts_with("H5") && !["H5Fcreate", "H5Fopen", "H5Fclose"].contains(&call(fields))
}

fn call(fields: &Map<String, Value>) -> &str {
    fields.get("call").and_then(Value::as_str).unwrap_or("")
}

/// What the fields of reports tell about the words in their sentences and logs.
#[derive(Default)]
pub struct Vocabulary {
    pub directories: BTreeSet<String>,
    /// Datasets and versions, which may look like paths and addresses.
    pub kept: BTreeSet<String>,
}

impl Vocabulary {
    /// Adds the value of the field `parent`, or with no name a whole report.
    pub fn add(&mut self, parent: &str, value: &Value) {
        value.as_array().into_iter().flatten().for_each(|item| self.add(parent, item));
        let Some(fields) = value.as_object() else { return };
        for (name, value) in fields {
            let texts = strings(value);
            let directory = |path: &str| Some(path.rsplit_once('/')?.0.to_owned());
            match field(parent, name, value) {
                Some(Field::Fields) => self.add(name, value),
                Some(Field::Version) => {
                    self.kept.extend(texts.iter().flat_map(|text| privacy::lookalikes(text)))
                }
                Some(Field::Dataset) => self.kept.extend(texts),
                Some(Field::Object) if is_inside_hdf5(fields) => self.kept.extend(texts),
                Some(Field::Object) if is_ambiguous(fields) => {}
                Some(Field::Object | Field::Path) => self.directories.extend(
                    texts
                        .iter()
                        .filter_map(|text| directory(text.trim_start_matches(COMMUNICATOR))),
                ),
                Some(Field::Variables) => {
                    let paths = texts.iter().flat_map(|text| text.split(':'));
                    self.directories
                        .extend(paths.filter(|it| it.starts_with('/')).filter_map(directory))
                }
                _ => {}
            }
        }
    }
}

/// Takes out of a report all that isn't known to be safe, and scrubs the rest.
pub fn keep_safe(report: &mut Value, filter: &Filter, program: Program) {
    Walk { filter, program }.fields("", report)
}

struct Walk<'a> {
    filter: &'a Filter<'a>,
    program: Program,
}

/// What a field's neighbours say about it.
struct Context {
    outcome: Option<Outcome>,
    summary: String,
    has_groups: bool,
    has_cause_kind: bool,
    is_inside_hdf5: bool,
}

impl Walk<'_> {
    fn fields(&self, parent: &str, value: &mut Value) {
        value.as_array_mut().into_iter().flatten().for_each(|item| self.fields(parent, item));
        let Some(fields) = value.as_object_mut() else { return };
        let context = Context {
            outcome: fields.get("outcome").and_then(|it| serde_json::from_value(it.clone()).ok()),
            summary: fields.get("summary").and_then(Value::as_str).unwrap_or("").into(),
            has_groups: fields.get("groups").is_some_and(|groups| groups.get(0).is_some()),
            has_cause_kind: fields.get("cause_kind").is_some_and(Value::is_string),
            is_inside_hdf5: is_inside_hdf5(fields),
        };
        fields.retain(|name, value| match field(parent, name, value) {
            _ if has_only_numbers(value) => true,
            Some(Field::Fields) => {
                self.fields(name, value);
                true
            }
            Some(field) => self.value(field, value, &context).map(|safe| *value = safe).is_some(),
            None => false,
        });
    }

    /// What is safe of a value; `None` if it doesn't have the field's form.
    fn value(&self, field: Field, value: &Value, context: &Context) -> Option<Value> {
        let Self { filter, program } = *self;
        Some(match (field, value) {
            (Field::CommandLine, _) => command::own(&strings(value), filter, program).into(),
            (Field::Launcher, _) => command::launcher(&strings(value), filter).into(),
            (Field::Arguments, _) => command::arguments(&strings(value), filter, program).into(),
            (Field::Variables, Value::Array(pairs)) => {
                Value::from_iter(pairs.iter().filter_map(|pair| {
                    let [name, value] = strings(pair).try_into().ok()?;
                    Some(vec![filter.scrubber.code(&name), filter.variable(&name, &value)?])
                }))
            }
            (Field::Axes, Value::Object(axes)) => {
                Value::from_iter(axes.iter().map(|(name, value)| {
                    (filter.scrubber.code(name), self.axis(name, value.as_str().unwrap_or("")))
                }))
            }
            (Field::Changes, Value::Object(changes)) => {
                let change = |(name, value): (&String, &Value)| {
                    Some((filter.scrubber.code(name), self.value(field, value, context)?))
                };
                Value::from_iter(changes.iter().filter_map(change))
            }
            (_, Value::Array(items)) => {
                Value::from_iter(items.iter().filter_map(|item| self.value(field, item, context)))
            }
            (_, Value::String(text)) => self.text(field, text, context)?.into(),
            (_, Value::Object(_)) => return None,
            (_, number) => number.clone(),
        })
    }

    fn text(&self, field: Field, text: &str, context: &Context) -> Option<String> {
        let (filter, scrubber) = (self.filter, &self.filter.scrubber);
        Some(match field {
            Field::Name | Field::Dataset => scrubber.code(text),
            Field::Text | Field::Version | Field::Changes => scrubber.text(text),
            Field::Sentence => self.sentence(text, true),
            Field::Explanation => self.sentence(text, self.is_own(text, context)),
            Field::Output => self.sentence(text, false),
            Field::Reason => match text.split_once(" (") {
                Some((verdict, _))
                    if context.outcome == Some(Outcome::Error)
                        && self.program != Program::Own
                        && !filter.admits(super::Extra::Output) =>
                {
                    scrubber.text(verdict)
                }
                _ => self.sentence(text, true),
            },
            Field::Path => scrubber.path(text),
            Field::Place => match text.split('/').next() {
                Some("trials" | platform::DIRECTORY) => scrubber.code(text),
                _ => String::new(),
            },
            Field::Object if context.is_inside_hdf5 => scrubber.code(text),
            Field::Object => match text.strip_prefix(COMMUNICATOR) {
                Some(file) => COMMUNICATOR.to_owned() + &scrubber.path(file),
                None => scrubber.path(text),
            },
            Field::Stack => command::paths(text, filter),
            Field::ShellLine => {
                let words = shlex::split(text).unwrap_or_default();
                text::shell_line(command::own(&words, filter, self.program))
            }
            Field::Assignment => command::assignment(text, filter, self.program),
            Field::Fields
            | Field::CommandLine
            | Field::Launcher
            | Field::Arguments
            | Field::Variables
            | Field::Axes => return None,
        })
    }

    /// Treats its lines as output, except the first if that is known to be h5repro's.
    fn sentence(&self, text: &str, starts_own: bool) -> String {
        let mut lines = diagnostics::of_program(text);
        lines.iter_mut().take(1).for_each(|(_, is_safe)| *is_safe |= starts_own);
        self.filter.scrubber.text(&self.filter.output(&lines))
    }

    /// Whether an explanation is known not to be the output of the user's program, a hook or the launcher. A finding with
    /// no `cause_kind` may be from a version that gave output as a cause.
    fn is_own(&self, text: &str, context: &Context) -> bool {
        let quotes_nothing = match context.outcome {
            Some(Outcome::Hang | Outcome::Crash | Outcome::Timeout) => true,
            // With no groups, it may quote the launcher.
            Some(Outcome::Error) => self.program == Program::Own && context.has_groups,
            _ => false,
        };
        context.has_cause_kind || quotes_nothing || context.summary.contains(text)
    }

    fn axis(&self, name: &str, value: &str) -> String {
        let shown = match name {
            STACK => Some(command::paths(value, self.filter)),
            "ranks" if value.parse::<u32>().is_ok() => Some(value.into()),
            _ => (self.filter.variable(name, value))
                .or_else(|| self.filter.setting(name, value, self.program)),
        };
        shown.unwrap_or_else(|| self.filter.numbered(value))
    }
}
