//! Finds, makes and rewrites steps in a tree that is known to be a valid scenario.

use crate::scenario::plan::{Expr, Template};
use crate::scenario::syntax::steps::{Role, SETTINGS, Verb};
use crate::scenario::tree::{Node, Value};

/// Keys and indices, from the root.
pub type Path = Vec<String>;

/// The keys under which a step has steps of its own.
pub const BLOCKS: [&str; 3] = ["then", "else", "do"];

/// `if`, `for`, `let`, or the action's name.
pub fn verb(step: &Node) -> Option<&str> {
    let keyed = ["if", "for", "let"].into_iter().find(|key| step.get(key).is_some());
    keyed.or(step.text()).or(step.entries().first().map(|entry| entry.key.as_str()))
}

pub fn setting<'a>(step: &'a Node, key: &str) -> Option<&'a Node> {
    step.get(verb(step)?)?.get(key)
}

pub fn moves_own_data(step: &Node) -> bool {
    verb(step).and_then(|verb| verb.parse().ok()).is_some_and(Verb::moves_own_data)
}

/// Whether a step is a collective transfer, or may be part of one.
pub fn is_collective_transfer(step: &Node) -> bool {
    let transfer = setting(step, "transfer").and_then(Node::text);
    let is_collective = transfer.is_some_and(|word| word.eq_ignore_ascii_case("collective"));
    moves_own_data(step) && (is_collective || setting(step, "multi").is_some())
}

pub fn expr(node: Option<&Node>) -> Option<Expr> {
    node?.text()?.parse().ok()
}

/// Every step, before those within it.
pub fn all(root: &Node) -> Vec<Path> {
    fn within(parent: &Node, key: &str, mut path: Path, found: &mut Vec<Path>) {
        path.push(key.into());
        for (index, step) in parent.get(key).map_or(&[][..], Node::items).iter().enumerate() {
            let path = [&path[..], &[index.to_string()]].concat();
            found.push(path.clone());
            BLOCKS.iter().for_each(|key| within(step, key, path.clone(), found));
        }
    }
    let mut found = Vec::new();
    within(root, "steps", Path::new(), &mut found);
    found
}

/// The list that a step or an item is in, and its index there.
pub fn split(path: &[String]) -> (&[String], usize) {
    let (index, list) = path.split_last().expect("an item is in a list");
    (list, index.parse().expect("an item has a number"))
}

/// Puts `new` in place of the `old` items from `path` on.
pub fn splice(root: &mut Node, path: &[String], old: usize, new: Vec<Node>) {
    let (list, index) = split(path);
    if let Value::List(items) = &mut node_at(root, list).value {
        items.splice(index..index + old, new).for_each(drop);
    }
}

/// Spells the actions' names in one way.
pub fn lower_case(root: &mut Node) {
    for path in all(root) {
        match &mut node_at(root, &path).value {
            Value::Word(verb) => verb.make_ascii_lowercase(),
            Value::Map(entries) => entries.iter_mut().for_each(|e| e.key.make_ascii_lowercase()),
            _ => {}
        }
    }
}

/// The node at `path`, which is made if need be. A step that is written briefly is spelt out.
pub fn node_at(root: &mut Node, path: impl IntoIterator<Item = impl AsRef<str>>) -> &mut Node {
    let (mut node, mut above) = (root, String::new());
    for key in path {
        let key = key.as_ref();
        if let Some((word, setting)) = node.text().zip(first_setting(&above)) {
            *node = Node::map([(setting, Node::plain(word))]);
        }
        node = match key.parse::<usize>().ok().filter(|&index| index < node.items().len()) {
            Some(index) => &mut node.items_mut()[index],
            None => node.entry(key),
        };
        above = key.into();
    }
    node
}

/// The setting that one word after `verb` stands for, if `verb` is an action's name.
pub fn first_setting(verb: &str) -> Option<&'static str> {
    verb.parse::<Verb>().ok()?.first_setting()
}

/// Replaces each expression in a step and in those within it.
pub fn rewrite(step: &mut Node, change: &mut dyn FnMut(Role, &Expr) -> Expr) {
    for entry in step.entries_mut() {
        let node = &mut entry.node;
        match entry.key.as_str() {
            "if" => rewrite_value(node, Role::Condition, change),
            "count" => rewrite_value(node, Role::Count, change),
            "let" => rewrite_value(node, Role::Let, change),
            "for" => {}
            key if BLOCKS.contains(&key) => {
                node.items_mut().iter_mut().for_each(|step| rewrite(step, change))
            }
            verb if node.text().is_some() => first_setting(verb)
                .and_then(role_of)
                .into_iter()
                .for_each(|role| rewrite_value(node, role, change)),
            _ => rewrite_settings(node, change),
        }
    }
}

/// The same for all of a scenario's steps, and for the short form's datasets.
pub fn rewrite_all(root: &mut Node, change: &mut dyn FnMut(Role, &Expr) -> Expr) {
    for entry in root.entries_mut() {
        for item in entry.node.items_mut() {
            match entry.key.as_str() {
                "steps" => rewrite(item, change),
                "datasets" => rewrite_settings(item, change),
                _ => {}
            }
        }
    }
}

fn rewrite_settings(settings: &mut Node, change: &mut dyn FnMut(Role, &Expr) -> Expr) {
    for entry in settings.entries_mut() {
        if let Some(role) = role_of(&entry.key) {
            rewrite_value(&mut entry.node, role, change);
        }
    }
}

pub fn role_of(setting: &str) -> Option<Role> {
    SETTINGS.iter().find(|(_, keys)| keys.contains(&setting))?.0
}

fn rewrite_value(node: &mut Node, role: Role, change: &mut dyn FnMut(Role, &Expr) -> Expr) {
    match &mut node.value {
        Value::Nothing => {}
        Value::Word(word) if role == Role::Name => {
            if let Ok(mut name) = Template::try_from(word.clone()) {
                name.parts.iter_mut().for_each(|(_, hole)| hole.expr = change(role, &hole.expr));
                *word = name.to_string();
            }
        }
        Value::Word(word) => {
            if let Ok(expr) = word.parse() {
                *word = change(role, &expr).into();
            }
        }
        Value::List(items) => items.iter_mut().for_each(|item| rewrite_value(item, role, change)),
        Value::Map(all) => all.iter_mut().for_each(|e| rewrite_value(&mut e.node, role, change)),
    }
}
