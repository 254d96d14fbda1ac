//! From a cycle that has held to a verdict: the second witness, and then a last watch.
//!
//! The last watch guards against faults in the proof itself. It costs a second or more, so it is kept only
//! the first time that a command sees a signature.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use super::watch::{Owner, States};
use crate::diagnose::{has_stirred, may_copy};
use crate::evidence::{RankState, WaitsFor};
use crate::run::launch::{Action, Halt, Job};
use crate::util::os::lock;
use crate::util::text;

const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(60);

/// The signatures that have outlasted a last watch, in any of this command's runs.
static CONFIRMED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// What the second witness comes to.
pub enum WitnessResult {
    /// Some rank isn't seen to wait in MPI, or is busy copying data there.
    Refuted,
    /// The ranks can call this function of MPI's unrecorded, so their counts mean nothing.
    Gap(String),
    Known(WaitsFor),
    New(Confirmation),
}

/// A deadlock that is under its last watch.
pub struct Confirmation {
    stuck: WaitsFor,
    signature: String,
    then: States,
    /// The job's age then.
    began: Duration,
}

/// Asks the `stuck` ranks for their backtraces. They were as in `counted` when the cycle was seen.
pub fn examine(
    job: &mut Job,
    owner: &dyn Owner,
    stuck: WaitsFor,
    counted: &[Option<RankState>],
) -> Result<WitnessResult, Halt> {
    let silent = job.order(Action::Witness(stuck.keys().copied().collect()))?;
    let (statuses, began) = (job.statuses(), job.age());
    let then: States = statuses.iter().map(|status| Some(status.as_ref()?.state.clone())).collect();
    let agrees = |&rank: &u32| {
        let is_waiting = then[rank as usize].as_ref().is_some_and(|state| state.waits_in_mpi);
        is_waiting && silent.binary_search(&rank).is_err()
    };
    if !stuck.keys().all(agrees) || !movers(&stuck, counted, &then).is_empty() {
        return Ok(WitnessResult::Refuted);
    } else if let Some(function) = owner.gap(&statuses) {
        return Ok(WitnessResult::Gap(function));
    }
    let signature = owner.signature(statuses, &stuck);
    if lock(&CONFIRMED).contains(&signature) {
        Ok(WitnessResult::Known(stuck))
    } else if is_any_copying(job, &stuck, &then)? {
        Ok(WitnessResult::Refuted)
    } else {
        Ok(WitnessResult::New(Confirmation { stuck, signature, then, began }))
    }
}

/// A rank that copies its own data can leave its call alone, however long that takes. The time to tell counts
/// towards the last watch.
fn is_any_copying(job: &mut Job, stuck: &WaitsFor, then: &States) -> Result<bool, Halt> {
    let is_suspect = |&&rank: &&u32| then[rank as usize].as_ref().is_some_and(may_copy);
    let suspects: Vec<_> = stuck.keys().filter(is_suspect).collect();
    if suspects.is_empty() {
        return Ok(false);
    }
    let silent = job.order(Action::WatchMemory)?;
    // The copy may have ended meanwhile.
    job.order(Action::Report)?;
    let now = job.states();
    let is_busy = |rank: &u32| {
        silent.contains(rank) || now[*rank as usize].as_ref().is_some_and(|it| it.is_moving_data)
    };
    Ok(suspects.into_iter().any(is_busy) || !movers(stuck, then, &now).is_empty())
}

fn movers(stuck: &WaitsFor, then: &[Option<RankState>], now: &[Option<RankState>]) -> Vec<u32> {
    let has_moved = |&rank: &u32| {
        let pair = then[rank as usize].as_ref().zip(now[rank as usize].as_ref());
        pair.is_some_and(|(then, now)| has_stirred(then, now))
    };
    stuck.keys().copied().filter(has_moved).collect()
}

/// How long the last watch on a job of this age is.
fn length(age: Duration) -> Duration {
    (age / 100).clamp(SHORTEST, LONGEST)
}

impl Confirmation {
    /// A note that withdraws the verdict, if a stuck rank has moved.
    pub fn withdrawal(&self, now: &[Option<RankState>]) -> Option<String> {
        let movers = Some(movers(&self.stuck, &self.then, now)).filter(|all| !all.is_empty())?;
        Some(format!(
            "A deadlock seemed proved, but then {} moved, so the job went on. Please report this as a bug in \
             h5repro, with this signature: {}",
            text::ranks(&movers),
            self.signature
        ))
    }

    /// Whether the watch has lasted long enough at this age. A job that must end gets the shortest.
    pub fn is_over(&self, age: Duration, must_end: bool) -> bool {
        age >= self.began + if must_end { SHORTEST } else { length(self.began) }
    }

    /// The deadlock, unless some of its ranks are among the `silent`.
    pub fn conclude(self, silent: &[u32]) -> Option<WaitsFor> {
        let is_heard = silent.iter().all(|rank| !self.stuck.contains_key(rank));
        is_heard.then(|| {
            lock(&CONFIRMED).insert(self.signature);
            self.stuck
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_watch_is_a_hundredth_of_the_jobs_age_within_bounds() {
        let seconds = [0, 500, 36_000].map(|age| length(Duration::from_secs(age)).as_secs());
        assert_eq!(seconds, [1, 5, 60]);
    }
}
