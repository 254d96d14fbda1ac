//! Tells a job that has stalled from one that is only slow, once time has run out.

use std::fmt;
use std::time::Duration;

use crate::launch::{Activity, State, Status};
use crate::text;

/// A spinning rank has had its chance to progress after this much CPU time, or this many turns.
/// On overloaded cores a message can cost a turn, and one call can take hundreds of messages.
const ENOUGH_CPU: Duration = Duration::from_secs(1);
const ENOUGH_TURNS: u64 = 1000;

/// For how long a job with this time limit must be still to count as stalled.
pub fn window(timeout: Duration) -> Duration {
    (timeout / 2).clamp(Duration::from_secs(2), Duration::from_secs(60))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Liveness {
    /// No rank has made progress for this long.
    Stalled(Duration),
    Moving,
    /// The scheduler ended the job before that could be told.
    Evicted,
    /// Nothing moves, but these ranks may have a good reason.
    Excused(Excuse, Vec<u32>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Excuse {
    Stopped,
    InIo,
    Unanswered,
    Starved,
    LatelyMoved,
    /// For a job that has been watched only briefly: asleep outside MPI, or all in one call.
    Outside,
    Together,
    /// For a job whose size is unknown.
    Partial,
}

impl fmt::Display for Liveness {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (excuse, ranks) = match self {
            Self::Stalled(quiet) => {
                return write!(f, "no rank made progress for {:.1} s", quiet.as_secs_f64());
            }
            Self::Moving => return f.write_str("the job was still making progress"),
            Self::Evicted => {
                return f.write_str("the scheduler ended the job before it could be judged");
            }
            Self::Excused(excuse, ranks) => (excuse, text::ranks(ranks)),
        };
        match excuse {
            Excuse::Stopped => write!(f, "a signal or a debugger had stopped {ranks}"),
            Excuse::InIo => write!(f, "the file system had yet to answer {ranks}"),
            Excuse::Unanswered => write!(f, "nothing could be learnt about {ranks}"),
            Excuse::Starved => write!(f, "{ranks} had too little CPU to show a hang"),
            Excuse::Outside => write!(f, "{ranks} may just be waiting for something outside MPI"),
            Excuse::Together => {
                write!(f, "the call that {ranks} are all in may just be a long one")
            }
            Excuse::Partial => write!(f, "{ranks} may not be the whole job"),
            Excuse::LatelyMoved => write!(f, "{ranks} had made progress shortly before"),
        }
    }
}

pub fn has_moved(before: &[Option<Status>], now: &[Option<Status>]) -> bool {
    let position = |status: &Option<Status>| status.as_ref().map(|s| (s.activity.progress, s.gone));
    !before.iter().map(position).eq(now.iter().map(position))
}

/// Compares two reports from the supervisors of a job that is `age` old at the second.
pub fn judge(
    before: &[Option<Status>],
    now: &[Option<Status>],
    age: Duration,
    window: Duration,
) -> Liveness {
    if has_moved(before, now) {
        return Liveness::Moving;
    }
    let unlaunched = Activity { state: State::Asleep, quiet: age, ..Activity::default() };
    let living = (0..).zip(now).filter_map(|(rank, status)| match status {
        Some(status) => (!status.gone).then_some((rank, status.activity)),
        None => Some((rank, unlaunched)),
    });
    let living: Vec<(u32, Activity)> = living.collect();
    let Some(best) = living.iter().filter_map(|(_, activity)| excuse(activity, window)).min()
    else {
        return Liveness::Stalled(living.iter().map(|(_, a)| a.quiet).min().unwrap_or(age));
    };
    let excused = living.iter().filter(|(_, activity)| excuse(activity, window) == Some(best));
    Liveness::Excused(best, excused.map(|&(rank, _)| rank).collect())
}

fn excuse(activity: &Activity, window: Duration) -> Option<Excuse> {
    let starved = activity.quiet_cpu < ENOUGH_CPU && activity.quiet_turns < ENOUGH_TURNS;
    match activity.state {
        State::Stopped => Some(Excuse::Stopped),
        State::InIo => Some(Excuse::InIo),
        _ if activity.quiet < window => Some(Excuse::LatelyMoved),
        State::Running if starved => Some(Excuse::Starved),
        State::Running | State::Asleep => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Duration = Duration::from_secs(2);
    const SPINNING: Activity = Activity {
        progress: 7,
        state: State::Running,
        quiet: Duration::from_secs(3),
        quiet_cpu: Duration::from_secs(1),
        quiet_turns: 0,
    };

    /// The verdict on a spinning rank 0, and a rank 1 that was spinning and is now `other`.
    fn beside_a_spinner(other: Activity) -> Liveness {
        let status = |activity| Some(Status { activity, ..Status::default() });
        judge(
            &[status(SPINNING), status(SPINNING)],
            &[status(SPINNING), status(other)],
            WINDOW,
            WINDOW,
        )
    }

    #[test]
    fn ranks_that_had_their_chance_have_stalled() {
        let idle = Activity { quiet_cpu: Duration::ZERO, ..SPINNING };
        let yielding = Activity { quiet_turns: ENOUGH_TURNS, ..idle };
        for other in [SPINNING, yielding, Activity { state: State::Asleep, ..idle }] {
            assert_eq!(beside_a_spinner(other), Liveness::Stalled(SPINNING.quiet));
        }
    }

    #[test]
    fn one_rank_that_moves_is_enough() {
        assert_eq!(beside_a_spinner(Activity { progress: 8, ..SPINNING }), Liveness::Moving);
    }

    #[test]
    fn one_rank_with_an_excuse_is_enough() {
        for (other, excuse) in [
            (Activity { state: State::Stopped, ..SPINNING }, Excuse::Stopped),
            (Activity { state: State::InIo, ..SPINNING }, Excuse::InIo),
            (Activity { quiet_cpu: Duration::from_millis(50), ..SPINNING }, Excuse::Starved),
            (Activity { quiet: WINDOW / 2, ..SPINNING }, Excuse::LatelyMoved),
        ] {
            assert_eq!(beside_a_spinner(other), Liveness::Excused(excuse, vec![1]));
        }
    }
}
