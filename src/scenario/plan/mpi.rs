//! The steps that use MPI without HDF5.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Communicator, Datatype, Element, Evaluated, Number, SIZES, Scope, Transfer};

/// The most that MPI takes for a count.
pub const MAX_COUNT: u64 = i32::MAX as u64;
/// The largest tag that every MPI must allow.
const MAX_TAG: u64 = 32_767;

/// One MPI call, as a step gives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mpi {
    pub call: Call,
    /// The communicator; for a window or a file, the one that it was made on.
    pub on: Communicator,
    pub operands: Operands<Number>,
}

/// What a call takes that may differ between ranks and turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Operands<N> {
    /// The destination, source, root or target, as a rank in the communicator. A receive without
    /// one, or without a tag, takes any.
    pub peer: Option<N>,
    pub tag: Option<N>,
    pub count: N,
    /// An element of a window or of a view; or the byte at which a view starts.
    pub at: N,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    /// A send. With a request, whose name may be empty, it doesn't block.
    Send {
        datatype: Datatype,
        synchronous: bool,
        request: Option<String>,
    },
    Receive {
        datatype: Datatype,
        request: Option<String>,
    },
    /// Waits for the requests of this name, or else for all.
    Wait(Option<String>),
    Exchange {
        kind: Exchange,
        datatype: Datatype,
        in_place: bool,
    },
    /// A reduction: to all ranks, if there is no root.
    Reduce {
        element: Element,
        op: Reduction,
        in_place: bool,
    },
    Window(Window, WindowCall),
    File(RawFile, FileCall),
    /// `MPI_Abort`, with this code.
    AbortJob(u8),
    /// C's `abort`.
    Abort,
}

/// A collective that moves blocks of data as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exchange {
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Reduction {
    #[default]
    Sum,
    Min,
    Max,
}

/// A one-sided window. Each member has `count` elements, which start as 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub name: String,
    pub element: Element,
    pub count: u64,
    pub verify: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WindowCall {
    Allocate,
    Fence,
    Put,
    Get,
    Accumulate,
    Free,
}

/// A file of MPI-IO's, with no format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawFile {
    pub name: String,
    /// Whether it is a link to `/dev/full`.
    pub full: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileCall {
    Open { hints: BTreeMap<String, String> },
    SetView(Datatype),
    Write { transfer: Transfer, verify: bool },
    Read { transfer: Transfer, verify: bool },
    Sync,
    Close,
}

impl Operands<Number> {
    pub fn numbers(&self) -> impl Iterator<Item = &Number> {
        self.peer.iter().chain(&self.tag).chain([&self.count, &self.at])
    }

    pub fn evaluate(&self, scope: &Scope) -> Evaluated<Operands<u64>> {
        let optional = |number: &Option<Number>, most, what| {
            number.as_ref().map(|number| number.within(0..=most, what, scope)).transpose()
        };
        Ok(Operands {
            peer: optional(&self.peer, MAX_COUNT, "a rank")?,
            tag: optional(&self.tag, MAX_TAG, "a tag")?,
            count: self.count.within(0..=MAX_COUNT, "MPI's count", scope)?,
            at: self.at.within(0..=*SIZES.end() >> 12, "an offset", scope)?,
        })
    }
}

impl Exchange {
    /// How many blocks a member of so many sends from its own buffer, and how many it has room for.
    pub fn blocks(self, members: u64, is_root: bool, in_place: bool) -> (u64, u64) {
        let (apart, if_root) = (u64::from(!in_place), u64::from(is_root));
        match self {
            Self::Bcast => (0, 1),
            Self::Gather => (if is_root { apart } else { 1 }, members * if_root),
            Self::Scatter => (members * if_root, if is_root { apart } else { 1 }),
            Self::Allgather => (apart, members),
            Self::Alltoall => (members * apart, members),
        }
    }
}

