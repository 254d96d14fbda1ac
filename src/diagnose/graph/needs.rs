//! What an operation needs from other ranks, by what their recorders hold.
//!
//! All the ranks in one collective need the same, and there may be very many of them. So a set of ranks
//! is worked out once, and shared.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::Ranks;
use crate::evidence::record::{Channel, Kind, Messages, Operation, Record, TAG_CLASSES, doubt};

/// Ranks that receive from anyone wait for all others. Once so many have been listed, the rest of those
/// ranks share one set, which has themselves too; they are then waiting for each other anyway.
const MAX_LISTED: usize = 1 << 20;

const FREE_WINDOW: &str = "MPI_Win_free";

#[derive(Clone)]
pub struct Need {
    /// The ranks that have yet to do their part.
    pub awaited: Ranks,
    /// If all in these are stuck, so is the operation. Without them, one stuck awaited rank will do.
    pub could_help: Option<Vec<Ranks>>,
    /// Whether the operation can't have completed already, as a send may have.
    pub is_firm: bool,
    /// Whether MPI may merely be slow to complete it alone, while it connects or copies.
    pub needs_patience: bool,
}

/// A channel, a call, which such call it is, its root, its kind and its [`measure`].
type Collective<'a> = (u64, &'a str, u32, Option<u32>, u8, Option<u32>);
/// A channel, and how often a rank has entered each call on it.
type Position<'a> = (u64, &'a BTreeMap<String, u32>);

/// The records of all ranks, indexed.
#[derive(Default)]
pub struct World<'a> {
    pub records: &'a [Option<&'a Record>],
    /// The world rank of each member of each channel, by its rank in the channel; and all of those.
    members: HashMap<u64, BTreeMap<u32, u32>>,
    everyone: HashMap<u64, Ranks>,
    /// Those who have sent to a member of a channel; and the channels on which some haven't counted.
    senders: HashMap<(u64, u32), BTreeSet<u32>>,
    uncounted: HashSet<u64>,
    listed: Cell<usize>,
    collectives: RefCell<HashMap<Collective<'a>, Option<Need>>>,
    behind: RefCell<HashMap<Position<'a>, Ranks>>,
}

