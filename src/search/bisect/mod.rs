//! Finds where along a line of points the outcome changes, though a failure may show only now and then.
//!
//! A point's outcome is the worst that it has shown. Seeing a failure there is proof; not seeing it is
//! evidence, whose weight depends on the failure's rate. The search keeps the odds of each place for
//! the boundary, over all the rates that fit the trials so far, and tries the point that tells most.
//!
//! What to do next follows from the tallies alone, so a search resumes from a list of its trials.

mod resumed;

use std::collections::BTreeMap;

use itertools::Itertools;
use statrs::function::beta::ln_beta;

use crate::evidence::outcome::{Counts, Outcome};
pub use resumed::History;

/// The failures that are seen at the failing end before the search leaves it.
const MEASURED: u64 = 4;
/// The same, for the failing side of an answer.
const CONFIRMED: u64 = 2;
/// The trials that ends which fail alike are given to show a difference.
const ALIKE: u64 = 10;
/// A point that has given answers is given up after this many unusable trials.
const MISHAPS: u64 = 3;
/// A gap is given up after this many unusable points in it.
const MAX_SKIPS: usize = 32;
/// The odds must be this much better than the confidence asks. They are an average over all rates,
/// and the promise is for each rate.
const MARGIN: f64 = 4.0;
/// The rarest failure that the default patience is made for.
const RAREST: f64 = 0.05;

pub type Tallies = BTreeMap<u64, Counts>;

pub struct Search {
    /// The points are 0 to this.
    pub last: u64,
    pub confidence: f64,
    /// How often each end is tried while neither has failed.
    pub patience: u64,
    /// Whether every point is tried.
    pub is_exhaustive: bool,
}

/// A point that has to be tried before more can be said.
#[derive(Debug, PartialEq)]
pub struct Try(pub u64);

#[derive(Debug, PartialEq)]
pub struct Answer {
    /// The outermost points that can be used; `None` if there aren't two.
    pub ends: Option<[u64; 2]>,
    /// In order. The points between the two of a boundary are unusable, or too many of them are.
    pub boundaries: Vec<[u64; 2]>,
}

/// Enough trials to see a failure of the rarest kind.
pub fn default_patience(confidence: f64) -> u64 {
    (((1.0 - confidence) / MARGIN).ln() / (1.0 - RAREST).ln()).ceil() as u64
}

fn is_unusable(counts: &Counts) -> bool {
    let unusable = counts.of(Outcome::Unusable);
    unusable == counts.total() || unusable >= MISHAPS
}

/// The worst that a usable point has shown.
pub fn outcome(counts: &Counts) -> Outcome {
    let seen = counts.seen().find(|&outcome| outcome != Outcome::Unusable);
    seen.filter(|_| !is_unusable(counts)).unwrap_or(Outcome::Unusable)
}

impl Search {
    /// The failures at a point that are far too rare to be followed, such as one trial that ran out of
    /// time on a cold cache. Waiting for more of them would never end.
    pub fn flukes(&self, counts: &Counts) -> impl Iterator<Item = Outcome> {
        let patience = self.patience.max(default_patience(self.confidence));
        let failures =
            counts.seen().filter(|outcome| ![Outcome::Pass, Outcome::Unusable].contains(outcome));
        failures.filter(move |&failure| {
            counts.of(failure) < MEASURED && counts.usable() >= patience * (counts.of(failure) + 1)
        })
    }

    /// A point's trials, less its flukes.
    pub fn sifted(&self, counts: &Counts) -> Counts {
        self.flukes(counts).fold(counts.clone(), Counts::passing_over)
    }

    pub fn advance(&self, tallies: &Tallies) -> Result<Answer, Try> {
        let tallies = &tallies
            .iter()
            .map(|(&point, counts)| (point, self.sifted(counts)))
            .collect::<Tallies>();
        let usable = tallies.iter().filter(|(_, counts)| !is_unusable(counts));
        let usable: BTreeMap<_, _> = usable.map(|(&point, counts)| (point, counts)).collect();
        let kinds: std::collections::BTreeSet<_> =
            usable.values().map(|counts| outcome(counts)).collect();
        let risk = (1.0 - self.confidence) / MARGIN / kinds.len().saturating_sub(1).max(1) as f64;
        let line = Line { tallies, usable, risk };

        let outermost = |points: &mut dyn Iterator<Item = u64>| {
            let point = points.take(MAX_SKIPS).find(|point| !line.is_skipped(*point));
            point.map(|point| line.tried(point)).transpose()
        };
        let ends = outermost(&mut (0..=self.last))?.zip(outermost(&mut (0..=self.last).rev())?);
        let Some((first, last)) = ends.filter(|(first, last)| first < last) else {
            return Ok(Answer { ends: None, boundaries: Vec::new() });
        };
        let mut boundaries = Vec::new();
        if self.is_exhaustive {
            self.try_all(&line, &mut boundaries)?;
        } else {
            line.resolve(first, last, &mut boundaries)?;
            let trials = if line.outcome(first) == Outcome::Pass {
                self.patience
            } else {
                self.patience.min(ALIKE)
            };
            line.repeat([first, last].into_iter().filter(|_| boundaries.is_empty()), trials)?;
        }
        Ok(Answer { ends: Some([first, last]), boundaries })
    }

