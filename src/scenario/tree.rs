//! YAML as a tree that remembers where each value was written.
//!
//! `--set` edits this tree before it is decoded, so that a value from the command line is checked
//! like one from the file, and a mistake in either is shown in its own text.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Location, MessageFormatter, Spanned, UserMessageFormatter};

use super::problem::Problem;
use crate::scenario::location::Place;

const MAX_DEPTH: usize = 64;
const MAX_NODES: usize = 250_000;
const MAX_ALIASES: usize = 50_000;

#[derive(Clone, Debug)]
pub struct Node {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Nothing,
    /// Any scalar, as it was typed: what it means depends on where it stands.
    Word(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_place: Place,
    pub node: Node,
}

impl Node {
    /// Parses `text`, which starts at byte `start` of the sources.
    pub fn parse(text: &str, start: usize) -> Result<Self, Problem> {
        let document = Document { text, start };
        let options = serde_saphyr::options! {
            with_snippet: false,
            strict_booleans: true,
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH,
                max_nodes: MAX_NODES,
                max_aliases: MAX_ALIASES,
                max_anchors: MAX_ALIASES,
                max_merge_keys: MAX_ALIASES,
                // A hundred steps may well share one set of settings.
                enforce_alias_anchor_ratio: false,
            },
        };
        let raw = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
            let place = error.location().map(|location| document.place(location));
            Problem::new(refusal(&error)).at(place.unwrap_or(Place { start, end: start }))
        })?;
        Ok(document.node(raw))
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let entry = self.entries().iter().find(|entry| entry.key == key);
        entry.map(|entry| &entry.node)
    }

    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Word(word) => Some(word),
            _ => None,
        }
    }

    /// Follows keys and indices.
    pub fn at(&self, path: impl IntoIterator<Item = impl AsRef<str>>) -> Option<&Node> {
        path.into_iter().try_fold(self, |node, key| {
            node.get(key.as_ref()).or_else(|| node.items().get(key.as_ref().parse::<usize>().ok()?))
        })
    }
}

/// Making and changing nodes. A new one has no place.
impl Node {
    fn new(value: Value) -> Self {
        Self { place: Place::default(), value }
    }

    pub fn plain(word: impl ToString) -> Self {
        Self::new(Value::Word(word.to_string()))
    }

    pub fn list(items: Vec<Node>) -> Self {
        Self::new(Value::List(items))
    }

    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Node)>) -> Self {
        let entry =
            |(key, node): (&str, _)| Entry { key: key.into(), key_place: Place::default(), node };
        Self::new(Value::Map(entries.into_iter().map(entry).collect()))
    }

    pub fn items_mut(&mut self) -> &mut [Node] {
        match &mut self.value {
            Value::List(items) => items,
            _ => &mut [],
        }
    }

    pub fn entries_mut(&mut self) -> &mut [Entry] {
        match &mut self.value {
            Value::Map(entries) => entries,
            _ => &mut [],
        }
    }

    /// What isn't a mapping becomes an empty one.
    fn as_map(&mut self) -> &mut Vec<Entry> {
        if !matches!(self.value, Value::Map(_)) {
            self.value = Value::Map(Vec::new());
        }
        let Value::Map(entries) = &mut self.value else { unreachable!("it has been made one") };
        entries
    }

    /// The value of `key`, which is added if need be.
    pub fn entry(&mut self, key: &str) -> &mut Node {
        let entries = self.as_map();
        let at = entries.iter().position(|entry| entry.key == key).unwrap_or_else(|| {
            entries.append(Self::map([(key, Self::new(Value::Nothing))]).as_map());
            entries.len() - 1
        });
        &mut entries[at].node
    }

    pub fn put_first(&mut self, key: &str, node: Node) {
        self.remove(key);
        *self.entry(key) = node;
        self.as_map().rotate_right(1);
    }

    pub fn remove(&mut self, key: &str) -> Option<Node> {
        let at = self.entries().iter().position(|entry| entry.key == key)?;
        Some(self.as_map().remove(at).node)
    }
}

fn refusal(error: &serde_saphyr::Error) -> String {
    match error.budget_breach() {
        Some(BudgetBreach::Depth { .. }) => format!("a scenario nests at most {MAX_DEPTH} deep"),
        Some(BudgetBreach::Nodes { .. }) => {
            format!(
                "a scenario has at most {MAX_NODES} keys and values, with its aliases written out"
            )
        }
        Some(
            BudgetBreach::Aliases { .. }
            | BudgetBreach::Anchors { .. }
            | BudgetBreach::MergeKeys { .. },
        ) => {
            format!("a scenario has at most {MAX_ALIASES} each of anchors, aliases and merges")
        }
        Some(_) => "the scenario is too large, with its aliases written out".into(),
        None => format!("not valid YAML: {}", UserMessageFormatter.format_message(error)),
    }
}

struct Document<'a> {
    text: &'a str,
    start: usize,
}

impl Document<'_> {
    fn node(&self, raw: Spanned<Raw>) -> Node {
        let place = self.place(raw.defined);
        let value = match raw.value {
            Raw::Nothing => Value::Nothing,
            Raw::Word(word) => Value::Word(word),
            Raw::Meant(meaning) => {
                let typed = self.text.get(place.start - self.start..place.end - self.start);
                let is_plain = |c: char| c.is_ascii_alphanumeric() || "+-._".contains(c);
                let typed = typed.filter(|typed| !typed.is_empty() && typed.chars().all(is_plain));
                Value::Word(typed.map_or(meaning, String::from))
            }
            Raw::List(items) => Value::List(items.into_iter().map(|raw| self.node(raw)).collect()),
            Raw::Map(entries) => {
                let entry = |(key, raw): (Spanned<String>, _)| Entry {
                    key_place: self.place(key.defined),
                    key: key.value,
                    node: self.node(raw),
                };
                Value::Map(entries.into_iter().map(entry).collect())
            }
        };
        let mut node = Node { place, value };
        // A mapping without braces is pointed to by its first key.
        if let Some(first) =
            node.entries().first().filter(|first| first.key_place.start == place.start)
        {
            node.place = first.key_place;
        }
        node
    }

    fn place(&self, location: Location) -> Place {
        let span = location.span();
        let offset = span.byte_offset().map(|offset| offset as usize).unwrap_or_else(|| {
            let character = self.text.char_indices().nth(span.offset() as usize);
            character.map_or(self.text.len(), |(offset, _)| offset)
        });
        let start = self.start + offset;
        Place { start, end: start + span.byte_len().unwrap_or(0) as usize }
    }
}

/// What the YAML parser hands over.
enum Raw {
    Nothing,
    Word(String),
    /// What YAML takes for a number or a truth. It is read again from the text, since `1.10` is
    /// not the name `1.1`, nor `FALSE` the variable's value `false`.
    Meant(String),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! visit_as_meant {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Raw, E> {
            Ok(Raw::Meant(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("plain YAML")
    }

    visit_as_meant!(visit_bool: bool, visit_f64: f64, visit_i64: i64, visit_u64: u64);
    visit_as_meant!(visit_i128: i128, visit_u128: u128);

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Raw, E> {
        Ok(Raw::Word(word.into()))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Raw, E> {
        Ok(Raw::Nothing)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Raw, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Raw::Map)
    }
}
