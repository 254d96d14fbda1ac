//! The steps, as they are written. A step that leaves out a file, a group, a dataset or an
//! attribute means the one that was last created, opened or used above it.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CreateDataset, CreateFile, OpenFile, Word, mpi};
use crate::scenario::decode::{Brief, Pairs};
use crate::scenario::location::Located;
use crate::scenario::plan::{Element, Name, Number, Transfer};

pub type Steps = Vec<Located<Step>>;

/// A condition, a loop, or one action.
#[derive(Deserialize, JsonSchema)]
#[serde(rename = "$keyed", rename_all = "lowercase")]
#[schemars(rename = "Step", untagged)]
pub enum Step {
    If(If),
    For(For),
    Let(Let),
    Action(Box<Action>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct If {
    /// Such as `rank == 0`.
    #[serde(rename = "if")]
    pub condition: Number,
    pub then: Steps,
    #[serde(rename = "else")]
    pub otherwise: Option<Steps>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct For {
    /// The name of a variable, which counts from 0.
    #[serde(rename = "for")]
    pub variable: Word,
    pub count: Number,
    #[serde(rename = "do")]
    pub steps: Steps,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Let {
    /// Names values, for the rest of this list.
    #[serde(rename = "let")]
    pub values: Pairs<Number>,
}

#[derive(Deserialize, JsonSchema, strum::VariantNames, strum::EnumDiscriminants)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[strum_discriminants(name(Verb), derive(strum::EnumString), strum(serialize_all = "snake_case"))]
#[schemars(transform = super::schema::with_bare_actions)]
pub enum Action {
    CreateFile(Brief<CreateFile>),
    OpenFile(Brief<OpenFile>),
    Flush(Brief<File>),
    CloseFile(Brief<File>),
    CreateGroup(Brief<CreateGroup>),
    OpenGroup(Brief<Path>),
    CloseGroup(Brief<Path>),
    CreateDataset(CreateDataset),
    OpenDataset(Brief<Path>),
    SetExtent(SetExtent),
    Write(Brief<Move>),
    Read(Brief<Move>),
    CloseDataset(Brief<Path>),
    CreateAttribute(CreateAttribute),
    OpenAttribute(Brief<Attribute>),
    WriteAttribute(Brief<AttributeData>),
    ReadAttribute(Brief<AttributeData>),
    CloseAttribute(Brief<Attribute>),
    DeleteLink(Brief<DeleteLink>),
    Barrier(Brief<Barrier>),
    Send(Brief<mpi::Send>),
    Isend(Brief<mpi::Send>),
    Recv(Brief<mpi::Receive>),
    Irecv(Brief<mpi::Receive>),
    Wait(Brief<mpi::Wait>),
    Bcast(Brief<mpi::Collective>),
    Gather(Brief<mpi::Collective>),
    Scatter(Brief<mpi::Collective>),
    Allgather(Brief<mpi::Collective>),
    Alltoall(Brief<mpi::Collective>),
    Reduce(Brief<mpi::Collective>),
    Allreduce(Brief<mpi::Collective>),
    AllocateWindow(Brief<mpi::AllocateWindow>),
    Fence(Brief<mpi::OnWindow>),
    Put(Brief<mpi::OneSided>),
    Get(Brief<mpi::OneSided>),
    Accumulate(Brief<mpi::OneSided>),
    FreeWindow(Brief<mpi::OnWindow>),
    MpiOpen(Brief<mpi::OpenRaw>),
    MpiSetView(Brief<mpi::SetView>),
    MpiWrite(Brief<mpi::MoveRaw>),
    MpiRead(Brief<mpi::MoveRaw>),
    MpiSync(Brief<mpi::OnRaw>),
    MpiClose(Brief<mpi::OnRaw>),
    MpiAbort(Brief<mpi::AbortJob>),
    Abort(()),
}

impl Verb {
    /// The setting that one value after the verb stands for: the first field of its [`Brief`].
    pub fn first_setting(self) -> Option<&'static str> {
        use Verb::*;
        Some(match self {
            CreateFile | OpenFile | Flush | CloseFile | MpiOpen => "name",
            OpenAttribute | WriteAttribute | ReadAttribute | CloseAttribute => "name",
            CreateGroup | OpenGroup | CloseGroup | OpenDataset | CloseDataset => "path",
            DeleteLink => "path",
            Write | Read => "dataset",
            Barrier => "communicator",
            Send | Isend => "to",
            Recv | Irecv => "from",
            Wait => "request",
            Bcast | Gather | Scatter | Allgather | Alltoall | Reduce | Allreduce => "count",
            AllocateWindow | MpiWrite | MpiRead => "count",
            Put | Get | Accumulate => "target",
            Fence | FreeWindow => "window",
            MpiSync | MpiClose => "file",
            MpiSetView => "type",
            MpiAbort => "code",
            CreateDataset | SetExtent | CreateAttribute | Abort => return None,
        })
    }

    /// Whether the step moves HDF5 data of the rank's own. When a repair has all ranks take some
    /// steps, such a step still moves data only on the ranks that took it before.
    pub fn moves_own_data(self) -> bool {
        use Verb::*;
        match self {
            Write | Read | ReadAttribute => true,
            CreateFile | OpenFile | Flush | CloseFile => false,
            CreateGroup | OpenGroup | CloseGroup | DeleteLink => false,
            CreateDataset | OpenDataset | SetExtent | CloseDataset => false,
            CreateAttribute | OpenAttribute | WriteAttribute | CloseAttribute => false,
            Barrier | Send | Isend | Recv | Irecv | Wait | MpiAbort | Abort => false,
            Bcast | Gather | Scatter | Allgather | Alltoall | Reduce | Allreduce => false,
            AllocateWindow | Fence | Put | Get | Accumulate | FreeWindow => false,
            MpiOpen | MpiSetView | MpiWrite | MpiRead | MpiSync | MpiClose => false,
        }
    }
}

/// What an expression in a step stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Name,
    Shape,
    Selection,
    /// Where an MPI step's data goes.
    Address,
    Let,
    Condition,
    Count,
}

/// Every setting of an action, by the role of its expressions. `fix` and `reduce` leave the settings
/// without a role as they are. A test checks that none is missing.
pub const SETTINGS: [(Option<Role>, &[&str]); 8] = [
    (Some(Role::Name), &["name", "path", "file", "group", "dataset"]),
    (Some(Role::Shape), &["shape", "max_shape", "chunk", "deflate"]),
    (Some(Role::Selection), &["start", "count", "stride"]),
    (Some(Role::Address), &["to", "from", "root", "target", "tag", "at", "displacement"]),
    (None, &["driver", "communicator", "verify", "read_only", "libver", "alignment", "hints"]),
    (None, &["sieve_buffer", "chunk_cache", "metadata_cache", "file_locking", "track_times"]),
    (None, &["collective_metadata_reads", "collective_metadata_writes", "alloc_time", "fill_time"]),
    (
        None,
        &[
            "type",
            "select",
            "transfer",
            "synchronous",
            "request",
            "op",
            "in_place",
            "window",
            "full",
            "code",
        ],
    ),
];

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
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a path")]
pub struct CreateGroup {
    /// The groups above it are made as needed.
    pub path: Name,
    pub file: Option<Name>,
    pub track_times: Option<bool>,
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
    pub transfer: Option<Transfer>,
    /// Whether the data is checked: at the end for a write, and at once for a read.
    pub verify: Option<bool>,
    /// The dataset's type, for when the steps above leave that in doubt. `count` then gives its dimensions.
    #[serde(rename = "type")]
    pub element: Option<Element>,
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
    pub element: Element,
    /// Without it, the attribute is a scalar.
    pub shape: Option<Located<Vec<Number>>>,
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
    pub element: Option<Element>,
    pub shape: Option<Located<Vec<Number>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a path")]
pub struct DeleteLink {
    /// A group or a dataset. What is in it or on it goes too.
    pub path: Name,
    pub file: Option<Name>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a communicator's name")]
pub struct Barrier {
    /// `world` (the default), `self`, or a name under `communicators`.
    pub communicator: Option<Word>,
}
