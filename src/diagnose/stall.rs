//! Tells a job that has stalled from one that is only slow, once time has run out.

use std::time::Duration;

use crate::evidence::record::{Kind, MpiCall, doubt};
use crate::evidence::{Activity, Liveness, RankState, ThreadState, WhyNotStalled};

/// A spinning rank has had its chance to progress after this much CPU time, or this many turns.
/// On overloaded cores a message can cost a turn, and one call can take hundreds of messages.
const ENOUGH_CPU: Duration = Duration::from_secs(1);
const ENOUGH_TURNS: u64 = 1000;

/// For how long a job with this time limit must be still to count as stalled.
pub fn window(timeout: Duration) -> Duration {
    (timeout / 2).clamp(Duration::from_secs(2), Duration::from_secs(60))
}

pub fn has_moved(before: &[Option<RankState>], now: &[Option<RankState>]) -> bool {
    let position =
        |state: &Option<RankState>| state.as_ref().map(|s| (s.activity.progress, s.gone));
    !before.iter().map(position).eq(now.iter().map(position))
}

/// Compares two reports from the supervisors of a job that is `age` old at the second.
pub fn judge(
    before: &[Option<RankState>],
    now: &[Option<RankState>],
    age: Duration,
    window: Duration,
) -> Liveness {
    if has_moved(before, now) {
        return Liveness::Moving;
    }
    let unlaunched = Activity { state: ThreadState::Asleep, quiet: age, ..Activity::default() };
    let living = (0..).zip(now).filter_map(|(rank, state)| match state {
        Some(state) => (!state.gone).then_some((rank, state.activity)),
        None => Some((rank, unlaunched)),
    });
    let living: Vec<(u32, Activity)> = living.collect();
    let quiet = living.iter().map(|(_, activity)| activity.quiet).min().unwrap_or(age);
    best(living.iter().map(|(rank, activity)| (*rank, reason_in_activity(activity, window))))
        .unwrap_or(Liveness::Stalled(quiet))
}

/// Why a job that has been still for long may be healthy even so. The ranks have just been asked for their
/// backtraces. This holds at a time limit, and not where the user has said how long a silence may be.
pub fn benefit_of_the_doubt(states: &[Option<RankState>]) -> Option<Liveness> {
    let living = |state: &RankState| !state.gone && state.exit.is_none();
    let reason =
        |state: &Option<RankState>| reason_to_wait(state.as_ref().filter(|it| living(it))?);
    best((0..).zip(states.iter().map(reason)))
}

/// The first reason for doubt that any rank has, with all that have it.
fn best(reasons: impl Iterator<Item = (u32, Option<WhyNotStalled>)> + Clone) -> Option<Liveness> {
    let best = reasons.clone().filter_map(|(_, reason)| reason).min()?;
    let uncertain = reasons.filter(|&(_, reason)| reason == Some(best));
    Some(Liveness::Uncertain(best, uncertain.map(|(rank, _)| rank).collect()))
}

fn reason_to_wait(state: &RankState) -> Option<WhyNotStalled> {
    let Some(record) = &state.record else { return Some(WhyNotStalled::Outside) };
    let calls = || record.threads.iter().flat_map(|thread| &thread.mpi);
    let is_asleep = |id| state.efforts.get(id).is_some_and(|it| it.state == ThreadState::Asleep);
    let is_unknown = |call: &MpiCall| {
        call.operations.is_empty() || call.operations.iter().any(|op| op.kind == Kind::Unknown)
    };
    let awaits_file_request = |call: &MpiCall| {
        let is_on_file = call.operations.iter().any(|op| op.call.starts_with("MPI_File_i"));
        is_on_file
            || (record.has(doubt::FILE_REQUESTS)
                && call.call.starts_with("MPI_Wait")
                && is_unknown(call))
    };
    let mut waits = record.waits().peekable();
    if calls().all(|call| call.is_poll) {
        Some(if record.last_poll.is_some() {
            WhyNotStalled::Polling
        } else {
            WhyNotStalled::Outside
        })
    } else if !record.started || waits.peek().is_none() {
        // MPI itself is starting or ending.
        None
    } else if waits
        .any(|(thread, call)| call.call.starts_with("MPI_File_") && is_asleep(&thread.id))
        || calls().any(awaits_file_request)
    {
        Some(WhyNotStalled::InIo)
    } else if record.has_live_thread {
        Some(WhyNotStalled::Outside)
    } else if record.has(doubt::OTHER_JOBS) && calls().any(is_unknown) {
        Some(WhyNotStalled::OtherJob)
    } else {
        (!state.waits_in_mpi).then_some(WhyNotStalled::Callback)
    }
}

