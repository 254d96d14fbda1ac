//! Whether two sets of trials differ by more than chance.

use serde::{Deserialize, Serialize};
use statrs::stats_tests::{Alternative, fishers_exact};

use crate::evidence::outcome::{Counts, Outcome};

const LEVEL: f64 = 0.05;

#[derive(Debug, Serialize, Deserialize)]
pub struct Difference {
    /// The worst that either has had: a patch that turns a hang into an error has ended the hang. But
    /// against a side that has only passed, it is passing that is compared.
    outcome: Outcome,
    /// For each: how many trials had it, and how many were usable.
    seen: [u64; 2],
    trials: [u64; 2],
    /// By Fisher's exact test, on both sides.
    p_value: f64,
    pub significant: bool,
}

impl Difference {
    /// Compares two sets of trials; `None` unless both have usable ones.
    pub fn between(a: &Counts, b: &Counts) -> Option<Self> {
        let outcome =
            a.seen().chain(b.seen()).filter(|&outcome| outcome != Outcome::Unusable).min()?;
        let is_clean = |counts: &Counts| counts.of(Outcome::Pass) == counts.usable();
        let outcome = if is_clean(a) || is_clean(b) { Outcome::Pass } else { outcome };
        let (seen, trials) = ([a, b].map(|counts| counts.of(outcome)), [a, b].map(Counts::usable));
        let table = [seen[0], trials[0] - seen[0], seen[1], trials[1] - seen[1]];
        let p_value =
            fishers_exact(&table, Alternative::TwoSided).ok().filter(|_| !trials.contains(&0))?;
        Some(Self { outcome, seen, trials, p_value, significant: p_value < LEVEL })
    }

    pub fn in_words(&self, names: &[String; 2]) -> String {
        let Self { outcome, seen, trials, p_value, .. } = self;
        let [a, b] =
            [0, 1].map(|side| format!("{} of {} on {}", seen[side], trials[side], names[side]));
        let (verdict, p) = (
            if self.significant { "is" } else { "is not" },
            if *p_value < 0.001 { "< 0.001".into() } else { format!("= {p_value:.3}") },
        );
        format!(
            "The difference {verdict} significant (p {p}, Fisher's exact test): {outcome} in {a}, and {b}."
        )
    }
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;
    use crate::evidence::outcome::Outcome::*;

    fn between(a: [(Outcome, usize); 2], b: [(Outcome, usize); 2]) -> Option<Difference> {
        let [a, b] = [a, b]
            .map(|side| side.into_iter().flat_map(|(outcome, n)| repeat_n(outcome, n)).collect());
        Difference::between(&a, &b)
    }

    #[test]
    fn the_worst_outcome_is_compared_over_the_usable_trials() {
        let mended = between([(Hang, 5), (Unusable, 3)], [(Error, 5), (Pass, 0)]).unwrap();
        assert!(mended.significant && (mended.p_value - 2.0 / 252.0).abs() < 1e-9, "{mended:?}");
        // Fisher's own example, of the tea.
        let tea = between([(Hang, 3), (Pass, 1)], [(Hang, 1), (Pass, 3)]).unwrap();
        assert!(!tea.significant && (tea.p_value - 34.0 / 70.0).abs() < 1e-9, "{tea:?}");
        assert!(between([(Hang, 1), (Error, 19)], [(Pass, 10); 2]).unwrap().significant);
        assert_eq!(between([(Pass, 5); 2], [(Pass, 5); 2]).unwrap().p_value, 1.0);
        assert!(between([(Hang, 5); 2], [(Unusable, 1); 2]).is_none());
    }
}
