//! Turns a cycle in the wait-for graph into a proof, by watching it hold.
//!
//! Records are taken at different moments, sends are buffered, and many collectives needn't wait.
//! So each rank in the cycle must stay in its call while it is seen to have had the CPU to leave. That is
//! the first witness; the ranks' backtraces are the second.

use std::ops::Range;
use std::time::Duration;

use itertools::Itertools;

use super::graph::{self, Graph};
use crate::evidence::record::{Kind, Record, doubt};
use crate::evidence::{Effort, RankState, ThreadState, WaitsFor};

/// What a waiting thread must have had: the time, and in it either the CPU time outside the kernel
/// or the turns. An MPI that yields when idle gets many turns and next to no time.
struct Chance {
    time: Duration,
    user: Duration,
    turns: u64,
}

const BRIEF: Chance =
    Chance { time: Duration::from_millis(50), user: Duration::from_millis(20), turns: 200 };
/// For waits that MPI might yet end alone, once it has made a connection or copied a buffer.
const PATIENT: Chance =
    Chance { time: Duration::from_millis(1500), user: Duration::from_millis(200), turns: 2000 };
/// For sends to other ranks of one host, where no connection takes long.
const NEARBY: Chance = Chance { time: Duration::from_millis(400), ..PATIENT };
/// How long ranks outside a deadlock get to run into it, so that a report shows where they end up.
const SETTLING: Duration = Duration::from_millis(500);
/// How long a launcher gets to end a job in which a rank has failed or left without finalizing.
const OUTLIVING: Duration = Duration::from_secs(8);
/// How long a deadlock that can't be proved must hold, for the user to be told of it.
const LIKELY: Duration = Duration::from_secs(5);
/// A turn that takes longer than this was ended by the scheduler, and may be work in the kernel.
const YIELDED_TURN: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct Proof {
    /// The look at which the present suspicion arose, and the job's age then.
    suspicion: Option<(Vec<Option<RankState>>, Duration)>,
    has_settled: bool,
    ignores_threads: bool,
}

pub fn records(states: &[Option<RankState>]) -> Vec<Option<&Record>> {
    states.iter().map(|state| state.as_ref()?.record.as_ref()).collect()
}

impl Proof {
    /// What would be a proof, but for threads that could still call MPI. It asks for a longer watch, in which the stuck
    /// ranks make no progress of any kind.
    pub fn ignoring_threads() -> Self {
        Self { ignores_threads: true, ..Self::default() }
    }

    pub fn is_under_way(&self) -> bool {
        self.suspicion.is_some()
    }

    /// Takes in a look, and returns a deadlock once it is certain. Each rank was looked at somewhen
    /// between these ages of the job.
    pub fn advance(
        &mut self,
        now: &[Option<RankState>],
        ages: Range<Duration>,
    ) -> Option<WaitsFor> {
        let records = records(now);
        let graph = if self.ignores_threads {
            Graph::ignoring_threads(&records)
        } else {
            Graph::new(&records)
        };
        let suspects = graph.stuck(|_| true, true);
        if let Some((then, began)) = &self.suspicion {
            let pair = |rank: u32| then[rank as usize].as_ref().zip(now[rank as usize].as_ref());
            let is_steady = |rank| {
                pair(rank).is_some_and(|(then, now)| {
                    is_steady(then, now)
                        && (!self.ignores_threads
                            || then.activity.progress == now.activity.progress)
                })
            };
            let stuck = graph.stuck(is_steady, true);
            if !stuck.is_empty() {
                let chance = if graph.stuck(is_steady, false).len() == stuck.len() {
                    BRIEF
                } else if are_nearby(now, &stuck) {
                    NEARBY
                } else {
                    PATIENT
                };
                let had_chance =
                    |&rank: &u32| pair(rank).is_some_and(|(then, now)| chance.was_had(then, now));
                let done = records.iter().flatten().filter(|record| graph::is_done(record)).count();
                let is_whole = stuck.len() + done == now.len();
                let watched = ages.start.saturating_sub(*began);
                let least = match now.iter().flatten().any(RankState::has_left) {
                    true => OUTLIVING,
                    false if self.ignores_threads => LIKELY,
                    false if is_whole => chance.time,
                    false => chance.time.max(SETTLING),
                };
                if watched < least || !stuck.keys().all(had_chance) {
                    return None;
                } else if suspects.len() == stuck.len()
                    || std::mem::replace(&mut self.has_settled, true)
                {
                    return Some(stuck);
                }
            }
        }
        self.suspicion = (!suspects.is_empty()).then(|| (now.to_vec(), ages.end));
        None
    }
}

