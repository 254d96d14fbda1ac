//! What the steps above have made and used, in the order of writing. Later steps take their defaults
//! from it, so a default means the same on every rank and in exported C.

use super::index::{Index, Lookup};
use crate::scenario::plan::{
    Access, Audit, Communicator, Data, HandleUse, Hdf5Call, Io, Kind, Member, Number, Object,
};
use crate::scenario::plan::{Open, Selection, Template, Type};

#[derive(Default)]
pub struct Context {
    /// The object of each step that leaves it open; and each attribute again, by its name alone.
    used: Index<Object>,
    attributes: Index<Object>,
    files: Index<File>,
    forms: Index<Form>,
    /// The first `file_locking` that a file was given: by a step that runs, and by any step.
    file_locking: [Option<bool>; 2],
    /// Whether the params rule out the current step. Only other such steps see what those do.
    pub is_ruled_out: bool,
}

pub struct File {
    pub open: Open,
    pub verify: bool,
}

/// A dataset's or an attribute's type and shape.
#[derive(Clone)]
pub struct Form {
    pub element: Type,
    pub shape: Vec<Number>,
}

impl Context {
    fn lookup<'a>(&self, object: &'a Object, name: &'a Template) -> Lookup<'a> {
        Lookup {
            kind: object.kind,
            file: &object.file().name,
            name,
            is_ruled_out: self.is_ruled_out,
        }
    }

    /// The last of `known` that is written most like `wanted`, and could be the same object.
    fn closest<'a, T>(&self, known: &'a Index<T>, wanted: &Object) -> Option<&'a T> {
        known.closest(&self.lookup(wanted, &wanted.label()))
    }

    pub fn last(&self, kind: Kind) -> Option<&Object> {
        self.used.last(kind, self.is_ruled_out)
    }

    /// What the last attribute of such a name is on.
    pub fn owner_of(&self, name: &Template) -> Option<&Object> {
        self.attributes.last_named(Kind::Attribute, name, self.is_ruled_out)?.parent.as_deref()
    }

    /// The file of the last object that was used by this name.
    pub fn file_of(&self, wanted: &Object) -> Option<&Object> {
        self.closest(&self.used, wanted).map(Object::file)
    }

    pub fn file(&self, wanted: &Object) -> Option<&File> {
        self.closest(&self.files, wanted.file())
    }

    pub fn form(&self, wanted: &Object) -> Option<&Form> {
        self.closest(&self.forms, wanted)
    }

    /// Remembers what later steps may take their defaults from.
    pub fn note(&mut self, call: &Hdf5Call) {
        let object = match call.handle {
            HandleUse::Opens | HandleUse::Needs => call.object,
            HandleUse::None if call.renamed().is_some() => call.object,
            HandleUse::Closes | HandleUse::None => return,
        };
        let label = object.label();
        let lookup = self.lookup(object, &label);
        if let Some(opening) = call.opening {
            self.files.add(&lookup, File { open: opening.open.clone(), verify: opening.verify });
            for first in &mut self.file_locking[usize::from(self.is_ruled_out)..] {
                *first = first.or(opening.open.access.file_locking);
            }
        }
        if let Some(shape) = call.shape
            && let Some(element) =
                call.element.or_else(|| Some(&self.form(object)?.element)).cloned()
        {
            self.forms.add(&lookup, Form { element, shape: shape.value.clone() });
        } else if let Some(form) = call.renamed().and_then(|old| self.form(old)).cloned() {
            self.forms.add(&lookup, form);
        }
        if object.kind == Kind::Attribute {
            self.attributes.add(&self.lookup(object, &object.name), object.clone());
        }
        self.used.add(&lookup, object.clone());
    }

    /// What must be found at the end of the call that the plan's action number `action` makes.
    pub fn audit(&self, call: &Hdf5Call, action: usize) -> Option<Audit> {
        let (object, file) = (call.object, self.file(call.object)?);
        let is_audited = |io: &Io| {
            io.is_write && io.verify && !matches!(io.data.selection, Selection::Nothing { .. })
        };
        let data =
            call.io.filter(is_audited).map(|io| Data { memory_space: None, ..io.data.clone() });
        if data.is_none() && !(call.creates && object.kind != Kind::File && file.verify) {
            return None;
        }
        // Whether the file system can lock is no part of what is being tested.
        let file_locking = self.file_locking[usize::from(self.is_ruled_out)];
        let open = Open {
            driver: file.open.driver.through(Member::Sec2),
            communicator: Communicator::Alone,
            access: Access { file_locking, ..Access::default() },
        };
        Some(Audit { action, object: object.clone(), open, data })
    }
}
