//! The calls that create, open and change groups, datasets, attributes and committed datatypes.

use super::{Content, Translator};
use crate::capture::calls::{End, Hdf5Call};
use crate::capture::places::{Object, plain};
use crate::capture::settings;
use crate::evidence::call_log::{Argument, Kind, Made, is_random_name};

/// Stands for the name under which h5py first writes an attribute, and is as long.
const RANDOM_NAME: &str = "random_name_that_differs_by_rank";

fn attribute_name(name: &[u8]) -> String {
    if is_random_name(name) { RANDOM_NAME.into() } else { plain(name, "/") }
}

impl Translator {
    /// What a call creates, opens or changes, from this object.
    fn target(
        &mut self,
        Hdf5Call { made, found, end, .. }: &Hdf5Call,
        from: &Object,
    ) -> Option<Object> {
        if self.rank.handles.is_deleted(made.id)
            && !["", "."].contains(&&*String::from_utf8_lossy(&made.path))
        {
            self.omit("what is reached from a group that is deleted, and all calls on it");
            return None;
        }
        let mut object = self.follow(from, &made.path);
        object.kind = match (&made.family()[..3], end) {
            ("H5A", _) if object.place.path.is_empty() => Kind::Group,
            ("H5A", _) if object.place.path == from.place.path => from.kind,
            ("H5A", _) => self.kinds.get(&object.place).copied().unwrap_or(Kind::Other),
            ("H5D", _) => Kind::Dataset,
            ("H5T", _) => Kind::Datatype,
            ("H5O", End::Succeeded(_, kind)) => *kind,
            _ => Kind::Group,
        };
        if made.family().starts_with("H5A") {
            object.place.attribute =
                Some(attribute_name(&found.as_ref().unwrap_or(made).attribute));
            if matches!(object.kind, Kind::Datatype | Kind::Other) {
                self.omit("an attribute of a datatype, or of an object that is left out");
                return None;
            }
        }
        Some(object)
    }

    /// Has an attribute's owner open during `work`. HDF5 can reach an owner by its name, but a scenario can't.
    pub(super) fn with_owner(
        &mut self,
        object: &Object,
        caller: u64,
        work: impl FnOnce(&mut Self),
    ) {
        let owner = object.place.attribute.as_ref().map(|_| object.owner());
        let closed = owner.filter(|it| it.has_steps() && !self.rank.handles.is_open(it));
        closed
            .iter()
            .for_each(|it| self.add(it.verbs()[1], caller, |draft, _| it.name("path", draft)));
        work(self);
        closed
            .iter()
            .for_each(|it| self.add(it.verbs()[2], caller, |draft, _| it.name("path", draft)));
    }

    /// Notes an object that this call creates, or would create.
    pub(super) fn note_object(&mut self, Object { place, kind, .. }: &Object, made: &Made) {
        self.kinds.extend(place.parents().map(|group| (group, Kind::Group)));
        self.kinds.insert(place.clone(), *kind);
        if *kind == Kind::Dataset || place.attribute.is_some() {
            let shape =
                if made.has_null_space { vec![0] } else { made.get(Argument::Shape).into() };
            let content = Content {
                datatype: made.datatype.clone(),
                element: self.datatype(&made.datatype),
                shape,
            };
            self.contents.insert(place.clone(), content.into());
        }
    }

    pub(super) fn add_creation(&mut self, object: &Object, made: &Made) {
        if !object.has_steps() {
            return;
        }
        let is_attribute = object.place.attribute.is_some();
        let element =
            (is_attribute || object.kind == Kind::Dataset).then(|| self.datatype(&made.datatype));
        let committed = self.rank.handles.get(made.other).filter(|it| {
            it.kind == Kind::Datatype
                && it.place.file == object.place.file
                && !self.rank.handles.is_deleted(made.other)
        });
        let committed = committed.map(|it| it.place.path.clone());
        self.add(object.verbs()[0], made.caller, |draft, omit| {
            object.name("path", draft);
            element.iter().for_each(|element| draft.word("type", element.to_string()));
            committed.iter().for_each(|path| draft.name("committed_type", path));
            settings::creation(made, !is_attribute && object.kind == Kind::Dataset, draft, omit);
        });
    }

    pub(super) fn create(&mut self, call: &Hdf5Call, from: &Object) -> Option<()> {
        let object = self.target(call, from)?;
        self.create_as(call, object)
    }

    fn create_as(&mut self, Hdf5Call { made, end, .. }: &Hdf5Call, object: Object) -> Option<()> {
        if object.place.attribute.is_none() {
            self.make_place(&object, made.caller)?;
        }
        if self.rank.handles.is_open(&object) {
            self.omit("the creation of an object whose name is in use");
            return None;
        }
        self.inputs.note_added(&object.place);
        self.note_object(&object, made);
        self.with_owner(&object, made.caller, |translator| translator.add_creation(&object, made));
        self.rank.handles.hold(*end, object);
        Some(())
    }

