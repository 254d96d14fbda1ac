//! Lets calls go that MPI may complete by buffering, once all ranks wait.

use std::cmp::Reverse;

use super::{Activity, Matcher, Player, Ticket};
use crate::trace::simgrid::EAGER_LIMIT;

/// What buffering could complete of a rank's current operation. It is worked out once, since a rank
/// may wait for many requests through many standstills.
#[derive(Default)]
pub struct Bufferable {
    /// With their bytes, the smallest last.
    sends: Vec<(u64, Ticket)>,
    meetings: Vec<Ticket>,
}

impl Bufferable {
    fn of(player: &Player) -> Self {
        let mut found = Self::default();
        for (ticket, activity) in player.awaited() {
            match activity {
                Activity::Send { buffer, .. } => found.sends.extend(buffer.zip(Some(ticket))),
                Activity::Receive { .. } => {}
                Activity::Meeting { .. } => found.meetings.push(ticket),
            }
        }
        found.sends.sort_unstable_by_key(|&send| Reverse(send));
        found
    }
}

impl Matcher<'_> {
    /// Completes what needs no more buffering than has been granted, or else the least. Returns whether
    /// there was any.
    pub(super) fn let_go(&mut self) -> bool {
        let mut candidates = Vec::new();
        for rank in 0..self.trace.ranks() {
            candidates.extend(self.costs(rank).into_iter().map(|(bytes, it)| (bytes, rank, it)));
        }
        candidates.retain(|&(bytes, ..)| bytes < EAGER_LIMIT);
        let Some(&(least, rank, _)) = candidates.iter().min() else { return false };
        let granted = match &self.verdict.buffering {
            Some((granted, _)) if *granted >= least => *granted,
            _ => self.verdict.buffering.insert((least, self.spot(rank, self.line(rank)))).0,
        };
        for (_, rank, ticket) in candidates.into_iter().filter(|&(bytes, ..)| bytes <= granted) {
            self.complete(rank, ticket);
            while let Some(bufferable) = &mut self.player(rank).bufferable
                && let Some((_, send)) = bufferable.sends.pop_if(|send| send.0 <= granted)
            {
                self.complete(rank, send);
            }
        }
        true
    }

    /// What MPI would have to buffer to complete a rank's smallest send now, and each of its collectives.
    fn costs(&mut self, rank: u32) -> Vec<(u64, Ticket)> {
        let player = &mut self.players[rank as usize];
        if player.was_stuck() {
            return Vec::new();
        }
        let found = player.bufferable.take().unwrap_or_else(|| Bufferable::of(player));
        let Bufferable { sends, meetings } = player.bufferable.insert(found);
        while sends.pop_if(|(_, ticket)| !player.open.contains_key(ticket)).is_some() {}
        let cost = |ticket: &Ticket| match player.open.get(ticket)? {
            Activity::Meeting { venue, arrival } => {
                Some((self.meetings[venue].buffer(venue, *arrival)?, *ticket))
            }
            _ => None,
        };
        sends.last().copied().into_iter().chain(meetings.iter().filter_map(cost)).collect()
    }
}
