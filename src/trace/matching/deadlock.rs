//! What it means that no rank can go on.

use foldhash::HashMap;
use itertools::Itertools;

use super::collectives::Venue;
use super::{Activity, Defect, Matcher, Verdict, Wait};
use crate::trace::Ending;
use crate::util::ranks::Ranks;

/// What one awaited activity needs: all of these ranks, or just one.
struct Need {
    ranks: Ranks,
    is_met_by_one: bool,
}

impl Matcher<'_> {
    pub(super) fn conclude(mut self) -> Verdict {
        // Ranks that have gone on from a collective which others never made make their calls in different orders.
        let is_uneven = !self.meetings.is_empty();
        if self.verdict.defect.is_none() {
            self.verdict.defect = self.deadlock().map(Defect::Deadlock);
            self.verdict.hinges_on_communicators = is_uneven;
        }
        if self.verdict.defect.is_none()
            && self.players.iter().all(|p| p.ending() == Some(Ending::Finalize))
        {
            let messages = self.players.iter().flat_map(|player| player.inbox.unexpected());
            let arrivals = self.meetings.values().flat_map(|meeting| meeting.0.values());
            let left = messages.map(|m| (m.from, m.line)).chain(arrivals.map(|a| (a.rank, a.line)));
            self.verdict.unmatched =
                left.sorted().map(|(rank, line)| self.spot(rank, line)).collect();
        }
        self.verdict.disorder =
            self.order.breach.map(|both| both.map(|(rank, line)| self.spot(rank, line)));
        self.verdict.hinges_on_wildcards = self.has_wildcards;
        self.verdict.released.sort_by_key(|spot| spot.rank);
        self.verdict
    }

    /// The ranks that would wait whatever came after the end of the trace, and those that have left them to.
    fn deadlock(&self) -> Option<Vec<Wait>> {
        let mut absent = HashMap::default();
        let mut waiting: Vec<(u32, Vec<Need>)> = (0..)
            .zip(&self.players)
            .filter(|(_, player)| player.ending().is_none())
            .map(|(rank, player)| {
                (
                    rank,
                    player
                        .awaited()
                        .map(|(_, activity)| self.need(rank, activity, &mut absent))
                        .collect(),
                )
            })
            .collect();
        let has_ended = |test: &dyn Fn(Ending) -> bool| -> Ranks {
            (0..)
                .zip(&self.players)
                .filter(|(_, p)| p.ending().is_some_and(test))
                .map(|(rank, _)| rank)
                .collect()
        };
        // A rank that leaves in another way ends the job, unless that was seen to outlive it.
        let has_hung = !self.trace.ranks_ending(Ending::Stuck).is_empty();
        let is_gone =
            |ending: Ending| ending == Ending::Finalize || (has_hung && !ending.is_open());
        let mut free = has_ended(&|ending| !is_gone(ending));
        loop {
            let is_met = |need: &Need| match need.is_met_by_one {
                true => !need.ranks.among(&free).is_empty(),
                false => need.ranks.is_within(&free),
            };
            let may_go_on = |(rank, needs): &mut (u32, Vec<Need>)| match self.players
                [*rank as usize]
                .any_of[..]
            {
                [] => needs.iter().all(is_met),
                _ => needs.iter().any(is_met),
            };
            let freed: Ranks = waiting.extract_if(.., may_go_on).map(|(rank, _)| rank).collect();
            if freed.is_empty() {
                break;
            }
            free.add(&freed);
        }
        let union = |sets: &mut dyn Iterator<Item = &Ranks>| {
            sets.dedup().fold(Ranks::default(), |mut all, ranks| {
                all.add(ranks);
                all
            })
        };
        let waits = waiting
            .iter()
            .map(|(rank, needs)| (*rank, union(&mut needs.iter().map(|need| &need.ranks))));
        let waits = waits.collect_vec();
        let gone = has_ended(&is_gone).among(&union(&mut waits.iter().map(|wait| &wait.1)));
        let wait = |(rank, waits_for): (u32, Ranks)| {
            let (line, op) = &self.players[rank as usize].current;
            Wait { spot: self.spot(rank, *line), operation: op.to_string(), waits_for }
        };
        let all = waits
            .into_iter()
            .merge_by(gone.iter().map(|rank| (rank, Ranks::default())), |a, b| a.0 <= b.0);
        Some(all.map(wait).collect_vec()).filter(|waits| !waits.is_empty())
    }

    fn need(&self, rank: u32, activity: &Activity, absent: &mut HashMap<Venue, Ranks>) -> Need {
        let members = |channel| self.trace.channels.members(channel).iter().copied();
        let ranks = match *activity {
            Activity::Send { to: peer, .. } | Activity::Receive { from: Some(peer), .. } => {
                peer.into()
            }
            Activity::Receive { channel, from: None } => {
                let others = members(channel).filter(|&other| other != rank).sorted();
                return Need { ranks: others.collect(), is_met_by_one: true };
            }
            Activity::Meeting { venue, .. } => {
                let is_absent =
                    |&(place, _): &(usize, u32)| !self.meetings[&venue].0.contains_key(&place);
                let ranks = || {
                    members(venue.channel)
                        .enumerate()
                        .filter(is_absent)
                        .map(|(_, rank)| rank)
                        .sorted()
                };
                absent.entry(venue).or_insert_with(|| ranks().collect()).clone()
            }
        };
        Need { ranks, is_met_by_one: false }
    }
}
