//! What the steps above have made and used, in the order of writing. Later steps take their defaults
//! from it, so a default means the same on every rank and in exported C.

use super::index::{Entry, Index};
use crate::scenario::plan::{
    Access, Action, Audit, Communicator, Element, Kind, Member, Number, Object,
};
use crate::scenario::plan::{Open, Selection, Template};

#[derive(Default)]
pub struct Context {
    /// The object of each step that doesn't close it; and each attribute again, by its name alone.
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
    pub element: Element,
    pub shape: Vec<Number>,
}

impl Context {
    fn entry<'a>(&self, object: &'a Object, name: &'a Template) -> Entry<'a> {
        Entry {
            kind: object.kind,
            file: &object.file().name,
            name,
            is_ruled_out: self.is_ruled_out,
        }
    }

    /// The last of `known` that is written most like `wanted`, and could be the same object.
    fn closest<'a, T>(&self, known: &'a Index<T>, wanted: &Object) -> Option<&'a T> {
        known.closest(&self.entry(wanted, &wanted.label()))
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

    pub fn note(&mut self, action: &Action) {
        let Some(object) = action.object().filter(|_| !matches!(action, Action::Close(_))) else {
            return;
        };
        let label = object.label();
        let entry = self.entry(object, &label);
        let shaped = match action {
            Action::CreateFile { open, verify, .. } | Action::OpenFile { open, verify, .. } => {
                self.files.add(&entry, File { open: open.clone(), verify: *verify });
                for first in &mut self.file_locking[usize::from(self.is_ruled_out)..] {
                    *first = first.or(open.access.file_locking);
                }
                None
            }
            Action::CreateDataset { element, shape, .. }
            | Action::CreateAttribute { element, shape, .. } => Some((*element, shape)),
            Action::SetExtent { shape, .. } => self.form(object).map(|form| (form.element, shape)),
            _ => None,
        };
        if let Some((element, shape)) = shaped {
            self.forms.add(&entry, Form { element, shape: shape.value.clone() });
        }
        if object.kind == Kind::Attribute {
            self.attributes.add(&self.entry(object, &object.name), object.clone());
        }
        self.used.add(&entry, object.clone());
    }

    /// What must be found of the action at the end.
    pub fn audit(&self, action: &Action) -> Option<Audit> {
        let object = action.object()?;
        let file = self.file(object)?;
        let data = match action {
            Action::CreateGroup { .. }
            | Action::CreateDataset { .. }
            | Action::CreateAttribute { .. }
                if file.verify =>
            {
                None
            }
            Action::Write { data, verify: true, .. }
                if !matches!(data.selection, Selection::Nothing { .. }) =>
            {
                Some(data.clone())
            }
            _ => return None,
        };
        // Whether the file system can lock is no part of what is being tested.
        let file_locking = self.file_locking[usize::from(self.is_ruled_out)];
        let open = Open {
            driver: file.open.driver.through(Member::Sec2),
            communicator: Communicator::Alone,
            access: Access { file_locking, ..Access::default() },
        };
        Some(Audit { object: object.clone(), open, data })
    }
}
