use fastrand::Rng;
use proptest::prelude::*;

use super::*;
use crate::evidence::outcome::Outcome::{Corrupt, Error, Hang, Pass, Unusable};

const CONFIDENCE: f64 = 0.99;

fn search(last: u64) -> Search {
    Search {
        last,
        confidence: CONFIDENCE,
        patience: default_patience(CONFIDENCE),
        is_exhaustive: false,
    }
}

/// The answer, and the number of launches.
fn run(search: &Search, mut trial: impl FnMut(u64) -> Outcome) -> (Answer, u64) {
    let mut tallies = Tallies::new();
    for launches in 0..100_000 {
        match search.advance(&tallies) {
            Ok(answer) => return (answer, launches),
            Err(Try(point)) => tallies.entry(point).or_default().add(trial(point)),
        }
    }
    panic!("the search doesn't end: {tallies:?}")
}

/// Each letter is a point: hang, corrupt, error, pass or unusable.
fn outcomes(line: &str) -> Vec<Outcome> {
    let outcome = |letter| [Hang, Corrupt, Error, Pass, Unusable]["hcepu".find(letter).unwrap()];
    line.chars().map(outcome).collect()
}

fn boundaries(line: &str, is_exhaustive: bool) -> Vec<[u64; 2]> {
    let (search, outcomes) =
        (Search { is_exhaustive, ..search(line.len() as u64 - 1) }, outcomes(line));
    run(&search, |point| outcomes[point as usize]).0.boundaries
}

#[test]
fn it_finds_the_direction_and_goes_round_what_is_unusable() {
    assert_eq!(boundaries("hhhpppppp", false), [[2, 3]]);
    assert_eq!(boundaries("pppppppph", false), [[7, 8]]);
    assert_eq!(boundaries("uhhuuuppu", false), [[2, 6]]);
    assert_eq!(boundaries("hhhheeeee", false), [[3, 4]]);
    assert_eq!(run(&search(2), |point| outcomes("uhu")[point as usize]).0.ends, None);
}

#[test]
fn a_third_outcome_is_a_further_boundary() {
    assert_eq!(boundaries("hhheeeppp", false), [[2, 3], [5, 6]]);
    assert_eq!(boundaries("pppphhhcc", false), [[3, 4], [6, 7]]);
    assert_eq!(boundaries("hhpppppee", false), [[1, 2], [6, 7]]);
}

#[test]
fn ends_that_are_alike_hide_what_trying_all_finds() {
    assert_eq!(boundaries("ppppeccpppp", false), [] as [[u64; 2]; 0]);
    assert_eq!(boundaries("ppppeccpppp", true), [[3, 4], [4, 5], [6, 7]]);
    assert_eq!(run(&search(9), |_| Pass).1, 2 * default_patience(CONFIDENCE));
    assert_eq!(run(&search(9), |_| Hang).1, 2 * ALIKE);
}

#[test]
fn a_failure_that_never_comes_again_is_given_up() {
    for fluke in 0..12 {
        let mut launches = 0..;
        let trial = |point| {
            if launches.next() == Some(fluke) {
                Outcome::Timeout
            } else if point < 5 {
                Hang
            } else {
                Pass
            }
        };
        assert_eq!(run(&search(15), trial).0.boundaries, [[4, 5]]);
    }
    let mut outcomes = [Hang].into_iter();
    assert_eq!(run(&search(15), |_| outcomes.next().unwrap_or(Pass)).0.boundaries.len(), 0);
}

#[test]
fn a_long_run_of_unusable_points_is_stepped_over() {
    let trial = |point| match point {
        ..100 => Hang,
        300..700 => Unusable,
        _ => Pass,
    };
    assert_eq!(run(&search(1000), trial).0.boundaries, [[99, 100]]);
}

#[test]
fn a_threshold_among_very_many_values_takes_few_launches() {
    for (last, threshold, most) in [(1 << 16, 4040, 36), (u64::MAX, 1 << 63, 110)] {
        let (answer, launches) =
            run(&search(last), |point| if point > threshold { Hang } else { Pass });
        assert_eq!(answer.boundaries, [[threshold, threshold + 1]]);
        assert!(launches <= most, "{launches}");
    }
}

#[test]
fn a_race_that_fails_otherwise_when_it_is_missed_has_one_boundary() {
    let mut rng = Rng::with_seed(1);
    for boundary in (0..15).cycle().take(150) {
        let trial = |point| {
            if point > boundary {
                Pass
            } else if rng.f64() < 0.7 {
                Hang
            } else {
                Error
            }
        };
        let found = run(&search(15), trial).0.boundaries;
        assert_eq!(found.last(), Some(&[boundary, boundary + 1]));
    }
}

/// Interrupts a search of the `old` subject after some trials, and resumes it on the `new` one. Returns
/// its boundaries, and whether it started again.
fn resume(
    search: &Search,
    trials: usize,
    mut old: impl FnMut(u64) -> Outcome,
    mut new: impl FnMut(u64) -> Outcome,
) -> (Vec<[u64; 2]>, bool) {
    let (mut history, mut fresh, mut has_restarted) =
        (History::default(), History::default(), false);
    for _ in 0..trials {
        let Err(Try(point)) = search.advance(&history.all) else { break };
        history.add_earlier(point, old(point));
    }
    for _ in 0..20_000 {
        let point = match search.recheck(&history).and_then(|()| search.advance(&history.all)) {
            Ok(answer) => return (answer.boundaries, has_restarted),
            Err(Try(point)) => point,
        };
        let outcome = new(point);
        [&mut history, &mut fresh].into_iter().for_each(|it| it.add_fresh(point, outcome));
        if search.contradiction(&history).is_some() {
            (history, has_restarted) = (std::mem::take(&mut fresh), true);
        }
    }
    panic!("the search doesn't end: {:?}", history.all)
}

