//! Makes a subject smaller for as long as it fails in the same way.
//!
//! A cut is kept only once the failure has been seen twice with it, so none rests on a guess. Quick
//! rounds give a cut up after a miss or two. A careful round then gives each that is left enough
//! trials to show the failure at a third of the original's rate.

use std::collections::HashMap;

use super::Failure;
use super::trials::{Pace, RunsTrials, Tally, enough};

const HITS: usize = 2;
const LEAST_SHARE: f64 = 1.0 / 3.0;
const CONFIDENCE: f64 = 0.95;
const QUICK_CONFIDENCE: f64 = 0.7;
/// The trials that measure the result's rate. Those that chose it would flatter it.
const FRESH_TRIALS: usize = 10;

pub trait Reducible: Sized {
    type Cut;

    /// A text that is the same for equal subjects.
    fn identity(&self) -> &str;
    /// The ways to make it smaller. Unless `is_careful`, these include cuts that can't succeed where a smaller one
    /// has failed.
    fn cuts(&self, is_careful: bool) -> Vec<Self::Cut>;
    /// Changes to make once it is as small as it gets. The first that keeps the failure is taken.
    fn last_cuts(&self) -> Vec<Self::Cut> {
        Vec::new()
    }
    fn cut(&self, cut: &Self::Cut, failure: &Failure) -> Option<Self>;
    /// Whether the cut is worth having though it makes a race rarer, as fewer ranks do.
    fn thins_a_race(_: &Self::Cut) -> bool {
        false
    }
}

pub struct Reduction<S> {
    pub failure: Failure,
    pub pace: Pace,
    /// The original's.
    rate: f64,
    /// The original, and then each smaller subject that has been kept.
    pub kept: Vec<S>,
    tallies: HashMap<String, Tally>,
    /// Trials of the last, since it was chosen.
    fresh: Tally,
}

impl<S: Reducible> Reduction<S> {
    /// Starts a reduction. It follows the worst failure; without delays if it can, since exported C has none.
    pub fn new(original: S, trials: &Tally) -> Option<Self> {
        let failure = trials
            .failures()
            .into_iter()
            .find(|failure| trials.0.iter().any(|seen| seen.has_failed() && seen.shows(failure)));
        let failure = failure?.clone();
        let [plain, perturbed] = [Pace::Plain, Pace::Perturbed]
            .map(|pace| trials.share(pace, |seen| seen.shows(&failure)));
        let (pace, rate) = match plain >= perturbed * LEAST_SHARE {
            true => (Pace::Plain, plain),
            false => (Pace::Perturbed, perturbed),
        };
        let own = Tally(trials.at(pace).cloned().collect());
        let (tallies, fresh) = ([(original.identity().into(), own)].into(), Tally::default());
        Some(Self { failure, pace, rate, kept: vec![original], tallies, fresh })
    }

    pub fn best(&self) -> &S {
        self.kept.last().expect("the original stays")
    }

    /// The trials of the best subject; if the search was stopped, the ones that chose it.
    pub fn trials(&self) -> &Tally {
        match self.tallies.get(self.best().identity()) {
            Some(chosen_by) if self.fresh.hits(&self.failure) == 0 => chosen_by,
            _ => &self.fresh,
        }
    }

    /// How many have been launched.
    pub fn candidates(&self) -> usize {
        self.tallies.len() - 1
    }

    /// Cuts for as long as the failure stays. If it is stopped, the best so far still shows the failure.
    pub fn run<B: RunsTrials<S>>(&mut self, runner: &mut B) -> Result<(), B::Stop> {
        while self.round(runner, false)? || self.round(runner, true)? {}
        for cut in self.best().last_cuts() {
            let Some(changed) = self.best().cut(&cut, &self.failure) else { break };
            if self.still_fails(runner, &changed, self.patience(true))? {
                self.kept.push(changed);
                break;
            }
        }
        loop {
            let limit = FRESH_TRIALS.max(3 * self.patience(true));
            while self.fresh.0.len()
                < if self.fresh.hits(&self.failure) == 0 { limit } else { FRESH_TRIALS }
            {
                let seen = runner.trials(self.best(), self.pace)?;
                self.fresh.0.extend(seen);
            }
            if self.fresh.hits(&self.failure) > 0 || self.kept.len() == 1 {
                return Ok(());
            }
            // It was kept by luck, and fails too rarely to be of use.
            self.kept.pop();
            self.fresh = Tally::default();
        }
    }

