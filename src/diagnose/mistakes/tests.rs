//! Synthetic logs, for what real jobs are too slow or too small to show.

use std::time::Instant;

use proptest::prelude::*;

use super::*;
use crate::evidence::call_log::{Argument, Axis, Collective, Name};
use crate::evidence::mistake::Mistake;
use crate::protocol::hash;
use crate::protocol::wrapped_calls::Call::{self as Function, *};

const FILE: u64 = 9;

/// A call whose `caller` is taken for its line.
fn call(function: Function, name: &str, line: u64) -> Call {
    let (path, name) = (hash::extend(0, name.as_bytes()), Name::head(name.as_bytes()));
    Call {
        site: Site { call: function as u16, caller: line, channel: FILE, path, name },
        ..Call::default()
    }
}

fn create(name: &str, line: u64) -> Event {
    Event::Called(call(H5Gcreate2, name, line))
}

fn extend(size: u64, is_optional: bool) -> Event {
    let arguments = vec![(Argument::Shape, vec![size])];
    Event::Called(Call { arguments, is_optional, ..call(H5Dset_extent, "/d", 1) })
}

/// Checks a job whose ranks open one file, do what `body` gives for each, and close it if `ends`.
fn checked<I: IntoIterator<Item = Event>>(
    ranks: u32,
    ends: bool,
    body: impl Fn(u32) -> I,
) -> Check {
    let log = |rank| {
        let opened = Event::Opened { call: call(H5Fcreate, "f.h5", 0), ranks };
        let ending =
            [Event::Closed { channel: FILE }, Event::Finished].into_iter().filter(move |_| ends);
        let events = (0..).zip([opened].into_iter().chain(body(rank)).chain(ending));
        Log { events, host: "", has_ended_well: ends }
    };
    let locate = |_, line| Origin { source: Some(format!("a.c:{line}")), ..Origin::default() };
    check((0..ranks).map(log).collect(), &locate)
}

fn rules<const N: usize>(bodies: [Vec<Event>; N]) -> Vec<Rule> {
    let mistakes = checked(N as u32, true, |rank| bodies[rank as usize].clone()).mistakes;
    mistakes.iter().map(|mistake| mistake.rule).collect()
}

proptest! {
    #![proptest_config(crate::util::testing::seeded())]

    #[test]
    fn one_change_on_one_rank_is_found_once_at_its_line(
        (ranks, odd) in (3u32..7).prop_flat_map(|ranks| (Just(ranks), 0..ranks)),
        (length, at) in (2u64..700).prop_flat_map(|length| (Just(length), 0..length - 1)),
        change in 0..4,
    ) {
        let body = |rank| {
            let mut calls: Vec<_> = (0..length).map(|n| create(&format!("/g{n}"), n)).collect();
            match change {
                _ if rank != odd => {}
                0 => _ = calls.remove(at as usize),
                1 => calls.insert(at as usize, create("/extra", at)),
                2 => calls[at as usize] = create("/other", at),
                _ => (calls[at as usize], calls[at as usize + 1]) = (create(&format!("/g{}", at + 1), at), create(&format!("/g{at}"), at + 1)),
            }
            calls
        };
        let [Mistake { rule, ranks, origin, .. }] = &checked(ranks, true, body).mistakes[..] else { panic!() };
        let expected = [Rule::SkippedCall, Rule::SkippedCall, Rule::CallArguments, Rule::CallOrder][change as usize];
        prop_assert_eq!((*rule, &ranks[..], origin.source.clone()), (expected, &[odd][..], Some(format!("a.c:{at}"))));
    }
}

#[test]
fn in_a_loop_the_totals_tell_a_skipped_call_from_another_order() {
    let turns = |names: [&str; 2]| {
        (0..2000).map(|n| Event::Called(call(H5Dwrite, names[n % 2], 1))).collect_vec()
    };
    assert_eq!(rules([turns(["/u", "/v"]), turns(["/v", "/u"])]), [Rule::CallOrder]);
    assert_eq!(rules([turns(["/u", "/v"]), turns(["/u", "/v"]).split_off(1)]), [Rule::SkippedCall]);
}

#[test]
fn ranks_that_part_when_one_makes_a_high_level_call_again_have_made_no_mistake() {
    let inside = |high_level_hash, function, name| {
        Event::Called(Call { high_level_hash, ..call(function, name, 1) })
    };
    let attach = |hash, scale| [inside(hash, H5Awrite, "/d@dims"), inside(hash, H5Adelete, scale)];
    let after_first = |hash, scale| [attach(1, "/t@list"), attach(hash, scale)].concat();
    assert_eq!(rules([after_first(2, "/z@list"), after_first(1, "/t@list")]), []);
    assert_eq!(
        rules([after_first(2, "/z@list"), after_first(3, "/y@list")]),
        [Rule::CallArguments]
    );
}

