//! The objects that a program's calls name, under names that a scenario can have.

use std::rc::Rc;

use foldhash::HashMap;

use super::step::Draft;
use crate::evidence::call_log::Kind;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub file: Rc<str>,
    /// Without a slash at either end, and so empty for the root.
    pub path: String,
    pub attribute: Option<String>,
}

#[derive(Clone)]
pub struct Object {
    pub place: Place,
    /// For an attribute, this is the kind of its owner.
    pub kind: Kind,
    /// The path by which the program has come to it, if that has a link on it.
    pub route: Option<Place>,
}

impl Place {
    pub fn root(file: Rc<str>) -> Self {
        Self { file, path: String::new(), attribute: None }
    }

    pub fn is_root(&self) -> bool {
        self.path.is_empty() && self.attribute.is_none()
    }

    /// Follows a path from here, or from this attribute's owner.
    pub fn join(&self, path: &[u8]) -> Self {
        let (start, path) = (if path.starts_with(b"/") { "" } else { &self.path }, plain(path, ""));
        let parts =
            start.split('/').chain(path.split('/')).filter(|part| !["", "."].contains(part));
        Self { path: parts.collect::<Vec<_>>().join("/"), ..Self::root(self.file.clone()) }
    }

    /// Whether it is that place, or in it or on it.
    pub fn is_within(&self, other: &Self) -> bool {
        let rest = self.path.strip_prefix(&other.path).filter(|_| self.file == other.file);
        rest.is_some_and(|rest| other.path.is_empty() || rest.is_empty() || rest.starts_with('/'))
    }

    /// The groups that it is in, the outermost first.
    pub fn parents(&self) -> impl Iterator<Item = Self> {
        let parent =
            |(end, _)| Self { path: self.path[..end].into(), ..Self::root(self.file.clone()) };
        self.path.match_indices('/').map(parent)
    }
}

impl Object {
    pub fn new(place: Place, kind: Kind) -> Self {
        Self { place, kind, route: None }
    }

    /// Whether a scenario opens and closes it. It never does so with the root group, or with a committed datatype.
    pub fn has_steps(&self) -> bool {
        self.kind == Kind::File || (self.kind != Kind::Datatype && !self.place.is_root())
    }

    /// What an attribute is on.
    pub fn owner(&self) -> Self {
        Self::new(Place { attribute: None, ..self.place.clone() }, self.kind)
    }

    /// Its verbs, in this order: to create, to open and to close it.
    pub fn verbs(&self) -> [&'static str; 3] {
        match self.kind {
            _ if self.place.attribute.is_some() => {
                ["create_attribute", "open_attribute", "close_attribute"]
            }
            Kind::File => ["create_file", "open_file", "close_file"],
            Kind::Dataset => ["create_dataset", "open_dataset", "close_dataset"],
            Kind::Group | Kind::Datatype | Kind::Other => {
                ["create_group", "open_group", "close_group"]
            }
        }
    }

    /// Adds the settings that name it. `key` is that of a group's or a dataset's path.
    pub fn name(&self, key: &'static str, draft: &mut Draft) {
        let Place { file, path, attribute } = &self.place;
        match attribute {
            Some(attribute) => {
                draft.name("name", attribute);
                let owner = if self.kind == Kind::Dataset { "dataset" } else { "group" };
                draft.name(owner, if path.is_empty() { "/" } else { path });
            }
            None if self.kind == Kind::File => return draft.name("name", file),
            None => draft.name(key, path),
        }
        draft.name("file", file);
    }
}

/// A name with `%` and a code for each byte that a scenario can't have there, and for these characters.
pub fn plain(name: &[u8], others: &str) -> String {
    let is_barred =
        |letter: char| "{}@".contains(letter) || others.contains(letter) || letter.is_control();
    let coded = |bytes: &[u8]| bytes.iter().map(|byte| format!("%{byte:02X}")).collect::<String>();
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match is_barred(letter) {
                true => text += &coded(letter.to_string().as_bytes()),
                false => text.push(letter),
            }
        }
        text += &coded(chunk.invalid());
    }
    text
}

/// A file's name without its directory.
pub fn last_part(path: &[u8]) -> String {
    plain(path.rsplit(|&byte| byte == b'/').next().unwrap_or_default(), ":")
}

/// Gives each file a name without a directory.
#[derive(Default)]
pub struct FileNames {
    by_path: HashMap<Vec<u8>, Rc<str>>,
    /// How many files have each last part.
    uses: HashMap<String, usize>,
}

impl FileNames {
    pub fn of(&mut self, path: &[u8]) -> Rc<str> {
        let name = || {
            let last = last_part(path);
            let uses = self.uses.entry(last.clone()).or_default();
            *uses += 1;
            if *uses == 1 { last.into() } else { format!("dir{uses}-{last}").into() }
        };
        self.by_path.entry(path.into()).or_insert_with(name).clone()
    }
}
