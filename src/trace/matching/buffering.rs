//! Lets calls go that MPI may complete by buffering, once all ranks wait.

use std::cmp::Reverse;

use super::{Activity, ActivityId, Matcher, Player};
use crate::trace::simgrid::EAGER_LIMIT;

/// What buffering could complete of a rank's current operation. It is worked out once, since a rank
/// may wait for many requests through many standstills.
#[derive(Default)]
pub struct Bufferable {
    /// The sends with their bytes, the smallest last.
    sends: Vec<(u64, ActivityId)>,
    meetings: Vec<ActivityId>,
}

impl Bufferable {
    fn of(player: &Player) -> Self {
        let mut found = Self::default();
        for (activity_id, activity) in player.awaited() {
            match activity {
                Activity::Send { buffer, .. } => found.sends.extend(buffer.zip(Some(activity_id))),
                Activity::Receive { .. } => {}
                Activity::Meeting { .. } => found.meetings.push(activity_id),
            }
        }
        found.sends.sort_unstable_by_key(|&send| Reverse(send));
        found
    }
}

impl Matcher<'_> {
    /// Completes what needs no more buffering than has been granted, or else the least. Returns whether
    /// there was any.
    pub(super) fn complete_by_buffering(&mut self) -> bool {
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
        for (_, rank, activity_id) in candidates.into_iter().filter(|&(bytes, ..)| bytes <= granted)
        {
            self.complete(rank, activity_id);
            while let Some(bufferable) = &mut self.player(rank).bufferable
                && let Some((_, send)) = bufferable.sends.pop_if(|send| send.0 <= granted)
            {
                self.complete(rank, send);
            }
        }
        true
    }

    /// What MPI would have to buffer to complete a rank's smallest send now, and each of its collectives.
    fn costs(&mut self, rank: u32) -> Vec<(u64, ActivityId)> {
        let player = &mut self.players[rank as usize];
        if player.was_stuck() {
            return Vec::new();
        }
        let found = player.bufferable.take().unwrap_or_else(|| Bufferable::of(player));
        let Bufferable { sends, meetings } = player.bufferable.insert(found);
        while sends.pop_if(|(_, activity_id)| !player.open.contains_key(activity_id)).is_some() {}
        let cost = |activity_id: &ActivityId| match player.open.get(activity_id)? {
            Activity::Meeting { venue, arrival } => {
                Some((self.meetings[venue].buffer(venue, *arrival)?, *activity_id))
            }
            _ => None,
        };
        sends.last().copied().into_iter().chain(meetings.iter().filter_map(cost)).collect()
    }
}