#[test]
fn a_rank_that_is_only_behind_has_skipped_nothing() {
    let body = |rank| (0..10 + 100 * u64::from(rank)).map(|n| create(&format!("/g{n}"), n));
    assert_eq!(checked(3, false, body).mistakes, []);
    assert_eq!(checked(3, true, body).mistakes.len(), 1);
}

#[test]
fn a_rank_may_extend_alone_within_a_chunk_but_not_to_a_size_of_its_own() {
    assert_eq!(rules([vec![extend(1, true), extend(2, true)], vec![extend(2, true)]]), []);
    assert_eq!(rules([vec![extend(1, true), create("/g", 1)], vec![create("/g", 1)]]), []);
    assert_eq!(rules([vec![extend(1, true)], vec![extend(2, true)]]), [Rule::CallArguments]);
    assert_eq!(rules([vec![extend(9, false)], vec![]]), [Rule::SkippedCall]);
}

#[test]
fn a_transfer_in_which_some_ranks_are_stuck_is_one_that_the_others_have_skipped() {
    let body =
        |rank| [if rank == 0 { Event::Called(call(H5Dwrite, "/d", 1)) } else { create("/g", 2) }];
    assert_eq!(checked(2, false, body).mistakes[0].rule, Rule::SkippedCall);
}

#[test]
fn a_rank_may_extend_alone_for_longer_than_the_lookahead() {
    assert_eq!(
        rules([(1..=900).map(|size| extend(size, true)).collect(), vec![extend(900, true)]]),
        []
    );
}

#[test]
fn a_job_may_be_stopped_while_an_attribute_has_its_random_name() {
    let body = |rank: u32| [Event::Called(call(H5Acreate2, &format!("@{rank:032x}"), 1))];
    assert_eq!(checked(2, false, body).mistakes, []);
    assert_eq!(checked(2, true, body).mistakes[0].rule, Rule::CallArguments);
}

#[test]
fn nothing_is_compared_after_a_gap_or_a_cut() {
    for event in [Event::Gap { channel: 0 }, Event::Cut] {
        let check =
            checked(2, true, |rank| [if rank == 0 { event.clone() } else { create("/g", 1) }]);
        assert!(check.mistakes.is_empty() && check.is_partial);
    }
}

#[test]
fn a_difference_is_found_although_one_rank_goes_on_alone_past_all_room() {
    let body = |rank| (0..if rank == 0 { 200_000 } else { 0 }).map(|_| create("/g", 1));
    assert_eq!(checked(2, true, body).mistakes[0].rule, Rule::SkippedCall);
}

/// A rank's calls in a job that checkpoints. Rank 77 has a name of its own in the last turn.
fn checkpoints(rank: u32, ranks: u32) -> impl Iterator<Item = Event> {
    const TURNS: u32 = 10;
    (1..=TURNS).flat_map(move |turn| {
        let name = format!("/step{}", turn + u32::from(rank == 77 && turn == TURNS));
        let (write, axis) = (
            call(H5Dwrite, &name, 2),
            Axis { start: 8 * u64::from(rank), stride: 1, count: 1, block: 8 },
        );
        let wrote = Write {
            site: write.site.clone(),
            epoch: turn.into(),
            hyperslabs: vec![vec![axis]],
            ..Write::default()
        };
        let site = Site { channel: 1, ..call(MPI_Allreduce, "", 3).site };
        let sum = Collective { site, ranks, nth: turn, bytes: 9, ..Collective::default() };
        [
            Event::Called(call(H5Dcreate2, &name, 1)),
            Event::Called(write),
            Event::Wrote(wrote),
            Event::Entered(sum),
        ]
    })
}

#[test]
fn one_rank_of_a_thousand_is_named_in_few_words() {
    let [mistake] = &checked(1000, true, |rank| checkpoints(rank, 1000)).mistakes[..] else {
        panic!()
    };
    let sides = "ranks 0-76,78-999 made H5Dcreate2 on /step10 at a.c:1; rank 77 made H5Dcreate2 on /step11 at a.c:1";
    assert_eq!(mistake.summary, format!("in f.h5, the ranks name different objects: {sides}"));
}

/// Prints figures for `ci/scale`.
#[test]
#[ignore = "a benchmark"]
fn benchmark() {
    for ranks in [10_000, 100_000] {
        let start = Instant::now();
        assert_eq!(checked(ranks, true, |rank| checkpoints(rank, ranks)).mistakes[0].ranks, [77]);
        println!("figure checking-{ranks} {}", start.elapsed().as_secs_f64());
    }
}