fn reason_in_activity(activity: &Activity, window: Duration) -> Option<WhyNotStalled> {
    let starved = activity.quiet_cpu < ENOUGH_CPU && activity.quiet_turns < ENOUGH_TURNS;
    match activity.state {
        ThreadState::Stopped => Some(WhyNotStalled::Stopped),
        ThreadState::InIo => Some(WhyNotStalled::InIo),
        _ if activity.quiet < window => Some(WhyNotStalled::LatelyMoved),
        ThreadState::Running if starved => Some(WhyNotStalled::Starved),
        ThreadState::Running | ThreadState::Asleep => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::record::Record;
    use crate::evidence::record::{Operation, Thread};

    const WINDOW: Duration = Duration::from_secs(2);
    const SPINNING: Activity = Activity {
        progress: 7,
        state: ThreadState::Running,
        quiet: Duration::from_secs(3),
        quiet_cpu: Duration::from_secs(1),
        quiet_turns: 0,
    };

    /// The verdict on a spinning rank 0, and a rank 1 that was spinning and is now `other`.
    fn beside_a_spinner(other: Activity) -> Liveness {
        let state = |activity| Some(RankState { activity, ..RankState::default() });
        judge(&[state(SPINNING), state(SPINNING)], &[state(SPINNING), state(other)], WINDOW, WINDOW)
    }

    #[test]
    fn ranks_that_had_their_chance_have_stalled() {
        let idle = Activity { quiet_cpu: Duration::ZERO, ..SPINNING };
        let yielding = Activity { quiet_turns: ENOUGH_TURNS, ..idle };
        for other in [SPINNING, yielding, Activity { state: ThreadState::Asleep, ..idle }] {
            assert_eq!(beside_a_spinner(other), Liveness::Stalled(SPINNING.quiet));
        }
    }

    #[test]
    fn a_wait_that_the_recorder_cannot_follow_is_excused_by_what_the_rank_has_begun() {
        let verdict = |doubts| {
            let operations = vec![Operation::default()];
            let mpi = Some(MpiCall { call: "MPI_Wait".into(), operations, ..MpiCall::default() });
            let threads = vec![Thread { mpi, ..Thread::default() }];
            let record = Some(Record { started: true, doubts, threads, ..Record::default() });
            benefit_of_the_doubt(&[Some(RankState {
                record,
                waits_in_mpi: true,
                ..RankState::default()
            })])
        };
        let uncertain = |reason| Some(Liveness::Uncertain(reason, vec![0]));
        assert_eq!(verdict(0), None);
        assert_eq!(verdict(doubt::FILE_REQUESTS), uncertain(WhyNotStalled::InIo));
        assert_eq!(verdict(doubt::OTHER_JOBS), uncertain(WhyNotStalled::OtherJob));
    }

    #[test]
    fn one_rank_that_moves_is_enough() {
        assert_eq!(beside_a_spinner(Activity { progress: 8, ..SPINNING }), Liveness::Moving);
    }

    #[test]
    fn one_rank_with_an_excuse_is_enough() {
        for (other, reason) in [
            (Activity { state: ThreadState::Stopped, ..SPINNING }, WhyNotStalled::Stopped),
            (Activity { state: ThreadState::InIo, ..SPINNING }, WhyNotStalled::InIo),
            (Activity { quiet_cpu: Duration::from_millis(50), ..SPINNING }, WhyNotStalled::Starved),
            (Activity { quiet: WINDOW / 2, ..SPINNING }, WhyNotStalled::LatelyMoved),
        ] {
            assert_eq!(beside_a_spinner(other), Liveness::Uncertain(reason, vec![1]));
        }
    }
}
