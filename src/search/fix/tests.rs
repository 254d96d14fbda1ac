use std::collections::BTreeSet;

use super::*;
use crate::diagnose::Clue::*;
use crate::search::testing::{Simulation, failure};
use crate::search::trials::{Pace, TrialSummary};

/// Each is `KNOB=VALUE`.
const CHANGES: [(&str, &[Clue]); 9] = [
    ("format=older", &[Opening]),
    ("format=oldest", &[Opening]),
    ("transfer=alone", &[Transfer]),
    ("cache=none", &[WrongData]),
    ("sieve=none", &[WrongData]),
    ("locks=off", &[Locking]),
    ("network=other", &[Messages]),
    ("hint=a", &[Opening, WrongData]),
    ("hint=b", &[]),
];

struct FakeFixRunner<M> {
    runner: Simulation<M>,
    admitted: BTreeSet<Candidate>,
}

type Names = Vec<&'static str>;
type Chances = Vec<(f64, Failure)>;

fn names(candidate: &Candidate) -> Names {
    candidate.iter().map(|&index| CHANGES[index].0).collect()
}

impl<M: Fn(&Names, Pace) -> Chances> RunsTrials<Candidate> for FakeFixRunner<M> {
    type Stop = ();

    fn trials(&mut self, candidate: &Candidate, pace: Pace) -> Result<Vec<TrialSummary>, ()> {
        self.runner.trials(&names(candidate), pace)
    }
}

impl<M: Fn(&Names, Pace) -> Chances> CandidateFilter for FakeFixRunner<M> {
    fn admits(&mut self, candidate: &Candidate) -> bool {
        self.admitted.insert(candidate.clone())
    }
}

struct Found {
    attempts: Vec<(Names, Verdict)>,
    launches: usize,
}

impl Found {
    fn fixes(&self) -> Vec<Names> {
        let fixes = self.attempts.iter().filter(|(_, verdict)| *verdict == Verdict::Fix);
        fixes.map(|(names, _)| names.clone()).collect()
    }
}

fn search(seed: u64, budget: usize, model: impl Fn(&Names, Pace) -> Chances) -> Found {
    let levers =
        CHANGES.map(|(name, answers)| Lever { knob: name.split('=').next().unwrap(), answers });
    let mut runner =
        FakeFixRunner { runner: Simulation::new(seed, budget, model), admitted: BTreeSet::new() };
    let mut original = Tally::default();
    original.measure(&mut runner, &Candidate::new(), 1000).unwrap();
    let mut search = Search::new(&levers, &original, Standard::new(&original, 0.05, 0.95), None);
    let _ = search.run(&mut runner);
    let attempts = search.attempts.iter().map(|a| (names(&a.candidate), a.verdict)).collect();
    Found { attempts, launches: runner.runner.launches }
}

/// Three faults, each behind the last; and a fourth that shows only under delays, unless the format is
/// the oldest.
fn layered(changes: &Names, pace: Pace) -> Chances {
    let has = |name| changes.contains(&name);
    let race = if pace == Pace::Perturbed { 0.25 } else { 0.01 };
    let all = [
        (
            !has("format=older") && !has("format=oldest"),
            0.95,
            failure(Outcome::Hang, "mark", &[Opening]),
        ),
        (has("format=older"), race, failure(Outcome::Hang, "checksum", &[Opening])),
        (!has("transfer=alone"), 1.0, failure(Outcome::Error, "refused", &[Transfer])),
        (!has("sieve=none"), 0.5, failure(Outcome::Corrupt, "stale", &[WrongData])),
    ];
    all.into_iter().filter(|one| one.0).map(|(_, chance, failure)| (chance, failure)).collect()
}

#[test]
fn it_follows_one_failure_to_the_next_and_is_taken_in_by_none() {
    for seed in 0..300 {
        let found = search(seed, usize::MAX, layered);
        assert_eq!(found.fixes(), [["format=oldest", "transfer=alone", "sieve=none"]], "{seed}");
        assert!(found.launches < 350, "{seed}: {}", found.launches);
        for tempting in [
            &["format=oldest", "transfer=alone"][..],
            &["format=older", "transfer=alone", "sieve=none"],
        ] {
            let verdict = found.attempts.iter().find(|(names, _)| names == tempting);
            assert!(matches!(verdict, Some((_, Verdict::Rejected { .. }))), "{seed}: {tempting:?}");
        }
    }
}

#[test]
fn a_change_that_does_nothing_is_not_taken_for_the_fix_of_a_rare_failure() {
    // The last is hidden by delays.
    for (plain, perturbed) in [(0.01, 0.02), (0.1, 0.1), (0.1, 0.0)] {
        let model = |changes: &Names, pace| {
            let chance = if pace == Pace::Plain { plain } else { perturbed };
            let chance = if changes.contains(&"hint=b") { 0.0 } else { chance };
            vec![(chance, failure(Outcome::Hang, "rare", &[Opening]))]
        };
        let right =
            (0..100).filter(|&seed| search(seed, usize::MAX, model).fixes() == [["hint=b"]]);
        assert!(right.count() >= 98, "{plain} {perturbed}");
    }
}

#[test]
fn two_changes_are_found_though_neither_helps_alone() {
    let model = |changes: &Names, _| {
        let is_fixed = changes.contains(&"cache=none") && changes.contains(&"sieve=none");
        vec![(f64::from(!is_fixed), failure(Outcome::Corrupt, "stale", &[WrongData]))]
    };
    assert_eq!(search(0, usize::MAX, model).fixes(), [["cache=none", "sieve=none"]]);
}

#[test]
fn a_search_ends_without_a_fix_and_one_that_is_stopped_claims_none() {
    let hopeless =
        search(0, usize::MAX, |_, _| vec![(1.0, failure(Outcome::Crash, "always", &[]))]);
    assert_eq!((hopeless.fixes().len(), hopeless.attempts.len()), (0, CHANGES.len()));

    let model = |changes: &Names, _| {
        vec![(f64::from(changes.is_empty()), failure(Outcome::Hang, "h", &[Locking]))]
    };
    assert_eq!(search(0, 70, model).attempts, [(vec!["locks=off"], Verdict::Unproved)]);
    assert_eq!(search(0, 79, model).fixes(), [["locks=off"]]);
}

#[test]
fn the_standard_is_tighter_for_a_rarer_failure() {
    let seen = |pace, fails: bool| {
        let failure = fails.then(|| failure(Outcome::Hang, "h", &[]));
        TrialSummary {
            pace,
            seconds: 1.0,
            seed: None,
            failure,
            work: work_done::Work::default(),
            strikes: 0,
        }
    };
    let standard = |one_in| {
        let trials = (0..one_in).map(|trial| seen(Pace::Perturbed, trial == 0));
        Standard::new(&Tally(trials.collect()), 0.05, 0.95)
    };
    assert_eq!(standard(1).quota, Quota { plain: 12, perturbed: 59 });
    assert_eq!((standard(25).bound, standard(25).quota.perturbed), (0.01, 299));
}
