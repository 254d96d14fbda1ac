//! `--set NAME=VALUE`, where NAME is a param or a dotted path such as `fill.transfer`.

use strum::VariantNames;

use super::problem::{Problem, Sources};
use super::syntax::{self, steps::Action};
use super::tree::{Entry, Node, Value};
use crate::scenario::location::Place;

pub fn apply(root: &mut Node, assignment: &str, sources: &mut Sources) -> Result<(), Problem> {
    let whole = sources.add("--set", assignment);
    let Some((name, value)) = assignment.split_once('=') else {
        return Err(Problem::new("--set takes NAME=VALUE").at(whole));
    };
    let place = Place { end: whole.start + name.len(), ..whole };
    if value.trim().is_empty() {
        let problem = Problem::new(format!("`{name}` is given no value")).at(whole);
        return Err(problem.help("to take a setting away, set it to `null`"));
    }
    let value = Node::parse(value, place.end + 1)?;

    let params = root.get("params").map_or(&[][..], Node::entries);
    let params = params.iter().map(|entry| entry.key.as_str());
    let path: Vec<_> = match name.split('.').collect::<Vec<_>>()[..] {
        [name] | ["params", name] if params.clone().any(|param| param == name) => {
            vec!["params", name]
        }
        ["params", name] => return Err(Problem::unknown("param", name, params).at(place)),
        [name] if !syntax::KEYS.contains(&name) => {
            let valid = params.chain(syntax::KEYS.iter().copied());
            return Err(Problem::unknown("param or key", name, valid).at(place));
        }
        ref path if path.len() > 100 => return Err(Problem::new("no key is this deep").at(place)),
        ref path => path.to_vec(),
    };
    let mut node = root;
    for (depth, key) in path.iter().enumerate() {
        if let (Value::Word(word), Some(action)) = (&node.value, path[..depth].last())
            && Action::VARIANTS.contains(action)
        {
            let problem =
                Problem::new(format!("this would drop `{word}`, which is all that `{action}` has"));
            return Err(problem
                .at(place)
                .help(format!("give the whole mapping: {}={{ ... }}", path[..depth].join("."))));
        }
        node = child(node, key, place)?;
    }
    *node = value;
    Ok(())
}

/// The item or entry `key` of `node`. An entry is made if need be, and decoding judges its key.
fn child<'a>(node: &'a mut Node, key: &str, place: Place) -> Result<&'a mut Node, Problem> {
    if let Value::Nothing | Value::Word(_) = node.value {
        *node = Node { place, value: Value::Map(Vec::new()) };
    }
    let found = match &mut node.value {
        Value::Map(entries) => {
            if !entries.iter().any(|entry| entry.key == key) {
                let node = Node { place, value: Value::Nothing };
                entries.push(Entry { key: key.into(), key_place: place, node });
            }
            entries.iter_mut().find(|entry| entry.key == key).map(|entry| &mut entry.node)
        }
        Value::List(items) => key.parse().ok().and_then(|index: usize| items.get_mut(index)),
        Value::Nothing | Value::Word(_) => None,
    };
    found.ok_or_else(|| {
        let problem = Problem::new(format!("the list has no item `{key}`")).at(place);
        problem.help("items are numbered from 0, as in `datasets.0.shape`")
    })
}
