//! How a trial can end.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// How many trials a run may have.
pub const REPEATS: RangeInclusive<u64> = 1..=1_000_000;

/// Declared by precedence: a run's outcome is the least that any of its trials had.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::EnumMessage,
    strum::Display,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Hang,
    Crash,
    Corrupt,
    Error,
    Misuse,
    Timeout,
    Unusable,
    Pass,
}

/// How a hang was established.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HangKind {
    /// The blocked ranks wait on each other, or on a rank that has finished.
    Deadlock,
    /// No rank was making progress when time ran out.
    Stall,
}

/// Whose fault a failure is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Blame {
    /// HDF5's, MPI's, or that of a library between them and the program.
    Library,
    Application,
    /// That of the file system, the machine or the way that the job was started.
    Environment,
}

/// The number of trials with each outcome, zeros included.
#[derive(Clone, Debug, Default)]
pub struct Counts([u64; Outcome::VARIANTS.len()]);

impl Serialize for Counts {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Outcome::VARIANTS.iter().zip(self.0))
    }
}

impl<'de> Deserialize<'de> for Counts {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut counts = Self::default();
        for (outcome, count) in BTreeMap::<Outcome, u64>::deserialize(deserializer)? {
            // An interval for far more trials would take hours to work out.
            if count > *REPEATS.end() {
                return Err(serde::de::Error::custom(format!("no run has {count} trials")));
            }
            counts.0[outcome as usize] = count;
        }
        Ok(counts)
    }
}

impl Counts {
    pub fn of(&self, outcome: Outcome) -> u64 {
        self.0[outcome as usize]
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// The trials from which something was learnt.
    pub fn usable(&self) -> u64 {
        self.total() - self.of(Outcome::Unusable)
    }

    pub fn passing_over(mut self, failure: Outcome) -> Self {
        self.0[Outcome::Pass as usize] += std::mem::take(&mut self.0[failure as usize]);
        self
    }

    pub fn add(&mut self, outcome: Outcome) {
        self.0[outcome as usize] += 1;
    }

    /// The outcomes that occurred, by precedence.
    pub fn seen(&self) -> impl Iterator<Item = Outcome> {
        Outcome::VARIANTS.iter().copied().filter(|&outcome| self.of(outcome) > 0)
    }

    /// The outcome of the whole run. Nothing is learnt from no trials.
    pub fn outcome(&self) -> Outcome {
        self.seen().next().unwrap_or(Outcome::Unusable)
    }
}

/// Such as `19 hang, 1 error`.
impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&crate::util::text::join(
            self.seen().map(|o| format!("{} {o}", self.of(o))),
            ", ",
        ))
    }
}

impl FromIterator<Outcome> for Counts {
    fn from_iter<I: IntoIterator<Item = Outcome>>(outcomes: I) -> Self {
        let mut counts = Self::default();
        outcomes.into_iter().for_each(|outcome| counts.add(outcome));
        counts
    }
}

/// What `--expect` and `--allow` ask of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Expectation {
    pub outcome: Option<Outcome>,
    pub allow: Vec<Outcome>,
}

impl Expectation {
    pub fn tolerates(&self, seen: Outcome) -> bool {
        seen == Outcome::Pass || self.outcome == Some(seen) || self.allow.contains(&seen)
    }

    pub fn is_met_by(&self, counts: &Counts) -> bool {
        let wanted = match self.outcome {
            Some(outcome) => counts.of(outcome),
            None => counts.total(),
        };
        wanted > 0 && counts.seen().all(|seen| self.tolerates(seen))
    }

    /// What to say if it isn't.
    pub fn shortfall(&self, counts: &Counts) -> Option<String> {
        let seen = if counts.total() == 0 { "no trial".into() } else { counts.to_string() };
        let wanted = self.outcome.unwrap_or(Outcome::Pass);
        (!self.is_met_by(counts)).then(|| format!("expected {wanted}, and saw {seen}"))
    }
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;

    #[test]
    fn a_run_takes_the_outcome_with_the_highest_precedence() {
        let order = [Hang, Crash, Corrupt, Error, Misuse, Timeout, Unusable, Pass];
        for (i, &first) in order.iter().enumerate() {
            let counts: Counts = order[i..].iter().rev().copied().collect();
            assert_eq!(counts.outcome(), first);
        }
        assert_eq!(Counts::from_iter([]).outcome(), Unusable);
    }

    #[test]
    fn an_expectation_needs_its_outcome_and_no_other_failure() {
        let met = |outcome, allow: &[Outcome], trials: &[Outcome]| {
            let allow = allow.to_vec();
            Expectation { outcome, allow }.is_met_by(&trials.iter().copied().collect())
        };
        assert!(met(None, &[], &[Pass, Pass]));
        assert!(!met(None, &[], &[]));
        assert!(!met(None, &[], &[Pass, Timeout]));
        assert!(met(None, &[Timeout], &[Pass, Timeout]));
        assert!(met(Some(Hang), &[], &[Pass, Hang]));
        assert!(!met(Some(Hang), &[], &[Hang, Error]));
        assert!(met(Some(Hang), &[Error], &[Hang, Error]));
        assert!(!met(Some(Hang), &[Error], &[Pass, Error]));
    }
}
