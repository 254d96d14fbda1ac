//! The wait-for graph: which ranks can never go on, by what their recorders hold.
//!
//! Every rank that is waiting in MPI is first taken to be stuck. One is struck off whenever a rank
//! that isn't stuck could end its wait, or anything about that wait is unknown. Those that remain
//! wait only on each other, or on ranks that have finished.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use crate::recorder::record::{Kind, Messages, MpiCall, Operation};
use crate::recorder::{Record, TAG_CLASSES, doubt};

/// The stuck ranks, each with the ranks that it waits for.
pub type WaitsFor = BTreeMap<u32, Ranks>;
type Ranks = Rc<[u32]>;

/// What one operation needs from other ranks.
#[derive(Clone)]
struct Need {
    /// The ranks that have yet to do their part.
    awaited: Ranks,
    /// If all of these are stuck, so is the operation. Without them, one stuck awaited rank will do.
    could_help: Option<Ranks>,
    /// Whether the operation can't have completed already, as a send may have.
    is_firm: bool,
    /// Whether MPI may merely be slow to complete it alone, while it connects or copies.
    needs_patience: bool,
}

/// A thread's call, with what each of its operations needs, where that is known.
type Wait<'a> = (&'a MpiCall, Vec<Option<Need>>);

pub struct Graph<'a> {
    records: &'a [Option<&'a Record>],
    /// The world rank of each member of each channel, by its rank in the channel.
    members: HashMap<u64, BTreeMap<u32, u32>>,
    /// For each rank that does nothing but wait.
    waits: BTreeMap<u32, Vec<Wait<'a>>>,
}

