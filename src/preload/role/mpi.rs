//! What an MPI call means for who waits for whom: the vocabulary of `wrapped_calls.rs`.

pub use Kind::*;
pub use Mode::*;
pub use Role::{Abort, Cancel, Doubt, Finalize, Forget, Free, Init, Other, Poll, Session, Start};
pub use Statuses::*;

pub use crate::protocol::shared_state::doubt;
use crate::protocol::shared_state::{ANY, operation};
use crate::sys::Word;

/// The doubts about a rank that may have sent or received anything.
pub const UNKNOWN_TRAFFIC: u32 = doubt::UNMODELLED_CALL | doubt::UNCOUNTED_MESSAGES;
/// The role of a call that may do so.
pub const UNMODELLED: Role = Doubt(UNKNOWN_TRAFFIC);

pub enum Role {
    Init,
    /// Starts MPI without `MPI_COMM_WORLD`.
    Session,
    Finalize,
    Abort {
        code: Word,
    },
    Collective(Collective),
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
pub struct Collective {
    pub kind: Kind,
    /// The handle or, if `closes`, its address.
    pub handle: Word,
    pub closes: bool,
    /// How surely it waits for all members: one of [`operation`].
    pub waits: u8,
    pub reduces: bool,
    pub root: i32,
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
        reduces: false,
        root: ANY,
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

    pub fn reducing(self) -> Self {
        Self { reduces: true, ..self }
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
    Persistent,
}

/// A point-to-point call. Each side is a peer and a tag.
#[derive(Default)]
pub struct Transfer {
    pub communicator: Word,
    pub send: Option<(Mode, i32, i32)>,
    pub receive: Option<(i32, i32)>,
    /// Whether the message is left for a later call.
    pub peeks: bool,
    pub status: Option<Word>,
    pub request: Word,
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
}

/// Where a completed request's status is.
#[derive(Clone, Copy)]
pub enum Statuses {
    Each(Word),
    One(Word),
    Unordered,
}

/// A wait or a test.
pub struct Completion {
    pub count: usize,
    pub requests: Word,
    pub statuses: Statuses,
    pub is_poll: bool,
    pub for_any: bool,
}

pub fn wait(count: Word, requests: Word, statuses: Statuses) -> Completion {
    let count = length(count, requests);
    Completion { count, requests, statuses, is_poll: false, for_any: false }
}

pub fn test(count: Word, requests: Word, statuses: Statuses) -> Completion {
    Completion { is_poll: true, ..wait(count, requests, statuses) }
}

impl Completion {
    pub fn for_any(self) -> Self {
        Self { for_any: true, ..self }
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
