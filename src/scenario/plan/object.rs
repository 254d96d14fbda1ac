//! What a step acts on. An open object is known by its file and its name.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::{Evaluated, Name, Scope, Template};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    File,
    Group,
    Dataset,
    Attribute,
    /// A committed datatype.
    Datatype,
    /// A link that a step makes beside an object's own.
    Link,
}

/// An HDF5 file or something in one, as a step names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub kind: Kind,
    /// The name of a file or an attribute; for the others, the whole path without a leading `/`.
    pub name: Name,
    /// What it is opened through: the file, or an attribute's owner. A file has none.
    pub parent: Option<Box<Object>>,
}

/// An [`Object`] with its names evaluated.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub file: CompactString,
    /// The path in the file: empty for the file itself, and `OWNER@NAME` for an attribute.
    pub path: CompactString,
}

impl Address {
    /// What a message calls the object.
    pub fn label(&self) -> &str {
        if self.path.is_empty() { &self.file } else { &self.path }
    }
}

impl Object {
    /// The character between an attribute's owner and its name.
    pub const AT: char = '@';

    pub fn file(&self) -> &Self {
        self.parent.as_deref().map_or(self, Self::file)
    }

    /// What it is opened through; for a file, itself.
    pub fn owner(&self) -> &Self {
        self.parent.as_deref().unwrap_or(self)
    }

    /// The object, and all that it is opened through.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::successors(Some(self), |object| object.parent.as_deref())
    }

    /// What becomes its [`Address::path`].
    pub fn path(&self) -> Template {
        match (self.kind, &self.parent) {
            (Kind::Attribute, Some(owner)) => owner.path().join(Self::AT, self.name.value.clone()),
            (Kind::File, _) => Template::plain(""),
            _ => self.name.value.clone(),
        }
    }

    /// What becomes its [`Address::label`].
    pub fn label(&self) -> Template {
        if self.kind == Kind::File { self.name.value.clone() } else { self.path() }
    }

    pub fn address(&self, scope: &Scope) -> Evaluated<Address> {
        let name = self.name.text(scope)?;
        let Some(parent) = &self.parent else {
            return Ok(Address { file: name, path: CompactString::default() });
        };
        let mut address = parent.address(scope)?;
        if self.kind == Kind::Attribute {
            address.path.push(Self::AT);
            address.path.push_str(&name);
        } else {
            address.path = name;
        }
        Ok(address)
    }
}
