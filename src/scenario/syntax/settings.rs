//! The settings of the steps that call HDF5. A step that leaves out a file, a group, a dataset or an attribute means
//! the one that was last created, opened or used above it.

use schemars::JsonSchema;
use serde::Deserialize;

use super::datatypes::TypeName;
use crate::scenario::location::Located;
use crate::scenario::plan::{Name, Number, Order, Transfer};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a file's name")]
#[schemars(rename = "OpenedFile")]
pub struct File {
    pub name: Option<Name>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a path")]
pub struct Path {
    pub path: Option<Name>,
    pub file: Option<Name>,
    /// Whether it is a further identifier that is closed.
    pub again: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a path")]
pub struct OpenPath {
    pub path: Option<Name>,
    pub file: Option<Name>,
    /// Whether it is open already, and gets a further identifier.
    pub again: Option<bool>,
    /// Another path to it, through links, by which it is opened.
    pub via: Option<Name>,
    /// The file in which that path starts, if it has an external link.
    pub via_file: Option<Name>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a path")]
pub struct CreateGroup {
    /// The groups above it are made as needed.
    pub path: Name,
    pub file: Option<Name>,
    pub track_times: Option<bool>,
    pub attribute_order: Option<Order>,
    pub link_order: Option<Order>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping with `shape`")]
pub struct SetExtent {
    pub dataset: Option<Name>,
    pub file: Option<Name>,
    pub shape: Located<Vec<Number>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a dataset's path, or a mapping of settings")]
#[schemars(rename = "WriteOrRead")]
pub struct Move {
    pub dataset: Option<Name>,
    pub file: Option<Name>,
    /// The default, without `count`, is `block`.
    pub select: Option<Located<Select>>,
    /// For each dimension: the first position. The default is 0.
    pub start: Option<Located<Vec<Number>>>,
    /// For each dimension: how many positions. Any 0 makes the selection empty.
    pub count: Option<Located<Vec<Number>>>,
    /// For each dimension: the distance between positions. The default is 1.
    pub stride: Option<Located<Vec<Number>>>,
    /// For each dimension: how many elements there are at each position. The default is 1.
    pub block: Option<Located<Vec<Number>>>,
    /// Several hyperslabs.
    pub union: Option<Located<Vec<Located<Hyperslab>>>>,
    /// Single elements, each with its position in every dimension.
    pub points: Option<Located<Vec<Located<Vec<Number>>>>>,
    /// The type that the data is converted from or to.
    pub memory_type: Option<TypeName>,
    /// The shape of the array in memory, if only a part of that is transferred.
    pub memory_shape: Option<Located<Vec<Number>>>,
    pub memory_start: Option<Located<Vec<Number>>>,
    /// The default is `count`.
    pub memory_count: Option<Located<Vec<Number>>>,
    pub memory_stride: Option<Located<Vec<Number>>>,
    pub transfer: Option<Transfer>,
    /// Whether it is left to the next `write_multi` or `read_multi`.
    pub multi: Option<Located<bool>>,
    /// Whether the data is checked: at the end for a write, and at once for a read.
    pub verify: Option<bool>,
    /// The dataset's type, for when the steps above leave that in doubt. `count` then gives its dimensions.
    #[serde(rename = "type")]
    pub element: Option<TypeName>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a hyperslab, with `start` and `count`")]
pub struct Hyperslab {
    pub start: Option<Located<Vec<Number>>>,
    pub count: Located<Vec<Number>>,
    pub stride: Option<Located<Vec<Number>>>,
    pub block: Option<Located<Vec<Number>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "`collective` or `independent`")]
pub struct Multi {
    pub transfer: Option<Transfer>,
    pub file: Option<Name>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Select {
    /// This rank's share of the first dimension, among all ranks.
    Block,
    All,
    None,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an attribute, with `name` and `type`")]
pub struct CreateAttribute {
    pub name: Name,
    /// The open group that gets it. Without this or `dataset`, the root group does.
    pub group: Option<Name>,
    /// The open dataset that gets it.
    pub dataset: Option<Name>,
    pub file: Option<Name>,
    #[serde(rename = "type")]
    pub element: TypeName,
    /// The path at which that type has been committed, if the attribute is to share it.
    pub committed_type: Option<Name>,
    /// Without it, the attribute is a scalar.
    pub shape: Option<Located<Vec<Number>>>,
    /// Whether it has a null dataspace, and so no shape and no elements.
    pub null_space: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an attribute's name, or a mapping of settings")]
pub struct Attribute {
    pub name: Option<Name>,
    /// The group that has it, or `/`. The default is the owner of the last one of this name above.
    pub group: Option<Name>,
    /// The dataset that has it.
    pub dataset: Option<Name>,
    pub file: Option<Name>,
    /// Whether it is a further identifier that is opened or closed.
    pub again: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an attribute's name, or a mapping of settings")]
pub struct DeleteAttribute {
    pub name: Option<Name>,
    pub group: Option<Name>,
    pub dataset: Option<Name>,
    pub file: Option<Name>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a new name, or a mapping with `new_name`")]
pub struct RenameAttribute {
    pub new_name: Name,
    pub name: Option<Name>,
    pub group: Option<Name>,
    pub dataset: Option<Name>,
    pub file: Option<Name>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an attribute's name, or a mapping of settings")]
pub struct AttributeData {
    pub name: Option<Name>,
    /// The group that has it, or `/`. The default is the owner of the last one of this name above.
    pub group: Option<Name>,
    /// The dataset that has it.
    pub dataset: Option<Name>,
    pub file: Option<Name>,
    /// Its type, for when the steps above leave that in doubt. It is then a scalar, unless it has a `shape`.
    #[serde(rename = "type")]
    pub element: Option<TypeName>,
    pub shape: Option<Located<Vec<Number>>>,
    /// The type that the data is converted from or to.
    pub memory_type: Option<TypeName>,
    /// Whether the data is checked: at the end for a write, and at once for a read.
    pub verify: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a path")]
pub struct DeleteLink {
    /// A group, a dataset, a datatype or a link. What is in it or on it goes too.
    pub path: Name,
    pub file: Option<Name>,
}

/// It has one of `soft`, `hard` and `external`.
#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a link, with `path` and one of `soft`, `hard` and `external`"
)]
pub struct CreateLink {
    pub path: Name,
    pub file: Option<Name>,
    /// The target: from the link's own group, or with a leading `/` from the root.
    pub soft: Option<Name>,
    /// The target's path from the root.
    pub hard: Option<Name>,
    /// The target's path in `target_file`.
    pub external: Option<Name>,
    pub target_file: Option<Name>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping with `path` and `type`")]
pub struct CommitType {
    pub path: Name,
    pub file: Option<Name>,
    #[serde(rename = "type")]
    pub element: TypeName,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a dataset's path, or a mapping of settings")]
pub struct SetScale {
    pub dataset: Option<Name>,
    pub file: Option<Name>,
    /// The name that the scale is given.
    pub name: Option<Name>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a scale's path, or a mapping with `scale`")]
pub struct AttachScale {
    /// An open dataset.
    pub scale: Name,
    pub dataset: Option<Name>,
    pub file: Option<Name>,
    /// Which of the dataset's dimensions it is for. The default is 0.
    pub dimension: Option<Number>,
}
