//! A runner whose failures are drawn by lot.

use super::Failure;
use super::fix::work_done::Work;
use super::trials::{Pace, RunsTrials, TrialSummary};
use crate::diagnose::Clue;
use crate::evidence::outcome::Outcome;

pub fn failure(outcome: Outcome, key: &str, clues: &[Clue]) -> Failure {
    let [signature, key, summary, gist] = [key; 4].map(String::from);
    Failure {
        outcome,
        signature,
        key,
        summary,
        gist,
        clues: clues.iter().copied().collect(),
        mistake: None,
    }
}

/// A runner of imaginary trials. `model` gives the failures that a subject can have, each with its chance if none
/// before it strikes.
pub struct Simulation<M> {
    model: M,
    dice: fastrand::Rng,
    budget: usize,
    pub launches: usize,
}

impl<M> Simulation<M> {
    pub fn new<S>(seed: u64, budget: usize, model: M) -> Self
    where
        M: Fn(&S, Pace) -> Vec<(f64, Failure)>,
    {
        Self { model, dice: fastrand::Rng::with_seed(seed), budget, launches: 0 }
    }
}

impl<S, M: Fn(&S, Pace) -> Vec<(f64, Failure)>> RunsTrials<S> for Simulation<M> {
    type Stop = ();

    fn trials(&mut self, subject: &S, pace: Pace) -> Result<Vec<TrialSummary>, ()> {
        if self.launches == self.budget {
            return Err(());
        }
        self.launches += 1;
        let struck =
            (self.model)(subject, pace).into_iter().find(|(chance, _)| self.dice.f64() < *chance);
        let failure = struck.map(|(_, failure)| failure);
        Ok(vec![TrialSummary {
            pace,
            seconds: 1.0,
            seed: None,
            failure,
            work: Work::default(),
            strikes: 0,
        }])
    }
}
