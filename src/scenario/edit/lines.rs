//! Tells which of a program's lines a change to its captured scenario is about.

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use similar::{DiffOp, TextDiff};

use super::Editable;
use super::steps::{self, Path};
use crate::scenario::Source;
use crate::scenario::tree::Node;

/// The program's line for each action, by the comments that `capture` writes. One holds until the next.
#[derive(Default)]
pub struct ProgramLines(HashMap<Path, String>);

/// Each step, with the index of the line on which it starts.
fn starts(root: &Node, text: &str) -> Vec<(usize, Path)> {
    let ends = text.match_indices('\n').map(|(at, _)| at).collect_vec();
    let start = |path: Path| {
        let start = root.at(&path)?.place.start;
        Some((ends.partition_point(|&end| end < start), path))
    };
    steps::all(root).into_iter().filter_map(start).collect()
}

fn is_action(step: Option<&Node>) -> bool {
    !matches!(step.and_then(steps::verb), Some("if" | "for" | "let"))
}

impl ProgramLines {
    pub fn of(Source { text, .. }: &Source) -> Self {
        static COMMENT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"  # ([^#]+:[0-9]+)\s*$").expect("this is a pattern"));
        let (root, lines) =
            (Node::parse(text, 0).unwrap_or(Node::list(Vec::new())), text.lines().collect_vec());
        let mut last = None;
        let place = |(line, path): (usize, Path)| {
            last =
                COMMENT.captures(lines.get(line)?).map(|found| found[1].to_owned()).or(last.take());
            Some((path, last.clone()?))
        };
        Self(
            starts(&root, text)
                .into_iter()
                .filter(|(_, path)| is_action(root.at(path)))
                .filter_map(place)
                .collect(),
        )
    }

    /// The lines of the steps that differ between the scenario, as it was opened, and a changed one.
    pub fn changed(&self, before: &Editable, after: &Editable) -> Vec<String> {
        let diff = TextDiff::from_lines(&before.source.text, &after.source.text);
        let changed = diff.ops().iter().flat_map(|change| match *change {
            DiffOp::Equal { .. } => 0..0,
            DiffOp::Insert { old_index, new_index, .. } => match diff.new_slices()[new_index] {
                key if !key.starts_with(' ') => 0..1,
                // A new step stands before an old one; anything else that is new belongs to the step above.
                step if step.trim_start().starts_with("- ") => old_index..old_index + 1,
                _ => old_index.saturating_sub(1)..old_index,
            },
            DiffOp::Delete { .. } | DiffOp::Replace { .. } => change.old_range(),
        });
        let all = starts(&before.root, &before.source.text);
        let steps =
            changed.flat_map(|line| match all.partition_point(|(start, _)| *start <= line) {
                // What stands outside the steps is the default settings of files.
                0 => all
                    .iter()
                    .filter(|(_, path)| {
                        matches!(
                            before.root.at(path).and_then(steps::verb),
                            Some("create_file" | "open_file")
                        )
                    })
                    .collect_vec(),
                above => all[above - 1..]
                    .iter()
                    .find(|(_, path)| is_action(before.root.at(path)))
                    .into_iter()
                    .collect(),
            });
        steps.filter_map(|(_, path)| self.0.get(path).cloned()).unique().collect()
    }
}
