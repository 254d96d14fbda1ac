//! A failure rate, and how far it can be trusted.

use std::fmt;

use serde::{Deserialize, Serialize};
use statrs::distribution::{Beta, ContinuousCDF};

use crate::evidence::outcome::{Counts, Outcome};

const CONFIDENCE: f64 = 0.95;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub failures: u64,
    pub trials: u64,
    pub confidence: f64,
    /// The Clopper-Pearson interval, which holds also for few trials and for rates of 0 and 1.
    pub low: f64,
    pub high: f64,
}

impl Rate {
    /// Unusable trials say nothing either way; `None` if there were no others.
    pub fn of(counts: &Counts) -> Option<Self> {
        let trials = counts.usable();
        (trials > 0).then(|| Self::new(trials - counts.of(Outcome::Pass), trials))
    }

    pub fn new(failures: u64, trials: u64) -> Self {
        let bound = |k: u64| {
            let beta = Beta::new(k as f64, (trials - k + 1) as f64);
            beta.map_or(0.0, |beta| beta.inverse_cdf((1.0 - CONFIDENCE) / 2.0))
        };
        let (low, high) = (bound(failures), 1.0 - bound(trials - failures));
        Self { failures, trials, confidence: CONFIDENCE, low, high }
    }
}

impl Rate {
    /// The rate and the ends of its interval, with enough digits that one trial in all still shows.
    fn percents(&self) -> [String; 3] {
        let digits = (self.trials.max(1).ilog10() as usize).saturating_sub(1);
        [self.failures as f64 / self.trials as f64, self.low, self.high]
            .map(|share| format!("{:.digits$}%", share * 100.0))
    }

    /// The rate in short, for a table whose head says what the interval is.
    pub fn brief(&self) -> String {
        let [rate, low, high] = self.percents();
        format!("{rate} ({low} to {high})")
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [rate, low, high] = self.percents();
        write!(f, "{rate} ({:.0}% interval: {low} to {high})", self.confidence * 100.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn matches_the_closed_form_and_the_tables() {
        let close = |a: f64, b: f64| (a - b).abs() < 1e-4;
        let all = Rate::new(20, 20);
        assert!(close(all.low, 0.025f64.powf(1.0 / 20.0)) && all.high == 1.0, "{all:?}");
        let half = Rate::new(5, 10);
        assert!(close(half.low, 0.1871) && close(half.high, 0.8129), "{half:?}");
        assert_eq!(Rate::new(0, 20).to_string(), "0% (95% interval: 0% to 17%)");
        assert_eq!(Rate::new(1, 1000).to_string(), "0.10% (95% interval: 0.00% to 0.56%)");
    }

    #[test]
    fn unusable_trials_are_left_out() {
        use Outcome::*;
        assert_eq!(Rate::of(&[Hang, Unusable, Pass].into_iter().collect()), Some(Rate::new(1, 2)));
        assert_eq!(Rate::of(&[Unusable].into_iter().collect()), None);
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn the_interval_holds_the_estimate(trials in 1u64..=1_000_000, share in 0.0..=1.0f64) {
            let rate = Rate::new((trials as f64 * share.powi(8)).round() as u64, trials);
            prop_assert!((rate.low..=rate.high).contains(&(rate.failures as f64 / trials as f64)));
        }
    }
}
