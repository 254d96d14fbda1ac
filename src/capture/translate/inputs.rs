//! The files that were there before the program ran. Rank 0 first creates each, with the objects that the program opens.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::Translator;
use crate::capture::places::{Object, Place};
use crate::evidence::call_log::{Kind, Made, UNKNOWN_CALLER};

/// A larger dataset is left unwritten, since rank 0 would need the memory for all of it.
const MAX_WRITTEN_BYTES: u64 = 256 << 20;

/// Who creates a file together: a channel's members, or one rank.
type Creators = Result<u64, u32>;

#[derive(Default)]
pub struct Inputs {
    /// What the ranks open without having created it or its file: each object's kind, and the call that would create it.
    found: BTreeMap<Place, (Kind, Made)>,
    /// What some rank creates, in a file that it hasn't created, without having found it first.
    added: HashSet<Place>,
    /// For each creation of a file: whether none of its ranks had used the file before.
    creations: HashMap<(Place, Creators), bool>,
    /// The datasets that some rank reads.
    read: HashSet<Place>,
    /// Of the current rank: the files that it has created, and all else that it has come to.
    own_files: HashSet<Place>,
    seen: HashSet<Place>,
}

impl Inputs {
    pub fn begin_rank(&mut self) {
        (self.own_files, self.seen) = Default::default();
    }

    pub fn note_creation(&mut self, file: &Place, creators: Creators) {
        let is_new = self.own_files.insert(file.clone()) && !self.seen.contains(file);
        *self.creations.entry((file.clone(), creators)).or_insert(true) &= is_new;
    }

    pub fn note_opening(&mut self, file: &Place) {
        self.note_found(&Object::new(file.clone(), Kind::File), None);
    }

    fn is_first_sight(&mut self, place: &Place) -> bool {
        !self.own_files.contains(&Place::root(place.file.clone()))
            && self.seen.insert(place.clone())
    }

    pub fn note_found(&mut self, object: &Object, made: Option<&Made>) {
        if self.is_first_sight(&object.place) {
            self.found
                .entry(object.place.clone())
                .or_insert_with(|| (object.kind, made.cloned().unwrap_or_default()));
        }
    }

    pub fn note_added(&mut self, place: &Place) {
        if self.is_first_sight(place) {
            self.added.insert(place.clone());
        }
    }

    pub fn note_read(&mut self, place: &Place) {
        self.read.extend(self.found.contains_key(place).then(|| place.clone()));
    }
}

impl Translator {
    /// Keeps only what was there before, once all ranks have been gone through.
    pub(super) fn settle_inputs(&mut self) {
        let Inputs { found, added, creations, .. } = &mut self.inputs;
        let new: HashSet<_> = creations
            .iter()
            .filter(|(_, is_new)| **is_new)
            .map(|((file, _), _)| &file.file)
            .collect();
        found.retain(|place, (kind, _)| {
            !new.contains(&place.file) && !added.contains(place) && *kind != Kind::Datatype
        });
        for (place, (kind, made)) in found.clone() {
            let object = Object::new(place, kind);
            self.note_object(&object, &made);
            if kind == Kind::File {
                self.omit(&format!("the data of {}, which was there before, and all in it that the program doesn't open", object.place.file));
            }
        }
    }

    pub(super) fn create_inputs(&mut self) {
        if !self.is_informed || self.inputs.found.is_empty() {
            return;
        } else if self.rank.number == 0 {
            let found = self.inputs.found.clone();
            for (file, objects) in &found.iter().chunk_by(|(place, _)| &place.file) {
                let file = Object::new(Place::root(file.clone()), Kind::File);
                self.add("create_file", UNKNOWN_CALLER, |draft, _| {
                    file.name("", draft);
                    draft.word("driver", "sec2");
                });
                for (place, (kind, made)) in objects.filter(|(_, (kind, _))| *kind != Kind::File) {
                    self.create_input(&Object::new(place.clone(), *kind), made);
                }
                self.add("close_file", UNKNOWN_CALLER, |draft, _| file.name("", draft));
            }
        }
        self.add("barrier", UNKNOWN_CALLER, |_, _| {});
    }

    fn create_input(&mut self, object: &Object, made: &Made) {
        self.with_owner(object, UNKNOWN_CALLER, |translator| {
            translator.add_creation(object, &Made { caller: UNKNOWN_CALLER, ..made.clone() });
            if let Some(content) = translator.contents.get(&object.place).cloned() {
                let bytes =
                    content.shape.iter().copied().fold(content.element.size(), u64::saturating_mul);
                let is_attribute = object.place.attribute.is_some();
                if is_attribute
                    || (translator.inputs.read.contains(&object.place)
                        && (1..=MAX_WRITTEN_BYTES).contains(&bytes))
                {
                    translator.add(
                        if is_attribute { "write_attribute" } else { "write" },
                        UNKNOWN_CALLER,
                        |draft, _| {
                            object.name("dataset", draft);
                            (!is_attribute).then(|| draft.word("select", "all"));
                        },
                    );
                }
            }
            translator
                .add(object.verbs()[2], UNKNOWN_CALLER, |draft, _| object.name("path", draft));
        });
    }
}
