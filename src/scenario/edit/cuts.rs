//! The ways to make a scenario smaller.

use std::collections::HashSet;

use itertools::Itertools;

use super::steps::{self, Path};
use super::{Editable, names, print, tables};
use crate::scenario::plan::expr::{Operator, RANK, Term};
use crate::scenario::plan::{self, Expr, Facts, HandleUse};
use crate::scenario::syntax::steps::Role;
use crate::scenario::tree::Node;

/// So many ranks are enough for most races. From more, ranks are cut first, since that makes all other trials faster.
const FEW_RANKS: u32 = 8;
/// The keys without which a scenario would claim other things of its data, or run otherwise.
const KEPT: [&str; 5] = ["verify", "ranks", "steps", "repeat", "timeout"];

/// One way to make a scenario smaller.
pub struct Cut {
    pub words: String,
    /// Whether a smaller cut of the same thing is offered too, which fails if this one does.
    pub has_smaller_variant: bool,
    /// Whether it leaves fewer ranks, but still several.
    pub thins_a_race: bool,
    pub(super) how: How,
}

pub(super) enum How {
    /// Replacements in lists: the first item's path, how many items go, and the new items. The last
    /// come first.
    Splice(Vec<(Path, usize, Vec<Node>)>),
    Remove(Vec<Path>),
    Set(Path, i64),
    /// Replaces the first number by the second, wherever it is in a size.
    Renumber(i64, i64),
    /// Leaves so many ranks, of which the last takes the part of this one.
    MoveRank {
        ranks: i64,
        old: i64,
    },
    /// Puts a plain type in place of each of the scenario's own.
    PlainTypes,
    /// Keeps only the row of a table that is used.
    Row(String, i64),
    Rename {
        keeps_lengths: bool,
    },
}

impl Cut {
    /// The ways to make the names neutral: short ones, or failing that ones of the same lengths.
    pub fn renamings() -> [Self; 2] {
        let ways = [
            ("make the names neutral", false),
            ("make the names neutral, and keep their lengths", true),
        ];
        ways.map(|(words, keeps_lengths)| Self::new(words.into(), How::Rename { keeps_lengths }))
    }

    pub(super) fn new(words: String, how: How) -> Self {
        Self { words, has_smaller_variant: false, thins_a_race: false, how }
    }
}

impl Editable {
    /// The cuts to try. The largest come first, and the cuts that may make a race rarer come last.
    pub fn cuts(&self) -> Vec<Cut> {
        let rows = tables::used_rows(&self.root).map(|(name, row)| {
            Cut::new(format!("keep only row {row} of {name}"), How::Row(name, row))
        });
        let first = self.last_turns().into_iter().chain(self.many_ranks()).chain(self.objects());
        let middle =
            self.runs().into_iter().chain(self.blocks()).chain(rows).chain(self.settings());
        first.chain(middle).chain(self.numbers()).collect()
    }

    /// The scenario with the cut made. `None` if the result is invalid, or has a mistake that this
    /// one lacks: it might then fail in the same way for another reason. With `keeps_order`, it
    /// must also keep the steps in which ranks wait for each other.
    pub fn cut(&self, cut: &Cut, keeps_order: bool) -> Option<Self> {
        let make = |root: &mut Node| match &cut.how {
            How::Splice(splices) => splices
                .iter()
                .for_each(|(path, old, new)| steps::splice(root, path, *old, new.clone())),
            How::Remove(paths) => paths.iter().rev().for_each(|path| remove(root, path)),
            How::Set(path, value) => *steps::node_at(root, path) = Node::plain(value),
            &How::Renumber(old, new) => each_size(root, &mut |n| if n == old { new } else { n }),
            &How::MoveRank { ranks, old } => move_rank(root, ranks, old),
            How::PlainTypes => plain_types(root),
            How::Row(name, row) => tables::keep_row(root, name, *row),
            &How::Rename { keeps_lengths } => names::neutralise(root, keeps_lengths),
        };
        let smaller = self.changed(|root| {
            make(root);
            tidy(root);
        });
        smaller.ok().filter(|smaller| {
            let [own, new] = [self, smaller].map(|editable| &editable.scenario);
            !smaller.has_warnings_beyond(self)
                && new.plan.leaves_open <= own.plan.leaves_open
                && (!keeps_order
                    || (smaller.is_as_ordered_as(self) && !smaller.has_races_beyond(self)))
                && !new.plan.steps.is_empty()
                && smaller.source.text != self.source.text
        })
    }