    /// The misses that a cut is allowed before each hit.
    fn patience(&self, is_careful: bool) -> usize {
        match is_careful {
            true => enough(self.rate * LEAST_SHARE, CONFIDENCE),
            false => enough(self.rate, QUICK_CONFIDENCE),
        }
    }

    /// Tries each cut once, and returns whether any was kept. A careful round ends at the first.
    fn round<B: RunsTrials<S>>(
        &mut self,
        runner: &mut B,
        is_careful: bool,
    ) -> Result<bool, B::Stop> {
        let (before, mut cuts, mut at) = (self.kept.len(), self.best().cuts(is_careful), 0);
        while let Some(cut) = cuts.get(at) {
            let patience = self.patience(is_careful) * if S::thins_a_race(cut) { 3 } else { 1 };
            match self.best().cut(cut, &self.failure) {
                Some(smaller) if self.still_fails(runner, &smaller, patience)? => {
                    self.kept.push(smaller);
                    cuts = if is_careful { Vec::new() } else { self.best().cuts(false) };
                }
                _ => at += 1,
            }
        }
        Ok(self.kept.len() > before)
    }

    fn still_fails<B: RunsTrials<S>>(
        &mut self,
        runner: &mut B,
        subject: &S,
        patience: usize,
    ) -> Result<bool, B::Stop> {
        if self.kept.iter().any(|kept| kept.identity() == subject.identity()) {
            return Ok(false);
        }
        let tally = self.tallies.entry(subject.identity().into()).or_default();
        loop {
            let hits = tally.hits(&self.failure);
            if hits >= HITS || tally.misses(&self.failure) >= patience * (hits + 1) {
                return Ok(hits >= HITS);
            }
            tally.0.extend(runner.trials(subject, self.pace)?);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::outcome::Outcome;
    use crate::search::testing::{Simulation, failure};

    /// Each letter is a step.
    impl Reducible for String {
        type Cut = usize;

        fn identity(&self) -> &str {
            self
        }

        fn cuts(&self, _: bool) -> Vec<usize> {
            (0..self.len()).collect()
        }

        fn cut(&self, &at: &usize, _: &Failure) -> Option<Self> {
            Some([&self[..at], &self[at + 1..]].concat())
        }
    }

    /// It hangs at this rate while it has `c` and `f`; without `c` it always hangs, but elsewhere.
    fn reduce(rate: f64, seed: u64, budget: usize) -> String {
        let mut runner = Simulation::new(seed, budget, |steps: &String, _| {
            match (steps.contains('c'), steps.contains('f')) {
                (true, true) => vec![(rate, failure(Outcome::Hang, "wanted", &[]))],
                (true, false) => Vec::new(),
                (false, _) => vec![(1.0, failure(Outcome::Hang, "other", &[]))],
            }
        });
        let (original, mut trials) = ("abcdefgh".to_owned(), Tally::default());
        trials.measure(&mut runner, &original, 200).unwrap();
        let mut reduction = Reduction::new(original, &trials).unwrap();
        let _ = reduction.run(&mut runner);
        reduction.best().clone()
    }

    #[test]
    fn a_flaky_failure_is_never_lost_or_swapped_and_nearly_always_ends_minimal() {
        for rate in [1.0, 0.5, 0.1] {
            let results: Vec<_> = (0..200).map(|seed| reduce(rate, seed, usize::MAX)).collect();
            assert!(results.iter().all(|steps| steps.contains('c') && steps.contains('f')));
            assert!(results.iter().filter(|steps| *steps == "cf").count() >= 196, "{rate}");
        }
    }

    #[test]
    fn a_reduction_that_is_stopped_has_the_best_so_far() {
        assert_eq!(reduce(1.0, 0, 12), "cdefgh");
    }
}
