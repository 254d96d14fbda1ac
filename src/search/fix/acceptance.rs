//! What a candidate has to show before it is called a fix.

use super::baseline::{Baseline, Evasion};
use crate::search::trials::{Pace, Quota, Tally, TrialSummary, enough};

/// A fix must be shown to fail this many times more rarely than the original. The original's rate is
/// rough and many candidates are tried, so with less a change that does nothing would pass by luck.
const MARGIN: f64 = 4.0;
/// The pace that matters less gets this fraction of the trials, and so does a first look.
const FRACTION: usize = 5;

#[derive(Clone, Debug)]
pub struct Standard {
    pub quota: Quota,
    /// The failure rate that the quota rules out.
    pub bound: f64,
    baseline: Baseline,
}

impl Standard {
    pub fn new(original: &Tally, max_rate: f64, confidence: f64) -> Self {
        let [plain, perturbed] = [Pace::Plain, Pace::Perturbed]
            .map(|pace| original.share(pace, TrialSummary::has_failed));
        let are_hidden_by_delays = plain > 2.0 * perturbed;
        let bound = max_rate.min(if are_hidden_by_delays { plain } else { perturbed } / MARGIN);
        let trials = enough(bound, confidence);
        let quota = match are_hidden_by_delays {
            true => Quota { plain: trials, perturbed: enough(max_rate, confidence) },
            false => Quota { plain: trials.div_ceil(FRACTION), perturbed: trials },
        };
        Self { quota, bound, baseline: Baseline::new(original) }
    }

    pub fn first_look(&self) -> Quota {
        let Quota { plain, perturbed } = self.quota;
        Quota { plain: plain.div_ceil(FRACTION), perturbed: perturbed.div_ceil(FRACTION) }
    }

    pub fn dodge(&self, tally: &Tally) -> Option<Evasion> {
        let mut passing = tally.0.iter().filter(|seen| seen.failure.is_none());
        passing.find_map(|seen| self.baseline.dodge(seen))
    }

    pub fn is_clean(&self, tally: &Tally) -> bool {
        tally.keys().is_empty() && self.dodge(tally).is_none()
    }
}