impl<'a> Graph<'a> {
    pub fn new(records: &'a [Option<&'a Record>]) -> Self {
        let mut graph = Self { records, members: HashMap::new(), waits: BTreeMap::new() };
        let known = || (0..).zip(records).filter_map(|(rank, record)| Some((rank, (*record)?)));
        for (rank, record) in known() {
            for channel in &record.channels {
                graph.members.entry(channel.id).or_default().insert(channel.rank, rank);
            }
        }
        // All ranks in one collective need the same, and there may be very many of them.
        let mut shared = HashMap::new();
        for (rank, record) in known().filter(|(_, record)| only_waits(record)) {
            let mut need = |op: &'a Operation| match op.kind {
                Kind::Unknown => None,
                Kind::Receive => graph.receive(rank, op),
                Kind::Send | Kind::SynchronousSend => graph.send(rank, op),
                Kind::Full | Kind::Handshake | Kind::Loose => {
                    let key = (op.channel, &op.call, op.nth, op.peer, op.kind as u8);
                    shared.entry(key).or_insert_with(|| graph.collective(rank, op)).clone()
                }
            };
            let waits = record
                .waits()
                .map(|(_, call)| (call, call.operations.iter().map(&mut need).collect()));
            let waits = waits.collect();
            graph.waits.insert(rank, waits);
        }
        graph
    }

    /// The stuck ranks among those `eligible`. Without `patience`, only those whose waits MPI can't
    /// merely be slow to end.
    pub fn stuck(&self, eligible: impl Fn(u32) -> bool, patience: bool) -> WaitsFor {
        let mut inert: Vec<bool> =
            self.records.iter().map(|record| record.is_some_and(is_done)).collect();
        let mut suspects: Vec<u32> =
            self.waits.keys().copied().filter(|&rank| eligible(rank)).collect();
        suspects.iter().for_each(|&rank| inert[rank as usize] = true);
        loop {
            let before = suspects.len();
            suspects.retain(|&rank| {
                let stuck = self.waits[&rank]
                    .iter()
                    .all(|(call, needs)| is_stuck(call, needs, &inert, patience));
                inert[rank as usize] = stuck;
                stuck
            });
            if suspects.len() == before {
                return suspects
                    .into_iter()
                    .map(|rank| (rank, self.awaited(rank, &inert)))
                    .collect();
            }
        }
    }

    fn awaited(&self, rank: u32, inert: &[bool]) -> Ranks {
        let needs: Vec<_> =
            self.waits[&rank].iter().flat_map(|(_, needs)| needs.iter().flatten()).collect();
        let is_inert = |rank: &u32| inert[*rank as usize];
        match needs[..] {
            [need] if need.awaited.iter().all(is_inert) => need.awaited.clone(),
            _ => {
                let all =
                    needs.iter().flat_map(|need| need.awaited.iter().copied()).filter(is_inert);
                all.collect::<BTreeSet<_>>().into_iter().collect()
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
        let (members, size) =
            (self.members.get(&channel)?, self.record(rank)?.channel(channel)?.size);
        (members.len() == size as usize).then(|| members.values().copied().collect())
    }

    /// Calls are counted by name, since a rank that leaves one early can match the next with another.
    fn collective(&self, rank: u32, op: &Operation) -> Option<Need> {
        let is_absent = |&member: &u32| {
            let Some(record) = self.record(member) else { return false };
            let calls = record.waits().flat_map(|(_, call)| &call.operations);
            let mut same = calls
                .filter(|other| (other.channel, &other.call) == (op.channel, &op.call))
                .peekable();
            if same.peek().is_some() {
                return same.all(|other| other.nth == op.nth && other.peer != op.peer);
            }
            let entered =
                record.channel(op.channel).and_then(|channel| channel.entered.get(&op.call));
            is_less(entered.copied().unwrap_or(0), op.nth)
        };
        let mut awaited: Vec<_> =
            self.members.get(&op.channel)?.values().copied().filter(is_absent).collect();
        awaited.sort_unstable();
        let is_firm = op.kind == Kind::Full;
        // A rank that needn't wait for all may be waiting for any, such as the root.
        let could_help = if is_firm { None } else { Some(self.everyone(rank, op.channel)?) };
        let needs_patience = op.kind == Kind::Loose;
        (!awaited.is_empty()).then(|| Need {
            awaited: awaited.into(),
            could_help,
            is_firm,
            needs_patience,
        })
    }

    fn receive(&self, rank: u32, op: &Operation) -> Option<Need> {
        let sources = match op.peer {
            Some(source) => [self.world_rank(op.channel, source)?].into(),
            None => self.everyone(rank, op.channel)?,
        };
        for &source in sources.iter() {
            // A message on its way may take any length of time to arrive.
            if self.unreceived(op.channel, source, rank, op.tag)? {
                return None;
            }
        }
        let others: Ranks = sources.iter().copied().filter(|&source| source != rank).collect();
        let awaited = if others.is_empty() { sources.clone() } else { others };
        Some(Need { awaited, could_help: Some(sources), is_firm: true, needs_patience: false })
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
    fn backlog(&self, rank: u32) -> Option<Ranks> {
        let record = self.record(rank)?;
        let mut backlog = BTreeSet::new();
        for messages in record.messages.iter().filter(|messages| messages.sent > 0) {
            let peer = self.world_rank(messages.channel, messages.peer?)?;
            if self.unreceived(messages.channel, rank, peer, messages.class)? {
                backlog.insert(peer);
            }
        }
        for channel in &record.channels {
            let is_behind = |&member: &u32| {
                let theirs = self.record(member).and_then(|record| record.channel(channel.id));
                let count =
                    |call| theirs.and_then(|theirs| theirs.entered.get(call)).copied().unwrap_or(0);
                channel.entered.iter().any(|(call, &mine)| is_less(count(call), mine))
            };
            backlog.extend(self.members.get(&channel.id)?.values().copied().filter(is_behind));
        }
        Some(backlog.into_iter().collect())
    }
}

/// Whether a rank will never communicate again.
pub fn is_done(record: &Record) -> bool {
    record.finished && record.waits().next().is_none()
}

/// Whether a rank waits, and has no thread that could make another call meanwhile.
fn only_waits(record: &Record) -> bool {
    let others_may_call = record.has(doubt::THREAD_MULTIPLE) && record.free_threads > 0;
    record.waits().next().is_some() && !others_may_call && !record.has(doubt::UNRECORDED_THREADS)
}

fn is_stuck(call: &MpiCall, needs: &[Option<Need>], inert: &[bool], patience: bool) -> bool {
    let is_inert = |rank: &u32| inert[*rank as usize];
    let is_stuck = |need: &Need| match &need.could_help {
        _ if need.needs_patience && !patience => false,
        Some(ranks) => ranks.iter().all(is_inert),
        None => need.awaited.iter().any(is_inert),
    };
    let all = !needs.is_empty() && needs.iter().all(|need| need.as_ref().is_some_and(is_stuck));
    all || (!call.for_any && needs.iter().flatten().any(|need| need.is_firm && is_stuck(need)))
}

fn may_match(messages: &Messages, tag: Option<i32>) -> bool {
    messages.class.zip(tag).is_none_or(|(class, tag)| class == tag.rem_euclid(TAG_CLASSES))
}

/// Compares counters that wrap around.
fn is_less(a: u32, b: u32) -> bool {
    (a.wrapping_sub(b) as i32) < 0
}

/// The heart of a deadlock: less the ranks that are merely queueing behind it, and with the finished
/// ranks that it waits for.
pub fn core(waits_for: &WaitsFor) -> Vec<u32> {
    let mut core = waits_for.clone();
    loop {
        let awaited: BTreeSet<u32> =
            core.values().flat_map(|ranks| ranks.iter().copied()).collect();
        let is_queueing = |(rank, ranks): &(&u32, &Ranks)| {
            !awaited.contains(rank) && ranks.iter().any(|r| core.contains_key(r))
        };
        let queueing: Vec<u32> = core.iter().filter(is_queueing).map(|(&rank, _)| rank).collect();
        if queueing.is_empty() {
            return awaited
                .into_iter()
                .chain(core.into_keys())
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect();
        }
        core.retain(|rank, _| queueing.binary_search(rank).is_err());
    }
}
