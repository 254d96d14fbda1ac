//! Which communicators, files and windows of different ranks are one and the same, and who is in them.
//!
//! Each rank has its own ids. What the members share is how a channel was made: by the nth such call on
//! its parent, with one colour.

use foldhash::HashMap;

use super::op::{FileVerb, Id, Op, SELF, WORLD, WinVerb};

/// A channel's number in a whole trace. A parent has a lower one than its children.
pub type Channel = u32;
const EVERYONE: Channel = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Handle {
    Comm(Id),
    File(Id),
    Win(Id),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Making {
    Alone,
    Dup,
    Split,
    File,
    Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    parent: Channel,
    making: Making,
    nth: u64,
    color: u32,
}

/// An operation that makes a channel.
pub struct NewChannel {
    pub parent: Id,
    pub making: Making,
    new: Option<Handle>,
    color: u32,
    key: i32,
}

impl NewChannel {
    pub fn of(op: &Op) -> Option<Self> {
        let whole = |parent, making, new| Self { parent, making, new: Some(new), color: 0, key: 0 };
        Some(match *op {
            Op::CommDup { comm, new } => whole(comm, Making::Dup, Handle::Comm(new)),
            Op::FileOpen { comm, new, .. } => whole(comm, Making::File, Handle::File(new)),
            Op::WinCreate { comm, new, .. } => whole(comm, Making::Window, Handle::Win(new)),
            Op::CommSplit { comm, color, key, new } => Self {
                parent: comm,
                making: Making::Split,
                new: new.map(Handle::Comm),
                color: color.unwrap_or(0),
                key,
            },
            _ => return None,
        })
    }
}

/// Gives the channel of an origin, for a rank that joins it with a key.
type Registry<'a> = &'a mut dyn FnMut(Origin, i32) -> Channel;

/// What one rank's ids stand for, at some line. Its operations must have passed a ledger.
pub struct Handles {
    open: HashMap<Handle, Channel>,
    made: HashMap<(Channel, Making), u64>,
}

impl Handles {
    pub fn new(rank: u32, registry: Registry) -> Self {
        let alone = Origin { parent: EVERYONE, making: Making::Alone, nth: 0, color: rank };
        let open = [(Handle::Comm(WORLD), EVERYONE), (Handle::Comm(SELF), registry(alone, 0))];
        Self { open: open.into_iter().collect(), made: HashMap::default() }
    }

    pub fn get(&self, handle: Handle) -> Channel {
        self.open[&handle]
    }

    pub fn follow(&mut self, op: &Op, registry: Registry) {
        if let Some(NewChannel { parent, making, new, color, key }) = NewChannel::of(op) {
            let parent = self.get(Handle::Comm(parent));
            let nth = self.made.entry((parent, making)).or_default();
            *nth += 1;
            let origin = Origin { parent, making, nth: *nth, color };
            self.open.extend(new.map(|new| (new, registry(origin, key))));
        }
        match *op {
            Op::CommFree { comm } => self.open.remove(&Handle::Comm(comm)),
            Op::File { verb: FileVerb::Close, file } => self.open.remove(&Handle::File(file)),
            Op::Win { verb: WinVerb::Free, win } => self.open.remove(&Handle::Win(win)),
            _ => None,
        };
    }
}

/// The channels of a trace that is being read.
#[derive(Default)]
pub struct Census {
    numbers: HashMap<Origin, Channel>,
    /// For each channel except the world: its parent, and the key and the rank of each member.
    joined: Vec<(Channel, Vec<(i32, u32)>)>,
}

impl Census {
    pub fn join(&mut self, origin: Origin, key: i32, rank: u32) -> Channel {
        let channel = *self.numbers.entry(origin).or_insert_with(|| {
            self.joined.push((origin.parent, Vec::new()));
            self.joined.len() as Channel
        });
        self.joined[channel as usize - 1].1.push((key, rank));
        channel
    }

    pub fn finish(self, ranks: u32) -> Channels {
        let (members, places) = (vec![(0..ranks).collect()], HashMap::default());
        let mut channels = Channels { numbers: self.numbers, members, places };
        for (channel, (parent, mut joined)) in (1..).zip(self.joined) {
            joined.sort_by_cached_key(|&(key, rank)| (key, channels.place(parent, rank)));
            let members: Vec<_> = joined.into_iter().map(|(_, rank)| rank).collect();
            channels.places.extend((0..).zip(&members).map(|(at, &rank)| ((channel, rank), at)));
            channels.members.push(members);
        }
        channels
    }
}

#[derive(Debug)]
pub struct Channels {
    numbers: HashMap<Origin, Channel>,
    members: Vec<Vec<u32>>,
    places: HashMap<(Channel, u32), u32>,
}

impl Channels {
    /// A registry of the known channels, for going through the same operations again.
    pub fn registry(&self) -> impl FnMut(Origin, i32) -> Channel {
        |origin, _| self.numbers[&origin]
    }

    /// The members' ranks in the world, in the channel's order.
    pub fn members(&self, channel: Channel) -> &[u32] {
        &self.members[channel as usize]
    }

    /// A member's rank in the channel.
    pub fn place(&self, channel: Channel, rank: u32) -> u32 {
        if channel == EVERYONE { rank } else { self.places[&(channel, rank)] }
    }

    /// The world rank of a peer.
    pub fn peer(&self, channel: Channel, place: u32) -> Result<u32, String> {
        let members = self.members(channel);
        members.get(place as usize).copied().ok_or_else(|| {
            format!("there is no rank {place} in a communicator of {}", members.len())
        })
    }
}
