//! What an MPI call means for who waits for whom: the vocabulary of `protocol/wrapped_calls/mpi.rs`.

pub use Done::*;
pub use Kind::*;
pub use Mode::*;
pub use Role::{
    Abort, Cancel, Doubt, EndSession, Finalize, Forget, Free, Init, Other, Poll, Session, Start,
    Subgroup,
};
pub use Statuses::*;

pub use crate::protocol::shared_state::doubt;
use crate::protocol::shared_state::{ANY, operation};
use crate::sys::Word;

/// The doubts about a rank that may have sent or received anything.
pub const UNKNOWN_TRAFFIC: u32 = doubt::UNMODELLED_CALL | doubt::UNCOUNTED_MESSAGES;
/// The role of a call that may do so.
pub const UNMODELLED: Role = Doubt(UNKNOWN_TRAFFIC);

#[derive(Clone, Copy)]
pub enum Role {
    Init,
    /// Starts MPI without `MPI_COMM_WORLD`, or ends that. Each has the address of the handle.
    Session {
        session: Word,
    },
    EndSession {
        session: Word,
    },
    Finalize,
    Abort {
        code: Word,
    },
    Collective(Collective),
    /// Makes a communicator, in a call that only its members make. Without a parent, the tag is a C string.
    Subgroup {
        parent: Option<Word>,
        tag: Word,
        new: Word,
    },
    /// Frees the communicator at this address.
    Free {
        handle: Word,
    },
    Transfer(Transfer),
    Completion(Completion),
    Start {
        count: Word,
        requests: Word,
    },
    Cancel {
        request: Word,
    },
    Forget {
        request: Word,
    },
    /// Does something that the recorder can't follow.
    Doubt(u32),
    /// Asks, and changes nothing.
    Poll,
    /// Can't complete any operation that is counted. A wait in it, or on what it makes, proves nothing.
    Other,
}

impl Role {
    /// How many requests the call may change.
    #[inline(always)]
    pub fn requests(&self) -> usize {
        match *self {
            Self::Completion(ref completion) => completion.count,
            Self::Start { count, requests } => length(count, requests),
            _ => 0,
        }
    }
}

/// The length of an array that a call is given.
fn length(count: Word, array: Word) -> usize {
    if array == 0 { 0 } else { (count as i32).max(0) as usize }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Communicator,
    Window,
    File,
}

/// Addresses are 0 where the call has no such argument.
#[derive(Clone, Copy)]
pub struct Collective {
    pub kind: Kind,
    /// The handle or, if `closes`, its address.
    pub handle: Word,
    pub closes: bool,
    /// How surely it waits for all members: one of [`operation`].
    pub waits: u8,
    pub operator: Option<Word>,
    /// Whether a member may be busy with the operator while others are yet to begin.
    pub reduces_early: bool,
    pub root: i32,
    /// A count and a datatype that must come to the same size on all members.
    pub each: Option<(i32, Word)>,
    /// Those that take their place on the root.
    pub at_root: Option<(i32, Word)>,
    pub creates: Option<(Kind, Word)>,
    pub name: Word,
    pub request: Word,
}

fn collective(kind: Kind, handle: Word, waits: u8) -> Collective {
    Collective {
        kind,
        handle,
        closes: false,
        waits,
        operator: None,
        reduces_early: false,
        root: ANY,
        each: None,
        at_root: None,
        creates: None,
        name: 0,
        request: 0,
    }
}

pub fn on(communicator: Word) -> Collective {
    collective(Communicator, communicator, operation::LOOSE)
}

pub fn on_window(window: Word) -> Collective {
    collective(Window, window, operation::HANDSHAKE)
}

pub fn on_file(file: Word) -> Collective {
    collective(File, file, operation::HANDSHAKE)
}

pub fn closing(kind: Kind, handle: Word) -> Collective {
    Collective { closes: true, ..collective(kind, handle, operation::HANDSHAKE) }
}

impl Collective {
    /// Marks a collective that, with any data at all, no member can finish before every member has begun.
    pub fn full_if(self, count: Word) -> Self {
        if count as i32 > 0 { Self { waits: operation::FULL, ..self } } else { self }
    }

    /// Members that have all the data may be busy moving it for longer than a proof watches.
    pub fn carrying(self, count: Word) -> Self {
        if count as i32 > 1 << 24 { self.proving_nothing() } else { self }
    }

