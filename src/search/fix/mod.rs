//! Searches sets of changes for the smallest that make a subject pass.
//!
//! It goes cheapest first. A change costs little if the failure in hand points to it. A candidate that
//! fails in a new way has got past the old one, so the changes that its own failure points to come next.

mod acceptance;
mod baseline;
#[cfg(test)]
mod tests;
pub mod work_done;

use std::collections::BTreeMap;

use super::Failure;
use super::trials::{Quota, RunsTrials, Tally};
use crate::diagnose::Clue;
use crate::evidence::outcome::Outcome;
pub use acceptance::Standard;
pub use baseline::Evasion;

/// What one more change costs, where the failure points to it and where it doesn't.
const SUGGESTED: u32 = 1;
const UNSUGGESTED: u32 = 3;
/// The extra cost of building on a candidate that has shown no new failure, and on one that has not
/// even got past the failure that it was aimed at.
const NOTHING_NEW: u32 = 1;
const NO_BETTER: u32 = 2;
const MAX_COST: u32 = 5;
/// The trials in which a failure must stay away, for a failing candidate to have got past it.
const GOT_PAST: usize = 4;
const DEFAULT_FIXES: usize = 3;

/// One change, as the search sees it. The values of a knob are listed from the mildest.
#[derive(Clone, Copy)]
pub struct Lever {
    pub knob: &'static str,
    pub answers: &'static [Clue],
}

/// Indices of levers, in order. The original has none.
pub type Candidate = Vec<usize>;

/// Runs the candidates of `fix`, and says which are worth running.
pub trait CandidateFilter: RunsTrials<Candidate> {
    /// Whether it is allowed and valid, and differs from all that have been admitted before.
    fn admits(&mut self, candidate: &Candidate) -> bool;
}

pub struct Attempt {
    pub candidate: Candidate,
    pub tally: Tally,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It hasn't failed, but hasn't had all its trials.
    Unproved,
    /// A smaller or milder candidate is a fix.
    Needless,
    /// With whether it did better than the candidate that it builds on.
    Rejected {
        has_helped: bool,
    },
    Fix,
}

#[derive(Clone)]
struct Lead {
    candidate: Candidate,
    cost: u32,
    /// The failure that its last change is for, and the keys of all that the rest of it has.
    aim: Failure,
    known: Vec<String>,
}

pub struct Search<'a> {
    levers: &'a [Lever],
    standard: Standard,
    /// By default it stops at the cost of the first fix.
    wanted: Option<usize>,
    /// By cost, size, and order of arrival.
    leads: BTreeMap<(u32, usize, usize), Lead>,
    arrivals: usize,
    max_cost: u32,
    pub attempts: Vec<Attempt>,
}

impl<'a> Search<'a> {
    pub fn new(
        levers: &'a [Lever],
        original: &Tally,
        standard: Standard,
        wanted: Option<usize>,
    ) -> Self {
        let (leads, arrivals, attempts) = Default::default();
        let mut search =
            Self { levers, standard, wanted, leads, arrivals, max_cost: MAX_COST, attempts };
        search.build_on(&[], original, 0);
        search
    }

    /// Tries candidates until it has its fixes. If it is stopped, its attempts say how far it got.
    pub fn run<W: CandidateFilter>(&mut self, runner: &mut W) -> Result<(), W::Stop> {
        while let Some((_, lead)) = self.leads.pop_first() {
            self.consider(runner, &lead)?;
        }
        Ok(())
    }

    fn fixes(&self) -> impl Iterator<Item = &Candidate> {
        self.attempts.iter().filter(|a| a.verdict == Verdict::Fix).map(|attempt| &attempt.candidate)
    }

    fn turns(&self, candidate: &[usize], lever: usize) -> bool {
        candidate.iter().any(|&own| self.levers[own].knob == self.levers[lever].knob)
    }

    fn is_needless(&self, candidate: &[usize]) -> bool {
        self.fixes().count() >= self.wanted.unwrap_or(DEFAULT_FIXES)
            || self.fixes().any(|fix| fix.iter().all(|&lever| self.turns(candidate, lever)))
    }