/// Whether the job has one host, and these ranks have nothing of their own to copy.
fn are_nearby(states: &[Option<RankState>], stuck: &WaitsFor) -> bool {
    states.iter().map(|state| Some(&state.as_ref()?.host)).all_equal()
        && !stuck.keys().flat_map(|&rank| &states[rank as usize]).any(may_copy)
}

/// Whether a waiting rank may have data of its own to copy: it is in a loose collective, or sends to itself.
pub fn may_copy(state: &RankState) -> bool {
    state.record.as_ref().is_some_and(|record| {
        record.waits().flat_map(|(_, call)| &call.operations).any(|op| match op.kind {
            Kind::Send => op.peer == record.channel(op.channel).map(|channel| channel.rank),
            kind => kind == Kind::Loose,
        })
    })
}

/// The waits in a job that is known to be deadlocked.
pub fn waits_for(states: &[Option<RankState>]) -> WaitsFor {
    let records = records(states);
    let mut stuck = Graph::new(&records).stuck(|_| true, true);
    for (rank, _) in
        (0..).zip(&records).filter(|(_, record)| record.is_some_and(|r| r.waits().next().is_some()))
    {
        stuck.entry(rank).or_default();
    }
    stuck
}

/// Whether a rank is in the calls that it was in, has moved no data, and hasn't been held up.
fn is_steady(then: &RankState, now: &RankState) -> bool {
    let is_free = |state: &RankState| {
        state.efforts.values().all(|effort| effort.state <= ThreadState::Running)
    };
    let has_same_threads = then.efforts.keys().eq(now.efforts.keys());
    !has_stirred(then, now) && has_same_threads && is_free(then) && is_free(now)
}

/// Whether a waiting rank has completed a call, moved data in one, or raised a doubt from a callback.
pub fn has_stirred(then: &RankState, now: &RankState) -> bool {
    let marks = |state: &RankState| state.record.as_ref().map(|it| (it.completed_calls, it.doubts));
    let has_moved_data = |(id, effort): (&i32, &Effort)| {
        then.efforts.get(id).is_some_and(|earlier| earlier.bytes != effort.bytes)
    };
    marks(then) != marks(now) || now.efforts.iter().any(has_moved_data)
}

impl Chance {
    fn was_had(&self, then: &RankState, now: &RankState) -> bool {
        let Some(record) = &now.record else { return false };
        record.waits().all(|(thread, call)| {
            // A thread that sleeps may be waiting for a file server, or be in a callback that has ended in a
            // jump, and so has left no frame. Handshakes are on files, or run attributes' callbacks.
            let may_sleep = !record.has(doubt::OWN_CALLBACKS | doubt::OWN_REDUCTIONS)
                && call.operations.iter().all(|operation| operation.kind != Kind::Handshake);
            let efforts = then.efforts.get(&thread.id).zip(now.efforts.get(&thread.id));
            efforts.is_some_and(|(then, now)| self.suffices(then, now, may_sleep))
        })
    }

    fn suffices(&self, then: &Effort, now: &Effort, may_sleep: bool) -> bool {
        let turns = now.turns.saturating_sub(then.turns);
        let yielded = turns >= self.turns
            && now.cpu.saturating_sub(then.cpu).div_f64(turns as f64) < YIELDED_TURN;
        let slept = may_sleep && then.awaits_event && now.awaits_event;
        slept || yielded || now.user.saturating_sub(then.user) >= self.user
    }
}