    /// Creates an object at once under the name that it is given later.
    pub(super) fn create_anonymous(&mut self, call: &Hdf5Call, from: &Object) -> Option<()> {
        let later = self.later_names.get(&(self.rank.number, self.rank.calls)).cloned();
        self.omit("the lack of a name, for an object that is created without one");
        if let End::Succeeded(id, _) = call.end {
            self.rank.anonymous.insert(id, self.rank.calls);
        }
        let place = later.unwrap_or_else(|| {
            from.place.join(format!("/anonymous{}", self.rank.anonymous.len()).as_bytes())
        });
        let kind = if call.made.family() == "H5Dcreate_anon" { Kind::Dataset } else { Kind::Group };
        self.create_as(call, Object::new(place, kind))
    }

    /// Returns whether an `H5Olink` gives such an object its first name.
    pub(super) fn name_anonymous(&mut self, made: &Made, from: &Object) -> bool {
        let Some(call) =
            self.rank.anonymous.get_mut(&made.other).map(std::mem::take).filter(|&call| call > 0)
        else {
            return false;
        };
        let place = self.follow(from, &made.path).place;
        self.inputs.note_added(&place);
        self.later_names.insert((self.rank.number, call), place);
        true
    }

    pub(super) fn open(&mut self, call: &Hdf5Call, from: &Object) -> Option<()> {
        let (object, caller) = (self.target(call, from)?, call.made.caller);
        let is_described = call.found.is_some()
            || (object.kind != Kind::Dataset && object.place.attribute.is_none());
        if !self.is_informed && is_described && object.has_steps() {
            self.inputs.note_found(&object, call.found.as_ref());
        }
        if self.is_informed && !object.place.is_root() && !self.kinds.contains_key(&object.place) {
            self.omit("an object that a call which is left out has made, and all calls on it");
            return None;
        }
        let is_again = self.rank.handles.is_open(&object);
        let route = object.route.as_ref().filter(|_| !is_again && object.place.attribute.is_none());
        if object.has_steps() {
            self.with_owner(&object, caller, |translator| {
                translator.add(object.verbs()[1], caller, |draft, _| {
                    object.name("path", draft);
                    is_again.then(|| draft.word("again", "true"));
                    route.iter().for_each(|route| draft.name("via", &route.path));
                    route
                        .filter(|it| it.file != object.place.file)
                        .iter()
                        .for_each(|it| draft.name("via_file", &it.file));
                })
            });
        }
        self.rank.handles.hold(call.end, object);
        Some(())
    }

    pub(super) fn commit(&mut self, call: &Hdf5Call, from: &Object) -> Option<()> {
        let (made, object) = (&call.made, self.target(call, from)?);
        self.make_place(&object, made.caller)?;
        self.inputs.note_added(&object.place);
        self.note_object(&object, made);
        let element = self.datatype(&made.datatype);
        self.add("commit_type", made.caller, |draft, _| {
            object.name("path", draft);
            draft.word("type", element.to_string());
        });
        self.rank.handles.hold(End::Succeeded(made.other, Kind::Datatype), object);
        Some(())
    }

    /// Deletes or renames an attribute.
    pub(super) fn change_attribute(&mut self, call: &Hdf5Call, from: &Object) -> Option<()> {
        let (made, old) = (&call.made, self.target(call, from)?);
        if !self.is_informed {
            self.inputs.note_found(&old, None);
        }
        let Some(content) = self.contents.get(&old.place).cloned() else {
            self.omit("the renaming or deleting of an attribute that is left out");
            return None;
        };
        let new_name = (made.family() == "H5Arename").then(|| attribute_name(&made.target));
        if new_name.is_some() {
            let mut new = old.place.clone();
            new.attribute = new_name.clone();
            self.inputs.note_added(&new);
            self.kinds.insert(new.clone(), old.kind);
            self.contents.insert(new, content);
        }
        self.close_attribute_early(&old, made.caller);
        self.with_owner(&old, made.caller, |translator| {
            translator.add(
                if new_name.is_some() { "rename_attribute" } else { "delete_attribute" },
                made.caller,
                |draft, _| {
                    old.name("", draft);
                    new_name.iter().for_each(|name| draft.name("new_name", name));
                },
            )
        });
        Some(())
    }

    pub(super) fn scale(&mut self, made: &Made, dataset: &Object) -> Option<()> {
        let verb = ["set_scale", "attach_scale", "detach_scale"]
            .into_iter()
            .find(|it| made.function().ends_with(it))?;
        let scale = if verb == "set_scale" {
            None
        } else {
            Some(self.rank.handles.get(made.other)?.clone())
        };
        self.add(verb, made.caller, |draft, _| {
            scale.iter().for_each(|scale| draft.name("scale", &scale.place.path));
            dataset.name("dataset", draft);
            scale.iter().for_each(|_| draft.number("dimension", made.dimension));
            (!made.target.is_empty()).then(|| draft.name("name", &plain(&made.target, "")));
        });
        Some(())
    }
}
