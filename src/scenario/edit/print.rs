//! Prints a tree as YAML, laid out as the built-in scenarios are.

use serde::{Serialize, Serializer};
use serde_saphyr::{FlowMap, FlowSeq};

use super::steps::{self, BLOCKS};
use crate::scenario::tree::{Node, Value};

/// The most characters in the keys and values of a mapping that goes on one line.
const LINE: usize = 72;

pub fn yaml(root: &Node) -> String {
    let options = serde_saphyr::ser_options! {
        compact_list_indent: false,
        yaml_12: true,
        no_lang_directive: true,
    };
    serde_saphyr::to_string_with_options(&Shown(root, Style::Lines), options)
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
enum Style {
    /// On one line, if it fits.
    Brief,
    /// Within something that is on one line.
    Inline,
    Lines,
    /// A list of steps, each on lines of its own.
    Steps,
    /// A mapping with each value on one line, however long.
    Rows,
    Row,
}

struct Shown<'a>(&'a Node, Style);

/// A node and its style, without the choice of brackets.
struct Bare<'a>(&'a Node, Style);

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self(node, style) = self;
        match node.value {
            _ if style != Style::Row && (style != Style::Brief || length(node) > LINE) => {
                Bare(node, style).serialize(serializer)
            }
            Value::List(_) => FlowSeq(Bare(node, Style::Inline)).serialize(serializer),
            Value::Map(_) => FlowMap(Bare(node, Style::Inline)).serialize(serializer),
            _ => Bare(node, style).serialize(serializer),
        }
    }
}

impl Serialize for Bare<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self(node, style) = self;
        match &node.value {
            Value::Nothing => serializer.serialize_unit(),
            Value::Word(word) => match (word.parse::<i64>(), word.parse::<bool>()) {
                (Ok(number), _) if number.to_string() == *word => number.serialize(serializer),
                (_, Ok(truth)) => truth.serialize(serializer),
                _ => word.serialize(serializer),
            },
            Value::List(items) => {
                let style = match style {
                    Style::Inline | Style::Rows | Style::Row => Style::Inline,
                    Style::Steps => Style::Lines,
                    Style::Brief | Style::Lines => Style::Brief,
                };
                serializer.collect_seq(items.iter().map(|item| Shown(item, style)))
            }
            Value::Map(entries) => serializer.collect_map(entries.iter().map(|entry| {
                let style = match entry.key.as_str() {
                    _ if style == Style::Rows => Style::Row,
                    _ if style != Style::Lines => style,
                    "tables" | "datatypes" => Style::Rows,
                    "datasets" | "allocate" | "fill" => Style::Lines,
                    key if key == "steps" || BLOCKS.contains(&key) => Style::Steps,
                    _ => Style::Brief,
                };
                (&entry.key, Shown(&entry.node, style))
            })),
        }
    }
}

fn length(node: &Node) -> usize {
    let entries = node.entries().iter().map(|entry| entry.key.len() + length(&entry.node));
    node.text().map_or(0, str::len) + entries.chain(node.items().iter().map(length)).sum::<usize>()
}
