//! Replaces the names in a scenario with ones that say nothing of where it comes from.
//!
//! A name keeps its digits, its expressions and its slashes. Each run of other characters becomes letters, which are the
//! same wherever it stands. So two names that could come to the same text still can, and no others can.

use std::collections::HashMap;

use super::steps;
use crate::scenario::plan::Template;
use crate::scenario::syntax::steps::Role;
use crate::scenario::tree::{Node, Value};

/// The ends of files' names that stay.
const SUFFIXES: [&str; 4] = [".h5", ".hdf5", ".nc", ".bin"];

struct Renamer {
    keeps_lengths: bool,
    new: HashMap<String, String>,
    /// How many new runs there are of each length that is kept, or under 0 of all.
    counts: HashMap<usize, usize>,
}

pub fn neutralise(root: &mut Node, keeps_lengths: bool) {
    let mut renamer = Renamer { keeps_lengths, new: HashMap::new(), counts: HashMap::new() };
    for entry in root.entries_mut() {
        match entry.key.as_str() {
            "file" => renamer.settings(&mut entry.node),
            "datasets" => entry.node.items_mut().iter_mut().for_each(|it| renamer.settings(it)),
            "datatypes" => {
                entry.node.entries_mut().iter_mut().for_each(|it| renamer.datatype(&mut it.node))
            }
            _ => {}
        }
    }
    for path in steps::all(root) {
        let step = steps::node_at(root, &path);
        // A window's name is only the scenario's own.
        let is_action =
            !matches!(steps::verb(step), Some("if" | "for" | "let" | "allocate_window"));
        for entry in step.entries_mut().iter_mut().filter(|_| is_action) {
            match steps::first_setting(&entry.key).filter(|_| entry.node.text().is_some()) {
                Some(key) => renamer.setting(key, &mut entry.node),
                None => renamer.settings(&mut entry.node),
            }
        }
    }
}

impl Renamer {
    fn datatype(&mut self, definition: &mut Node) {
        for entry in definition.entries_mut() {
            match entry.key.as_str() {
                "compound" | "enum" => {
                    entry.node.entries_mut().iter_mut().for_each(|it| it.key = self.text(&it.key))
                }
                "tag" => entry.node = Node::plain(self.text(entry.node.text().unwrap_or_default())),
                _ => {}
            }
        }
    }

    fn settings(&mut self, settings: &mut Node) {
        settings
            .entries_mut()
            .iter_mut()
            .for_each(|entry| self.setting(&entry.key, &mut entry.node));
    }

    fn setting(&mut self, key: &str, node: &mut Node) {
        if let (Some(Role::Name), Value::Word(word)) = (steps::role_of(key), &mut node.value)
            && let Ok(mut name) = Template::try_from(word.clone())
        {
            name.parts.iter_mut().for_each(|(text, _)| *text = self.text(text));
            let suffix =
                SUFFIXES.into_iter().find(|suffix| name.tail.ends_with(suffix)).unwrap_or_default();
            // The default file is known by this name.
            if name != Template::plain(crate::scenario::DEFAULT_FILE) {
                name.tail = self.text(&name.tail[..name.tail.len() - suffix.len()]) + suffix;
            }
            *word = name.to_string();
        }
    }

    fn text(&mut self, text: &str) -> String {
        let is_kept = |byte: &u8| byte.is_ascii_digit() || *byte == b'/';
        let runs =
            text.as_bytes().chunk_by(|a, b| is_kept(a) == is_kept(b)).map(String::from_utf8_lossy);
        runs.map(|run| {
            if is_kept(&run.as_bytes()[0]) || run == "." { run.into() } else { self.run(&run) }
        })
        .collect()
    }

    fn run(&mut self, old: &str) -> String {
        let length = if self.keeps_lengths { old.len() } else { 0 };
        let letters = || {
            let count = self.counts.entry(length).or_default();
            let places = std::iter::successors(Some(*count), |rest| {
                Some(rest / 26).filter(|&rest| rest > 0)
            });
            let letters: String = places.map(|rest| char::from(b'a' + (rest % 26) as u8)).collect();
            *count += 1;
            format!("{letters:a<length$}")
        };
        self.new.entry(old.into()).or_insert_with(letters).clone()
    }
}