impl Mpi {
    /// The function that it calls.
    pub fn function(&self) -> &'static str {
        use Transfer::{Collective, Independent};
        match &self.call {
            Call::Send { synchronous: false, request: None, .. } => "MPI_Send",
            Call::Send { synchronous: true, request: None, .. } => "MPI_Ssend",
            Call::Send { synchronous: false, .. } => "MPI_Isend",
            Call::Send { .. } => "MPI_Issend",
            Call::Receive { request: None, .. } => "MPI_Recv",
            Call::Receive { .. } => "MPI_Irecv",
            Call::Wait(_) => "MPI_Waitall",
            Call::Exchange { kind: Exchange::Bcast, .. } => "MPI_Bcast",
            Call::Exchange { kind: Exchange::Gather, .. } => "MPI_Gather",
            Call::Exchange { kind: Exchange::Scatter, .. } => "MPI_Scatter",
            Call::Exchange { kind: Exchange::Allgather, .. } => "MPI_Allgather",
            Call::Exchange { kind: Exchange::Alltoall, .. } => "MPI_Alltoall",
            Call::Reduce { .. } if self.operands.peer.is_some() => "MPI_Reduce",
            Call::Reduce { .. } => "MPI_Allreduce",
            Call::Window(_, WindowCall::Allocate) => "MPI_Win_allocate",
            Call::Window(_, WindowCall::Fence) => "MPI_Win_fence",
            Call::Window(_, WindowCall::Put) => "MPI_Put",
            Call::Window(_, WindowCall::Get) => "MPI_Get",
            Call::Window(_, WindowCall::Accumulate) => "MPI_Accumulate",
            Call::Window(_, WindowCall::Free) => "MPI_Win_free",
            Call::File(_, FileCall::Open { .. }) => "MPI_File_open",
            Call::File(_, FileCall::SetView(_)) => "MPI_File_set_view",
            Call::File(_, FileCall::Write { transfer: Collective, .. }) => "MPI_File_write_at_all",
            Call::File(_, FileCall::Write { transfer: Independent, .. }) => "MPI_File_write_at",
            Call::File(_, FileCall::Read { transfer: Collective, .. }) => "MPI_File_read_at_all",
            Call::File(_, FileCall::Read { transfer: Independent, .. }) => "MPI_File_read_at",
            Call::File(_, FileCall::Sync) => "MPI_File_sync",
            Call::File(_, FileCall::Close) => "MPI_File_close",
            Call::AbortJob(_) => "MPI_Abort",
            Call::Abort => "abort",
        }
    }

    /// What a message calls the window, the file or else the communicator that it is on.
    pub fn object(&self) -> String {
        match &self.call {
            Call::Window(window, _) => format!("window {}", window.name),
            Call::File(file, _) => file.name.clone(),
            Call::Send { .. }
            | Call::Receive { .. }
            | Call::Wait(_)
            | Call::Exchange { .. }
            | Call::Reduce { .. }
            | Call::AbortJob(_)
            | Call::Abort => self.on.to_string(),
        }
    }

    pub fn file(&self) -> Option<&RawFile> {
        if let Call::File(file, _) = &self.call { Some(file) } else { None }
    }

    /// Whether it starts a request, for a later step to wait for.
    pub fn starts_request(&self) -> bool {
        match &self.call {
            Call::Send { request, .. } | Call::Receive { request, .. } => request.is_some(),
            Call::Wait(_)
            | Call::Exchange { .. }
            | Call::Reduce { .. }
            | Call::Window(..)
            | Call::File(..)
            | Call::AbortJob(_)
            | Call::Abort => false,
        }
    }

    /// Whether the data that it moves is checked.
    pub fn verifies(&self) -> bool {
        match self.call {
            Call::Window(Window { verify, .. }, _)
            | Call::File(_, FileCall::Write { verify, .. } | FileCall::Read { verify, .. }) => {
                verify
            }
            Call::File(
                _,
                FileCall::Open { .. } | FileCall::SetView(_) | FileCall::Sync | FileCall::Close,
            )
            | Call::Send { .. }
            | Call::Receive { .. }
            | Call::Wait(_)
            | Call::Exchange { .. }
            | Call::Reduce { .. }
            | Call::AbortJob(_)
            | Call::Abort => true,
        }
    }

    /// The call in words, with these operands.
    pub fn describe<N: fmt::Display>(&self, operands: &Operands<N>) -> String {
        let Operands { peer, tag, count, at } = operands;
        let any = |number: &Option<N>| number.as_ref().map_or("any".into(), N::to_string);
        let (function, object) = (self.function(), self.object());
        let root = peer.as_ref().map(|root| format!(", root {root}")).unwrap_or_default();
        let place = |in_place: &bool| if *in_place { ", in place" } else { "" };
        let details = match &self.call {
            Call::Send { datatype, .. } => {
                format!(", {count} of {datatype} to {}, tag {}", any(peer), any(tag))
            }
            Call::Receive { datatype, .. } => {
                format!(", {count} of {datatype} from {}, tag {}", any(peer), any(tag))
            }
            Call::Wait(name) => return format!("wait for {}", name.as_deref().unwrap_or("all")),
            Call::Exchange { datatype, in_place, .. } => {
                format!(", {count} of {datatype}{root}{}", place(in_place))
            }
            Call::Reduce { element, op, in_place } => {
                format!(", {op} of {count} of {element}{root}{}", place(in_place))
            }
            Call::Window(Window { element, count, .. }, WindowCall::Allocate) => {
                format!(", {count} of {element} on {}", self.on)
            }
            Call::Window(..) if peer.is_some() => format!(", {count} at {at} of {}", any(peer)),
            Call::File(file, FileCall::Open { .. }) => {
                format!(", on {}{}", self.on, if file.full { ", on a full disk" } else { "" })
            }
            Call::File(_, FileCall::SetView(datatype)) => format!(", {datatype} from byte {at}"),
            Call::File(_, FileCall::Write { .. } | FileCall::Read { .. }) => {
                format!(", {count} at {at}")
            }
            Call::AbortJob(code) => format!(", code {code}"),
            Call::Abort => return function.into(),
            Call::Window(..) | Call::File(..) => String::new(),
        };
        format!("{function} on {object}{details}")
    }
}
