//! What the original did, which a candidate that passes has to match.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::work_done::{CallSite, FailuresAtSite, Measure};
use crate::search::trials::{Tally, TrialSummary};

/// A size that varies from trial to trial may be smaller by up to this fraction.
const SIZE_FRACTION: u64 = 20;

#[derive(Clone, Debug)]
pub struct Baseline {
    /// The least that a candidate has to do.
    amounts: BTreeMap<Measure, Floor>,
    strikes: usize,
    /// The calls that failed in any trial, each with the most ranks that it failed on.
    failed: BTreeMap<CallSite, usize>,
}

#[derive(Clone, Copy, Debug)]
struct Floor {
    least: u64,
    slack: u64,
}

/// How a trial can pass without showing that anything is fixed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evasion {
    /// A call fails that didn't in the original, or didn't on so many ranks.
    FailedCall(String),
    LessWork {
        measure: Measure,
        done: u64,
        original: u64,
    },
    NoFault,
    /// So many calls fail that the recorder can't list them.
    LostFailures,
}

impl Baseline {
    pub fn new(original: &Tally) -> Self {
        let failing = original.0.iter().filter(|seen| seen.has_failed()).collect_vec();
        let passing = original.0.iter().filter(|seen| seen.failure.is_none()).collect_vec();
        // A trial that fails has often done only a part of the work, and one that passes all of it.
        let floors = floors(&failing).chain(floors(&passing)).into_grouping_map();
        let failed = original.0.iter().flat_map(|seen| &seen.work.failed);
        let failed = failed.map(|(site, call)| (site.clone(), call.ranks)).into_grouping_map();
        Self {
            amounts: floors.max_by_key(|_, floor| floor.least - floor.slack).into_iter().collect(),
            strikes: failing.iter().map(|seen| seen.strikes).min().unwrap_or(0),
            failed: failed.max().into_iter().collect(),
        }
    }

    /// Why a trial that has passed doesn't count, if it doesn't.
    pub fn dodge(&self, TrialSummary { work, strikes, .. }: &TrialSummary) -> Option<Evasion> {
        let is_new = |(site, call): &(&CallSite, &FailuresAtSite)| {
            !call.is_existence_check
                && self.failed.get(site).is_none_or(|&ranks| call.ranks > ranks)
        };
        // Later calls tend to fail only for being handed the first one's result.
        let failed = work.failed.iter().filter(is_new).min_by_key(|(_, call)| call.sequence);
        let shortfall = |(&measure, floor): (&Measure, &Floor)| {
            let done = *work.amounts.get(&measure)?;
            let original = floor.least;
            (done < original - floor.slack).then_some(Evasion::LessWork { measure, done, original })
        };
        (failed.map(|(_, call)| Evasion::FailedCall(call.words.clone())))
            .or_else(|| self.amounts.iter().find_map(shortfall))
            .or((*strikes < self.strikes).then_some(Evasion::NoFault))
            .or(work.has_lost_failures.then_some(Evasion::LostFailures))
    }
}

/// The floor of each measure that is known of all these trials.
fn floors(trials: &[&TrialSummary]) -> impl Iterator<Item = (Measure, Floor)> {
    let measures = trials.first().into_iter().flat_map(|seen| seen.work.amounts.keys());
    measures.filter_map(|&measure| {
        let amounts = trials.iter().map(|seen| seen.work.amounts.get(&measure).copied());
        let (least, most) = amounts.minmax().into_option()?;
        let (least, is_steady) = (least?, least == most);
        let slack = if [Measure::FileBytes, Measure::MpiBytes].contains(&measure) && !is_steady {
            least / SIZE_FRACTION
        } else {
            0
        };
        Some((measure, Floor { least, slack }))
    })
}

#[cfg(test)]
mod tests;
