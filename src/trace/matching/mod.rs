//! Matches a trace's operations by MPI's rules, without running them.
//!
//! Every rank goes on until it must wait, and at first nothing is buffered. Whenever all wait, the calls
//! that need the least buffering are let go. So one pass finds how much MPI must buffer.

mod buffering;
mod collectives;
mod deadlock;
mod inbox;
mod messages;
mod order;
mod verdict;

use std::iter::Peekable;

use foldhash::HashMap;

use super::channels::{Channel, Handle, Handles};
use super::op::{Ending, Id, Op, WaitVerb};
use super::{Malformed, Trace};
use buffering::Bufferable;
use collectives::{Meeting, Purpose, Venue};
use inbox::Inbox;
use order::Order;
pub use verdict::{Defect, Spot, Truncation, Verdict, Wait};

/// The number of something that a rank has begun.
type ActivityId = u64;
type Ops<'t> = Peekable<Box<dyn Iterator<Item = Result<(u64, Op), Malformed>> + 't>>;

enum Activity {
    /// A send, with the bytes that MPI would have to buffer unless it is synchronous.
    Send {
        to: u32,
        buffer: Option<u64>,
    },
    Receive {
        channel: Channel,
        from: Option<u32>,
    },
    Meeting {
        venue: Venue,
        arrival: usize,
    },
}

struct Player<'t> {
    ops: Ops<'t>,
    /// The operation that it is in, and its line.
    current: (u64, Op),
    handles: Handles,
    /// What it has begun that is not complete.
    open: HashMap<ActivityId, Activity>,
    requests: HashMap<Id, ActivityId>,
    /// The current operation ends with all of these, or with one of those.
    all_of: Vec<ActivityId>,
    any_of: Vec<Id>,
    bufferable: Option<Bufferable>,
    inbox: Inbox,
    entered: HashMap<(Channel, Purpose), u64>,
}

struct Matcher<'t> {
    trace: &'t Trace,
    players: Vec<Player<'t>>,
    /// The ranks that may be able to go on.
    ready: Vec<u32>,
    meetings: HashMap<Venue, Meeting>,
    order: Order,
    last_id: ActivityId,
    has_wildcards: bool,
    verdict: Verdict,
}

pub fn check(trace: &Trace) -> Result<Verdict, Malformed> {
    let player = |rank| Player {
        ops: (Box::new(trace.ops(rank)) as Box<dyn Iterator<Item = _>>).peekable(),
        current: (0, Op::Wait { verb: WaitVerb::Wait, requests: Vec::new() }),
        handles: Handles::new(rank, &mut trace.channels.registry()),
        open: HashMap::default(),
        requests: HashMap::default(),
        all_of: Vec::new(),
        any_of: Vec::new(),
        bufferable: None,
        inbox: Inbox::default(),
        entered: HashMap::default(),
    };
    let mut matcher = Matcher {
        trace,
        players: (0..trace.ranks()).map(player).collect(),
        ready: (0..trace.ranks()).rev().collect(),
        meetings: HashMap::default(),
        order: Order::default(),
        last_id: 0,
        has_wildcards: false,
        verdict: Verdict::default(),
    };
    while matcher.verdict.defect.is_none() {
        match matcher.ready.pop() {
            Some(rank) => matcher.advance(rank)?,
            None if matcher.complete_by_buffering() => {}
            None => break,
        }
    }
    Ok(matcher.conclude())
}

impl Player<'_> {
    fn ending(&self) -> Option<Ending> {
        if let Op::End(ending) = self.current.1 { Some(ending) } else { None }
    }

    /// Whether the recording found it hung in its current operation.
    fn was_stuck(&mut self) -> bool {
        matches!(self.ops.peek(), Some(Ok((_, Op::End(Ending::Stuck)))))
    }

    fn is_waiting(&mut self) -> bool {
        while self.all_of.pop_if(|activity_id| !self.open.contains_key(activity_id)).is_some() {}
        self.any_of.retain(|id| self.requests.contains_key(id));
        if let Some(id) = self.any_of.iter().find(|id| !self.open.contains_key(&self.requests[id]))
        {
            self.requests.remove(id);
            self.any_of.clear();
        }
        !self.all_of.is_empty() || !self.any_of.is_empty()
    }

    fn awaited(&self) -> impl Iterator<Item = (ActivityId, &Activity)> {
        let any = self.any_of.iter().filter_map(|id| self.requests.get(id));
        self.all_of
            .iter()
            .chain(any)
            .filter_map(|activity_id| Some((*activity_id, self.open.get(activity_id)?)))
    }
}

impl<'t> Matcher<'t> {
    fn player(&mut self, rank: u32) -> &mut Player<'t> {
        &mut self.players[rank as usize]
    }

    fn channel(&self, rank: u32, handle: Handle) -> Channel {
        self.players[rank as usize].handles.get(handle)
    }

    fn line(&self, rank: u32) -> u64 {
        self.players[rank as usize].current.0
    }

    fn spot(&self, rank: u32, line: u64) -> Spot {
        Spot { rank, file: self.trace.line(rank, line).file.into(), line }
    }

    fn advance(&mut self, rank: u32) -> Result<(), Malformed> {
        while self.verdict.defect.is_none() && !self.player(rank).is_waiting() {
            let Some((line, op)) = self.player(rank).ops.next().transpose()? else { break };
            if op == Op::End(Ending::Stuck) {
                self.verdict.released.push(self.spot(rank, self.line(rank)));
                self.verdict.hung_at_a_lock |= self.player(rank).current.1.is_passive();
            }
            self.player(rank).current.0 = line;
            self.begin(rank, &op).map_err(|cause| self.trace.line(rank, line).blame(cause))?;
            let (trace, player) = (self.trace, self.player(rank));
            player.handles.follow(&op, &mut trace.channels.registry());
            (player.current.1, player.bufferable) = (op, None);
        }
        Ok(())
    }

    fn begin(&mut self, rank: u32, op: &Op) -> Result<(), String> {
        let player = self.player(rank);
        match *op {
            Op::Wait { verb: WaitVerb::Waitany, ref requests } => {
                player.any_of.clone_from(requests)
            }
            Op::Wait { ref requests, .. } => {
                player.all_of.extend(requests.iter().filter_map(|id| player.requests.remove(id)))
            }
            Op::RequestFree { request } => _ = player.requests.remove(&request),
            Op::Send { .. } | Op::Recv { .. } | Op::Sendrecv { .. } | Op::Probe { .. } => {
                self.transfer(rank, op)?
            }
            _ => self.meet(rank, op)?,
        }
        Ok(())
    }

    /// Begins an activity. Without a `request`, the rank waits for it at once.
    fn open(&mut self, rank: u32, activity: Activity, request: Option<Id>) -> ActivityId {
        self.last_id += 1;
        let (activity_id, player) = (self.last_id, self.player(rank));
        player.open.insert(activity_id, activity);
        match request {
            Some(id) => _ = player.requests.insert(id, activity_id),
            None => player.all_of.push(activity_id),
        }
        activity_id
    }

    fn complete(&mut self, rank: u32, activity_id: ActivityId) {
        if self.player(rank).open.remove(&activity_id).is_some() && self.ready.last() != Some(&rank)
        {
            self.ready.push(rank);
        }
    }
}