    /// Whether the ranks wait for each other in as many steps as in `other`. Closing a file counts
    /// only if some step reads.
    fn is_as_ordered_as(&self, other: &Self) -> bool {
        let reads =
            self.scenario.plan.hdf5_calls().filter_map(|call| call.io).any(|io| !io.is_write);
        let synchronizes = |facts: &Facts| match facts {
            Facts::Hdf5(call) => call.synchronizes && (reads || call.handle != HandleUse::Closes),
            Facts::Barrier(_) => true,
            Facts::Mpi(_) => false,
        };
        let [own, others] = [self, other].map(|editable| {
            let actions = plan::actions(&editable.scenario.plan.steps);
            actions.iter().map(|action| action.facts()).filter(synchronizes).count()
        });
        own == others
    }

    /// Puts its last turn in place of a loop of a fixed length. A program that is captured has failed in that.
    fn last_turns(&self) -> Vec<Cut> {
        let cut = |path: Path| {
            let step = self.root.at(&path)?;
            let last =
                step.get("count")?.text()?.parse::<u32>().ok().filter(|&count| count > 1)? - 1;
            let words = format!("keep only the last turn of `{}`", print::brief(step));
            Some(Cut::new(words, How::Splice(vec![(path, 1, turn(step, step.get("do")?, last))])))
        };
        steps::all(&self.root).into_iter().filter_map(cut).collect()
    }

    fn many_ranks(&self) -> Vec<Cut> {
        const MAX_TRIED: usize = 4;
        let (all, mut named) = (self.scenario.plan.ranks, Vec::new());
        steps::rewrite_all(&mut self.root.clone(), &mut |_, expr| {
            named.extend(expr.terms().filter_map(compared_rank));
            expr.clone()
        });
        let cuts = [4, FEW_RANKS].into_iter().filter(|_| all > FEW_RANKS).map(i64::from).flat_map(
            |ranks| {
                let moved = named.iter().filter(move |&&old| old >= ranks).unique().take(MAX_TRIED);
                let moved = moved.map(move |&old| {
                    (
                        format!("ranks = {ranks}, with rank {old} as the last"),
                        How::MoveRank { ranks, old },
                    )
                });
                moved.chain([(format!("ranks = {ranks}"), How::Set(vec!["ranks".into()], ranks))])
            },
        );
        cuts.map(|(words, how)| Cut { thins_a_race: true, ..Cut::new(words, how) }).collect()
    }

    fn numbers(&self) -> Vec<Cut> {
        let plan = &self.scenario.plan;
        let set = |path: &[&str], old| {
            let path: Path = path.iter().map(|&key| key.into()).collect();
            lesser(old).map(move |(new, has_smaller_variant)| Cut {
                words: format!("{} = {new}", path[path.len() - 1]),
                has_smaller_variant,
                thins_a_race: path[0] == "ranks" && new > 1,
                how: How::Set(path.clone(), new),
            })
        };
        let renumber = |old| {
            lesser(old).filter(|&(new, _)| new > 0).map(move |(new, has_smaller_variant)| Cut {
                has_smaller_variant,
                ..Cut::new(format!("sizes of {old} become {new}"), How::Renumber(old, new))
            })
        };
        let mut sizes = Vec::new();
        each_size(&mut self.root.clone(), &mut |size| {
            sizes.push(size);
            size
        });
        (plan.params.iter().flat_map(|(name, &value)| set(&["params", name], value)))
            .chain(sizes.into_iter().sorted().rev().dedup().flat_map(renumber))
            .chain(set(&["ranks"], plan.ranks.into()))
            .collect()
    }

