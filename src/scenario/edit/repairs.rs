//! Rewrites steps so that all ranks make the same collective calls.
//!
//! Every rewrite that might help gets a dry run, on each step around the first call that the ranks
//! differ in. A rewrite counts if no difference is left, and all the work is still done.

use std::collections::HashSet;

use super::steps::{self, BLOCKS, Path};
use super::{Editable, Work};
use crate::scenario::plan::Expr;
use crate::scenario::plan::expr::{RANK, RANKS};
use crate::scenario::syntax::steps::Role;
use crate::scenario::tree::Node;

/// The most mistakes that are repaired at once, and the most partial repairs that are followed up.
const MAX_DEPTH: usize = 8;
const MAX_BREADTH: usize = 6;
/// The most steps that ranks take in turns.
const MAX_SPAN: usize = 40;

/// A kind of change to the steps that `fix` can make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Repair {
    Join,
    OnAllRanks,
    OneOrder,
    SameShape,
    InTurns,
    OpenAlone,
    Barrier,
    CloseFirst,
}

/// A replacement of the `old` steps from `path` on by `new`.
struct Rewrite {
    repair: Repair,
    path: Path,
    old: usize,
    new: Vec<Node>,
}

impl Editable {
    /// The ways to remove all differences between the ranks with the fewest rewrites, the likeliest
    /// first. It gives up when `should_stop`.
    pub fn repairs(&self, should_stop: &dyn Fn() -> bool) -> Vec<(Vec<Repair>, Self)> {
        if self.scenario.dry_run.mismatch.is_none() {
            return Vec::new();
        }
        let (work, mut seen) = (Work::of(&self.scenario.plan), HashSet::new());
        let mut partial = vec![(Vec::new(), self.clone())];
        for _ in 0..MAX_DEPTH {
            let mut next = Vec::new();
            for (repairs, editable) in &partial {
                for Rewrite { repair, path, old, new } in editable.rewrites() {
                    if should_stop() {
                        return Vec::new();
                    } else if let Ok(new) = editable.changed(|r| steps::splice(r, &path, old, new))
                        && new.source.text != editable.source.text
                        && seen.insert(new.source.text.clone())
                        && Work::of(&new.scenario.plan).covers(&work)
                    {
                        next.push(([&repairs[..], &[repair]].concat(), new));
                    }
                }
            }
            let is_whole = |editable: &Self| editable.scenario.dry_run.mismatch.is_none();
            next.retain(|(_, editable)| {
                !is_whole(editable)
                    || !(editable.has_warnings_beyond(self) || editable.has_races_beyond(self))
            });
            if next.iter().any(|(_, editable)| is_whole(editable)) {
                next.retain(|(_, editable)| is_whole(editable));
                return next;
            }
            next.sort_by_key(|(_, editable)| editable.steps_after_mismatch());
            next.truncate(MAX_BREADTH);
            partial = next;
        }
        Vec::new()
    }

    fn mismatch(&self) -> Option<Path> {
        self.step_at(self.scenario.dry_run.mismatch.as_ref()?.place())
    }

    fn steps_after_mismatch(&self) -> Option<usize> {
        let mismatch = self.mismatch()?;
        steps::all(&self.root).iter().rev().position(|path| *path == mismatch)
    }

    fn rewrites(&self) -> Vec<Rewrite> {
        let Some(mismatch) = self.mismatch() else { return Vec::new() };
        let around: Vec<_> =
            (2..=mismatch.len()).rev().step_by(2).map(|n| &mismatch[..n]).collect();
        let (mut rewrites, mut last_resorts) = (Vec::new(), Vec::new());
        for path in around {
            let (list, index) = steps::split(path);
            let siblings = self.root.at(list).map_or(&[][..], Node::items);
            let at = |index: usize| [list, &[index.to_string()]].concat();
            let lets = (0..index).filter(|&at| steps::verb(&siblings[at]) == Some("let"));
            for index in lets.clone().chain([index]) {
                let rewrite = |(repair, new)| Rewrite { repair, path: at(index), old: 1, new };
                rewrites.extend(alternatives(&siblings[index]).into_iter().map(rewrite));
            }
            for first in [index].into_iter().chain(lets.rev()) {
                last_resorts.extend((index..siblings.len()).take(MAX_SPAN).map(|last| Rewrite {
                    repair: Repair::InTurns,
                    path: at(first),
                    old: last + 1 - first,
                    new: vec![in_turns(&siblings[first..=last], &self.unused_name("owner"))],
                }));
            }
        }
        rewrites.into_iter().chain(last_resorts).collect()
    }

