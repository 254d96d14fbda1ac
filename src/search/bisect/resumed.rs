//! Checks the trials of an interrupted search against fresh ones, since the subject may have changed.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{ALIKE, MARGIN, MEASURED, Search, Tallies, Try, default_patience, evidence, outcome};
use crate::evidence::outcome::{Counts, Outcome};

/// The trials of a search: all of them, and those from before and after it was resumed.
#[derive(Default)]
pub struct History {
    pub all: Tallies,
    earlier: Tallies,
    fresh: Tallies,
}

impl History {
    pub fn add_earlier(&mut self, point: u64, outcome: Outcome) {
        for tallies in [&mut self.all, &mut self.earlier] {
            tallies.entry(point).or_default().add(outcome);
        }
    }

    pub fn add_fresh(&mut self, point: u64, outcome: Outcome) {
        for tallies in [&mut self.all, &mut self.fresh] {
            tallies.entry(point).or_default().add(outcome);
        }
    }

    /// How often a failure has shown and stayed away, in the sets of trials that have it at all.
    fn hits_and_misses(&self, is_meant: impl Fn(Outcome) -> bool) -> (u64, u64) {
        let sets = self.earlier.values().chain(self.fresh.values());
        let hits = |counts: &Counts| {
            failures(counts).filter(|&it| is_meant(it)).map(|it| counts.of(it)).sum()
        };
        let sets = sets.map(|counts| (hits(counts), counts.usable())).filter(|&(hits, _)| hits > 0);
        sets.fold((0, 0), |sum, (hits, trials): (u64, u64)| (sum.0 + hits, sum.1 + trials - hits))
    }
}

fn failures(counts: &Counts) -> impl Iterator<Item = Outcome> {
    counts.seen().filter(|outcome| ![Outcome::Pass, Outcome::Unusable].contains(outcome))
}

impl Search {
    /// Whether so many trials lack a failure that chance doesn't explain it.
    fn is_surprising(&self, (hits, misses): (u64, u64), lacking: u64) -> bool {
        let chance = (evidence(hits, misses + lacking) - evidence(hits, misses)).exp();
        // A failure that has always shown gets no benefit of the doubt: its search is cheap to repeat.
        (misses == 0 && hits >= MEASURED)
            || chance <= (1.0 - self.confidence) / MARGIN
            || lacking >= 2 * self.patience.max(default_patience(self.confidence))
    }

    /// A point at which a failure has gone, or has appeared, since the search was resumed.
    pub fn contradiction(&self, history: &History) -> Option<u64> {
        let History { all, earlier, fresh } = history;
        [(earlier, fresh), (fresh, earlier)].into_iter().find_map(|(with, without)| {
            let disputed = with.iter().flat_map(|(&point, counts)| {
                let others = without.get(&point).filter(|others| others.usable() > 0);
                failures(counts).filter_map(move |failure| {
                    let is_fluke = self.flukes(&all[&point]).contains(&failure);
                    let others = others.filter(|others| others.of(failure) == 0 && !is_fluke)?;
                    Some((failure, (point, others.usable())))
                })
            });
            let disputed = disputed.sorted().chunk_by(|&(failure, _)| failure);
            disputed.into_iter().find_map(|(failure, points)| {
                let (points, trials): (Vec<_>, Vec<_>) = points.map(|(_, point)| point).unzip();
                let rate = history.hits_and_misses(|seen| seen == failure);
                self.is_surprising(rate, trials.iter().sum()).then_some(points[0])
            })
        })
    }

    /// Asks for fresh trials at the points that an answer would rest on: the ends, and both sides
    /// of each change of outcome. A point that failed must fail again.
    pub fn recheck(&self, history: &History) -> Result<(), Try> {
        let History { all, earlier, fresh } = history;
        if earlier.is_empty() {
            return Ok(());
        }
        let outcomes = all.iter().map(|(&point, counts)| (point, outcome(&self.sifted(counts))));
        let usable = outcomes.filter(|&(_, outcome)| outcome != Outcome::Unusable).collect_vec();
        let changes = usable.windows(2).filter(|pair| self.is_exhaustive || pair[0].1 != pair[1].1);
        let decisive: BTreeSet<_> =
            changes.flatten().chain(usable.first()).chain(usable.last()).collect();
        let rate = history.hits_and_misses(|_| true);
        let needs_a_trial = |&&(point, outcome): &&(u64, Outcome)| {
            let Some(earlier) = earlier.get(&point) else { return false };
            let seen = fresh.get(&point).map_or(0, |counts| counts.of(outcome));
            let is_enough = match rate {
                _ if outcome != Outcome::Pass => true,
                (0, _) => seen >= ALIKE,
                rate => self.is_surprising(rate, seen),
            };
            seen == 0 || !(is_enough || seen >= earlier.usable())
        };
        decisive.into_iter().find(needs_a_trial).map_or(Ok(()), |&(point, _)| Err(Try(point)))
    }
}