impl<'a> World<'a> {
    pub fn new(records: &'a [Option<&'a Record>]) -> Self {
        let mut world = Self { records, ..Self::default() };
        for (rank, record) in
            (0..).zip(records).filter_map(|(rank, record)| Some((rank, (*record)?)))
        {
            for channel in &record.channels {
                world.members.entry(channel.id).or_default().insert(channel.rank, rank);
                world.uncounted.extend(record.has(doubt::UNCOUNTED_MESSAGES).then_some(channel.id));
            }
            for to in record
                .messages
                .iter()
                .filter_map(|messages| Some((messages.channel, messages.peer?)))
            {
                world.senders.entry(to).or_default().insert(rank);
            }
        }
        world.everyone = world
            .members
            .iter()
            .map(|(&id, members)| (id, members.values().copied().collect()))
            .collect();
        world
    }

    /// What an operation still needs from other ranks; `None` if that is unknown, or nothing.
    pub fn need(&self, rank: u32, op: &'a Operation) -> Option<Need> {
        match op.kind {
            Kind::Unknown => None,
            Kind::Receive => self.receive(rank, op),
            Kind::Send | Kind::SynchronousSend => self.send(rank, op),
            Kind::Full | Kind::Handshake | Kind::Loose => {
                let key = (
                    op.channel,
                    op.counted_as(),
                    op.nth,
                    op.peer,
                    op.kind as u8,
                    measure(self.record(rank)?, op),
                );
                self.collectives
                    .borrow_mut()
                    .entry(key)
                    .or_insert_with(|| self.collective(rank, op))
                    .clone()
            }
        }
    }

    fn record(&self, rank: u32) -> Option<&'a Record> {
        *self.records.get(rank as usize)?
    }

    /// The world rank of a channel's member.
    pub fn world_rank(&self, channel: u64, member: u32) -> Option<u32> {
        self.members.get(&channel)?.get(&member).copied()
    }

    /// All members of a channel, unless some are unaccounted for.
    fn everyone(&self, rank: u32, channel: u64) -> Option<Ranks> {
        let size = self.record(rank)?.channel(channel)?.size;
        self.everyone.get(&channel).filter(|members| members.len() == size as usize).cloned()
    }

    /// Calls are counted by name, since a rank that leaves one early can match the next with another.
    fn collective(&self, rank: u32, op: &Operation) -> Option<Need> {
        let call = op.counted_as();
        let is_absent = |&member: &u32| {
            let Some(record) = self.record(member) else { return false };
            let calls = record.waits().flat_map(|(_, call)| &call.operations);
            let mut same = calls
                .filter(|other| (other.channel, other.counted_as()) == (op.channel, call))
                .peekable();
            if same.peek().is_some() {
                return same.all(|other| other.nth == op.nth && other.peer != op.peer);
            }
            let entered = record.channel(op.channel).and_then(|channel| channel.entered.get(call));
            is_less(entered.copied().unwrap_or(0), op.nth)
        };
        let mut awaited: Vec<_> =
            self.members.get(&op.channel)?.values().copied().filter(is_absent).collect();
        // With all in the call, those that disagree about it will never do their part.
        let is_attended = awaited.is_empty();
        if is_attended && let Some(own) = measure(self.record(rank)?, op) {
            let disagrees = |&member: &u32| {
                let Some(record) = self.record(member) else { return false };
                let mut waits = record.waits().flat_map(|(_, call)| &call.operations);
                let same = waits
                    .find(|it| (it.channel, it.counted_as(), it.nth) == (op.channel, call, op.nth));
                same.or((call == FREE_WINDOW).then_some(op))
                    .and_then(|it| measure(record, it))
                    .is_some_and(|it| it != own)
            };
            awaited.extend(self.members[&op.channel].values().copied().filter(disagrees));
        }
        awaited.sort_unstable();
        let is_firm = op.kind == Kind::Full && !is_attended;
        // A rank that needn't wait for all may be waiting for any, such as the root.
        let could_help = if is_firm { None } else { Some(vec![self.everyone(rank, op.channel)?]) };
        let needs_patience = op.kind == Kind::Loose || is_attended;
        (!awaited.is_empty()).then(|| Need {
            awaited: awaited.into(),
            could_help,
            is_firm,
            needs_patience,
        })
    }

    fn receive(&self, rank: u32, op: &Operation) -> Option<Need> {
        let (sources, senders): (Ranks, Vec<u32>) = match op.peer {
            Some(source) => {
                self.world_rank(op.channel, source).map(|source| ([source].into(), vec![source]))?
            }
            None if self.uncounted.contains(&op.channel) => return None,
            None => {
                let senders =
                    self.senders.get(&(op.channel, self.record(rank)?.channel(op.channel)?.rank));
                (self.everyone(rank, op.channel)?, senders.into_iter().flatten().copied().collect())
            }
        };
        for source in senders {
            // A message on its way may take any length of time to arrive.
            if self.unreceived(op.channel, source, rank, op.tag)? {
                return None;
            }
        }
        let awaited = match sources.len() {
            2.. if self.listed.replace(self.listed.get() + sources.len()) < MAX_LISTED => {
                sources.iter().copied().filter(|&source| source != rank).collect()
            }
            _ => sources.clone(),
        };
        Some(Need {
            awaited,
            could_help: Some(vec![sources]),
            is_firm: true,
            needs_patience: false,
        })
    }

    fn send(&self, rank: u32, op: &Operation) -> Option<Need> {
        let destination = self.world_rank(op.channel, op.peer?)?;
        let (receiver, me) =
            (self.record(destination)?, self.record(rank)?.channel(op.channel)?.rank);
        let is_posted = receiver.messages.iter().any(|messages| {
            messages.posted > 0
                && messages.channel == op.channel
                && messages.peer.is_none_or(|peer| peer == me)
                && may_match(messages, op.tag)
        });
        if is_posted
            || receiver.has(doubt::HIDDEN_RECEIVES)
            || !self.unreceived(op.channel, rank, destination, op.tag)?
        {
            return None;
        }
        // Even a synchronous send may be done: a receipt through a wildcard can go uncounted.
        let may_be_buffered = op.kind == Kind::Send;
        let could_help = if may_be_buffered { Some(self.backlog(rank)?) } else { None };
        Some(Need {
            awaited: [destination].into(),
            could_help,
            is_firm: false,
            needs_patience: may_be_buffered,
        })
    }

    /// Whether `from` may have sent `to` a message with this tag that `to` hasn't received.
    pub fn unreceived(&self, channel: u64, from: u32, to: u32, tag: Option<i32>) -> Option<bool> {
        let (sender, receiver) = (self.record(from)?, self.record(to)?);
        if sender.has(doubt::UNCOUNTED_MESSAGES) || receiver.has(doubt::UNCOUNTED_MESSAGES) {
            return None;
        }
        let (source, destination) =
            (sender.channel(channel)?.rank, receiver.channel(channel)?.rank);
        let is_with =
            |messages: &Messages, peer| messages.channel == channel && messages.peer == Some(peer);
        let mut sent = sender
            .messages
            .iter()
            .filter(|sent| is_with(sent, destination) && may_match(sent, tag));
        Some(sent.any(|sent| {
            let received = receiver
                .messages
                .iter()
                .find(|got| is_with(got, source) && got.class == sent.class);
            sent.sent != received.map_or(0, |got| got.received)
        }))
    }

    /// The ranks that may hold up this rank's buffers: those with its messages still to take.
    fn backlog(&self, rank: u32) -> Option<Vec<Ranks>> {
        let record = self.record(rank)?;
        let mut backlog = BTreeSet::new();
        for messages in record.messages.iter().filter(|messages| messages.sent > 0) {
            let peer = self.world_rank(messages.channel, messages.peer?)?;
            if self.unreceived(messages.channel, rank, peer, messages.class)? {
                backlog.insert(peer);
            }
        }
        let behind = record.channels.iter().map(|channel| self.behind(channel));
        Some(behind.chain([backlog.into_iter().collect()]).collect())
    }

    /// The members that have entered some collective call less often than the rank whose channel this is.
    fn behind(&self, channel: &'a Channel) -> Ranks {
        let is_behind = |&member: &u32| {
            let theirs = self.record(member).and_then(|record| record.channel(channel.id));
            let count =
                |call| theirs.and_then(|theirs| theirs.entered.get(call)).copied().unwrap_or(0);
            channel.entered.iter().any(|(call, &mine)| is_less(count(call), mine))
        };
        let find = || self.members[&channel.id].values().copied().filter(is_behind).collect();
        self.behind.borrow_mut().entry((channel.id, &channel.entered)).or_insert_with(find).clone()
    }
}

/// What all members must have the same of in a collective call: its bytes, or before a window is freed, its fences. MPI may
/// take one rank's fence for another's freeing.
fn measure(record: &Record, op: &Operation) -> Option<u32> {
    match op.call == FREE_WINDOW {
        true => {
            Some(record.channel(op.channel)?.entered.get("MPI_Win_fence").copied().unwrap_or(0))
        }
        false => op.bytes,
    }
}

fn may_match(messages: &Messages, tag: Option<i32>) -> bool {
    messages.class.zip(tag).is_none_or(|(class, tag)| class == tag.rem_euclid(TAG_CLASSES))
}

/// Compares counters that wrap around.
fn is_less(a: u32, b: u32) -> bool {
    (a.wrapping_sub(b) as i32) < 0
}