    fn unused_name(&self, stem: &str) -> String {
        let mut names = [stem.to_owned()].into_iter().chain((2..).map(|n| format!("{stem}{n}")));
        names.find(|name| !self.source.text.contains(name)).expect("the text is finite")
    }
}

/// What might stand in place of one step.
fn alternatives(step: &Node) -> Vec<(Repair, Vec<Node>)> {
    let block = |key| step.get(key).map_or(&[][..], Node::items);
    let ends = ["0".into(), format!("{RANKS} - 1")].map(|rank| rank.parse::<Expr>());
    let ends = ends.map(|rank| rank.expect("this is an expression"));
    let mut found = Vec::new();
    match steps::verb(step) {
        Some("if") if let Some(condition) = steps::expr(step.get("if")) => {
            let (then, otherwise) = (block("then"), block("else"));
            if !otherwise.is_empty() {
                found.extend([then, otherwise].map(|one| (Repair::OneOrder, one.to_vec())));
            }
            let all = [
                shared(then, &condition.to_string()),
                shared(otherwise, &format!("not ({condition})")),
            ];
            found.push((sharing(&[then, otherwise].concat()), all.concat()));
        }
        Some("for") if let Some(count) = steps::expr(step.get("count")) => {
            let variable = step.get("for").and_then(Node::text).unwrap_or_default();
            let own = count.as_operand();
            for most in
                ends.iter().map(|rank| count.substitute(RANK, rank)).filter(|most| *most != count)
            {
                let mut even = step.clone();
                *even.entry("count") = Node::plain(most);
                *even.entry("do") = Node::list(shared(block("do"), &format!("{variable} < {own}")));
                found.push((sharing(block("do")), vec![even]));
            }
        }
        Some(verb @ ("open_file" | "create_file")) => {
            let mut alone = step.clone();
            *steps::node_at(&mut alone, [verb, "communicator"]) = Node::plain("self");
            found.push((Repair::OpenAlone, vec![alone]));
        }
        _ => {}
    }
    let uniform = [
        (Repair::OneOrder, &[Role::Let][..], &ends[0]),
        (Repair::OneOrder, &[Role::Name, Role::Shape], &ends[0]),
        (Repair::SameShape, &[Role::Shape], &ends[1]),
    ];
    for (repair, uses, rank) in uniform {
        let (mut same, mut names_differ) = (step.clone(), false);
        steps::rewrite(&mut same, &mut |role, expr| {
            let new = if uses.contains(&role) { expr.substitute(RANK, rank) } else { expr.clone() };
            names_differ |= role != Role::Shape && new != *expr;
            new
        });
        found.push((if names_differ { repair } else { Repair::SameShape }, vec![same]));
    }
    found
}

fn sharing(body: &[Node]) -> Repair {
    if body.iter().any(steps::is_collective_transfer) { Repair::Join } else { Repair::OnAllRanks }
}

/// The steps for all ranks to take, where only those that meet `condition` move any data.
fn shared(body: &[Node], condition: &str) -> Vec<Node> {
    let share = |step: &Node| {
        if steps::moves_own_data(step) {
            let mut guarded = Node::map([
                ("if", Node::plain(condition)),
                ("then", Node::list(vec![step.clone()])),
            ]);
            if steps::is_collective_transfer(step) {
                *guarded.entry("else") = Node::list(vec![empty(step)]);
            }
            return guarded;
        }
        let mut step = step.clone();
        for entry in step.entries_mut().iter_mut().filter(|entry| BLOCKS.contains(&&*entry.key)) {
            entry.node = Node::list(shared(entry.node.items(), condition));
        }
        step
    };
    body.iter().map(share).collect()
}

/// The same collective transfer, of nothing.
fn empty(transfer: &Node) -> Node {
    let kept = |key| Some((key, steps::setting(transfer, key)?.clone()));
    let nothing = Some(("select", Node::plain("none")));
    let settings = Node::map(
        [kept("dataset"), kept("file"), nothing, kept("transfer"), kept("multi")]
            .into_iter()
            .flatten(),
    );
    Node::map([(steps::verb(transfer).unwrap_or_default(), settings)])
}

/// A loop in which all ranks take the steps of each rank in turn, and that one moves the data.
fn in_turns(span: &[Node], owner: &str) -> Node {
    let (mut span, name) = (span.to_vec(), owner.parse().expect("this is a name"));
    for step in &mut span {
        steps::rewrite(step, &mut |_, expr| expr.substitute(RANK, &name));
    }
    let body = Node::list(shared(&span, &format!("{RANK} == {owner}")));
    Node::map([("for", Node::plain(owner)), ("count", Node::plain(RANKS)), ("do", body)])
}
