//! Tells the user of a job that is still and isn't proved to be deadlocked, and gets the history that a cause needs.

use std::ops::Range;
use std::time::Duration;

use super::watch::{Owner, States};
use crate::diagnose::{self, Proof};
use crate::evidence::{Ending, Liveness};
use crate::run::launch::{Action, Halt, Job};

/// A job without progress for this long is worth telling the user about, whatever its ranks are doing.
const LONG: Duration = Duration::from_secs(60);

pub struct Silence {
    /// The age at which the job was last seen to have moved.
    since: Duration,
    /// Watches for a deadlock that only another thread could end.
    likely: Proof,
    /// How many calls the ranks had completed when the user was told of one.
    told_of_deadlock: Option<u64>,
    is_told: bool,
}

impl Default for Silence {
    fn default() -> Self {
        Self {
            since: Duration::ZERO,
            likely: Proof::ignoring_threads(),
            told_of_deadlock: None,
            is_told: false,
        }
    }
}

impl Silence {
    pub fn is_under_way(&self) -> bool {
        self.likely.is_under_way()
    }

    /// Takes in a look, as [`Proof::advance`] does. `limit` is the silence at which the job will be ended.
    pub fn advance(
        &mut self,
        job: &mut Job,
        owner: &dyn Owner,
        now: &States,
        has_moved: bool,
        ages: Range<Duration>,
        limit: Option<Duration>,
    ) -> Result<(), Halt> {
        let quiet = |ranks: &mut dyn Iterator<Item = u32>| {
            ranks.filter_map(|rank| Some(now[rank as usize].as_ref()?.activity.quiet)).min()
        };
        if has_moved {
            self.since = ages.end.saturating_sub(quiet(&mut (0..job.ranks())).unwrap_or(ages.end));
            self.is_told = false;
        }
        let records = || now.iter().flatten().flat_map(|state| &state.record);
        let calls = records().map(|record| record.completed_calls).sum();
        let is_open = self.told_of_deadlock != Some(calls)
            && records().any(|it| it.has_thread_that_may_call());
        let silence = ages.end.saturating_sub(self.since);
        let (waiting, silence) = match is_open.then(|| self.likely.advance(now, ages)) {
            Some(Some(stuck)) => {
                self.told_of_deadlock = Some(calls);
                (stuck.keys().copied().collect(), quiet(&mut stuck.into_keys()).unwrap_or(silence))
            }
            _ if !self.is_told && silence >= LONG && limit.is_none_or(|limit| limit > LONG) => {
                (Default::default(), silence)
            }
            Some(None) => return Ok(()),
            None => {
                self.likely = Proof::ignoring_threads();
                return Ok(());
            }
        };
        (self.is_told, self.likely) = (true, Proof::ignoring_threads());
        job.order(Action::Witness(waiting))?;
        recall_history(job, &Ending::OutOfTime(Liveness::Stalled(silence)))?;
        owner.on_silence(job.statuses(), silence);
        Ok(())
    }
}

/// Has the ranks, which have just told their past, add that part of their histories in which they first differ.
pub fn recall_history(job: &mut Job, ending: &Ending) -> Result<(), Halt> {
    /// Each answer narrows the search a thousandfold.
    const ROUNDS: usize = 3;
    let mut last = None;
    for _ in 0..ROUNDS {
        let request = diagnose::missing_history(ending, || job.states());
        match request.filter(|request| last.as_ref() != Some(request)) {
            Some(request) => job.order(Action::Recall(last.insert(request).clone()))?,
            None => break,
        };
    }
    Ok(())
}