    fn consider<W: CandidateFilter>(&mut self, runner: &mut W, lead: &Lead) -> Result<(), W::Stop> {
        let candidate = &lead.candidate;
        if lead.cost > self.max_cost || self.is_needless(candidate) || !runner.admits(candidate) {
            return Ok(());
        }
        let (at, tally) = (self.attempts.len(), Tally::default());
        self.attempts.push(Attempt {
            candidate: candidate.clone(),
            tally,
            verdict: Verdict::Unproved,
        });
        if self.survives(runner, at, self.standard.first_look())? {
            for candidate in self.rivals(candidate) {
                self.consider(runner, &Lead { candidate, known: Vec::new(), ..lead.clone() })?;
            }
            if self.is_needless(candidate) {
                self.attempts[at].verdict = Verdict::Needless;
                return Ok(());
            } else if self.survives(runner, at, self.standard.quota)? {
                self.attempts[at].verdict = Verdict::Fix;
                self.max_cost =
                    if self.wanted.is_some() { MAX_COST } else { self.max_cost.min(lead.cost) };
                return Ok(());
            }
        }
        self.learn_from(runner, at, lead)
    }

    fn survives<W: CandidateFilter>(
        &mut self,
        runner: &mut W,
        at: usize,
        quota: Quota,
    ) -> Result<bool, W::Stop> {
        let Attempt { candidate, tally, verdict } = &mut self.attempts[at];
        while self.standard.is_clean(tally) {
            let Some(pace) = tally.next(quota) else { return Ok(true) };
            tally.0.extend(runner.trials(candidate, pace)?);
        }
        *verdict = Verdict::Rejected { has_helped: false };
        Ok(false)
    }

    /// The candidates that have one change of this one's left out, or made milder.
    fn rivals(&self, candidate: &[usize]) -> Vec<Candidate> {
        let with = |at: usize, lever: Option<usize>| {
            [&candidate[..at], lever.as_slice(), &candidate[at + 1..]].concat()
        };
        let smaller = (0..candidate.len()).map(|at| with(at, None)).filter(|rest| !rest.is_empty());
        let milder = (0..candidate.len()).flat_map(|at| {
            let values =
                (0..candidate[at]).filter(move |&lever| self.turns(&candidate[at..=at], lever));
            values.map(move |lever| with(at, Some(lever)))
        });
        smaller.chain(milder).collect()
    }

    fn learn_from<W: CandidateFilter>(
        &mut self,
        runner: &mut W,
        at: usize,
        lead: &Lead,
    ) -> Result<(), W::Stop> {
        let Attempt { candidate, tally, verdict } = &mut self.attempts[at];
        if tally.counts().of(Outcome::Unusable) > 0 || self.standard.dodge(tally).is_some() {
            return Ok(());
        }
        while tally.0.len() < GOT_PAST
            && tally.hits(&lead.aim) == 0
            && let Some(pace) = tally.next(self.standard.quota)
        {
            tally.0.extend(runner.trials(candidate, pace)?);
        }
        let is_new = |key: &&str| !lead.known.iter().any(|known| known == key);
        let extra = match (tally.hits(&lead.aim), tally.keys().iter().any(is_new)) {
            (0, true) => 0,
            (0, false) => NOTHING_NEW,
            _ => NO_BETTER,
        };
        *verdict = Verdict::Rejected { has_helped: extra == 0 || lead.known.is_empty() };
        let tally = tally.clone();
        self.build_on(&lead.candidate, &tally, lead.cost + extra);
        Ok(())
    }

    fn build_on(&mut self, base: &[usize], tally: &Tally, cost: u32) {
        let mut failures = tally.failures();
        failures.retain(|failure| failure.outcome != Outcome::Unusable);
        let Some(&worst) = failures.first() else { return };
        let known: Vec<_> = tally.keys().into_iter().map(String::from).collect();
        for (index, lever) in self.levers.iter().enumerate() {
            let is_answered =
                |failure: &&&Failure| lever.answers.iter().any(|clue| failure.clues.contains(clue));
            let (aim, cost) = match failures.iter().find(is_answered) {
                Some(&failure) => (failure, cost + SUGGESTED),
                None => (worst, cost + UNSUGGESTED),
            };
            if cost <= self.max_cost && !self.turns(base, index) {
                let mut candidate = [base, &[index]].concat();
                candidate.sort_unstable();
                self.arrivals += 1;
                let place = (cost, candidate.len(), self.arrivals);
                self.leads.insert(
                    place,
                    Lead { candidate, cost, aim: aim.clone(), known: known.clone() },
                );
            }
        }
    }
}
