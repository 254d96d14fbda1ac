//! Prints steps as YAML, without what the language takes for granted.

use std::collections::HashMap;

use super::generalise::{Item, Line};
use crate::util::text;

/// What a scenario verifies.
#[derive(Clone, Copy, PartialEq)]
pub enum Verifies {
    Nothing,
    /// What is in the files at the end.
    Files,
    /// What it reads, too.
    All,
}

/// The choices in how a capture is written.
#[derive(Clone, Copy, PartialEq)]
pub struct Style {
    pub verifies: Verifies,
    /// Whether each transfer gives its object's type.
    pub repeats_types: bool,
}

struct Printer {
    lines: Vec<String>,
    style: Style,
    /// For each kind of object: how the last step that creates, opens or uses one has named it.
    last: HashMap<&'static str, String>,
    last_source: Option<String>,
}

/// Returns the lines, and whether they all had room.
pub fn steps(items: &[Item], style: Style, room: usize) -> (String, bool) {
    let mut printer = Printer { lines: Vec::new(), style, last: HashMap::new(), last_source: None };
    let is_whole = printer.list(items, 1, room);
    (printer.lines.concat(), is_whole)
}

fn condition(item: &Item) -> Option<&str> {
    match item {
        Item::Step(line) => line.condition.as_deref(),
        Item::Loop { body, .. } => {
            let shared = condition(&body[0])
                .filter(|it| body.iter().all(|item| condition(item) == Some(it)));
            // It can go around the loop unless it has a loop's variable.
            shared.filter(|it| {
                it.split(|letter: char| !letter.is_alphabetic()).all(|word| word.len() != 1)
            })
        }
    }
}

impl Printer {
    fn push(&mut self, depth: usize, line: &str) {
        self.lines.push(format!("{}{line}\n", "  ".repeat(depth)));
    }

    fn list(&mut self, items: &[Item], depth: usize, room: usize) -> bool {
        items.chunk_by(|a, b| condition(a).is_some() && condition(a) == condition(b)).all(|group| {
            let mut depth = depth;
            if self.lines.len() + 2 >= room {
                return false;
            } else if let Some(condition) = condition(&group[0]) {
                self.push(depth, &format!("- if: {condition}"));
                self.push(depth, "  then:");
                depth += 2;
            }
            group
                .iter()
                .all(|item| (self.lines.len() < room).then(|| self.item(item, depth)).is_some())
        })
    }

    /// Prints an item without its condition.
    fn item(&mut self, item: &Item, depth: usize) {
        match item {
            Item::Step(line) => self.step(line, depth),
            Item::Loop { variable, count, body } => {
                self.push(depth, &format!("- for: {variable}"));
                self.push(depth, &format!("  count: {count}"));
                self.push(depth, "  do:");
                match condition(item) {
                    Some(_) => body.iter().for_each(|item| self.item(item, depth + 2)),
                    None => _ = self.list(body, depth + 2, usize::MAX),
                }
                self.last.retain(|_, name| !name.contains('{'));
            }
        }
    }

    fn step(&mut self, line: &Line, depth: usize) {
        let (verb, mut settings) = (line.verb, line.settings.clone());
        self.drop_names(verb, &mut settings);
        let count =
            settings.iter().find(|(key, _)| *key == "count").map(|(_, value)| value.clone());
        let has_type =
            self.style.repeats_types || !(verb.starts_with("write") || verb.starts_with("read"));
        settings.retain(|(key, value)| match *key {
            "start" | "memory_start" | "dimension" => {
                value.contains(|letter| !"[0, ]".contains(letter))
            }
            "memory_count" => Some(value) != count.as_ref(),
            "type" | "shape" => has_type,
            "count" => has_type || value != "[]",
            _ => true,
        });
        let is_exempt = match verb {
            "read" | "read_attribute" => self.style.verifies != Verifies::All,
            "create_file" | "open_file" => self.style.verifies == Verifies::Nothing,
            _ => false,
        };
        if is_exempt {
            settings.push(("verify", "false".into()));
        }
        let step = match &settings[..] {
            [] => format!("- {verb}"),
            [("name" | "path" | "to" | "from", value)] => format!("- {verb}: {value}"),
            all => format!(
                "- {verb}: {{ {} }}",
                text::join(all.iter().map(|(key, value)| format!("{key}: {value}")), ", ")
            ),
        };
        match line.source.as_ref().filter(|_| line.source != self.last_source) {
            Some(source) => {
                let place =
                    source.rsplit('/').next().unwrap_or(source).replace(char::is_control, " ");
                self.push(depth, &format!("{step}    # {place}"));
                self.last_source = line.source.clone();
            }
            None => self.push(depth, &step),
        }
    }

    /// Drops the settings that name what the last step of the kind has.
    fn drop_names(&mut self, verb: &'static str, settings: &mut Vec<(&'static str, String)>) {
        let kind = match verb.split_once('_') {
            _ if verb == "flush" => "file",
            None | Some((_, "extent")) => "dataset",
            // These name all their objects, and leave the last of each kind as it is.
            Some(("delete" | "rename", _) | (_, "link" | "type" | "scale" | "multi")) => {
                let file = self.last.get("file").cloned();
                settings.retain(|(key, value)| *key != "file" || Some(value) != file.as_ref());
                self.last
                    .retain(|kind, _| !matches!((verb, *kind), ("rename_attribute", "attribute")));
                self.last.extend(
                    settings
                        .iter()
                        .filter(|it| it.0 == "file" && verb.ends_with("multi"))
                        .map(|it| ("file", it.1.clone())),
                );
                return;
            }
            Some((_, kind)) => kind,
        };
        let is_name = |key: &str| ["name", "path", "dataset", "group", "file"].contains(&key);
        let get = |wanted: &str| {
            settings.iter().find(|(key, _)| *key == wanted).map(|(_, value)| value.clone())
        };
        let Some(file) = get(if kind == "file" { "name" } else { "file" }) else { return };
        let name = text::join(
            settings.iter().filter(|(key, _)| is_name(key)).map(|(_, value)| value),
            " ",
        );
        let (is_same, is_same_file) =
            (self.last.get(kind) == Some(&name), self.last.get("file") == Some(&file));
        let may_go_unnamed = !["create", "open"].iter().any(|it| verb.starts_with(it));
        if !verb.starts_with("close") || settings.iter().any(|(key, _)| *key == "again") {
            self.last.insert(kind, name);
        }
        settings.retain(|(key, value)| match *key {
            key if is_name(key) && is_same && may_go_unnamed => false,
            "file" => !is_same_file,
            "group" => verb != "create_attribute" || value != "/",
            _ => true,
        });
    }
}