    /// Marks a collective that is counted, but in which a wait is no ground for a proof.
    pub fn proving_nothing(self) -> Self {
        Self { waits: 0, ..self }
    }

    pub fn each(self, count: Word, datatype: Word) -> Self {
        Self { each: Some((count as i32, datatype)), ..self }
    }

    pub fn at_root(self, count: Word, datatype: Word) -> Self {
        Self { at_root: Some((count as i32, datatype)), ..self }
    }

    pub fn by(self, operator: Word) -> Self {
        Self { operator: Some(operator), ..self }
    }

    pub fn reducing(self, operator: Word) -> Self {
        Self { reduces_early: true, ..self.by(operator) }
    }

    pub fn rooted(self, root: Word) -> Self {
        Self { root: root as i32, ..self }
    }

    pub fn creating(self, kind: Kind, new: Word) -> Self {
        Self { waits: operation::HANDSHAKE, creates: Some((kind, new)), ..self }
    }

    pub fn named(self, name: Word) -> Self {
        Self { name, ..self }
    }

    pub fn posting(self, request: Word) -> Self {
        Self { request, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
}

/// A point-to-point call. Each side is a peer and a tag.
#[derive(Clone, Copy, Default)]
pub struct Transfer {
    pub communicator: Word,
    pub send: Option<(Mode, i32, i32)>,
    pub receive: Option<(i32, i32)>,
    /// Whether the message is left for a later call.
    pub peeks: bool,
    pub status: Option<Word>,
    pub request: Word,
    /// Whether the request does nothing until it is started.
    pub is_persistent: bool,
    /// For a poll: the address of its answer.
    pub flag: Word,
}

pub fn send(mode: Mode, communicator: Word, destination: Word, tag: Word) -> Transfer {
    Transfer {
        communicator,
        send: Some((mode, destination as i32, tag as i32)),
        ..Default::default()
    }
}

pub fn receive(communicator: Word, source: Word, tag: Word) -> Transfer {
    Transfer { communicator, receive: Some((source as i32, tag as i32)), ..Default::default() }
}

impl Transfer {
    pub fn sending(self, destination: Word, tag: Word) -> Self {
        Self { send: Some((Standard, destination as i32, tag as i32)), ..self }
    }

    pub fn status(self, status: Word) -> Self {
        Self { status: Some(status), ..self }
    }

    pub fn peeking(self) -> Self {
        Self { peeks: true, ..self }
    }

    pub fn polling(self, flag: Word) -> Self {
        Self { flag, ..self }
    }

    pub fn posting(self, request: Word) -> Self {
        Self { request, ..self }
    }

    pub fn preparing(self, request: Word) -> Self {
        Self { request, is_persistent: true, ..self }
    }
}

/// Which requests a call has completed, by the addresses of its results.
#[derive(Clone, Copy)]
pub enum Done {
    All,
    AllIf(Word),
    At(Word),
    Listed { done: Word, indices: Word },
}

/// Where a completed request's status is.
#[derive(Clone, Copy)]
pub enum Statuses {
    Each(Word),
    One(Word),
    Unordered,
}

/// A wait or a test.
#[derive(Clone, Copy)]
pub struct Completion {
    pub count: usize,
    pub requests: Word,
    /// Where the requests are as the call finds them: at `requests`, unless the call has been made already.
    pub before: Word,
    pub statuses: Statuses,
    pub done: Done,
    pub is_poll: bool,
    pub for_any: bool,
}

pub fn wait(count: Word, requests: Word, statuses: Statuses) -> Completion {
    let count = length(count, requests);
    Completion {
        count,
        requests,
        before: requests,
        statuses,
        done: All,
        is_poll: false,
        for_any: false,
    }
}

pub fn test(count: Word, requests: Word, statuses: Statuses) -> Completion {
    Completion { is_poll: true, ..wait(count, requests, statuses) }
}

impl Completion {
    pub fn for_any(self) -> Self {
        Self { for_any: true, ..self }
    }

    pub fn ending(self, done: Done) -> Self {
        Self { done, ..self }
    }
}

macro_rules! into_role {
    ($($role:ident),*) => {$(
        impl From<$role> for Role {
            fn from(role: $role) -> Self {
                Self::$role(role)
            }
        }
    )*};
}
into_role!(Collective, Transfer, Completion);
