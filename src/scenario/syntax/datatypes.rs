//! HDF5 datatypes, as they are written.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Word;
use crate::scenario::decode::Pairs;
use crate::scenario::location::Located;
use crate::scenario::plan::{Element, Number, Padding};

/// The name of a type that is built in, or is under `datatypes`.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct TypeName(pub Word);

/// One of `compound`, `enum`, `array`, `opaque`, `string` and `big_endian`, with its settings.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a datatype, such as `{ compound: { x: f32, y: f32 } }`")]
#[schemars(rename = "Hdf5Datatype")]
pub struct Definition {
    /// The members, each with its type.
    pub compound: Option<Pairs<TypeName>>,
    /// Where each member starts, in bytes. The default leaves no gaps.
    pub offsets: Option<Located<Vec<Number>>>,
    /// The bytes in a compound. The default ends with its last member.
    pub size: Option<Number>,
    /// The names, each with its value.
    #[serde(rename = "enum")]
    pub values: Option<Pairs<Number>>,
    /// The shape of an array.
    pub array: Option<Located<Vec<Number>>>,
    /// The type of an array's elements, or of an enum's values. For an enum, the default is i32.
    pub of: Option<TypeName>,
    /// So many bytes.
    pub opaque: Option<Number>,
    pub tag: Option<Word>,
    /// So many bytes, or `variable`.
    pub string: Option<Number>,
    pub utf8: Option<Located<bool>>,
    pub padding: Option<Located<Padding>>,
    /// A type of number.
    pub big_endian: Option<Located<Element>>,
}
