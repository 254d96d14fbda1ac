//! The steps, as they are written.

use schemars::JsonSchema;
use serde::Deserialize;

use super::settings::*;
use super::{CreateDataset, CreateFile, OpenFile, Word, mpi};
use crate::scenario::decode::{Brief, Pairs};
use crate::scenario::location::Located;
use crate::scenario::plan::Number;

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
    OpenGroup(Brief<OpenPath>),
    CloseGroup(Brief<Path>),
    CreateDataset(CreateDataset),
    OpenDataset(Brief<OpenPath>),
    SetExtent(SetExtent),
    Write(Brief<Move>),
    Read(Brief<Move>),
    WriteMulti(Brief<Multi>),
    ReadMulti(Brief<Multi>),
    CloseDataset(Brief<Path>),
    CreateAttribute(CreateAttribute),
    OpenAttribute(Brief<Attribute>),
    WriteAttribute(Brief<AttributeData>),
    ReadAttribute(Brief<AttributeData>),
    CloseAttribute(Brief<Attribute>),
    RenameAttribute(Brief<RenameAttribute>),
    DeleteAttribute(Brief<DeleteAttribute>),
    CreateLink(CreateLink),
    DeleteLink(Brief<DeleteLink>),
    CommitType(CommitType),
    SetScale(Brief<SetScale>),
    AttachScale(Brief<AttachScale>),
    DetachScale(Brief<AttachScale>),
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
            DeleteAttribute => "name",
            RenameAttribute => "new_name",
            Write | Read | SetScale => "dataset",
            WriteMulti | ReadMulti => "transfer",
            AttachScale | DetachScale => "scale",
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
            CreateDataset | SetExtent | CreateAttribute | CreateLink | CommitType | Abort => {
                return None;
            }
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
            RenameAttribute | DeleteAttribute | CreateLink | CommitType => false,
            WriteMulti | ReadMulti | SetScale | AttachScale | DetachScale => false,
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
    /// A number that is no size, such as a rank to send to.
    Address,
    Let,
    Condition,
    Count,
}

/// Every setting of an action, by the role of its expressions. `fix` and `reduce` leave the settings
/// without a role as they are. A test checks that none is missing.
pub const SETTINGS: &[(Option<Role>, &[&str])] = &[
    (Some(Role::Name), &["name", "path", "file", "group", "dataset", "new_name", "scale"]),
    (Some(Role::Name), &["soft", "hard", "external", "target_file", "via", "via_file"]),
    (Some(Role::Name), &["committed_type"]),
    (Some(Role::Shape), &["shape", "max_shape", "chunk", "deflate"]),
    (Some(Role::Selection), &["start", "count", "stride", "block", "union", "points"]),
    (Some(Role::Selection), &["memory_shape", "memory_start", "memory_count", "memory_stride"]),
    (Some(Role::Address), &["to", "from", "root", "target", "tag", "at", "displacement"]),
    (Some(Role::Address), &["dimension", "fill_value"]),
    (None, &["driver", "communicator", "verify", "read_only", "libver", "alignment", "hints"]),
    (None, &["sieve_buffer", "chunk_cache", "metadata_cache", "file_locking", "track_times"]),
    (None, &["collective_metadata_reads", "collective_metadata_writes", "alloc_time", "fill_time"]),
    (None, &["metadata_block", "dirty_bytes", "cache_image", "attribute_order", "link_order"]),
    (None, &["file_space", "persist_free_space", "page_size", "compact", "shuffle", "fletcher32"]),
    (None, &["type", "memory_type", "select", "transfer", "multi", "again", "null_space"]),
    (None, &["synchronous", "request", "op", "in_place", "window", "full", "code"]),
];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a communicator's name")]
pub struct Barrier {
    /// `world` (the default), `self`, or a name under `communicators`.
    pub communicator: Option<Word>,
}
