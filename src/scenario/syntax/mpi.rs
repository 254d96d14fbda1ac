//! The steps that use MPI without HDF5, as they are written. A rank in them is one of their
//! `communicator`: `world` (the default), `self`, or a name under `communicators`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Word;
use super::schema::ScalarMap;
use crate::scenario::decode::Pairs;
use crate::scenario::location::Located;
use crate::scenario::plan::mpi::Reduction;
use crate::scenario::plan::{Element, Number, Transfer};

#[derive(Deserialize, JsonSchema)]
#[serde(rename = "$keyed", rename_all = "lowercase")]
#[schemars(rename = "Division", untagged)]
pub enum Division {
    Cartesian(Cartesian),
    Type(SplitType),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cartesian {
    /// How many ranks it has in each dimension.
    pub cartesian: Located<Vec<Number>>,
    /// For each dimension: whether it wraps around. The default is that none does.
    pub periodic: Option<Located<Vec<bool>>>,
    /// The communicator whose ranks it has: `world` (the default), or one that is named above.
    pub of: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a value to split by, `{ type: shared }` or `{ cartesian: SHAPE }`"
)]
pub struct SplitType {
    #[serde(rename = "type")]
    pub kind: SplitKind,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SplitKind {
    /// The ranks on each host.
    Shared,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a datatype, with `of` and `length`")]
pub struct Datatype {
    pub of: Located<Element>,
    /// The elements in a block.
    pub length: Number,
    /// With more than one, it is a vector.
    pub blocks: Option<Number>,
    /// The elements from the start of one block to that of the next. The default leaves no gap.
    pub stride: Option<Number>,
    /// The same for whole items. The default leaves no gap after the last block.
    pub extent: Option<Number>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a rank to send to, or a mapping with `to`")]
pub struct Send {
    pub to: Number,
    /// The default is 1.
    pub count: Option<Number>,
    /// A type of number, or a name under `types`. The default is u8.
    #[serde(rename = "type")]
    pub datatype: Option<Word>,
    /// The default is 0.
    pub tag: Option<Number>,
    pub communicator: Option<Word>,
    /// Whether it is never buffered.
    pub synchronous: Option<bool>,
    /// For `isend`: a name to wait for it by.
    pub request: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a rank to receive from, or a mapping with `from`")]
pub struct Receive {
    /// A rank, or `any`.
    pub from: Number,
    /// The most that it takes. The default is 1.
    pub count: Option<Number>,
    /// A type of number, or a name under `types`. The default is u8.
    #[serde(rename = "type")]
    pub datatype: Option<Word>,
    /// A number, or `any`. The default is 0.
    pub tag: Option<Number>,
    pub communicator: Option<Word>,
    /// For `irecv`: a name to wait for it by.
    pub request: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a request's name")]
pub struct Wait {
    /// The default is all that are pending.
    pub request: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a count, or a mapping of settings")]
pub struct Collective {
    /// For each rank. The default is 1.
    pub count: Option<Number>,
    /// A type of number, or a name under `types`. The default is u8, or f64 in a reduction.
    #[serde(rename = "type")]
    pub datatype: Option<Word>,
    /// The default is 0.
    pub root: Option<Number>,
    /// For a reduction. The default is sum.
    pub op: Option<Located<Reduction>>,
    pub in_place: Option<Located<bool>>,
    pub communicator: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a count, or a mapping with `count`")]
pub struct AllocateWindow {
    /// The elements on each rank.
    pub count: Number,
    pub name: Option<Word>,
    /// i32, i64 or f64 (the default).
    #[serde(rename = "type")]
    pub datatype: Option<Word>,
    pub communicator: Option<Word>,
    /// Whether each epoch's results are checked, which takes an `MPI_Allreduce` after its fence.
    pub verify: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a window's name")]
pub struct OnWindow {
    /// The default is the last one that was allocated above.
    pub window: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a rank, or a mapping with `target`")]
pub struct OneSided {
    pub target: Number,
    /// The first element. The default is 0.
    pub at: Option<Number>,
    /// The default is 1.
    pub count: Option<Number>,
    /// The default is the last one that was allocated above.
    pub window: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a file's name, or a mapping of settings")]
pub struct OpenRaw {
    /// The default is `data.bin`. It is made if need be.
    pub name: Option<Word>,
    pub communicator: Option<Word>,
    #[schemars(with = "Option<ScalarMap>")]
    pub hints: Option<Pairs<Word>>,
    /// Whether every write to it finds the disk full.
    pub full: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a file's name")]
pub struct OnRaw {
    /// The default is the last one that was opened above.
    pub file: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a type, or a mapping with `type`")]
pub struct SetView {
    /// It tiles the file, and its elements are what `at` and `count` then count.
    #[serde(rename = "type")]
    pub datatype: Word,
    /// The byte at which the view starts. The default is 0.
    pub displacement: Option<Number>,
    pub file: Option<Word>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a count, or a mapping with `count`")]
pub struct MoveRaw {
    /// In the view's elements; without a view, in bytes.
    pub count: Number,
    /// The first of them. The default is 0.
    pub at: Option<Number>,
    pub file: Option<Word>,
    pub transfer: Option<Transfer>,
    /// Whether the data is checked: at the end for a write, and at once for a read.
    pub verify: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an exit code")]
pub struct AbortJob {
    /// From 1 (the default) to 255.
    pub code: Option<Number>,
}