#[test]
fn a_resumed_search_finds_where_the_boundary_is_now() {
    let from = |limit: u64| move |point| if point >= limit { Hang } else { Pass };
    // The last is enough for the old answer to be complete.
    let interruptions = [1, 2, 3, 5, 8, 11, 1000];
    for (old, new, trials) in itertools::iproduct!([0, 1, 4, 9, 10], 0..=10, interruptions) {
        let (found, has_restarted) = resume(&search(9), trials, from(old), from(new));
        let expected = Vec::from_iter((1..=9).contains(&new).then(|| [new - 1, new]));
        assert_eq!(found, expected, "from {old} to {new}, after {trials}");
        assert!(trials < 1000 || has_restarted == (old != new), "from {old} to {new}");
        assert!(old != new || !has_restarted, "{old}, after {trials}");
    }
}

#[test]
fn a_race_that_has_moved_is_followed_and_one_that_has_not_is_seldom_searched_again() {
    let race = |seed, rate: f64, limit: u64| {
        let mut rng = Rng::with_seed(seed);
        move |point| if point >= limit && rng.f64() < rate { Hang } else { Pass }
    };
    for rate in [0.5, 0.2] {
        let (mut right, mut needless) = (0, 0);
        for (seed, new) in (0..150).zip([3, 8, 12].into_iter().cycle()) {
            let (old, now) = (race(seed, rate, 8), race(!seed, rate, new));
            let (found, has_restarted) = resume(&search(15), 5 + seed as usize, old, now);
            right += u32::from(found == [[new - 1, new]]);
            needless += u32::from(has_restarted && new == 8);
        }
        assert!(right >= 148 && needless <= 5, "{rate}: {right}, {needless}");
    }
}

/// The launches of a bisection that repeats each point a fixed number of times, and is even told the
/// rate to choose that by. It pays as the search does for measuring and for confirming.
fn fixed_repeats(rate: f64, boundary: u64, rng: &mut Rng) -> u64 {
    let mut until_failures = |wanted| {
        (0..wanted)
            .map(|_| {
                1 + std::iter::repeat_with(|| rng.f64()).take_while(|&roll| roll >= rate).count()
                    as u64
            })
            .sum::<u64>()
    };
    let repeats = (((1.0 - CONFIDENCE) / 4.0).ln() / (1.0 - rate).ln()).ceil().max(1.0) as u64;
    let (mut low, mut high, mut points) = (0, 15, 0);
    while high - low > 1 {
        let middle = (low + high) / 2;
        *(if middle <= boundary { &mut low } else { &mut high }) = middle;
        points += 1;
    }
    // Both ends are tried in turn until one fails.
    2 * until_failures(1)
        + until_failures(MEASURED - 1)
        + points * repeats
        + until_failures(CONFIRMED - 1)
        + repeats
}

#[test]
fn it_is_right_in_99_percent_of_searches_and_cheaper_than_fixed_repeats() {
    let searches = u64::from(crate::util::testing::cases(900));
    let mut rng = Rng::with_seed(5);
    for rate in [1.0, 0.5, 0.2, 0.05] {
        let (mut right, mut launches, mut baseline) = (0, 0, 0);
        for round in 0..searches {
            let (boundary, is_reversed) = (round % 15, round % 2 == 1);
            let trial = |point| {
                if (point <= boundary) != is_reversed && rng.f64() < rate { Hang } else { Pass }
            };
            let (answer, cost) = run(&search(15), trial);
            right += u64::from(answer.boundaries == [[boundary, boundary + 1]]);
            launches += cost;
            baseline += fixed_repeats(rate, boundary, &mut rng);
        }
        let (share, ratio) = (right as f64 / searches as f64, launches as f64 / baseline as f64);
        println!(
            "rate {rate}: {:.1}% right; {} launches against {}, or {ratio:.2}",
            share * 100.0,
            launches / searches,
            baseline / searches
        );
        assert!(share >= CONFIDENCE && (rate == 1.0 || ratio <= 0.8));
    }
}

proptest! {
    #![proptest_config(crate::util::testing::seeded())]

    #[test]
    fn every_boundary_is_real_and_together_they_lead_from_end_to_end(line in "[hceppu]{2,14}", is_exhaustive: bool) {
        let usable: Vec<_> = (0u64..).zip(outcomes(&line)).filter(|&(_, outcome)| outcome != Unusable).collect();
        let real: Vec<_> = usable.windows(2).filter(|pair| pair[0].1 != pair[1].1).map(|pair| [pair[0].0, pair[1].0]).collect();
        let found = boundaries(&line, is_exhaustive);
        prop_assert!(found.is_sorted() && found.iter().all(|boundary| real.contains(boundary)), "{found:?}");
        prop_assert!(!is_exhaustive || found == real);
        let mut outcome = usable.first().map(|&(_, outcome)| outcome);
        for [before, after] in found {
            prop_assert_eq!(outcome, Some(outcomes(&line)[before as usize]));
            outcome = Some(outcomes(&line)[after as usize]);
        }
        prop_assert_eq!(outcome, usable.last().map(|&(_, outcome)| outcome));
    }

    #[test]
    fn it_ends_whatever_the_trials_say(seed: u64, last in 1u64..20, is_exhaustive: bool) {
        let mut rng = Rng::with_seed(seed);
        let search = Search { is_exhaustive, ..search(last) };
        let (answer, _) = run(&search, |_| outcomes("hceppppppu")[rng.usize(..10)]);
        prop_assert!(answer.boundaries.iter().all(|[before, after]| before < after && *after <= last));
    }
}
