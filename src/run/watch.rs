//! Watches a job until it ends, crashes or runs out of time.

use std::time::Duration;

use crate::diagnose::Ending;
use crate::diagnose::stall::{self, Excuse, Liveness};
use crate::launch::{Action, Halt, Job, State, Waited};

/// The time between two looks at a job that has run out of time.
const INTERVAL: Duration = Duration::from_millis(100);
/// The least time that overloaded cores get to show whether a job moves.
const MIN_GRACE: Duration = Duration::from_secs(10);

/// Unless the job ended, each rank that is still there has been asked for its stack.
pub fn watch(job: &mut Job, timeout: Duration) -> Result<Ending, Halt> {
    let mut ending = match wait(job, timeout)? {
        Some(ending) => ending,
        None => overtime(job, timeout)?,
    };
    if !matches!(ending, Ending::Ended(_)) {
        let before = job.statuses();
        job.order(Action::Unwind)?;
        let moved = before.iter().zip(job.statuses()).any(|pair| match pair {
            (Some(before), Some(after)) => {
                before.activity.state == State::Running
                    && before.activity.progress != after.activity.progress
            }
            _ => false,
        });
        if let (Ending::OutOfTime(liveness @ Liveness::Stalled(_)), true) = (&mut ending, moved) {
            *liveness = Liveness::Moving;
        }
    }
    Ok(ending)
}

fn wait(job: &mut Job, age: Duration) -> Result<Option<Ending>, Halt> {
    Ok(match job.wait_until(age)? {
        Waited::Ended(exit) => Some(Ending::Ended(exit)),
        Waited::Crashed => Some(Ending::Crashed),
        Waited::StillRunning => None,
    })
}

/// A job that fell still just before its time ran out is watched until it either moves or has been
/// still for long enough, so that the verdict doesn't hang on when the limit happened to fall.
fn overtime(job: &mut Job, timeout: Duration) -> Result<Ending, Halt> {
    let window = stall::window(timeout);
    let last = job.age() + (window + INTERVAL).max(MIN_GRACE);
    job.order(Action::Report)?;
    let first = job.statuses();
    loop {
        if let Some(ending) = wait(job, job.age() + INTERVAL)? {
            return Ok(ending);
        }
        let silent = job.order(Action::Report)?;
        let liveness = match silent[..] {
            [] => stall::judge(&first, &job.statuses(), job.age(), window),
            _ => Liveness::Excused(Excuse::Unanswered, silent),
        };
        let in_doubt =
            matches!(liveness, Liveness::Excused(Excuse::Starved | Excuse::LatelyMoved, _));
        if !in_doubt || job.age() > last {
            return Ok(Ending::OutOfTime(liveness));
        }
    }
}
