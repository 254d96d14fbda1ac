//! Collective calls. The nth call of a kind on a channel meets the nth of each other member.

use std::collections::BTreeMap;

use super::{Activity, ActivityId, Defect, Matcher, Truncation};
use crate::trace::channels::{Channel, Handle, Making, NewChannel};
use crate::trace::op::{AccessVerb, Collective, FileVerb, Op, Verb, WinVerb};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    Data(Verb),
    Making(Making),
    File(FileVerb),
    Access(AccessVerb),
    Resize,
    Window(WinVerb),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Venue {
    pub channel: Channel,
    purpose: Purpose,
    root: Option<u32>,
    nth: u64,
}

/// Who has arrived, by their ranks in the channel.
#[derive(Default)]
pub struct Meeting(pub BTreeMap<usize, Arrival>);

pub struct Arrival {
    pub rank: u32,
    pub line: u64,
    activity_id: ActivityId,
    call: Option<Collective>,
}

fn purpose(op: &Op) -> Option<(Handle, Purpose)> {
    Some(match *op {
        Op::Collective(Collective { verb, comm, .. }) => (Handle::Comm(comm), Purpose::Data(verb)),
        Op::File { verb, file } => (Handle::File(file), Purpose::File(verb)),
        Op::FileSetSize { file, .. } => (Handle::File(file), Purpose::Resize),
        Op::FileAccess {
            verb: verb @ (AccessVerb::WriteAll | AccessVerb::ReadAll), file, ..
        } => (Handle::File(file), Purpose::Access(verb)),
        Op::Win { verb: verb @ (WinVerb::Fence | WinVerb::Free), win } => {
            (Handle::Win(win), Purpose::Window(verb))
        }
        _ => NewChannel::of(op)
            .map(|birth| (Handle::Comm(birth.parent), Purpose::Making(birth.making)))?,
    })
}

impl Matcher<'_> {
    /// Enters a rank's collective call. Any other operation needs no other rank.
    pub(super) fn meet(&mut self, rank: u32, op: &Op) -> Result<(), String> {
        let Some((handle, purpose)) = purpose(op) else { return Ok(()) };
        let (channels, channel) = (&self.trace.channels, self.channel(rank, handle));
        let (place, size) =
            (channels.place(channel, rank) as usize, channels.members(channel).len());
        let call = if let Op::Collective(call) = op { Some(call.clone()) } else { None };
        let (root, request) = call.as_ref().map_or((None, None), |call| (call.root, call.request));
        root.map(|root| channels.peer(channel, root)).transpose()?;
        call.iter().try_for_each(|call| fits(call, place, size))?;

        self.order.note(channel, size, (purpose, root), (rank, self.line(rank)));
        let nth = self.player(rank).entered.entry((channel, purpose)).or_default();
        *nth += 1;
        let venue = Venue { channel, purpose, root, nth: *nth };
        let activity_id = self.open(rank, Activity::Meeting { venue, arrival: place }, request);
        let arrival = Arrival { rank, line: self.line(rank), activity_id, call };
        let meeting = self.meetings.entry(venue).or_default();
        meeting.0.insert(place, arrival);
        if meeting.0.len() == size
            && let Some(meeting) = self.meetings.remove(&venue)
        {
            let arrivals: Vec<_> = meeting.0.into_values().collect();
            arrivals.iter().for_each(|arrival| self.complete(arrival.rank, arrival.activity_id));
            let calls: Vec<_> = arrivals.iter().flat_map(|arrival| &arrival.call).collect();
            if let Some(((from, sent), (to, room))) = overflow(&calls) {
                let [sender, receiver] =
                    [from, to].map(|at| self.spot(arrivals[at].rank, arrivals[at].line));
                self.verdict.defect =
                    Some(Defect::Truncation(Truncation { sender, sent, receiver, room }));
                self.verdict.hinges_on_communicators = true;
            }
        }
        Ok(())
    }
}

