//! What `fix` and `reduce` know of trials, and how they ask for more.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Failure;
use super::fix::work_done::Work;
use crate::evidence::outcome::{Counts, Outcome};

/// The failures that it takes to have a rough rate.
const ENOUGH_FAILURES: usize = 5;

/// Delays bring some races out and hide others, so a search runs trials of both kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// As `run` would, with the same flags.
    Plain,
    /// With delays from a fresh seed.
    Perturbed,
}

/// Runs subjects of type `S`.
pub trait RunsTrials<S: ?Sized> {
    /// Why a search has to stop, such as that its time is up.
    type Stop;

    /// One trial, or several side by side.
    fn trials(&mut self, subject: &S, pace: Pace) -> Result<Vec<TrialSummary>, Self::Stop>;
}

#[derive(Clone, Debug)]
pub struct TrialSummary {
    pub pace: Pace,
    pub seconds: f64,
    pub seed: Option<u32>,
    pub failure: Option<Failure>,
    pub work: Work,
    /// How many of the faults fired, other than delays.
    pub strikes: usize,
}

/// The trials of one subject.
#[derive(Clone, Debug, Default)]
pub struct Tally(pub Vec<TrialSummary>);

impl Tally {
    pub fn at(&self, pace: Pace) -> impl Iterator<Item = &TrialSummary> {
        self.0.iter().filter(move |seen| seen.pace == pace)
    }

    pub fn counts(&self) -> Counts {
        let outcome =
            |seen: &TrialSummary| seen.failure.as_ref().map_or(Outcome::Pass, |f| f.outcome);
        self.0.iter().map(outcome).collect()
    }

    /// One of each kind: the worst outcome first, and then the commonest.
    pub fn failures(&self) -> Vec<&Failure> {
        let all = self.0.iter().filter_map(|seen| seen.failure.as_ref());
        let kinds = all.unique_by(|failure| &failure.key);
        kinds.sorted_by_key(|failure| (failure.outcome, self.misses(failure))).collect()
    }

    pub fn keys(&self) -> BTreeSet<&str> {
        self.0.iter().filter_map(|seen| Some(seen.failure.as_ref()?.key.as_str())).collect()
    }

    pub fn hits(&self, failure: &Failure) -> usize {
        self.0.iter().filter(|seen| seen.shows(failure)).count()
    }

    pub fn misses(&self, failure: &Failure) -> usize {
        self.0.len() - self.hits(failure)
    }

    /// The share of the trials at this pace that pass `test`.
    pub fn share(&self, pace: Pace, test: impl Fn(&TrialSummary) -> bool) -> f64 {
        self.at(pace).filter(|seen| test(seen)).count() as f64 / self.at(pace).count().max(1) as f64
    }

    /// The pace that is furthest short of its quota; `None` if both are met.
    pub fn next(&self, quota: Quota) -> Option<Pace> {
        let (plain, perturbed) = (self.at(Pace::Plain).count(), self.at(Pace::Perturbed).count());
        match (plain < quota.plain, perturbed < quota.perturbed) {
            (false, false) => None,
            (true, true) if plain * quota.perturbed > perturbed * quota.plain => {
                Some(Pace::Perturbed)
            }
            (true, _) => Some(Pace::Plain),
            (false, true) => Some(Pace::Perturbed),
        }
    }

    /// Learns how a subject fails, and about how often. It gives up after `patience` trials without
    /// a failure, of which two in three are perturbed.
    pub fn measure<S: ?Sized, B: RunsTrials<S>>(
        &mut self,
        runner: &mut B,
        subject: &S,
        patience: usize,
    ) -> Result<(), B::Stop> {
        loop {
            let failures = |pace| self.at(pace).filter(|seen| seen.has_failed()).count();
            let most = failures(Pace::Plain).max(failures(Pace::Perturbed));
            let limit = if most == 0 { patience } else { patience * ENOUGH_FAILURES };
            let is_unusable = !self.0.is_empty() && self.counts().usable() == 0;
            match self
                .next(Quota { plain: limit.div_ceil(3), perturbed: limit - limit.div_ceil(3) })
            {
                Some(pace) if most < ENOUGH_FAILURES && !is_unusable => {
                    self.0.extend(runner.trials(subject, pace)?)
                }
                _ => return Ok(()),
            }
        }
    }
}

impl TrialSummary {
    /// A trial of which no more is known.
    pub fn new(pace: Pace, failure: Option<Failure>) -> Self {
        Self { pace, seconds: 0.0, seed: None, failure, work: Work::default(), strikes: 0 }
    }

    /// Whether the trial has failed. An unusable trial has neither failed nor passed.
    pub fn has_failed(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.outcome != Outcome::Unusable)
    }

    pub fn shows(&self, failure: &Failure) -> bool {
        self.failure.as_ref().is_some_and(|own| own.key == failure.key)
    }
}

/// A number of trials at each pace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Quota {
    pub plain: usize,
    pub perturbed: usize,
}

/// How many trials it takes to see, with this confidence, what happens at this rate.
pub fn enough(rate: f64, confidence: f64) -> usize {
    (((1.0 - confidence).ln() / (1.0 - rate).ln()).ceil() as usize).max(1)
}
