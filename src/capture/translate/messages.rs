//! The messages between ranks that order the program's I/O, or that a rank is stuck in. Each becomes one byte on the world.
//!
//! A message orders I/O if it is the first to its receiver after one of the sender's HDF5 calls, and all ranks have not
//! waited for each other between that call and the receiver's next.

use foldhash::{HashMap, HashSet};

use super::{List, Translator};
use crate::evidence::call_log::{Messages, UNKNOWN_CALLER, UNKNOWN_SENDER};
use crate::evidence::record::{Kind, Operation, Record};

/// The tags of the messages that a rank is stuck in. Those that order I/O have 0.
const AWAITED: u64 = 1;
const UNRECEIVED: u64 = 2;

/// A channel, and the ranks in it of a sender and a receiver.
type Route = (u64, u32, u32);

/// Messages, as one of their ends has logged them.
struct Seen {
    /// That end's rank in the world, and how often all ranks had waited for each other before its nearest HDF5 call.
    rank: u32,
    barriers: usize,
    first: u64,
    last: u64,
}

#[derive(Default)]
pub struct Ordering {
    /// How often the current rank has waited for all others: so far, and before its last HDF5 call.
    barriers: usize,
    barriers_before_call: usize,
    sent: HashMap<Route, Vec<Seen>>,
    received: HashMap<Route, Vec<Seen>>,
    /// The peer of each send and each receipt that is kept, by its route, its first number, and whether it is a send.
    kept: HashMap<(Route, u64, bool), u32>,
}

impl Ordering {
    pub fn begin_rank(&mut self) {
        (self.barriers, self.barriers_before_call) = (0, 0);
    }

    pub fn note_hdf5_call(&mut self) {
        self.barriers_before_call = self.barriers;
    }

    pub fn note_barrier(&mut self) {
        self.barriers += 1;
    }

    /// Chooses the messages to keep, once all ranks have been gone through. Of those that are received together, the last
    /// stands for all.
    pub fn settle(&mut self) {
        for (route, sends) in std::mem::take(&mut self.sent) {
            for receipt in self.received.get(&route).into_iter().flatten() {
                let send = sends[..sends.partition_point(|it| it.first <= receipt.last)].last();
                if let Some(send) =
                    send.filter(|it| it.first >= receipt.first && it.barriers == receipt.barriers)
                {
                    self.kept.extend([
                        ((route, send.first, true), receipt.rank),
                        ((route, receipt.first, false), send.rank),
                    ]);
                }
            }
        }
    }
}

impl Translator {
    pub(super) fn messages(
        &mut self,
        &Messages { channel, from, to, first, last }: &Messages,
        is_send: bool,
    ) {
        let (route, rank, ordering) = ((channel, from, to), self.rank.number, &mut self.ordering);
        if !self.is_informed {
            let (all, barriers) = match is_send {
                true => (&mut ordering.sent, ordering.barriers_before_call),
                false => (&mut ordering.received, ordering.barriers),
            };
            return all.entry(route).or_default().push(Seen { rank, barriers, first, last });
        } else if let Some(&peer) = ordering.kept.get(&(route, first, is_send)) {
            self.message(is_send, Some(peer), 0);
        } else if from == UNKNOWN_SENDER {
            self.omit("the order that a message from any rank gives, where the program ignores its status");
        }
        self.omit("the sizes of the messages between ranks, and those messages that order no I/O");
    }

    fn message(&mut self, is_send: bool, peer: Option<u32>, tag: u64) {
        let (verb, key) = if is_send { ("send", "to") } else { ("recv", "from") };
        self.add(verb, UNKNOWN_CALLER, |draft, _| {
            match peer {
                Some(peer) => draft.number(key, peer.into()),
                None => draft.word(key, "any"),
            }
            (tag != 0).then(|| draft.word("tag", tag.to_string()));
            (is_send && tag == UNRECEIVED).then(|| draft.word("synchronous", "true"));
        });
    }

    /// Ends the list of each rank that is stuck in a message with that. Returns, for each rank that is stuck itself, the
    /// steps with which it would have let those go on.
    pub fn add_stuck_messages(
        &mut self,
        records: &[Option<&Record>],
        lists: &mut [List],
    ) -> Vec<List> {
        let waits: Vec<_> = records.iter().map(|record| stuck_message((*record)?)).collect();
        let busy: HashSet<_> = (0..)
            .zip(lists.iter().zip(&waits))
            .filter(|(_, (list, wait))| list.is_stuck || wait.is_some())
            .map(|(rank, _)| rank)
            .collect();
        let mut answers: Vec<_> = lists.iter().map(|_| List::default()).collect();
        for (rank, operation) in (0..).zip(waits).filter_map(|(rank, wait)| Some((rank, wait?))) {
            let is_peer = |record: &Record| {
                record
                    .channels
                    .iter()
                    .any(|it| it.id == operation.channel && Some(it.rank) == operation.peer)
            };
            let peer =
                (0..).zip(records).find(|(_, it)| it.is_some_and(is_peer)).map(|(peer, _)| peer);
            let is_send = operation.kind != Kind::Receive;
            let tag = if is_send { UNRECEIVED } else { AWAITED };
            if peer.is_some() || !is_send {
                self.message(is_send, peer, tag);
                lists[rank as usize].steps.append(&mut self.rank.list.steps);
            }
            if let Some(peer) = peer.filter(|peer| busy.contains(peer)) {
                self.message(!is_send, Some(rank), tag);
                answers[peer as usize].steps.append(&mut self.rank.list.steps);
            }
        }
        answers
    }
}

/// A message of the program's own that the rank is waiting for.
fn stuck_message(record: &Record) -> Option<&Operation> {
    let call = record.foremost().filter(|thread| thread.hdf5.is_none())?.mpi.as_ref()?;
    let of = |kinds: &[Kind]| call.operations.iter().find(|it| kinds.contains(&it.kind));
    of(&[Kind::Receive]).or(of(&[Kind::Send, Kind::SynchronousSend]))
}