    /// Puts one branch in place of a condition, or the first turn in place of a loop.
    fn blocks(&self) -> Vec<Cut> {
        let mut cuts = Vec::new();
        for path in steps::all(&self.root) {
            let Some(step) = self.root.at(&path) else { continue };
            for (key, body) in
                steps::BLOCKS.into_iter().filter_map(|key| Some((key, step.get(key)?)))
            {
                let words = format!("keep only the `{key}` of `{}`", print::brief(step));
                cuts.push(Cut::new(
                    words,
                    How::Splice(vec![(path.clone(), 1, turn(step, body, 0))]),
                ));
            }
        }
        cuts
    }

    /// Drops a key that has a default: from all steps, and then from each.
    fn settings(&self) -> Vec<Cut> {
        fn keys(node: &Node, path: &mut Path, found: &mut Vec<Path>) {
            let items =
                node.items().iter().enumerate().map(|(index, item)| (index.to_string(), item));
            let entries = node
                .entries()
                .iter()
                .filter(|it| !path.is_empty() || it.key != "tables")
                .collect_vec();
            for (key, child) in entries.into_iter().map(|e| (e.key.clone(), &e.node)).chain(items) {
                let is_step = path.last().is_some_and(|key| key.parse::<usize>().is_ok())
                    && path[0] == "steps";
                let is_setting = node.items().is_empty() && !is_step && !KEPT.contains(&&*key);
                path.push(key);
                found.extend(is_setting.then(|| path.clone()));
                keys(child, path, found);
                path.pop();
            }
        }
        let mut found = Vec::new();
        keys(&self.root, &mut Path::new(), &mut found);
        let by_key = found
            .iter()
            .filter(|path| path[0] == "steps")
            .cloned()
            .into_group_map_by(|path| path[path.len() - 1].clone());
        let everywhere =
            by_key.into_iter().filter(|(_, paths)| paths.len() > 1).sorted().map(|(key, paths)| {
                Cut {
                    has_smaller_variant: true,
                    ..Cut::new(format!("drop every {key}"), How::Remove(paths))
                }
            });
        let types = self
            .has("datatypes")
            .then(|| Cut::new("make every datatype plain".into(), How::PlainTypes));
        let each = found
            .into_iter()
            .map(|path| Cut::new(format!("drop {}", path.join(".")), How::Remove(vec![path])));
        types.into_iter().chain(everywhere).chain(each).collect()
    }
}

/// The steps of one of a step's blocks; for a loop, as they are in this turn.
fn turn(step: &Node, block: &Node, number: u32) -> Vec<Node> {
    let mut body = block.items().to_vec();
    if let Some(variable) = step.get("for").and_then(Node::text) {
        let fixed = &mut |_, expr: &Expr| expr.substitute(variable, &number.into());
        body.iter_mut().for_each(|step| steps::rewrite(step, fixed));
    }
    body
}

/// Takes away the keys, conditions and loops that have nothing left in them, and the definitions that nothing uses.
fn tidy(root: &mut Node) {
    let is_empty =
        |node: &Node| node.text().is_none() && node.items().len() + node.entries().len() == 0;
    for path in steps::all(root).iter().rev() {
        let step = steps::node_at(root, path);
        if step.get("else").is_some_and(is_empty) {
            step.remove("else");
        }
        let is_hollow = step
            .entries()
            .iter()
            .all(|entry| ["if", "for", "count"].contains(&&*entry.key) || is_empty(&entry.node));
        match steps::verb(step).filter(|_| is_hollow) {
            Some("if" | "for" | "let") => steps::splice(root, path, 1, Vec::new()),
            Some(verb) => *step = Node::plain(verb),
            None => {}
        }
    }
    ["tables", "datatypes"].into_iter().for_each(|key| drop_unused(root, key));
    for key in ["params", "tables", "datatypes", "file", "env", "faults", "communicators", "types"]
    {
        if root.get(key).is_some_and(is_empty) {
            root.remove(key);
        }
    }
}