    fn try_all(&self, line: &Line, boundaries: &mut Vec<[u64; 2]>) -> Result<(), Try> {
        (0..=self.last)
            .filter(|&point| !line.is_skipped(point))
            .try_for_each(|point| line.tried(point).map(drop))?;
        let points: Vec<_> = line.usable.keys().copied().collect();
        points.windows(2).try_for_each(|pair| line.resolve(pair[0], pair[1], boundaries))?;

        // A point that passes between others that do may still hide a failure that is seen elsewhere.
        let failing = line.usable.values().filter(|counts| outcome(counts) != Outcome::Pass);
        let (hits, misses) = failing.fold((0, 0), |(hits, misses), counts| {
            let failed = counts.of(outcome(counts));
            (hits + failed, misses + counts.usable() - failed)
        });
        let is_enough = |&more: &u64| {
            (evidence(hits, misses + more) - evidence(hits, misses)).exp() <= line.risk * MARGIN
        };
        let enough = match hits {
            0 => (2 * self.patience).div_ceil(points.len() as u64),
            _ => (1..self.patience).find(is_enough).unwrap_or(self.patience),
        };
        line.repeat(
            points.into_iter().filter(|&point| line.outcome(point) == Outcome::Pass),
            enough,
        )
    }
}

/// The log of how likely these trials are where the failure is present, over all its rates. Rare
/// failures are held likelier than a flat prior would hold them, which is the careful side.
fn evidence(hits: u64, misses: u64) -> f64 {
    ln_beta(hits as f64 + 0.5, misses as f64 + 1.0)
}

struct Line<'a> {
    tallies: &'a Tallies,
    usable: BTreeMap<u64, &'a Counts>,
    /// The chance of being wrong that one boundary may have.
    risk: f64,
}

/// The hypothesis that the failure reaches `near`, and not `far`.
struct Gap {
    near: u64,
    /// `None` if it reaches the other end after all.
    far: Option<u64>,
    chance: f64,
}

