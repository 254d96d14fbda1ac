//! Finds the last thing that was noted under a name like a given one, in constant time.

use compact_str::{CompactString, ToCompactString};
use foldhash::HashMap;
use itertools::iproduct;

use crate::scenario::plan::{Kind, Template};

/// A set of names.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Any,
    /// The one that is written like this.
    Text(CompactString),
    /// The names with this outline; `Computed` is only those that have an expression.
    Outline(CompactString),
    Computed(CompactString),
}

/// The sets that a name is in.
fn sets(name: &Template) -> Vec<Key> {
    let outline = CompactString::from(name.outline());
    let computed = (!name.parts.is_empty()).then(|| Key::Computed(outline.clone()));
    [Key::Text(name.to_compact_string()), Key::Outline(outline)]
        .into_iter()
        .chain(computed)
        .collect()
}

/// The set of the name itself, and that of the others which may come to the same text.
fn alike(name: &Template) -> [Key; 2] {
    let possible = if name.parts.is_empty() { Key::Computed } else { Key::Outline };
    [Key::Text(name.to_compact_string()), possible(name.outline().into())]
}

/// What an item is noted under, or looked up by.
pub struct Lookup<'a> {
    pub kind: Kind,
    pub file: &'a Template,
    pub name: &'a Template,
    /// Whether the params rule its step out. Only other such steps see what that step has noted.
    pub is_ruled_out: bool,
}

pub struct Index<T> {
    items: Vec<T>,
    /// The last item in each set of files and set of names: of the steps that run, and of all steps.
    last: HashMap<(Kind, Key, Key), (Option<usize>, usize)>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { items: Vec::new(), last: HashMap::default() }
    }
}

impl<T> Index<T> {
    pub fn add(&mut self, lookup: &Lookup, item: T) {
        let (at, files) = (self.items.len(), sets(lookup.file).into_iter().chain([Key::Any]));
        self.items.push(item);
        for (file, name) in iproduct!(files, sets(lookup.name)).chain([(Key::Any, Key::Any)]) {
            let last = self.last.entry((lookup.kind, file, name)).or_default();
            *last = (if lookup.is_ruled_out { last.0 } else { Some(at) }, at);
        }
    }

    fn find(&self, key: &(Kind, Key, Key), is_ruled_out: bool) -> Option<usize> {
        let &(running, any) = self.last.get(key)?;
        if is_ruled_out { Some(any) } else { running }
    }

    pub fn last(&self, kind: Kind, is_ruled_out: bool) -> Option<&T> {
        self.find(&(kind, Key::Any, Key::Any), is_ruled_out).map(|at| &self.items[at])
    }

    /// The last in any file whose name could be the same.
    pub fn last_named(&self, kind: Kind, name: &Template, is_ruled_out: bool) -> Option<&T> {
        let found = alike(name).map(|name| self.find(&(kind, Key::Any, name), is_ruled_out));
        found.into_iter().max()?.map(|at| &self.items[at])
    }

    /// The best item whose name could be the same: the last with the closest file, and then the
    /// closest name.
    pub fn closest(&self, wanted: &Lookup) -> Option<&T> {
        let files = alike(wanted.file).into_iter().chain([Key::Any]);
        iproduct!(files, alike(wanted.name))
            .find_map(|(file, name)| self.find(&(wanted.kind, file, name), wanted.is_ruled_out))
            .map(|at| &self.items[at])
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    fn name() -> impl Strategy<Value = Template> {
        select(vec!["d1", "d2", "d{i}", "d{j}", "d1{i}", "e", "e{i}"])
            .prop_map(|text| text.to_owned().try_into().unwrap())
    }

    /// 2 for the same name, and 1 for one that may come to the same text.
    fn likeness(a: &Template, b: &Template) -> u8 {
        let is_possible = a.parts.len() + b.parts.len() > 0 && a.outline() == b.outline();
        if a == b { 2 } else { is_possible.into() }
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn it_agrees_with_rating_every_item(steps in vec((name(), name(), any::<bool>()), 1..16)) {
            let (mut index, kind) = (Index::default(), Kind::Group);
            for (now, &(ref file, ref name, is_ruled_out)) in steps.iter().enumerate() {
                let visible = (0..now).filter(|&at| is_ruled_out || !steps[at].2);
                let named = visible.clone().filter(|&at| likeness(&steps[at].1, name) > 0);
                let rating = |&at: &usize| (likeness(&steps[at].0, file), likeness(&steps[at].1, name));
                let lookup = Lookup { kind, file, name, is_ruled_out };
                prop_assert_eq!(index.last(kind, is_ruled_out).copied(), visible.max());
                prop_assert_eq!(index.last_named(kind, name, is_ruled_out).copied(), named.clone().max());
                prop_assert_eq!(index.closest(&lookup).copied(), named.max_by_key(rating));
                index.add(&lookup, now);
            }
        }
    }
}
