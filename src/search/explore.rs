//! Chooses the faults to try on a subject that passes, and says whose a resulting deadlock is.

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;

use crate::diagnose::Diagnosis;
use crate::evidence::event::{Event, Site};
use crate::evidence::fault::{Effect, Fault};
use crate::evidence::outcome::{Blame, HangKind};
use crate::evidence::{Evidence, calls};

/// Long enough for the other ranks to get as far as they can without this one.
const DELAY: Duration = Duration::from_millis(100);

/// A fault, and the HDF5 call in which it strikes.
#[derive(Clone, Debug, PartialEq)]
pub struct FaultToTry {
    pub fault: Fault,
    pub within: Option<String>,
}

/// Each rank's distinct MPI-IO calls, from a trial that took a census.
pub fn sites(evidence: &Evidence) -> Vec<Vec<Site>> {
    let site = |event: &Event| match event {
        Event::Reached(site) => Some(site.clone()),
        _ => None,
    };
    evidence.ranks.iter().map(|rank| rank.events.iter().filter_map(site).collect()).collect()
}

/// The failures and the delays to try: at each site of the first and the last rank, and of another
/// where it makes a call that the last doesn't.
pub fn faults_to_try(sites: &[Vec<Site>]) -> [Vec<FaultToTry>; 2] {
    let (mut chosen, mut covered) = (Vec::new(), HashSet::new());
    let last = sites.len().saturating_sub(1);
    for rank in [0, last].into_iter().chain(1..last).unique().take(sites.len()) {
        for site in &sites[rank] {
            let is_new = rank == 0 || covered.insert((site.call.name(), &site.within));
            chosen.extend((is_new || rank == last).then_some((rank as u32, site)));
        }
    }
    let to_try = |&(rank, site): &(u32, &Site), effect| FaultToTry {
        fault: Fault {
            call: site.call.clone(),
            ranks: Some([rank].into_iter().collect()),
            nth: site.nth,
            effect,
        },
        within: site.within.clone(),
    };
    // Were a collective call not made at all, the others would wait in MPI for it, as they never do
    // after a real I/O error.
    let failure = |site: &Site| match calls::is_collective(site.call.name()) {
        true => Effect::FailAfter,
        false => Effect::Fail,
    };
    [
        chosen.iter().map(|place| to_try(place, failure(place.1))).collect(),
        chosen.iter().map(|place| to_try(place, Effect::Delay(DELAY))).collect(),
    ]
}

/// For each rank, the calls that have returned an error to it.
pub type Errors = Vec<Vec<String>>;

pub fn errors(evidence: &Evidence) -> Errors {
    let failures =
        evidence.records().into_iter().map(|record| record.map_or(&[][..], |r| &r.past.failures));
    failures.map(|failures| failures.iter().map(|failure| failure.call.clone()).collect()).collect()
}

/// The errors without those that the subject also gets when it passes, as from looking for a file that isn't there.
fn unusual(mut errors: Errors, usual: &Errors) -> Errors {
    for (own, usual) in errors.iter_mut().zip(usual) {
        for call in usual {
            if let Some(at) = own.iter().position(|own| own == call) {
                own.remove(at);
            }
        }
    }
    errors
}

/// Who could have avoided a deadlock. It is the application, if a call returned an error to some ranks alone. It is the
/// library, if all ranks are inside one HDF5 call.
pub fn blame(diagnosis: &Diagnosis, evidence: &Evidence, usual: &Errors) -> Option<Blame> {
    diagnosis.kind.filter(|&kind| kind == HangKind::Deadlock)?;
    let records: Vec<_> = evidence.records().into_iter().collect::<Option<_>>()?;
    if !unusual(errors(evidence), usual).iter().all_equal() {
        return Some(Blame::Application);
    }
    let calls = records.iter().map(|record| Some(&record.hdf5_call()?.entry));
    let calls: Vec<_> = calls.collect::<Option<_>>()?;
    let is_one_call = calls.iter().map(|entry| (&entry.call, &entry.object)).all_equal();
    (is_one_call && diagnosis.first_difference.is_none()).then_some(Blame::Library)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_a_passing_trial_has_too_is_no_ones_fault() {
        let errors =
            |rank_0: &[&str]| vec![rank_0.iter().map(|&call| call.into()).collect(), vec![]];
        let usual = errors(&["H5Fopen"]);
        assert_eq!(unusual(usual.clone(), &usual), errors(&[]));
        assert_eq!(unusual(errors(&["H5Fopen", "H5Fopen"]), &usual), usual);
    }

    #[test]
    fn rank_0_and_the_last_are_probed_and_others_only_where_they_differ() {
        let site =
            |call: &str, nth| Site { call: call.to_owned().try_into().unwrap(), nth, within: None };
        let (open, size) = (site("MPI_File_open", 1), site("MPI_File_get_size", 1));
        let sites = [
            vec![open.clone(), size],
            vec![open.clone(), site("MPI_File_write_at", 3)],
            vec![open.clone(), site("MPI_File_write_at", 3)],
            vec![open],
        ];
        let [failures, delays] =
            faults_to_try(&sites).map(|all| all.iter().map(|p| p.fault.to_string()).collect_vec());
        assert_eq!(
            failures,
            [
                "MPI_File_open@rank=0,nth=1,do=fail-after",
                "MPI_File_get_size@rank=0,nth=1,do=fail",
                "MPI_File_open@rank=3,nth=1,do=fail-after",
                "MPI_File_write_at@rank=1,nth=3,do=fail",
            ]
        );
        assert_eq!(delays[3], "MPI_File_write_at@rank=1,nth=3,do=delay:100ms");
        assert_eq!(faults_to_try(&[]), [[], []]);
    }
}
