//! The ways to make a scenario smaller.

use itertools::Itertools;

use super::steps::{self, Path};
use super::{Editable, print};
use crate::scenario::plan::{self, Expr, Facts, HandleUse, Kind, Object};
use crate::scenario::syntax::steps::Role;
use crate::scenario::tree::Node;

/// The longest list from which every run of steps may be dropped; from a longer one, only some
/// runs.
const SHORT_LIST: usize = 12;
/// The keys without which a scenario would claim other things of its data, or run otherwise.
const KEPT: [&str; 5] = ["verify", "ranks", "steps", "repeat", "timeout"];

/// One way to make a scenario smaller.
pub struct Cut {
    pub words: String,
    /// Whether a smaller cut of the same thing is offered too, which fails if this one does.
    pub has_smaller_variant: bool,
    /// Whether it leaves fewer ranks, but still several.
    pub thins_a_race: bool,
    how: How,
}

enum How {
    /// Replacements in lists: the first item's path, how many items go, and the new items. The last
    /// come first.
    Splice(Vec<(Path, usize, Vec<Node>)>),
    Remove(Path),
    Set(Path, i64),
    /// Replaces the first number by the second, wherever it is in a size.
    Renumber(i64, i64),
}

impl Cut {
    fn new(words: String, how: How) -> Self {
        Self { words, has_smaller_variant: false, thins_a_race: false, how }
    }
}

impl Editable {
    /// The cuts to try. The largest come first, and the cuts that may make a race rarer come last.
    pub fn cuts(&self) -> Vec<Cut> {
        let drops = self.last_turns().into_iter().chain(self.objects()).chain(self.runs());
        drops.chain(self.blocks()).chain(self.settings()).chain(self.numbers()).collect()
    }

    /// The scenario with the cut made. `None` if the result is invalid, or has a mistake that this
    /// one lacks: it might then fail in the same way for another reason. With `keeps_order`, it
    /// must also keep the steps in which ranks wait for each other.
    pub fn cut(&self, cut: &Cut, keeps_order: bool) -> Option<Self> {
        let make = |root: &mut Node| match &cut.how {
            How::Splice(splices) => splices
                .iter()
                .for_each(|(path, old, new)| steps::splice(root, path, *old, new.clone())),
            How::Remove(path) => remove(root, path),
            How::Set(path, value) => *steps::node_at(root, path) = Node::plain(value),
            &How::Renumber(old, new) => each_size(root, &mut |n| if n == old { new } else { n }),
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

    /// Drops all that is done to a kind of object, or to one, wherever it stands.
    fn objects(&self) -> Vec<Cut> {
        let actions = plan::actions(&self.scenario.plan.steps);
        let without = |words: String, is_dropped: &dyn Fn(&Object) -> bool| {
            let dropped = actions.iter().rev().filter(|action| {
                action.object().is_some_and(|object| object.lineage().any(is_dropped))
            });
            let paths = dropped.filter_map(|action| self.step_at(action.place()));
            let splices: Vec<_> = paths.map(|path| (path, 1, Vec::new())).collect();
            (!splices.is_empty()).then(|| Cut::new(words, How::Splice(splices)))
        };
        let kinds = [Kind::Dataset, Kind::Attribute, Kind::Group].into_iter().filter_map(|kind| {
            without(format!("drop every {kind}"), &|object| object.kind == kind)
        });
        let identity = |object: &Object| (object.kind as u8, object.label().to_string());
        let objects = actions.iter().filter_map(|action| action.object());
        let each = objects.unique_by(|object| identity(object)).filter_map(|one| {
            without(format!("drop {one}"), &|object| identity(object) == identity(one))
        });
        kinds.chain(each).collect()
    }

    /// Drops neighbouring steps, or entries of the short form's datasets, or faults.
    fn runs(&self) -> Vec<Cut> {
        let all = steps::all(&self.root);
        let lists = all.iter().map(|path| steps::split(path).0.to_vec()).unique();
        let mut cuts = Vec::new();
        for list in ["datasets", "faults"].map(|key| vec![key.into()]).into_iter().chain(lists) {
            let items = self.root.at(&list).map_or(&[][..], Node::items);
            for (first, count) in runs(items.len()) {
                let what = match (&*list[0], count) {
                    ("steps", 1) => format!("`{}`", print::brief(&items[first])),
                    ("steps", _) => format!("{count} steps from `{}`", print::brief(&items[first])),
                    (key, _) => format!("{count} of {key}"),
                };
                let path = [&list[..], &[first.to_string()]].concat();
                cuts.push(Cut::new(
                    format!("drop {what}"),
                    How::Splice(vec![(path, count, vec![])]),
                ));
            }
        }
        cuts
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

    /// Drops a key that has a default.
    fn settings(&self) -> Vec<Cut> {
        fn keys(node: &Node, path: &mut Path, found: &mut Vec<Path>) {
            let items =
                node.items().iter().enumerate().map(|(index, item)| (index.to_string(), item));
            for (key, child) in node.entries().iter().map(|e| (e.key.clone(), &e.node)).chain(items)
            {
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
        let cut = |path: Path| Cut::new(format!("drop {}", path.join(".")), How::Remove(path));
        found.into_iter().map(cut).collect()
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

/// Takes away the keys, conditions and loops that have nothing left in them.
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
    for key in ["params", "file", "env", "faults", "communicators", "types"] {
        if root.get(key).is_some_and(is_empty) {
            root.remove(key);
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
    let mut change = |role, expr: &Expr| match role {
        Role::Shape | Role::Selection | Role::Count => expr.renumber(change),
        Role::Name | Role::Address | Role::Let | Role::Condition => expr.clone(),
    };
    for entry in root.entries_mut() {
        for item in entry.node.items_mut() {
            match entry.key.as_str() {
                "steps" => steps::rewrite(item, &mut change),
                "datasets" => steps::rewrite_settings(item, &mut change),
                _ => {}
            }
        }
    }
}

/// The first item and the length of each run to drop from a list, the longest first.
fn runs(items: usize) -> impl Iterator<Item = (usize, usize)> {
    let is_offered = move |&(first, count): &(usize, usize)| {
        items <= SHORT_LIST
            || count <= 4
            || first + count == items
            || (count.is_power_of_two() && first % (count / 2) == 0)
    };
    let all =
        (1..=items).rev().flat_map(move |n| (0..=items - n).rev().map(move |first| (first, n)));
    all.filter(is_offered)
}

/// Smaller numbers to try, from the least, and whether each is bold. Taking the first that serves,
/// again and again, is a binary search.
fn lesser(old: i64) -> impl Iterator<Item = (i64, bool)> {
    let gaps = std::iter::successors(Some(old / 2), |gap| Some(gap / 2).filter(|&gap| gap > 0));
    let all = [0, 1, 2].into_iter().chain(gaps.map(move |gap| old - gap));
    let all = all.filter(move |new| (0..old).contains(new)).sorted().dedup();
    all.map(move |new| (new, new != old - 1 && new != old - old / 2))
}