impl Line<'_> {
    fn is_skipped(&self, point: u64) -> bool {
        self.tallies.contains_key(&point) && !self.usable.contains_key(&point)
    }

    fn tried(&self, point: u64) -> Result<u64, Try> {
        if self.usable.contains_key(&point) { Ok(point) } else { Err(Try(point)) }
    }

    fn outcome(&self, point: u64) -> Outcome {
        outcome(self.usable[&point])
    }

    /// Tries the points in turn, until each has had so many trials.
    fn repeat(&self, points: impl Iterator<Item = u64>, enough: u64) -> Result<(), Try> {
        let least = points.map(|point| (self.usable[&point].usable(), point)).min();
        least.filter(|&(trials, _)| trials < enough).map_or(Ok(()), |(_, point)| Err(Try(point)))
    }

    /// Adds the boundaries from `low` to `high`, as far as the trials between them show any.
    fn resolve(&self, low: u64, high: u64, boundaries: &mut Vec<[u64; 2]>) -> Result<(), Try> {
        let [before, after] = match self.outcome(low).cmp(&self.outcome(high)) {
            std::cmp::Ordering::Less => self.narrow(low, high)?,
            std::cmp::Ordering::Greater => self.narrow(high, low).map(|[near, far]| [far, near])?,
            std::cmp::Ordering::Equal => {
                let is_third = |seen: Outcome| {
                    seen != Outcome::Pass
                        && [low, high].iter().all(|end| self.usable[end].of(seen) == 0)
                };
                let Some((&third, _)) =
                    self.usable.range(low..high).find(|(_, counts)| is_third(outcome(counts)))
                else {
                    return Ok(());
                };
                return [[low, third], [third, high]]
                    .into_iter()
                    .try_for_each(|[a, b]| self.resolve(a, b, boundaries));
            }
        };
        self.resolve(low, before, boundaries)?;
        boundaries
            .extend(Some([before, after]).filter(|_| self.outcome(before) != self.outcome(after)));
        self.resolve(after, high, boundaries)
    }

    /// From `start` towards `end`: the last point that fails as `start` does, and the next one.
    fn narrow(&self, start: u64, end: u64) -> Result<[u64; 2], Try> {
        let failure = self.outcome(start);
        let mut points: Vec<_> = self
            .usable
            .range(start.min(end)..=start.max(end))
            .map(|(&point, &counts)| (point, counts))
            .collect();
        points.sort_by_key(|(point, _)| point.abs_diff(start));
        let hits: u64 = points.iter().map(|(_, counts)| counts.of(failure)).sum();
        if hits < MEASURED {
            return Err(Try(start));
        }
        let last = points.iter().rposition(|(_, counts)| counts.of(failure) > 0).unwrap_or(0);

        let (mut gaps, mut misses, mut rate) = (Vec::new(), 0, 0.0);
        for (index, &(near, counts)) in points.iter().enumerate() {
            misses += counts.usable() - counts.of(failure);
            if index == last {
                rate = (hits as f64 + 0.5) / ((hits + misses) as f64 + 1.5);
            }
            if index >= last {
                let far = points.get(index + 1).map(|&(far, _)| far);
                let places = far.map_or(1, |far| self.untried(near, far) + 1);
                gaps.push(Gap { near, far, chance: (places as f64).ln() + evidence(hits, misses) });
            }
        }
        let most = gaps.iter().map(|gap| gap.chance).fold(f64::MIN, f64::max);
        let total: f64 = gaps.iter().map(|gap| (gap.chance - most).exp()).sum();
        gaps.iter_mut().for_each(|gap| gap.chance = (gap.chance - most).exp() / total);

        match gaps[0] {
            Gap { near, far: Some(far), chance }
                if 1.0 - chance <= self.risk && self.untried(near, far) == 0 =>
            {
                if points[last].1.of(failure) < CONFIRMED {
                    Err(Try(near))
                } else {
                    Ok([near, far])
                }
            }
            _ => Err(Try(self.most_telling(&gaps, rate))),
        }
    }

    /// How many points between two could still be tried.
    fn untried(&self, a: u64, b: u64) -> u64 {
        let skipped = self.tallies.range(a.min(b) + 1..a.max(b)).count();
        if skipped >= MAX_SKIPS { 0 } else { a.abs_diff(b) - 1 - skipped as u64 }
    }

    /// Where to look between two points, if some there are unusable. Those tend to come in runs, so the
    /// stretches on either side of them all are halved first, and then the widest among them.
    fn clear_of_skipped(&self, a: u64, b: u64) -> Option<u64> {
        let (low, high) = (a.min(b), a.max(b));
        let tried = self.tallies.range(low..=high).map(|(&point, _)| point);
        let stretches = tried.tuple_windows().filter(|(from, to)| to - from > 1);
        let (from, to) =
            stretches.max_by_key(|&(from, to)| (from == low || to == high, to - from))?;
        ((from, to) != (low, high)).then(|| from.midpoint(to))
    }

    /// The point whose next trial says most. One that is prepared already has the advantage.
    fn most_telling(&self, gaps: &[Gap], rate: f64) -> u64 {
        const FOR_A_NEW_POINT: f64 = 0.85;
        let entropy = |p: f64| {
            [p, 1.0 - p].into_iter().filter(|&p| p > 0.0).map(|p| -p * p.log2()).sum::<f64>()
        };
        // The information in a trial where the failure is present with this chance, and the chance at
        // which that is greatest.
        let gain = |present: f64| entropy(present * rate) - present * entropy(rate);
        let ideal = 1.0 / (rate * (1.0 + (entropy(rate) / rate).exp2()));

        let mut candidates = Vec::new();
        let mut beyond = 0.0;
        for &Gap { near, far, chance } in gaps.iter().rev() {
            if let Some(far) = far {
                candidates.push((gain(beyond), far));
                let width = near.abs_diff(far);
                if self.untried(near, far) > 0 {
                    let steps = ((((ideal - beyond) / chance).clamp(0.0, 1.0) * width as f64)
                        .round() as u64)
                        .clamp(1, width - 1);
                    let best = if far > near { far - steps } else { far + steps };
                    let point = self.clear_of_skipped(near, far).unwrap_or(best);
                    let share = point.abs_diff(far) as f64 / width as f64;
                    candidates.push((FOR_A_NEW_POINT * gain(beyond + chance * share), point));
                }
            }
            beyond += chance;
        }
        candidates
            .into_iter()
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(gaps[0].near, |(_, point)| point)
    }
}

#[cfg(test)]
mod tests;
