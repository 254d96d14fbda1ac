//! What a rank does, and the canonical way to write it.

use std::fmt::{self, Display};

use itertools::Itertools;
use strum::{Display, EnumString};

/// A rank's own number for a communicator, a request, a file or a window.
pub type Id = u32;

pub const WORLD: Id = 0;
pub const SELF: Id = 1;

/// One operation of a rank. Peers and roots are ranks in the communicator. A `from` or a `tag` of
/// `None` is a wildcard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    Send {
        mode: Mode,
        to: u32,
        tag: u32,
        bytes: u64,
        comm: Id,
        request: Option<Id>,
    },
    Recv {
        from: Option<u32>,
        tag: Option<u32>,
        bytes: u64,
        comm: Id,
        request: Option<Id>,
    },
    Sendrecv {
        to: u32,
        tag: u32,
        bytes: u64,
        from: Option<u32>,
        rtag: Option<u32>,
        rbytes: u64,
        comm: Id,
    },
    Probe {
        from: Option<u32>,
        tag: Option<u32>,
        comm: Id,
    },
    Wait {
        verb: WaitVerb,
        requests: Vec<Id>,
    },
    RequestFree {
        request: Id,
    },
    Collective(Collective),
    CommDup {
        comm: Id,
        new: Id,
    },
    /// There is a `new` communicator exactly if there is a `color`.
    CommSplit {
        comm: Id,
        color: Option<u32>,
        key: i32,
        new: Option<Id>,
    },
    CommFree {
        comm: Id,
    },
    FileOpen {
        comm: Id,
        new: Id,
        name: u32,
    },
    File {
        verb: FileVerb,
        file: Id,
    },
    FileSetSize {
        file: Id,
        bytes: u64,
    },
    FileAccess {
        verb: AccessVerb,
        file: Id,
        at: u64,
        bytes: u64,
    },
    WinCreate {
        verb: WinOrigin,
        comm: Id,
        new: Id,
        bytes: u64,
        /// The bytes in one unit of another rank's `at`.
        unit: u32,
    },
    Win {
        verb: WinVerb,
        win: Id,
    },
    WinLock {
        win: Id,
        to: u32,
        exclusive: bool,
    },
    WinUnlock {
        win: Id,
        to: u32,
    },
    WinFlush {
        win: Id,
        to: u32,
    },
    Rma {
        verb: RmaVerb,
        win: Id,
        to: u32,
        at: u64,
        bytes: u64,
    },
    Unreplayable {
        call: String,
    },
    End(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
pub enum Mode {
    #[strum(serialize = "send")]
    Standard,
    #[strum(serialize = "ssend")]
    Synchronous,
    #[strum(serialize = "bsend")]
    Buffered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum WaitVerb {
    Wait,
    Waitall,
    /// Its requests stay in use, since there is no telling which has completed.
    Waitany,
}

/// A collective call. What the verb has no use for is `None`, 0 or empty, as in
/// [`Collective::new`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collective {
    pub verb: Verb,
    pub root: Option<u32>,
    /// The size of one rank's block: what it sends, but in `scatterv` what it receives.
    pub bytes: u64,
    /// The room for one block, if that is not `bytes`.
    pub rbytes: Option<u64>,
    pub counts: Vec<u64>,
    pub rcounts: Vec<u64>,
    pub comm: Id,
    pub request: Option<Id>,
}

impl Collective {
    /// A blocking one, with no root and no data.
    pub fn new(verb: Verb, comm: Id) -> Self {
        let (counts, rcounts) = (Vec::new(), Vec::new());
        Self { verb, root: None, bytes: 0, rbytes: None, counts, rcounts, comm, request: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Verb {
    Barrier,
    Bcast,
    Reduce,
    Gather,
    Scatter,
    Allreduce,
    Scan,
    Exscan,
    Allgather,
    Alltoall,
    ReduceScatterBlock,
    Gatherv,
    Scatterv,
    Allgatherv,
    Alltoallv,
    ReduceScatter,
}

impl Verb {
    pub fn has_root(self) -> bool {
        use Verb::*;
        matches!(self, Bcast | Reduce | Gather | Scatter | Gatherv | Scatterv)
    }

    pub fn has_bytes(self) -> bool {
        self != Self::Barrier && !self.needs_counts()
    }

    /// Whether every rank gives `counts`, and not only a root.
    pub fn needs_counts(self) -> bool {
        matches!(self, Self::Allgatherv | Self::Alltoallv | Self::ReduceScatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
pub enum FileVerb {
    #[strum(serialize = "file_close")]
    Close,
    #[strum(serialize = "file_sync")]
    Sync,
    #[strum(serialize = "file_set_view")]
    SetView,
    #[strum(serialize = "file_set_info")]
    SetInfo,
    #[strum(serialize = "file_set_atomicity")]
    SetAtomicity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
pub enum AccessVerb {
    #[strum(serialize = "file_write")]
    Write,
    #[strum(serialize = "file_read")]
    Read,
    #[strum(serialize = "file_write_all")]
    WriteAll,
    #[strum(serialize = "file_read_all")]
    ReadAll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
pub enum WinOrigin {
    #[strum(serialize = "win_create")]
    Create,
    #[strum(serialize = "win_allocate")]
    Allocate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
pub enum WinVerb {
    #[strum(serialize = "win_fence")]
    Fence,
    #[strum(serialize = "win_free")]
    Free,
    #[strum(serialize = "win_lock_all")]
    LockAll,
    #[strum(serialize = "win_unlock_all")]
    UnlockAll,
    #[strum(serialize = "win_flush_all")]
    FlushAll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum RmaVerb {
    Put,
    Get,
    Accumulate,
}

/// A rank's last line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Finalize,
    Abort {
        code: i32,
    },
    /// It left without finalizing.
    Exit {
        code: i32,
    },
    /// The rank was found hung in the call before.
    Stuck,
    /// The recording ended, for any other reason.
    Stopped,
}

impl Ending {
    /// Whether the rank might have gone on to more calls.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Stuck | Self::Stopped)
    }
}

impl Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Finalize => f.write_str("finalize"),
            Self::Abort { code } => write!(f, "abort code={code}"),
            Self::Exit { code } => write!(f, "exit code={code}"),
            Self::Stuck => f.write_str("stuck"),
            Self::Stopped => f.write_str("stopped"),
        }
    }
}

/// A number, or the word that stands for its absence.
struct Or(Option<u32>, &'static str);

impl Display for Or {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Some(number) => number.fmt(f),
            None => f.write_str(self.1),
        }
    }
}

/// Prints as ` key=value`, if there is a value.
struct Key<T>(&'static str, Option<T>);

impl<T: Display> Display for Key<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.1.as_ref().map_or(Ok(()), |value| write!(f, " {}={value}", self.0))
    }
}

fn on(comm: &Id) -> Key<Id> {
    Key("comm", Some(*comm).filter(|&comm| comm != WORLD))
}

fn any(number: &Option<u32>) -> Or {
    Or(*number, "any")
}

impl Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { verb, root, bytes, rbytes, counts, rcounts, comm, request } = self;
        let bytes = Key("bytes", verb.has_bytes().then_some(bytes));
        write!(f, "{verb}{}{bytes}{}", Key("root", *root), Key("rbytes", *rbytes))?;
        for (key, list) in [("counts", counts), ("rcounts", rcounts)] {
            Key(key, (!list.is_empty()).then(|| list.iter().format(","))).fmt(f)?;
        }
        write!(f, "{}{}", on(comm), Key("request", *request))
    }
}

impl Op {
    pub fn tags(&mut self) -> impl Iterator<Item = &mut u32> {
        let tags = match self {
            Self::Send { tag, .. } => [Some(tag), None],
            Self::Recv { tag, .. } | Self::Probe { tag, .. } => [tag.as_mut(), None],
            Self::Sendrecv { tag, rtag, .. } => [Some(tag), rtag.as_mut()],
            _ => [None, None],
        };
        tags.into_iter().flatten()
    }

    /// Whether it may wait for another rank's lock on a window.
    pub fn is_passive(&self) -> bool {
        match self {
            Self::Win { verb, .. } => !matches!(verb, WinVerb::Fence | WinVerb::Free),
            Self::WinLock { .. }
            | Self::WinUnlock { .. }
            | Self::WinFlush { .. }
            | Self::Rma { .. } => true,
            _ => false,
        }
    }
}

/// A line of a trace, less its rank. `comm=0` is left out.
impl Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Send { mode, to, tag, bytes, comm, request } => {
                let request = Key("request", *request);
                write!(f, "{mode} to={to} tag={tag} bytes={bytes}{}{request}", on(comm))
            }
            Self::Recv { from, tag, bytes, comm, request } => {
                let (from, tag, request) = (any(from), any(tag), Key("request", *request));
                write!(f, "recv from={from} tag={tag} bytes={bytes}{}{request}", on(comm))
            }
            Self::Sendrecv { to, tag, bytes, from, rtag, rbytes, comm } => {
                write!(f, "sendrecv to={to} tag={tag} bytes={bytes} ")?;
                write!(f, "from={} rtag={} rbytes={rbytes}{}", any(from), any(rtag), on(comm))
            }
            Self::Probe { from, tag, comm } => {
                write!(f, "probe from={} tag={}{}", any(from), any(tag), on(comm))
            }
            Self::Wait { verb, requests } => {
                write!(f, "{verb} requests={}", requests.iter().format(","))
            }
            Self::RequestFree { request } => write!(f, "request_free request={request}"),
            Self::Collective(collective) => collective.fmt(f),
            Self::CommDup { comm, new } => write!(f, "comm_dup{} new={new}", on(comm)),
            Self::CommSplit { comm, color, key, new } => {
                let (color, new) = (Or(*color, "none"), Key("new", *new));
                write!(f, "comm_split{} color={color} key={key}{new}", on(comm))
            }
            Self::CommFree { comm } => write!(f, "comm_free comm={comm}"),
            Self::FileOpen { comm, new, name } => {
                write!(f, "file_open{} new={new} name={name}", on(comm))
            }
            Self::File { verb, file } => write!(f, "{verb} file={file}"),
            Self::FileSetSize { file, bytes } => {
                write!(f, "file_set_size file={file} bytes={bytes}")
            }
            Self::FileAccess { verb, file, at, bytes } => {
                write!(f, "{verb} file={file} at={at} bytes={bytes}")
            }
            Self::WinCreate { verb, comm, new, bytes, unit } => {
                let unit = Key("unit", Some(unit).filter(|&&unit| unit != 1));
                write!(f, "{verb}{} new={new} bytes={bytes}{unit}", on(comm))
            }
            Self::Win { verb, win } => write!(f, "{verb} win={win}"),
            Self::WinLock { win, to, exclusive } => {
                write!(f, "win_lock win={win} to={to} exclusive={}", u8::from(*exclusive))
            }
            Self::WinUnlock { win, to } => write!(f, "win_unlock win={win} to={to}"),
            Self::WinFlush { win, to } => write!(f, "win_flush win={win} to={to}"),
            Self::Rma { verb, win, to, at, bytes } => {
                write!(f, "{verb} win={win} to={to} at={at} bytes={bytes}")
            }
            Self::Unreplayable { call } => write!(f, "unreplayable call={call}"),
            Self::End(ending) => ending.fmt(f),
        }
    }
}
