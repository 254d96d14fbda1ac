//! The calls that make, move and delete links, and where a path leads.

use super::Translator;
use crate::capture::places::{Object, Place, last_part, plain};
use crate::evidence::call_log::{Kind, Made};

/// How many links HDF5 follows on one path.
const MAX_LINKS: usize = 16;

impl Translator {
    /// What a path leads to, from an object. Its kind is left to be found out.
    pub(super) fn follow(&self, from: &Object, path: &[u8]) -> Object {
        let named = self.descend(&from.place, path);
        // An absolute path starts in the file that the object is really in.
        let route =
            from.route.as_ref().filter(|it| !path.starts_with(b"/") || it.file == named.file);
        let route = route.map_or_else(|| named.clone(), |route| self.descend(route, path));
        let place = self.resolve(named);
        let is_sound = |route: &Place| {
            *route != place && self.is_open(route) && self.resolve(route.clone()) == place
        };
        Object { route: Some(route).filter(is_sound), place, kind: Kind::Other }
    }

    /// Follows a path, but none of its links.
    fn descend(&self, from: &Place, path: &[u8]) -> Place {
        if self.rank.moved.is_empty() {
            return from.join(path);
        }
        let start = from.join(if path.starts_with(b"/") { b"/" } else { b"" });
        path.split(|&byte| byte == b'/').fold(start, |at, name| {
            let next = at.join(name);
            self.rank.moved.get(&next).filter(|_| next != at).cloned().unwrap_or(next)
        })
    }

    fn is_open(&self, place: &Place) -> bool {
        self.rank.handles.is_open(&Object::new(Place::root(place.file.clone()), Kind::File))
    }

    fn resolve(&self, mut place: Place) -> Place {
        // Another rank may have made it.
        let link = |at: &Place| self.rank.links.get(at).map_or(self.links.get(at), Option::as_ref);
        for _ in (0..MAX_LINKS).take_while(|_| !self.links.is_empty()) {
            let first = place
                .parents()
                .chain([place.clone()])
                .find_map(|at| Some((link(&at)?, at.path.len())));
            let Some((target, length)) = first else { break };
            place = target.join(place.path[length..].trim_start_matches('/').as_bytes());
        }
        place
    }

    /// The link that a path names, which is not followed.
    fn locate(&self, from: &Object, path: &[u8]) -> Object {
        let name = self.name_of_link(from, path);
        Object::new(self.rank.moved.get(&name).cloned().unwrap_or(name), Kind::Other)
    }

    fn name_of_link(&self, from: &Object, path: &[u8]) -> Place {
        let name =
            path.rsplit(|&byte| byte == b'/').find(|name| !name.is_empty()).unwrap_or_default();
        let above = &path
            [..path.iter().rposition(|&byte| byte != b'/').map_or(0, |last| last + 1 - name.len())];
        self.follow(from, above).place.join(name)
    }

    /// Makes ready for something new at an object's place; `None` if a scenario can't put it there.
    pub(super) fn make_place(&mut self, Object { place, .. }: &Object, caller: u64) -> Option<()> {
        if !self.is_open(place) {
            self.omit(
                "what is created in a file that is closed or only linked to, and all calls on it",
            );
            return None;
        }
        self.make_way(place, caller);
        // A scenario knows an object only by its first name, which now goes to another.
        for link in self.rank.hard_links.remove(place).into_iter().flatten() {
            self.rank
                .links
                .entry(link)
                .and_modify(|target| _ = target.take_if(|target| target == place));
        }
        Some(())
    }

    /// Forgets the links at or below a place.
    pub(super) fn forget_links(&mut self, place: &Place) {
        let below = self
            .rank
            .links
            .range_mut(place.clone()..)
            .take_while(|(at, _)| at.file == place.file && at.path.starts_with(&place.path));
        below.filter(|(at, _)| at.is_within(place)).for_each(|(_, link)| *link = None);
    }

    pub(super) fn link(&mut self, made: &Made, from: &Object) -> Option<()> {
        let link = self.locate(from, &made.path);
        let (key, target) = match made.family() {
            "H5Lcreate_soft" => (
                "soft",
                link.place
                    .parents()
                    .last()
                    .unwrap_or(Place::root(link.place.file.clone()))
                    .join(&made.target),
            ),
            "H5Lcreate_external" => {
                ("external", Place::root(last_part(&made.target_file).into()).join(&made.target))
            }
            _ => ("hard", self.follow(self.rank.handles.get(made.other)?, &made.target).place),
        };
        if key == "hard"
            && (!self.kinds.contains_key(&target) || self.rank.handles.is_deleted(made.other))
        {
            self.omit("a hard link to the root, or to an object that is deleted or left out");
            return None;
        }
        self.make_place(&link, made.caller)?;
        self.add("create_link", made.caller, |draft, _| {
            link.name("path", draft);
            draft.name(
                key,
                &if key == "hard" { target.path.clone() } else { plain(&made.target, "") },
            );
            (key == "external").then(|| draft.name("target_file", &target.file));
        });
        self.inputs.note_added(&link.place);
        self.note_object(&link, made);
        if key == "hard" {
            self.rank.hard_links.entry(target.clone()).or_default().push(link.place.clone());
        }
        self.links.insert(link.place.clone(), target.clone());
        self.rank.links.insert(link.place, Some(target));
        Some(())
    }

    pub(super) fn move_link(&mut self, made: &Made, to: &Object) -> Option<()> {
        self.omit("the moving of a link: an object keeps its first name");
        let from = self.rank.handles.get(made.other)?;
        let (old, new) = (self.name_of_link(from, &made.target), self.name_of_link(to, &made.path));
        let place = self.locate(from, &made.target).place;
        let spare = Place { path: format!("{}.{}", old.path, self.rank.moves), ..old.clone() };
        self.rank.moves += 1;
        self.rank.moved.extend([(old, spare), (new, place)]);
        Some(())
    }

    pub(super) fn delete(&mut self, path: &[u8], caller: u64, from: &Object) -> Option<()> {
        let link = self.locate(from, path);
        if !self.is_informed && !link.place.is_root() {
            self.inputs.note_found(&Object::new(link.place.clone(), Kind::Group), None);
        }
        if link.place.is_root()
            || !self.kinds.contains_key(&link.place)
            || !self.is_open(&link.place)
        {
            self.omit("the deletion of a link that is left out");
            return None;
        }
        self.forget_links(&link.place);
        self.rank.handles.unlink(&link.place);
        self.add("delete_link", caller, |draft, _| link.name("path", draft));
        Some(())
    }
}
