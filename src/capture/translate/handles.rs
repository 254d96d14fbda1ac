//! Follows what a rank's identifiers stand for.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::Translator;
use crate::capture::calls::End;
use crate::capture::places::{Object, Place};
use crate::evidence::call_log::Kind;

/// The families of the calls that give an identifier up.
pub const CLOSING_CALLS: [&str; 7] =
    ["H5Fclose", "H5Gclose", "H5Dclose", "H5Aclose", "H5Tclose", "H5Oclose", "H5Idec_ref"];

#[derive(Default)]
pub struct Handles {
    /// Each identifier's object, and how many references it has.
    objects: HashMap<u64, (Object, usize)>,
    /// How many identifiers each open object has, by its place and by whether it is a file.
    identifiers: HashMap<(Place, bool), usize>,
    /// The identifiers of the objects whose links are deleted.
    deleted: HashSet<u64>,
}

fn key(object: &Object) -> (Place, bool) {
    (object.place.clone(), object.kind == Kind::File)
}

impl Handles {
    pub fn get(&self, id: u64) -> Option<&Object> {
        self.objects.get(&id).map(|(object, _)| object)
    }

    pub fn is_open(&self, object: &Object) -> bool {
        self.identifiers.contains_key(&key(object))
    }

    pub fn is_deleted(&self, id: u64) -> bool {
        self.deleted.contains(&id)
    }

    /// Notes the identifier that a call has opened, if it has.
    pub fn hold(&mut self, end: End, object: Object) {
        let End::Succeeded(id, _) = end else { return };
        let identifiers = self.identifiers.entry(key(&object)).or_default();
        let (_, references) = self.objects.entry(id).or_insert((object, 0));
        *identifiers += usize::from(*references == 0);
        *references += 1;
    }

    pub fn add_reference(&mut self, id: u64) {
        self.objects.entry(id).and_modify(|(_, references)| *references += 1);
    }

    /// Notes that the link to this place has been deleted.
    pub fn unlink(&mut self, place: &Place) {
        let within = self.objects.iter().filter(|(_, (object, _))| object.place.is_within(place));
        self.deleted.extend(within.map(|(&id, _)| id));
    }

    /// Gives an identifier up, and returns its object with how many identifiers that has left.
    fn release(&mut self, id: u64) -> Option<(Object, usize)> {
        let (object, _) = self.objects.remove(&id)?;
        self.deleted.remove(&id);
        let left = self.identifiers.remove(&key(&object))? - 1;
        self.identifiers.extend((left > 0).then(|| (key(&object), left)));
        Some((object, left))
    }
}

impl Translator {
    /// Gives up one reference to an identifier.
    pub(super) fn close(&mut self, id: u64, caller: u64) {
        match self.rank.handles.objects.get_mut(&id) {
            Some((_, references @ 2..)) => *references -= 1,
            _ => self.release(id, caller),
        }
    }

    fn release(&mut self, id: u64, caller: u64) {
        let Some((object, left)) = self.rank.handles.release(id) else { return };
        if object.kind == Kind::File && left == 0 && self.rank.shared_files.remove(&object.place) {
            self.ordering.note_barrier();
        }
        if object.has_steps() && (left == 0 || object.kind != Kind::File) {
            self.add(object.verbs()[2], caller, |draft, _| {
                object.name("path", draft);
                (left > 0).then(|| draft.word("again", "true"));
            });
        }
    }

    /// Closes the deleted objects that are in the way of a new one, which a scenario knows by the same name.
    pub(super) fn make_way(&mut self, new: &Place, caller: u64) {
        let Handles { objects, deleted, .. } = &self.rank.handles;
        let is_in_way = |id: &u64| new.is_within(&objects[id].0.owner().place);
        let ids = deleted.iter().copied().filter(is_in_way).collect_vec();
        self.close_early(ids, caller, "all calls on a deleted object once its name is used again");
    }

    /// Closes an attribute, since a scenario renames or deletes only one that is closed.
    pub(super) fn close_attribute_early(&mut self, attribute: &Object, caller: u64) {
        let held =
            self.rank.handles.objects.iter().filter(|(_, (it, _))| it.place == attribute.place);
        let ids = held.map(|(&id, _)| id).collect_vec();
        self.close_early(
            ids,
            caller,
            "all calls on an attribute that is open when it is renamed or deleted",
        );
    }

    fn close_early(&mut self, mut ids: Vec<u64>, caller: u64, loss: &str) {
        ids.sort_by(|a, b| {
            self.rank.handles.objects[b].0.place.cmp(&self.rank.handles.objects[a].0.place)
        });
        for id in ids {
            self.omit(loss);
            self.release(id, caller);
        }
    }
}
