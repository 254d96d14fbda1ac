//! The HDF5 datatypes of datasets and attributes.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Element;
use crate::util::text;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Plain(Element),
    Named(Arc<Named>),
}

/// One of a scenario's `datatypes`.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    pub definition: Definition,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Definition {
    Compound {
        fields: Vec<Field>,
        size: u64,
    },
    Enum {
        base: Element,
        values: Vec<(String, i64)>,
    },
    Array {
        base: Type,
        shape: Vec<u64>,
    },
    Opaque {
        size: u64,
        tag: String,
    },
    /// A string; without a size, of variable length.
    Text {
        size: Option<u64>,
        is_utf8: bool,
        padding: Padding,
    },
    BigEndian(Element),
}

/// A member of a compound type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub offset: u64,
    pub datatype: Type,
}

/// What follows a string's text.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Padding {
    #[default]
    Nullterm,
    Nullpad,
    Spacepad,
}

impl Type {
    /// The most bytes in an element.
    pub const MAX_SIZE: u64 = 1 << 20;

    pub fn named(name: impl Into<String>, definition: Definition) -> Self {
        Self::Named(Named { name: name.into(), definition }.into())
    }

    /// The type that needs no definition and has this name, in any letter case.
    pub fn built_in(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        match name.strip_prefix("str").and_then(|digits| digits.parse().ok()) {
            // These have no room for the digits that longer strings hold.
            Some(size @ 1..4) => Some(Self::named(
                format!("str{size}"),
                Definition::Text { size: Some(size), is_utf8: false, padding: Padding::Nullterm },
            )),
            _ => Element::try_from(name).ok().map(Self::Plain),
        }
    }

    pub fn definition(&self) -> Option<&Definition> {
        match self {
            Self::Plain(_) => None,
            Self::Named(named) => Some(&named.definition),
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Plain(element) => element.size() as u64,
            Self::Named(named) => named.definition.size(),
        }
    }

    /// The types that it is made of.
    pub fn parts(&self) -> Vec<&Self> {
        match self.definition() {
            Some(Definition::Compound { fields, .. }) => {
                fields.iter().map(|field| &field.datatype).collect()
            }
            Some(Definition::Array { base, .. }) => vec![base],
            _ => Vec::new(),
        }
    }

    pub fn is_number(&self) -> bool {
        match self {
            Self::Plain(element) => element.is_number(),
            Self::Named(named) => matches!(named.definition, Definition::BigEndian(_)),
        }
    }

    pub fn is_variable(&self) -> bool {
        *self == Self::Plain(Element::VariableText)
            || matches!(self.definition(), Some(Definition::Text { size: None, .. }))
    }

    /// Whether data of this type in memory keeps its values in a file of that type.
    pub fn converts_to(&self, stored: &Self) -> bool {
        use Definition::{Array, Compound, Enum};
        match (self.definition(), stored.definition()) {
            _ if self.is_number() && stored.is_number() => true,
            (Some(Compound { fields, .. }), Some(Compound { fields: theirs, .. })) => {
                let has_partner = |own: &Field| {
                    theirs
                        .iter()
                        .any(|it| it.name == own.name && own.datatype.converts_to(&it.datatype))
                };
                fields.iter().all(has_partner)
            }
            (Some(Array { base, shape }), Some(Array { base: theirs, shape: same })) => {
                shape == same && base.converts_to(theirs)
            }
            (Some(Enum { values, .. }), Some(Enum { values: theirs, .. })) => {
                let [own, theirs] = [values, theirs].map(|all| all.iter().map(|it| &it.0).sorted());
                own.eq(theirs)
            }
            (Some(own), Some(theirs)) => own == theirs,
            _ => self == stored,
        }
    }
}

impl Definition {
    pub fn size(&self) -> u64 {
        match self {
            Self::Compound { size, .. } | Self::Opaque { size, .. } => *size,
            Self::Enum { base, .. } | Self::BigEndian(base) => base.size() as u64,
            Self::Array { base, shape } => {
                shape.iter().copied().fold(base.size(), u64::saturating_mul)
            }
            Self::Text { size, .. } => size.unwrap_or(Element::VariableText.size() as u64),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Plain(element) => element.fmt(f),
            Self::Named(named) => f.write_str(&named.name),
        }
    }
}

/// As a scenario spells it.
impl fmt::Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pair =
            |key: &str, value: &dyn fmt::Display| format!("{}: {value}", text::yaml_string(key));
        let settings = match self {
            Self::Compound { fields, size } => {
                let ends = fields.iter().map(|it| it.offset + it.datatype.size());
                let offsets = fields.iter().map(|it| it.offset);
                let is_packed = [0].into_iter().chain(ends).eq(offsets.clone().chain([*size]));
                let members = fields.iter().map(|it| pair(&it.name, &it.datatype)).join(", ");
                vec![
                    Some(format!("compound: {{ {members} }}")),
                    (!is_packed).then(|| format!("offsets: {}, size: {size}", text::list(offsets))),
                ]
            }
            Self::Enum { base, values } => {
                let values = values.iter().map(|(name, value)| pair(name, value)).join(", ");
                vec![Some(format!("enum: {{ {values} }}, of: {base}"))]
            }
            Self::Array { base, shape } => {
                vec![Some(format!("array: {}, of: {base}", text::list(shape)))]
            }
            Self::Opaque { size, tag } => vec![
                Some(format!("opaque: {size}")),
                (!tag.is_empty()).then(|| format!("tag: {}", text::yaml_string(tag))),
            ],
            Self::Text { size, is_utf8, padding } => vec![
                Some(format!(
                    "string: {}",
                    size.map_or("variable".into(), |size| size.to_string())
                )),
                is_utf8.then(|| "utf8: true".into()),
                (*padding != Padding::default()).then(|| format!("padding: {padding}")),
            ],
            Self::BigEndian(element) => vec![Some(format!("big_endian: {element}"))],
        };
        write!(f, "{{ {} }}", settings.iter().flatten().join(", "))
    }
}
