//! Prints a tree as YAML, laid out as the built-in scenarios are.

use serde::{Serialize, Serializer};
use serde_saphyr::{FlowMap, FlowSeq};

use super::steps::{self, BLOCKS};
use crate::scenario::tree::{Node, Value};

/// A mapping goes on one line if its keys and values have no more characters than this.
const LINE: usize = 72;

pub fn yaml(root: &Node) -> String {
    let options = serde_saphyr::ser_options! {
        compact_list_indent: false,
        yaml_12: true,
        no_lang_directive: true,
    };
    serde_saphyr::to_string_with_options(&Shown(root, Form::Lines), options)
        .expect("a tree has only text for keys")
}

/// A step in a few words, for a message.
pub fn brief(step: &Node) -> String {
    let verb = steps::verb(step).unwrap_or("let");
    let settings = step.get(verb);
    match settings.and_then(|settings| settings.text().or(settings.get("path")?.text())) {
        Some(object) => format!("{verb} {object}"),
        None => verb.into(),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// On one line, if it fits.
    Brief,
    /// Within something that is on one line.
    Inline,
    Lines,
    /// A list of steps, each on lines of its own.
    Steps,
}

struct Shown<'a>(&'a Node, Form);

/// The same, whatever is made of its brackets.
struct Bare<'a>(&'a Node, Form);

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self(node, form) = self;
        match node.value {
            _ if form != Form::Brief || length(node) > LINE => {
                Bare(node, form).serialize(serializer)
            }
            Value::List(_) => FlowSeq(Bare(node, Form::Inline)).serialize(serializer),
            Value::Map(_) => FlowMap(Bare(node, Form::Inline)).serialize(serializer),
            _ => Bare(node, form).serialize(serializer),
        }
    }
}

impl Serialize for Bare<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self(node, form) = self;
        match &node.value {
            Value::Nothing => serializer.serialize_unit(),
            Value::Word(word) => match (word.parse::<i64>(), word.parse::<bool>()) {
                (Ok(number), _) if number.to_string() == *word => number.serialize(serializer),
                (_, Ok(truth)) => truth.serialize(serializer),
                _ => word.serialize(serializer),
            },
            Value::List(items) => {
                let form = match form {
                    Form::Inline => Form::Inline,
                    Form::Steps => Form::Lines,
                    Form::Brief | Form::Lines => Form::Brief,
                };
                serializer.collect_seq(items.iter().map(|item| Shown(item, form)))
            }
            Value::Map(entries) => serializer.collect_map(entries.iter().map(|entry| {
                let form = match entry.key.as_str() {
                    _ if form != Form::Lines => form,
                    "datasets" | "allocate" | "fill" => Form::Lines,
                    key if key == "steps" || BLOCKS.contains(&key) => Form::Steps,
                    _ => Form::Brief,
                };
                (&entry.key, Shown(&entry.node, form))
            })),
        }
    }
}

fn length(node: &Node) -> usize {
    let entries = node.entries().iter().map(|entry| entry.key.len() + length(&entry.node));
    node.text().map_or(0, str::len) + entries.chain(node.items().iter().map(length)).sum::<usize>()
}