fn fits(call: &Collective, place: usize, size: usize) -> Result<(), String> {
    let is_root = call.root == Some(place as u32);
    let has_counts = call.verb.needs_counts()
        || (is_root && matches!(call.verb, Verb::Gatherv | Verb::Scatterv));
    let lists = [(has_counts, &call.counts), (call.verb == Verb::Alltoallv, &call.rcounts)];
    match lists.iter().find(|(counts, list)| *counts && list.len() != size) {
        Some((_, list)) => Err(format!("{} counts for a communicator of {size}", list.len())),
        None => Ok(()),
    }
}

/// A member, and some bytes.
type Share = (usize, u64);

/// A sender and a receiver that has too little room for its block.
fn overflow(calls: &[&Collective]) -> Option<(Share, Share)> {
    let (verb, root) = (calls.first()?.verb, calls[0].root.unwrap_or(0) as usize);
    let all = 0..calls.len();
    let sent = |at: usize| (at, calls[at].bytes);
    let room = |at: usize| (at, calls[at].rbytes.unwrap_or(calls[at].bytes));
    let (most, least) =
        (all.clone().map(sent).max_by_key(|s| s.1)?, all.clone().map(room).min_by_key(|s| s.1)?);
    let overflows = |(sent, room): &(Share, Share)| sent.1 > room.1;
    let each = |pair: &dyn Fn(usize) -> (Share, Share)| all.clone().map(pair).find(overflows);
    let pairs = |pair: &dyn Fn(usize, usize) -> (u64, u64)| {
        all.clone().find_map(|from| each(&|to| ((from, pair(from, to).0), (to, pair(from, to).1))))
    };
    match verb {
        Verb::Barrier => None,
        Verb::Bcast | Verb::Scatter => each(&|to| (sent(root), room(to))),
        Verb::Reduce | Verb::Gather => each(&|from| (sent(from), room(root))),
        Verb::Gatherv => each(&|from| (sent(from), (root, calls[root].counts[from]))),
        Verb::Scatterv => each(&|to| ((root, calls[root].counts[to]), room(to))),
        Verb::Allgatherv => pairs(&|from, to| (calls[from].counts[from], calls[to].counts[from])),
        Verb::ReduceScatter => pairs(&|from, to| (calls[from].counts[to], calls[to].counts[to])),
        Verb::Alltoallv => pairs(&|from, to| (calls[from].counts[to], calls[to].rcounts[from])),
        _ => Some((most, least)).filter(overflows),
    }
}

impl Meeting {
    /// What MPI would have to buffer for a member to leave before the rest have come, if it may.
    pub fn buffer(&self, venue: &Venue, place: usize) -> Option<u64> {
        let Some(call) = &self.0[&place].call else {
            return matches!(
                venue.purpose,
                Purpose::File(_) | Purpose::Access(_) | Purpose::Resize
            )
            .then_some(0);
        };
        let (root, has_come) =
            (call.root.map(|root| root as usize), |at: usize| self.0.contains_key(&at));
        let largest = call.counts.iter().copied().fold(call.bytes, u64::max);
        let has_all =
            |counts: &[u64]| (0..).zip(counts).all(|(at, &count)| count == 0 || has_come(at));
        match call.verb {
            Verb::Barrier => None,
            Verb::Bcast | Verb::Scatter | Verb::Scatterv if root == Some(place) => Some(largest),
            Verb::Bcast | Verb::Scatter | Verb::Scatterv => {
                (largest == 0 || has_come(root?)).then_some(0)
            }
            Verb::Reduce | Verb::Gather | Verb::Gatherv if root != Some(place) => Some(call.bytes),
            Verb::Scan | Verb::Exscan => {
                (self.0.range(..place).count() == place).then_some(largest)
            }
            Verb::Gatherv => has_all(&call.counts).then_some(0),
            Verb::Alltoallv => has_all(&call.rcounts).then_some(largest),
            _ => (largest == 0).then_some(0),
        }
    }
}