/// Drops the definitions under a key that neither a later one nor the rest of the scenario names.
fn drop_unused(root: &mut Node, key: &str) {
    fn add_words(node: &Node, words: &mut HashSet<String>) {
        let own = node
            .text()
            .into_iter()
            .flat_map(|text| text.split(|it: char| !it.is_alphanumeric() && it != '_'));
        words.extend(own.map(String::from));
        node.entries()
            .iter()
            .map(|entry| &entry.node)
            .chain(node.items())
            .for_each(|inner| add_words(inner, words));
    }
    let (Some(definitions), mut words) = (root.get(key).cloned(), HashSet::new()) else { return };
    root.entries()
        .iter()
        .filter(|entry| entry.key != key)
        .for_each(|entry| add_words(&entry.node, &mut words));
    for entry in definitions.entries().iter().rev() {
        match words.contains(&entry.key) {
            true => add_words(&entry.node, &mut words),
            false => _ = root.entry(key).remove(&entry.key),
        }
    }
}

/// The number in `rank == N` or `rank != N`.
fn compared_rank(term: &Term) -> Option<i64> {
    let Term::Binary(left, Operator::Equal | Operator::Unequal, right) = term else { return None };
    match (&**left, &**right) {
        (Term::Name(name), &Term::Number(rank)) if name == RANK => Some(rank),
        _ => None,
    }
}

fn move_rank(root: &mut Node, ranks: i64, old: i64) {
    *root.entry("ranks") = Node::plain(ranks);
    let mut moved = |term: &Term| match term {
        Term::Binary(rank, sign, _) if compared_rank(term) == Some(old) => {
            Some(Term::Binary(rank.clone(), *sign, Term::Number(ranks - 1).into()))
        }
        _ => None,
    };
    steps::rewrite_all(root, &mut |_, expr| expr.rewrite(&mut moved));
}

fn plain_types(root: &mut Node) {
    let own = root.get("datatypes").cloned().unwrap_or(Node::list(Vec::new()));
    for path in steps::all(root) {
        for settings in
            steps::node_at(root, &path).entries_mut().iter_mut().map(|entry| &mut entry.node)
        {
            if settings.get("type").and_then(Node::text).is_some_and(|name| own.get(name).is_some())
            {
                *settings.entry("type") = Node::plain("i32");
            }
            settings.remove("memory_type");
        }
    }
}

fn remove(root: &mut Node, path: &[String]) {
    if let Some((key, parent)) = path.split_last() {
        steps::node_at(root, parent).remove(key);
    }
}

/// Changes each number in the shapes, the selections and the counts.
fn each_size(root: &mut Node, change: &mut dyn FnMut(i64) -> i64) {
    steps::rewrite_all(root, &mut |role, expr| match role {
        // An index is no size.
        _ if expr.terms().any(|term| matches!(term, Term::Item(..))) => expr.clone(),
        Role::Shape | Role::Selection | Role::Count => expr.renumber(change),
        Role::Name | Role::Address | Role::Let | Role::Condition => expr.clone(),
    });
}

/// Smaller numbers to try, from the least, and whether each is bold. Taking the first that serves,
/// again and again, is a binary search.
fn lesser(old: i64) -> impl Iterator<Item = (i64, bool)> {
    let gaps = std::iter::successors(Some(old / 2), |gap| Some(gap / 2).filter(|&gap| gap > 0));
    let all = [0, 1, 2].into_iter().chain(gaps.map(move |gap| old - gap));
    let all = all.filter(move |new| (0..old).contains(new)).sorted().dedup();
    all.map(move |new| (new, new != old - 1 && new != old - old / 2))
}
